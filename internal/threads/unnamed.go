package threads

import (
	"context"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// Unambiguous reports whether replies whose sender named no interrupt can only be
// meant for what waits in snap, the thread's newest state. Pinned says that the
// sender did name its checkpoint. Replies that run no call always pass.
//
// The danger is another request, which the sender may have in mind instead. A
// checkpoint rules out only the requests of other steps, since one step, or a
// subagent inside it, can ask several times.
func (t *Thread) Unambiguous(ctx context.Context, snap *graph.Snapshot, replies []Reply, pinned bool) (bool, error) {
	runsCall := func(r Reply) bool { return r.Decision == agent.Approve || r.Decision == agent.Edit }
	if !slices.ContainsFunc(replies, runsCall) {
		return true, nil
	}
	asked, err := t.service.archive.Decisions(ctx, t.Head.ID)
	if err != nil {
		return false, err
	}
	replied := map[string]bool{}
	for _, r := range replies {
		replied[r.ID] = true
	}
	calls := stepCalls(snap)
	for _, d := range asked {
		if replied[d.ID] {
			continue
		}
		if !pinned || inStep(snap, calls, d.Interrupt) {
			return false, nil
		}
	}
	return true, nil
}

// stepCalls returns the calls of the model's reply that the step after snap is
// carrying out. It returns nil if the conversation has no such reply.
func stepCalls(snap *graph.Snapshot) []model.Call {
	waiting := map[string]bool{}
	for _, a := range agent.Approvals(snap) {
		waiting[a.CallID] = true
		for _, link := range a.Chain {
			waiting[link.CallID] = true
		}
	}
	for _, m := range slices.Backward(Messages(snap)) {
		calls := m.Calls()
		if slices.ContainsFunc(calls, func(c model.Call) bool { return waiting[c.ID] }) {
			return calls
		}
	}
	return nil
}

// inStep reports whether an approval may have been asked for by the step after
// snap, whose calls are given. In doubt it reports true.
func inStep(snap *graph.Snapshot, calls []model.Call, in graph.Interrupt) bool {
	a, ok := agent.ApprovalOf(in)
	if !ok {
		return false
	}
	if in.Namespace == snap.Namespace {
		return calls == nil || slices.ContainsFunc(calls, func(c model.Call) bool { return c.ID == a.CallID })
	}
	for _, task := range snap.Tasks {
		for _, child := range task.Children {
			if strings.HasPrefix(in.Namespace, child.Namespace) {
				return true
			}
		}
	}
	return false
}
