package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
)

// A crash does not say which run caused it, so a run that is found executing
// after one becomes a suspect. The more crashes it has been through without
// saving anything, the fewer suspects it executes beside. From aloneAt crashes
// it has the process to itself, and only crashes there can fail it.
const (
	aloneAt         = 5
	maxCrashesAlone = 5
)

// maxReprieves is how often saving clears a run within one step of the outermost
// graph. A run can save something at each attempt and still get no further, as
// when it starts a new child each time.
const maxReprieves = 50

// suspectsTogether gives, for each count of crashes below aloneAt, how many
// suspects may execute at once. Zero means that the run is not yet a suspect,
// since one kill must not slow the recovery of a thousand runs.
var suspectsTogether = [aloneAt]int{0, 0, 64, 8, 2}

// isolationTime returns how long a suspect may keep all other runs waiting:
// first for them to stop, and then for itself to save something. It doubles, so
// that a run which is slow to crash is caught in the end.
func isolationTime(crashes int) time.Duration { return time.Minute << min(crashes-aloneAt, 10) }

// A gate decides which attempts may execute together in this process. The zero
// gate is ready for use.
type gate struct {
	mu     sync.Mutex
	passes map[*pass]bool

	// suspects counts the passes by their crashes, below aloneAt.
	suspects [aloneAt]int

	// isolated is the pass that has the process to itself, or is waiting to.
	isolated *pass

	// changed is closed at the next change, if anyone is waiting for one.
	changed chan struct{}
}

// A pass lets one attempt execute. The nil pass admits no run.
type pass struct {
	gate    *gate
	crashes int

	// alone is set if no other attempt was left when the pass was given.
	alone bool

	// drain ends when the queue drains, or when a suspect needs the process.
	drain context.Context
	evict context.CancelCauseFunc

	// counted is set while gate.suspects includes the pass.
	counted bool
}

var errEvicted = errors.New("a run that may crash the process needs it alone")

// enter waits for a pass for a run with so many crashes. It returns nil if ctx or
// drain ends or recheck receives first, since the run may no longer need one.
func (g *gate) enter(ctx, drain context.Context, crashes int, recheck <-chan struct{}) *pass {
	// await unlocks the gate until it changes, and reports whether it did.
	await := func(timeout <-chan time.Time, recheck <-chan struct{}) bool {
		if g.changed == nil {
			g.changed = make(chan struct{})
		}
		changed := g.changed
		g.mu.Unlock()
		defer g.mu.Lock()
		select {
		case <-changed:
			return true
		case <-ctx.Done():
		case <-drain.Done():
		case <-recheck:
		case <-timeout:
		}
		return false
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	for !g.hasRoom(crashes) {
		changed := await(nil, recheck)
		if !changed {
			return nil
		}
	}
	p := &pass{gate: g, crashes: crashes}
	p.drain, p.evict = context.WithCancelCause(drain)
	if crashes < aloneAt {
		p.counted = true
		g.suspects[crashes]++
	} else {
		g.isolated = p
		for other := range g.passes {
			other.evict(errEvicted)
		}
		timeout := time.After(isolationTime(crashes))
		for waiting := true; waiting && len(g.passes) > 0; {
			waiting = await(timeout, nil)
		}
		p.alone = len(g.passes) == 0
		if !p.alone {
			g.clear(p)
		}
	}
	if g.passes == nil {
		g.passes = map[*pass]bool{}
	}
	g.passes[p] = true
	return p
}

// tryEnter is enter for a run that has never crashed, and does not wait.
func (g *gate) tryEnter(ctx, drain context.Context) *pass {
	now := make(chan struct{})
	close(now)
	return g.enter(ctx, drain, 0, now)
}

// hasRoom reports whether a run with so many crashes may join those executing.
func (g *gate) hasRoom(crashes int) bool {
	if g.isolated != nil {
		return false
	}
	if crashes >= aloneAt || suspectsTogether[crashes] == 0 {
		return true
	}
	executing := 0
	limit := suspectsTogether[crashes]
	for level, together := range suspectsTogether {
		if together > 0 && g.suspects[level] > 0 {
			executing += g.suspects[level]
			limit = min(limit, together)
		}
	}
	return executing < limit
}

// clear stops a pass from keeping others out.
func (g *gate) clear(p *pass) {
	if p.counted {
		p.counted = false
		g.suspects[p.crashes]--
	}
	if g.isolated == p {
		g.isolated = nil
	}
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

// clear says that the attempt is no longer a suspect, though it goes on.
func (p *pass) clear() {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	p.gate.clear(p)
}

// leave gives the pass up.
func (p *pass) leave() {
	if p == nil {
		return
	}
	p.evict(nil)
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	delete(p.gate.passes, p)
	p.gate.clear(p)
}

// admits reports whether the pass is good for a run with so many crashes.
func (p *pass) admits(crashes int) bool {
	if p == nil {
		return false
	}
	return crashes <= p.crashes || crashes < aloneAt && suspectsTogether[crashes] == 0
}

func (p *pass) isAlone() bool { return p != nil && p.alone }

// isolationOver returns a channel that receives when an attempt that is alone
// has kept the others waiting for long enough. For any other it is nil.
func (p *pass) isolationOver() <-chan time.Time {
	if !p.isAlone() {
		return nil
	}
	return time.After(isolationTime(p.crashes))
}

// evicted reports whether err is that of a graph which made way for a suspect.
func (p *pass) evicted(err error) bool {
	return p != nil && errors.Is(err, graph.ErrDrained) && errors.Is(context.Cause(p.drain), errEvicted)
}
