package graph

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/schema"
)

// maxContext is how many bytes of JSON a run's context may take.
const maxContext = 1 << 20

// A ContextType makes and reads contexts of type T. See [Context].
type ContextType[T any] struct{}

// Context returns the type of a run's context: one JSON value, such as the ids
// of a tenant and a user, that is stored with the run's input.
//
//	var tenant = graph.Context[Tenant]()
//
//	g.Invoke(ctx, in, graph.Options{Thread: id, Context: tenant.Of(acme)})
//	who, err := tenant.From(ctx) // in a node, tool, hook or backend
//
// The context is read-only, and visible at every depth without being declared.
// The thread's next run does not inherit it. It is stored, so keep secrets out of it.
func Context[T any]() ContextType[T] { return ContextType[T]{} }

// Of returns v as a value for [Options.Context].
func (ContextType[T]) Of(v T) ContextValue {
	data, err := channel.Encode(&v)
	if len(data) > maxContext {
		err = fmt.Errorf("%w: it may be 1 MiB, and this is %d bytes", ErrLimit, len(data))
	}
	err = cmp.Or(channel.Storable(reflect.TypeFor[T]()), err)
	switch {
	case err != nil:
		return ContextValue{err: fmt.Errorf("the run's context cannot be stored: %w", err)}
	case string(data) == "null":
		return ContextValue{}
	}
	return ContextValue{data: data}
}

// From returns the context of the run that ctx belongs to. It fails if the run
// has none, or one that does not fit a T. A T may leave out some of its fields.
func (ContextType[T]) From(ctx context.Context) (T, error) {
	var v, zero T
	t := TaskFrom(ctx)
	if t == nil {
		return zero, errors.New("a run's context can be read only with the context.Context of a node or a tool")
	}
	data := t.run.session.settings.Context
	if data == nil {
		return zero, errors.New("the run has no context: give it one in Options.Context")
	}
	err := json.Unmarshal(data, &v)
	if err == nil && reflect.ValueOf(&v).Elem().IsZero() {
		// A context that has only other fields must not pass for an empty T.
		_, err = channel.Decode[T](data)
	}
	if err != nil {
		return zero, fmt.Errorf("the run's context does not fit a %s: %w", reflect.TypeFor[T](), err)
	}
	return v, nil
}

// A ContextValue is a run's context, made by [ContextType.Of]. The zero
// ContextValue is none.
type ContextValue struct {
	data json.RawMessage
	err  error
}

// IsZero reports whether v is no context at all.
func (v ContextValue) IsZero() bool { return v.data == nil && v.err == nil }

// MarshalJSON returns the context, or why it could not be made.
func (v ContextValue) MarshalJSON() ([]byte, error) {
	if v.data == nil {
		return []byte("null"), v.err
	}
	return v.data, nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (v *ContextValue) UnmarshalJSON(data []byte) error {
	*v = Context[json.RawMessage]().Of(data)
	return v.err
}

// checkSame returns an error if v would change the context that a run has.
func (v ContextValue) checkSame(stored json.RawMessage) error {
	if v.data == nil || stored == nil || schema.SameJSON(v.data, stored) {
		return nil
	}
	return errors.New("a run keeps the context that it was started with: leave Options.Context out, or start a new run")
}
