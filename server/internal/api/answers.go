package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

var interruptID = regexp.MustCompile(`^[0-9a-f]{32}$`)

// answersOf returns the answers in a command's resume. They all have ids, so
// that however long the run is queued, none can go to a later question. Snap is
// the newest state of the thread, or nil if it has none. Pinned says that the
// request gave that state's checkpoint.
func (s *server) answersOf(ctx context.Context, t *threads.Thread, snap *graph.Snapshot, resume json.RawMessage, pinned bool) ([]graph.Answer, error) {
	byID, named := keyedByID(resume)
	var err error
	if named {
		byID, err = ungroup(snap, byID)
	} else {
		byID, err = assignToWaiting(t, snap, resume)
	}
	if err != nil {
		return nil, err
	}
	ids := slices.Sorted(maps.Keys(byID))
	waiting, err := threads.Waiting(snap, ids...)
	if err != nil {
		return nil, cmp.Or(t.CheckExpired(ctx, snap, ids...), err)
	}
	var replies []threads.Reply
	for _, in := range waiting {
		reply, err := replyOf(in, byID[in.ID])
		if err != nil {
			return nil, &threads.ReplyError{ID: in.ID, Problem: err.Error()}
		}
		replies = append(replies, reply)
	}
	answers, err := threads.Answers(snap, replies...)
	if err != nil || named || s.options.BlindApprovals {
		return answers, err
	}
	unambiguous, err := t.Unambiguous(ctx, snap, replies, pinned)
	if err != nil {
		return nil, err
	}
	if !unambiguous {
		return nil, web.Refuse(http.StatusConflict, "this answer names no interrupt, and may be meant for an earlier request of this thread. "+
			`Key it by the id of the interrupt that you were shown, as in {"command": {"resume": {"INTERRUPT_ID": {"decisions": [...]}}}} for an approval`)
	}
	return answers, nil
}

// keyedByID reports whether a resume is an object whose keys are all interrupts' ids.
func keyedByID(resume json.RawMessage) (wire.Object, bool) {
	var byID wire.Object
	err := json.Unmarshal(resume, &byID)
	if err != nil || len(byID) == 0 {
		return nil, false
	}
	for key := range byID {
		if !interruptID.MatchString(key) {
			return nil, false
		}
	}
	return byID, true
}

// assignToWaiting shares a resume that names no interrupt among those that wait.
func assignToWaiting(t *threads.Thread, snap *graph.Snapshot, resume json.RawMessage) (wire.Object, error) {
	ids := threads.IDs(snap)
	switch {
	case t.Status == checkpoint.Running:
		// What waits may have been asked since the client looked.
		return nil, web.Refuse(http.StatusConflict, "the thread has an unfinished run, so someone else may have just answered: wait for that run, or key the answer by its interrupt's id")
	case len(ids) == 0:
		return nil, web.Refuse(http.StatusConflict, "no interrupt is waiting: it may have been answered already, or expired")
	case len(ids) == 1:
		return wire.Object{ids[0]: resume}, nil
	}
	shown := slices.Concat(wire.Groups(snap.Interrupts)...)
	decisions, _ := wire.ParseDecisions(resume) // An error leaves none, which is refused below.
	if len(decisions) != len(shown) || len(agent.Approvals(snap)) != len(shown) {
		return nil, web.Invalid("%d requests are waiting, so key each answer by its id, or if all are approvals give one decision for each, in this order: %s", len(shown), idsOf(shown))
	}
	return share(shown, decisions), nil
}

// ungroup replaces each answer to a group that waits with answers to its members.
func ungroup(snap *graph.Snapshot, byID wire.Object) (wire.Object, error) {
	if snap == nil {
		return byID, nil
	}
	for _, group := range wire.Groups(snap.Interrupts) {
		id := group.ID()
		answer, answered := byID[id]
		if len(group) == 1 || !answered {
			continue
		}
		decisions, err := wire.ParseDecisions(answer)
		if err != nil {
			return nil, &threads.ReplyError{ID: id, Problem: err.Error()}
		}
		if len(decisions) != len(group) {
			return nil, web.Invalid("interrupt %s has %d requests, and got %d decisions: give one for each, or answer a request alone by its id: %s", id, len(group), len(decisions), idsOf(group))
		}
		delete(byID, id)
		for member, decision := range share(group, decisions) {
			if byID[member] != nil {
				return nil, &threads.ReplyError{ID: member, Problem: "there are two decisions for it"}
			}
			byID[member] = decision
		}
	}
	return byID, nil
}

// share gives each request the decision that is at its place in the list.
func share(requests wire.Group, decisions []wire.Decision) wire.Object {
	byID := wire.Object{}
	for i, in := range requests {
		byID[in.ID], _ = json.Marshal(wire.Decisions{Decisions: decisions[i : i+1]}) // It was decoded from JSON.
	}
	return byID
}

func idsOf(requests wire.Group) string {
	return text.Some(threads.IDs(&graph.Snapshot{Interrupts: requests}))
}

// replyOf reads what a client has sent for one interrupt.
func replyOf(in graph.Interrupt, value json.RawMessage) (threads.Reply, error) {
	reply := threads.Reply{ID: in.ID}
	approval, ok := agent.ApprovalOf(in)
	if !ok {
		reply.Value = value
		return reply, nil
	}
	decisions, err := wire.ParseDecisions(value)
	if err != nil {
		return reply, err
	}
	if len(decisions) > 1 {
		return reply, fmt.Errorf("it is about one call, and there are %d decisions", len(decisions))
	}
	d := decisions[0]
	reply.Decision, reply.Text = d.Type, d.Message
	reply.Always = d.Always
	switch {
	case d.Type != agent.Edit && d.Edited != nil:
		return reply, fmt.Errorf(`only a decision of type "edit" may have an edited_action, and this is %.32q`, d.Type)
	case d.Type != agent.Edit:
		return reply, nil
	case d.Edited == nil || wire.Absent(d.Edited.Args):
		return reply, errors.New("an edit needs an edited_action with args")
	case d.Edited.Name != "" && d.Edited.Name != approval.Tool:
		return reply, fmt.Errorf("an edit may change the arguments of %q, but not the tool to %.64q", approval.Tool, d.Edited.Name)
	}
	reply.Value = d.Edited.Args
	return reply, nil
}
