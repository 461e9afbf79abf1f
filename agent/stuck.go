package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// ErrStuck means that one call has failed in the same way ten times running.
// Resuming the run asks the model once more.
var ErrStuck = errors.New("the model keeps repeating a call that fails")

// A failure that has come noteAfter times gets a note, and one that has come
// stopAfter times stops the run. No more than lookBack replies are searched.
const (
	noteAfter = 3
	stopAfter = 10
	lookBack  = 100
)

const repetitionNote = "this call has failed in the same way several times running, and will again. " +
	"Change the arguments, try another way, or stop and say what is in the way."

// A failedCall is a call and the text of its error result, without notes.
type failedCall struct{ name, args, text string }

func failedCallOf(c model.Call, result []model.Part) failedCall {
	failed := failedCall{name: c.Name, args: c.Args}
	failed.text, _, _ = strings.Cut(model.Message{Parts: result}.Text(), "\n\nNote: ")
	return failed
}

func (f failedCall) equal(other failedCall) bool {
	if f.name != other.name || f.text != other.text {
		return false
	}
	return f.args == other.args || schema.SameJSON(objectArgs(f.args), objectArgs(other.args))
}

// A turn is a reply and the results of its calls.
type turn struct {
	failed    []failedCall
	succeeded bool // succeeded is set if any call did.
}

// lastTurn returns the turn that ends a conversation, and what comes before it.
// If the conversation does not end with results, the turn has no failures.
func lastTurn(messages []model.Message) (turn, []model.Message) {
	reply := len(messages) - 1
	for reply > 0 && messages[reply].Role == model.RoleTool {
		reply--
	}
	var last turn
	for i := reply + 1; i < len(messages); i++ {
		result := &messages[i]
		if !result.IsError {
			last.succeeded = true
			continue
		}
		for _, p := range messages[reply].Parts {
			if p.Call != nil && p.Call.ID == result.CallID {
				last.failed = append(last.failed, failedCallOf(*p.Call, result.Parts))
			}
		}
	}
	return last, messages[:max(reply, 0)]
}

// countFailures returns in how many of the latest turns a call has failed in the
// given way. It counts across turns in which everything else failed, so a model
// that takes turns between two failing calls is caught too. It stops at a user's
// message, or at a turn that did something else with success.
func countFailures(messages []model.Message, failed failedCall) int {
	count := 0
	for range lookBack {
		var last turn
		last, messages = lastTurn(messages)
		switch {
		case slices.ContainsFunc(last.failed, failed.equal):
			count++
		case last.succeeded || len(last.failed) == 0:
			return count
		}
	}
	return count
}

// noteRepetition adds a note to an error result that the model has had before.
func noteRepetition(call ToolCall, res tool.Result) tool.Result {
	_, earlier := lastTurn(state.Messages.Get(call.Task))
	if countFailures(earlier, failedCallOf(call.Call, res.Parts))+1 < noteAfter {
		return res
	}
	return res.WithNote(repetitionNote)
}

// checkNotStuck returns [ErrStuck] if the conversation ends with a failure that
// has come too often. It does so once for each task, so that a resume goes on.
func checkNotStuck(ctx context.Context, t *graph.Task) error {
	messages := state.Messages.Get(t)
	last, _ := lastTurn(messages)
	for _, failed := range last.failed {
		count := countFailures(messages, failed)
		if count < stopAfter {
			continue
		}
		var stuck error
		_, err := graph.Durable(ctx, "agent_stuck", func(context.Context) (bool, error) {
			stuck = fmt.Errorf("%w: tool %.100q gave %.300q %d times running", ErrStuck, failed.name, failed.text, count)
			return true, nil
		})
		return cmp.Or(err, stuck)
	}
	return nil
}
