package files

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
)

// Permissions returns the middleware that holds an agent's file tools to rules.
// The first rule that matches a call's operation and path decides, and what
// none matches is allowed. Denied paths are also left out of listings and
// search results. Rules that deny or interrupt ignore case.
//
// The rules bind whichever tools have the seven names, even if [New] did not
// make them. They bind no other tool, and no subagent.
func Permissions(rules ...Rule) agent.Middleware {
	m := agent.Middleware{Name: PermissionsName}
	p, err := compile(rules)
	if m.Err = err; len(p) > 0 {
		m.Guard = (&p).guard
		m.Pauses = slices.ContainsFunc(p, func(c clause) bool { return c.mode == Interrupt })
	}
	return m
}

// A setup is how the two middleware of an agent find each other, in whatever
// order they stand. It belongs to one run, so a subagent never sees its
// parent's. A Tool hook sets the workspace, for the Guard that follows, and
// that adds its policy, for the tool.
type setup struct {
	workspace atomic.Pointer[workspace]

	mu       sync.Mutex
	policies []*policy
}

var setups graph.Local[setup]

func (s *setup) add(p *policy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.policies, p) {
		s.policies = append(s.policies, p)
	}
}

func policiesOf(t *graph.Task) []*policy {
	s := setups.Get(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.policies
}

func (p *policy) guard(ctx context.Context, call agent.ToolCall) (*agent.Review, error) {
	op := operationOf(call.Name)
	if op == "" {
		return nil, nil
	}
	s := setups.Get(call.Task)
	s.add(p)
	w := s.workspace.Load()
	foreign := w == nil || !w.offers(call.Name)
	paths, err := pathsOf(call.Name, call.Args, foreign)
	if err != nil {
		return nil, err
	}
	var review *agent.Review
	for _, target := range paths {
		var mode Mode
		if foreign {
			mode = p.judgeForeign(call.Name, target)
		} else {
			mode, err = p.judge(ctx, w, call, target)
		}
		switch {
		case err != nil:
			return nil, err
		case mode == Deny:
			return nil, fmt.Errorf("%w: the rules do not let %s %s %s", fs.ErrPermission, call.Name, op, target)
		case mode == Interrupt:
			review = &agent.Review{Description: fmt.Sprintf("A permission rule needs approval for %s to %s %s.", call.Name, op, target)}
		}
	}
	return review, nil
}

func searches(tool string) bool { return tool == toolLs || tool == toolGlob || tool == toolGrep }

// judge decides on a call of one of w's tools, which filter their own results.
func (p policy) judge(ctx context.Context, w *workspace, call agent.ToolCall, target string) (Mode, error) {
	op := operationOf(call.Name)
	if op == OpRead && ownResult(call.Task, target) {
		return Allow, nil
	}
	at, err := w.locate(ctx, call.Name, target)
	if err != nil {
		if p.at(op, target) == Deny {
			return Deny, nil // the error would tell of what is there
		}
		return "", err
	}
	names := at.names()
	mode := p.at(op, names...)
	if call.Name == toolDelete && mode != Deny {
		return p.judgeTree(ctx, w, at, mode)
	}
	if !searches(call.Name) {
		return mode, nil
	}
	if mode == Deny && (call.Name == toolLs || p.sealed(names)) {
		return Deny, nil
	}
	if p.gates(names) {
		return Interrupt, nil
	}
	return Allow, nil
}

// judgeTree tightens mode by the rules for all that deleting at would remove.
func (p policy) judgeTree(ctx context.Context, w *workspace, at place, mode Mode) (Mode, error) {
	err := w.walkDoomed(ctx, at, func(at place, _ Entry) error {
		if mode = stricter(mode, p.at(OpWrite, at.names()...)); mode == Deny {
			return fs.SkipAll
		}
		return nil
	})
	return mode, failed("delete", at.path, err)
}

// judgeForeign decides on a call of somebody else's tool. Its results cannot be
// filtered and its files cannot be seen, so whatever it might reach counts.
func (p policy) judgeForeign(tool, target string) Mode {
	op := operationOf(tool)
	if !searches(tool) && tool != toolDelete {
		return p.at(op, target)
	}
	for _, mode := range []Mode{Deny, Interrupt} {
		if p.may(mode, op, target) {
			return mode
		}
	}
	return Allow
}

// names returns the paths by which rules know a place. A version that was set
// aside answers to the rules of the file that it is a version of.
func (at place) names() []string {
	if within(at.path, conflictsDir) {
		return []string{origin(at.path)}
	}
	return slices.Compact([]string{at.path, at.real})
}

// pathsOf returns every clean path that a tool might take from args. A decoder
// may ignore case, or take either of two equal keys, so all of them count.
func pathsOf(tool, args string, foreign bool) (paths []string, err error) {
	d := json.NewDecoder(strings.NewReader(cmp.Or(strings.TrimSpace(args), "{}")))
	if open, err := d.Token(); err != nil || open != json.Delim('{') {
		return nil, errors.New("invalid arguments: they must be a JSON object")
	}
	for d.More() {
		var raw json.RawMessage
		token, err := d.Token()
		if err == nil {
			err = d.Decode(&raw)
		}
		if err != nil {
			return nil, fmt.Errorf("invalid arguments: %w", err)
		}
		var value string
		switch key, _ := token.(string); {
		case strings.EqualFold(key, "file_path") || strings.EqualFold(key, "path"):
			if json.Unmarshal(raw, &value) != nil {
				return nil, fmt.Errorf("invalid arguments: %s must be a string", key)
			}
			if value, err = clean(value); err != nil {
				return nil, err
			}
			paths = append(paths, value)
		case tool == toolGlob && strings.EqualFold(key, "pattern") || tool == toolGrep && strings.EqualFold(key, "glob"):
			// A foreign tool might follow such a pattern out of its path.
			if foreign && json.Unmarshal(raw, &value) == nil && (strings.HasPrefix(value, "/") || strings.Contains(value, "..")) {
				paths = append(paths, "/")
			}
		}
	}
	switch {
	case paths != nil:
		return paths, nil
	case searches(tool):
		return []string{"/"}, nil
	}
	return nil, errors.New("invalid arguments: file_path is required")
}

// A sight is what one listing or search may show.
type sight struct {
	policies []*policy
	approved []bool // for each: it held this call, so a person has agreed
}

func sightFrom(t *graph.Task, base place) (s sight) {
	if ownResult(t, base.path) {
		return s
	}
	s.policies = policiesOf(t)
	for _, p := range s.policies {
		s.approved = append(s.approved, p.gates(base.names()))
	}
	return s
}

func (s sight) shows(at place) bool {
	for i, p := range s.policies {
		if mode := p.at(OpRead, at.names()...); mode == Deny || mode == Interrupt && !s.approved[i] {
			return false
		}
	}
	return true
}

func (s sight) enters(dir place) bool {
	return !slices.ContainsFunc(s.policies, func(p *policy) bool { return p.sealed(dir.names()) })
}
