package agentfile

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// asJSON returns the document in text.
func asJSON(t *testing.T, text string) string {
	t.Helper()
	r := &report{path: write(t, text)}
	root := parse(r, readText(r))
	if err := r.err(); err != nil {
		return err.Error()
	}
	return string(root.appendJSON(nil))
}

func TestAsEditorsSaveIt(t *testing.T) {
	const (
		clean = "# é\nmodel: test:m\nsystem_prompt: |\n  Café 😀\n\n  b\ntools:\n  - x # y\n"
		want  = `{"model":"test:m","system_prompt":"Café 😀\n\nb\n","tools":["x"]}`
	)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for name, text := range map[string]string{
		"clean":          clean,
		"CRLF":           crlf,
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":            "\ufeff" + crlf,
		"UTF-16LE":       little,
		"UTF-16BE":       big,
		"no last line":   strings.TrimSuffix(clean, "\n"),
		"markers":        "%YAML 1.2\n---\n" + clean + "...\n",
		"JSON":           want,
		"JSON with tabs": "{\r\n\t\"model\":\t\"test:m\",\r\n\t\"system_prompt\": \"Caf\\u00e9 \\ud83d\\ude00\\n\\nb\\n\",\r\n\t\"tools\": [\r\n\t\t\"x\"\r\n\t]\r\n}\r\n",
	} {
		equal(t, name, asJSON(t, text), want)
	}
}

func TestYAMLValues(t *testing.T) {
	for text, want := range map[string]string{
		"a: {b: x:y, c: ..., d: /x/**}":                     `{"a":{"b":"x:y","c":"...","d":"/x/**"}}`,
		"a: {b: http://h:1/v1, c: 1}":                       `{"a":{"b":"http://h:1/v1","c":1}}`,
		"a: [x:y, -v, --port, 80]":                          `{"a":["x:y","-v","--port",80]}`,
		"a: &x {b: 1, c: 2}\nd: {<<: *x, b: 3}":             `{"a":{"b":1,"c":2},"d":{"b":3,"c":2}}`,
		"a: !!str 5\nb: no\nc: ~\nd: .inf":                  `{"a":"5","b":"no","c":null,"d":".inf"}`,
		"a: >\n  x\n  y\n\n  z\nb: |-\n  # w\n":             `{"a":"x y\nz\n","b":"# w"}`,
		"a: |\n  x\n  \ty\n  ---\n  z  \nb: 1":              `{"a":"x\n\ty\n---\nz  \n","b":1}`,
		"a: x\ty\nb: \"x\ty\"\nc: 1":                        `{"a":"x\ty","b":"x\ty","c":1}`,
		"a: {b: [x:y, z], c: http://h/?q=1, d: one\n  two}": `{"a":{"b":["x:y","z"],"c":"http://h/?q=1","d":"one two"}}`,
		"a: [0x10, True, 2026-01-02]\n---\n":                `{"a":[16,true,"2026-01-02"]}`,
		`{"a":"\\ud83d\\ude00"}`:                            `{"a":"\\ud83d\\ude00"}`,
		"a: x  \nb:  \n  - y \t\n":                          `{"a":"x","b":["y"]}`,
		"a: Use C# and it's \"fine\"":                       `{"a":"Use C# and it's \"fine\""}`,
		`{"a":[1e3,-2E-2,"1e3",1e3x,"\t"]}`:                 `{"a":[1e3,-2E-2,"1e3","1e3x","\t"]}`,
		"a: 99999999999999999999\nb: !!str 1e3":             `{"a":99999999999999999999,"b":"1e3"}`,
		`{"a":"\/x\\","b":-1.5e2}`:                          `{"a":"/x\\","b":-1.5e2}`,
	} {
		equal(t, text, asJSON(t, text), want)
	}
}

func TestLimits(t *testing.T) {
	fill := func(start, unit string) string { return (start + strings.Repeat(unit, maxBytes/len(unit)))[:maxBytes] }
	bomb := func(format string) string {
		text := head + "a0: &a0 {k: v}\n"
		for i := range 40 {
			text += fmt.Sprintf(format, i+1, i)
		}
		return text
	}
	for name, c := range map[string]struct{ text, want string }{
		"1 MiB of prompt":   {fill(head+"system_prompt: |\n", "  some words\n"), "accepted"},
		"1 MiB on a line":   {fill(head+"system_prompt: ", "word "), "accepted"},
		"1 MiB of comments": {fill(head, "# a\n"), "accepted"},
		"1 MiB of blanks":   {fill(head, "\n"), "accepted"},
		"a byte more":       {fill(head, "#") + "#", "at most 1 MiB"},
		"aliases":           {bomb("a%[1]d: &a%[1]d [*a%[2]d, *a%[2]d]\n"), "aliases expand"},
		"merges":            {bomb("a%[1]d: &a%[1]d {x: {<<: *a%[2]d}, y: {<<: *a%[2]d}}\n"), "aliases expand"},
		"brackets":          {head + "tools: " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "nested"},
		"dashes":            {head + "tools:\n" + strings.Repeat("- ", 10_000), "nested"},
		"items":             {head + "tools: [" + strings.Repeat("a,", 100_000) + "]", "50000 values"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := refusal(t, c.text); !strings.Contains(got, c.want) {
				t.Errorf("got %.300s, want %s", got, c.want)
			}
		})
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(head + "subagents:\n  - &a {name: a, description: d, mode: fork, response_format: {type: object}}\n  - {<<: *a, name: b}\n")
	f.Add("model: {name: '${X}', max_tokens: 1}\nmcp_servers:\n  a: {command: x, args: [1], env: {A: !!str 1}}\n")
	f.Add(head + "system_prompt: |\n  a\ninterrupt_on: {? ls : true}\npermissions:\n- operations: [read]\n  paths: [/a]\n")
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := Load(write(t, text)); err == nil && file.main.model == nil {
			t.Error("a file with no model was accepted")
		}
	})
}
