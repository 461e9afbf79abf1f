package changes

import (
	"context"
	"encoding/json"
	"path"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/graph"
)

// This file notes how a path is when a call names it, so that a change made
// while the call waits for approval is noticed even if the agent never read it.

// A Target is a path that a call is to replace or delete.
type Target struct {
	paths.Place
	Delete bool
}

// An expectation is how a target was when its call was made. It is empty if the
// agent must go by what it has seen instead.
type expectation struct {
	File version `json:"file,omitempty"`
	Tree version `json:"tree,omitempty"` // Tree is set for a directory.
}

// Expect is called when the model makes a call. If the agent has not seen the
// target, the version of this moment counts as seen.
func (tr *Tracker) Expect(ctx context.Context, t *graph.Task, target Target) error {
	if !backend.Shared(tr.Backend, target.Path) {
		return nil
	}
	f := tr.file(t, target.Place)
	e, err := f.expectation(ctx, target)
	if err != nil {
		return err
	}
	f.noteExpected(e)
	return nil
}

// ExpectRedirected is like [Tracker.Expect], for a call that a hook has given
// another target. A task that pauses loses its writes, so the note is an effect.
func (tr *Tracker) ExpectRedirected(ctx context.Context, call agent.ToolCall, target Target) error {
	if !backend.Shared(tr.Backend, target.Path) {
		return nil
	}
	f := tr.file(call.Task, target.Place)
	effect, err := f.redirection(ctx, call)
	if err != nil || effect.Starts > 0 {
		return err
	}
	e, err := f.expectation(ctx, target)
	if err != nil || e == (expectation{}) {
		return err
	}
	detail, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return effect.Start(string(detail))
}

// expectation returns how the target is now.
func (f file) expectation(ctx context.Context, target Target) (expectation, error) {
	if target.Delete {
		e, _ := backend.Lstat(ctx, f.Backend, f.at) // Reading the version meets the same error.
		if e.Link {
			return expectation{}, nil
		}
		if e.Dir {
			removed, err := f.survey(ctx)
			return expectation{Tree: removed.tree}, err
		}
	}
	if len(f.knownVersions()) > 0 {
		return expectation{}, nil
	}
	now, err := f.version(ctx)
	if err != nil {
		return expectation{}, err
	}
	known, err := f.knows(ctx, now, false)
	if err != nil || !known {
		return expectation{}, err
	}
	return expectation{File: now}, nil
}

// noteExpected puts an expectation in the agent's view.
func (f file) noteExpected(e expectation) {
	switch {
	case e.Tree != "":
		v := f.ownView()
		v.Tree = e.Tree
		f.putView(v)
	case e.File != "" && len(f.knownVersions()) == 0:
		f.noteSeen(e.File)
	}
}

// redirection returns the effect that holds what a redirected call expects of the file.
func (f file) redirection(ctx context.Context, call agent.ToolCall) (*graph.Effect, error) {
	return f.task.Effect(ctx, "file expected "+Digest(call.Key(), f.key))
}

// restoreExpected puts what [Tracker.ExpectRedirected] stored in the agent's view.
func (f file) restoreExpected(ctx context.Context, call agent.ToolCall) error {
	effect, err := f.redirection(ctx, call)
	if err != nil || effect.Starts == 0 {
		return err
	}
	var e expectation
	if err := json.Unmarshal([]byte(effect.Detail), &e); err != nil {
		return err
	}
	f.noteExpected(e)
	return nil
}

// inExpectedTree reports whether the path is in a directory that is still as it
// was when a call asked to delete it. A reviewer may thus narrow such a call.
func (c *change) inExpectedTree(ctx context.Context) (bool, error) {
	for name := path.Dir(c.at.Path); name != "/"; name = path.Dir(name) {
		resolved, err := c.Backend.Resolve(ctx, name)
		if err != nil {
			return false, err
		}
		dir := c.Tracker.file(c.task, paths.Place{Path: name, Real: resolved})
		if err := dir.restoreExpected(ctx, c.call); err != nil {
			return false, err
		}
		expected := dir.ownView().Tree
		if expected == "" {
			continue
		}
		removed, err := dir.survey(ctx)
		if err != nil {
			return false, err
		}
		if removed.tree == expected {
			return true, nil
		}
	}
	return false, nil
}
