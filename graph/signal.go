package graph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/schema"
)

// A Signal is a kind of event that comes to a thread from outside, with a T. Like
// a channel it holds no data, and both the node that waits and the code that sends
// use it. List it in [Config.Signals].
//
//	var paid = graph.Signal[Payment]{Name: "paid"}
//
// Each signal that is sent goes to one wait, oldest first. One that comes before
// its wait is kept.
type Signal[T any] struct {
	// Name has 1 to 64 letters, digits and the marks _ . and -.
	Name string

	// Formerly lists the names that earlier builds gave it. Waits, signals that have
	// been kept, and senders go on working under those.
	Formerly []string

	// AdminOnly has a server take the signal only from an admin, and not from the thread's
	// owner. Set it if the signal vouches for something, such as a payment.
	AdminOnly bool
}

// An AnySignal is a [Signal] of any type.
type AnySignal interface{ declare() (signalType, error) }

// A signalType is a signal as a graph declares it.
type signalType struct {
	name   string
	names  []string // names has the former ones, and then name.
	value  reflect.Type
	schema json.RawMessage
	decode func([]byte) error

	adminOnly bool
}

var signalName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

func (s Signal[T]) declare() (signalType, error) {
	declared := signalType{name: s.Name, names: append(slices.Clone(s.Formerly), s.Name), value: reflect.TypeFor[T]()}
	for _, name := range declared.names {
		if !signalName.MatchString(name) {
			return signalType{}, fmt.Errorf("the name of signal %.80q must be 1 to 64 letters, digits and the marks _ . and -", name)
		}
	}
	declared.adminOnly = s.AdminOnly
	declared.decode = func(data []byte) error { return json.Unmarshal(data, new(T)) }
	var err error
	declared.schema, err = schema.For[T]()
	if err := errors.Join(err, channel.Storable(declared.value)); err != nil {
		return signalType{}, fmt.Errorf("signal %q: %w", s.Name, err)
	}
	return declared, nil
}

// declareSignals gives the graph its own signals, and those of the graphs that it lists.
func (g *Graph) declareSignals() error {
	var errs []error
	add := func(s signalType) {
		for _, name := range s.names {
			other, found := g.signals[name]
			switch {
			case found && other.value != s.value:
				errs = append(errs, fmt.Errorf("signal %q is declared with a %s and with a %s: give each its own name", name, other.value, s.value))
			case found && !slices.Equal(other.names, s.names):
				errs = append(errs, fmt.Errorf("the name %q is declared for a signal with the names %q and one with %q: declare it once", name, other.names, s.names))
			}
			s.adminOnly = s.adminOnly || other.adminOnly
			g.signals[name] = s
		}
	}
	g.signals = map[string]signalType{}
	for _, s := range g.config.Signals {
		if s == nil {
			errs = append(errs, errors.New("a signal is nil"))
			continue
		}
		declared, err := s.declare()
		errs = append(errs, err)
		if err == nil {
			add(declared)
		}
	}
	for i := range g.nodes {
		for _, callee := range g.nodes[i].Calls {
			for _, s := range callee.signals {
				add(s)
			}
		}
	}
	return errors.Join(errs...)
}

// signalNames returns all the names of the signal that has or had the given one.
func (g *Graph) signalNames(name string) []string {
	if declared, found := g.signals[name]; found {
		return declared.names
	}
	return []string{name}
}

// checkSignals returns [ErrChanged] if a stored task waits for a signal that no one can send.
func (g *Graph) checkSignals(tasks []*record.Unfinished) error {
	for _, w := range waitsOf(tasks) {
		if _, found := g.signals[w.Key]; w.Kind == WaitSignal && !found {
			return fmt.Errorf("%w: node %q waits for signal %q, which graph %q no longer declares: restore it, or list it in another's Formerly", ErrChanged, w.Node, w.Key, g.Name())
		}
	}
	return nil
}

// AdminOnly reports whether the graph, or one that it lists, declares the named signal
// with [Signal.AdminOnly].
func (g *Graph) AdminOnly(signal string) bool { return g.signals[signal].adminOnly }

// Wait returns the value of the next signal, if one has been sent. Otherwise it
// pauses the task and returns [ErrPaused], as [SleepUntil] does; once one comes,
// the node starts again from its top, and finds the signals that it has had so far.
//
// Ctx must be a node's or a tool's. To wait for the first of several events, make them
// one signal.
func (s Signal[T]) Wait(ctx context.Context) (T, error) { return s.wait(ctx, time.Time{}) }

// WaitFor is like Wait, but gives up with [ErrExpired] after a timeout, which counts
// from the first time that the task comes to it. A signal that is sent later is kept
// for another wait. A timeout of zero or less only looks for one that has come.
func (s Signal[T]) WaitFor(ctx context.Context, timeout time.Duration) (T, error) {
	return s.wait(ctx, time.Now().Add(max(timeout, 0)))
}

func (s Signal[T]) wait(ctx context.Context, deadline time.Time) (T, error) {
	var zero T
	t, err := waitingTask(ctx)
	if err != nil {
		return zero, fmt.Errorf("signal %q: %w", s.Name, err)
	}
	outermost := t.run.session.graph
	if outermost.signals[s.Name].value != reflect.TypeFor[T]() {
		return zero, fmt.Errorf("graph %q has no signal %q with a %s: list it in Config.Signals, there or in a subgraph or a graph in NodeOptions.Calls",
			outermost.Name(), s.Name, reflect.TypeFor[T]())
	}
	data, err := t.receive(ctx, s.Name, deadline)
	if err != nil {
		return zero, err
	}
	t.pin()
	value, err := channel.Decode[T](data)
	if err != nil {
		return zero, fmt.Errorf("%w: a signal %q that was sent earlier does not fit a %s: restore its type, or abandon the work", ErrChanged, s.Name, reflect.TypeFor[T]())
	}
	return value, nil
}

// receive returns the value of the task's next signal with the given name.
func (t *Task) receive(ctx context.Context, name string, deadline time.Time) ([]byte, error) {
	now := time.Now()
	names := t.run.session.graph.signalNames(name)
	note := record.Note{Kind: record.SignalWait, Key: name, Fields: record.DueFields(deadline)}
	q, err := t.await(t.stepOf(ctx), note, func(earlier *question) bool { return slices.Contains(names, earlier.Key) })
	switch {
	case err != nil || q.answer != nil:
		return q.answer, err
	case q.expired:
		return nil, errNoSignal(name)
	}
	sentBefore := q.Due()
	if sentBefore.Equal(deadline.Truncate(time.Microsecond)) {
		sentBefore = time.Time{} // The wait has just begun, so whatever is there came in time.
	}
	signal, err := t.run.session.thread.ReserveSignal(ctx, names, sentBefore)
	switch {
	case err != nil:
		return nil, err
	case signal != nil:
		return signal.Data, t.settle(q, record.Note{Kind: record.Signal, Data: signal.Data}, signal)
	case !q.DueBy(now):
		return nil, t.pause()
	}
	if err := t.settle(q, record.Note{Kind: record.Expiry}, nil); err != nil {
		return nil, err
	}
	return nil, errNoSignal(name)
}

func errNoSignal(name string) error {
	return fmt.Errorf("the wait for signal %q has %w", name, ErrExpired)
}
