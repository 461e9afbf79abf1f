package shell

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/process"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A scriptRunner sends each command to a shell's standard input. Unlike arguments, which SSH parses
// again and Docker does not, that means the same behind any prefix.
//
// The shell first says that it is ready, so a prefix that fails before then has provably run
// nothing. Its input then stays open as a lifeline: when that closes, as it does if
// this process dies, the shell kills its process group, wherever it is.
type scriptRunner struct {
	dirs  hostDirs
	spec  process.Spec
	terms Terms
}

// The shell writes these lines to its standard error. All of the command's output goes to standard output.
const (
	readyLine = "deepgraph-shell: ready"
	exitLine  = "deepgraph-shell: exit "
)

// stopTime is how long the other side has to stop a command, before the prefix itself is killed.
const stopTime = 2 * time.Second

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func greeting(dir string) string {
	return fmt.Sprintf("cd %s || exit; printf '\\n%%s\\n' %s >&2\n", quote(dir), quote(readyLine))
}

// script returns one compound command, so that the shell has read it all before any of it runs.
func script(c Command) string {
	var exports strings.Builder
	for _, variable := range c.Env {
		fmt.Fprintf(&exports, "export %s; ", quote(variable))
	}
	return fmt.Sprintf(`{
exec 3<&0 </dev/null
{ read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 &
(sh=$(command -v sh); %sexec "$sh" -c -- %s) 2>&1 3<&-
printf '\n%%s%%d\n' %s "$?" >&2
kill -s KILL 0
exit
}
`, exports.String(), quote(c.Text), quote(exitLine))
}

func (r *scriptRunner) Terms() Terms { return r.terms }

func (r *scriptRunner) Run(ctx context.Context, c Command) (int, error) {
	if r.terms.Isolated {
		if err := r.dirs.checkNoDatabase(); err != nil {
			return 0, fmt.Errorf("nothing ran, since %w", err)
		}
	}
	if err := r.dirs.refresh(ctx); err != nil {
		return 0, err
	}
	stdin, lifeline, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	status := &statusReader{ready: make(chan struct{})}
	spec := r.spec
	spec.Stdin = stdin
	spec.Stdout = c.Output
	spec.Stderr = status

	running, kill := context.WithCancel(context.WithoutCancel(ctx))
	var sent bool
	var helpers sync.WaitGroup
	helpers.Go(func() { sent = r.send(running, lifeline, c, status.ready) })
	helpers.Go(func() { stopWhenDone(ctx, running, lifeline, kill) })
	code, err := process.Run(running, spec)
	kill()
	_ = stdin.Close()
	helpers.Wait()

	switch {
	case !sent && ctx.Err() != nil:
		return 0, fmt.Errorf("%w: no shell had answered %s when it was stopped: %w", tool.ErrNotRun, r.terms.Summary, ctx.Err())
	case !sent:
		return 0, fmt.Errorf("%w: no shell answered %s (%s)", tool.ErrNotRun, r.terms.Summary, status.explain(code, err))
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case !status.exited:
		return 0, fmt.Errorf("the command began, but its shell was lost before it ended (%s)", status.explain(code, err))
	}
	return status.code, nil
}

// send greets the shell, and gives it the command once it is ready. It reports whether it got that far.
func (r *scriptRunner) send(running context.Context, shell io.Writer, c Command, ready <-chan struct{}) bool {
	// If a write fails, the shell has ended and Run says how.
	_, _ = io.WriteString(shell, greeting(r.terms.Dirs["/"]))
	select {
	case <-running.Done():
		return false
	case <-ready:
		n, _ := io.WriteString(shell, script(c))
		return n > 0
	}
}

// stopWhenDone closes the lifeline once either context ends, and calls kill if that does not end the shell.
func stopWhenDone(ctx, running context.Context, lifeline io.Closer, kill func()) {
	select {
	case <-ctx.Done():
	case <-running.Done():
	}
	_ = lifeline.Close()
	select {
	case <-running.Done():
	case <-time.After(stopTime):
		kill()
	}
}

// A statusReader takes the standard error of the shell and its prefix.
type statusReader struct {
	ready  chan struct{}
	began  bool
	exited bool
	code   int

	line     []byte // line is the start of one that has not ended yet.
	messages string // messages are the last of the other lines.
}

const maxMessages = 1000

func (s *statusReader) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		s.line = append(s.line, part[:min(len(part), maxMessages-len(s.line))]...)
		if bytes.HasSuffix(part, []byte("\n")) {
			s.read(strings.TrimSpace(string(s.line)))
			s.line = s.line[:0]
		}
	}
	return len(p), nil
}

func (s *statusReader) read(line string) {
	number, isExit := strings.CutPrefix(line, exitLine)
	code, err := strconv.Atoi(number)
	switch {
	case line == readyLine && !s.began:
		s.began = true
		close(s.ready)
	case isExit && err == nil:
		s.exited = true
		s.code = code
	case line != "":
		s.messages = text.Tail(s.messages+" "+line, maxMessages)
	}
}

// explain says why a prefix has failed, given how it ended.
func (s *statusReader) explain(code int, err error) string {
	if err != nil {
		return err.Error()
	}
	messages := strings.TrimSpace(s.messages + " " + string(s.line))
	if messages == "" {
		return fmt.Sprintf("exit code %d", code)
	}
	return fmt.Sprintf("exit code %d: %s", code, asText(messages))
}
