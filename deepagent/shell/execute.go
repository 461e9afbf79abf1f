package shell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/tool"
)

type executeArgs struct {
	Command string  `json:"command" jsonschema:"minLength=1"`
	Timeout float64 `json:"timeout,omitempty" jsonschema:"description=How many seconds it may take,minimum=0"`
}

// maxCommand is within Linux's limit on one argument.
const maxCommand = 100_000

func argsOf(call agent.ToolCall) (executeArgs, error) {
	var args executeArgs
	err := json.Unmarshal([]byte(call.Args), &args)
	return args, err
}

func (sh *shell) checkArgs(args executeArgs) error {
	switch {
	case len(args.Command) > maxCommand:
		return fmt.Errorf("a command may have %d bytes, and this one has %d: put it in a file, and run that", maxCommand, len(args.Command))
	case strings.Contains(args.Command, "\x00"):
		return errors.New("a command cannot hold a NUL character")
	case args.Timeout > sh.longest.Seconds():
		return fmt.Errorf("the timeout may be at most %g seconds", sh.longest.Seconds())
	}
	return nil
}

func (sh *shell) tool(routes []files.Route) tool.Tool {
	execute := tool.New(ExecuteTool, sh.describe(routes), sh.execute)
	execute.NotRepeatable = true
	return execute
}

// describe returns the tool's description. It has what a prompt section might, since a fork
// takes its parent's prompt but may have other rules.
func (sh *shell) describe(routes []files.Route) string {
	lines := []string{
		"Run a command with a POSIX shell (sh), and get its output and exit code.",
		"",
		fmt.Sprintf("- Each command is a new shell that starts in %q, which is the root of your files. "+
			`In a command, "/" is the machine's root, so use relative paths or full ones as the file tools print them. The file tools take both.`, sh.terms.Dirs["/"]),
		"- It gets no input and no terminal. All that it has started is stopped when it ends, so start a server and use it in one command.",
		fmt.Sprintf("- It is stopped after %g seconds, unless you give a timeout, of at most %g.", sh.timeout.Seconds(), sh.longest.Seconds()),
		"- Of a long output you get the start and the end. To see it all, redirect it to a file.",
		"- Read a file again before you replace one that a command has changed.",
	}
	for _, r := range routes {
		if sh.terms.Dirs[r.Path] == "" {
			lines = append(lines, fmt.Sprintf("- Only the file tools can reach %q.", r.Path))
		}
	}
	if len(sh.terms.Enforced) > 0 {
		lines = append(lines, "- "+sh.limits())
	}
	return strings.Join(lines, "\n")
}

func (sh *shell) limits() string { return "A command " + strings.Join(sh.terms.Enforced, "; ") + "." }

var errTimeout = errors.New("the command timed out")

func (sh *shell) execute(ctx context.Context, args executeArgs) (tool.Result, error) {
	if err := sh.checkArgs(args); err != nil {
		return tool.Result{}, err
	}
	timeout := sh.timeout
	if args.Timeout > 0 {
		timeout = time.Duration(args.Timeout * float64(time.Second))
	}
	limited, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()

	var output transcript
	progress := startProgress(ctx)
	defer progress.stop()
	code, err := sh.runner.Run(limited, Command{Text: args.Command, Env: sh.env, Output: io.MultiWriter(&output, progress)})

	text := output.String()
	timedOut := errors.Is(context.Cause(limited), errTimeout)
	switch {
	case err == nil:
		return tool.Text(withFooter(text, sh.footer(code, text))), nil
	case timedOut && errors.Is(err, tool.ErrNotRun):
		// As an outage this would be tried again for ever, with the same timeout.
		return tool.Errorf("Nothing ran: the sandbox did not start within the timeout of %g seconds.", timeout.Seconds()), nil
	case errors.Is(err, tool.ErrNotRun) || ctx.Err() != nil:
		return tool.Result{}, err
	case timedOut:
		return tool.Errorf("%s", withFooter(text, fmt.Sprintf("[Stopped: it timed out after %g seconds.]", timeout.Seconds()))), nil
	case text != "":
		return tool.Result{}, fmt.Errorf("%w; the command had printed:\n%s", err, text)
	}
	return tool.Result{}, err
}

// refusals matches what programs print when a sandbox has stood in their way.
var refusals = regexp.MustCompile(`(?i)read-only file system|permission denied|operation not permitted|resource busy|network is unreachable|` +
	`could not resolve|temporary failure in name resolution`)

// footer gives the exit code, and helps the model to tell a limit from a fault.
func (sh *shell) footer(code int, output string) string {
	if code != 0 && len(sh.terms.Enforced) > 0 && refusals.MatchString(output) {
		return fmt.Sprintf("[Exit code %d. The sandbox may be the cause. %s]", code, sh.limits())
	}
	return fmt.Sprintf("[Exit code %d.]", code)
}

func withFooter(output, footer string) string {
	if output == "" || strings.HasSuffix(output, "\n") {
		return output + footer
	}
	return output + "\n" + footer
}
