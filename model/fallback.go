package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"
)

// Fallback returns a model that asks the given ones in order until one
// answers. It moves on after [ErrUnavailable], [ErrRateLimit] or [ErrAuth],
// once that model has made its own retries, and withdraws what the model had
// streamed. Any other error ends the call. Every call starts with first.
//
// If no model is in service, or a later one gives [ErrBadRequest], the error
// wraps those of all that were asked, with the shortest wait that any asked for.
//
// The reply's Model field names the one that answered. [Info] has the name of
// first, the smallest known window, and NativeOutput only if all have it.
func Fallback(first Model, rest ...Model) Model {
	if len(rest) == 0 {
		return first
	}
	return &fallback{members: slices.Concat([]Model{first}, rest)}
}

// Members returns the models that may answer for m: those of a [Fallback], in
// order, or else m itself. Each is resolved, unless [Resolve] fails for it.
func Members(m Model) []Model {
	if n, ok := m.(*named); ok {
		resolved, err := n.open()
		if err == nil {
			m = resolved
		}
	}
	f, ok := m.(*fallback)
	if !ok {
		return []Model{m}
	}
	var members []Model
	for _, member := range f.members {
		members = append(members, Members(member)...)
	}
	return members
}

// A fallback is two or more models, in the order in which they are asked.
type fallback struct {
	members []Model
}

func (f *fallback) resolve() (Model, error) {
	members := make([]Model, len(f.members))
	for i, m := range f.members {
		if m == nil {
			return nil, fmt.Errorf("model %d of a Fallback is nil", i+1)
		}
		resolved, err := Resolve(m)
		if err != nil {
			return nil, err
		}
		members[i] = resolved
	}
	return &fallback{members: members}, nil
}

func (f *fallback) Info() Info {
	info := f.members[0].Info()
	for _, m := range f.members[1:] {
		other := m.Info()
		info.NativeOutput = info.NativeOutput && other.NativeOutput
		if other.ContextWindow > 0 && (info.ContextWindow == 0 || other.ContextWindow < info.ContextWindow) {
			info.ContextWindow = other.ContextWindow
		}
	}
	return info
}

func (f *fallback) Generate(ctx context.Context, req Request, emit func(Delta)) (Message, error) {
	streamed := false // whether emit holds pieces that have not been withdrawn
	var relay func(Delta)
	if emit != nil {
		relay = func(d Delta) {
			streamed = !d.Withdraw
			emit(d)
		}
	}
	var failures []error
	members := Members(f)
	for i, m := range members {
		if streamed {
			relay(Delta{Withdraw: true})
		}
		reply, err := m.Generate(ctx, req, relay)
		reply.Model = cmp.Or(reply.Model, m.Info().String())
		if err == nil {
			return reply, nil
		}
		if reply.Usage != (Usage{}) {
			Report(ctx, reply.Model, reply.Usage)
		}
		failed := Message{Model: reply.Model} // The call counts under this name.
		if ctx.Err() != nil {
			return failed, fmt.Errorf("%s: %w", reply.Model, ctx.Err())
		}
		if !outOfService(err) {
			return failed, lastFailure(failures, err)
		}
		if i+1 < len(members) {
			slog.WarnContext(ctx, "falling back to another model", "model", members[i+1].Info().String(), "error", err)
		}
		failures = append(failures, err)
	}
	return Message{}, joinFailures(failures)
}

// lastFailure returns the error of a call that err has ended, after the earlier
// models were out of service.
func lastFailure(earlier []error, err error) error {
	switch {
	case len(earlier) == 0:
		return err
	case errors.Is(err, ErrBadRequest):
		// An earlier model may take the request once it is back, so a spare one
		// that is retired or misnamed must not make an outage final.
		return joinFailures(append(earlier, err))
	}
	// The caller acts on this error's kind, so it is the only one wrapped.
	return fmt.Errorf("%s; then %w", joinFailures(earlier).Error(), err)
}

// joinFailures makes one error of those of several models. Any one model will
// do for the next try, so none asks for a longer wait than the first to return.
func joinFailures(failures []error) error {
	soonest := time.Duration(math.MaxInt64)
	for _, err := range failures {
		if passes(err) {
			soonest = min(soonest, retryAfter(err))
		}
	}
	var joined error
	for _, err := range failures {
		e, ok := errors.AsType[*Error](err)
		if ok && e.RetryAfter > soonest {
			sooner := *e
			sooner.RetryAfter = soonest
			err = &sooner
		}
		if joined != nil {
			err = fmt.Errorf("%w; then %w", joined, err)
		}
		joined = err
	}
	return joined
}

func retryAfter(err error) time.Duration {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return 0
	}
	return e.RetryAfter
}

// passes reports whether err goes away by itself.
func passes(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrRateLimit)
}

// outOfService reports whether err is about the model and not the request, so
// that another model may succeed.
func outOfService(err error) bool { return passes(err) || errors.Is(err, ErrAuth) }
