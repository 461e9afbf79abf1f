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

// Read and write handle the commonest case themselves. It calls nothing, so it
// cannot panic and needs no defer.

func (p *Port) read(d *Def) any {
	g := &p.guard
	g.Lock()
	if v := g.View; v != nil && len(v.ops) == 0 && len(v.args) == 0 {
		if slot := v.schema.near(d); slot >= 0 {
			cur := v.base[slot]
			g.Unlock()
			return cur
		}
	}
	return g.readAndUnlock(d)
}

func (g *Guard) readAndUnlock(d *Def) any {
	defer g.Unlock()
	if g.View == nil {
		return nil
	}
	return g.View.read(d)
}

func (p *Port) write(d *Def, verb Verb, key string, val any) {
	g := &p.guard
	g.Lock()
	if v := g.View; v != nil && verb == Set && !v.seal {
		if slot := v.schema.near(d); slot >= 0 && !d.slices {
			v.ops = append(v.ops, Op{Slot: slot, Verb: Set, Val: val})
			g.Unlock()
			return
		}
	}
	g.writeAndUnlock(d, verb, key, val)
}

func (g *Guard) writeAndUnlock(d *Def, verb Verb, key string, val any) {
	defer g.Unlock()
	if g.View != nil {
		g.View.write(d, verb, key, val)
	}
}
