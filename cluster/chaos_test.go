//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// Each of 500 threads runs to an approval, and then on from it. One call in a
// hundred kills its worker, and with it whatever else that was doing. So a slow
// machine sees about as many deaths as a fast one.
func TestRandomKills(t *testing.T) {
	const threads = 500
	f := newFleet(t, settings{Timeout: quick, Concurrency: 16})
	victims, killed := make(chan string), make(chan struct{})
	f.during = func(call, worker string) {
		luck := crc32.ChecksumIEEE([]byte(call + worker))
		time.Sleep(time.Duration(luck>>8%100) * time.Millisecond) // as if it did something
		if luck%100 == 0 || luck%50 == 0 && strings.HasPrefix(call, "refund:") {
			select {
			case victims <- worker:
				<-killed
			default: // a replacement is still starting
			}
		}
	}
	workers := map[string]*process{"w0": f.worker("w0"), "w1": f.worker("w1"), "w2": f.worker("w2")}

	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	var customers sync.WaitGroup
	defer customers.Wait()
	defer cancel()
	var next, retried atomic.Int64
	doubted := make([]bool, threads)
	for range 64 {
		customers.Go(func() {
			for i := next.Add(1) - 1; i < threads && ctx.Err() == nil; i = next.Add(1) - 1 {
				attempts, doubt, err := f.buy(ctx, fmt.Sprint(i))
				doubted[i] = doubt
				if err != nil {
					t.Errorf("thread %d: %v", i, err)
					cancel()
				}
				retried.Add(int64(attempts))
			}
		})
	}

	over := make(chan struct{})
	go func() {
		customers.Wait()
		close(over)
	}()

	kills := 0
	for running := true; running; {
		select {
		case <-over:
			running = false
		case name := <-victims:
			victim := workers[name]
			if victim != nil {
				victim.kill()
			}
			killed <- struct{}{}
			if victim != nil {
				delete(workers, name)
				name = fmt.Sprint("w", 3+kills)
				workers[name] = f.worker(name)
				kills++
			}
		}
	}
	noError(t, ctx.Err())

	counts, doubts := f.counts(), 0
	for i, doubt := range doubted {
		// A call in doubt may have been cut short before it was heard of.
		if n := counts[fmt.Sprint("refund:", i)]; n > 1 || n == 0 && !doubt {
			t.Errorf("the approval of thread %d was executed %d times", i, n)
		}
		if doubt {
			doubts++
		}
	}
	t.Logf("%d kills, %d further attempts, %d calls in doubt", kills, retried.Load(), doubts)
	if kills < 5 || retried.Load() < int64(kills)/2 {
		t.Error("too few kills hit a run for this to show anything")
	}
	backlog, err := f.db.Backlog(t.Context())
	noError(t, err)
	equal(t, backlog, 0)
}

// buy takes a thread to its end, giving one approval. It returns the number of
// attempts beyond each run's first, and whether the call came back in doubt.
func (f *fleet) buy(ctx context.Context, thread string) (retries int, doubt bool, _ error) {
	in := agent.Ask(fmt.Sprintf("fetch:%[1]s refund:%[1]s", thread))
	for approved := false; ; approved = true {
		run, err := f.Submit(ctx, queue.Request{Graph: "shop", Input: in, Options: graph.Options{Thread: thread}})
		if err != nil {
			return 0, false, err
		}
		snap, err := f.Wait(ctx, thread, run.ID)
		if err == nil {
			run, err = f.Run(ctx, thread, run.ID)
		}
		if err != nil {
			return 0, false, err
		}
		retries += run.Attempt - 1
		switch asked := agent.Approvals(snap); {
		case len(asked) == 1 && !approved && !asked[0].InDoubt:
			in = graph.Resume(asked[0].Approve())
		case len(asked) == 1 && approved && !doubt && asked[0].InDoubt:
			in, doubt = graph.Resume(asked[0].Respond(thread)), true
		case approved && run.Status == queue.Done && agent.Answer(snap) == thread+" "+thread:
			return retries, doubt, nil
		default:
			return 0, false, fmt.Errorf("it is %s with the answer %q and the approvals %+v", run.Status, agent.Answer(snap), asked)
		}
	}
}
