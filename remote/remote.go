// Package remote delegates to graphs that package server is serving elsewhere.
//
// [New] returns a graph that stands for a served one, to use as a compiled
// subagent or a subgraph: the caller waits for it, and its approvals surface in
// the caller's thread. [Async] gives an agent tools to start such work in the
// background and come back to it.
//
// Only messages and a structured response cross. A served graph has its own
// models, tools, files, guards and budget.
package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// The names of these channels, and of the nodes, are stored.
var (
	threadID = state.Value[string]("remote_thread").Private().Internal()

	// question is the argument of the node "ask".
	question = state.Value[wire.Interrupt]("remote_question").Private().Internal()

	// refusals says, by interrupt, why the server did not take an answer.
	refusals = state.Map[string]("remote_refusals").Private().Internal()

	// late has a note for each answer that came after someone else's.
	late = state.List[string]("remote_late").Private().Internal()
)

const startNode = "start"

// New returns a graph that does its work in a new thread of a served graph. It
// sends its [state.Messages], and adds those that come back.
//
// After a crash or an outage it finds that thread again, and never starts a
// second. When it is cancelled it cancels the remote run, and when resumed it
// continues that. A queue that shuts down leaves the remote run going.
func New(e Endpoint) (*graph.Graph, error) {
	c, err := newClient(e)
	if err != nil {
		return nil, err
	}
	b := graph.New(c.Graph, state.Messages, compiled.Response, threadID, question, refusals, late, sleepless)
	next := graph.NodeOptions{Goto: []string{"ask", sleepNode, graph.End}, OnAbandon: c.abandon}
	b.Node(startNode, c.start, next)
	b.Node("ask", c.ask, graph.NodeOptions{OnAbandon: c.abandon})
	b.Node("wait", c.wait, next)
	b.Node(sleepNode, c.sleep, graph.NodeOptions{OnAbandon: c.abandon})
	b.Edge(graph.Start, startNode)
	b.Edge("ask", "wait")
	b.Edge(sleepNode, "wait")
	return b.Compile(graph.Config{})
}

// start is the only node that may create the thread.
func (c *client) start(ctx context.Context, t *graph.Task) error {
	there := thread{c, derive(t.ID())}
	if len(state.Messages.Get(t)) == 0 {
		return errors.New("a remote graph needs a message to send: start the run with agent.Ask")
	}
	threadID.Set(t, there.id)
	late.Overwrite(t)
	if err := t.Pin(); err != nil { // What the remote run does cannot be seen from here.
		return err
	}
	err := there.begin(ctx, state.Messages.Get(t))
	return there.follow(ctx, t, err)
}

// wait follows the thread after answers or a sleep. If it finds that stopped, someone else
// stopped it, unless this task has been here before.
func (c *client) wait(ctx context.Context, t *graph.Task) error {
	there := thread{c, threadID.Get(t)}
	again := true
	_, err := graph.Durable(ctx, "waited", func(context.Context) (bool, error) {
		again = false
		return true, nil
	})
	if err != nil {
		return err
	}
	if again {
		err = there.begin(ctx, nil)
	}
	return there.follow(ctx, t, err)
}

// stopTimeout bounds the stopping of remote work that the caller no longer wants.
const stopTimeout = 5 * time.Second

// abandon stops the remote work and withdraws its requests, so that no one
// approves on the server what the caller has dropped. A server that is out of
// reach must not keep the caller from its new input, so failures are ignored.
func (c *client) abandon(ctx context.Context, t *graph.Task) error {
	there := thread{c, threadID.Get(t)}
	if t.Node() == startNode {
		there.id = derive(t.ID())
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	_ = there.cancel(ctx)
	s, err := there.look(ctx)
	if err == nil && s.status == waiting {
		_ = there.withdraw(ctx)
	}
	return nil
}

// follow waits for the thread, unless there was an error in setting it to work,
// and gives the task its result, its interrupts or a sleep.
func (t thread) follow(ctx context.Context, task *graph.Task, err error) error {
	var s standing
	if err == nil {
		s, err = t.wait(ctx, !sleepless.Get(task))
	}
	switch {
	case errors.Is(context.Cause(ctx), graph.ErrDrained):
		return ctx.Err() // This process is stopping, and the next will take the wait up.
	case ctx.Err() != nil:
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
		defer cancel()
		// A run that has been taken over leaves the work to its successor.
		err := task.Confirm(grace)
		if err == nil {
			_ = t.cancel(grace) // If this fails, a resume finds the work running.
		}
		return ctx.Err()
	case err != nil:
		return t.explain(err)
	case s.status == failed:
		return t.failure(ctx, s)
	case s.status == cancelled:
		return withCalls(fmt.Errorf("remote thread %s was cancelled on its server", t.id), s.result.Messages)
	case s.status == waiting && len(s.interrupts) == 0:
		stopped := fmt.Errorf("remote thread %s stopped at a breakpoint, which only its server can continue", t.id)
		return resumableError{stopped, model.ErrUnavailable}
	case s.status == succeeded:
		finish(task, s.result)
	case s.status == running:
		task.Goto(sleepNode)
		return nil
	}
	for _, in := range s.interrupts {
		if s.run.Status == wire.RunError { // The server has given the answer back, as after a deploy.
			refusals.Put(task, in.ID, s.run.Error)
		}
		task.Send("ask", question.Of(in))
	}
	return nil
}

// explain says that an outage need not have stopped the remote work.
func (t thread) explain(err error) error {
	if !graph.IsOutage(err) {
		return err
	}
	return fmt.Errorf("remote thread %s is held up or out of reach, and may be doing the work all the same: %w", t.id, err)
}

// begin sets the thread to work, if an earlier attempt stopped, or if it is new
// and there are messages to give it.
func (t thread) begin(ctx context.Context, messages []model.Message) error {
	s, err := t.look(ctx)
	switch {
	case refused(err) == http.StatusNotFound && len(messages) > 0:
	case err != nil || s.status != failed && s.status != cancelled:
		return err
	}
	req := wire.RunRequest{IfNotExists: "create"}
	if len(s.result.Messages) == 0 && len(messages) > 0 {
		req.Input, err = inputOf(messages...)
		if err != nil {
			return err
		}
	}
	return t.submit(ctx, "after "+s.run.RunID, req)
}

// finish gives the task the messages that the remote thread has added, and its response.
func finish(t *graph.Task, res compiled.Result) {
	sent := map[string]bool{}
	for _, m := range state.Messages.Get(t) {
		sent[m.ID] = true
	}
	added := slices.DeleteFunc(res.Messages, func(m model.Message) bool { return sent[m.ID] })
	notes := late.Get(t)
	if len(notes) > 0 {
		// A parent reads only the last reply.
		added = append(added, model.Assistant(agent.JoinPrompt(append([]string{lastReply(added)}, notes...)...)))
	}
	state.Messages.Add(t, added...)
	compiled.Response.Set(t, json.RawMessage(cmp.Or(string(res.Response), "null")))
}

func lastReply(messages []model.Message) string {
	for _, m := range slices.Backward(messages) {
		if m.Role == model.RoleAssistant && m.Text() != "" {
			return m.Text()
		}
	}
	return ""
}

// ask puts one of the remote thread's interrupts to this thread, and passes the
// answer on.
func (c *client) ask(ctx context.Context, t *graph.Task) error {
	in := question.Get(t)
	r, err := relay(ctx, t, in)
	if errors.Is(err, graph.ErrExpired) {
		return nil // The server has the same deadline, and goes on by itself.
	}
	if err != nil {
		return err
	}
	resume, err := json.Marshal(wire.Object{in.ID: r.value})
	if err != nil {
		return err
	}
	// After a rollback the task may have another answer, which is no repeat of the first.
	there := thread{c, threadID.Get(t)}
	err = there.submit(ctx, t.ID()+string(r.value), wire.RunRequest{Command: &wire.Command{Resume: resume}})
	switch {
	case err == nil:
		return r.recordCall(ctx, t)
	case refused(err) == http.StatusConflict:
		fate := "been answered"
		if !in.Deadline.IsZero() {
			fate = "been answered or expired"
		}
		note := fmt.Sprintf("Note: %s had already %s on its server, so the answer given here was not used.", r.about, fate)
		t.Progress(note)
		late.Append(t, note)
		return nil
	case refused(err) == http.StatusUnprocessableEntity:
		refusal, _ := errors.AsType[*statusError](err)
		refusals.Put(t, in.ID, refusal.detail) // It still waits, and so is asked again.
		return nil
	}
	return there.explain(err)
}

// A reply is this thread's answer to a remote interrupt.
type reply struct {
	// about names the interrupt, and value is the answer as the server takes it.
	about string
	value json.RawMessage

	// call describes the call that the answer allows, if it allows one.
	call string
}

// recordCall makes an allowed call an effect of the task, so that the caller's
// model hears of it if the remote work never finishes.
func (r reply) recordCall(ctx context.Context, t *graph.Task) error {
	if r.call == "" {
		return nil
	}
	effect, err := t.Effect(ctx, t.ID())
	if err != nil || effect.Starts > 0 {
		return err
	}
	return effect.Start(r.call)
}

// relay asks a remote interrupt in the task's own thread.
func relay(ctx context.Context, t *graph.Task, in wire.Interrupt) (reply, error) {
	reason, wasRefused := refusals.Get(t, in.ID)
	refusal := "The last answer was refused: " + reason
	a, ok := in.Approval()
	if !ok {
		q := graph.Question[json.RawMessage, json.RawMessage]{Key: in.Key, Schema: in.Schema}
		if wasRefused {
			q.Schema = withNote(in.Schema, refusal) // The value has the asker's own type, with no room for it.
		}
		if !in.Deadline.IsZero() {
			q.Expires = max(time.Until(in.Deadline), time.Microsecond)
		}
		value, err := q.Ask(t, in.Value)
		return reply{about: fmt.Sprintf("the question %q", in.Key), value: value}, err
	}
	if wasRefused {
		a.Description = agent.JoinPrompt(refusal, a.Description)
	}
	answer, err := agent.Relay(ctx, a)
	if err != nil {
		return reply{}, err
	}
	decision, err := wire.FromAnswer(a, answer)
	if err != nil {
		return reply{}, err
	}
	r := reply{about: fmt.Sprintf("the request to call %q", a.Tool)}
	switch decision.Type {
	case agent.Approve:
		r.call = a.Tool + " " + string(a.Args)
	case agent.Edit:
		r.call = a.Tool + " " + string(decision.Edited.Args)
	}
	r.value, err = json.Marshal(wire.Decisions{Decisions: []wire.Decision{decision}})
	return r, err
}

// withNote puts a note ahead of a schema's description. It leaves alone a schema that is no object.
func withNote(schema json.RawMessage, note string) json.RawMessage {
	var keywords wire.Object
	err := json.Unmarshal(schema, &keywords)
	if err != nil || keywords == nil {
		return schema
	}
	var description string
	_ = json.Unmarshal(keywords["description"], &description) // It may have none.
	keywords["description"] = wire.Quote(agent.JoinPrompt(note, description))
	noted, _ := json.Marshal(keywords) // They have just been decoded.
	return noted
}
