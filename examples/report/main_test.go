package main

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
)

// The test binary is also the program, so that each command is a process.
func TestMain(m *testing.M) {
	if os.Getenv("REPORT_TEST_MAIN") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// A desk is a working folder.
type desk struct {
	*testing.T
	dir string
	env []string
}

func newDesk(t *testing.T) *desk {
	t.Parallel()
	return &desk{t, t.TempDir(), append(os.Environ(), "REPORT_TEST_MAIN=1", "GORACE=atexit_sleep_ms=0")}
}

func (d *desk) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		d.Fatal(err)
	}
	cmd := exec.CommandContext(d.Context(), self, args...)
	cmd.Dir, cmd.Env = d.dir, d.env
	return cmd
}

func (d *desk) ok(args ...string) string {
	d.Helper()
	out, err := d.command(args...).CombinedOutput()
	if err != nil {
		d.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

func (d *desk) fails(want string, args ...string) string {
	d.Helper()
	out, err := d.command(args...).CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		d.Fatalf("%q: got %v, want a failure\n%s", args, err, out)
	}
	has(d, string(out), want)
	return string(out)
}

func (d *desk) write(name, text string) {
	d.Helper()
	if err := os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600); err != nil {
		d.Fatal(err)
	}
}

func (d *desk) read(name string) string {
	d.Helper()
	data, err := os.ReadFile(filepath.Join(d.dir, name))
	if err != nil {
		d.Fatal(err)
	}
	return string(data)
}

func (d *desk) remove(name string) {
	d.Helper()
	if err := os.Remove(filepath.Join(d.dir, name)); err != nil {
		d.Fatal(err)
	}
}

func (d *desk) lacks(name string) {
	d.Helper()
	if _, err := os.Stat(filepath.Join(d.dir, name)); !errors.Is(err, fs.ErrNotExist) {
		d.Errorf("%s exists (%v)", name, err)
	}
}

// has looks for each part in order, ignoring how text is padded.
func has(t testing.TB, text string, parts ...string) {
	t.Helper()
	rest := strings.Join(strings.Fields(text), " ")
	for _, part := range parts {
		var ok bool
		_, rest, ok = strings.Cut(rest, part)
		if !ok {
			t.Fatalf("%q is missing or out of order in:\n%s", part, text)
		}
	}
}

const pets = "animal,cost\ncat,10.50\ndog,20\ncat,1\n"

func TestApprove(t *testing.T) {
	d := newDesk(t)
	out := d.ok()
	if !strings.HasPrefix(out, "A scripted model") {
		t.Errorf("the first line does not mention the script:\n%s", out)
	}
	has(t, out, "coordinator → collector", "read_table", `coordinator → analyser: Analyse "revenue"`, "coordinator → writer", "publish this to report.md", "-approve")
	d.lacks("report.md")
	has(t, d.ok("-continue"), "publish this to report.md")
	d.lacks("report.md")

	if again := d.ok("-approve"); strings.Contains(again, "→") {
		t.Errorf("work was repeated:\n%s", again)
	}
	report := d.read("report.md")
	has(t, report, "| revenue | 16,015.40 |", "| 2025-03 | 6 | 5,567.60 |", "| Blender | 8 | 7,375.00 |", "| South | 12 | 7,523.90 |", "| 17 | 2,683.20 |")
	body, _, _ := strings.Cut(report, sealStart)
	if _, shown, _ := strings.Cut(strings.NewReplacer("│ ", "", "│", "").Replace(out), "report.md:\n\n"); !strings.HasPrefix(shown, body+"\nThe run is saved") {
		t.Errorf("published:\n%s\nshown:\n%s", body, shown)
	}
	d.fails("nothing to approve", "-approve")

	d.write("pets.csv", pets)
	has(t, d.ok("pets.csv"), "report.md, in place of the file that is there")
	d.remove("pets.csv")
	d.ok("-approve")
	has(t, d.read("report.md"), "# Report on pets.csv", "| dog | 1 | 20.0 |", "| cat | 2 | 11.5 |")
}

func TestRejectAndDiscard(t *testing.T) {
	d := newDesk(t)
	d.ok()
	has(t, d.fails("the run on sales.csv is not finished"), "-approve", "-reject")
	has(t, d.ok("-reject"), "Nothing was published")
	d.ok()
	has(t, d.ok("-discard"), "Discarded")
	d.fails("nothing to approve", "-approve")
	d.lacks("report.md")
}

func TestPrintedCommandWorks(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the command is quoted for a POSIX shell")
	}
	d := newDesk(t)
	d.write("pets.csv", pets)
	_, line, _ := strings.Cut(d.ok("pets.csv", "-db", "Ann's $runs.db", "-out", "my pets.md"), "To publish:")
	line, _, _ = strings.Cut(line, "\n")
	sh := exec.CommandContext(t.Context(), "sh", "-c", line)
	sh.Dir, sh.Env = d.dir, d.env
	if out, err := sh.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
	has(t, d.read("my pets.md"), "| cost | 31.5 |")
	d.lacks("report.db")
}

func TestKeepsTheUsersFiles(t *testing.T) {
	d := newDesk(t)
	d.write("mine.txt", "mine")
	d.fails("will not be replaced", "-out", "mine.txt")
	d.fails("not a deepgraph database", "-db", "mine.txt")

	d.ok()
	d.write("report.md", "written meanwhile")
	d.fails("move it away, then approve again", "-approve")
	if d.read("mine.txt") != "mine" || d.read("report.md") != "written meanwhile" {
		t.Error("a file was changed")
	}
	d.remove("report.md")
	d.ok("-approve")

	d.write("report.md", strings.Replace(d.read("report.md"), "Overview", "My overview", 1))
	d.fails("choose another file with -out")
}

func TestBadInput(t *testing.T) {
	d := newDesk(t)
	d.write("empty.csv", "")
	d.write("ragged.csv", "a,b\n1,2\n3,4,5\n")
	d.write("huge.csv", strings.Repeat("1,2\n", 3<<20))
	for want, args := range map[string][]string{
		"open missing.csv":               {"missing.csv"},
		"empty.csv: the file is empty":   {"empty.csv"},
		"ragged.csv: line 3":             {"ragged.csv"},
		"over the limit of 8 MiB":        {"huge.csv"},
		"give one CSV file":              {"a.csv", "b.csv"},
		"nothing to approve":             {"-approve"},
		"not both":                       {"-approve", "-reject"},
		"leave out -model with -approve": {"-approve", "-model", "openai:x"},
		"deepgraph/model/anthropic":      {"-model", "anthropic:x"},
		"cannot write in":                {"-out", "no/such/report.md"},
		"-db and -out both name":         {"-out", "report.db"},
		"must be point or comma":         {"-decimal", "dot"},
	} {
		d.fails(want, args...)
	}
	d.lacks("report.db")
}

func TestDatabaseInUse(t *testing.T) {
	d := newDesk(t)
	d.ok()
	db, err := bolt.Open(filepath.Join(d.dir, "report.db"))
	if err != nil {
		t.Fatal(err)
	}
	d.fails("another process has the file open", "-approve")
	if err := db.Close(); err != nil {
		t.Fatal(err)
	}
	d.ok("-approve")
}

func TestTextStaysText(t *testing.T) {
	d := newDesk(t)
	d.write("t.csv", "\x1b[2Jname,n\n<b>x</b>,1\n[a](http://example.com)|b,20\n\"two\nlines\u202e\",5\n")
	out := d.ok("t.csv") + d.ok("-approve") + d.read("report.md")
	if strings.ContainsAny(out, "\x1b\u202e") {
		t.Errorf("control characters in %q", out)
	}
	has(t, d.read("report.md"), `## By \\x1b\[2Jname`, `| \[a\](http\://example.com)\|b |`, `| two lines\\u202e |`, `| \<b\>x\</b\> |`)
}

func TestModelsTextStaysText(t *testing.T) {
	got := document{Title: "a\n# b", Sections: []section{{
		Heading: "_x_ unit_price", Text: "1. one\n- two\n===\n    ![i](www.example.com)", Rows: [][]string{{"a"}, {"b", "2"}},
	}}}.markdown()
	has(t, got, `# a \# b`, `## \_x\_ unit_price`, `1\. one \- two \=== !\[i\](www\.example.com)`, "| a | | | b | 2 |")
}
