package main

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/state"
)

// This file measures threads that sleep under a queue, on a bbolt file.

var (
	alarm = state.Value[time.Time]("alarm")
	woke  = state.Value[time.Time]("woke")
)

// A dormitory is a queue whose graph has one node. That sleeps until the alarm, if there is one.
type dormitory struct {
	*queue.Queue
	threads int
}

const callers = 64

func openDormitory(db checkpoint.Saver, sweep time.Duration) *dormitory {
	b := graph.New("sleeper", alarm, woke)
	b.Node("sleep", func(ctx context.Context, t *graph.Task) (err error) {
		if until := alarm.Get(t); !until.IsZero() {
			err = graph.SleepUntil(ctx, "alarm", until)
		}
		woke.Set(t, time.Now())
		return err
	})
	b.Edge(graph.Start, "sleep")
	g := must(b.Compile(graph.Config{Checkpointer: db}))
	return &dormitory{Queue: must(queue.New(queue.Config{Graphs: map[string]*graph.Graph{"sleeper": g}, Sweep: sweep}))}
}

func (d *dormitory) close() { check(d.Shutdown(ctx)) }

func (d *dormitory) submit(thread int, until time.Time) {
	opts := graph.Options{Thread: strconv.Itoa(thread)}
	must(d.Submit(ctx, queue.Request{Graph: "sleeper", ID: "run", Input: graph.With(alarm.Of(until)), Options: opts}))
}

func (d *dormitory) wait(thread int, until time.Time) {
	snap := must(d.Wait(ctx, strconv.Itoa(thread), "run"))
	expect("the status", snap.Status, checkpoint.Done)
	expect("whether it woke early", woke.Get(snap).Before(until.Truncate(time.Microsecond)), false)
}

// add returns once n more threads sleep until the given time, and gives the number of the first.
func (d *dormitory) add(n int, until time.Time) (first int) {
	first = d.threads
	d.threads += n
	inParallel(n, callers, func(i int) { d.submit(first+i, until) })
	for must(d.Checkpointer().Backlog(ctx)) > 0 {
		time.Sleep(time.Millisecond)
	}
	expect("whether all slept before they were due", time.Now().Before(until), true)
	return first
}

// plainRate returns how many runs that do not sleep it makes in a second.
func (d *dormitory) plainRate(n int) float64 {
	first := d.threads
	d.threads += n
	elapsed := seconds(func() {
		inParallel(n, callers, func(i int) {
			d.submit(first+i, time.Time{})
			d.wait(first+i, time.Time{})
		})
	})
	return float64(n) / elapsed
}

// timerRate returns how many runs end in a second, of n that are due together. They
// have the given time to go to sleep.
func (d *dormitory) timerRate(n int, ahead time.Duration) float64 {
	due := time.Now().Add(ahead)
	first := d.add(n, due)
	time.Sleep(time.Until(due))
	inParallel(n, callers, func(i int) { d.wait(first+i, due) })
	return float64(n) / time.Since(due).Seconds()
}

// onNewFile calls use with a saver that is removed afterwards.
func onNewFile(use func(*bolt.DB)) {
	path, remove := scratch()
	defer remove()
	db := must(bolt.Open(path))
	defer func() { check(db.Close()) }()
	use(db)
}

const timersTogether = 10_000

func timerRate() []figure {
	var plain float64
	sample := func(measure func(*dormitory) float64) func() float64 {
		return func() (rate float64) {
			onNewFile(func(db *bolt.DB) {
				d := openDormitory(db, 0)
				defer d.close()
				rate = measure(d)
			})
			return rate
		}
	}
	rates := interleave(5,
		sample(func(d *dormitory) float64 {
			plain = d.plainRate(timersTogether)
			return plain
		}),
		sample(func(d *dormitory) float64 {
			return d.timerRate(timersTogether, time.Duration(4*timersTogether/plain*float64(time.Second)))
		}),
	)
	return []figure{{rates[1] / rates[0], fmt.Sprintf("%.0f timers a second; %.0f plain runs", rates[1], rates[0])}}
}

// sleepers gives the goroutines and the megabytes that 100,000 sleeping threads add to
// the process that ran them, and how an idle queue's work grows from 1,000 to that many.
func sleepers() (figures []figure) {
	nextYear := time.Now().AddDate(1, 0, 0)
	onNewFile(func(few *bolt.DB) {
		d := openDormitory(few, 0)
		d.add(1000, nextYear)
		d.close()
		onNewFile(func(many *bolt.DB) {
			d := openDormitory(many, 0)
			goroutines, bytes := footprint()
			d.add(100_000, nextYear)
			moreGoroutines, moreBytes := footprint()
			d.close()
			idle := interleave(7, func() float64 { return idleWork(few) }, func() float64 { return idleWork(many) })
			figures = []figure{
				{moreGoroutines - goroutines, fmt.Sprintf("%.0f goroutines before; %.0f after", goroutines, moreGoroutines)},
				{(moreBytes - bytes) / 1e6, fmt.Sprintf("%.1f MB before; %.1f after", bytes/1e6, moreBytes/1e6)},
				{idle[1] / idle[0], duration(idle[1]) + "; " + duration(idle[0])},
			}
		})
	})
	return figures
}

// footprint returns the goroutines and the bytes of heap and stack, once work has died down.
func footprint() (goroutines, bytes float64) {
	time.Sleep(time.Second)
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(runtime.NumGoroutine()), float64(stats.HeapAlloc + stats.StackInuse)
}

// idleWork returns the seconds that a queue with nothing to do spends on listings in
// 30 periods of its sweep.
func idleWork(db *bolt.DB) float64 {
	const sweep, sweeps = 10 * time.Millisecond, 30
	timed := &timedSaver{DB: db}
	d := openDormitory(timed, sweep)
	time.Sleep(sweeps * sweep)
	d.close()
	return time.Duration(timed.spent.Load()).Seconds()
}

// A timedSaver adds up the time of the listings that span all threads, with what
// their callers do for each item.
type timedSaver struct {
	*bolt.DB
	spent atomic.Int64
}

func timed[T any](s *timedSaver, items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		start := time.Now()
		items(yield)
		s.spent.Add(int64(time.Since(start)))
	}
}

func (s *timedSaver) Runs(ctx context.Context, q checkpoint.RunQuery) iter.Seq2[checkpoint.Run, error] {
	return timed(s, s.DB.Runs(ctx, q))
}

func (s *timedSaver) Threads(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error] {
	return timed(s, s.DB.Threads(ctx, q))
}

func (s *timedSaver) Due(ctx context.Context) iter.Seq2[checkpoint.Message, error] {
	return timed(s, s.DB.Due(ctx))
}
