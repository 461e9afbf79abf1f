package files

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/rules"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A Rule gives the Mode of some Operations on some Paths. See [Permissions].
//
// Paths are absolute patterns. "*" stays within a name, "**" crosses
// directories, and both match names that start with a dot. "/a/**" covers "/a"
// itself. "?", "[a-z]" and "{a,b}" work as in a shell, and also match a name
// that is spelt with those very characters. An empty Mode is [Allow].
type Rule = rules.Rule

// An Operation is a group of file tools.
type Operation = rules.Operation

// The operations. Since edit_file tells what is in a file, it needs both.
const (
	OpRead  = rules.Read  // ls, read_file, edit_file, glob and grep
	OpWrite = rules.Write // write_file, edit_file and delete
)

// A Mode is what a [Rule] does with a call.
type Mode = rules.Mode

// The modes.
const (
	Allow     = rules.Allow
	Deny      = rules.Deny
	Interrupt = rules.Interrupt // wait for a person's approval
)

// Permissions returns the middleware that holds an agent's file tools to rules.
// The first rule that matches a call's operation and path decides, and what
// none matches is allowed. Denied paths are also left out of listings and
// search results. Rules that deny or interrupt ignore case.
//
// The rules bind whichever tools have the seven names, even if [New] did not
// make them. They bind no subagent, and no other tool but that of package shell.
func Permissions(list ...Rule) agent.Middleware {
	policy, err := rules.Compile(list)
	m := agent.Middleware{Name: PermissionsName, Err: err}
	if len(list) > 0 {
		m.Guard = guard{policy}.review
		m.Pauses = policy.Interrupts()
		m.Settings = ruleSettings(slices.Clone(list))
	}
	return m
}

// A setup is how the two middleware of an agent find each other, in whatever
// order they stand. It belongs to one run, so a subagent never sees its
// parent's. The Tool hook of [New] sets the workspace for the guard that follows,
// and the guard adds its policy for the tool.
type setup struct {
	workspace atomic.Pointer[workspace]
	aliases   atomic.Pointer[aliases]

	mu       sync.Mutex
	policies []*rules.Policy
}

var setups graph.Local[setup]

func (s *setup) add(p *rules.Policy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.policies, p) {
		s.policies = append(s.policies, p)
	}
}

func policiesOf(t *graph.Task) []*rules.Policy {
	s := setups.Get(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.policies
}

// A guard applies a policy to calls.
type guard struct{ policy *rules.Policy }

// review is the middleware's Guard hook.
func (g guard) review(ctx context.Context, call agent.ToolCall) (*agent.Review, error) {
	if operationOf(call.Name) == "" {
		return nil, nil
	}
	s := setups.Get(call.Task)
	s.add(g.policy)
	w := s.workspace.Load()
	if w != nil && !w.offers(call.Name) {
		w = nil
	}
	targets, err := targetsOf(call.Call, w == nil)
	if err != nil {
		return nil, err
	}
	ops := []Operation{operationOf(call.Name)}
	if call.Name == toolEdit {
		ops = append(ops, OpRead)
	}

	var review *agent.Review
	for _, op := range ops {
		for _, target := range targets {
			mode, err := g.judge(ctx, w, call, op, target)
			switch {
			case err != nil:
				return nil, err
			case mode == Deny:
				return nil, fmt.Errorf("%w: the rules do not let %s %s %s", fs.ErrPermission, call.Name, op, target)
			case mode == Interrupt && review == nil:
				review = &agent.Review{Description: fmt.Sprintf("A permission rule needs approval for %s to %s %s.", call.Name, op, target)}
			}
			if mode == Interrupt {
				g.tighten(ctx, review, w, call, op, target)
			}
		}
	}
	return review, nil
}

// tighten gives a review the time and the role of the rules that hold one operation of a call.
func (g guard) tighten(ctx context.Context, review *agent.Review, w *workspace, call agent.ToolCall, op Operation, target string) {
	at := paths.Place{Path: target, Real: target}
	if w != nil {
		located, err := locate(ctx, w.backend, call.Name, target)
		if err == nil { // It has just succeeded, in judge.
			at = located
		}
	}
	g.policy.Tighten(review, op, at, searches(call.Name) || call.Name == toolDelete)
}

func searches(tool string) bool { return tool == toolLs || tool == toolGlob || tool == toolGrep }

// judge decides on one operation of a call on one path. The workspace is nil
// if the tool is somebody else's.
func (g guard) judge(ctx context.Context, w *workspace, call agent.ToolCall, op Operation, target string) (Mode, error) {
	unresolved := paths.Place{Path: target, Real: target}
	if w == nil {
		// Its results cannot be filtered and its files cannot be seen, so whatever
		// it might reach counts.
		if searches(call.Name) || call.Name == toolDelete {
			return g.policy.Under(op, target), nil
		}
		return g.policy.At(op, unresolved), nil
	}
	if op == OpRead && ownResult(call.Task, target) {
		return Allow, nil
	}
	at, err := locate(ctx, w.backend, call.Name, target)
	switch {
	case err != nil && g.policy.At(op, unresolved) == Deny:
		return Deny, nil // The error would tell of what is there.
	case err != nil:
		return "", err
	case call.Name == toolDelete:
		return g.judgeDelete(ctx, w, at)
	case searches(call.Name):
		return g.judgeSearch(call.Name, at), nil
	}
	return g.policy.At(op, at), nil
}

// judgeSearch decides on a listing or a search, which filters its own results.
func (g guard) judgeSearch(tool string, at paths.Place) Mode {
	denied := g.policy.At(OpRead, at) == Deny
	switch {
	case denied && (tool == toolLs || g.policy.Sealed(at)):
		return Deny
	case g.policy.Gated(at):
		return Interrupt
	}
	return Allow
}

// judgeDelete returns the strictest mode for anything that would be removed.
func (g guard) judgeDelete(ctx context.Context, w *workspace, at paths.Place) (Mode, error) {
	mode := g.policy.At(OpWrite, at)
	if mode == Deny {
		return Deny, nil
	}
	err := backend.WalkRemoval(ctx, w.backend, at, func(at paths.Place, _ Entry) error {
		mode = rules.Stricter(mode, g.policy.At(OpWrite, at))
		if mode == Deny {
			return fs.SkipAll
		}
		return nil
	})
	return mode, backend.Failed("delete", at.Path, err)
}
