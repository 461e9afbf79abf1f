// Package shelltest checks that a [shell.Sandbox] keeps the contract that the tool relies on.
//
// It sees only what commands print and what the backend holds, so it suits a sandbox on another
// machine. Commands need a POSIX shell and its usual tools, with a sleep that takes fractions.
package shelltest

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
)

// Run runs the suite. For each case it calls open, which returns a sandbox and the backend of its empty workspace.
func Run(t *testing.T, open func(t *testing.T) (shell.Sandbox, files.Backend)) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			sandbox, backend := open(t)
			s := &subject{T: t, sandbox: sandbox, backend: backend}
			var err error
			s.runner, err = sandbox.Open(shell.Workspace{Backend: backend})
			if err != nil {
				t.Fatal(err)
			}
			c.check(s)
		})
	}
}

var cases = []struct {
	name  string
	check func(*subject)
}{
	{"gives output and the exit code", givesOutput},
	{"passes text on unchanged", passesText},
	{"gives no input and no terminal", givesNoInput},
	{"starts each command afresh", startsAfresh},
	{"shares files and paths with the backend", sharesFiles},
	{"passes on a large output", passesLargeOutput},
	{"runs commands at once", runsAtOnce},
	{"leaves nothing after a command ends", leavesNothingAtEnd},
	{"streams, and leaves nothing after a cancellation", leavesNothingAtCancel},
	{"keeps rules if it says so", keepsRules},
}

// patience bounds a command that should end by itself, so that a fault fails and does not hang.
const patience = time.Minute

// A subject is a sandbox under test.
type subject struct {
	*testing.T
	sandbox shell.Sandbox
	backend files.Backend
	runner  shell.Runner
}

func (s *subject) run(command string, env ...string) (output string, code int) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	var printed strings.Builder
	code, err := s.runner.Run(ctx, shell.Command{Text: command, Env: env, Output: &printed})
	if err != nil {
		s.Errorf("%.200q: %v", command, err)
	}
	return printed.String(), code
}

func (s *subject) expect(command, want string, wantCode int, env ...string) {
	s.Helper()
	got, code := s.run(command, env...)
	if got != want || code != wantCode {
		s.Errorf("%.200q printed %.200q and gave %d, want %.200q and %d", command, got, code, want, wantCode)
	}
}

func (s *subject) write(name, content string) {
	s.Helper()
	if err := files.Write(s.Context(), s.backend, name, []byte(content)); err != nil {
		s.Fatal(err)
	}
}

func (s *subject) expectFile(name, want string) {
	s.Helper()
	got, err := files.ReadText(s.Context(), s.backend, name, 0)
	if err != nil || got != want {
		s.Errorf("%s has %q (%v), want %q", name, got, err, want)
	}
}

func givesOutput(s *subject) {
	s.expect("printf x", "x", 0)
	s.expect("echo one; echo two >&2; echo three; exit 3", "one\ntwo\nthree\n", 3)
	s.expect("exit 255", "", 255)
	s.expect(`printf '\377\000'`, "\xff\x00", 0)
	if output, code := s.run("if then"); code == 0 || output == "" {
		s.Errorf("a syntax error printed %q and gave %d", output, code)
	}
	if output, code := s.run("-no-such-program"); code != 127 {
		s.Errorf("a missing program printed %q and gave %d, want 127", output, code)
	}
}

func passesText(s *subject) {
	const odd = "it's \"$HOME\" `id` \\n }\n; é 世界 *"
	s.expect("cat <<'END'\n"+odd+"\nEND", odd+"\n", 0)
	s.expect(`printf %s "$ODD"`, odd, 0, "ODD="+odd)
	s.expect("echo long # "+strings.Repeat("x", 90_000), "long\n", 0)
}

func givesNoInput(s *subject) {
	s.expect("cat; read line || echo empty", "empty\n", 0)
	s.expect("test -t 0 || test -t 1 || (: </dev/tty) 2>/dev/null || echo none", "none\n", 0)
}

func startsAfresh(s *subject) {
	s.expect("mkdir sub && cd sub && export LEFT=over", "", 0, "GIVEN=once")
	s.expect(`echo "$LEFT$GIVEN"; ls`, "\nsub\n", 0)
}

func sharesFiles(s *subject) {
	root := s.runner.Terms().Dirs["/"]
	s.expect("pwd", root+"\n", 0)
	s.write("/a b/c.txt", "from the backend")
	s.expect(`cat "$FILE"`, "from the backend", 0, "FILE="+path.Join(root, "a b/c.txt"))
	s.expect("printf made >new && mv new 'a b/moved.txt'", "", 0)
	s.expectFile("/a b/moved.txt", "made")
}

func passesLargeOutput(s *subject) {
	const lines = 1 << 20
	s.expect(fmt.Sprintf("yes 2>/dev/null | head -n %d", lines), strings.Repeat("y\n", lines), 0)
}

func runsAtOnce(s *subject) {
	var both sync.WaitGroup
	both.Go(func() { s.expect("touch a; until test -e b; do sleep 0.05; done; echo first", "first\n", 0) })
	both.Go(func() { s.expect("touch b; until test -e a; do sleep 0.05; done; echo second", "second\n", 0) })
	both.Wait()
}

// linger starts two processes that hold the output open and keep writing to files. If it can, one
// leaves the session. They give up after a minute.
const linger = `beat='i=0; while test $((i += 1)) -lt 1200 && echo >>$0; do sleep 0.05; done'
sh -c "$beat" child &
( $(command -v setsid) sh -c "$beat" daemon & )
until test -s child && test -s daemon; do sleep 0.05; done
echo started`

func (s *subject) expectNothingLeft() {
	s.Helper()
	s.expect("rm child daemon; sleep 0.3; ls", "", 0)
}

func leavesNothingAtEnd(s *subject) {
	s.expect(linger, "started\n", 0)
	s.expectNothingLeft()
}

// A canceller cancels at the first output.
type canceller func()

func (cancel canceller) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func leavesNothingAtCancel(s *subject) {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	_, err := s.runner.Run(ctx, shell.Command{Text: "trap '' TERM HUP INT\n" + linger + "; sleep 100", Output: canceller(cancel)})
	if !errors.Is(err, context.Canceled) {
		s.Errorf("got the error %v, want that of the context", err)
	}
	s.expectNothingLeft()
}

func keepsRules(s *subject) {
	if !s.runner.Terms().KeepsRules {
		return
	}
	s.write("/kept.txt", "kept")
	s.write("/secret/key", "made-up")
	if s.reopen(files.Rule{Operations: []files.Operation{files.OpWrite}, Paths: []string{"/**"}, Mode: files.Deny}) {
		s.expect("exec 2>/dev/null; (echo changed >kept.txt); rm -f kept.txt; touch new; cat kept.txt; ls", "keptkept.txt\nsecret\n", 0)
	}
	if s.reopen(files.Rule{Operations: []files.Operation{files.OpRead}, Paths: []string{"/secret/**"}, Mode: files.Deny}) {
		s.expect("cat secret/key 2>/dev/null; cat kept.txt", "kept", 0)
	}
}

// reopen replaces the runner with one under a rule, and reports whether the sandbox took it. One that
// refuses must name the rule.
func (s *subject) reopen(rule files.Rule) bool {
	s.Helper()
	runner, err := s.sandbox.Open(shell.Workspace{Backend: s.backend, Rules: []files.Rule{rule}})
	if err != nil {
		if !strings.Contains(err.Error(), rule.Paths[0]) {
			s.Errorf("the refusal of a rule on %s does not name it: %v", rule.Paths[0], err)
		}
		return false
	}
	s.runner = runner
	return runner.Terms().KeepsRules
}
