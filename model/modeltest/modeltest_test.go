package modeltest_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

func after(replies int) model.Request {
	turn := []model.Message{model.Assistant("earlier"), model.User("and?")}
	return model.Request{Messages: slices.Repeat(turn, replies)}
}

func TestScriptKeepsNoPlace(t *testing.T) {
	names := []string{"a", "b"}
	m := modeltest.Script(model.Assistant("", modeltest.Call("a", "{}")), model.Assistant("", modeltest.Call("b", "{}")))
	var wg sync.WaitGroup
	for i := range 16 {
		wg.Go(func() {
			reply, err := m.Generate(t.Context(), after(i%2), nil)
			if err != nil || reply.Calls()[0] != modeltest.Call(names[i%2], "{}") {
				t.Errorf("got %v, %v", reply.Calls(), err)
				return
			}
			reply.Parts[0].Call.ID = "ours to fill in"
		})
	}
	wg.Wait()
	if n := len(m.Requests()); n != 16 {
		t.Errorf("recorded %d requests", n)
	}

	_, err := m.Generate(t.Context(), after(2), nil)
	if want := `reply 3 was asked for, and it has 2; the last message (user) was "and?"`; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestRoleAndStop(t *testing.T) {
	m := modeltest.Script(model.Message{}, model.Message{Stop: model.StopLength})
	for i, want := range []model.Stop{model.StopEnd, model.StopLength} {
		if reply, err := m.Generate(t.Context(), after(i), nil); err != nil || reply.Role != model.RoleAssistant || reply.Stop != want {
			t.Errorf("got %+v, %v", reply, err)
		}
	}
}

func TestStream(t *testing.T) {
	reply := model.Assistant("Two calls ", modeltest.Call("a", "{}"), model.Call{ID: "c2", Name: "b"})
	reply.Parts = slices.Insert(reply.Parts, 0, model.Part{Kind: model.PartReasoning, Text: "Hm."})
	var got []model.Delta
	_, err := modeltest.Script(reply).Generate(t.Context(), after(0), func(d model.Delta) { got = append(got, d) })
	want := []model.Delta{
		{Kind: model.PartReasoning, Text: "Hm."},
		{Kind: model.PartText, Text: "Two "},
		{Kind: model.PartText, Text: "calls "},
		{Kind: model.PartCall, Name: "a", Text: "{}"},
		{Kind: model.PartCall, Name: "b", Index: 1, CallID: "c2"},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestCancel(t *testing.T) {
	m := modeltest.Script(model.Assistant("one two three"))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	words := 0
	for range 2 {
		if _, err := m.Generate(ctx, after(0), func(model.Delta) { words++; cancel() }); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
	if words != 1 || len(m.Requests()) != 1 {
		t.Errorf("got %d words from %d requests", words, len(m.Requests()))
	}
}

func TestRequestsAreAsSent(t *testing.T) {
	m := modeltest.Func(func(context.Context, model.Request) (model.Message, error) {
		return model.Message{}, model.ErrRateLimit
	})
	req := after(1)
	if _, err := m.Generate(t.Context(), req, nil); !errors.Is(err, model.ErrRateLimit) {
		t.Errorf("got %v", err)
	}
	req.Messages[1] = model.User("reused")
	if got := m.Requests()[0].Messages[1].Text(); got != "and?" {
		t.Errorf("got %q", got)
	}
}

func TestInfo(t *testing.T) {
	m := modeltest.Script()
	if got := m.Info().String(); got != "test:scripted" {
		t.Errorf("got %s", got)
	}
	if got := m.SetInfo(model.Info{Name: "small", ContextWindow: 9}).Info(); got != (model.Info{Provider: "test", Name: "small", ContextWindow: 9}) {
		t.Errorf("got %+v", got)
	}
}
