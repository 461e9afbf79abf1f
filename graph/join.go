package graph

import (
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/record"
)

// joinProgress says which of a join's sources have finished.
type joinProgress struct {
	arrived []bool
	count   int
}

func (r *run) arrive(a arrival) {
	if r.joins == nil {
		r.joins = make([]joinProgress, len(r.graph.joins))
	}
	p := &r.joins[a.join]
	if p.arrived == nil {
		p.arrived = make([]bool, len(r.graph.joins[a.join].from))
	}
	if !p.arrived[a.source] {
		p.arrived[a.source] = true
		p.count++
	}
}

func (r *run) fireJoins() {
	for i := range r.joins {
		if j := r.graph.joins[i]; r.joins[i].count == len(j.from) {
			r.joins[i] = joinProgress{}
			r.trigger(j.to)
		}
	}
}

// sources returns those of join i that have, or have not, arrived.
func (r *run) sources(i int, arrived bool) (names []string) {
	for k, name := range r.graph.joins[i].from {
		if r.joins[i].arrived[k] == arrived {
			names = append(names, name)
		}
	}
	return names
}

func (r *run) openJoins() (open []OpenJoin) {
	for i := range r.joins {
		if r.joins[i].count > 0 {
			open = append(open, OpenJoin{r.graph.joins[i].to.name, r.sources(i, false)})
		}
	}
	return open
}

func (r *run) storedJoins() (stored []record.Join) {
	for i := range r.joins {
		if j := r.graph.joins[i]; r.joins[i].count > 0 {
			stored = append(stored, record.Join{Node: j.to.name, N: j.nth, Arrived: r.sources(i, true)})
		}
	}
	return stored
}

func (r *run) restoreJoins(stored []record.Join) {
	for _, s := range stored {
		i := slices.IndexFunc(r.graph.joins, func(j *join) bool { return j.to.name == s.Node && j.nth == s.N })
		if i < 0 {
			r.misfit(fmt.Errorf("%w: a join into %q is part-way, and the graph no longer has it", ErrChanged, s.Node))
			continue
		}
		for k, name := range r.graph.joins[i].from {
			if slices.Contains(s.Arrived, name) {
				r.arrive(arrival{i, k})
			}
		}
	}
}
