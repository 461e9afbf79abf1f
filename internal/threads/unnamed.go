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
// sender did name its checkpoint. Replies that neither run a call nor answer an
// [agent.Question] always pass.
//
// The danger is another request, which the sender may have in mind instead. A
// checkpoint rules out only the requests of other steps, since one step, or a
// subagent inside it, can ask several times.
func (t *Thread) Unambiguous(ctx context.Context, snap *graph.Snapshot, replies []Reply, pinned bool) (bool, error) {
	questions := agent.Questions(snap)
	binds := func(r Reply) bool {
		isAnswer := slices.ContainsFunc(questions, func(q agent.Question) bool { return q.ID == r.ID })
		return isAnswer || r.Decision == agent.Approve || r.Decision == agent.Edit
	}
	if !slices.ContainsFunc(replies, binds) {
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
	for _, in := range snap.Interrupts {
		id, chain := callOf(in)
		waiting[id] = true
		for _, link := range chain {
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

// callOf returns the call that an interrupt is about, or "", and the calls above it.
func callOf(in graph.Interrupt) (id string, chain []agent.Delegation) {
	if a, ok := agent.ApprovalOf(in); ok {
		return a.CallID, a.Chain
	}
	q, _ := agent.QuestionOf(in)
	return q.CallID, q.Chain
}

// inStep reports whether an agent's request may have been made by the step after
// snap, whose calls are given. In doubt it reports true.
func inStep(snap *graph.Snapshot, calls []model.Call, in graph.Interrupt) bool {
	id, _ := callOf(in)
	if id == "" {
		return false
	}
	if in.Namespace == snap.Namespace {
		return calls == nil || slices.ContainsFunc(calls, func(c model.Call) bool { return c.ID == id })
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
