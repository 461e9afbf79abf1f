package changes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/textfile"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
)

// A change is one call's work on one shared path, whose lock it holds.
type change struct {
	file
	call    agent.ToolCall
	attempt *attempt
}

// change calls fn while it holds the path's lock, with whatever the call had
// stored before an interruption.
func (tr *Tracker) change(ctx context.Context, call agent.ToolCall, at paths.Place, fn func(*change) error) error {
	unlock, err := tr.lock(ctx, at)
	if err != nil {
		return err
	}
	defer unlock()
	attempt, err := loadAttempt(ctx, call)
	if err != nil {
		return err
	}
	return fn(&change{file: tr.file(call.Task, at), call: call, attempt: attempt})
}

// landed reports whether the version now is this call's own work, from before its
// task was interrupted.
func (c *change) landed(ctx context.Context, now version) (bool, error) {
	if c.hasReceipts() {
		return backend.Wrote(ctx, c.Backend, c.at.Path, author(c.call))
	}
	if c.attempt.started() {
		return now == c.attempt.To, nil
	}
	// Format 1 had no attempts, and named the latest write in the file's effect.
	effect, err := c.effect(ctx)
	if err != nil || effect.Detail != author(c.call)+string(now) {
		return false, err
	}
	c.attempt.To = now
	return true, nil
}

// hasReceipts reports whether the backend can say for sure if the attempt landed. The
// store can, for an attempt by this very task.
func (c *change) hasReceipts() bool { return c.attempt.Task == c.task.ID() }

// write replaces the file, unless this call already has, or the file is at a
// version that the agent has not seen.
func (c *change) write(ctx context.Context, content []byte) error {
	now, err := c.version(ctx)
	if err != nil {
		return err
	}
	landed, err := c.landed(ctx, now)
	if err != nil {
		return err
	}
	if landed {
		c.noteChange(c.attempt.step, true)
		return nil
	}
	if err := c.restoreExpected(ctx, c.call); err != nil {
		return err
	}
	if err := c.spare(ctx, c.file, now, true); err != nil {
		return err
	}
	c.attempt.step = step{From: now, To: versionOf(content)}
	err = c.replace(ctx, content)
	if errors.Is(err, errMoved) {
		return c.unseen()
	}
	if err != nil {
		return err
	}
	c.noteChange(c.attempt.step, true)
	return nil
}

// editTries is how often an edit starts over because another program wrote the
// file between its read and its write.
const editTries = 20

// edit makes the edit on the file's latest content, unless this call already
// has. It returns how many places changed.
func (c *change) edit(ctx context.Context, edit textfile.Edit, earlier []textfile.Edit) (int, error) {
	content, err := backend.ReadAll(ctx, c.Backend, c.at.Path, backend.MaxFile)
	if err != nil {
		return 0, err
	}
	made, err := c.alreadyEdited(ctx, edit, content)
	if err != nil {
		return 0, err
	}
	if made {
		c.noteChange(c.attempt.step, c.attempt.Known)
		return c.attempt.Places, nil
	}
	for range editTries {
		err = c.editOnce(ctx, edit, earlier, content)
		if !errors.Is(err, errMoved) {
			return c.attempt.Places, err
		}
		content, err = backend.ReadAll(ctx, c.Backend, c.at.Path, backend.MaxFile)
		if err != nil {
			return 0, err
		}
	}
	return 0, errMoved
}

// alreadyEdited reports whether this call made its edit before its task was
// interrupted.
func (c *change) alreadyEdited(ctx context.Context, edit textfile.Edit, content []byte) (bool, error) {
	a, now := c.attempt, versionOf(content)
	if c.hasReceipts() || !a.started() || now == a.To || now == a.From {
		return c.landed(ctx, now)
	}
	// Someone has changed the file since, so only the edit's own text can tell.
	matches := edit.Matches(content)
	if a.MatchesFrom == a.MatchesTo || matches != a.MatchesFrom && matches != a.MatchesTo {
		return false, errDoubt
	}
	return matches == a.MatchesTo, nil
}

// editOnce applies the edit to content, and writes the result. It fails with
// errMoved if the file no longer has that content.
func (c *change) editOnce(ctx context.Context, edit textfile.Edit, earlier []textfile.Edit, content []byte) error {
	edited, places, err := edit.Apply(content, earlier, backend.MaxFile)
	if err != nil {
		return err
	}
	now := versionOf(content)
	known, err := c.knows(ctx, now, false)
	if err != nil {
		return err
	}
	c.attempt.plan = plan{
		step:        step{From: now, To: versionOf(edited)},
		Known:       known,
		Places:      places,
		MatchesFrom: edit.Matches(content),
		MatchesTo:   edit.Matches(edited),
	}
	if err := c.replace(ctx, edited); err != nil {
		return err
	}
	c.noteChange(c.attempt.step, known)
	return nil
}

// replace stores the attempt and then carries it out. It fails with errMoved if
// the file is no longer at the version that the attempt starts from.
func (c *change) replace(ctx context.Context, content []byte) error {
	if backend.InStore(c.Backend, c.at.Path) {
		c.attempt.Task = c.task.ID()
	}
	if err := c.attempt.start(); err != nil {
		return err
	}
	if err := c.noteWritten(ctx); err != nil {
		return err
	}
	return backend.WriteIf(ctx, c.Backend, c.at.Path, content, author(c.call), func() error {
		unchanged, err := c.isAt(ctx, c.attempt.From)
		if err == nil && !unchanged {
			return errMoved
		}
		return err
	})
}

// delete removes the path, unless anything in it is at a version that the agent
// has not seen. A path that an interrupted try of this call removed is no error.
func (c *change) delete(ctx context.Context, mayName func(paths.Place) bool) error {
	e, err := backend.Lstat(ctx, c.Backend, c.at)
	if errors.Is(err, fs.ErrNotExist) && c.attempt.started() {
		return nil
	}
	if err != nil {
		return err
	}
	// The commit comes first, so that the checks are as close to the removal as
	// they can be.
	if err := c.attempt.start(); err != nil {
		return err
	}
	if err := c.restoreExpected(ctx, c.call); err != nil {
		return err
	}
	removed, err := c.survey(ctx)
	if err != nil {
		return err
	}
	// A tree that is as expected vouches for the files in it that were never read.
	vouched := e.Dir && c.ownView().Tree == removed.tree
	if !vouched && !e.Link && len(c.knownVersions()) == 0 {
		vouched, err = c.inExpectedTree(ctx)
		if err != nil {
			return err
		}
	}
	for _, f := range removed.files {
		err := c.spare(ctx, f.file, f.now, !e.Dir && !vouched)
		if errors.Is(err, errUnseen) && e.Dir && !mayName(f.at) {
			return c.unseen()
		}
		if err != nil {
			return err
		}
	}
	if e.Dir && !vouched {
		return c.unknown(ctx)
	}
	if err := c.Backend.RemoveAll(ctx, c.at.Path); err != nil {
		return err
	}
	for _, f := range removed.files {
		if len(f.knownVersions()) > 0 {
			f.noteChange(step{From: f.now, To: absent}, true)
		}
	}
	return nil
}

// spare is called before the version now of f is replaced or deleted. It fails
// with errUnseen unless the agent knows that version. If it may be the work of
// another agent of the thread, it is set aside first. Expected is as for
// [file.knows].
func (c *change) spare(ctx context.Context, f file, now version, expected bool) error {
	if now == absent || now == directory {
		return nil
	}
	if now != c.attempt.From {
		known, err := f.knows(ctx, now, expected)
		if err != nil {
			return err
		}
		if !known {
			return f.unknown(ctx)
		}
	}
	written, err := f.written(ctx)
	if err != nil || !written || f.made(now) || now.isStamp() {
		return err
	}
	content, err := backend.ReadAll(ctx, f.Backend, f.at.Path, backend.MaxFile)
	if err != nil {
		return err
	}
	setAside(c.call, f.at.Real, backend.Content(content))
	return nil
}

func (f file) unseen() error { return fmt.Errorf("%s was %w", paths.Show(f.at.Path), errUnseen) }

// unknown returns the refusal of a change to f, which is not as the agent knows
// it. Without any record of f, nobody can tell whether it has changed.
func (f file) unknown(ctx context.Context) error {
	written, err := f.written(ctx)
	if err != nil {
		return err
	}
	if written || len(f.knownVersions()) > 0 || f.ownView().Tree != "" {
		return f.unseen()
	}
	return fmt.Errorf("%s may have been %w", paths.Show(f.at.Path), errUnseen)
}
