package planner

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/program"
)

// joinProgress says which of a join's sources have finished.
type joinProgress struct {
	arrived []bool
	count   int
}

// An OpenJoin is a join that some, but not all, of its sources have reached.
type OpenJoin struct {
	*program.Join
	Arrived, Missing []string
}

func (p *Plan) arrive(a program.Arrival) {
	joins := p.Scope.Program.Joins
	if p.joins == nil {
		p.joins = make([]joinProgress, len(joins))
	}
	progress := &p.joins[a.Join]
	if progress.arrived == nil {
		progress.arrived = make([]bool, len(joins[a.Join].From))
	}
	if !progress.arrived[a.Source] {
		progress.arrived[a.Source] = true
		progress.count++
	}
}

// fireJoins triggers the node of each full join, which then starts to wait again.
func (p *Plan) fireJoins() {
	for i := range p.joins {
		join := p.Scope.Program.Joins[i]
		if p.joins[i].count == len(join.From) {
			p.joins[i] = joinProgress{}
			p.trigger(join.To)
		}
	}
}

// OpenJoins returns the joins that are part-way.
func (p *Plan) OpenJoins() []OpenJoin {
	var all []OpenJoin
	for i, progress := range p.joins {
		if progress.count == 0 {
			continue
		}
		open := OpenJoin{Join: p.Scope.Program.Joins[i]}
		for source, name := range open.From {
			if progress.arrived[source] {
				open.Arrived = append(open.Arrived, name)
			} else {
				open.Missing = append(open.Missing, name)
			}
		}
		all = append(all, open)
	}
	return all
}

// RestoreJoin marks the given sources of the nth join into a node as arrived.
// It reports whether the program has that join.
func (p *Plan) RestoreJoin(node string, nth int, arrived []string) bool {
	for i, join := range p.Scope.Program.Joins {
		if !join.To.Called(node) || join.Nth != nth {
			continue
		}
		for _, name := range arrived {
			if source, ok := slices.BinarySearch(join.From, p.Scope.Program.CurrentName(name)); ok {
				p.arrive(program.Arrival{Join: i, Source: source})
			}
		}
		return true
	}
	return false
}
