package wire

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A Group is what clients see as one interrupt: the approvals that wait in one
// run, which are those of one reply, or else a single question.
type Group []graph.Interrupt

// Groups returns the groups of some interrupts, in the order of their first members.
func Groups(interrupts []graph.Interrupt) []Group {
	var groups []Group
	byNamespace := map[string]int{}
	for _, in := range interrupts {
		_, isApproval := agent.ApprovalOf(in)
		i, begun := byNamespace[in.Namespace]
		if isApproval && begun {
			groups[i] = append(groups[i], in)
			continue
		}
		if isApproval {
			byNamespace[in.Namespace] = len(groups)
		}
		groups = append(groups, Group{in})
	}
	return groups
}

// halfID is half the length of an interrupt's id.
const halfID = 16

// ID returns the id of the group's only member, or else one that changes with its members.
// Decisions are matched to requests by their order, so they must not reach another list.
func (g Group) ID() string {
	if len(g) == 1 {
		return g[0].ID
	}
	digest := sha256.New()
	for _, in := range g {
		digest.Write([]byte(in.ID))
	}
	return Stem(g[0].ID) + hex.EncodeToString(digest.Sum(nil))[:halfID]
}

// Stem returns the part of an interrupt's id that is also in that of any group which it leads.
func Stem(id string) string { return id[:min(halfID, len(id))] }

// Interrupt returns the group as clients see it.
func (g Group) Interrupt() Interrupt {
	if len(g) == 1 {
		return FromInterrupt(g[0])
	}
	approvals := make([]agent.Approval, len(g))
	for i, in := range g {
		approvals[i], _ = agent.ApprovalOf(in) // Only approvals share a group.
	}
	return fromApprovals(g.ID(), approvals)
}
