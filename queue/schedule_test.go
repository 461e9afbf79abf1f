package queue_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/bolttest"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

// hourly returns the schedule "job". A fake clock starts at midnight UTC on 1 January 2000.
func hourly(what, thread string) queue.Schedule {
	req := queue.Request{Graph: "shop", Input: graph.With(order.Of(what)), Options: graph.Options{Thread: thread}}
	return queue.Schedule{ID: "job", Cron: "0 * * * *", Request: req}
}

func passTime(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *shop) setSchedule(schedule queue.Schedule) queue.Schedule {
	s.t.Helper()
	stored, err := s.SetSchedule(s.t.Context(), schedule)
	noError(s.t, err)
	return stored
}

func (s *shop) job() queue.Schedule {
	s.t.Helper()
	stored, err := s.Schedule(s.t.Context(), "job")
	noError(s.t, err)
	return stored
}

// wantFired takes the times in the ids of the runs of "job", oldest first, without a prefix that they share.
func (s *shop) wantFired(prefix, want string) {
	s.t.Helper()
	var times []string
	for run, err := range s.Runs(s.t.Context(), queue.Query{}) {
		noError(s.t, err)
		if strings.HasPrefix(run.ID, "job-") {
			times = append(times, strings.TrimSuffix(strings.TrimPrefix(run.ID, "job-"+prefix), "Z"))
		}
	}
	slices.Reverse(times)
	equal(s.t, strings.Join(times, " "), want)
}

const firstDay = "20000101T"

func TestScheduleKeepsWhatItsRunsAreGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tenant := graph.Context[string]()
		g := oneNode(t, graph.Config{Checkpointer: new(checkpoint.Memory)}, func(ctx context.Context, t *graph.Task) error {
			name, err := tenant.From(ctx)
			trail.Append(t, t.Principal()+"@"+name)
			return err
		}, trail, state.Messages)
		s := openFor(t, g, queue.Config{})
		job := hourly("", "t")
		job.Request.Input = graph.With(state.Messages.Of(model.User("report")))
		job.Request.Options = graph.Options{Thread: "t", Principal: "ann", Context: tenant.Of("acme"), StepLimit: 7}
		equal(t, s.setSchedule(job).Next, time.Now().UTC().Add(time.Hour))

		passTime(time.Hour)
		_, err := s.UpdateSchedule(t.Context(), "job", func(s *queue.Schedule) error {
			s.Cron = "30 * * * *"
			return nil
		})
		noError(t, err)
		passTime(time.Hour)
		s.wantFired(firstDay, "0100 0130")
		wantTrail(t, s.state(), "ann@acme ann@acme")
		equal(t, len(state.Messages.Get(s.state())), 2)
		equal(t, s.state().Run.StepLimit, 7)
		equal(t, s.job().Last.Status, queue.Done)
	})
}

func TestScheduleAcrossChangesOfTheClocks(t *testing.T) {
	for _, c := range []struct{ name, cron, zone, from, want string }{
		{"skipped", "30 2 * * *", "America/New_York", "2026-03-08", "0700"},
		{"before the skip", "30 1 * * *", "America/New_York", "2026-03-08", "0630"},
		{"repeated", "30 1 * * *", "America/New_York", "2026-11-01", "0530"},
		{"after the repeat", "30 2 * * *", "America/New_York", "2026-11-01", "0730"},
		{"hourly", "0 * * * *", "America/New_York", "2026-11-01", "0100 0200 0300 0400 0500 0600 0700 0800"},
		{"no midnight", "0 1 4 11 *", "America/Sao_Paulo", "2018-11-04", "0300"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				from, err := time.Parse(time.DateOnly, c.from)
				noError(t, err)
				passTime(time.Until(from))
				s := openShop(t, new(checkpoint.Memory), queue.Config{})
				job := hourly("go", "")
				job.Cron = c.cron
				job.Zone = c.zone
				s.setSchedule(job)
				passTime(8 * time.Hour)
				s.wantFired(from.Format("20060102T"), c.want)
			})
		})
	}
}

// An anyWorker has a thread executed by the queue that was told of it.
type anyWorker struct{ queue atomic.Pointer[shop] }

func (w *anyWorker) Revive(ctx context.Context, thread string) error { return w.Wake(ctx, thread) }

func (w *anyWorker) Wake(_ context.Context, thread string) error {
	if s := w.queue.Load(); s != nil {
		go func() { _ = s.Execute(context.Background(), thread, checkpoint.Token{}) }()
	}
	return nil
}

func TestThreeQueuesMakeUpOneFiring(t *testing.T) {
	for _, thread := range []string{"", "t"} {
		inShop(t, func(t *testing.T, s *shop) {
			job := hourly("go", thread)
			job.Cron = "* * * * *"
			s.setSchedule(job)
			s.kill()
			passTime(24*time.Hour + time.Second)
			for i := range 3 {
				worker := new(anyWorker)
				sweep := time.Duration(i+1) * time.Second // Queues that differ in this do not take turns.
				worker.queue.Store(openShop(t, s.db, queue.Config{Executor: worker, Sweep: sweep}))
			}
			passTime(30 * time.Second)
			s.wantFired("20000102T", "0000")
			passTime(2 * time.Minute)
			s.wantFired("20000102T", "0000 0001 0002")
			equal(t, s.job().Skipped, nil)
		})
	}
}

func TestScheduleSurvivesInAFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reopen := bolttest.Reopener(t)
		s := openShop(t, reopen(), queue.Config{})
		s.setSchedule(hourly("go", "t"))
		passTime(90 * time.Minute)
		s.kill()
		passTime(3 * time.Hour)
		s = openShop(t, reopen(), queue.Config{})
		passTime(time.Hour)
		s.wantFired(firstDay, "0100 0400 0500")
		noError(t, graph.Archive{Saver: s.db}.Delete(t.Context(), "t"))
		_, err := s.Schedule(t.Context(), "job")
		wantError(t, err, checkpoint.ErrNotFound)
	})
}

// A dyingInbox refuses every change to an inbox after the given number.
type dyingInbox struct {
	*checkpoint.Memory
	left atomic.Int32
}

func (d *dyingInbox) AmendInbox(ctx context.Context, thread string, keys []string, plan func(checkpoint.Agenda, checkpoint.Inbox) (checkpoint.Amendment, error)) error {
	if d.left.Add(-1) < 0 {
		return checkpoint.ErrUnavailable
	}
	return d.Memory.AmendInbox(ctx, thread, keys, plan)
}

func TestScheduleFiresOnceWhereverItIsKilled(t *testing.T) {
	for writes := range int32(4) {
		for _, thread := range []string{"", "t"} {
			synctest.Test(t, func(t *testing.T) {
				db := &dyingInbox{Memory: new(checkpoint.Memory)}
				db.left.Store(10)
				first := openShop(t, db, queue.Config{})
				job := hourly("go", thread)
				job.Request.Temporary = thread == ""
				first.setSchedule(job)
				db.left.Store(writes)
				passTime(time.Hour + 30*time.Minute) // That is long enough for a temporary thread to go.
				first.kill()

				second := openShop(t, db.Memory, queue.Config{})
				passTime(20 * time.Minute)
				equal(t, slices.Concat(first.ran, second.ran), []string{"first:go", "second:go"})
				equal(t, second.job().Last.Status, queue.Done)
				equal(t, second.job().Err, nil)
			})
		}
	}
}

func TestScheduleSkipsOverlaps(t *testing.T) {
	for _, thread := range []string{"", "t"} {
		for what, why := range map[string]string{"hold": "has yet to end", "ask": "waits for an answer"} {
			inShop(t, func(t *testing.T, s *shop) {
				job := hourly(what, thread)
				job.Request.Temporary = thread == ""
				s.setSchedule(job)
				passTime(3 * time.Hour)
				s.wantFired(firstDay, "0100")
				job = s.job()
				equal(t, job.Skipped.Time, time.Now().UTC())
				equal(t, job.Skipped.Thread, job.Last.Thread)
				wantError(t, job.Skipped.Err, queue.ErrBusy)
				equal(t, strings.Contains(job.Skipped.Err.Error(), why), true)

				close(s.release)
				if what == "ask" {
					at := graph.Options{Thread: job.Last.Thread}
					snap, err := s.graph.State(t.Context(), at)
					noError(t, err)
					s.submit(queue.Request{Graph: "shop", Input: graph.Resume(query.Answer(snap.Interrupts[0].ID, "yes")), Options: at})
				}
				passTime(30 * time.Minute)
				equal(t, s.job().Last.Status, queue.Done)
				_, err := s.db.Thread(t.Context(), job.Last.Thread)
				equal(t, errors.Is(err, checkpoint.ErrNotFound), job.Request.Temporary)
				passTime(30 * time.Minute)
				equal(t, s.job().Last.Time, time.Now().UTC())
				equal(t, s.job().Skipped, nil)
			})
		}
	}
}

func TestScheduleSkipsWhileItsRunSleeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := oneNode(t, graph.Config{Checkpointer: new(checkpoint.Memory)}, func(ctx context.Context, _ *graph.Task) error {
			return graph.Sleep(ctx, "nap", 90*time.Minute)
		}, order)
		s := openFor(t, g, queue.Config{})
		s.setSchedule(hourly("go", ""))
		passTime(5 * time.Hour)
		s.wantFired(firstDay, "0100 0300 0500")
	})
}

func TestFailedFiringBlocksNoOther(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.setSchedule(hourly("flaky", "t"))
		s.setTrouble(errBoom)
		passTime(time.Hour)
		wantError(t, s.job().Last.Err, errBoom)
		s.setTrouble(nil)
		passTime(time.Hour)
		s.wantRuns("failed done")
	})
}

func TestFiringKeepsAQuestionBesideAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := graph.New("g", order)
		b.Node("ask", func(_ context.Context, t *graph.Task) error {
			_, err := query.Ask(t, "sure?")
			return err
		})
		b.Node("fail", func(context.Context, *graph.Task) error {
			time.Sleep(time.Second)
			return errBoom
		})
		b.Edge(graph.Start, "ask")
		b.Edge(graph.Start, "fail")
		g, err := b.Compile(graph.Config{Checkpointer: new(checkpoint.Memory)})
		noError(t, err)
		s := openFor(t, g, queue.Config{})
		s.setSchedule(hourly("go", "t"))
		passTime(3 * time.Hour)
		s.wantFired(firstDay, "0100")
		equal(t, len(s.state().Interrupts), 1)
	})
}

func TestScheduleGoesWithItsThread(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.setSchedule(hourly("go", "t"))
		noError(t, graph.Archive{Saver: s.db}.Delete(t.Context(), "t"))
		s.submit(request("another")) // A new thread of that name does not bring it back.
		passTime(2 * time.Hour)
		s.wantFired(firstDay, "")
		for m, err := range s.db.(checkpoint.InboxSaver).Messages(t.Context(), checkpoint.ScheduleInbox, "") {
			noError(t, err)
			t.Fatalf("%s is still stored", m.Key)
		}
	})
}

func TestScheduleWaitsForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t, new(checkpoint.Memory), queue.Config{Limit: 1})
		s.submit(request("hold"))
		s.setSchedule(hourly("go", ""))
		passTime(150 * time.Minute)
		wantError(t, s.job().Err, queue.ErrFull)
		close(s.release)
		passTime(time.Minute)
		s.wantFired(firstDay, "0200")
		equal(t, s.job().Err, nil)
	})
}

func TestScheduleWaitsForItsGraph(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.setSchedule(hourly("go", ""))
		s.kill()
		db := &dyingInbox{Memory: s.db.(*checkpoint.Memory)}
		db.left.Store(1000)
		g := oneNode(t, graph.Config{Checkpointer: db}, func(context.Context, *graph.Task) error { return nil })
		other, err := queue.New(queue.Config{Graphs: map[string]*graph.Graph{"other": g}, Logger: quiet})
		noError(t, err)
		_, err = other.SetSchedule(t.Context(), queue.Schedule{ID: "other", Cron: "30 1 * * *", Request: queue.Request{Graph: "other"}})
		noError(t, err)
		passTime(90 * time.Minute)
		noError(t, other.Shutdown(t.Context()))

		if writes := 1000 - db.left.Load(); writes > 50 {
			t.Fatalf("half an hour of tries took %d writes", writes)
		}
		wantError(t, s.job().Err, checkpoint.ErrNotFound)
		_, err = s.Run(t.Context(), "other-20000101T0130Z", "other-20000101T0130Z")
		noError(t, err)
		s = openShop(t, s.db, queue.Config{})
		passTime(time.Minute)
		s.wantFired(firstDay, "0100")
	})
}

func TestScheduleThatIsDisabledOrOver(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		job := hourly("go", "")
		job.Disabled = true
		job.Until = time.Now().Add(4 * time.Hour)
		equal(t, s.setSchedule(job).Next, time.Time{})
		passTime(150 * time.Minute)
		job.Disabled = false
		s.setSchedule(job)
		passTime(4 * time.Hour)
		s.wantFired(firstDay, "0300 0400")
		equal(t, s.job().Next, time.Time{})

		job.Until = time.Time{}
		s.setSchedule(job)
		passTime(time.Hour)
		noError(t, s.DeleteSchedule(t.Context(), "job"))
		wantError(t, s.DeleteSchedule(t.Context(), "job"), checkpoint.ErrNotFound)
		passTime(time.Hour)
		s.wantFired(firstDay, "0300 0400 0700")
	})
}

func TestScheduleAfterTheClockStepsBack(t *testing.T) {
	var stored checkpoint.Message
	inShop(t, func(t *testing.T, s *shop) {
		s.setSchedule(hourly("go", ""))
		passTime(2 * time.Hour)
		var err error
		stored, err = s.db.(checkpoint.InboxSaver).Message(t.Context(), checkpoint.ScheduleInbox, "schedule/job")
		noError(t, err)
	})
	for _, cron := range []string{"0 * * * *", "0 */1 * * *"} {
		inShop(t, func(t *testing.T, s *shop) { // It is midnight again, and the runs are gone.
			postSchedule(t, s.db.(checkpoint.InboxSaver), stored)
			job := hourly("go", "")
			job.Cron = cron
			s.setSchedule(job)
			passTime(3 * time.Hour)
			s.wantFired(firstDay, "0300")
		})
	}
}

func TestTemporaryFiringOutlivesItsAnswer(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		job := hourly("ask", "")
		job.Request.Temporary = true
		s.setSchedule(job)
		passTime(90 * time.Minute)
		at := graph.Options{Thread: s.job().Last.Thread}
		snap, err := s.graph.State(t.Context(), at)
		noError(t, err)
		run := s.submit(queue.Request{Graph: "shop", Input: graph.Resume(query.Answer(snap.Interrupts[0].ID, "yes")), Options: at})
		passTime(10 * time.Minute)
		s.wait(run, nil)
	})
}

func TestScheduleOutlivesARollback(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.setSchedule(hourly("hold", "t"))
		passTime(time.Hour)
		noError(t, s.Rollback(t.Context(), "t", s.job().Last.Run))
		passTime(time.Hour)
		s.wantFired(firstDay, "0200")
	})
}

// A spoiltHead cannot read the head of the first firing's thread while spoilt is set.
type spoiltHead struct {
	checkpoint.Memory
	spoilt atomic.Bool
}

func (d *spoiltHead) Thread(ctx context.Context, id string) (checkpoint.Thread, error) {
	if d.spoilt.Load() && id == "job-20000101T0100Z" {
		return checkpoint.Thread{}, checkpoint.ErrCorrupt
	}
	return d.Memory.Thread(ctx, id)
}

func TestDamagedFiringBlocksNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := new(spoiltHead)
		s := openShop(t, db, queue.Config{})
		s.setSchedule(hourly("go", ""))
		passTime(time.Hour)
		db.spoilt.Store(true)
		passTime(time.Hour)
		s.wantFired(firstDay, "0100 0200")
	})
}

func postSchedule(t *testing.T, db checkpoint.InboxSaver, m checkpoint.Message) {
	t.Helper()
	noError(t, db.AmendInbox(t.Context(), checkpoint.ScheduleInbox, nil, func(checkpoint.Agenda, checkpoint.Inbox) (checkpoint.Amendment, error) {
		return checkpoint.Amendment{Batch: checkpoint.Batch{Post: []checkpoint.Message{m}}}, nil
	}))
}

func TestDamagedScheduleHoldsUpNoOther(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		postSchedule(t, s.db.(checkpoint.InboxSaver), checkpoint.Message{Key: "schedule/bad", Due: time.Now(), Data: []byte("{")})
		s.setSchedule(hourly("go", ""))
		passTime(time.Hour)
		s.wantFired(firstDay, "0100")
		_, err := s.Schedule(t.Context(), "bad")
		wantError(t, err, checkpoint.ErrCorrupt)
		noError(t, s.DeleteSchedule(t.Context(), "bad"))
		_, err = s.Schedule(t.Context(), "bad")
		wantError(t, err, checkpoint.ErrNotFound)
	})
}

func TestDeclaredSchedules(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		byHand := hourly("hand", "")
		byHand.ID = "hand"
		byHand.Disabled = true
		s.setSchedule(byHand)
		restart := func(down time.Duration, declared []queue.Schedule) {
			s.kill()
			passTime(down)
			s = openShop(t, s.db, queue.Config{Schedules: declared})
			synctest.Wait()
		}

		restart(0, []queue.Schedule{hourly("old", "t")})
		restart(time.Minute, []queue.Schedule{hourly("old", "t")})
		s.wantFired(firstDay, "")
		restart(time.Hour, []queue.Schedule{hourly("new", "t")})
		s.wantRan("first:new second:new")
		restart(time.Minute, nil)
		s.wantFired(firstDay, "0100")
		noError(t, graph.Archive{Saver: s.db}.Delete(t.Context(), "t"))
		passTime(time.Hour)
		s.wantFired(firstDay, "0200")

		restart(time.Hour, []queue.Schedule{})
		s.wantFired(firstDay, "0200")
		var ids []string
		for schedule, err := range s.Schedules(t.Context()) {
			noError(t, err)
			ids = append(ids, schedule.ID)
		}
		equal(t, ids, []string{"hand"})
		_, err := queue.New(queue.Config{Graphs: s.Graphs(), Schedules: []queue.Schedule{byHand}})
		wantError(t, err, checkpoint.ErrExists)
	})
}

func TestUpdatesOfAScheduleAreNotLost(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.setSchedule(hourly("go", "t"))
		var updates sync.WaitGroup
		for range 10 {
			updates.Go(func() {
				_, err := s.UpdateSchedule(t.Context(), "job", func(s *queue.Schedule) error {
					time.Sleep(time.Millisecond)
					s.Request.Options.StepLimit++
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		updates.Wait()
		equal(t, s.job().Request.Options.StepLimit, 10)
	})
}

func TestBadSchedulesAreRefused(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		for want, spoil := range map[string]func(*queue.Schedule){
			"never comes":       func(s *queue.Schedule) { s.Cron = "0 0 30 2 *" },
			"Mars/Olympus":      func(s *queue.Schedule) { s.Zone = "Mars/Olympus" },
			`graph "shoe"`:      func(s *queue.Schedule) { s.Request.Graph = "shoe" },
			"stranger":          func(s *queue.Schedule) { s.Request.Input = graph.With(state.Value[int]("stranger").Of(1)) },
			"new input":         func(s *queue.Schedule) { s.Request.Input = graph.Resume() },
			"IfBusy":            func(s *queue.Schedule) { s.Request.IfBusy = queue.Interrupt },
			"Temporary":         func(s *queue.Schedule) { s.Request.Temporary = true },
			"negative":          func(s *queue.Schedule) { s.Request.Options.StepLimit = -1 },
			"1 MiB":             func(s *queue.Schedule) { s.Request.Input = graph.With(order.Of(strings.Repeat("x", 1<<20))) },
			"200 bytes":         func(s *queue.Schedule) { s.ID = strings.Repeat("x", 201) },
			"before its first":  func(s *queue.Schedule) { s.Until = time.Now() },
			`thread "t": not f`: func(s *queue.Schedule) { s.Request.MustExist = true },
		} {
			job := hourly("go", "t")
			spoil(&job)
			_, err := s.SetSchedule(t.Context(), job)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got error %v, want one with %q", err, want)
			}
		}
		_, err := s.db.Thread(t.Context(), "t")
		wantError(t, err, checkpoint.ErrNotFound)

		plain := openShop(t, &struct{ checkpoint.RunSaver }{s.db}, queue.Config{})
		_, err = plain.SetSchedule(t.Context(), hourly("go", ""))
		wantError(t, err, graph.ErrNoInbox)
	})
}
