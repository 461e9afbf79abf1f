package threads

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
	"github.com/deepgraph-go/deepgraph/queue"
)

// This file decides what someone who is not an admin may do to a thread that they see.
//
// A gate stands between a call and its tool, whatever state the call came from, so a fork
// or a replay only asks again. What is left to refuse is answering without the role, going
// round the node that asks, and changing the thread under whoever is to decide.

// Decider returns the role that the principal would need to answer an interrupt of the
// thread, or "" if they may answer it.
func (t *Thread) Decider(ctx context.Context, in graph.Interrupt) agent.Role {
	p := PrincipalOf(ctx)
	approval, isApproval := agent.ApprovalOf(in)
	switch {
	case isApproval && !p.Role.Includes(approval.Role):
		return approval.Role
	case !isApproval && !p.controls(t.Head.Metadata):
		return agent.RoleUser // An agent's or a workflow's question is for the thread's owner.
	}
	return ""
}

// deciders returns the [Pause.Deciders] of some interrupts.
func (t *Thread) deciders(ctx context.Context, interrupts []graph.Interrupt) map[string]agent.Role {
	roles := map[string]agent.Role{}
	for _, in := range interrupts {
		role := t.Decider(ctx, in)
		if role != "" {
			roles[in.ID] = role
		}
	}
	return roles
}

// An intent is what a request asks for, as [graph.Graph.EncodeInput] tells it.
type intent struct {
	Mode    int               `json:"mode"`
	Writes  []json.RawMessage `json:"writes"`
	Targets []target          `json:"targets"`
}

type target struct {
	Node string `json:"node"`
}

// These are the modes of an encoded input, whose numbers are stored.
const (
	modeNew = iota
	modeResume
)

func (s *Service) intentOf(req *queue.Request) (in intent, err error) {
	g := s.graphs[req.Graph]
	if g == nil {
		return in, invalid("there is no graph %.64q", req.Graph)
	}
	data, err := g.EncodeInput(req.Input)
	if err != nil {
		return in, err
	}
	err = json.Unmarshal(data, &in)
	return in, err
}

// onlyResumes reports whether the thread is to go on as it stands.
func (in intent) onlyResumes() bool {
	return in.Mode == modeResume && len(in.Writes)+len(in.Targets) == 0
}

var errSkipsNodes = forbidden("only an admin may choose the node that runs next or write inside a subagent, since that could pass a gate by")

// permitRun returns the owner that a request's thread has or will have, or why the
// principal may not submit it. The queue checks that owner as it stores the run.
func (s *Service) permitRun(ctx context.Context, req *queue.Request) (owner string, err error) {
	p := PrincipalOf(ctx)
	if p.isAdmin() {
		return s.ownerFor(ctx, req.Options.Thread)
	}
	in, err := s.intentOf(req)
	if err != nil {
		return "", err
	}
	skips := slices.ContainsFunc(in.Targets, func(to target) bool { return to.Node != graph.End })
	if skips || req.Options.Namespace != "" {
		return "", errSkipsNodes
	}
	t, err := s.Get(ctx, req.Options.Thread)
	if errors.Is(err, checkpoint.ErrNotFound) && in.Mode == modeNew && req.Options.Checkpoint == 0 {
		return p.Name, nil // If it is another's, the queue does not find it either.
	}
	if err != nil {
		return "", err
	}
	return t.Head.Metadata[checkpoint.OwnerKey], t.permitRun(ctx, req, in)
}

// ownerFor returns a thread's owner, or the principal's name if there is no such thread yet.
func (s *Service) ownerFor(ctx context.Context, thread string) (string, error) {
	head, err := s.head(ctx, thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return PrincipalOf(ctx).Name, nil
	}
	return head.Metadata[checkpoint.OwnerKey], err
}

func (t *Thread) permitRun(ctx context.Context, req *queue.Request, in intent) error {
	if !PrincipalOf(ctx).controls(t.Head.Metadata) && !onlyAnswers(req, in) {
		return errNotOwner(t.Head.ID)
	}
	if err := t.permitAnswers(ctx, req.Input.Answers()); err != nil || in.onlyResumes() {
		return err
	}
	if err := t.permitWork(ctx); err != nil {
		return err
	}
	switch {
	case in.Mode == modeResume:
		return t.permitEdit(ctx, 0)
	case in.Mode != modeNew || req.IfBusy == queue.Steer:
		return t.permitJoining(ctx, req.Options.Checkpoint)
	}
	return nil
}

// onlyAnswers reports whether a request gives answers, and changes nothing else about
// the thread or its runs.
func onlyAnswers(req *queue.Request, in intent) bool {
	o := &req.Options
	setsLimits := o.StepLimit != 0 || o.PauseBefore != nil || o.PauseAfter != nil
	stopsRuns := req.IfBusy == queue.Interrupt || req.IfBusy == queue.Rollback
	return in.onlyResumes() && len(req.Input.Answers()) > 0 && !setsLimits && !stopsRuns && !req.Temporary
}

func (t *Thread) permitAnswers(ctx context.Context, answers []graph.Answer) error {
	if len(answers) == 0 {
		return nil
	}
	ids := make([]string, len(answers))
	for i, a := range answers {
		ids[i] = a.ID
	}
	snap, err := t.State(ctx, "")
	if err != nil {
		return err
	}
	waiting, err := Waiting(snap, ids...)
	for _, in := range waiting {
		switch role := t.Decider(ctx, in); role {
		case "":
		case agent.RoleUser:
			return errNotOwner(t.Head.ID)
		default:
			return forbidden("interrupt %s must be decided by someone with the role %s", in.ID, role)
		}
	}
	return err
}

// permitWork refuses to give work to a background task, which gets it from its parent
// and so through the parent's gates.
func (t *Thread) permitWork(ctx context.Context) error {
	saver, hasInbox := t.service.archive.Saver.(checkpoint.InboxSaver)
	if !hasInbox || PrincipalOf(ctx).isAdmin() {
		return nil
	}
	link, err := inbox.ReadLink(ctx, saver, t.Head.ID)
	if err == nil && link != nil {
		return forbidden("thread %q is a background task, which only its parent or an admin may give work: write to thread %q", t.Head.ID, link.Parent)
	}
	return err
}

// permitUpdate returns why the principal may not make an edit.
func (t *Thread) permitUpdate(ctx context.Context, edit *Edit) error {
	p := PrincipalOf(ctx)
	switch {
	case p.isAdmin():
		return nil
	case !p.controls(t.Head.Metadata):
		return errNotOwner(t.Head.ID)
	case edit.Namespace != "" || edit.AsNode != "" && edit.AsNode != graph.End:
		return errSkipsNodes
	}
	if err := t.permitWork(ctx); err != nil {
		return err
	}
	return t.permitEdit(ctx, edit.Checkpoint)
}

// permitEdit refuses to change a state while the thread waits for another's decision.
// The checkpoint is 0 for the newest.
func (t *Thread) permitEdit(ctx context.Context, checkpointID uint64) error {
	snap, err := t.State(ctx, "")
	if err != nil || snap == nil {
		return err
	}
	for _, in := range snap.Interrupts {
		role := t.Decider(ctx, in)
		if role != "" {
			return forbidden("thread %q cannot be edited while it waits for someone with the role %s: wait, or drop the request with new input", t.Head.ID, role)
		}
	}
	return t.permitJoining(ctx, checkpointID)
}

// permitJoining refuses to put the principal's words into a run that acts for someone
// else, as one may that a Go program or the command has started on their thread.
func (t *Thread) permitJoining(ctx context.Context, checkpointID uint64) error {
	snap, err := t.StateAt(ctx, "", checkpointID)
	if err != nil || snap == nil {
		return err
	}
	principal := snap.Run.Principal
	if len(snap.Tasks) > 0 && principal != "" && principal != PrincipalOf(ctx).Name {
		return forbidden("that run of thread %q acts for someone else, so you cannot change, steer or replay it: send new input", t.Head.ID)
	}
	return nil
}

// permitSignal refuses a signal that any of the graphs keeps for admins. The thread's own
// graph is not enough to go by, since a signal is kept for whichever runs there later.
func (s *Service) permitSignal(ctx context.Context, name string) error {
	for _, g := range s.graphs {
		if g.AdminOnly(name) && !PrincipalOf(ctx).isAdmin() {
			return forbidden("only an admin may send the signal %q", name)
		}
	}
	return nil
}
