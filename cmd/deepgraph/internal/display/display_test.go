package display

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"unicode"

	"github.com/deepgraph-go/deepgraph/agent"
)

// testScreen returns a terminal of the given size, and what is written to it.
func testScreen(cols, rows int) (*Screen, *strings.Builder) {
	out := new(strings.Builder)
	return &Screen{out: out, size: func() (int, int) { return cols, rows }}, out
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func TestEscaping(t *testing.T) {
	for _, c := range []struct{ text, line, prose string }{
		{"plain é 世界", "plain é 世界", "plain é 世界"},
		{"a\x1b[2Jb\a\b\x7f", `a\x1b[2Jb\a\b\x7f`, `a\x1b[2Jb\a\b\x7f`},
		{"a\tb\r\nc\rd", `a\tb\r\nc\rd`, "a\tb\nc\\rd"},
		{"\u009b\u202e\u2028", `\u009b\u202e\u2028`, `\u009b\u202e\u2028`},
		{"\x9b\xff", `\x9b\xff`, `\x9b\xff`},
		{"👩\u200d💻\u00a0\U000e0041", `👩\u200d💻\u00a0\U000e0041`, "👩\u200d💻\u00a0\U000e0041"},
	} {
		equal(t, "Line", Line(c.text), c.line)
		equal(t, "Prose", Prose(c.text), c.prose)
	}
	equal(t, "JSON", string(JSON([]byte("\"é\u009b\U000e0041\""))), `"é\u009b\udb40\udc41"`)
}

func TestShellReadsACommandBack(t *testing.T) {
	equal(t, "PowerShell", shellWord(`it's C:\a`, true), `'it''s C:\a'`)
	bash, err := exec.LookPath("bash")
	if err != nil {
		t.Skip("bash is not installed")
	}
	words := []string{"plain", "", "a b", "it's", "$(echo x)", "`echo x`", "~", "*", `a\b`, "é", "a\x1b\n'\\é1"}
	line := `printf '%s|'`
	for _, w := range words {
		line += " " + shellWord(w, false)
	}
	equal(t, "it is printable", Line(line), line)
	out, err := exec.CommandContext(t.Context(), bash, "-c", line).Output()
	equal(t, "error", err, nil)
	equal(t, "words", string(out), strings.Join(words, "|")+"|")
}

// shown returns a request without its heading and gutter.
func shown(tool, args string, replaces *string) string {
	s, out := testScreen(200, 50)
	s.Request(Request{agent.Approval{Tool: tool, Args: json.RawMessage(args)}, replaces})
	_, body, _ := strings.Cut(out.String(), "\n")
	return strings.ReplaceAll(strings.TrimSuffix(body, "\n"), gutter, "")
}

func TestArguments(t *testing.T) {
	for args, want := range map[string]string{
		`{}`:                             "no arguments",
		`{"to":"ann","n":1.50,"a":[ 1]}`: "to: ann\nn: 1.50\na: [1]",
		`{"n":"1","s":" a","e":""}`:      "n: \"1\"\ns: \" a\"\ne: \"\"",
		`{"a":"\u001b","b":"\\x1b"}`:     `a: "\x1b"` + "\n" + `b: "\\x1b"`,
		`{"body":"a\n\tb\r\n"}`:          "body:\n  a\n  ⇥   b\\r",
		`{"n":1,"n":2}`:                  "n: 1\nn: 2",
		`[1]`:                            "[1]",
	} {
		equal(t, args, shown("send", args, nil), want)
	}
}

func TestDiffs(t *testing.T) {
	equal(t, "edit", shown("edit_file", `{"file_path":"/a","old_string":"a\nb\nc","new_string":"a\nx\ny\nc","replace_all":true}`, nil),
		"file_path: /a\nold_string → new_string:\n  a\n- b\n+ x\n+ y\n  c\nreplace_all: true")
	equal(t, "deletion", shown("edit_file", `{"old_string":"a","new_string":""}`, nil), "old_string → new_string:\n- a")
	equal(t, "replacement", shown("write_file", `{"content":"a\nb"}`, new("a\nb\n")),
		"content, against the file that it replaces:\n  a\n- b\n+ b\n\\ no line end")
	equal(t, "a repeated key", shown("edit_file", `{"old_string":"a","new_string":"b","new_string":"c"}`, nil),
		"old_string: a\nnew_string: b\nnew_string: c")
}

func TestLongFileShowsOnlyWhatChanges(t *testing.T) {
	var lines []string
	for i := range 100 {
		lines = append(lines, fmt.Sprintln(i))
	}
	before := strings.Join(lines, "")
	lines[50], lines[57] = "x\n", "y\n"
	args, _ := json.Marshal(map[string]string{"content": strings.Join(lines, "")})
	equal(t, "diff", strings.ReplaceAll(shown("write_file", string(args), &before), "\n", "|"),
		"content, against the file that it replaces:|⋯ 47 unchanged lines|  47|  48|  49|- 50|+ x|  51|  52|  53|  54|  55|  56|- 57|+ y|"+
			"  58|  59|  60|⋯ 39 unchanged lines")
}

// However narrow the window, others' text can neither start a line nor move the cursor.
func TestRequestCannotBeForged(t *testing.T) {
	pieces := []string{"a", "世", " ", "      ", "\n", "\r", "\t", "\x1b[1A", "\b", "\u009b", "\u202e", "\u2028", "\\", "Approval 1: ",
		"-", "-----", "👍" + strings.Repeat("🏽", 20), strings.Repeat("ा", 40)}
	rng := rand.New(rand.NewPCG(1, 2))
	text := func() (s string) {
		for range rng.IntN(20) {
			s += pieces[rng.IntN(len(pieces))]
		}
		return s
	}
	for range 300 {
		cols := 12 + rng.IntN(60)
		s, out := testScreen(cols, 24)
		args, _ := json.Marshal(map[string]any{text(): []string{text()}, "content": text(), "old_string": text(), "new_string": text()})
		s.Request(Request{agent.Approval{
			Agent: text(), Chain: []agent.Delegation{{Agent: text()}}, Description: text(), Args: args,
			Tool: []string{"edit_file", text()}[rng.IntN(2)],
		}, new(text())})
		for i, line := range strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n") {
			moves := strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) })
			if moves || columns(line) >= cols || i > 0 && !strings.HasPrefix(line, "  ") {
				t.Fatalf("in %d columns, line %d is %q", cols, i, line)
			}
		}
	}
}
