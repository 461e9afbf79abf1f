package checkpointtest

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

func (e *env) wantFenced(c checkpoint.Claim) {
	e.Helper()
	for _, b := range []batch{{}, {Delete: true}, {Append: records("", 1000)}, {Status: checkpoint.Failed}} {
		e.wantErr("Write with a lost claim", c.Write(e.ctx, b), checkpoint.ErrFenced)
	}
}

// wantClaimed checks what the saver says of a thread, if it is a ClaimReader.
func (e *env) wantClaimed(thread string, want bool) {
	e.Helper()
	reader, ok := e.saver.(checkpoint.ClaimReader)
	if !ok {
		return
	}
	got, err := reader.Claimed(e.ctx, thread)
	e.must(err)
	if got != want {
		e.Errorf("Claimed(%q) is %v, want %v", thread, got, want)
	}
}

func testClaim(e *env) {
	first := e.claim("t", plain)
	e.wantMissing("t")
	e.refused("t", plain, checkpoint.ErrClaimed)
	e.claim("u", plain)
	e.must(first.Write(e.ctx, batch{Append: records("", 1)}))
	e.wantClaimed("t", true)
	e.wantClaimed("other", false)
	e.must(first.Release(e.ctx))
	e.wantFenced(first)
	e.wantClaimed("t", false)

	second := e.claim("t", plain)
	e.wantFenced(first)
	e.must(first.Release(e.ctx))
	e.refused("t", plain, checkpoint.ErrClaimed)
	e.must(second.Write(e.ctx, batch{Append: records("", 2)}))
	e.wantLog("t", "", 2, 1)
}

func testTakeover(e *env) {
	holder := e.claim("t", plain)
	var seen []checkpoint.Token
	for i, next := range []checkpoint.Token{token(0, 1), token(1, 0), token(1, 9), token(1, 10), token(2, 1), token(math.MaxUint64, 1)} {
		old := holder
		holder = e.claim("t", next)
		e.wantFenced(old)
		e.must(old.Release(e.ctx))
		e.refused("t", plain, checkpoint.ErrClaimed)
		seen = append(seen, next)
		for _, stale := range seen {
			e.refused("t", stale, checkpoint.ErrFenced)
		}
		e.must(holder.Write(e.ctx, batch{Append: records("", uint64(i+1))}))
	}
	e.wantLog("t", "", count(6, 1)...)

	// A plain claim may follow, and does not make the thread forget.
	e.must(holder.Release(e.ctx))
	e.refused("t", token(3, 1), checkpoint.ErrFenced)
	c := e.claim("t", plain)
	e.refused("t", token(3, 1), checkpoint.ErrFenced)
	e.must(c.Write(e.ctx, batch{}))
	e.wantFenced(holder)
	e.claim("u", token(0, 1))
}

// together runs n functions at once, and fails on their errors.
func (e *env) together(n int, fn func(i int) error) {
	e.Helper()
	var wg sync.WaitGroup
	errs := make([]error, n)
	start := make(chan struct{})
	for i := range n {
		wg.Go(func() {
			<-start
			errs[i] = fn(i)
		})
	}
	close(start)
	wg.Wait()
	e.must(errors.Join(errs...))
}

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

func testClaimRace(e *env) {
	const n = 8
	for round := range 10 {
		id := fmt.Sprint(round)
		race := func(token func(i int) checkpoint.Token, refusal error) []checkpoint.Claim {
			claims := make([]checkpoint.Claim, n)
			e.together(n, func(i int) error {
				c, err := e.saver.Claim(e.ctx, id, token(i))
				if err == nil {
					claims[i] = c
				}
				return ignore(err, refusal)
			})
			return slices.DeleteFunc(claims, func(c checkpoint.Claim) bool { return c == nil })
		}
		plains := race(func(int) checkpoint.Token { return plain }, checkpoint.ErrClaimed)
		equals := race(func(int) checkpoint.Token { return token(1, 1) }, checkpoint.ErrFenced)
		if len(plains) != 1 || len(equals) != 1 {
			e.Fatalf("%d plain claims and %d with one token won, want 1 of each", len(plains), len(equals))
		}
		// The highest wins, whichever comes last.
		all := slices.Concat(plains, equals, race(func(i int) checkpoint.Token { return token(2, uint64(i)) }, checkpoint.ErrFenced))
		e.refused(id, token(2, n-1), checkpoint.ErrFenced)
		for i, c := range all {
			if i < len(all)-1 {
				e.wantFenced(c)
			} else {
				e.must(c.Write(e.ctx, batch{}))
			}
			e.must(c.Release(e.ctx))
		}
	}
}

func testTakeoverRace(e *env) {
	e.raceWith(e.writeTo, func(id string, _ checkpoint.Claim) { e.claim(id, token(1, 1)) })
}

func testReleaseRace(e *env) {
	e.raceWith(e.writeTo, func(_ string, c checkpoint.Claim) { e.must(c.Release(e.ctx)) })
}

func (e *env) writeTo(_ string, c checkpoint.Claim, b batch) error { return c.Write(e.ctx, b) }

// raceWith ends a claim that is being written with. What the thread holds
// just after that must be every acknowledged write, and all it will ever hold.
func (e *env) raceWith(write func(id string, c checkpoint.Claim, b batch) error, end func(id string, c checkpoint.Claim)) {
	for round := range 10 {
		id := fmt.Sprint(round)
		c := e.claim(id, plain)
		var acked uint64
		started := make(chan struct{})
		done := make(chan error, 1)
		go func() {
			var err error
			for err == nil && acked < 2000 {
				err = write(id, c, batch{Append: records("", acked+1)})
				if err == nil {
					acked++
				}
				if acked == 1 && err == nil || acked == 0 {
					close(started)
				}
			}
			done <- err
		}()
		<-started
		end(id, c)
		seen := e.head(id).Seq
		e.must(ignore(<-done, checkpoint.ErrFenced))
		if seen != acked {
			e.Fatalf("the thread had %d records when its claim ended, but %d were acknowledged", seen, acked)
		}
		e.wantLog(id, "", count(acked, 1)...)
	}
}

// testConcurrentThreads has bad writes among the good, which must not suffer.
func testConcurrentThreads(e *env) {
	const threads, writes = 8, 20
	var claims, lost []checkpoint.Claim
	for i := range threads {
		lost = append(lost, e.claim(fmt.Sprint(i), plain))
		claims = append(claims, e.claim(fmt.Sprint(i), token(1, 1)))
	}
	e.together(threads, func(i int) error {
		for _, seq := range count(1, writes) {
			if err := claims[i].Write(e.ctx, batch{Append: records("", seq)}); err != nil {
				return err
			}
			c := claims[i]
			want := checkpoint.ErrOutOfOrder
			if seq%2 == 0 {
				c = lost[i]
				want = checkpoint.ErrFenced
			}
			err := c.Write(e.ctx, batch{Append: records("", seq+1, seq)})
			if !errors.Is(err, want) {
				return errors.Join(fmt.Errorf("a bad write did not fail with %q", want.Error()), err)
			}
		}
		return nil
	})
	for i := range threads {
		e.wantLog(fmt.Sprint(i), "", count(writes, 1)...)
	}
}

// testConcurrentWrites shares one claim. No change to the head may be lost.
func testConcurrentWrites(e *env) {
	const writers, writes = 8, 10
	c := e.claim("t", plain)
	e.together(writers, func(i int) error {
		for _, seq := range count(1, writes) {
			b := batch{Append: records(fmt.Sprint(i), seq), Metadata: meta{fmt.Sprint(i, seq): "v"}}
			if err := c.Write(e.ctx, b); err != nil {
				return err
			}
		}
		return nil
	})
	for i := range writers {
		e.wantLog("t", fmt.Sprint(i), count(writes, 1)...)
	}
	if got := len(e.head("t").Metadata); got != writers*writes {
		e.Fatalf("got %d metadata keys, want %d", got, writers*writes)
	}
}

func testAtomicToReaders(e *env) {
	c := e.claim("t", plain)
	write := func(seq uint64) error {
		return c.Write(e.ctx, batch{Delete: true, Append: records("", seq), Data: fmt.Append(nil, seq)})
	}
	e.must(write(1))
	done := make(chan struct{})
	e.together(2, func(i int) (err error) {
		if i == 0 {
			defer close(done)
			for seq := uint64(2); seq < 100 && err == nil; seq++ {
				err = write(seq)
			}
			return err
		}
		for {
			t, err := e.saver.Thread(e.ctx, "t")
			if err != nil {
				return err
			}
			if string(t.Data) != fmt.Sprint(t.Seq) {
				return fmt.Errorf("saw half a batch: Seq %d with Data %q", t.Seq, t.Data)
			}
			select {
			case <-done:
				return nil
			default:
			}
		}
	})
}
