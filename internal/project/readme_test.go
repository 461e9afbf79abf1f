package project

import (
	"encoding/json"
	"fmt"
	"go/format"
	"io"
	"net/http"
	"net/http/httptest"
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

// chat plays both models of the README's program, over Chat Completions.
func chat(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	delta := `{"tool_calls":[{"index":0,"id":"c","function":{"name":"refund","arguments":"{\"Order\":7}"}}]}`
	switch request := string(body); {
	case strings.Contains(request, "Refunded order 7"):
		delta = `{"content":"Refunded order 7, as asked."}`
	case strings.Contains(request, `"role":"tool"`):
		delta = `{"content":"It went wrong."}`
	case strings.Contains(request, `"name":"task"`):
		delta = `{"tool_calls":[{"index":0,"id":"c","function":{"name":"task","arguments":"{\"subagent_type\":\"billing\",\"description\":\"Refund 7\"}"}}]}`
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":%s,\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n", delta)
}

func TestReadmeProgram(t *testing.T) {
	match := regexp.MustCompile("(?s)```go\n(package main.*?)```").FindStringSubmatch(read(t, root+"/README.md"))
	if match == nil {
		t.Fatal("the README has no program")
	}
	if formatted, err := format.Source([]byte(match[1])); err != nil || string(formatted) != match[1] {
		t.Errorf("the program is not as gofmt would write it (%v)", err)
	}
	if n := strings.Count(match[1], "\n"); n > 35 {
		t.Errorf("the program has %d lines, want at most 35", n)
	}

	// The overlay puts the program in the module without touching the checkout.
	dir := t.TempDir()
	source, overlay, binary := filepath.Join(dir, "main.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "readme.exe")
	inModule, _ := filepath.Abs("readme/main.go")
	replace, _ := json.Marshal(map[string]map[string]string{"Replace": {inModule: source}})
	for path, data := range map[string][]byte{source: []byte(match[1]), overlay: replace} {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlay, "-o", binary, "./readme").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	server := httptest.NewServer(http.HandlerFunc(chat))
	defer server.Close()
	cmd := exec.CommandContext(t.Context(), binary)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "OPENAI_BASE_URL="+server.URL, "OPENAI_API_KEY=test")
	out, err := cmd.CombinedOutput()
	if want := "Refunded order 7, as asked.\n"; err != nil || string(out) != want {
		t.Errorf("the program printed %q (%v), want %q", out, err, want)
	}
}
