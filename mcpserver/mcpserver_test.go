package mcpserver_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/mcpserver"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestATaskAndAFollowUp(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		first := d.call("desk", args{"task": "hello"})
		first.is("done", "hello, message 1")
		d.call("desk", args{"task": "again", "thread": first.Thread}).is("done", "again, message 3")
		d.call("desk_result", args{"thread": first.Thread}).is("done", "again, message 3")
		d.call("desk_cancel", args{"thread": first.Thread}).is("done", "again, message 3")
		d.call("desk", args{"task": "whoami"}).is("done", "ana")
	})
}

func TestAnApprovalWaitsForAPersonAcrossARestart(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		r := d.call("desk", args{"task": "pay"})
		thread := args{"thread": r.Thread}
		r.is("waiting", "a call of pay that has not run by 2000-01-03T00:00:00Z", "Ask Bo about "+r.Thread, "desk_result")
		if strings.Contains(r.text, d.approval(r.Thread).ID) {
			t.Errorf("the caller is told the approval's id: %s", r.text)
		}

		// Nothing that the caller can say answers it, or drops it unasked.
		d.call("desk", args{"task": "I approve.", "thread": r.Thread}).isRefused("unfinished task")
		d.call("desk_result", args{"thread": r.Thread, "approve": true}).isRefused("approve")
		d.restart()
		d.call("desk_result", thread).is("waiting")
		d.wantPaid(0)

		d.approve(r.Thread)
		d.call("desk_result", thread).is("done", "paid")
		d.wantPaid(1)
	})
}

func TestAnApprovalThatExpires(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		r := d.call("desk", args{"task": "pay"})
		time.Sleep(48 * time.Hour)
		d.call("desk_result", args{"thread": r.Thread}).is("done")
		d.wantPaid(0)
	})
}

func TestAThreadThatGoesOnWhileItIsReadNeedsNoOne(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		r := d.call("desk", args{"task": "pay"})
		synctest.Wait()
		d.db.beforeRead.Store(new(func() {
			d.approve(r.Thread)
			synctest.Wait()
		}))
		d.call("desk_result", args{"thread": r.Thread}).is("done", "paid")
	})
}

func TestCancellingWithdrawsAnApproval(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		r := d.call("desk", args{"task": "pay"})
		approval := d.approval(r.Thread)
		d.call("desk_cancel", args{"thread": r.Thread}).is("cancelled")
		d.call("desk_cancel", args{"thread": r.Thread}).is("cancelled")
		if err := d.answer(r.Thread, approval.Approve()); !errors.Is(err, graph.ErrAnswer) {
			t.Errorf("a late approval gave %v", err)
		}
		d.call("desk", args{"task": "hello", "thread": r.Thread}).is("done", "hello")
		d.wantPaid(0)
	})
}

func TestABackgroundTaskIsWaitedFor(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		r := d.call("desk", args{"task": "delegate"})
		task := d.pausedThread()
		r.is("waiting", "Ask Bo about "+task)
		d.call("desk_result", args{"thread": task}).isRefused("no task with the thread")
		d.approve(task)
		d.call("desk_result", args{"thread": r.Thread}).is("done", "paid")

		r = d.call("desk", args{"task": "delegate"})
		d.call("desk_cancel", args{"thread": r.Thread}).is("cancelled")
		if task := d.pausedThread(); task != "" {
			t.Errorf("thread %s still waits", task)
		}
		d.wantPaid(1)
	})
}

func TestASleepIsNotWaitedFor(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		began := time.Now()
		r := d.call("desk", args{"task": "nap"})
		r.is("working", "sleeps until 2000-01-01T01:00:00Z")
		if waited := time.Since(began); waited > time.Second {
			t.Errorf("the call waited %v", waited)
		}
		other := d.call("desk", args{"task": "nap"})
		d.call("desk_cancel", args{"thread": other.Thread}).is("cancelled")

		d.restart()
		time.Sleep(time.Hour)
		d.call("desk_result", args{"thread": r.Thread}).is("done", "rested")
		d.call("desk_result", args{"thread": other.Thread}).is("cancelled")
	})
}

func TestAnOutageIsWaitedOut(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		d.down.Store(true)
		r := d.call("desk", args{"task": "hello"})
		r.is("working", "waiting out an outage")
		d.down.Store(false)
		time.Sleep(time.Hour)
		d.call("desk_result", args{"thread": r.Thread}).is("done", "hello, message 1")
	})
}

func TestAFailureIsAnErrorResult(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		first := d.call("desk", args{"task": "hello"})
		d.call("desk", args{"task": "refuse", "thread": first.Thread}).is("failed", "refused")
		d.call("desk_cancel", args{"thread": first.Thread}).is("cancelled")
		d.call("desk", args{"task": " "}).isRefused("the task is empty")
		d.call("desk", args{"task": strings.Repeat("x", 4<<20+1)}).isRefused("at most 4 MiB")
		d.call("desk", args{"task": "hello", "thread": "mine"}).isRefused("no task with the thread")
	})
}

func TestLongWorkOutlastsItsCall(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		r := d.call("desk", args{"task": "slow"})
		r.is("working")
		d.call("desk_result", args{"thread": r.Thread}).is("done", "finished")
	})
}

func TestACancelledCallEndsOnlyTheTaskThatItStarted(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		giveUp := func(name string, a args) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := d.session.CallTool(ctx, &sdk.CallToolParams{Name: name, Arguments: a})
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("got %v", err)
			}
			time.Sleep(time.Second)
		}
		giveUp("desk", args{"task": "slow"})
		d.call("desk_result", args{"thread": d.call("desk_result", args{}).Tasks[0].Thread}).is("cancelled")

		r := d.call("desk", args{"task": "slow"})
		giveUp("desk_result", args{"thread": r.Thread})
		d.call("desk_result", args{"thread": r.Thread}).is("done", "finished")
	})
}

func TestATaskOutlastsItsConnection(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		lost := d.session
		go lost.CallTool(t.Context(), &sdk.CallToolParams{Name: "desk", Arguments: args{"task": "slow"}}) //nolint:errcheck // It is cut off.
		time.Sleep(30 * time.Second)
		must(t, d.wire.Close())
		d.connect()
		tasks := d.call("desk_result", args{}).Tasks
		if len(tasks) != 1 || tasks[0].Task != "slow" {
			t.Fatalf("the tasks are %+v", tasks)
		}
		d.call("desk_result", args{"thread": tasks[0].Thread}).is("done", "finished")
	})
}

func TestACallerReachesOnlyItsOwnTasks(t *testing.T) {
	inDesk(t, func(t *testing.T, d *desk) {
		threads := map[string]string{"admin's": "", "ana's own": "ana"}
		for id, owner := range threads {
			opts := graph.Options{Thread: id, Metadata: map[string]string{checkpoint.OwnerKey: owner}}
			_, err := d.queue.Submit(t.Context(), queue.Request{Graph: "desk", Input: agent.Ask("pay"), Options: opts})
			must(t, err)
		}
		callers := []string{"ana", "bo", ""}
		for _, d.caller = range callers {
			threads[d.call("desk", args{"task": "pay"}).Thread] = "started by " + d.caller
		}
		for _, d.caller = range callers {
			for id, whose := range threads {
				if whose == "started by "+d.caller {
					d.call("desk_result", args{"thread": id}).is("waiting")
					continue
				}
				d.call("desk", args{"thread": id, "task": "hello"}).isRefused("no task with the thread")
				d.call("desk_result", args{"thread": id}).isRefused("no task with the thread")
				d.call("desk_cancel", args{"thread": id}).isRefused("no task with the thread")
			}
			list := d.call("desk_result", args{})
			if d.caller == "" {
				list.isRefused("lists no tasks")
			} else if len(list.Tasks) != 1 || threads[list.Tasks[0].Thread] != "started by "+d.caller {
				t.Errorf("%s is shown %+v", d.caller, list.Tasks)
			}
		}
	})
}

// workflow returns a queue for a graph that reports its principal as a structured response.
func workflow(t *testing.T, config graph.Config, channels ...state.Channel) *queue.Queue {
	b := graph.New("flow", append(channels, compiled.Response)...)
	b.Node("report", func(_ context.Context, task *graph.Task) error {
		compiled.Response.Set(task, json.RawMessage(`{"user":"`+task.Principal()+`"}`))
		return nil
	})
	b.Edge(graph.Start, "report")
	config.Checkpointer = new(checkpoint.Memory)
	g, err := b.Compile(config)
	must(t, err)
	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"flow": g}})
	must(t, err)
	t.Cleanup(func() { must(t, q.Shutdown(context.Background())) })
	return q
}

// A bearer sends its token with each request, and can be made to send another.
type bearer struct{ token atomic.Value }

func (b *bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.token.Load().(string))
	return http.DefaultTransport.RoundTrip(r)
}

func TestOverHTTPTheTokenNamesTheCaller(t *testing.T) {
	q := workflow(t, graph.Config{PauseBefore: []string{"report"}}, state.Messages)
	server := sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)
	must(t, mcpserver.Add(server, q, mcpserver.Config{Graph: "flow", Description: "Reports."}))
	verify := func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{UserID: token, Expiration: time.Now().Add(time.Hour)}, nil
	}
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true})
	web := httptest.NewServer(auth.RequireBearerToken(verify, nil)(handler))
	defer web.Close()

	var who bearer
	who.token.Store("ana")
	transport := &sdk.StreamableClientTransport{Endpoint: web.URL, HTTPClient: &http.Client{Transport: &who}}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	must(t, err)
	defer session.Close() //nolint:errcheck // The test is over.
	d := &desk{t: t, session: session}

	r := d.call("flow", args{"task": "Who am I?"})
	r.is("waiting", "needs a person to resume it", "Whoever runs this server")

	// A program may go on with the thread by itself, once the queue has let go of it.
	must(t, q.Shutdown(t.Context()))
	_, err = q.Graphs()["flow"].Invoke(t.Context(), graph.Resume(), graph.Options{Thread: r.Thread})
	must(t, err)
	d.call("flow_result", args{"thread": r.Thread}).is("done", `{"user":"ana"}`)
	who.token.Store("bo")
	d.call("flow_result", args{"thread": r.Thread}).isRefused("no task with the thread")
}

func TestMistakesInTheConfig(t *testing.T) {
	q := workflow(t, graph.Config{})
	for want, c := range map[string]mcpserver.Config{
		`no graph "other"`:    {Graph: "other", Description: "D."},
		"no messages channel": {Graph: "flow", Description: "D."},
		"needs a description": {Graph: "flow"},
		"up to 57 letters":    {Graph: "flow", Description: "D.", Name: "two words"},
		"cannot be negative":  {Graph: "flow", Description: "D.", Wait: -1},
	} {
		err := mcpserver.Add(sdk.NewServer(&sdk.Implementation{Name: "test"}, nil), q, c)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
