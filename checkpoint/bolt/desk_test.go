package bolt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	agreed "github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A desk is an agent that refunds the order in its prompt, once that is approved. It
// leaves an order that starts with "sub" to a subagent.
type desk struct {
	*graph.Graph
	mu      sync.Mutex
	refunds map[string]int
	during  func() // during is called within each refund.
}

func newDesk(t *testing.T, db *DB) *desk {
	t.Helper()
	d := &desk{refunds: map[string]int{}, during: func() {}}
	refund := tool.New("refund", "Refund an order.", func(ctx context.Context, in struct{ Order string }) (string, error) {
		d.mu.Lock()
		d.refunds[in.Order]++
		d.mu.Unlock()
		d.during()
		return "refunded", ctx.Err()
	})
	play := func(delegates bool) model.Model {
		return modeltest.Func(func(_ context.Context, r model.Request) (model.Message, error) {
			last := r.Messages[len(r.Messages)-1]
			switch {
			case last.Role == model.RoleTool:
				return model.Assistant("done"), nil
			case delegates && strings.HasPrefix(last.Text(), "sub"):
				return model.Assistant("", modeltest.Call("task", fmt.Sprintf(`{"subagent_type":"billing","description":%q}`, last.Text()))), nil
			}
			return model.Assistant("", modeltest.Call("refund", fmt.Sprintf(`{"Order":%q}`, last.Text()))), nil
		})
	}
	var err error
	d.Graph, err = deepagent.New(deepagent.Config{
		Model: play(true), Tools: []tool.Tool{refund}, InterruptOn: agent.Gate("refund"), Checkpointer: db,
		SubAgents: []deepagent.SubAgent{{Name: "billing", Description: "Refunds.", SystemPrompt: "Refund.", Model: play(false)}},
	})
	check(t, err)
	return d
}

// ask takes a new thread to its approval. The order is the thread's id.
func (d *desk) ask(thread string) (*graph.Snapshot, error) {
	return d.Invoke(ctx, agent.Ask(thread), graph.Options{Thread: thread, Principal: "ana"})
}

func (d *desk) approve(ctx context.Context, snap *graph.Snapshot) (*graph.Snapshot, error) {
	return d.Invoke(ctx, graph.Resume(agent.Approvals(snap)[0].Approve()), graph.Options{Thread: snap.Thread})
}

// finish resumes a thread, and approves whatever it asks. It returns the approvals.
func (d *desk) finish(t *testing.T, thread string) (asked []agent.Approval) {
	t.Helper()
	snap, err := d.Invoke(ctx, graph.Resume(), graph.Options{Thread: thread})
	for err == nil && snap.Status == checkpoint.Paused {
		asked = append(asked, agent.Approvals(snap)...)
		snap, err = d.approve(ctx, snap)
	}
	if err != nil || agent.Answer(snap) != "done" {
		t.Fatalf("thread %s did not finish: %v", thread, err)
	}
	return asked
}

func TestBackupsUnderLoad(t *testing.T) {
	t.Parallel()
	db := openUnsynced(t, tempPath(t))
	live := newDesk(t, db)
	const workers, each, copies = 8, 8, 8
	progress := make(chan struct{}, workers*each)
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			for i := range each {
				snap, err := live.ask(fmt.Sprint([]string{"top", "sub"}[w%2], w, "-", i))
				progress <- struct{}{}
				if err == nil {
					_, err = live.approve(ctx, snap)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	var paths []string
	var taking sync.WaitGroup
	for range copies {
		for range workers * each / copies {
			<-progress
		}
		path := tempPath(t)
		paths = append(paths, path)
		taking.Go(func() {
			if err := db.Backup(ctx, path); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	taking.Wait()

	statuses := map[checkpoint.Status]int{}
	for i, path := range paths {
		restored := openUnsynced(t, path)
		d := newDesk(t, restored)
		heads, err := listAll(restored, checkpoint.Query{})
		check(t, err)
		if least := (i + 1) * workers * each / copies; len(heads) < least {
			t.Errorf("copy %d has %d threads, although %d were saved before it began", i, len(heads), least)
		}
		for _, head := range heads {
			statuses[head.Status]++
			d.finish(t, head.ID)
			if n := d.refunds[head.ID]; n > 1 || n > 0 && head.Status == checkpoint.Done {
				t.Errorf("thread %s was %s in copy %d, and then made %d refunds", head.ID, head.Status, i, n)
			}
		}
	}
	t.Log(statuses)
}

var stockArrived = graph.Signal[string]{Name: "stock"}

// newWaiter returns a queue whose graph waits for a signal.
func newWaiter(t *testing.T, db *DB) *queue.Queue {
	t.Helper()
	b := graph.New("waiter")
	b.Node("wait", func(ctx context.Context, _ *graph.Task) error {
		_, err := stockArrived.Wait(ctx)
		return err
	})
	b.Edge(graph.Start, "wait")
	g, err := b.Compile(graph.Config{Checkpointer: db, Signals: []graph.AnySignal{stockArrived}})
	check(t, err)
	q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"g": g}, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	t.Cleanup(func() { check(t, q.Shutdown(ctx)) })
	return q
}

func submitting(t *testing.T, q *queue.Queue, id string, delay time.Duration) {
	t.Helper()
	_, err := q.Submit(ctx, queue.Request{Graph: "g", ID: id, Options: graph.Options{Thread: "t"}, Delay: delay})
	check(t, err)
}

func wantDone(t *testing.T, q *queue.Queue, id string) {
	t.Helper()
	check(t, q.Signal(ctx, "t", stockArrived.Of("", "now")))
	snap, err := q.Wait(ctx, "t", id)
	check(t, err)
	if snap.Status != checkpoint.Done {
		t.Errorf("run %s left the thread %s", id, snap.Status)
	}
}

func TestDamagedRunFailsAlone(t *testing.T) {
	runs := runTable{thread: "t"}
	for name, at := range map[string]int{"value": -1, "seal": 0} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				db := openUnsynced(t, tempPath(t))
				q := newWaiter(t, db)
				submitting(t, q, "damaged", 0)
				synctest.Wait()
				flip(t, db, bucketThreads, runs.key(slot{parked, 1}), at)
				_, err := q.Wait(ctx, "t", "damaged")
				wantErr(t, err, checkpoint.ErrCorrupt)

				submitting(t, q, "next", 0)
				check(t, q.Signal(ctx, "t", stockArrived.Of("", "for the first")))
				wantDone(t, q, "next")
				run, err := q.Run(ctx, "t", "damaged")
				check(t, err)
				wantErr(t, run.Err, checkpoint.ErrCorrupt)
				check(t, db.Backup(ctx, tempPath(t))) // No damage is left.
			})
		})
	}
}

func TestDamagedMessagesAreReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := openUnsynced(t, tempPath(t))
		q := newWaiter(t, db)
		in := inbox{thread: "t"}
		submitting(t, q, "delayed", time.Hour)
		flip(t, db, bucketInbox, in.key(agreed.TimerPrefix+"delayed"), -1)
		write(t, db, "u", posting(checkpoint.Message{Key: "outcome/x", Due: time.Now().Add(time.Minute), Data: headData}))
		flip(t, db, bucketInbox, inbox{thread: "u"}.key("outcome/x"), -1)
		write(t, db, checkpoint.ScheduleInbox, posting(checkpoint.Message{Key: "schedule/s", Due: time.Now().Add(time.Minute), Data: headData}))
		flip(t, db, bucketInbox, inbox{thread: checkpoint.ScheduleInbox}.key("schedule/s"), -1)
		<-time.After(time.Hour + time.Second)
		synctest.Wait()
		if m, err := db.Message(ctx, checkpoint.ScheduleInbox, "schedule/s"); err != nil || !m.Due.IsZero() {
			t.Errorf("a damaged schedule should stay, with no due time: %+v, %v", m, err)
		}

		flip(t, db, bucketInbox, in.key(agreed.WakeKey), -1)
		wantDone(t, q, "delayed")
		_, err := db.Message(ctx, "u", "outcome/x")
		if !errors.Is(err, checkpoint.ErrNotFound) {
			t.Errorf("a damaged message is still there: %v", err)
		}
		check(t, db.Backup(ctx, tempPath(t)))
	})
}
