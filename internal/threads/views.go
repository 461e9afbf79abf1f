package threads

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// This file has what the command shows of threads, as plain data. The command gets it
// from a service of its own, or as JSON from a server's, and prints both alike.

// A Heading is the start of all that is shown of a thread.
type Heading struct {
	Thread   string            `json:"thread"`
	Status   checkpoint.Status `json:"status"`
	Created  time.Time         `json:"created"`
	Updated  time.Time         `json:"updated"`
	Metadata map[string]string `json:"metadata"`
}

func (t *Thread) heading() Heading {
	h := Heading{t.Head.ID, t.Status, t.Head.Created, t.Head.Updated, t.Head.Metadata}
	if h.Metadata == nil {
		h.Metadata = map[string]string{}
	}
	return h
}

// A Timing is what a thread waits for besides answers.
type Timing struct {
	// Waits has those of a pause. In a [Summary] or a [View], the delayed runs follow.
	Waits []Pending `json:"waits,omitempty"`

	// Due is when a wait of the pause ends or a request expires, whichever is first.
	Due time.Time `json:"due,omitzero"`
}

// A Pause is all that a thread waits for.
type Pause struct {
	Timing
	Interrupts []graph.Interrupt `json:"interrupts"`

	// Deciders has, by id, the role that each interrupt needs which the principal may not answer.
	Deciders map[string]agent.Role `json:"deciders,omitempty"`
}

// PauseOf takes a snapshot that may be nil.
func PauseOf(snap *graph.Snapshot) Pause {
	if snap == nil {
		return Pause{}
	}
	p := Pause{Interrupts: snap.Interrupts}
	if snap.Status == checkpoint.Paused {
		p.Timing = Timing{Waits: TaskWaits(snap), Due: snap.Due().UTC()}
	}
	return p
}

// Snapshot returns one that has only the interrupts, which is enough to check answers.
func (p Pause) Snapshot() *graph.Snapshot { return &graph.Snapshot{Interrupts: p.Interrupts} }

// Questions returns those of the interrupts that an agent puts to its user. A [Reply]
// answers one with its Text.
func (p Pause) Questions() []agent.Question { return agent.Questions(p.Snapshot()) }

// A Summary is one thread of a list.
type Summary struct {
	Heading
	Pause
	Prompt string `json:"prompt,omitempty"` // Prompt is the start of its first.
}

// Summaries is a list of threads. Problem has the errors of those that could not be read.
type Summaries struct {
	Threads []Summary `json:"threads"`
	Problem string    `json:"problem,omitempty"`
}

// Summaries lists the threads that have a status, or with "" all. It reads the newest
// state only of those that are paused.
func (s *Service) Summaries(ctx context.Context, status checkpoint.Status) (Summaries, error) {
	var query Query
	if status != "" {
		query.Statuses = []checkpoint.Status{status}
	}
	var list Summaries
	var problems error
	for t, err := range s.List(ctx, query) {
		var snap *graph.Snapshot
		if err == nil && t.Status == checkpoint.Paused {
			snap, err = t.State(ctx, "")
		}
		problems = errors.Join(problems, err)
		if t == nil {
			continue
		}
		delays, err := t.delays(ctx)
		problems = errors.Join(problems, err)
		pause := PauseOf(snap)
		pause.Waits = append(pause.Waits, delays...)
		list.Threads = append(list.Threads, Summary{t.heading(), pause, t.firstPrompt(ctx)})
	}
	list.Problem = textOf(problems)
	return list, ctx.Err()
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// A View is a thread at one checkpoint.
type View struct {
	Heading
	Pause
	Conversation
	Checkpoint uint64                     `json:"checkpoint"`
	Values     map[string]json.RawMessage `json:"values"` // Values has the other channels.
	Tasks      []TaskView                 `json:"tasks"`  // Tasks has the unfinished tasks.
	Subagents  []SubagentView             `json:"subagents"`
	Decisions  []Decision                 `json:"decisions"` // These are the decisions of the whole thread.
	Principal  string                     `json:"principal"` // Principal is who started the latest run.
	Usage      Usage                      `json:"usage"`
	RunUsage   Usage                      `json:"run_usage"`
}

// A TaskView is an unfinished task.
type TaskView struct {
	Node  string `json:"node"`
	Error string `json:"error"`
}

// A SubagentView is a child run, with the call that started it.
type SubagentView struct {
	Call  string `json:"call"`
	Agent string `json:"agent"`
}

// View returns a thread at a checkpoint, or with 0 as it is now.
func (s *Service) View(ctx context.Context, id string, at uint64) (View, error) {
	t, err := s.Get(ctx, id)
	if err != nil {
		return View{}, err
	}
	var delays []Pending
	if at == 0 {
		delays, err = t.delays(ctx)
		if err != nil {
			return View{}, err
		}
	}
	snap, err := t.StateAt(ctx, "", at)
	switch {
	case at != 0 && errors.Is(err, checkpoint.ErrNotFound):
		return View{}, invalid("thread %q has no checkpoint %d", id, at)
	case err != nil:
		return View{}, err
	case snap == nil && len(delays) > 0:
		return t.viewBeforeStart(delays), nil
	case snap == nil:
		return View{}, invalid("thread %q has never run, so there is nothing to show", id)
	}
	v, err := t.viewOf(snap)
	if err != nil {
		return v, err
	}
	v.Waits = append(v.Waits, delays...)
	v.Deciders = t.deciders(ctx, v.Interrupts)
	newest := snap
	if at != 0 {
		newest, err = t.State(ctx, "")
		if err != nil {
			return v, err
		}
	}
	v.Decisions, err = t.decisionsWithQueued(ctx, newest)
	if err != nil {
		return v, err
	}
	describe := t.conversation
	if snap.Checkpoint != newest.Checkpoint {
		describe = t.pastConversation
	}
	v.Conversation, err = describe(ctx, snap, v.Messages, v.Decisions)
	if err != nil {
		return v, err
	}
	children, err := t.Children(ctx)
	for _, c := range children {
		v.Subagents = append(v.Subagents, SubagentView{c.Key, c.Name})
	}
	return v, err
}

// viewBeforeStart returns the view of a thread that has nothing but delayed runs.
func (t *Thread) viewBeforeStart(delays []Pending) View {
	return View{
		Heading: t.heading(), Pause: Pause{Timing: Timing{Waits: delays}}, Usage: ThreadUsage(nil), RunUsage: RunUsage(nil),
		Conversation: Conversation{Messages: []model.Message{}, Calls: []Call{}},
		Values:       map[string]json.RawMessage{}, Tasks: []TaskView{}, Subagents: []SubagentView{}, Decisions: []Decision{},
	}
}

func (t *Thread) viewOf(snap *graph.Snapshot) (v View, err error) {
	v = View{
		Heading: t.heading(), Pause: PauseOf(snap), Checkpoint: snap.Checkpoint,
		Principal: snap.Run.Principal, Usage: ThreadUsage(snap), RunUsage: RunUsage(snap),
		Tasks: []TaskView{}, Subagents: []SubagentView{},
	}
	v.Values, err = snap.JSON()
	if err != nil {
		return v, err
	}
	// Another program may keep something else under that name.
	v.Messages = state.Messages.Get(snap)
	if snap.Err() == nil {
		delete(v.Values, "messages")
	}
	for _, task := range snap.Tasks {
		if !task.Done {
			v.Tasks = append(v.Tasks, TaskView{task.Node, task.Error})
		}
	}
	return v, nil
}

// A CheckpointView is one checkpoint of a history.
type CheckpointView struct {
	Checkpoint uint64       `json:"checkpoint"`
	Parent     uint64       `json:"parent"`
	Step       int          `json:"step"`
	Source     graph.Source `json:"source"`
	Time       time.Time    `json:"time"`
	Next       []string     `json:"next"`
}

// A History is a list of checkpoints. Problem has the errors of those that could not be read.
type History struct {
	Checkpoints []CheckpointView `json:"checkpoints"`
	Problem     string           `json:"problem,omitempty"`
}

// History lists a thread's newest checkpoints, or with a limit of 0 all.
func (s *Service) History(ctx context.Context, id string, limit uint64) (History, error) {
	t, err := s.Get(ctx, id)
	if err != nil {
		return History{}, err
	}
	views := []CheckpointView{}
	var problems error
	for snap, err := range t.History(ctx, "", 0) {
		if err != nil {
			problems = errors.Join(problems, err)
			continue
		}
		v := CheckpointView{snap.Checkpoint, snap.Parent, snap.Step, snap.Source, snap.Time, []string{}}
		for _, task := range snap.Tasks {
			v.Next = append(v.Next, task.Node)
		}
		views = append(views, v)
		if uint64(len(views)) == limit {
			break
		}
	}
	return History{views, textOf(problems)}, nil
}
