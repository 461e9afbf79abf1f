package graphtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A Scenario is one run of a graph, with everything that it is told on the way.
type Scenario struct {
	// Build makes the graph, as a process would when it starts. Its checkpointer must be
	// saver, and its stand-ins for other services should tell effects what they do.
	Build func(saver checkpoint.Saver, effects *Effects) (*graph.Graph, error)

	Input   graph.Input
	Options graph.Options

	// Answer is given each question, also those that only a crash causes, such as about a
	// call in doubt. The zero Answer, or no function, leaves one to its deadline.
	Answer func(graph.Interrupt) graph.Answer

	// Signals are sent in order, each once the run waits for it.
	Signals []graph.Delivery
}

// CheckCrashes runs a scenario to its end, and then again with a crash just before and just
// after each save. After the crash it builds the graph anew and resumes it. The test fails
// if that run does not finish, or if an effect happens more often than without a crash. An
// effect that only a crash leads to may happen once.
//
// A scenario that sleeps or waits for a deadline needs the fake clock of synctest.Test. The
// time that the check takes grows with the square of the number of saves.
func CheckCrashes(t testing.TB, s Scenario) {
	t.Helper()
	if s.Build == nil {
		t.Fatal("graphtest: the scenario has no Build")
	}
	calm := &trial{Scenario: s}
	if err := calm.run(t.Context()); err != nil {
		t.Fatalf("graphtest: without any crash: %v", err)
	}

	reported := map[string]bool{}
	report := func(subject, format string, args ...any) {
		t.Helper()
		if !reported[subject] {
			reported[subject] = true
			t.Errorf(format, args...)
		}
	}
	for point := 1; ; point++ {
		crashed := &trial{Scenario: s, disk: disk{crashAt: point}}
		err := crashed.run(t.Context())
		if err != nil {
			report(err.Error(), "graphtest: after %s, the run did not finish: %v", crashed.describe(), err)
		}
		for _, effect := range slices.Sorted(maps.Keys(crashed.done.counts)) {
			got, usual := crashed.done.counts[effect], calm.done.counts[effect]
			if got > max(usual, 1) {
				report(effect, "graphtest: effect %q happened %d times after %s, and %d without: "+
					"give it an idempotency key, such as Task.ID, or guard it with Task.Effect or NotRepeatable", effect, got, crashed.describe(), usual)
			}
		}
		if !crashed.disk.hasCrashed() {
			return
		}
	}
}

// A trial is one run of a scenario, through at most one crash.
type trial struct {
	Scenario
	disk disk
	done effectLog

	sent   map[int]bool // sent has the indexes of the signals that are stored.
	rerun  []string     // rerun has the nodes that were unfinished after the crash.
	thread graph.Options
}

// describe says where the trial crashed.
func (tr *trial) describe() string {
	if !tr.disk.hasCrashed() {
		return "no crash"
	}
	when := "after"
	if tr.disk.crashAt%2 == 1 {
		when = "before"
	}
	where := fmt.Sprintf("a crash just %s save %d", when, (tr.disk.crashAt+1)/2)
	if len(tr.rerun) == 0 {
		return where
	}
	return fmt.Sprintf("%s, which left %q unfinished", where, tr.rerun)
}

// run takes the scenario to its end.
func (tr *trial) run(ctx context.Context) error {
	tr.Options.Thread = cmp.Or(tr.Options.Thread, "test")
	// Parallel tasks would save in another order in each trial, so one's save could be passed over.
	tr.Options.Concurrency = cmp.Or(tr.Options.Concurrency, 1)
	tr.thread = graph.Options{Thread: tr.Options.Thread, Durability: tr.Options.Durability}
	tr.sent = map[int]bool{}
	err := tr.runProcess(ctx)
	if tr.disk.hasCrashed() {
		return tr.runProcess(ctx)
	}
	return err
}

// maxCalls ends a scenario that pauses for ever.
const maxCalls = 10_000

// runProcess builds the graph, and runs it until it is done or the process crashes.
func (tr *trial) runProcess(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	restarted := tr.disk.hasCrashed()
	p := &process{Memory: &tr.disk.memory, disk: &tr.disk, cancel: cancel}
	g, err := tr.Build(p, &Effects{log: &tr.done, process: p})
	if err != nil {
		return err
	}
	if g == nil || g.Checkpointer() == nil {
		return errors.New("the graph has no checkpointer: use the saver that Build is given")
	}

	for calls := range maxCalls {
		snap, err := g.State(ctx, tr.thread)
		switch {
		case errors.Is(err, checkpoint.ErrNotFound):
			_, err = g.Invoke(ctx, tr.Input, tr.Options)
		case err != nil:
		case snap.Status == checkpoint.Done:
			return tr.disk.checkUsed()
		case restarted && calls == 0:
			tr.rerun = slices.Compact(snap.Next())
			_, err = g.Invoke(ctx, graph.Resume(), tr.thread)
		default:
			err = tr.goOn(ctx, g, snap)
		}
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("it still pauses after %d calls", maxCalls)
}

// goOn gives an unfinished run what it waits for, and resumes it.
func (tr *trial) goOn(ctx context.Context, g *graph.Graph, snap *graph.Snapshot) error {
	answers := tr.answers(snap)
	waits := snap.Status == checkpoint.Paused && len(snap.Interrupts)+len(snap.Waits) > 0
	if waits && len(answers) == 0 {
		if err := tr.await(ctx, g, snap); err != nil {
			return err
		}
	}
	_, err := g.Invoke(ctx, graph.Resume(answers...), tr.thread)
	return err
}

func (tr *trial) answers(snap *graph.Snapshot) []graph.Answer {
	if tr.Answer == nil {
		return nil
	}
	var answers []graph.Answer
	for _, question := range snap.Interrupts {
		answer := tr.Answer(question)
		if answer.ID != "" {
			answers = append(answers, answer)
		}
	}
	return answers
}

// await sends a signal that the run waits for, or else waits until it is due.
func (tr *trial) await(ctx context.Context, g *graph.Graph, snap *graph.Snapshot) error {
	for i, d := range tr.Signals {
		awaited := slices.ContainsFunc(snap.Waits, func(w graph.Wait) bool { return w.Kind == graph.WaitSignal && w.Key == d.Signal })
		if awaited && !tr.sent[i] {
			tr.sent[i] = true
			return tr.send(ctx, g, d)
		}
	}

	due := snap.Due()
	switch {
	case due.IsZero() && len(snap.Interrupts) > 0:
		question := snap.Interrupts[0]
		return fmt.Errorf("node %q asks %q, which the scenario's Answer does not answer", question.Node, question.Key)
	case due.IsZero():
		return fmt.Errorf("node %q waits for signal %q, which is not among the scenario's Signals", snap.Waits[0].Node, snap.Waits[0].Key)
	case !onFakeClock():
		return errors.New("waiting needs a fake clock: wrap the test in synctest.Test")
	}
	time.Sleep(time.Until(due))
	return nil
}

// send stores a signal with no crash, since its sender is another process.
func (tr *trial) send(ctx context.Context, g *graph.Graph, d graph.Delivery) error {
	return g.Signal(context.WithValue(ctx, outsiderKey{}, true), tr.thread.Thread, d)
}
