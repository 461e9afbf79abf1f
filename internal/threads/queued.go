package threads

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

// This file tells what people have sent to a thread that it has yet to take up.

// StageQueued is that of a question whose answer is in a run that has yet to store it.
const StageQueued Stage = "queued"

// request returns what an open run was submitted with, or the zero Request if this
// build cannot read that.
func (t *Thread) request(ctx context.Context, run queue.Run) (queue.Request, error) {
	req, err := t.service.queue.Request(ctx, run.Thread, run.ID)
	if errors.Is(err, checkpoint.ErrUnavailable) {
		return queue.Request{}, err
	}
	if err != nil {
		return queue.Request{}, ctx.Err()
	}
	return req, nil
}

// AddQueued gives the decisions that wait the answers which queued runs carry for them.
// Root is the thread's newest state, which may be nil.
func (t *Thread) AddQueued(ctx context.Context, root *graph.Snapshot, decisions []Decision) error {
	for i, d := range decisions {
		if d.Stage != StageWaiting {
			continue
		}
		carrier := slices.IndexFunc(t.Open, func(run queue.Run) bool { return slices.Contains(run.Answers, d.ID) })
		waiting, err := Waiting(root, d.ID)
		if carrier < 0 || err != nil {
			continue
		}
		run := t.Open[carrier]
		req, err := t.request(ctx, run)
		if err != nil {
			return err
		}
		queued := graph.Decision{Interrupt: waiting[0], Asked: d.Asked, By: req.Options.Principal, Answered: run.Created}
		for _, answer := range req.Input.Answers() {
			if answer.ID == d.ID {
				queued.Answer = answer.Value
			}
		}
		decisions[i] = decisionOf(queued, true)
		decisions[i].Stage = StageQueued
	}
	return nil
}

// A QueuedInput is new input that has yet to reach the thread's state.
type QueuedInput struct {
	Run    string    `json:"run"`
	Text   string    `json:"text,omitempty"` // Text is that of its last message.
	Steers bool      `json:"steers,omitempty"`
	Due    time.Time `json:"due,omitzero"` // Due is set if it is delayed.
}

// QueuedInputs returns the input that waits in the thread's line, oldest first.
func (t *Thread) QueuedInputs(ctx context.Context) ([]QueuedInput, error) {
	var inputs []QueuedInput
	for _, run := range slices.Backward(t.Open) {
		if run.Status != queue.Pending || run.Attempt > 0 || len(run.Answers) > 0 {
			continue
		}
		req, err := t.request(ctx, run)
		if err != nil {
			return nil, err
		}
		in, err := t.service.intentOf(&req)
		if err == nil && in.Mode != modeNew {
			continue
		}
		input := QueuedInput{Run: run.ID, Text: in.lastText(), Steers: run.IfBusy == queue.Steer}
		if waitsFor(run, queue.ForStart) {
			input.Due = run.Waiting.Until
		}
		inputs = append(inputs, input)
	}
	return inputs, nil
}

// lastText returns the text of the last message that the request writes, or "".
func (in intent) lastText() string {
	for _, data := range slices.Backward(in.Writes) {
		write, err := channel.Decode[channel.Recorded](data)
		if err != nil || write.Kind != channel.Messages || write.Verb != channel.Put {
			continue
		}
		m, err := channel.Decode[model.Message](write.Value)
		if err == nil {
			return m.Text()
		}
	}
	return ""
}
