package page

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
)

// An ask is an interrupt: an approval, an agent's question to its user, or a workflow's own question.
// Its JSON values are strings, since a browser would round their numbers.
type ask struct {
	ID        string        `json:"id"`
	Namespace string        `json:"namespace"`
	Item      string        `json:"item,omitempty"`     // Item is that of the map step or the Send that asks.
	Answered  bool          `json:"answered,omitempty"` // Answered is set if a queued run carries an answer.
	Asked     time.Time     `json:"asked"`
	Deadline  time.Time     `json:"deadline,omitzero"`
	Expired   bool          `json:"expired,omitempty"` // Expired is set until the run has gone on.
	Decider   agent.Role    `json:"decider,omitempty"` // Decider is who must answer, if the caller may not.
	Approval  *approval     `json:"approval,omitempty"`
	ToUser    *userQuestion `json:"to_user,omitempty"`
	Question  *question     `json:"question,omitempty"`
}

type approval struct {
	Agent       string           `json:"agent"`
	Chain       []delegation     `json:"chain"`
	CallID      string           `json:"call_id"`
	Tool        string           `json:"tool"`
	Args        string           `json:"args"`
	Diff        []diffLine       `json:"diff,omitempty"`
	Description string           `json:"description,omitempty"`
	Decisions   []agent.Decision `json:"decisions"`
	InDoubt     bool             `json:"in_doubt,omitempty"`
	Starts      int              `json:"starts,omitempty"`
}

type userQuestion struct {
	Agent    string       `json:"agent"`
	Chain    []delegation `json:"chain"`
	Text     string       `json:"text"`
	Choices  []string     `json:"choices,omitempty"`
	FreeText bool         `json:"free_text"`
}

type delegation struct {
	Agent       string `json:"agent"`
	Description string `json:"description,omitempty"`
}

type question struct {
	Node    string   `json:"node"`
	Key     string   `json:"key"`
	Value   string   `json:"value"`
	Schema  string   `json:"schema"`
	Text    bool     `json:"text,omitempty"`    // Text is set if the answer is a string.
	Choices []string `json:"choices,omitempty"` // Choices lists the answers, if they are few.
}

// asks returns the thread's interrupts. Decisions has those that are about them.
func (t *reading) asks(ctx context.Context, decisions []threads.Decision) ([]ask, error) {
	snap, err := t.state(ctx, "")
	if err != nil {
		return nil, err
	}
	if len(snap.Interrupts) == 0 {
		return []ask{}, nil
	}
	items, err := t.InterruptItems(ctx)
	if err != nil {
		return nil, err
	}
	asked := map[string]time.Time{}
	for _, d := range decisions {
		asked[d.ID] = d.Asked
	}
	asks := make([]ask, len(snap.Interrupts))
	for i, in := range snap.Interrupts {
		asks[i], err = t.askOf(ctx, in)
		if err != nil {
			return nil, err
		}
		asks[i].Item = items[in.ID]
		asks[i].Asked = cmp.Or(asked[in.ID], t.Head.Updated) // Format 1 stored no times.
	}
	return asks, nil
}

func (t *reading) askOf(ctx context.Context, in graph.Interrupt) (ask, error) {
	shown := ask{ID: in.ID, Namespace: in.Namespace, Answered: t.Answered(in.ID), Deadline: in.Deadline, Decider: t.Decider(ctx, in)}
	shown.Expired = threads.Overdue(in.Deadline) && !shown.Answered
	if q, ok := agent.QuestionOf(in); ok {
		chain, err := t.delegations(ctx, in.Namespace, q.Chain)
		shown.ToUser = &userQuestion{Agent: q.Agent, Chain: chain, Text: q.Text, Choices: q.Choices, FreeText: q.FreeText}
		return shown, err
	}
	a, ok := agent.ApprovalOf(in)
	if !ok {
		shown.Question = questionOf(in)
		return shown, nil
	}
	chain, err := t.delegations(ctx, in.Namespace, a.Chain)
	if a.InDoubt {
		_, a.Description, _ = strings.Cut(a.Description, "\n\n") // The page has its own warning in place of the first paragraph.
	}
	shown.Approval = &approval{
		Agent: a.Agent, Chain: chain, CallID: a.CallID, Tool: a.Tool, Args: string(a.Args), Diff: diffOf(string(a.Args)),
		Description: a.Description, Decisions: a.Decisions, InDoubt: a.InDoubt, Starts: a.Starts,
	}
	return shown, err
}

func questionOf(in graph.Interrupt) *question {
	q := &question{Node: in.Node, Key: in.Key, Value: string(in.Value), Schema: string(in.Schema)}
	var schema struct {
		Type string
		Enum []json.RawMessage
	}
	_ = json.Unmarshal(in.Schema, &schema) // Any other schema is answered in JSON.
	for _, choice := range schema.Enum {
		q.Choices = append(q.Choices, string(choice))
	}
	q.Text = schema.Type == "string"
	if schema.Type == "boolean" && q.Choices == nil {
		q.Choices = []string{"true", "false"}
	}
	return q
}

// delegations follows a chain down to a namespace, and finds the task that each
// of its calls gave. Links beyond the thread, on a remote server, have none.
func (t *reading) delegations(ctx context.Context, namespace string, chain []agent.Delegation) ([]delegation, error) {
	links := make([]delegation, len(chain))
	for i, d := range chain {
		links[i].Agent = d.Agent
	}
	for i, at := 0, ""; i < len(chain); {
		snap, err := t.state(ctx, at)
		if err != nil {
			return nil, err
		}
		child := childToward(snap, namespace)
		// Any other child is a subgraph, with the delegating agent inside it.
		if child.Key == chain[i].CallID || child.Namespace == "" {
			links[i].Description, err = t.task(ctx, at, chain[i].CallID, child.Namespace)
			if err != nil {
				return nil, err
			}
			i++
		}
		at = child.Namespace
		if at == "" {
			break
		}
	}
	return links, nil
}

// childToward returns the child run that is or holds a namespace, if any.
func childToward(snap *graph.Snapshot, namespace string) graph.Child {
	for _, task := range snap.Tasks {
		for _, c := range task.Children {
			if strings.HasPrefix(namespace, c.Namespace) {
				return c
			}
		}
	}
	return graph.Child{}
}

// task returns what a call in one namespace asked of its child, which may be "".
func (t *reading) task(ctx context.Context, namespace, callID, child string) (string, error) {
	messages, err := t.messages(ctx, namespace)
	var args struct{ Description string }
	if call := findCall(messages, callID); call != nil {
		_ = json.Unmarshal([]byte(call.Args), &args) // Only the task tool is sure to have one.
	}
	if err != nil || child == "" {
		return args.Description, err
	}
	// A reviewer may have edited the call, and what counts is what the child got.
	messages, err = t.messages(ctx, child)
	got := ""
	for _, m := range messages {
		if m.Role == model.RoleUser {
			got = m.Text()
			if args.Description != "" && (got == args.Description || strings.HasSuffix(got, "\n"+args.Description)) {
				return args.Description, nil // A fork's task comes after a preamble.
			}
		}
	}
	return got, err
}
