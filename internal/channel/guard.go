package channel

import "sync"

// A Guard lets goroutines share a view until it is taken away. After that,
// reads give nothing and writes are ignored.
type Guard struct {
	sync.Mutex
	View *View
}

// A Port makes the struct that embeds it a [Writer] on a guarded view, and adds
// nothing else to its API.
type Port struct{ guard Guard }

// GuardOf returns p's guard.
func GuardOf(p *Port) *Guard { return &p.guard }

func (p *Port) read(d *Def) any {
	p.guard.Lock()
	defer p.guard.Unlock()
	if p.guard.View == nil {
		return nil
	}
	return p.guard.View.read(d)
}

func (p *Port) write(d *Def, verb Verb, key string, val any) {
	p.guard.Lock()
	defer p.guard.Unlock()
	if p.guard.View != nil {
		p.guard.View.write(d, verb, key, val)
	}
}
