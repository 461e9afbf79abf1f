package graphtest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/graph/graphtest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// charging returns a scenario that asks, waits for a signal, sleeps, and then calls charge for two orders.
func charging(charge func(context.Context, *graphtest.Effects, string) error) graphtest.Scenario {
	orders := state.List[string]("orders")
	build := func(saver checkpoint.Saver, effects *graphtest.Effects) (*graph.Graph, error) {
		b := graph.New("shop", orders, notes, total)
		b.Node("wait", func(ctx context.Context, t *graph.Task) error {
			if _, err := approve.Ask(t, 1); err != nil {
				return err
			}
			if _, err := paid.Wait(ctx); err != nil {
				return err
			}
			return graph.Sleep(ctx, "cool off", day)
		})
		graph.Map(b, "charge", orders, notes, func(ctx context.Context, order string) (string, error) {
			return order, charge(ctx, effects, "charge "+order)
		})
		b.Edge(graph.Start, "wait")
		b.Edge("wait", "charge")
		return b.Compile(graph.Config{Checkpointer: saver, Signals: []graph.AnySignal{paid}})
	}
	return graphtest.Scenario{
		Build:   build,
		Input:   graph.With(orders.Of("a", "b")),
		Answer:  func(q graph.Interrupt) graph.Answer { return approve.Answer(q.ID, true) },
		Signals: []graph.Delivery{paid.Of("", 1)},
	}
}

func check(s graphtest.Scenario) func(testing.TB) {
	return func(t testing.TB) { graphtest.CheckCrashes(t, s) }
}

func TestEffectsThatRepeatAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		durable := charging(func(ctx context.Context, effects *graphtest.Effects, name string) error {
			if name == "charge a" {
				effects.DoOnce(name, graph.TaskFrom(ctx).ID())
				return nil
			}
			_, err := graph.Durable(ctx, "charge", func(context.Context) (bool, error) {
				effects.Do(name)
				return true, nil
			})
			return err
		})
		wantFailures(t, check(durable), `effect "charge b" happened 2 times after a crash just`)
	})
}

func TestARunThatCannotRecoverIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		brittle := charging(func(_ context.Context, effects *graphtest.Effects, name string) error {
			if name == "charge a" && effects.Count(name) > 0 {
				return errors.New("it exists already")
			}
			effects.DoOnce(name, "key")
			return nil
		})
		wantFailures(t, check(brittle), `which left ["charge"] unfinished, the run did not finish: node "charge" with orders[0]="a": it exists already`)
	})
}

// refunding returns a scenario in which an agent calls a gated tool.
func refunding(inDoubt func(agent.Approval) graph.Answer) graphtest.Scenario {
	return graphtest.Scenario{
		Build: func(saver checkpoint.Saver, effects *graphtest.Effects) (*graph.Graph, error) {
			refund := tool.New("refund", "Refunds.", func(context.Context, struct{}) (string, error) {
				effects.Do("refund")
				return "done", nil
			})
			script := modeltest.Script(model.Assistant("", modeltest.Call("refund", "{}")), model.Assistant("Refunded."))
			return agent.New(agent.Config{Model: script, Tools: []tool.Tool{refund}, InterruptOn: agent.Gate("refund"), Checkpointer: saver})
		},
		Input: agent.Ask("Refund it."),
		Answer: func(q graph.Interrupt) graph.Answer {
			approval, _ := agent.ApprovalOf(q)
			if approval.InDoubt {
				return inDoubt(approval)
			}
			return approval.Approve()
		},
	}
}

func TestAnApprovedCallRepeatsOnlyIfItIsApprovedAgain(t *testing.T) {
	graphtest.CheckCrashes(t, refunding(func(a agent.Approval) graph.Answer { return a.Reject("It may have run.") }))
	wantFailures(t, check(refunding(agent.Approval.Approve)), `effect "refund" happened 2 times`)
}

func TestAScenarioThatCannotRunSaysWhy(t *testing.T) {
	for want, spoil := range map[string]func(*graphtest.Scenario){
		`node "wait" asks "approve"`:          func(s *graphtest.Scenario) { s.Answer = nil },
		`node "wait" waits for signal "paid"`: func(s *graphtest.Scenario) { s.Signals = nil },
		"wrap the test in synctest.Test":      func(*graphtest.Scenario) {},
		"has no Build":                        func(s *graphtest.Scenario) { s.Build = nil },
		"saved nothing in the saver": func(s *graphtest.Scenario) {
			*s = refunding(agent.Approval.Approve)
			build := s.Build
			s.Build = func(_ checkpoint.Saver, effects *graphtest.Effects) (*graph.Graph, error) {
				return build(new(checkpoint.Memory), effects)
			}
		},
	} {
		s := charging(func(_ context.Context, _ *graphtest.Effects, name string) error { return fmt.Errorf("%s ran", name) })
		spoil(&s)
		wantFailures(t, check(s), want)
	}
}
