package remote_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/remote"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestApprovalsSurfaceInTheParent(t *testing.T) {
	s, db := newSite(t), new(checkpoint.Memory)
	orders := `pay {"To":"a"}` + "\n" + delegate("general-purpose", `pay {"To":"b"}`)
	waiting := map[string]agent.Approval{}
	for _, a := range agent.Approvals(invoke(t, s.parent(db), agent.Ask(delegate("far", orders)))) {
		path := ""
		for _, d := range a.Chain {
			path += d.Agent + "/" + d.Tool + " "
		}
		waiting[path+a.Agent+" "+string(a.Args)] = a
	}
	a, b := waiting[`agent/task far {"To":"a"}`], waiting[`agent/task far/task general-purpose {"To":"b"}`]
	if a.ID == "" || b.ID == "" || len(waiting) != 2 {
		t.Fatalf("got %+v", waiting)
	}

	// Each answer comes from a new parent, and takes effect at once.
	equal(t, agent.Approvals(invoke(t, s.parent(db), graph.Resume(b.Edit([]byte(`{"To":"c"}`))))), []agent.Approval{a})
	s.want("paused paused", "c")
	contains(t, agent.Answer(invoke(t, s.parent(db), graph.Resume(a.Reject("too much")))), "too much", "paid c")
	s.want("paused paused done", "c")
}

func TestTheCallsOfOneReplyAreAnsweredApart(t *testing.T) {
	s := newSite(t)
	g := s.parent(new(checkpoint.Memory))
	waiting := agent.Approvals(invoke(t, g, agent.Ask(delegate("far", `pay {"To":"a"}`+"\n"+`pay {"To":"b"}`))))
	equal(t, len(waiting), 2)
	equal(t, waiting[1].Description, "")
	equal(t, agent.Approvals(invoke(t, g, graph.Resume(waiting[1].Approve()))), waiting[:1])
	contains(t, agent.Answer(invoke(t, g, graph.Resume(waiting[0].Reject("too much")))), "too much", "paid b")
	s.want("paused paused done", "b")
}

func TestGatedDelegationIsNotInDoubt(t *testing.T) {
	s := newSite(t)
	g := s.parent(new(checkpoint.Memory), "task")
	res, tools := invoke(t, g, agent.Ask(delegate("far", `pay {"To":"a"}`))), ""
	for res.Status == checkpoint.Paused {
		a := agent.Approvals(res)[0]
		tools += a.Tool + " "
		res = invoke(t, g, graph.Resume(a.Approve()))
	}
	equal(t, tools+agent.Answer(res), "task pay paid a")
}

func TestQuestionKeepsItsKeyAndType(t *testing.T) {
	g := newSite(t).parent(new(checkpoint.Memory))
	in := invoke(t, g, agent.Ask(delegate("far", "choose {}"))).Interrupts[0]
	shown, _ := colour.Read(in)
	equal(t, shown, "which?")
	_, err := g.Invoke(t.Context(), graph.Resume(graph.Answer{ID: in.ID, Value: []byte(`"red"`)}), here)
	equal(t, errors.Is(err, graph.ErrAnswer), true)
	equal(t, agent.Answer(invoke(t, g, graph.Resume(colour.Answer(in.ID, 7)))), "7")
}

func TestAnswerThatIsGivenBackIsAskedAgainWithTheReason(t *testing.T) {
	g := newSite(t).parent(new(checkpoint.Memory))
	in := invoke(t, g, agent.Ask(delegate("far", "choose {}"))).Interrupts[0]
	in = invoke(t, g, graph.Resume(graph.Answer{ID: in.ID, Value: []byte("1e30")})).Interrupts[0]
	contains(t, string(in.Schema), `"description":"The last answer was refused: `, "does not fit", `"type":"integer"`)
	equal(t, agent.Answer(invoke(t, g, graph.Resume(colour.Answer(in.ID, 7)))), "7")
}

func TestRefusedEditIsAskedAgain(t *testing.T) {
	s := newSite(t)
	g := s.parent(new(checkpoint.Memory))
	a := agent.Approvals(invoke(t, g, agent.Ask(delegate("far", `pay {"To":"a"}`))))[0]
	a = agent.Approvals(invoke(t, g, graph.Resume(a.Edit([]byte(`{"To":7}`)))))[0]
	contains(t, a.Description, "refused", "To")
	equal(t, agent.Answer(invoke(t, g, graph.Resume(a.Approve()))), "paid a")
	s.want("paused done", "a")
}

func TestSecondAnswerIsTold(t *testing.T) {
	s := newSite(t)
	g := s.parent(new(checkpoint.Memory))
	a := agent.Approvals(invoke(t, g, agent.Ask(delegate("far", `pay {"To":"a"}`))))[0]
	s.approve()
	contains(t, agent.Answer(invoke(t, g, graph.Resume(a.Reject("no")))), "paid a", "already been answered")
	s.want("paused done", "a")
}

func TestStructuredResponseAndFailure(t *testing.T) {
	s := newSite(t)
	contains(t, agent.Answer(invoke(t, s.parent(new(checkpoint.Memory)), agent.Ask(delegate("far", "fail")))), `"far" failed`, "on fire")
	s.Graph = "judge"
	equal(t, agent.Answer(invoke(t, s.parent(new(checkpoint.Memory)), agent.Ask(delegate("far", `final_answer {"Guilty":true}`)))), `{"Guilty":true}`)
}

// The parent dies, and the response is lost, just after the server took a run.
func TestRestartStartsNothingTwice(t *testing.T) {
	for _, dyingAt := range []string{"start", "answer"} {
		s, db := newSite(t), new(checkpoint.Memory)
		step := func(name string, in graph.Input) *graph.Snapshot {
			if name == dyingAt {
				s.afterSubmit(func() { takeOver(t, db); s.settle() })
				_, err := s.parent(db).Invoke(t.Context(), in, here)
				equal(t, errors.Is(err, checkpoint.ErrFenced), true)
				in = graph.Resume()
			}
			return invoke(t, s.parent(db), in)
		}
		a := agent.Approvals(step("start", agent.Ask(delegate("far", `pay {"To":"a"}`))))[0]
		equal(t, agent.Answer(step("answer", graph.Resume(a.Approve()))), "paid a")
		s.want("paused done", "a")
	}
}

func TestCancelReachesTheServerUnlessTakenOver(t *testing.T) {
	for takenOver, want := range map[bool]string{false: "cancelled done", true: "done"} {
		s, db := newSite(t), new(checkpoint.Memory)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			<-s.held
			if takenOver {
				takeOver(t, db)
			}
			cancel()
		}()
		_, err := s.parent(db).Invoke(ctx, agent.Ask(delegate("far", "hold {}")), here)
		if err == nil {
			t.Fatal("the run was not stopped")
		}
		close(s.release)
		equal(t, agent.Answer(invoke(t, s.parent(db), graph.Resume())), "released")
		s.want(want, "")
	}
}

func TestHeadersGoWithEveryRequest(t *testing.T) {
	s := newSite(t)
	close(s.release)
	s.Token, s.Headers = "", map[string]string{"x-api-key": s.Token}
	equal(t, agent.Answer(invoke(t, s.parent(new(checkpoint.Memory)), agent.Ask(delegate("far", "hold {}")))), "released")
}

func TestOutage(t *testing.T) {
	s := newSite(t)
	close(s.release)
	var left atomic.Int64
	s.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if left.Add(-1) >= 0 {
			http.Error(w, "<html>", http.StatusBadGateway)
			return
		}
		next.ServeHTTP(w, r)
	}))
	ask := func() (string, error) {
		res, err := must(remote.New(s.Endpoint))(t).Invoke(t.Context(), agent.Ask("hold {}"), graph.Options{})
		return agent.Answer(res), err
	}
	left.Store(2)
	equal(t, must(ask())(t), "released")

	left.Store(1 << 40)
	s.Patience = time.Millisecond
	_, err := ask()
	contains(t, fmt.Sprint(err), "502 Bad Gateway", "may be doing the work")
}

func TestMistakesAreNamed(t *testing.T) {
	_, err := remote.New(remote.Endpoint{URL: "localhost:2024"})
	contains(t, fmt.Sprint(err), "http://host:port")
	_, err = remote.New(remote.Endpoint{URL: "http://localhost:2024", Token: "from-a-file\n"})
	contains(t, fmt.Sprint(err), "line breaks")

	s := newSite(t)
	for want, e := range map[string]remote.Endpoint{
		"401":     {URL: s.URL, Token: "another-secret"},
		"nothing": {URL: s.URL, Token: s.Token, Graph: "nothing"},
	} {
		_, err := must(remote.New(e))(t).Invoke(t.Context(), agent.Ask("hello"), graph.Options{})
		contains(t, fmt.Sprint(err), want)
		equal(t, strings.Contains(err.Error(), e.Token), false)
	}

	fine := remote.SubAgent{Name: "a", Description: "A.", Endpoint: s.Endpoint}
	err = remote.Async(fine, fine, remote.SubAgent{}, remote.SubAgent{Name: "b"}, remote.SubAgent{Name: "c", Description: "C."}).Err
	contains(t, fmt.Sprint(err), `two async subagents are named "a"`, "subagent 3 has no Name", `"b" has no Description`, `"c": the URL`)
}

// served puts a parent behind a queue of its own.
func (s *site) served(db checkpoint.Saver) *queue.Queue {
	q := must(queue.New(queue.Config{Graphs: map[string]*graph.Graph{"agent": s.parent(db)}}))(s.t)
	s.t.Cleanup(func() { _ = q.Shutdown(s.t.Context()) })
	return q
}

func TestShutdownLeavesTheRemoteRunGoing(t *testing.T) {
	s, db := newSite(t), new(checkpoint.Memory)
	q := s.served(db)
	run := must(q.Submit(t.Context(), queue.Request{Graph: "agent", Input: agent.Ask(delegate("far", "hold {}")), Options: here}))(t)
	<-s.held
	now, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, q.Shutdown(now), context.Canceled)
	close(s.release)
	equal(t, agent.Answer(must(s.served(db).Wait(t.Context(), run.Thread, run.ID))(t)), "released")
	s.want("done", "")
}

func TestServerGoesAwayInMidWait(t *testing.T) {
	s := newSite(t)
	var down atomic.Int64
	s.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch n := down.Load(); {
		case n == 0 && strings.HasSuffix(r.URL.Path, "/join"):
			_ = http.NewResponseController(w).Flush()
		case n == 0 || n > 3:
			next.ServeHTTP(w, r)
			return
		case n == 3:
			close(s.release)
		}
		down.Add(1)
		panic(http.ErrAbortHandler)
	}))
	equal(t, agent.Answer(invoke(t, s.parent(new(checkpoint.Memory)), agent.Ask(delegate("far", "hold {}")))), "released")
	s.want("done", "")
}

func TestAnotherAnswerAfterARollbackIsTold(t *testing.T) {
	s, db := newSite(t), new(checkpoint.Memory)
	g := s.parent(db)
	a := agent.Approvals(invoke(t, g, agent.Ask(delegate("far", `pay {"To":"a"}`))))[0]
	paused := must(db.Thread(t.Context(), here.Thread))(t)
	invoke(t, g, graph.Resume(a.Approve()))
	equal(t, graph.Archive{Saver: db}.Rollback(t.Context(), paused, nil), nil)
	contains(t, agent.Answer(invoke(t, g, graph.Resume(a.Reject("no")))), "paid a", "already been answered")
	s.want("paused done", "a")
}

func TestWorkStoppedOnItsServerStaysStopped(t *testing.T) {
	s := newSite(t)
	g := s.parent(new(checkpoint.Memory))
	a := agent.Approvals(invoke(t, g, agent.Ask(delegate("far", `pay {"To":"a"}`))))[0]
	there, _ := s.approvals()
	there.Abandon = true
	run := must(s.queue.Submit(t.Context(), queue.Request{Graph: "agent", Input: agent.Ask("hold {}"), Options: there}))(t)
	<-s.held
	equal(t, s.queue.Cancel(t.Context(), run.Thread, run.ID), nil)
	s.settle()
	close(s.release)
	contains(t, agent.Answer(invoke(t, g, graph.Resume(a.Approve()))), "cancelled on its server")
	s.want("paused cancelled", "")
}

// The parent is cancelled while it waits for the run that took its answer.
func TestResumeAfterAnAnswer(t *testing.T) {
	for deleted, want := range map[bool]string{false: "paid a", true: "not found"} {
		s := newSite(t)
		g := s.parent(new(checkpoint.Memory))
		a := agent.Approvals(invoke(t, g, agent.Ask(delegate("far", `pay {"To":"a"}`))))[0]
		there, _ := s.approvals()
		ctx, cancel := context.WithCancel(t.Context())
		s.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodGet {
				s.settle()
				cancel()
			}
			next.ServeHTTP(w, r)
		}))
		_, err := g.Invoke(ctx, graph.Resume(a.Approve()), here)
		equal(t, errors.Is(err, context.Canceled), true)
		s.intercept.Store(nil)
		if deleted {
			equal(t, graph.Archive{Saver: s.queue.Checkpointer()}.Delete(t.Context(), there.Thread), nil)
		}
		contains(t, agent.Answer(invoke(t, g, graph.Resume())), want)
		equal(t, s.paid, []string{"a"})
	}
}

func TestARedirectIsNoSuccess(t *testing.T) {
	s := newSite(t)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, s.URL+"/threads/none/runs", http.StatusMovedPermanently)
	}))
	defer front.Close()
	_, err := must(remote.New(remote.Endpoint{URL: front.URL, Token: s.Token}))(t).Invoke(t.Context(), agent.Ask("hello"), graph.Options{})
	contains(t, fmt.Sprint(err), "301", "redirects")
}

func TestARemoteSubagentAsksTheUserAndTakesAFollowUp(t *testing.T) {
	s := newSite(t)
	lead := modeltest.Script(
		model.Assistant("", model.Call{ID: "a", Name: "task", Args: deepagent.TaskCall("far", `ask_user {"question":"Who?"}`).Args}),
		model.Assistant("", deepagent.FollowUpCall("a", "far", `pay {"To":"ana"}`)),
		model.Assistant("done"),
	)
	g := must(deepagent.New(deepagent.Config{
		Model: lead, Checkpointer: new(checkpoint.Memory), FollowUp: []string{"far"},
		CompiledSubAgents: []compiled.SubAgent{{Name: "far", Description: "Far.", Runnable: compiled.Graph(must(remote.New(s.Endpoint))(t))}},
	}))(t)
	q := agent.Questions(invoke(t, g, agent.Ask("go")))[0]
	equal(t, q.Text, "Who?")
	a := agent.Approvals(invoke(t, g, graph.Resume(q.Answer("Ana"))))[0]
	messages := state.Messages.Get(invoke(t, g, graph.Resume(a.Approve())))
	contains(t, messages[2].Text(), "Ana")
	contains(t, messages[4].Text(), "paid ana")

	last := s.settle()[3]
	there := state.Messages.Get(must(s.agent.State(t.Context(), graph.Options{Thread: last.Thread}))(t))
	contains(t, there[0].Text(), "Who?")
	equal(t, len(there), 8)
}
