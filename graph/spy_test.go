package graph_test

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

var errDisk = errors.New("the disk is on fire")

// A spy is a memory saver that counts its work and can be made to fail.
type spy struct {
	checkpoint.Memory

	// hook, if set, is called at each step of a call: "claim", "thread",
	// "read" (as it starts, and part-way), "write" and "written". Its error is the call's.
	hook func(step string) error

	writes, bytes, reads atomic.Int64
}

func (s *spy) at(step string) error {
	if s.hook == nil {
		return nil
	}
	return s.hook(step)
}

// failAt makes the nth such step from now fail, and all later ones, as if the
// process had died there.
func (s *spy) failAt(step string, nth int64) {
	var seen atomic.Int64
	s.hook = func(at string) error {
		if at == step && seen.Add(1) >= nth || seen.Load() >= nth {
			return errDisk
		}
		return nil
	}
}

func (s *spy) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	if err := s.at("claim"); err != nil {
		return nil, err
	}
	c, err := s.Memory.Claim(ctx, thread, token)
	if err != nil {
		return nil, err
	}
	return spyClaim{c, s}, nil
}

func (s *spy) Thread(ctx context.Context, id string) (checkpoint.Thread, error) {
	if err := s.at("thread"); err != nil {
		return checkpoint.Thread{}, err
	}
	return s.Memory.Thread(ctx, id)
}

func (s *spy) Read(ctx context.Context, thread, log string, upTo uint64) iter.Seq2[checkpoint.Record, error] {
	return func(yield func(checkpoint.Record, error) bool) {
		n := 0
		for r, err := range s.Memory.Read(ctx, thread, log, upTo) {
			s.reads.Add(1)
			n++
			if err == nil && (n == 1 || n == 4) {
				err = s.at("read")
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

type spyClaim struct {
	checkpoint.Claim
	spy *spy
}

func (c spyClaim) Write(ctx context.Context, b checkpoint.Batch) error {
	if err := c.spy.at("write"); err != nil {
		return err
	}
	if err := c.Claim.Write(ctx, b); err != nil {
		return err
	}
	c.spy.writes.Add(1)
	for _, r := range b.Append {
		c.spy.bytes.Add(int64(len(r.Data)))
	}
	return c.spy.at("written")
}
