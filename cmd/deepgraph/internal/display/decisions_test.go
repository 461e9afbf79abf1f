package display

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

type payment struct {
	To string `json:"to"`
}

// resumedLine has an agent make one call that waits for up to an hour. It returns the last line that is
// drawn for a resume with the answers of decide, which is given the paused state, and comes first.
func resumedLine(t *testing.T, width int, made model.Message, decide func(*graph.Snapshot) []graph.Answer, delay time.Duration) string {
	t.Helper()
	pay := tool.New("pay", "Pay.", func(_ context.Context, p payment) (string, error) {
		if strings.HasPrefix(p.To, "nobody") {
			return "", errors.New("unknown")
		}
		return "paid", nil
	})
	g, err := agent.New(agent.Config{
		Name: "a", Model: modeltest.Script(made, model.Assistant("Done.")), Tools: []tool.Tool{pay}, Checkpointer: new(checkpoint.Memory),
		InterruptOn: agent.Gates{"pay": {Expires: time.Hour}},
		Middleware:  []agent.Middleware{agent.AskUser(agent.AskUserConfig{Expires: time.Hour})},
	})
	if err != nil {
		t.Fatal(err)
	}
	opts := graph.Options{Thread: "t", Events: Events}
	before, err := g.Invoke(t.Context(), agent.Ask("Go."), opts)
	if err != nil {
		t.Fatal(err)
	}
	answers := decide(before)

	// Under a queue, a run's events can be shown some time after they happened.
	var events []graph.Event
	for e, err := range g.Stream(t.Context(), graph.Resume(answers...), opts) {
		if err != nil {
			t.Fatal(err)
		}
		events = append(events, e)
	}
	time.Sleep(delay)
	s, out := testScreen(width, 24)
	p := s.Progress(before, answers)
	for _, e := range events {
		p.Event(e)
	}
	p.Close()
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	return lines[len(lines)-1]
}

func TestTheTreeSaysWhatWasDecided(t *testing.T) {
	expire := func(*graph.Snapshot) []graph.Answer {
		time.Sleep(time.Hour)
		return nil
	}
	deciding := func(decide func(agent.Approval) graph.Answer) func(*graph.Snapshot) []graph.Answer {
		return func(snap *graph.Snapshot) []graph.Answer { return []graph.Answer{decide(agent.Approvals(snap)[0])} }
	}
	editTo := func(name string) func(*graph.Snapshot) []graph.Answer {
		return deciding(func(a agent.Approval) graph.Answer { return a.Edit(json.RawMessage(`{"to":"` + name + `"}`)) })
	}
	reject := deciding(func(a agent.Approval) graph.Answer { return a.Reject("") })
	respond := deciding(func(a agent.Approval) graph.Answer { return a.Respond("By hand.") })
	long := strings.Repeat("x", 100)
	pay, payLong := calls("pay", `{"to":"ana"}`, "1"), calls("pay", `{"to":"`+long+`"}`, "1")

	for _, c := range []struct {
		want   string
		width  int
		made   model.Message
		decide func(*graph.Snapshot) []graph.Answer
	}{
		{`- [a] pay to="ana" (expired)`, 80, pay, expire},
		{`- [a] ask_user Why? (expired)`, 80, calls(agent.AskUserTool, `{"question":"Why?"}`, "1"), expire},
		{`- [a] pay to="ana" (rejected)`, 80, pay, reject},
		{`✓ [a] pay to="ana" (answered, not run)`, 80, pay, respond},
		{`✓ [a] pay to="bo" (edited)`, 80, pay, editTo("bo")},
		{`✗ [a] pay to="nobody` + long[:33] + `… (edited): Error: unknow…`, 80, pay, editTo("nobody" + long)},
		{`- [a] pay to="xxxxxxxxxxxxxx… (expired)`, 40, payLong, expire},
		{`- [a] pay to="xxxxxxxxxxxxx… (rejected)`, 40, payLong, reject},
	} {
		for _, delay := range []time.Duration{0, time.Hour} {
			synctest.Test(t, func(t *testing.T) {
				equal(t, "after "+delay.String(), resumedLine(t, c.width, c.made, c.decide, delay), c.want)
			})
		}
	}
}

func TestAResponseToACallInDoubtDoesNotSayThatItNeverRan(t *testing.T) {
	s, out := testScreen(80, 24)
	answer := agent.Approval{ID: "i"}.Respond("It was paid.")
	p := &Progress{screen: s, pending: []request{{id: "i", path: []string{"1"}, inDoubt: true}}, answers: []graph.Answer{answer}}
	p.message(&p.root, "a", calls("pay", "{}", "1"))
	p.message(&p.root, "a", result("1", ""))
	equal(t, "the log", out.String(), "→ [a] pay (answered, not run again)\n✓ [a] pay (answered, not run again)\n")
}
