package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A question is an approval to put to a person.
type question struct {
	display.Request
	schema json.RawMessage // of its answer
}

// decide asks about all that is waiting, so that the calls then run in
// parallel. A person may take hours, so the database is closed meanwhile. It is
// open again if there are answers.
func (r *runner) decide(ctx context.Context, p *display.Prompter, snap *graph.Snapshot) ([]graph.Answer, error) {
	var questions []question
	for _, in := range snap.Interrupts {
		if a, ok := agent.ApprovalOf(in); ok && !r.later[in.ID] {
			questions = append(questions, question{display.Request{Approval: a, Replaces: r.replaced(ctx, in, a)}, in.Schema})
		}
	}
	r.store.close()
	answers, err := r.ask(ctx, p, questions)
	if len(answers) == 0 {
		return nil, err
	}
	if err := r.reopen(ctx, questions, answers); err != nil {
		r.reportLost(answers)
		return nil, err
	}
	return answers, nil
}

// ask collects decisions. If the person quits part-way, none of them counts.
func (r *runner) ask(ctx context.Context, p *display.Prompter, questions []question) (answers []graph.Answer, _ error) {
	for _, q := range questions {
		answer, err := p.Ask(ctx, q.Request, func(answer graph.Answer) error {
			// The resume would refuse it too, but with the other answers.
			return tool.FromSchema("answer", "An answer.", q.schema, unused).Validate(string(answer.Value))
		})
		switch {
		case err == nil:
			answers = append(answers, answer)
		case errors.Is(err, display.ErrLater):
			r.later[q.ID] = true
		case errors.Is(err, display.ErrQuit):
			r.reportLost(answers)
			return nil, nil
		default:
			return nil, fmt.Errorf("asking for approval: %w", err)
		}
	}
	return answers, nil
}

func unused(context.Context, json.RawMessage) (tool.Result, error) {
	return tool.Result{}, errors.ErrUnsupported
}

func (r *runner) reportLost(answers []graph.Answer) {
	if len(answers) > 0 {
		r.log.Printf("The %s just made did not take effect.", count(len(answers), "decision"))
	}
}

// reopen opens the database, and checks that the calls that were decided are
// still waiting as they were shown.
func (r *runner) reopen(ctx context.Context, questions []question, answers []graph.Answer) error {
	s, err := r.awaitStore(ctx)
	if err != nil {
		return err
	}
	r.store = s
	now, err := s.State(ctx, graph.Options{Thread: r.thread})
	if err != nil {
		return err
	}
	pending := agent.Approvals(now)
	for _, q := range questions {
		same := func(a agent.Approval) bool { return a.ID == q.ID && a.Tool == q.Tool && bytes.Equal(a.Args, q.Args) }
		if answered(answers, q.Approval) && !slices.ContainsFunc(pending, same) {
			return fmt.Errorf("approval %s (%s) has been answered or dropped elsewhere", q.ID, q.Tool)
		}
	}
	return nil
}

// replaced returns the text that a write_file would replace, if there is any.
func (r *runner) replaced(ctx context.Context, in graph.Interrupt, a agent.Approval) *string {
	var args struct {
		Path string `json:"file_path"`
	}
	if a.Tool != "write_file" || json.Unmarshal(a.Args, &args) != nil {
		return nil
	}
	if backend := r.agent.Config.Backend; backend != nil {
		if text, err := files.ReadText(ctx, backend, args.Path, 0); err == nil {
			return &text
		}
	} else if snap, err := r.store.State(ctx, graph.Options{Thread: r.thread, Namespace: in.Namespace}); err == nil {
		if content, ok := files.Channel.Get(snap, path.Join("/", args.Path)); ok {
			return new(string(content))
		}
	}
	return nil
}
