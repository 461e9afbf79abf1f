//go:build unix

package cluster_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// defaults are those of a cluster, which a fleet would replace.
var defaults = settings{Timeout: 5 * time.Second, Sweep: 15 * time.Second}

// BenchmarkRuns submits and waits for runs of two model calls and a tool call,
// each in a new thread, on three workers.
func BenchmarkRuns(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			f := newFleet(b, defaults)
			f.settings.Ledger = ""
			for i := range 3 {
				f.worker(fmt.Sprint(i))
			}
			empty := f.databaseSize()
			var next atomic.Int64
			var all sync.WaitGroup
			b.ResetTimer()
			for range callers {
				all.Go(func() {
					for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
						run, err := f.Submit(b.Context(), queue.Request{Graph: "shop", Input: agent.Ask("fetch:a"), Options: graph.Options{Thread: fmt.Sprint(i)}})
						if err == nil {
							_, err = f.Wait(b.Context(), run.Thread, run.ID)
						}
						if err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			all.Wait()
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "runs/s")
			b.ReportMetric((f.databaseSize()-empty)/float64(b.N), "stored-B/run")
		})
	}
}

func (f *fleet) databaseSize() (bytes float64) {
	conn, err := pgx.Connect(f.t.Context(), f.settings.Postgres)
	noError(f.t, err)
	noError(f.t, conn.QueryRow(f.t.Context(), `SELECT pg_database_size(current_database())`).Scan(&bytes))
	noError(f.t, conn.Close(f.t.Context()))
	return bytes
}

// BenchmarkTakeover times from the loss of a worker until another has started
// the call that was cut short.
func BenchmarkTakeover(b *testing.B) {
	for _, loss := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		b.Run(unix.SignalName(loss), func(b *testing.B) {
			for range b.N {
				b.StopTimer()
				f := newFleet(b, defaults)
				f.hold("fetch:a@one")
				one := f.worker("one")
				f.ask("fetch:a")
				f.awaitCalls("fetch:a@one")
				two := f.worker("two")
				b.StartTimer()
				one.signal(loss)
				f.awaitCalls("fetch:a@two")
				b.StopTimer()
				one.kill()
				two.kill()
			}
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/takeover")
		})
	}
}
