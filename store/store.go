// Package store keeps JSON values that outlast a thread, in the checkpointer's database.
//
// A [Space] is a namespace whose items have one Go type. Declare it once, as a
// channel is, and use it with the context of a node or a tool:
//
//	var notes = store.User[Note]("notes")
//
//	err := notes.Put(ctx, "coffee", Note{Text: "black"}, store.Options{})
//	found, err := notes.Search(ctx, store.Query{Text: "coffee"})
//
// Outside a run, name the saver and the user: notes.In(db).For("ana").
//
// A task's writes apply at once, and only once however often the task is repeated.
// They are not undone if the task fails, or by a rollback.
package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/taskstore"
)

// These are this package's own errors. A missing item is [checkpoint.ErrNotFound], a
// write from another version is [checkpoint.ErrVersion], whatever is over a limit is
// [graph.ErrLimit], and a saver with no store is [graph.ErrNoStore].
var (
	// ErrInvalid means that a label, key, value, option or query cannot be used.
	ErrInvalid = errors.New("invalid use of the store")

	// ErrNoPrincipal means that a user's items were asked for, and there is no user.
	ErrNoPrincipal = errors.New("the items belong to a user, and the run has no principal: set Options.Principal, or have the server authenticate")
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

func overLimit(format string, args ...any) error {
	return fmt.Errorf("%w: %w", graph.ErrLimit, fmt.Errorf(format, args...))
}

// A Space is a namespace whose items hold a T. It is a value, and is safe for
// concurrent use. A mistake in its labels is an error of each call.
type Space[T any] struct {
	labels []string

	perUser   bool
	principal *string // principal is nil if it is the run's.

	saver    checkpoint.Saver
	hasSaver bool // hasSaver is false if the saver is the run's.
}

// At returns the space with exactly these labels, which all runs share. With none it
// is the root, which can be searched but holds no items of its own.
func At[T any](labels ...string) Space[T] { return Space[T]{labels: slices.Clone(labels)} }

// User returns the space with these labels under the [UserNamespace] of the run's
// principal. Without a principal, its methods fail with [ErrNoPrincipal].
func User[T any](labels ...string) Space[T] {
	return Space[T]{labels: slices.Clone(labels), perUser: true}
}

var principalEscapes = strings.NewReplacer("%", "%25", ".", "%2E", "\x00", "%00")

// UserNamespace returns the labels that start every namespace which a principal owns:
// "users" and the name. LangGraph's clients cannot send a label with a dot, so a dot in
// the name is written %2E, and a percent sign %25.
func UserNamespace(principal string) []string {
	return []string{"users", principalEscapes.Replace(principal)}
}

// Sub returns the space that has more labels after those of s.
func (s Space[T]) Sub(labels ...string) Space[T] {
	s.labels = slices.Concat(s.labels, labels)
	return s
}

// In returns s in the given saver, for code outside a run. Its writes belong to no
// task, so one that is repeated applies again.
func (s Space[T]) In(saver checkpoint.Saver) Space[T] {
	s.saver = saver
	s.hasSaver = true
	return s
}

// For returns a [User] space of the given principal, in place of the run's. Any
// other space is the same for everyone.
func (s Space[T]) For(principal string) Space[T] {
	s.principal = &principal
	return s
}

// Namespace returns the labels that s stands for in ctx.
func (s Space[T]) Namespace(ctx context.Context) ([]string, error) {
	if !s.perUser {
		return slices.Clone(s.labels), checkLabels(s.labels)
	}
	var principal string
	task := graph.TaskFrom(ctx)
	switch {
	case s.principal != nil:
		principal = *s.principal
	case task != nil:
		principal = task.Principal()
	}
	if principal == "" {
		return nil, ErrNoPrincipal
	}
	labels := slices.Concat(UserNamespace(principal), s.labels)
	return labels, checkLabels(labels)
}

// A place is a space as one call finds it.
type place struct {
	saver     checkpoint.StoreSaver
	namespace []string
	task      taskstore.Task // task is nil for a space that names its saver.
}

func (s Space[T]) open(ctx context.Context) (p place, err error) {
	task, inRun := ctx.Value(taskstore.Key{}).(taskstore.Task)
	switch {
	case s.hasSaver:
		p.saver, err = taskstore.Check(s.saver)
	case inRun:
		p.task = task
		p.saver, err = task.Saver()
	default:
		err = invalid("this is not the context of a node or a tool: outside a run, name the saver with Space.In")
	}
	if err != nil {
		return p, err
	}
	p.namespace, err = s.Namespace(ctx)
	return p, err
}

// openItem also returns the address of an item.
func (s Space[T]) openItem(ctx context.Context, key string) (place, checkpoint.Address, error) {
	p, err := s.open(ctx)
	if err != nil {
		return p, checkpoint.Address{}, err
	}
	at := checkpoint.Address{Namespace: p.namespace, Key: key}
	return p, at, checkAddress(at)
}

// itemErrors are a saver's errors that say something of one item, and not of the storage.
var itemErrors = []error{checkpoint.ErrNotFound, checkpoint.ErrVersion, checkpoint.ErrExists, checkpoint.ErrCorrupt}

// failed returns a saver's error. A failure of the storage also ends the task's call,
// since a write may have been applied, and only repeating the task can tell.
func (p place) failed(ctx context.Context, err error) error {
	aboutItem := slices.ContainsFunc(itemErrors, func(kind error) bool { return errors.Is(err, kind) })
	if err == nil || aboutItem || p.task == nil || ctx.Err() != nil {
		return err
	}
	return p.task.Fail(err)
}
