package agent_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// cycling returns a model that makes the calls, one to a reply, over and over.
func cycling(calls ...model.Call) *modeltest.Model {
	return modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		return model.Assistant("", calls[len(req.Messages)/2%len(calls)]), nil
	})
}

func TestARepeatedFailureGetsANoteAndThenStopsTheRun(t *testing.T) {
	m := cycling(call("", "missing", `{"a":1,"b":2}`), call("", "missing", `{"b":2, "a":1}`))
	g := build(t, agent.Config{Model: m, Checkpointer: new(checkpoint.Memory)})
	snap, err := g.Invoke(t.Context(), agent.Ask("go"), thread)
	if !errors.Is(err, agent.ErrStuck) || len(m.Requests()) != 10 {
		t.Fatalf("got error %v after %d calls", err, len(m.Requests()))
	}
	for n := 1; n <= 10; n++ {
		text := state.Messages.Get(snap)[2*n].Text()
		if strings.Contains(text, "several times running") != (n >= 3) {
			t.Errorf("failure %d was %q", n, text)
		}
	}

	_, err = g.Invoke(t.Context(), graph.Resume(), thread)
	if !errors.Is(err, agent.ErrStuck) || len(m.Requests()) != 11 {
		t.Errorf("a resume gave error %v after %d calls", err, len(m.Requests()))
	}
	_, err = g.Invoke(t.Context(), agent.Ask("try again"), graph.Options{Thread: "t", Abandon: true})
	if !errors.Is(err, agent.ErrStuck) || len(m.Requests()) != 21 {
		t.Errorf("new input gave error %v after %d calls", err, len(m.Requests()))
	}
}

func TestWhatCountsAsRepetition(t *testing.T) {
	tries := 0
	tools := []tool.Tool{takes[struct{}]("works"), tool.New("varies", "Fails.", func(context.Context, struct{}) (string, error) {
		tries++
		return "", fmt.Errorf("%d tests fail", tries)
	})}
	for name, c := range map[string]struct {
		model *modeltest.Model
		want  error
	}{
		"two failures in turn": {cycling(call("", "one", ""), call("", "other", "")), agent.ErrStuck},
		"work in between":      {cycling(call("", "one", ""), call("", "works", "")), graph.ErrStepLimit},
		"another error":        {cycling(call("", "varies", "")), graph.ErrStepLimit},
	} {
		_, err := build(t, agent.Config{Model: c.model, Tools: tools, StepLimit: 100}).Invoke(t.Context(), agent.Ask("go"), graph.Options{})
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got error %v, want %v", name, err, c.want)
		}
	}
}

// A narrow model has a context window of 1,000 tokens.
type narrow struct{ *modeltest.Model }

func (narrow) Info() model.Info { return model.Info{ContextWindow: 1000} }

func TestAnOversizedResultIsAnErrorResult(t *testing.T) {
	image := model.Part{Kind: model.PartImage, Image: &model.Image{MediaType: "image/png", Data: make([]byte, 50<<20)}}
	for name, c := range map[string]struct {
		result tool.Result
		narrow bool
		word   string
	}{
		"for the window": {tool.Text("start" + strings.Repeat("x", 4000)), true, "start"},
		"to be saved":    {tool.Text(strings.Repeat("\x00", 11<<20)), false, "The call ran"},
		"an image":       {tool.Result{Parts: []model.Part{image}}, false, "The call ran"},
		"an error":       {tool.Errorf("cause%s", strings.Repeat("x", 1<<20)), false, "cause"},
	} {
		t.Run(name, func(t *testing.T) {
			m := calling(call("c", "dump", ""))
			dump := tool.New("dump", "Dumps.", func(context.Context, struct{}) (tool.Result, error) { return c.result, nil })
			config := agent.Config{Model: m, Tools: []tool.Tool{dump}, Checkpointer: new(checkpoint.Memory)}
			if c.narrow {
				config.Model = narrow{m}
			}
			invoke(t, build(t, config), agent.Ask("go"), thread)
			wantResult(t, m, "c", true, c.word)
			if res := resultOf(t, m, "c"); len(res.Parts) != 1 || len(res.Text()) > 5000 {
				t.Errorf("the model got %d parts and %d bytes", len(res.Parts), len(res.Text()))
			}
		})
	}
}

func TestAnEmptyReplyIsAskedForAgain(t *testing.T) {
	thought := model.Message{Parts: []model.Part{{Kind: model.PartReasoning, Text: "Hm."}, model.Text(" \n")}}
	for name, empty := range map[string]func() (model.Message, error){
		"no parts":   func() (model.Message, error) { return model.Message{}, nil },
		"no words":   func() (model.Message, error) { return thought, nil },
		"an adapter": func() (model.Message, error) { return model.Message{}, &model.Error{Kind: model.ErrEmptyReply} },
	} {
		t.Run(name, func(t *testing.T) {
			calls := 0
			m := modeltest.Func(func(context.Context, model.Request) (model.Message, error) {
				calls++
				if calls <= 3 {
					return empty()
				}
				return model.Assistant("four"), nil
			})
			g := build(t, agent.Config{Model: m, Retries: 1, Checkpointer: new(checkpoint.Memory)})
			for _, in := range []graph.Input{agent.Ask("go"), graph.Resume()} {
				_, err := g.Invoke(t.Context(), in, thread)
				if !errors.Is(err, agent.ErrBadReply) || !errors.Is(err, model.ErrEmptyReply) {
					t.Fatalf("got error %v after %d calls", err, calls)
				}
			}
			wantText(t, agent.Answer(invoke(t, g, graph.Resume(), thread)), "four")
		})
	}
}

func TestAHookMayRetryAnOutageButNotSwallowIt(t *testing.T) {
	for tries, want := range map[int]error{1: model.ErrUnavailable, 2: nil} {
		r := recorder{then: func(_ context.Context, n int) error {
			if n == 1 {
				return model.ErrUnavailable
			}
			return nil
		}}
		hook := agent.Middleware{Tool: func(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (res agent.ToolResult, _ error) {
			for range tries {
				res, _ = next(ctx, call)
			}
			return res, nil
		}}
		g := build(t, agent.Config{Model: calling(call("c", "ask", `{"order":1}`)), Tools: []tool.Tool{r.tool("ask")}, Middleware: []agent.Middleware{hook}})
		if _, err := g.Invoke(t.Context(), agent.Ask("go"), graph.Options{}); !errors.Is(err, want) {
			t.Errorf("%d tries gave error %v, want %v", tries, err, want)
		}
	}
}

func missingCall(text string) model.Message {
	reply := model.Assistant(text)
	reply.Stop = model.StopMissingCall
	return reply
}

func TestAReplyThatLostItsCallIsAskedForAgain(t *testing.T) {
	lost := missingCall("Let me refund that.")
	m := modeltest.Script(lost, lost)
	var r recorder
	g := build(t, agent.Config{Model: m, Tools: []tool.Tool{r.tool("refund")}, Retries: 1, Checkpointer: new(checkpoint.Memory)})
	_, err := g.Invoke(t.Context(), agent.Ask("go"), thread)
	if !errors.Is(err, agent.ErrBadReply) || graph.IsOutage(err) || len(m.Requests()) != 2 {
		t.Fatalf("got %v after %d requests", err, len(m.Requests()))
	}
	wantText(t, lastRequest(m).Messages[2].Text(), "no call arrived")
}

func TestAValidStructuredAnswerNeedsNoCall(t *testing.T) {
	m := modeltest.Script(missingCall("Let me look."), missingCall(`{"order":7}`))
	g := build(t, agent.Config{Model: m, ResponseFormat: agent.FormatOf[order]()})
	got, err := agent.Response[order](invoke(t, g, agent.Ask("go"), graph.Options{}))
	if err != nil || got.Order != 7 {
		t.Errorf("got %+v and the error %v", got, err)
	}
	wantText(t, lastRequest(m).Messages[2].Text(), "no call arrived")
}
