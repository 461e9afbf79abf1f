package shell

import (
	"context"
	"fmt"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/tool"
)

// withGate returns an agent's gates, with the one that the tool ends up with under its name.
func (sh *shell) withGate(gates agent.Gates, execute tool.Tool) agent.Gates {
	given, matched := gates.For(execute)
	if !matched || given.Exempt {
		// A pattern that exempts was not written with this tool in mind, so only its name counts.
		needsGate := !sh.terms.Isolated || len(sh.allowed) > 0
		if !needsGate || gates[ExecuteTool].Exempt {
			return gates
		}
		given = agent.Review{}
	}

	review := given
	review.Covers = fmt.Sprintf("EVERY command, whatever it does, in the directory %q, %s", sh.terms.Dirs["/"], sh.terms.Summary)
	review.When = func(ctx context.Context, call agent.ToolCall) bool {
		args, err := argsOf(call)
		if err == nil && sh.allowed.matches(args.Command) {
			return false
		}
		return given.When == nil || given.When(ctx, call)
	}
	review.Describe = func(ctx context.Context, call agent.ToolCall) string {
		if given.Describe != nil {
			return agent.JoinPrompt(given.Describe(ctx, call), sh.whereabouts())
		}
		return agent.JoinPrompt(given.Description, sh.whereabouts())
	}
	if gates == nil {
		gates = agent.Gates{}
	}
	gates[ExecuteTool] = review
	return gates
}

const whereaboutsStart = "It runs in the directory "

// whereabouts ends the description of each approval.
func (sh *shell) whereabouts() string {
	return fmt.Sprintf("%s%q, %s.", whereaboutsStart, sh.terms.Dirs["/"], sh.terms.Summary)
}

// check is the middleware's Check hook. It keeps an approval from being spent on another
// directory or another sandbox than the request showed.
func (sh *shell) check(_ context.Context, call agent.ToolCall) error {
	if call.Name != ExecuteTool {
		return nil
	}
	shown, _ := call.Shown()
	start := strings.LastIndex(shown.Description, whereaboutsStart)
	if start < 0 || strings.HasSuffix(shown.Description, sh.whereabouts()) {
		return nil
	}
	return fmt.Errorf("%w: the approval of a command said: %s Now: %s Restore the shell's settings, or answer with a rejection or a response",
		graph.ErrChanged, shown.Description[start:], sh.whereabouts())
}

// guard is the middleware's Guard hook. It refuses a call that cannot run before anyone is asked about it.
func (sh *shell) guard(ctx context.Context, call agent.ToolCall) (*agent.Review, error) {
	if call.Name != ExecuteTool {
		return nil, nil
	}
	if err := sh.check(ctx, call); err != nil {
		return nil, err
	}
	args, err := argsOf(call)
	if err != nil {
		return nil, nil // The tool's schema explains it.
	}
	if err := sh.checkArgs(args); err != nil {
		return nil, err
	}
	return sh.reviewInDoubt(ctx, call)
}

// reviewInDoubt gives the request about a call that has started before what a gate would: the
// directory and the sandbox, to which its approval then binds.
func (sh *shell) reviewInDoubt(ctx context.Context, call agent.ToolCall) (*agent.Review, error) {
	if sh.gated {
		return nil, nil
	}
	effect, err := call.Task.Effect(ctx, call.Key())
	if err != nil || effect.Starts == 0 {
		return nil, err
	}
	return &agent.Review{Description: sh.whereabouts()}, nil
}
