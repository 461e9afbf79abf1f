// Package program is a compiled graph: its channels, its nodes and the ways
// between them. A program never changes and knows of no run. The functions of
// its nodes stay in package graph, under the same indexes.
package program

import (
	"fmt"

	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/state"
)

// The ends of a graph.
const (
	Start = "__start__"
	End   = "__end__"
)

// A Program is a checked graph.
type Program struct {
	Name     string
	Formerly []string
	Schema   *channel.Schema
	Start    *Node

	// Nodes is sorted by name, which is the order that their writes apply in.
	Nodes []*Node
	Joins []*Join

	// Unstorable says why the program cannot run with a checkpointer, if so.
	Unstorable error

	// RenamesNodes is set if a node has a former name, here or in a listed program.
	RenamesNodes bool

	byName, byFormerName map[string]*Node
}

// A Node is a node and the ways that lead on from it.
type Node struct {
	NodeSpec

	// Index is the node's place in [Program.Nodes], or -1 if it is not there.
	Index int

	Edges    []*Node
	Ends     bool // Ends is set if the node has an edge to End.
	Routes   []Route
	Arrivals []Arrival
}

// A Route picks where to go from a node.
type Route struct {
	RouteSpec

	// Nodes has the node of each target, or nil for End.
	Nodes []*Node
}

// A Join triggers a node once all its sources have finished.
type Join struct {
	From []string // From is sorted.
	To   *Node
	Nth  int // Nth tells apart the joins into one node.
}

// An Arrival is a node's place in a join: indexes into [Program.Joins] and
// [Join.From].
type Arrival struct{ Join, Source int }

// A Target is somewhere to go, by name. Only a Send has Args.
type Target struct {
	Node string
	Send bool
	Args []state.Update
}

// Node returns the node that has or had the given name, or nil.
func (p *Program) Node(name string) *Node { return p.byName[p.CurrentName(name)] }

// Placeholder returns a node that leads nowhere and is in no program. It stands
// for the author of an edit, or for a stored node that has been removed.
func Placeholder(name string) *Node { return &Node{NodeSpec: NodeSpec{Name: name}, Index: -1} }

// Callee returns the program of a child run that a task of n started, given the
// child's key and the name of its graph. It is nil unless n lists exactly one
// such program.
func (n *Node) Callee(key, graph string) *Program {
	if n.Subgraph && n.Called(key) {
		return n.Calls[0]
	}
	var found *Program
	for _, p := range n.Calls {
		if !p.Called(graph) {
			continue
		}
		if found != nil && found != p {
			return nil
		}
		found = p
	}
	return found
}

// A Scope is a program at its place in a thread: outermost, or nested in
// another scope whose channels it shares.
type Scope struct {
	Program *Program
	Parent  *Scope

	// Schema is the program's, plus the channels that it carries for its children.
	Schema *channel.Schema

	// Up has for each slot the parent's slot that it shares, or -1.
	Up []int32
}

// Outermost returns the scope of a run that has no parent.
func (p *Program) Outermost() *Scope { return &Scope{Program: p, Schema: p.Schema} }

// Nest returns the scope of a child run of p. The channels named in arguments
// are the child's own. If carry is set, it also has the channels of s that p
// does not declare.
func (s *Scope) Nest(p *Program, arguments []string, carry bool) (*Scope, error) {
	schema := p.Schema
	if carry {
		schema = schema.Carrying(s.Schema)
	}
	up, errs := schema.Shared(s.Schema, arguments)
	if len(errs) > 0 {
		return nil, fmt.Errorf("graph %q: %w", p.Name, errs[0])
	}
	return &Scope{Program: p, Parent: s, Schema: schema, Up: up}, nil
}

// Shares reports whether writes to a slot are handed back to the parent.
func (s *Scope) Shares(slot int32) bool { return s.Parent != nil && s.Up[slot] >= 0 }
