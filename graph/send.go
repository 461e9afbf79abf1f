package graph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// A Delivery is one signal on its way to a thread.
type Delivery struct {
	Signal string // Signal is its name.

	// ID, if it is set, makes a signal that is sent twice count once. The thread
	// remembers it, for that name, until it is deleted.
	ID string

	Value json.RawMessage
	err   error
}

// Of returns a delivery of the signal. Its id may be empty.
func (s Signal[T]) Of(id string, value T) Delivery {
	data, err := channel.Encode(&value)
	return Delivery{Signal: s.Name, ID: id, Value: data, err: err}
}

// Signal puts a signal in the inbox of a thread that exists, and returns once that
// would survive a crash. It takes no claim, and runs nothing: a task that is paused
// for the signal goes on at the next [Resume], or when a queue notices. Give signals
// to the queue instead, if there is one, to have it notice at once.
//
// A signal that the graph does not declare, or whose value does not fit, is [ErrSignal].
func (g *Graph) Signal(ctx context.Context, threadID string, d Delivery) error {
	if err := g.checkDelivery(&d); err != nil {
		return err
	}
	if err := checkThread(threadID); err != nil {
		return err
	}
	saver, ok := g.config.Checkpointer.(checkpoint.InboxSaver)
	if !ok {
		return ErrNoCheckpointer // Compile has refused any other saver.
	}
	declared := g.signals[d.Signal]
	m := checkpoint.Message{Key: id.New(), To: inbox.SignalAddress(declared.name), Data: d.Value}
	var repeats []string // These are the keys that an earlier delivery would have.
	if d.ID != "" {
		m.Key = inbox.SignalKey(declared.name, d.ID)
		for _, name := range declared.names {
			repeats = append(repeats, inbox.SignalKey(name, d.ID))
		}
	}
	plan := func(agenda checkpoint.Agenda, in checkpoint.Inbox) (a checkpoint.Amendment, err error) {
		if !agenda.Exists() {
			return a, checkpoint.ErrNotFound
		}
		if slices.ContainsFunc(repeats, func(key string) bool { return in.Found[key].Key != "" }) {
			return a, nil
		}
		wake := inbox.WakeOf(in.Found[inbox.WakeKey])
		if slices.ContainsFunc(declared.names, wake.Awaits) {
			inbox.Post(&a.Batch, wake.Message(inbox.Now()))
		}
		err = inbox.Add(&a.Batch, in, m)
		return a, err
	}
	err := saver.AmendInbox(ctx, threadID, append(repeats, inbox.WakeKey), plan)
	if errors.Is(err, checkpoint.ErrCorrupt) && wakeIsDamaged(ctx, saver, threadID) {
		err = saver.AmendInbox(ctx, threadID, repeats, func(agenda checkpoint.Agenda, in checkpoint.Inbox) (checkpoint.Amendment, error) {
			a, err := plan(agenda, in)
			wake, _ := inbox.Rebuild(inbox.WakeKey, inbox.Now())
			inbox.Post(&a.Batch, wake)
			return a, err
		})
	}
	return inThread(threadID, err)
}

func wakeIsDamaged(ctx context.Context, saver checkpoint.InboxSaver, thread string) bool {
	_, err := saver.Message(ctx, thread, inbox.WakeKey)
	return errors.Is(err, checkpoint.ErrCorrupt)
}

func (g *Graph) checkDelivery(d *Delivery) (err error) {
	defer catch(&err) // Unmarshalers run here.
	declared, found := g.signals[d.Signal]
	if !found {
		return fmt.Errorf("%w: graph %q has no signal %.64q; it has %q", ErrSignal, g.Name(), d.Signal, slices.Sorted(maps.Keys(g.signals)))
	}
	if len(d.Value) > inbox.MaxData {
		return fmt.Errorf("%w: the value of signal %q may be 1 MiB, and this is %d bytes", ErrLimit, d.Signal, len(d.Value))
	}
	err = Answer{Value: d.Value, err: d.err}.check(declared.schema)
	if err == nil {
		err = declared.decode(d.Value)
	}
	if err == nil && d.ID != "" {
		err = id.Check("its", d.ID)
	}
	if err != nil {
		return fmt.Errorf("%w %q: %w", ErrSignal, d.Signal, err)
	}
	return nil
}
