package project

import (
	"encoding/json"
	"fmt"
	"go/format"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// shownProgram matches a whole program, and the session in a terminal that follows it.
var shownProgram = regexp.MustCompile("(?s)```go\n(package main.*?)```\n\n```console\n(.*?)```")

func TestProgramsPrintWhatTheManualShows(t *testing.T) {
	for page, want := range map[string]int{"README.md": 1, "docs/tutorial.md": 5} {
		programs := shownProgram.FindAllStringSubmatch(read(t, root+"/"+page), -1)
		if len(programs) != want {
			t.Errorf("%s has %d programs, want %d", page, len(programs), want)
		}
		for i, shown := range programs {
			t.Run(fmt.Sprint(page, i+1), func(t *testing.T) {
				t.Parallel()
				playSession(t, buildProgram(t, shown[1]), shown[2])
			})
		}
	}
}

func TestTheReadmesProgramIsShort(t *testing.T) {
	program := shownProgram.FindStringSubmatch(read(t, root+"/README.md"))[1]
	if n := strings.Count(program, "\n"); n > 35 {
		t.Errorf("the program has %d lines, want at most 35", n)
	}
}

// buildProgram returns the path of the program, in a directory of its own.
func buildProgram(t *testing.T, program string) string {
	t.Helper()
	formatted, err := format.Source([]byte(program))
	if err != nil || string(formatted) != program {
		t.Errorf("the program is not as gofmt would write it (%v)", err)
	}

	// The overlay puts the program in the module without touching the checkout.
	dir := t.TempDir()
	source, overlay, binary := filepath.Join(dir, "main.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "shown.exe")
	inModule, _ := filepath.Abs("shown/main.go")
	replace, _ := json.Marshal(map[string]map[string]string{"Replace": {inModule: source}})
	for path, data := range map[string][]byte{source: []byte(program), overlay: replace} {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	out, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlay, "-o", binary, "./shown").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

// playSession runs each "go run" of a session, with no keys, and compares its output.
func playSession(t *testing.T, binary, session string) {
	t.Helper()
	commands := strings.Split(session, "$ go run .")[1:]
	if len(commands) == 0 {
		t.Fatal("the session runs nothing")
	}
	for _, command := range commands {
		args, want, _ := strings.Cut(command, "\n")
		cmd := exec.CommandContext(t.Context(), binary, strings.Fields(args)...)
		cmd.Dir = filepath.Dir(binary)
		cmd.Env = []string{}
		out, err := cmd.CombinedOutput()
		if err != nil || string(out) != want {
			t.Errorf("with arguments %q it printed %q (%v), want %q", args, out, err, want)
		}
	}
}
