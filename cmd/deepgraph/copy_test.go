package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

type copyReport struct {
	Copied, Present []string
	Skipped         []struct{ Thread, Error string }
	Messages        int
	Error           string
}

func (p *project) copy(status int, from, to string, threads ...string) copyReport {
	p.t.Helper()
	return decode[copyReport](p.run(status, append([]string{"copy", "--json", "--db", from, "--to", to}, threads...)...))
}

// withSaver opens a URL, or a file of the project, for the length of fn.
func (p *project) withSaver(db string, fn func(checkpoint.RunSaver)) {
	p.t.Helper()
	var s interface {
		checkpoint.RunSaver
		Close() error
	}
	var err error
	if strings.Contains(db, "://") {
		s, err = postgres.Open(p.t.Context(), db)
	} else {
		s, err = bolt.Open(p.path(db))
	}
	must(p.t, err)
	defer func() { must(p.t, s.Close()) }()
	fn(s)
}

func (p *project) amend(db, thread string, amendments ...checkpoint.Amendment) {
	p.t.Helper()
	p.withSaver(db, func(s checkpoint.RunSaver) {
		for _, a := range amendments {
			must(p.t, s.Amend(p.t.Context(), thread, nil, func(checkpoint.Agenda) (checkpoint.Amendment, error) { return a, nil }))
		}
	})
}

// contents returns all that a database holds, a line for each item.
func (p *project) contents(db string) (lines []string) {
	p.t.Helper()
	ctx := p.t.Context()
	p.withSaver(db, func(s checkpoint.RunSaver) {
		for head, err := range s.Threads(ctx, checkpoint.Query{}) {
			must(p.t, err)
			lines = append(lines, fmt.Sprintf("%+v", head))
			logs, err := s.Logs(ctx, head.ID)
			must(p.t, err)
			for _, log := range logs {
				for r, err := range s.Read(ctx, head.ID, log, 0) {
					must(p.t, err)
					lines = append(lines, fmt.Sprintf("%q %d %q", r.Log, r.Seq, r.Data))
				}
			}
			for r, err := range s.Runs(ctx, checkpoint.RunQuery{Thread: head.ID}) {
				must(p.t, err)
				lines = append(lines, fmt.Sprintf("run %q %d %t %q", r.ID, r.Stage, r.Parked, r.Data))
			}
			lines = append(lines, p.inbox(s, head.ID)...)
		}
	})
	return lines
}

// inbox returns a line for each message of a thread.
func (p *project) inbox(s checkpoint.RunSaver, thread string) (lines []string) {
	p.t.Helper()
	for m, err := range s.(checkpoint.InboxSaver).Messages(p.t.Context(), thread, "") {
		must(p.t, err)
		lines = append(lines, fmt.Sprintf("message %+v", m))
	}
	return lines
}

var friday = time.Date(2030, 1, 4, 0, 0, 0, 1000, time.UTC)

func posting(messages ...checkpoint.Message) checkpoint.Amendment {
	return checkpoint.Amendment{Batch: checkpoint.Batch{Post: messages}}
}

// queued is a thread with an inbox and runs at each stage, whose Seq is above all its records.
var queued = []checkpoint.Amendment{
	{Batch: checkpoint.Batch{
		Append:   []checkpoint.Record{{Log: "run-z", Seq: 1, Data: []byte("\x00\xff")}, {Log: "run-z", Seq: 90}},
		Metadata: map[string]string{"team": "é\x00", checkpoint.OwnerKey: "ana"}, Data: []byte("{}"), Time: time.Date(2020, 1, 2, 3, 4, 5, 6000, time.UTC),
		Status: checkpoint.Paused, Asleep: true,
	}},
	{Batch: checkpoint.Batch{Truncate: map[string]uint64{"run-z": 2}}, Put: []checkpoint.Run{
		{ID: "y", Stage: checkpoint.Closed}, {ID: "b", Stage: checkpoint.Ended},
		{ID: "z", Stage: checkpoint.Open, Data: []byte("first")}, {ID: "a", Stage: checkpoint.Open, Data: []byte("second")},
		{ID: "asleep", Stage: checkpoint.Open, Parked: true},
	}},
	posting(checkpoint.Message{Key: "tombstone"}, checkpoint.Message{Key: "k", To: "task", Sent: friday, Due: friday, Data: []byte("\x00")}),
}

// onBothDatabases runs a test with the name of a new file, and with the URL of a new database.
func onBothDatabases(t *testing.T, test func(t *testing.T, db string)) {
	t.Run("file", func(t *testing.T) { test(t, "other.db") })
	t.Run("postgres", func(t *testing.T) { test(t, servicetest.Database(t)) })
}

// schedules returns the data of the schedules that a database holds, whatever their threads.
func (p *project) schedules(db string) (stored []string) {
	p.t.Helper()
	p.withSaver(db, func(s checkpoint.RunSaver) {
		for m, err := range s.(checkpoint.InboxSaver).Messages(p.t.Context(), checkpoint.ScheduleInbox, "") {
			must(p.t, err)
			stored = append(stored, string(m.Data))
		}
	})
	return stored
}

// scheduledThreads returns a project whose threads t and u each have a schedule.
func scheduledThreads(t *testing.T) *project {
	p, _ := backgroundProject(t)
	s := p.serve()
	for _, id := range []string{"t", "u"} {
		s.text("POST /threads", `{"thread_id":"`+id+`"}`)
		s.text("POST /threads/"+id+"/runs/crons", `{"assistant_id":"agent","schedule":"@yearly","input":{"messages":["words for `+id+`"]}}`)
	}
	s.kill()
	return p
}

func TestCopyBringsTheSchedulesOfANamedThread(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, there string) {
		p := scheduledThreads(t)
		equal(t, "report", p.copy(0, "deepgraph.db", there, "t"), copyReport{Copied: []string{"t"}, Messages: 1})
		equal(t, "the second report", p.copy(0, "deepgraph.db", there, "t"), copyReport{Present: []string{"t"}})
		contains(t, p.serve("--db", there).text("POST /runs/crons/search", "{}"), "words for t")
	})
}

func TestPruneDeletesTheSchedulesOfAThread(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, db string) {
		p := scheduledThreads(t)
		p.copy(0, "deepgraph.db", db)
		p.run(2, "prune", "--db", db, "--delete", "t")
		equal(t, "schedules after a refusal", len(p.schedules(db)), 2)
		p.run(0, "prune", "--db", db, "--delete", "--abandon", "t")
		left := p.schedules(db)
		equal(t, "schedules", len(left), 1)
		contains(t, left[0], "words for u")
	})
}

func TestCopyThereAndBack(t *testing.T) {
	for name, other := range map[string]func(testing.TB) string{
		"file":     func(testing.TB) string { return "other.db" },
		"postgres": servicetest.Database,
	} {
		t.Run(name, func(t *testing.T) {
			there := other(t)
			p, shop, pending := pausedRefunds(t, "1 2 3")
			p.result(3, "resume", "t", "--approve", pending[0].ID)
			p.amend("deepgraph.db", "queued", queued...)
			original, file := p.contents("deepgraph.db"), p.read("deepgraph.db")
			contains(t, strings.Join(original, "\n"), `"effect-`, "Seq:90")

			equal(t, "report", p.copy(0, "deepgraph.db", there), copyReport{Copied: []string{"queued", "t"}})
			equal(t, "the copy", p.contents(there), original)
			equal(t, "report of a second copy", p.copy(0, "deepgraph.db", there), copyReport{Present: []string{"queued", "t"}})
			if p.read("deepgraph.db") != file {
				t.Error("the source changed")
			}

			r := p.result(3, "resume", "t", "--db", there, "--approve", pending[1].ID)
			equal(t, "still waiting", r.Approvals, pending[2:])
			advanced := p.contents(there)
			report := p.copy(1, "deepgraph.db", there)
			contains(t, fmt.Sprint(report.Skipped), `different thread "t"`)
			equal(t, "present", report.Present, []string{"queued"})

			p.run(0, "copy", "--db", there, "--to", "back.db").prints("Copied 2 threads to back.db.")
			equal(t, "the source", p.contents(there), advanced)
			equal(t, "the copy of the copy", p.contents("back.db"), advanced)
			r = p.result(0, "resume", "t", "--db", "back.db", "--approve", pending[2].ID)
			equal(t, "refunds", shop.refunds(), []int{1, 2, 3})
			equal(t, "model calls across three databases", r.Usage.Calls, 8)
		})
	}
}

func TestCopyInboxesWithoutAThread(t *testing.T) {
	for name, other := range map[string]func(testing.TB) string{
		"file":     func(testing.TB) string { return "other.db" },
		"postgres": servicetest.Database,
	} {
		t.Run(name, func(t *testing.T) {
			const schedules = "\x00schedules"
			there := other(t)
			p := newProject(t)
			inboxes := func(db string) (lines []string) {
				p.withSaver(db, func(s checkpoint.RunSaver) { lines = append(p.inbox(s, schedules), p.inbox(s, "later")...) })
				return lines
			}
			var many []checkpoint.Message
			for i := range 1200 {
				many = append(many, checkpoint.Message{Key: fmt.Sprint(i), Data: []byte("paused, so not due")})
			}
			p.amend("deepgraph.db", schedules, posting(many...))
			p.amend("deepgraph.db", "later", posting(checkpoint.Message{Key: "start", Due: friday}, checkpoint.Message{Key: "tombstone"}))
			p.amend("deepgraph.db", "queued", queued...)

			equal(t, "report of one thread", p.copy(0, "deepgraph.db", there, "queued"), copyReport{Copied: []string{"queued"}})
			equal(t, "report", p.copy(0, "deepgraph.db", there), copyReport{Present: []string{"queued"}, Messages: 1202})
			equal(t, "the copy", inboxes(there), inboxes("deepgraph.db"))
			equal(t, "report of a second copy", p.copy(0, "deepgraph.db", there), copyReport{Present: []string{"queued"}})
			p.run(0, "copy", "--db", there, "--to", "back.db").prints("Also copied 1202 messages")
			equal(t, "the copy of the copy", inboxes("back.db"), inboxes("deepgraph.db"))

			// At the target a schedule changes, and a thread starts. Neither is undone.
			p.amend(there, schedules, posting(checkpoint.Message{Key: "7", Due: friday}))
			p.amend(there, "later", checkpoint.Amendment{Batch: checkpoint.Batch{Status: checkpoint.Done, Drop: []string{"start"}}})
			advanced := inboxes(there)
			contains(t, fmt.Sprint(p.copy(1, "deepgraph.db", there).Skipped), `different message "7"`, `different thread "later"`)
			equal(t, "the target", inboxes(there), advanced)
		})
	}
}

func TestCopyReplacesNoMessage(t *testing.T) {
	p := newProject(t)
	p.amend("deepgraph.db", "queued", queued...)
	p.amend("other.db", "queued", posting(checkpoint.Message{Key: "k", Data: []byte("sent early")}))
	contains(t, fmt.Sprint(p.copy(1, "deepgraph.db", "other.db").Skipped), `different message "k"`)
	equal(t, "the target's threads", len(p.contents("other.db")), 0)
}

// idle is an executor that leaves runs in the queue.
type idle struct{}

func (idle) Wake(context.Context, string) error   { return nil }
func (idle) Revive(context.Context, string) error { return nil }

func TestCopiedRunsExecuteInOrder(t *testing.T) {
	server, ctx := servicetest.Database(t), t.Context()
	p := newProject(t)
	word, text := state.Value[string]("word"), state.Value[string]("text")
	withQueue := func(db string, executor queue.Executor, fn func(*queue.Queue)) {
		p.withSaver(db, func(s checkpoint.RunSaver) {
			b := graph.New("join", word, text)
			b.Node("add", func(_ context.Context, task *graph.Task) error {
				text.Set(task, text.Get(task)+word.Get(task))
				return nil
			})
			b.Edge(graph.Start, "add")
			g, err := b.Compile(graph.Config{Checkpointer: s})
			must(t, err)
			q, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"join": g}, Executor: executor})
			must(t, err)
			defer func() { must(t, q.Shutdown(ctx)) }()
			fn(q)
		})
	}
	withQueue("deepgraph.db", idle{}, func(q *queue.Queue) {
		for _, id := range []string{"b", "c", "a"} {
			_, err := q.Submit(ctx, queue.Request{Graph: "join", ID: id, Input: graph.With(word.Of(id)), Options: graph.Options{Thread: "t"}})
			must(t, err)
		}
	})
	p.copy(0, "deepgraph.db", server)
	withQueue(server, nil, func(q *queue.Queue) {
		snap, err := q.Wait(ctx, "t", "a")
		must(t, err)
		equal(t, "text", text.Get(snap), "bca")
	})
}

func TestPruneOnPostgresSparesThreadsInUse(t *testing.T) {
	server := servicetest.Database(t)
	p := newProject(t)
	finished := checkpoint.Amendment{Batch: checkpoint.Batch{Status: checkpoint.Done}}
	p.amend(server, "queued", queued[0], queued[1], finished)
	p.amend(server, "timed", queued[0], queued[2], finished)
	p.amend(server, "held", queued[0], finished)
	p.amend(server, "finished", queued[0], finished)
	p.withSaver(server, func(s checkpoint.RunSaver) {
		_, err := s.Claim(t.Context(), "held", checkpoint.Token{})
		must(t, err)
		p.run(0, "prune", "--all", "--delete", "--db", server).prints("Deleted 1 thread.\n  finished\n")
		p.run(1, "prune", "held", "--delete", "--abandon", "--db", server).logs("another run holds")
	})
	p.run(2, "prune", "timed", "--delete", "--db", server).logs("yet to be read", "--abandon")
	p.run(1, "prune", "queued", "--delete", "--db", server).logs("queued run", "--abandon")
	p.run(0, "prune", "queued", "--delete", "--abandon", "--db", server).prints("Deleted 1 thread")
}

func TestCopyRefusals(t *testing.T) {
	p := newProject(t)
	p.run(2, "copy", "--to", "new.db").logs("no database")
	p.amend("deepgraph.db", "a", queued...)
	p.amend("deepgraph.db", "b", queued...)
	p.run(2, "copy").logs("needs --to")
	p.run(2, "copy", "--to", "./deepgraph.db").logs("same database")
	p.run(2, "copy", "--to", "new.db", "a", "missing").logs(`no thread "missing"`)
	equal(t, "a target was made", p.exists("new.db"), false)
	p.write("notes.txt", "not a database")
	p.run(1, "copy", "--to", "notes.txt")
	equal(t, "the other file", p.read("notes.txt"), "not a database")

	equal(t, "report", p.copy(0, "deepgraph.db", "new.db", "b", "b"), copyReport{Copied: []string{"b"}})
}

func TestCopyGoesPastDamageInAFile(t *testing.T) {
	p := newProject(t)
	for _, id := range []string{"a", "b", "c"} {
		p.amend("deepgraph.db", id, checkpoint.Amendment{Batch: checkpoint.Batch{
			Append: []checkpoint.Record{{Log: "x", Seq: 1, Data: []byte("the data of " + id)}, {Log: "x", Seq: 2}},
		}})
	}
	p.write("deepgraph.db", strings.ReplaceAll(p.read("deepgraph.db"), "the data of b", "the date of b"))
	report := p.copy(1, "deepgraph.db", "new.db")
	equal(t, "copied", report.Copied, []string{"a", "c"})
	contains(t, fmt.Sprint(report.Skipped), `thread "b"`, "damaged")
	p.run(2, "show", "b", "--db", "new.db").logs("no thread")
}

func TestCopyGoesPastTroubleOnAServer(t *testing.T) {
	server := servicetest.Database(t)
	p, _, _ := pausedRefunds(t, "1")
	p.copy(0, "deepgraph.db", server)
	for _, id := range []string{"busy", "headless", "sound"} {
		p.amend(server, id, queued...)
	}
	servicetest.Exec(t, server, `UPDATE deepgraph_threads SET metadata = '[]' WHERE id = 'headless';
		UPDATE deepgraph_records SET data = data || 'x' WHERE thread = 't'`)
	p.withSaver(server, func(s checkpoint.RunSaver) {
		_, err := s.Claim(t.Context(), "busy", checkpoint.Token{})
		must(t, err)
		report := p.copy(1, server, "new.db")
		equal(t, "copied", report.Copied, []string{"sound"})
		equal(t, "error", report.Error, "3 threads could not be copied")
		for i, want := range [][2]string{{"headless", "damaged"}, {"busy", "another run holds"}, {"t", "damaged"}} {
			equal(t, "skipped", report.Skipped[i].Thread, want[0])
			contains(t, report.Skipped[i].Error, want[1])
		}
	})
	// Reading is all that the source has to allow.
	equal(t, "copied", p.copy(0, server+"&default_transaction_read_only=on", "new.db", "busy").Copied, []string{"busy"})
}

func TestCopyKilledInsideAThread(t *testing.T) {
	server, ctx := servicetest.Database(t), t.Context()
	p := newProject(t)
	for _, id := range []string{"a", "b", "c"} {
		p.amend("deepgraph.db", id, queued...)
	}
	p.withSaver(server, func(checkpoint.RunSaver) {})
	conn, err := pgx.Connect(ctx, server)
	must(t, err)
	defer func() { _ = conn.Close(ctx) }()

	// The last run of b waits for our lock, and then fails its transaction.
	_, err = conn.Exec(ctx, `SELECT pg_advisory_lock(1, 1);
		CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock(1, 1); RAISE 'cut'; END $$;
		CREATE TRIGGER stall BEFORE INSERT ON deepgraph_runs FOR EACH ROW WHEN (NEW.thread = 'b' AND NEW.id = 'a') EXECUTE FUNCTION stall()`)
	must(t, err)
	waitFor := func(condition string) {
		t.Helper()
		for met, limit := false, time.Now().Add(patience); !met; <-time.After(10 * time.Millisecond) {
			must(t, conn.QueryRow(ctx, `SELECT `+condition).Scan(&met))
			if time.Now().After(limit) {
				t.Fatalf("never met: %s", condition)
			}
		}
	}
	const theirs = `EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'deepgraph'`
	copying := p.start("copy", "--to", server)
	waitFor(theirs + ` AND wait_event = 'advisory')`)
	copying.kill()
	_, err = conn.Exec(ctx, `SELECT pg_advisory_unlock_all(); DROP TRIGGER stall ON deepgraph_runs`)
	must(t, err)
	waitFor(`NOT ` + theirs + `)`)

	equal(t, "report", p.copy(0, "deepgraph.db", server), copyReport{Copied: []string{"b", "c"}, Present: []string{"a"}})
	equal(t, "the copy", p.contents(server), p.contents("deepgraph.db"))
}

func TestEveryCommandOnPostgres(t *testing.T) {
	server := servicetest.Database(t)
	p := newProject(t)
	p.write("agent.yaml", billingAgent+shopProgram)
	p.model(billing)
	shop := p.shop()
	u, err := url.Parse(server)
	must(t, err)
	password, _ := u.User.Password()
	on := func(db string, status int, args ...string) output {
		t.Helper()
		out := p.run(status, append(args, "--db", db)...)
		if strings.Contains(out.stdout+out.stderr, password) {
			t.Errorf("%q printed the password:\n%s%s", args, out.stdout, out.stderr)
		}
		return out
	}
	for _, command := range [][]string{{"threads"}, {"resume", "t"}, {"prune", "--all"}, {"copy", "--to", "x.db"}, {"threads"}} {
		on(server, 2, command...).logs("no deepgraph tables")
	}

	printed := "--db 'postgres://postgres@" + u.Host + u.Path + "?sslmode=disable'"
	on(server, 3, "run", "--thread", "t", "7").logs(printed)
	on(server+"&pass%77ord="+password, 3, "resume", "t").logs(printed)
	on("postgresql"+strings.TrimPrefix(server, "postgres"), 0, "threads", "--status", "paused").prints("paused")
	on(server, 0, "show", "t").prints("refund")
	on(server, 0, "history", "t")
	on(server, 2, "show", "missing").logs(u.Host + u.Path)
	p.run(0, "__complete", "show", "--db", server, "").prints("t\n")

	approval := p.result(3, "resume", "t", "--db", server).Approvals[0]
	p.withSaver(server, func(s checkpoint.RunSaver) {
		_, err := s.Claim(t.Context(), "t", checkpoint.Token{})
		must(t, err)
		on(server, 1, "resume", "t", "--approve", approval.ID).logs("another run holds")
		on(server, 0, "show", "t")
	})
	p.setenv("PGPASSWORD", password)
	on("postgres://postgres@"+u.Host+u.Path, 0, "resume", "t", "--approve", approval.ID).prints("refunded 7")
	equal(t, "refunds", shop.refunds(), []int{7})
	on(server, 0, "prune", "--all").prints("Pruned 1 thread")
	on(server, 0, "prune", "t", "--delete").prints("Deleted 1 thread")
	equal(t, "what is left", p.contents(server), nil)
	if _, err := os.Stat(p.path("deepgraph.db")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a file was made too (%v)", err)
	}
}

func TestMistypedURLKeepsItsPassword(t *testing.T) {
	p := newProject(t)
	p.amend("deepgraph.db", "a", queued...)
	for _, db := range []string{"postgres:/u:s3cret@127.0.0.1/db", "postgress://u:s3cret@127.0.0.1/db", "host=127.0.0.1 password=s3cret", "postgres://u:a@s3cret@127.0.0.1/db"} {
		for _, args := range [][]string{{"threads", "--db"}, {"copy", "--to"}} {
			if out := p.run(2, slices.Concat(args, []string{db})...).logs("URL is invalid"); strings.Contains(out.stderr, "s3cret") {
				t.Errorf("the password was printed: %s", out.stderr)
			}
		}
	}
}

func TestURLWithoutItsFlagKeepsItsPassword(t *testing.T) {
	p := newProject(t)
	p.amend("deepgraph.db", "a", queued...)
	for _, db := range []string{"postgres://u:s3cret@127.0.0.1/db", `postgresql://127.0.0.1/db?password="s3cret`} {
		for _, args := range [][]string{{}, {"threads"}, {"show"}, {"worker"}, {"copy", "--to", "new.db"}} {
			if out := p.run(2, slices.Concat(args, []string{db})...).logs("goes after --db"); strings.Contains(out.stderr, "s3cret") {
				t.Errorf("the password was printed: %s", out.stderr)
			}
		}
	}
}
