package mcp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// grace is how long a program gets to exit, once its input has ended and again
// once it has been asked to terminate.
var grace = 2 * time.Second

// inherited names what a program needs to find its runtime and its files.
var inherited = []string{
	"HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",

	"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE",
	"PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE",
}

// A process is a running server, and the transport to it. The SDK's own would
// leave behind the real server when a launcher such as npx is killed.
//
// A nil process stands for a server that is not ours to stop.
type process struct {
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	stdout  *io.PipeReader
	log     tail
	secrets *strings.Replacer
	exited  chan struct{}
	once    sync.Once
}

func start(s Server, secrets *strings.Replacer) (*process, error) {
	cmd := exec.Command(s.Command, s.Args...)
	p := &process{cmd: cmd, log: tail{copy: s.Stderr}, secrets: secrets, exited: make(chan struct{})}
	cmd.Dir = s.Dir
	cmd.Env = []string{} // nil would inherit everything
	for _, name := range inherited {
		if v, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+v)
		}
	}
	for name, v := range s.Env {
		cmd.Env = append(cmd.Env, name+"="+v)
	}
	isolate(cmd)

	// Start would blame a missing folder on the program.
	if s.Dir != "" {
		if _, err := os.Stat(s.Dir); err != nil {
			return nil, fmt.Errorf("cannot start: %w", err)
		}
	}
	var stdout *io.PipeWriter
	p.stdout, stdout = io.Pipe()
	cmd.Stdout, cmd.Stderr = stdout, &p.log
	cmd.WaitDelay = grace // its children may hold the pipes open
	var err error
	if p.stdin, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start: %w", err)
	}
	go func() {
		_ = cmd.Wait() // explain reads the status
		kill(cmd.Process)
		_ = stdout.Close()
		close(p.exited)
	}()
	return p, nil
}

// Connect implements [sdk.Transport].
func (p *process) Connect(ctx context.Context) (sdk.Connection, error) {
	return (&sdk.IOTransport{Reader: &numberMarker{ReadCloser: p.stdout}, Writer: p.stdin}).Connect(ctx)
}

// stop ends the program and waits for it.
func (p *process) stop() {
	if p == nil {
		return
	}
	p.once.Do(func() {
		_ = p.stdin.Close()
		for _, signal := range []func(*os.Process){terminate, kill} {
			select {
			case <-p.exited:
				return
			case <-time.After(grace):
				signal(p.cmd.Process)
			}
		}
		_ = p.stdout.Close()
		<-p.exited
	})
}

// explain stops the program, and adds to err what it last logged. The SDK
// knows no more than "EOF".
func (p *process) explain(err error) error {
	if p == nil {
		return err
	}
	p.stop()
	// The SDK passes on no more than the text of these two.
	switch {
	case strings.Contains(err.Error(), "invalid character"):
		err = fmt.Errorf("%w (a server must write only MCP to its standard output)", err)
	case strings.Contains(err.Error(), "maximum line length"):
		return fmt.Errorf("the server sent a message over the limit of %d MiB, and was stopped", sdk.DefaultMaxLineLength>>20)
	}
	err = fmt.Errorf("%w; the program ended with %v", err, p.cmd.ProcessState)
	if log := strings.TrimSpace(p.secrets.Replace(string(p.log.lines))); log != "" {
		err = fmt.Errorf("%w, having logged %q", err, log)
	}
	return err
}

// A tail keeps the last lines written to it. They are whole, so that no secret
// is cut in two and then missed.
type tail struct {
	copy    io.Writer
	lines   []byte
	midLine bool // the start of the current line was dropped
}

func (t *tail) Write(b []byte) (int, error) {
	const keep = 2000
	if t.copy != nil {
		_, _ = t.copy.Write(b) // a broken log must not stop the server
	}
	t.lines = append(t.lines, b...)
	if t.midLine || len(t.lines) > keep {
		var found bool
		_, t.lines, found = bytes.Cut(t.lines[max(0, len(t.lines)-keep):], []byte("\n"))
		t.midLine = !found
	}
	return len(b), nil
}
