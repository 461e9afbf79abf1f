package mcp

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// grace is how long a server gets for what should take no time: to answer the
// probe, to hear of a cancellation, or to exit when it is told to.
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
	stdin   countingWriter
	stdout  *io.PipeReader
	log     tail
	secrets *strings.Replacer
	exited  chan struct{}
	once    sync.Once
}

// start runs a server's program, with only the environment that it is allowed.
func start(s Server, secrets *strings.Replacer) (*process, error) {
	cmd := exec.Command(s.Command, s.Args...)
	p := &process{cmd: cmd, log: tail{copy: s.Stderr}, secrets: secrets, exited: make(chan struct{})}
	cmd.Dir = s.Dir
	cmd.Env = []string{} // A nil one would inherit everything.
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
	cmd.WaitDelay = grace // Its children may hold the pipes open.
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, fmt.Errorf("cannot start: %w", err)
	}
	p.stdin.WriteCloser = stdin
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start: %w", err)
	}
	go func() {
		_ = cmd.Wait() // The status is read by explain.
		kill(cmd.Process)
		_ = stdout.Close()
		close(p.exited)
	}()
	return p, nil
}

// Connect implements [sdk.Transport].
func (p *process) Connect(ctx context.Context) (sdk.Connection, error) {
	messages := newMessageReader(p.stdout, &p.log)
	transport := &sdk.IOTransport{Reader: &numberMarker{ReadCloser: messages}, Writer: &p.stdin}
	return transport.Connect(ctx)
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
	// The SDK passes on no more than the text of these errors.
	text := err.Error()
	if strings.Contains(text, bufio.ErrTooLong.Error()) || strings.Contains(text, "maximum line length") {
		return fmt.Errorf("the server sent a message over the limit of %d MiB, and was stopped", sdk.DefaultMaxLineLength>>20)
	}
	return p.withLog(fmt.Errorf("%w; the program ended with %v", err, p.cmd.ProcessState))
}

// withLog adds to err the last lines that the program logged.
func (p *process) withLog(err error) error {
	log := strings.TrimSpace(p.secrets.Replace(p.log.String()))
	if log == "" {
		return err
	}
	return fmt.Errorf("%w; it logged %q", err, log)
}

// A countingWriter counts the bytes that a program has been sent. If the count
// is the same after a call as before it, the program never saw the call.
type countingWriter struct {
	io.WriteCloser
	written atomic.Int64
}

func (w *countingWriter) Write(b []byte) (int, error) {
	n, err := w.WriteCloser.Write(b)
	w.written.Add(int64(n))
	return n, err
}
