package graphtest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

var errCrashed = errors.New("graphtest crashed the process")

// A disk is the storage of a trial, which outlives its processes.
type disk struct {
	memory checkpoint.Memory

	// Each save has two points, one before it and one after. The process crashes at
	// the point crashAt, unless that is 0.
	crashAt int

	mu     sync.Mutex // mu keeps a save from slipping past the crash.
	points int
}

func (d *disk) hasCrashed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.crashAt > 0 && d.points >= d.crashAt
}

// checkUsed returns an error if a finished run has saved nothing here, and so was never at risk.
func (d *disk) checkUsed() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.points == 0 {
		return errors.New("the graph saved nothing in the saver that Build is given: make that its Checkpointer")
	}
	return nil
}

// A process is one life of the program, as its saver. Once it is dead it saves nothing.
type process struct {
	*checkpoint.Memory
	disk   *disk
	cancel context.CancelFunc
	dead   atomic.Bool
}

// An outsiderKey marks the context of a write that is not the process's own.
type outsiderKey struct{}

// save makes a write, unless the process crashes first.
func (p *process) save(ctx context.Context, write func() error) error {
	if ctx.Value(outsiderKey{}) != nil {
		return write()
	}
	p.disk.mu.Lock()
	defer p.disk.mu.Unlock()
	if err := p.passPoint(); err != nil {
		return err
	}
	err := write()
	if crash := p.passPoint(); crash != nil {
		return crash
	}
	return err
}

// passPoint returns an error if the process is dead, or dies here. The disk must be locked.
func (p *process) passPoint() error {
	if p.dead.Load() {
		return errCrashed
	}
	p.disk.points++
	if p.disk.points != p.disk.crashAt {
		return nil
	}
	p.dead.Store(true)
	p.cancel()
	return errCrashed
}

func (p *process) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	held, err := p.Memory.Claim(ctx, thread, token)
	if err != nil {
		return nil, err
	}
	return &claim{Claim: held, process: p}, nil
}

func (p *process) AmendInbox(ctx context.Context, thread string, keys []string, plan func(checkpoint.Agenda, checkpoint.Inbox) (checkpoint.Amendment, error)) error {
	return p.save(ctx, func() error { return p.Memory.AmendInbox(ctx, thread, keys, plan) })
}

func (p *process) SwapItem(ctx context.Context, s checkpoint.Swap) error {
	return p.save(ctx, func() error { return p.Memory.SwapItem(ctx, s) })
}

func (p *process) EraseItems(ctx context.Context, prefix []string) error {
	return p.save(ctx, func() error { return p.Memory.EraseItems(ctx, prefix) })
}

type claim struct {
	checkpoint.Claim
	process *process
}

func (c *claim) Write(ctx context.Context, b checkpoint.Batch) error {
	return c.process.save(ctx, func() error { return c.Claim.Write(ctx, b) })
}
