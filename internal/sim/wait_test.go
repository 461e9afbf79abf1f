package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/tool"
)

// This file has the nodes and tools that wait for a time or a signal.

// signalNames has two, so that a signal could go to the wrong wait.
var signalNames = []string{"ping", "pong"}

func signalOf(name string) graph.Signal[string] { return graph.Signal[string]{Name: name} }

// signalsOf returns the signals to declare in a graph with the given saver. Only
// the outermost has any.
func signalsOf(saver checkpoint.Saver) (all []graph.AnySignal) {
	if saver == nil {
		return nil
	}
	for _, name := range signalNames {
		all = append(all, signalOf(name))
	}
	return all
}

// await makes the waits of a piece of work, and then does the work.
func (p *process) await(ctx context.Context, w *waitPlan, id string) (string, error) {
	wait := p.sleep
	if w.signal != "" {
		wait = p.receive
	}
	for round := range w.rounds {
		if err := wait(ctx, w, id, round); err != nil {
			return "", err
		}
	}
	return p.work(ctx, id)
}

func (p *process) sleep(ctx context.Context, w *waitPlan, id string, round int) error {
	t := p.ledger.reachWait(id, round, id, w.limit)
	err := graph.Sleep(ctx, id, w.limit)
	p.ledger.slept(t, err)
	return err
}

func (p *process) receive(ctx context.Context, w *waitPlan, id string, round int) (err error) {
	t := p.ledger.reachWait(id, round, w.signal, w.limit)
	var value string
	if w.limit > 0 {
		value, err = signalOf(w.signal).WaitFor(ctx, w.limit)
	} else {
		value, err = signalOf(w.signal).Wait(ctx)
	}
	switch {
	case errors.Is(err, graph.ErrExpired):
		p.ledger.timedOut(t)
	case errors.Is(err, graph.ErrPaused) && w.raced:
		s := p.ledger.addSignal(w.signal, true)
		p.ledger.note("  signal %s comes as %s pauses", s.value, t.name)
		p.ledger.count("signal: sent as its task pauses")
		p.signalled(s, p.graph.Signal(context.Background(), thread, s.delivery()))
		return err
	case err != nil:
		return err
	default:
		p.ledger.received(t, value)
	}
	return nil
}

func (p *process) waitNode(w *waitPlan) nodeFunc {
	return func(ctx context.Context, t *graph.Task, job string) error {
		receipt, err := p.await(ctx, w, job+":"+original(t.Node()))
		if err != nil {
			return err
		}
		p.addToTrail(t, receipt)
		return nil
	}
}

type waitArgs struct {
	Call string `json:"call"`
}

func (p *process) waitTool(a *agentPlan) tool.Tool {
	wait := tool.New(p.toolName(waitCall), "Waits.", func(ctx context.Context, args waitArgs) (string, error) {
		c := p.call(args.Call)
		receipt, err := p.await(ctx, c.wait, c.work())
		if err != nil {
			return "", err
		}
		p.toolFinished(ctx, a, receipt)
		return receipt, nil
	})
	wait.ReadOnly = true
	return wait
}

// longRetry is the policy of a flaky node, whose waits are long enough to be slept.
var longRetry = graph.Retry{Attempts: 3, Initial: 6 * time.Minute, Max: 6 * time.Minute, NoJitter: true}

// flakyNode fails in all but its last attempt.
func (p *process) flakyNode(ctx context.Context, t *graph.Task, job string) error {
	fails := t.Attempt() < longRetry.Attempts
	p.ledger.attempt(job+":"+original(t.Node()), t.Attempt(), fails)
	if fails {
		return fmt.Errorf("attempt %d fails", t.Attempt())
	}
	return p.plainNode(ctx, t, job)
}
