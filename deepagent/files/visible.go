package files

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/rules"
)

// Visible returns b as an agent with the given rules may see it: what they deny
// reading is left out of listings and cannot be opened. It is for Go code that
// shows files to a model, as package skills does. A nil b means [State].
func Visible(b Backend, list ...Rule) Backend {
	if b == nil {
		b = State()
	}
	if len(list) == 0 {
		return b
	}
	policy, err := rules.Compile(list)
	return visible{Backend: b, policy: policy, err: err}
}

// visible is the backend that [Visible] returns.
type visible struct {
	Backend
	policy *rules.Policy

	// err is a mistake in the rules, which closes everything.
	err error
}

var errDenied = fmt.Errorf("%w: the rules do not let the agent read it", fs.ErrPermission)

// check returns an error if a file, or all that is in a directory, is denied.
func (v visible) check(ctx context.Context, name string, dir bool) error {
	if v.err != nil {
		return v.err
	}
	at := paths.Place{Path: name, Real: name}
	// A link that cannot be followed is judged by its own path, and fails later.
	resolved, err := v.Resolve(ctx, name)
	if err == nil {
		at.Real = resolved
	}
	if v.policy.At(OpRead, at) == Deny && (!dir || v.policy.Sealed(at)) {
		return errDenied
	}
	return nil
}

func (v visible) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := v.check(ctx, name, false); err != nil {
		return nil, err
	}
	return v.Backend.Open(ctx, name)
}

func (v visible) ReadDir(ctx context.Context, dir string) ([]Entry, error) {
	if err := v.check(ctx, dir, true); err != nil {
		return nil, err
	}
	entries, err := v.Backend.ReadDir(ctx, dir)
	var shown []Entry
	for _, e := range entries {
		if v.check(ctx, path.Join(dir, e.Name), e.Dir) == nil {
			shown = append(shown, e)
		}
	}
	return shown, err
}
