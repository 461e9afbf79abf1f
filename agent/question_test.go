package agent_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

const howToPay = `{"question":"How?","choices":["Card","Voucher"],"choices_only":true}`

func asking(m model.Model, c agent.AskUserConfig) agent.Config {
	return agent.Config{Model: m, Middleware: []agent.Middleware{agent.AskUser(c)}, Checkpointer: new(checkpoint.Memory)}
}

func onlyQuestion(t *testing.T, snap *graph.Snapshot) agent.Question {
	t.Helper()
	pending := agent.Questions(snap)
	if len(pending) != 1 || len(snap.Interrupts) != 1 {
		t.Fatalf("status %q with interrupts %+v, want a pause on one question", snap.Status, snap.Interrupts)
	}
	return pending[0]
}

func TestQuestionsAreAnsweredOneByOneAndStored(t *testing.T) {
	m := calling(call("a", agent.AskUserTool, howToPay), call("b", agent.AskUserTool, `{"question":"Why?","choices":["Broken"]}`))
	c := asking(m, agent.AskUserConfig{})
	c.InterruptOn = agent.Gate(agent.Writes)
	g := build(t, c)
	pending := agent.Questions(invoke(t, g, agent.Ask("go"), thread))
	if len(pending) != 2 {
		t.Fatalf("questions %+v, want two", pending)
	}
	how, why := pending[0], pending[1]
	if how.Text != "How?" || how.FreeText || !why.FreeText || how.Agent != "agent" || len(how.Chain) > 0 || !slices.Equal(how.Choices, []string{"Card", "Voucher"}) {
		t.Errorf("questions %+v", pending)
	}

	for _, bad := range []graph.Answer{
		how.Answer("Cash"), how.Answer("card"), why.Answer(" \n"), why.Answer(strings.Repeat("é", 10_001)), agent.Approval{ID: why.ID}.Approve(),
	} {
		_, err := g.Invoke(t.Context(), graph.Resume(bad), thread)
		if !errors.Is(err, graph.ErrAnswer) {
			t.Errorf("the answer %.20s gave %v, want ErrAnswer", bad.Value, err)
		}
	}
	left := onlyQuestion(t, invoke(t, g, graph.Resume(why.Answer("Too small")), graph.Options{Thread: "t", Principal: "ana"}))
	if left.ID != how.ID {
		t.Errorf("question %s waits, want %s", left.ID, how.ID)
	}
	invoke(t, build(t, c), graph.Resume(how.Answer("Voucher")), thread)
	wantResult(t, m, "a", false, "Voucher")
	wantResult(t, m, "b", false, "Too small")

	decisions, err := graph.Archive{Saver: c.Checkpointer}.Decisions(t.Context(), "t")
	i := slices.IndexFunc(decisions, func(d graph.Decision) bool { return d.ID == why.ID })
	if err != nil || len(decisions) != 2 || decisions[i].By != "ana" || string(decisions[i].Answer) != `"Too small"` {
		t.Errorf("decisions %+v, %v", decisions, err)
	}
}

func TestAQuestionThatCannotBeAnsweredIsNotAsked(t *testing.T) {
	for args, want := range map[string]string{
		`{"question":" "}`: "is empty",
		`{"question":"?","choices":["a"],"choices_only":true}`:                   "at least two",
		`{"question":"?","choices":["a","a"]}`:                                   "twice",
		`{"question":"?","choices":["a",""]}`:                                    "choice 2 is empty",
		fmt.Sprintf(`{"question":%q}`, strings.Repeat("x", 4001)):                "shorten",
		fmt.Sprintf(`{"question":"?","choices":[%q]}`, strings.Repeat("x", 201)): "over 200",
		`{"question":"?","choices":["a"` + strings.Repeat(`,"b"`, 20) + `]}`:     "at most 20",
	} {
		m := calling(call("a", agent.AskUserTool, args))
		invoke(t, build(t, asking(m, agent.AskUserConfig{})), agent.Ask("go"), thread)
		wantResult(t, m, "a", true, "not asked", want)
	}
}

func TestAQuestionExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := calling(call("a", agent.AskUserTool, howToPay))
		g := build(t, asking(m, agent.AskUserConfig{Expires: time.Hour}))
		q := onlyQuestion(t, invoke(t, g, agent.Ask("go"), thread))
		time.Sleep(time.Until(q.Deadline))
		_, err := g.Invoke(t.Context(), graph.Resume(q.Answer("Card")), thread)
		if !errors.Is(err, graph.ErrExpired) {
			t.Errorf("a late answer gave %v", err)
		}
		invoke(t, g, graph.Resume(), thread)
		wantResult(t, m, "a", true, "expired before anyone answered")
	})
}

func TestAGatedQuestionIsNotInDoubt(t *testing.T) {
	m := calling(call("a", agent.AskUserTool, howToPay))
	c := asking(m, agent.AskUserConfig{})
	c.InterruptOn = agent.Gate("*")
	g := build(t, c)
	a := onlyApproval(t, invoke(t, g, agent.Ask("go"), thread))
	q := onlyQuestion(t, invoke(t, g, graph.Resume(a.Approve()), thread))
	invoke(t, g, graph.Resume(q.Answer("Card")), thread)
	wantResult(t, m, "a", false, "Card")
}

func TestAnAnswerBindsToTheQuestionThatWasShown(t *testing.T) {
	m := calling(call("a", agent.AskUserTool, howToPay))
	c := asking(m, agent.AskUserConfig{})
	g := build(t, c)
	snap := invoke(t, g, agent.Ask("go"), thread)
	shown := onlyQuestion(t, snap)

	edited := model.Assistant("", call("a", agent.AskUserTool, strings.Replace(howToPay, "How?", "Which to cancel?", 1)))
	edited.ID = state.Messages.Get(snap)[1].ID
	again := onlyQuestion(t, invoke(t, g, graph.Resume(shown.Answer("Card")).With(state.Messages.Of(edited)), thread))
	if again.ID == shown.ID || again.Text != "Which to cancel?" {
		t.Fatalf("after an edit the question is %+v", again)
	}

	without := c
	without.Middleware = nil
	_, err := build(t, without).Invoke(t.Context(), graph.Resume(again.Answer("Voucher")), thread)
	if !errors.Is(err, graph.ErrChanged) {
		t.Errorf("a build without the tool gave %v, want ErrChanged", err)
	}

	c.Name = "renamed"
	c.Formerly = []string{"agent"}
	invoke(t, build(t, c), graph.Resume(again.Answer("Voucher")), thread)
	wantResult(t, m, "a", false, "Voucher")
}

func TestAskUserSaysEarlyWhatItNeeds(t *testing.T) {
	m := calling()
	c := asking(m, agent.AskUserConfig{})
	c.Checkpointer = nil
	_, err := build(t, c).Invoke(t.Context(), agent.Ask("go"), graph.Options{})
	if !errors.Is(err, graph.ErrNoCheckpointer) || len(m.Requests()) > 0 {
		t.Errorf("with no checkpointer: %v, after %d requests", err, len(m.Requests()))
	}

	c = asking(m, agent.AskUserConfig{Expires: time.Hour})
	c.Checkpointer = &mortal{Saver: c.Checkpointer}
	_, err = agent.New(c)
	wantText(t, fmt.Sprint(err), "InboxSaver")

	_, err = agent.New(asking(m, agent.AskUserConfig{Expires: -1}))
	wantText(t, fmt.Sprint(err), "must not be negative")
}
