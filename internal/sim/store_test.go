package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/store"
)

// TestStore takes several threads of two users through kills, storage faults, retries and
// pauses, in every durability mode. Each of their tasks adds its name to its user's one
// item, which must end with each name once.
func TestStore(t *testing.T) {
	first, count := *firstSeed, *histories
	if *onlySeed != 0 {
		first, count = *onlySeed, 1
	}
	happened := new(sync.Map)
	for seed := first; seed < first+count && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) { playStore(t, seed, happened) })
	}
	for _, event := range []any{killBefore, killAfter, unavailable, lostReply, full, checkpoint.ErrVersion, "retry", "pause"} {
		if _, ok := happened.Load(event); !ok && count >= defaultHistories {
			t.Errorf("%q never happened", event)
		}
	}
}

var (
	signatures = store.User[[]string]("signatures")
	signer     = state.Value[string]("signer").Private()
	proceed    = graph.Question[string, bool]{Key: "proceed"}

	signerNames = []string{"plain", "retry", "pause"}
)

func playStore(t *testing.T, seed uint64, happened *sync.Map) {
	memory := new(checkpoint.Memory)
	d := newDice(seed, "store")
	want := map[string][]string{}
	var wg sync.WaitGroup
	for i := range d.between(2, 5) {
		opts := graph.Options{Thread: fmt.Sprint(i), Principal: pick(d, "ana", "bo"), Durability: pick(d, graph.Sync, graph.Async, graph.Exit)}
		for _, depth := range []string{"outer", "inner"} {
			for _, name := range signerNames {
				want[opts.Principal] = append(want[opts.Principal], opts.Thread+depth+name)
			}
		}
		wg.Go(func() {
			if err := finishSigning(t.Context(), memory, newDice(seed, opts.Thread), opts, happened); err != nil {
				t.Errorf("seed %d, thread %s: %v", seed, opts.Thread, err)
			}
		})
	}
	wg.Wait()
	for user, names := range want {
		item, err := signatures.In(memory).For(user).Get(t.Context(), "all")
		slices.Sort(item.Value)
		slices.Sort(names)
		if err != nil || !slices.Equal(item.Value, names) {
			t.Errorf("seed %d: %s has %q and error %v, want %q", seed, user, item.Value, err, names)
		}
	}
}

// finishSigning calls the graph until the thread is done, each time as a new process.
func finishSigning(ctx context.Context, memory *checkpoint.Memory, d dice, first graph.Options, happened *sync.Map) error {
	for call := range 100 {
		s := &swapSaver{Memory: memory, delay: d.within(time.Millisecond), happened: happened}
		if call < 8 {
			kind := pick(d, killBefore, killAfter, unavailable, lostReply, full)
			s.faults.arm(&fault{kind, pick(d, atWrite, atSwap, atSwap), d.IntN(6), 1})
		}
		g, err := signingGraph(s)
		if err != nil {
			return err
		}
		opts := graph.Options{Thread: first.Thread, Durability: first.Durability}
		snap, err := g.State(ctx, opts)
		var in graph.Input
		switch {
		case errors.Is(err, checkpoint.ErrNotFound):
			in, opts = graph.With(), first
		case err != nil || snap.Status == checkpoint.Done:
			return err
		default:
			var answers []graph.Answer
			for _, asked := range snap.Interrupts {
				happened.Store("pause", true)
				answers = append(answers, proceed.Answer(asked.ID, true))
			}
			in = graph.Resume(answers...)
		}
		_, err = g.Invoke(ctx, in, opts)
		if err != nil && !s.faults.haveStruck() {
			return err
		}
	}
	return errors.New("it never finishes")
}

// signingGraph returns a graph that signs with each name at once, and then has a child do so.
func signingGraph(s *swapSaver) (*graph.Graph, error) {
	begin := func(name string) *graph.Builder {
		b := graph.New(name, signer)
		b.Node("sign", s.sign, graph.NodeOptions{Retry: graph.Retry{Attempts: 2, Initial: time.Millisecond, NoJitter: true}})
		b.Fanout(graph.Start, func(state.Reader) (sends []graph.Target) {
			for _, name := range signerNames {
				sends = append(sends, graph.Send("sign", signer.Of(name)))
			}
			return sends
		}, "sign")
		return b
	}
	inner, err := begin("inner").Compile(graph.Config{NeedsStore: true})
	if err != nil {
		return nil, err
	}
	outer := begin("outer")
	outer.Subgraph("inner", inner)
	outer.Edge("sign", "inner")
	return outer.Compile(graph.Config{Checkpointer: s})
}

// sign writes, and may then bring about its own repetition.
func (s *swapSaver) sign(ctx context.Context, t *graph.Task) error {
	name := signer.Get(t)
	err := signatures.Update(ctx, "all", func(all *[]string) error {
		*all = append(*all, t.Thread()+t.Graph()+name)
		return nil
	}, store.Options{})
	switch {
	case err != nil:
	case name == "retry" && t.Attempt() == 1:
		s.happened.Store("retry", true)
		err = errors.New("try again")
	case name == "pause":
		_, err = proceed.Ask(t, name)
	}
	return err
}

const atSwap site = "swap"

// A swapSaver is one process's way to the storage, with faults at its writes and swaps.
type swapSaver struct {
	*checkpoint.Memory
	faults   faults
	delay    time.Duration // delay lets others write between a read and its swap.
	happened *sync.Map

	mu   sync.Mutex // mu keeps any write from slipping past a kill.
	dead bool
}

func (s *swapSaver) attempt(at site, apply func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dead {
		return errKilled
	}
	kind := s.faults.strike(at)
	if kind == "" {
		return apply()
	}
	s.happened.Store(kind, true)
	if kind == killAfter || kind == lostReply {
		_ = apply() // The writer never hears how it went.
	}
	switch kind {
	case killBefore, killAfter:
		s.dead = true
		return errKilled
	case full:
		return checkpoint.ErrFull
	}
	return checkpoint.ErrUnavailable
}

func (s *swapSaver) SwapItem(ctx context.Context, swap checkpoint.Swap) error {
	time.Sleep(s.delay)
	err := s.attempt(atSwap, func() error { return s.Memory.SwapItem(ctx, swap) })
	if errors.Is(err, checkpoint.ErrVersion) {
		s.happened.Store(checkpoint.ErrVersion, true)
	}
	return err
}

func (s *swapSaver) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	held, err := s.Memory.Claim(ctx, thread, token)
	return swapClaim{held, s}, err
}

type swapClaim struct {
	checkpoint.Claim
	saver *swapSaver
}

func (c swapClaim) Write(ctx context.Context, b checkpoint.Batch) error {
	return c.saver.attempt(atWrite, func() error { return c.Claim.Write(ctx, b) })
}
