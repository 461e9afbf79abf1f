// Package changes makes an agent's changes to files, so that none of them
// silently destroys anyone else's.
//
// A change is made from the version of the file that its agent knows. When it
// lands, the file may be at another version. Then an edit is made again on top
// of that version, and of two whole versions one is set aside and reported.
//
// A change to a shared file, such as one on disk, lands during its call, where
// [Tracker] compares content. A change to a file in state lands when its step
// commits, where the engine finds the collisions and calls [Tracker.Settle].
package changes

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/textfile"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// Channels returns those in which a [Tracker] keeps its records.
func Channels() []state.Channel { return []state.Channel{marks, views} }

// A Tracker reads and changes the files of a backend for agents.
type Tracker struct {
	Backend backend.Backend

	// Recall is asked about a file of which there is no record. It reports
	// whether the conversation shows the file, and if so whether as it is now.
	Recall func(ctx context.Context, t *graph.Task, at paths.Place) (shown, current bool)
}

var (
	errUnseen = errors.New("changed by other work, and you have not seen the result")
	errMoved  = errors.New("another program keeps changing it, so nothing was written: try again")
	errDoubt  = errors.New("this edit was interrupted and the file has changed since, so it may already have been made: read the file to see")
)

// Write creates or replaces a file.
func (tr *Tracker) Write(ctx context.Context, call agent.ToolCall, at paths.Place, content []byte) error {
	var err error
	if backend.Shared(tr.Backend, at.Path) {
		err = tr.change(ctx, call, at, func(c *change) error { return c.write(ctx, content) })
	} else {
		err = tr.Backend.WriteFile(ctx, at.Path, content)
	}
	switch {
	case errors.Is(err, errUnseen):
		kept := setAside(call, at.Real, backend.Content(content))
		err = fmt.Errorf("%w. Read it, then add your changes. What you wrote is kept at %s", err, kept)
	case err != nil:
		return err
	}
	putMark(call.Task, at, mark{})
	return err
}

// Edit makes an edit to a file's latest content, and returns how many places
// changed. Earlier holds the edits to that file that precede it in its reply.
func (tr *Tracker) Edit(ctx context.Context, call agent.ToolCall, at paths.Place, edit textfile.Edit, earlier []textfile.Edit) (places int, err error) {
	var m mark
	if backend.Shared(tr.Backend, at.Path) {
		err = tr.change(ctx, call, at, func(c *change) error {
			places, err = c.edit(ctx, edit, earlier)
			return err
		})
	} else {
		places, err = tr.editCopy(ctx, at, edit, earlier)
		if len(call.Earlier()) > 0 {
			m = mark{Edit: &edit, Call: call.Key()}
		}
	}
	if err != nil {
		return 0, err
	}
	putMark(call.Task, at, m)
	return places, nil
}

// editCopy edits a file that nobody else can change during the task.
func (tr *Tracker) editCopy(ctx context.Context, at paths.Place, edit textfile.Edit, earlier []textfile.Edit) (int, error) {
	content, err := backend.ReadAll(ctx, tr.Backend, at.Path, backend.MaxFile)
	if err != nil {
		return 0, err
	}
	content, places, err := edit.Apply(content, earlier, backend.MaxFile)
	if err != nil {
		return 0, err
	}
	return places, tr.Backend.WriteFile(ctx, at.Path, content)
}

// Delete removes a file, a link or a directory. An error names a file inside
// the directory only if mayName allows.
func (tr *Tracker) Delete(ctx context.Context, call agent.ToolCall, at paths.Place, mayName func(paths.Place) bool) error {
	var err error
	if backend.Shared(tr.Backend, at.Path) {
		err = tr.change(ctx, call, at, func(c *change) error { return c.delete(ctx, mayName) })
	} else {
		err = tr.Backend.RemoveAll(ctx, at.Path)
	}
	switch {
	case errors.Is(err, errUnseen):
		err = fmt.Errorf("%w. Look at that before you delete it", err)
	case err != nil:
		return err
	}
	putMark(call.Task, at, mark{})
	return err
}
