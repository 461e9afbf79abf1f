package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// These tests run the installed binary in a folder of its own, against the
// loopback servers of kit_model_test.go and kit_shop_test.go.

// patience ends a test that hangs. Nothing waits for it to pass.
const patience = 3 * time.Minute

var binDir string

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == relayArg {
		relay()
		return
	}
	var err error
	if binDir, err = os.MkdirTemp("", "deepgraph-test"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir) //nolint:errcheck // it is temporary
	m.Run()
}

// install builds the binary, once, as a user would.
var install = sync.OnceValues(func() (string, error) {
	cmd := exec.Command("go", "install", "-buildvcs=false", "-ldflags=-s -w", ".")
	cmd.Env = append(os.Environ(), "GOBIN="+binDir)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go install: %w\n%s", err, out)
	}
	if runtime.GOOS == "windows" {
		return filepath.Join(binDir, "deepgraph.exe"), nil
	}
	return filepath.Join(binDir, "deepgraph"), nil
})

// A project is a working directory, and the whole environment of the commands
// that run in it.
type project struct {
	t   *testing.T
	dir string
	env []string
}

// newProject returns an empty project, and makes the test parallel.
func newProject(t *testing.T) *project {
	t.Parallel()
	return &project{t: t, dir: t.TempDir(), env: []string{"SYSTEMROOT=" + os.Getenv("SYSTEMROOT")}}
}

func (p *project) setenv(name, value string) { p.env = append(p.env, name+"="+value) }

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, content string) {
	p.t.Helper()
	must(p.t, os.MkdirAll(filepath.Dir(p.path(name)), 0o700))
	must(p.t, os.WriteFile(p.path(name), []byte(content), 0o600))
}

func (p *project) read(name string) string {
	p.t.Helper()
	data, err := os.ReadFile(p.path(name))
	must(p.t, err)
	return string(data)
}

func (p *project) exists(name string) bool {
	_, err := os.Stat(p.path(name))
	return err == nil
}

// A process is one run of the binary.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr transcript
}

// command returns a process that has not started. It ends with the test.
func (p *project) command(args ...string) *process {
	p.t.Helper()
	binary, err := install()
	must(p.t, err)
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	c := &process{Cmd: exec.CommandContext(ctx, binary, args...), t: p.t}
	c.Args[0], c.Dir, c.Env = "deepgraph", p.dir, p.env
	c.Stdout, c.Stderr = &c.stdout, &c.stderr
	p.t.Cleanup(func() {
		cancel()
		_ = c.Wait() // the test may have waited already
	})
	return c
}

// start starts a command, and returns at once.
func (p *project) start(args ...string) *process {
	p.t.Helper()
	return p.command(args...).start()
}

// run runs a command, which must exit with status.
func (p *project) run(status int, args ...string) output {
	p.t.Helper()
	return p.start(args...).wait(status)
}

func (c *process) start() *process {
	c.t.Helper()
	must(c.t, c.Start())
	return c
}

func (c *process) input(r io.Reader) *process {
	c.Stdin = r
	return c
}

// kill ends the process with no chance to tidy up.
func (c *process) kill() {
	c.t.Helper()
	must(c.t, c.Process.Kill())
	_ = c.Wait() // it was killed
}

// wait waits for the process, which must exit with status.
func (c *process) wait(status int) output {
	c.t.Helper()
	err := c.Wait()
	out := output{c.t, c.stdout.String(), c.stderr.String()}
	if got := c.ProcessState.ExitCode(); got != status {
		c.t.Fatalf("%q exited with %d (%v), want %d\nstdout: %s\nstderr: %s", c.Args, got, err, status, out.stdout, out.stderr)
	}
	return out
}

// An output is what a finished process printed.
type output struct {
	t              *testing.T
	stdout, stderr string
}

// prints checks standard output, and logs standard error.
func (o output) prints(want ...string) output {
	o.t.Helper()
	contains(o.t, o.stdout, want...)
	return o
}
func (o output) logs(want ...string) output { o.t.Helper(); contains(o.t, o.stderr, want...); return o }

// decode returns standard output, which must be one JSON object.
func decode[T any](o output) (v T) {
	o.t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &v); err != nil || !strings.HasPrefix(o.stdout, "{") {
		o.t.Fatalf("standard output is not one JSON object (%v): %s", err, o.stdout)
	}
	return v
}

// A transcript is output that can be read as it is written.
type transcript struct {
	mu      sync.Mutex
	text    bytes.Buffer
	awaited int
	grown   chan struct{}
}

func (s *transcript) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.grown != nil {
		close(s.grown)
		s.grown = nil
	}
	return s.text.Write(b)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// await waits for want, and returns all since the last that was awaited.
func (s *transcript) await(t *testing.T, want string) string {
	t.Helper()
	for timeout := time.After(patience); ; {
		s.mu.Lock()
		rest, grown := s.text.String()[s.awaited:], make(chan struct{})
		before, _, found := strings.Cut(rest, want)
		if s.grown = grown; found {
			s.awaited += len(before + want)
		}
		if s.mu.Unlock(); found {
			return before + want
		}
		select {
		case <-grown:
		case <-timeout:
			t.Fatalf("%q never came after:\n%s", want, rest)
		}
	}
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatal("a server was never called")
		panic("unreachable")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, want ...string) {
	t.Helper()
	for _, w := range want {
		if !strings.Contains(text, w) {
			t.Errorf("%q is missing from:\n%s", w, text)
		}
	}
}

// equal compares values as they print.
func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Errorf("%s:\n got %s\nwant %s", what, g, w)
	}
}
