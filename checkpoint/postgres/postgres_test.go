package postgres

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/checkpointtest"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestContract(t *testing.T) {
	servicetest.Database(t) // one line for a skip, not one for each case
	var url string
	checkpointtest.Run(t, checkpointtest.Config{
		New: func(t testing.TB) checkpoint.Saver {
			url = servicetest.Database(t)
			return mustOpen(t, url)
		},
		Reopen: func(t testing.TB, s checkpoint.Saver) checkpoint.Saver {
			must(t, s.(*DB).Close())
			return mustOpen(t, url)
		},
		CountItems: func(t testing.TB, s checkpoint.Saver) int {
			return value[int](t, s.(*DB), `SELECT count(*) FROM deepgraph_items`)
		},
		Damage: func(t testing.TB, _ checkpoint.Saver, thread string) {
			servicetest.Exec(t, url, `UPDATE deepgraph_threads SET metadata = '[1]' WHERE id = $1`, []byte(thread))
		},
	})
}

func mustOpen(t testing.TB, url string) *DB {
	t.Helper()
	db, err := Open(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

var plain checkpoint.Token

func hold(t testing.TB, db *DB, thread string, token checkpoint.Token) checkpoint.Claim {
	t.Helper()
	c, err := db.Claim(t.Context(), thread, token)
	must(t, err)
	return c
}

func record(seq uint64) checkpoint.Batch {
	return checkpoint.Batch{Append: []checkpoint.Record{{Seq: seq, Data: []byte("data")}}}
}

func submit(ctx context.Context, db *DB, thread, id string) error {
	return db.Amend(ctx, thread, nil, func(checkpoint.Agenda) (checkpoint.Amendment, error) {
		return checkpoint.Amendment{Put: []checkpoint.Run{{ID: id, Stage: checkpoint.Open}}}, nil
	})
}

func value[T any](t testing.TB, db *DB, sql string, args ...any) (v T) {
	t.Helper()
	must(t, db.pool.QueryRow(t.Context(), sql, args...).Scan(&v))
	return v
}

// until repeats fn while it fails with passing: the server sends no signal when
// it notices a lost connection. The limit only ends a test that would hang.
func until(t testing.TB, passing error, fn func() error) {
	t.Helper()
	limit, tick := time.After(time.Minute), time.Tick(10*time.Millisecond)
	for {
		err := fn()
		if !errors.Is(err, passing) {
			must(t, err)
			return
		}
		select {
		case <-tick:
		case <-limit:
			t.Fatal(err)
		}
	}
}

func await(t testing.TB, c <-chan struct{}) {
	t.Helper()
	select {
	case <-c:
	case <-time.After(time.Minute):
		t.Fatal("no signal came")
	}
}

func TestAgentResumesElsewhere(t *testing.T) {
	t.Parallel()
	url, refunds := servicetest.Database(t), 0
	refund := tool.New("refund", "Refund an order.", func(context.Context, struct{}) (string, error) {
		refunds++
		return "Refunded.", nil
	})
	run := func(lead, billing model.Model, in graph.Input) *graph.Snapshot {
		db := mustOpen(t, url)
		g, err := deepagent.New(deepagent.Config{
			Model: lead,
			SubAgents: []deepagent.SubAgent{{
				Name: "billing", Description: "Handles refunds.", SystemPrompt: "You refund orders.",
				Model: billing, Tools: []tool.Tool{refund}, InterruptOn: agent.Gate("refund"),
			}},
			Checkpointer: db,
		})
		must(t, err)
		snap, err := g.Invoke(t.Context(), in, graph.Options{Thread: "t"})
		must(t, errors.Join(err, db.Close()))
		return snap
	}
	paused := run(
		modeltest.Script(model.Assistant("", deepagent.TaskCall("billing", "Refund it."))),
		modeltest.Script(model.Assistant("", modeltest.Call("refund", `{}`))),
		agent.Ask("It broke."))
	approvals := agent.Approvals(paused)
	if len(approvals) != 1 || refunds != 0 {
		t.Fatalf("got %d approvals and %d refunds, want 1 and 0", len(approvals), refunds)
	}
	again := model.Assistant("A saved call was repeated.")
	done := run(
		modeltest.Script(again, model.Assistant("It is refunded.")),
		modeltest.Script(again, model.Assistant("Done.")),
		graph.Resume(approvals[0].Approve()))
	if got := agent.Answer(done); got != "It is refunded." || refunds != 1 {
		t.Fatalf("got %q after %d refunds", got, refunds)
	}
}

func TestAnyBytes(t *testing.T) {
	t.Parallel()
	db, ctx := mustOpen(t, servicetest.Database(t)), t.Context()
	odd := []string{"\x00", "\xff", "\ufffd", "\ufffd00", `\u0000`, "\u2028<"}
	for _, s := range odd {
		c := hold(t, db, s, plain)
		want := map[string]string{s: s}
		must(t, c.Write(ctx, checkpoint.Batch{
			Status: checkpoint.Status(s), Metadata: map[string]string{s: s, s + s: "gone"}, Append: []checkpoint.Record{{Log: s, Seq: 1}},
		}))
		must(t, c.Write(ctx, checkpoint.Batch{Metadata: map[string]string{s + s: ""}}))
		logs, err := db.Logs(ctx, s)
		must(t, err)
		var got []checkpoint.Thread
		for head, err := range db.Threads(ctx, checkpoint.Query{Status: checkpoint.Status(s), Metadata: want}) {
			must(t, err)
			got = append(got, head)
		}
		if len(got) != 1 || got[0].ID != s || string(got[0].Status) != s || !maps.Equal(got[0].Metadata, want) || !slices.Equal(logs, []string{s}) {
			t.Errorf("%q came back as %+v with logs %q", s, got, logs)
		}
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	db, ctx := mustOpen(t, servicetest.Database(t)), t.Context()
	noise := make([]byte, 2*maxName) // which an index cannot compress
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	id, name := string(noise[:maxName]), string(noise[maxName:])
	c := hold(t, db, id, plain)
	must(t, c.Write(ctx, checkpoint.Batch{Append: []checkpoint.Record{{Log: name, Seq: 1}}}))
	must(t, submit(ctx, db, id, name))

	_, err := db.Claim(ctx, id+"x", plain)
	for i, err := range []error{
		err,
		submit(ctx, db, id+"x", "r"),
		submit(ctx, db, id, name+"x"),
		c.Write(ctx, checkpoint.Batch{Append: []checkpoint.Record{{Log: name + "x", Seq: 1}}}),
		c.Write(ctx, checkpoint.Batch{Append: slices.Repeat([]checkpoint.Record{{Data: make([]byte, 1<<20)}}, 513)}),
	} {
		if err == nil || !strings.Contains(err.Error(), "the limit is") {
			t.Errorf("call %d: got %v, want the limit", i, err)
		}
	}
}

func TestClosed(t *testing.T) {
	url := servicetest.Database(t)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	db, ctx := mustOpen(t, url), t.Context()
	c := hold(t, db, "t", plain)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	await(t, db.Watch(watching, "t"))
	must(t, db.Close())

	_, err := db.Thread(ctx, "t")
	wantErr(t, err, ErrClosed)
	_, err = db.Claim(ctx, "u", plain)
	wantErr(t, err, ErrClosed)
	wantErr(t, c.Write(ctx, record(1)), ErrClosed)
	wantErr(t, submit(ctx, db, "t", "r"), ErrClosed)
	must(t, c.Release(ctx))
}

func TestWatchAcrossHandles(t *testing.T) {
	t.Parallel()
	url, ctx := servicetest.Database(t), t.Context()
	watcher, writer := mustOpen(t, url), mustOpen(t, url)
	watcher.signals.interval = time.Hour
	const thread = "t \x00\xff"
	changes := watcher.Watch(ctx, thread)
	await(t, changes) // it is listening

	must(t, submit(ctx, writer, thread, "r"))
	await(t, changes)
	must(t, hold(t, writer, thread, plain).Write(ctx, checkpoint.Batch{Delete: true}))
	await(t, changes)
	must(t, submit(ctx, writer, thread, "r"))
	must(t, writer.Close()) // which sends what is left
	await(t, changes)
}

// A writer may die between its commit and its notification.
func TestWatchOutlastsALostNotification(t *testing.T) {
	t.Parallel()
	db := mustOpen(t, servicetest.Database(t))
	db.signals.interval = 10 * time.Millisecond
	changes := db.Watch(t.Context(), "t")
	const listener = `SELECT listener FROM deepgraph_watchers`
	for value[int](t, db, `SELECT count(*) FROM deepgraph_watchers`) == 0 {
		await(t, changes)
	}
	first := value[int](t, db, listener)
	for range 3 {
		await(t, changes)
	}
	if now := value[int](t, db, listener); now != first {
		t.Fatal("the listener reconnected")
	}
}

func TestAProcessHearsOnlyOfTheThreadsThatItWatches(t *testing.T) {
	t.Parallel()
	url, ctx := servicetest.Database(t), t.Context()
	watcher, writer := mustOpen(t, url), mustOpen(t, url)
	watcher.signals.interval = time.Hour
	hold(t, watcher, "held", plain)
	watching, stop := context.WithCancel(ctx)
	watched, held := watcher.Watch(watching, "watched"), watcher.Watch(watching, "held")
	await(t, watched)
	await(t, held)

	// This watcher has no row, so only a notification for everyone could reach it.
	unlisted := watcher.signals.watchers.Watch(ctx, "unlisted")
	must(t, submit(ctx, writer, "unlisted", "r"))
	must(t, submit(ctx, writer, "watched", "r"))
	await(t, watched)
	must(t, submit(ctx, writer, "held", "r"))
	await(t, held)
	if len(unlisted) > 0 {
		t.Fatal("it heard of a thread that it does not watch")
	}

	stop()
	until(t, checkpoint.ErrExists, func() error {
		if value[int](t, writer, `SELECT count(*) FROM deepgraph_watchers`) > 0 {
			return checkpoint.ErrExists
		}
		return nil
	})
}

func TestAReadOnlyWatcherPolls(t *testing.T) {
	t.Parallel()
	url := servicetest.Database(t)
	mustOpen(t, url)
	reader, err := OpenReadOnly(t.Context(), url)
	must(t, err)
	defer func() { must(t, reader.Close()) }()
	reader.signals.interval = time.Hour
	changes := reader.Watch(t.Context(), "t")
	await(t, changes)
	await(t, changes)
}
