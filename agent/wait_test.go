package agent_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/tool"
)

var refundWithinAnHour = agent.Gates{"refund": {Expires: time.Hour}}

func TestAnExpiredApprovalIsDeclinedByNoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(recorder)
		config, m := gated(r)
		config.InterruptOn = refundWithinAnHour
		g := build(t, config)
		a := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
		if !a.Deadline.Equal(time.Now().Add(time.Hour)) {
			t.Fatalf("the deadline is %v", a.Deadline)
		}

		time.Sleep(time.Hour)
		if _, err := g.Invoke(t.Context(), graph.Resume(a.Approve()), thread); !errors.Is(err, graph.ErrExpired) {
			t.Fatalf("a late approval gave %v", err)
		}
		invoke(t, g, graph.Resume(), thread)
		wantResult(t, m, "a", true, "expired", "nothing ran")
		if text := resultOf(t, m, "a").Text(); strings.Contains(text, "declined") || len(r.orders) > 0 {
			t.Errorf("the result is %q after calls %v", text, r.orders)
		}

		decisions, err := graph.Archive{Saver: config.Checkpointer}.Decisions(t.Context(), "t")
		if err != nil {
			t.Fatal(err)
		}
		if ruling, _ := agent.RulingOf(decisions[0]); ruling.Decision != agent.Expired || !ruling.Deadline.Equal(a.Deadline) {
			t.Errorf("the ruling is %+v", ruling)
		}
	})
}

func TestACallInDoubtDoesNotRunWhenItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		r := &recorder{then: func(context.Context, int) error {
			cancel()
			return ctx.Err()
		}}
		config, m := gated(r)
		config.InterruptOn = refundWithinAnHour
		g := build(t, config)
		a := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
		if _, err := g.Invoke(ctx, graph.Resume(a.Approve()), thread); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		wantDoubt(t, invoke(t, g, graph.Resume(), thread), 1)

		time.Sleep(time.Hour)
		invoke(t, g, graph.Resume(), thread)
		wantResult(t, m, "a", true, "expired", "may already have taken effect")
		if len(r.orders) != 1 {
			t.Errorf("calls %v", r.orders)
		}
	})
}

func TestADeadlineNeedsAnInbox(t *testing.T) {
	config, _ := gated(new(recorder))
	config.InterruptOn = refundWithinAnHour
	config.Checkpointer = struct{ checkpoint.Saver }{config.Checkpointer}
	if _, err := agent.New(config); !errors.Is(err, graph.ErrNoInbox) {
		t.Fatal(err)
	}
}

func TestAnApprovedCallThatSleepsGoesOnOnlyIfItResumes(t *testing.T) {
	for _, resumes := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := &recorder{then: func(ctx context.Context, _ int) error { return graph.Sleep(ctx, "settle", time.Hour) }}
			config, m := gated(r)
			refund := r.tool("refund")
			refund.Resumes = resumes
			config.Tools = []tool.Tool{refund}
			g := build(t, config)
			a := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
			time.Sleep(time.Until(invoke(t, g, graph.Resume(a.Approve()), thread).Due()))

			snap := invoke(t, g, graph.Resume(), thread)
			if resumes {
				wantResult(t, m, "a", false, "refund done")
			} else {
				wantDoubt(t, snap, 1)
			}
		})
	}
}
