package checkpointtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A broken saver is Memory with some methods replaced.
type broken struct {
	checkpoint.Saver
	claim   func(ctx context.Context, id string, token checkpoint.Token) (checkpoint.Claim, error)
	write   func(ctx context.Context, c checkpoint.Claim, b batch) error
	thread  func(t checkpoint.Thread, err error) (checkpoint.Thread, error)
	threads func(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error]
	read    func(ctx context.Context, id, log string, upTo uint64) iter.Seq2[checkpoint.Record, error]
}

type brokenClaim struct {
	checkpoint.Claim
	s *broken
}

func (s *broken) Claim(ctx context.Context, id string, token checkpoint.Token) (checkpoint.Claim, error) {
	c, err := s.claim(ctx, id, token)
	return brokenClaim{c, s}, err
}

func (c brokenClaim) Write(ctx context.Context, b batch) error { return c.s.write(ctx, c.Claim, b) }

func (s *broken) Thread(ctx context.Context, id string) (checkpoint.Thread, error) {
	return s.thread(s.Saver.Thread(ctx, id))
}

func (s *broken) Threads(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error] {
	return s.threads(ctx, q)
}

func (s *broken) Read(ctx context.Context, id, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
	return s.read(ctx, id, log, upTo)
}

func wrap(m checkpoint.Saver) *broken {
	return &broken{
		Saver: m, claim: m.Claim, threads: m.Threads, read: m.Read,
		write:  func(ctx context.Context, c checkpoint.Claim, b batch) error { return c.Write(ctx, b) },
		thread: func(t checkpoint.Thread, err error) (checkpoint.Thread, error) { return t, err },
	}
}

// rewrite is the flaw of changing each batch.
func rewrite(change func(*batch)) func(*broken) {
	return func(s *broken) {
		s.write = func(ctx context.Context, c checkpoint.Claim, b batch) error {
			change(&b)
			return c.Write(ctx, b)
		}
	}
}

// swallow is the flaw of acknowledging a write that failed.
func swallow(hidden error) func(*broken) {
	return func(s *broken) {
		s.write = func(ctx context.Context, c checkpoint.Claim, b batch) error { return ignore(c.Write(ctx, b), hidden) }
	}
}

// eager collects a sequence, and yields what change makes of it.
func eager[T any](seq iter.Seq2[T, error], change func([]T) []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var all []T
		for v, err := range seq {
			if err != nil {
				yield(v, err)
				return
			}
			all = append(all, v)
		}
		for _, v := range change(all) {
			if !yield(v, nil) {
				return
			}
		}
	}
}

func relist(change func(checkpoint.Query, []checkpoint.Thread) []checkpoint.Thread) func(*broken) {
	return func(s *broken) {
		s.threads = func(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error] {
			return eager(s.Saver.Threads(ctx, checkpoint.Query{}), func(ts []checkpoint.Thread) []checkpoint.Thread { return change(q, ts) })
		}
	}
}

// bumpTokens is the flaw of letting the latest takeover win, whatever its token.
func bumpTokens(s *broken) {
	var mu sync.Mutex
	var n uint64
	s.claim = func(ctx context.Context, id string, t checkpoint.Token) (checkpoint.Claim, error) {
		mu.Lock()
		defer mu.Unlock()
		n++
		if t != plain {
			t = token(n, 0)
		}
		return s.Saver.Claim(ctx, id, t)
	}
}

// flaws has, for every case, a saver that the case must fail.
var flaws = map[string]func(*broken){
	"Aliasing": func(s *broken) {
		var kept []byte
		rewrite(func(b *batch) { kept = b.Data })(s)
		s.thread = func(t checkpoint.Thread, err error) (checkpoint.Thread, error) {
			t.Data = kept
			return t, err
		}
	},
	"Atomic": func(s *broken) {
		s.write = func(ctx context.Context, c checkpoint.Claim, b batch) error {
			return errors.Join(c.Write(ctx, batch{Truncate: b.Truncate}), c.Write(ctx, b))
		}
	},
	"AtomicToReaders": func(s *broken) {
		// Each half-made write waits to be seen.
		seen := make(chan struct{})
		s.thread = func(t checkpoint.Thread, err error) (checkpoint.Thread, error) {
			if err != nil {
				close(seen)
			}
			return t, err
		}
		s.write = func(ctx context.Context, c checkpoint.Claim, b batch) error {
			err := c.Write(ctx, batch{Delete: true})
			if b.Append[0].Seq > 1 {
				<-seen
			}
			return errors.Join(err, c.Write(ctx, b))
		}
	},
	"Claim": func(s *broken) {
		s.write = func(ctx context.Context, c checkpoint.Claim, b batch) error {
			if !b.Delete && !b.Stores() {
				return nil
			}
			return c.Write(ctx, b)
		}
	},
	"ClaimRace":         bumpTokens,
	"ConcurrentThreads": swallow(checkpoint.ErrFenced),
	"ConcurrentWrites":  rewrite(func(b *batch) { b.Metadata = nil }),
	"Context": func(s *broken) {
		s.write = func(_ context.Context, c checkpoint.Claim, b batch) error { return c.Write(context.Background(), b) }
	},
	"DamagedHead": func(*broken) {}, // see Damage below
	"Delete":      bumpTokens,
	"Durable":     func(*broken) {}, // see Reopen below
	"EmptyBatch":  rewrite(func(b *batch) { b.Time = cmp.Or(b.Time, time.Now()) }),
	"FieldOrder":  rewrite(func(b *batch) { b.Delete = b.Delete && !b.Stores() }),
	"Head": rewrite(func(b *batch) {
		if len(b.Data) == 0 {
			b.Data = nil
		}
	}),
	"LargeRecord": rewrite(func(b *batch) { b.Append = []checkpoint.Record{{Seq: 1, Data: b.Append[0].Data[:1<<20]}, b.Append[1]} }),
	"Missing": func(s *broken) {
		s.thread = func(t checkpoint.Thread, _ error) (checkpoint.Thread, error) { return t, nil }
	},
	"Names": func(s *broken) {
		s.read = func(ctx context.Context, id, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
			return s.Saver.Read(ctx, id[:min(len(id), 255)], log, upTo)
		}
	},
	"Order": swallow(checkpoint.ErrOutOfOrder),
	"Query": func(s *broken) {
		s.threads = func(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error] {
			return s.Saver.Threads(ctx, checkpoint.Query{Status: q.Status})
		}
	},
	"QueryCost": relist(func(q checkpoint.Query, ts []checkpoint.Thread) []checkpoint.Thread {
		return slices.DeleteFunc(ts, func(t checkpoint.Thread) bool { return !q.Match(t) })
	}),
	"QueryOrder": relist(func(_ checkpoint.Query, ts []checkpoint.Thread) []checkpoint.Thread {
		slices.SortStableFunc(ts, func(a, b checkpoint.Thread) int { return b.Updated.Compare(a.Updated) })
		return ts
	}),
	"Random": rewrite(func(b *batch) { b.Delete = false }),
	"Read": func(s *broken) {
		s.read = func(ctx context.Context, id, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
			return s.Saver.Read(ctx, id, log, upTo-1)
		}
	},
	"ReadIsLazy": func(s *broken) {
		s.read = func(ctx context.Context, id, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
			return eager(s.Saver.Read(ctx, id, log, upTo), slices.Clip)
		}
	},
	"ReadWhileWriting": func(s *broken) { // pages by offset
		s.read = func(ctx context.Context, id, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
			return func(yield func(checkpoint.Record, error) bool) {
				for offset := 0; offset < 1000; offset += 100 {
					for r, err := range eager(s.Saver.Read(ctx, id, log, upTo), func(rs []checkpoint.Record) []checkpoint.Record {
						return rs[min(offset, len(rs)):min(offset+100, len(rs))]
					}) {
						if !yield(r, err) {
							return
						}
					}
				}
			}
		}
	},
	"ReleaseRace":  lateFence,
	"Takeover":     bumpTokens,
	"TakeoverRace": lateFence,
	"Times":        rewrite(func(b *batch) { b.Time = b.Time.Truncate(time.Millisecond) }),
	"Truncate": rewrite(func(b *batch) {
		b.Truncate = maps.Clone(b.Truncate)
		for log := range b.Truncate {
			b.Truncate[log]++
		}
	}),
}

// lateFence is the flaw of a write that passes the fence, and lands only after
// its claim has ended and the thread has been read.
func lateFence(s *broken) {
	read := make(chan struct{}, 1)
	s.thread = func(t checkpoint.Thread, err error) (checkpoint.Thread, error) {
		read <- struct{}{}
		return t, err
	}
	s.write = func(ctx context.Context, c checkpoint.Claim, b batch) error {
		if b.Append[0].Seq != 2 {
			return c.Write(ctx, b)
		}
		<-read
		late, err := s.Saver.Claim(ctx, "0", token(9, 9))
		if err != nil {
			return err
		}
		return late.Write(ctx, b)
	}
}

// A verdict stands in for a test, and keeps its failure.
type verdict struct {
	testing.TB
	failure string
}

func (v *verdict) Fatalf(format string, args ...any) {
	v.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestEveryCaseCanFail(t *testing.T) {
	for name := range cases {
		t.Run(name, func(t *testing.T) {
			config := Config{New: func(testing.TB) checkpoint.Saver {
				if flaw := storeFlaws[name]; flaw != nil {
					s := wrapStore(new(checkpoint.Memory))
					flaw(s)
					return s
				}
				if flaw := inboxFlaws[name]; flaw != nil {
					s := wrapInbox(new(checkpoint.Memory))
					flaw(s)
					return s
				}
				if flaw := runFlaws[name]; flaw != nil {
					s := wrapRuns(new(checkpoint.Memory))
					flaw(s)
					return s
				}
				s := wrap(new(checkpoint.Memory))
				flaws[name](s)
				return s
			}}
			if flaws[name] == nil && runFlaws[name] == nil && inboxFlaws[name] == nil && storeFlaws[name] == nil {
				t.Fatal("no broken saver for this case")
			}
			if name == "Durable" || name == "RunsDurable" || name == "InboxDurable" || name == "ItemsDurable" || name == "RunSeq" { // forgets everything
				config.Reopen = func(testing.TB, checkpoint.Saver) checkpoint.Saver { return new(checkpoint.Memory) }
			}
			config.Damage = func(_ testing.TB, s checkpoint.Saver, _ string) { // and still lists the thread
				s.(*broken).thread = func(t checkpoint.Thread, _ error) (checkpoint.Thread, error) { return t, checkpoint.ErrCorrupt }
			}
			config.DamageMessage = func(testing.TB, checkpoint.Saver, string, string) {}
			config.DamageItem = func(testing.TB, checkpoint.Saver, checkpoint.Address) {}
			config.CountItems = func(testing.TB, checkpoint.Saver) int { return 100 }
			// The bubble's clock spares the wait for a signal that never comes.
			synctest.Test(t, func(t *testing.T) {
				v := &verdict{TB: t}
				var wg sync.WaitGroup
				wg.Go(func() { runCase(v, config, name) })
				wg.Wait()
				if v.failure == "" {
					t.Fatal("the broken saver passed")
				}
				t.Logf("%.120s", v.failure)
			})
		})
	}
}

// Without a flaw the wrappers pass, so the failures above are the flaws'.
func TestUnbrokenPasses(t *testing.T) {
	Run(t, Config{New: func(testing.TB) checkpoint.Saver { return wrap(new(checkpoint.Memory)) }})
	Run(t, Config{New: func(testing.TB) checkpoint.Saver { return wrapRuns(new(checkpoint.Memory)) }})
	Run(t, Config{New: func(testing.TB) checkpoint.Saver { return wrapInbox(new(checkpoint.Memory)) }})
	Run(t, Config{New: func(testing.TB) checkpoint.Saver { return wrapStore(new(checkpoint.Memory)) }})
}
