package changes

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// views holds what each agent knows of each shared file, under the file's key
// and the agent's namespace. A subagent starts with its parent's views, and
// hands its own back.
var views = state.Map[view]("files_seen").Internal()

// A view is what one agent knows of one file.
type view struct {
	// Seen is the version that the agent last read or wrote. There are several
	// only after calls that ran in parallel.
	Seen []version `json:"seen,omitempty"`

	// Steps are the agent's own changes. Whoever knew the version before a step
	// also knows the one after, since nobody else's work is in between.
	Steps []step `json:"steps,omitempty"`

	// Tree is set for a directory, as it was when the model asked to delete it.
	Tree version `json:"tree,omitempty"`

	// Format 1 stored counts of writes in this channel, under other keys. They
	// must still decode, and are not used.
	Through int   `json:"through,omitempty"`
	Also    []int `json:"also,omitempty"`
	Read    bool  `json:"read,omitempty"`
}

// A step is one change to a file, from one version to the next.
type step struct {
	From version `json:"from"`
	To   version `json:"to"`
}

// maxSteps bounds a view. To forget a step only makes an agent read again.
const maxSteps = 32

// merge returns what is known after two calls that ran in parallel.
func (v view) merge(other view) view {
	return view{Seen: union(v.Seen, other.Seen), Steps: union(v.Steps, other.Steps), Tree: v.Tree}
}

func union[T comparable](a, b []T) []T {
	all := slices.Clone(a)
	for _, item := range b {
		if !slices.Contains(a, item) {
			all = append(all, item)
		}
	}
	return all
}

func (f file) ownView() view {
	v, _ := views.Get(f.task, f.key+f.task.Namespace())
	return v
}

func (f file) putView(v view) { views.Put(f.task, f.key+f.task.Namespace(), v) }

// noteSeen records that the agent has seen the version now.
func (f file) noteSeen(now version) {
	v := f.ownView()
	if !slices.Equal(v.Seen, []version{now}) {
		v.Seen = []version{now}
		f.putView(v)
	}
}

// noteChange records a change that the agent has made. Known says that it knew
// the version that it changed, and so knows the result.
func (f file) noteChange(s step, known bool) {
	v := f.ownView()
	if known {
		v.Seen = []version{s.To}
		if f.task.Namespace() == "" {
			v.Steps = nil // There is no parent that would need them.
		}
	}
	steps := slices.Clone(v.Steps[max(len(v.Steps)-maxSteps+1, 0):])
	last := len(steps) - 1
	if last >= 0 && steps[last].To == s.From {
		steps[last].To = s.To
	} else {
		steps = append(steps, s)
	}
	v.Steps = steps
	f.putView(v)
}

// knownVersions returns the versions that the agent has seen, and those that
// it and its subagents have made from them.
//
// An agent that has not seen the file goes by its nearest ancestor that has, and
// failing that by all the subagents that have finished. But what a subagent
// reads never updates a view of its parent's, which has not read it.
func (f file) knownVersions() map[version]bool {
	var nearest, anyones []version
	next := map[version][]version{}
	for key, v := range views.Prefix(f.task, f.key) {
		namespace := strings.TrimPrefix(key, f.key)
		// Keys come in order, so a nearer ancestor comes later.
		if len(v.Seen) > 0 && strings.HasPrefix(f.task.Namespace(), namespace) {
			nearest = v.Seen
		}
		anyones = append(anyones, v.Seen...)
		for _, s := range v.Steps {
			next[s.From] = append(next[s.From], s.To)
		}
	}

	queue := anyones
	if nearest != nil {
		queue = slices.Clone(nearest)
	}
	known := map[version]bool{}
	for i := 0; i < len(queue); i++ {
		v := queue[i]
		if !known[v] {
			known[v] = true
			queue = append(queue, next[v]...)
		}
	}
	return known
}

// made reports whether the version now is the work of this agent, or of one
// whose views it has.
func (f file) made(now version) bool {
	for _, v := range views.Prefix(f.task, f.key) {
		if slices.ContainsFunc(v.Steps, func(s step) bool { return s.To == now }) {
			return true
		}
	}
	return false
}

// knows reports whether the agent may take the version now as its starting point.
//
// An agent may replace a file that it has never looked at, unless another agent
// of the thread has written it. But if a view was expected and there is none,
// nobody can tell what happened while the call waited.
func (f file) knows(ctx context.Context, now version, expected bool) (bool, error) {
	known := f.knownVersions()
	if len(known) > 0 {
		return known[now], nil
	}
	shown, current := f.Recall(ctx, f.task, f.at)
	if shown || expected {
		return current, nil
	}
	written, err := f.written(ctx)
	return !written, err
}

// effect returns the thread's effect for the file, which is started before its
// first write. Unlike a view, it is visible at once to agents that run in
// parallel, and outlasts a subagent that fails.
func (f file) effect(ctx context.Context) (*graph.Effect, error) {
	return f.task.Effect(ctx, "file "+Digest(f.Identity(f.at)))
}

// written reports whether any agent of the thread has written the file.
func (f file) written(ctx context.Context) (bool, error) {
	effect, err := f.effect(ctx)
	return err == nil && effect.Starts > 0, err
}

func (f file) noteWritten(ctx context.Context) error {
	effect, err := f.effect(ctx)
	if err != nil || effect.Starts > 0 {
		return err
	}
	return effect.Start("")
}

// Read gives a file's content to use, and records which version the agent saw.
// An attempt counts even if the file is missing or is not text, or the agent
// could never replace such a file.
func (tr *Tracker) Read(ctx context.Context, t *graph.Task, at paths.Place, use func(io.Reader)) error {
	if !backend.Shared(tr.Backend, at.Path) {
		content, err := tr.Backend.Open(ctx, at.Path)
		if err != nil {
			return err
		}
		defer content.Close() //nolint:errcheck // it was only read
		use(content)
		return nil
	}
	unlock, err := tr.lock(ctx, at)
	if err != nil {
		return err
	}
	defer unlock()
	f := tr.file(t, at)
	now, err := f.read(ctx, func(content io.Reader) {
		unlock() // The file is open, and a long read should hold nobody up.
		use(content)
	})
	if now != "" {
		f.noteSeen(now)
	}
	return err
}
