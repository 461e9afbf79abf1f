package files

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/changes"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/textfile"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/rules"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

type writeArgs struct {
	FilePath string `json:"file_path"`
	Content  string `json:"content"`
}

type deleteArgs struct {
	FilePath string `json:"file_path"`
}

// begin returns the call of a tool that writes, and the place that it may change.
func (w *workspace) begin(ctx context.Context, tool, given string) (agent.ToolCall, paths.Place, error) {
	call, ok := agent.CallFrom(ctx)
	if !ok {
		return call, paths.Place{}, errNoCall
	}
	verb := strings.TrimSuffix(tool, "_file")
	at, err := locate(ctx, w.backend, tool, given)
	switch {
	case err != nil:
	case at.Path == "/":
		err = fmt.Errorf("cannot %s %q: name a file", verb, given)
	case paths.Reserved(at.Path) && tool != toolDelete:
		err = fmt.Errorf("cannot %s %s: %s and %s are only for reading, so use another path", verb, at.Path, paths.Results, paths.Conflicts)
	}
	return call, at, err
}

func (w *workspace) write(ctx context.Context, args writeArgs) (string, error) {
	call, at, err := w.begin(ctx, toolWrite, args.FilePath)
	switch {
	case err != nil:
		return "", err
	case strings.HasSuffix(args.FilePath, "/"):
		err = errors.New("name a file: directories are made as files need them")
	case len(args.Content) > backend.MaxFile:
		err = backend.TooLarge(backend.MaxFile)
	default:
		err = w.changes.Write(ctx, call, at, []byte(args.Content))
	}
	if err != nil {
		return "", backend.Failed("write", at.Path, err)
	}
	return fmt.Sprintf("Wrote %s.", Alias(call.Task, at.Path)), nil
}

func (w *workspace) edit(ctx context.Context, edit textfile.Edit) (string, error) {
	call, at, err := w.begin(ctx, toolEdit, edit.FilePath)
	if err != nil {
		return "", err
	}
	earlier, err := w.earlierEdits(ctx, call, at)
	if err != nil {
		return "", backend.Failed("edit", at.Path, err)
	}
	places, err := w.changes.Edit(ctx, call, at, edit, earlier)
	switch {
	case err != nil:
		return "", backend.Failed("edit", at.Path, err)
	case places > 1:
		return fmt.Sprintf("Edited %s in %d places.", Alias(call.Task, at.Path), places), nil
	}
	return fmt.Sprintf("Edited %s.", Alias(call.Task, at.Path)), nil
}

func (w *workspace) delete(ctx context.Context, args deleteArgs) (string, error) {
	call, at, err := w.begin(ctx, toolDelete, args.FilePath)
	if err != nil {
		return "", err
	}
	readable := rules.Unapproved(policiesOf(call.Task))
	if err := w.changes.Delete(ctx, call, at, readable.Shows); err != nil {
		return "", backend.Failed("delete", at.Path, err)
	}
	return fmt.Sprintf("Deleted %s.", Alias(call.Task, at.Path)), nil
}

// aroundModel is the middleware's Model hook. It notes how the files that a
// reply would replace or delete are at the time of that reply.
//
// Its own errors are dropped, because they must not cost the reply. The call
// either meets the same error, or is refused for want of the note.
func (w *workspace) aroundModel(ctx context.Context, call agent.ModelCall, next agent.ModelFunc) (model.Message, error) {
	reply, err := next(ctx, call)
	if err != nil {
		return reply, err
	}
	for _, c := range reply.Calls() {
		target, ok := w.replaced(ctx, aliasesOf(call.Task).resolveCall(c))
		if ok {
			_ = w.changes.Expect(ctx, call.Task, target)
		}
	}
	return reply, nil
}

// guard is the middleware's Guard hook. It sees a call as the Tool hooks leave it,
// so it does for a redirected call what aroundModel does for the rest.
// Once a call has waited, it is too late for that.
func (w *workspace) guard(ctx context.Context, call agent.ToolCall) (*agent.Review, error) {
	if err := w.checkOrder(ctx, call); err != nil {
		return nil, err
	}
	if operationOf(call.Name) != OpWrite || call.Asked() || !redirected(call) {
		return nil, nil
	}
	target, ok := w.replaced(ctx, call.Call)
	if ok {
		_ = w.changes.ExpectRedirected(ctx, call, target)
	}
	return nil, nil
}

// replaced returns what a call would replace or delete, if anything.
func (w *workspace) replaced(ctx context.Context, c model.Call) (changes.Target, bool) {
	if c.Name != toolWrite && c.Name != toolDelete || !w.offers(c.Name) {
		return changes.Target{}, false
	}
	_, at, ok := w.target(ctx, c)
	return changes.Target{Place: at, Delete: c.Name == toolDelete}, ok
}

// redirected reports whether a call has another tool or path than the model gave it.
func redirected(call agent.ToolCall) bool {
	for _, m := range slices.Backward(state.Messages.Get(call.Task)) {
		for _, c := range m.Calls() {
			if c.ID == call.ID {
				c = aliasesOf(call.Task).resolveCall(c)
				return c.Name != call.Name || c.Args != call.Args && pathOf(c) != pathOf(call.Call)
			}
		}
	}
	return true
}

// pathOf returns a call's file_path as it is written, or "" if its arguments are bad.
func pathOf(c model.Call) string {
	var args deleteArgs
	_ = json.Unmarshal([]byte(c.Args), &args)
	return args.FilePath
}

// checkOrder refuses a call that could overtake an earlier one in its reply. It
// cannot wait instead, since that one may be held for days.
func (w *workspace) checkOrder(ctx context.Context, call agent.ToolCall) error {
	if operationOf(call.Name) != OpWrite || !w.offers(call.Name) || len(call.Earlier()) == 0 {
		return nil
	}
	_, at, ok := w.target(ctx, call.Call)
	if !ok {
		return nil
	}
	_, err := w.earlierEdits(ctx, call, at)
	return backend.Failed("change", at.Path, err)
}

// target returns the place that a call names in file_path, and the call's edit
// if it is one. It reports false if the arguments are bad, which the call's own
// tool explains.
func (w *workspace) target(ctx context.Context, c model.Call) (textfile.Edit, paths.Place, bool) {
	var args textfile.Edit
	if err := json.Unmarshal([]byte(c.Args), &args); err != nil {
		return args, paths.Place{}, false
	}
	at, err := locate(ctx, w.backend, c.Name, args.FilePath)
	return args, at, err == nil && at.Path != "/"
}

// earlierEdits returns the edits to at that come before call in its reply. Any
// other two calls that touch one path are an error.
func (w *workspace) earlierEdits(ctx context.Context, call agent.ToolCall, at paths.Place) ([]textfile.Edit, error) {
	var edits []textfile.Edit
	for _, c := range call.Earlier() {
		if operationOf(c.Name) != OpWrite {
			continue
		}
		edit, other, ok := w.target(ctx, aliasesOf(call.Task).resolveCall(c))
		if !ok || !paths.Overlap(w.changes.Identity(at), w.changes.Identity(other)) {
			continue
		}
		if c.Name != toolEdit || call.Name != toolEdit {
			return nil, fmt.Errorf("an earlier call in this reply (%s) changes %s, so this one changed nothing: make it again if it is still needed", c.Name, other.Path)
		}
		edits = append(edits, edit)
	}
	return edits, nil
}
