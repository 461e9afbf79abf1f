package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// ErrBadReply means that the model gave no usable reply within
// [Config.Retries]. Resuming the run asks it once more. If the last reply was
// empty, the error is also a [model.ErrEmptyReply].
var ErrBadReply = errors.New("the model gave no usable reply")

// badReplies counts the replies that had to be asked for again.
var badReplies = state.Value[badReplyCount]("agent_strikes").Private().Internal()

type badReplyCount struct {
	// Broken counts those in a row that were empty, cut off, unparseable or missing a call.
	Broken int `json:"broken,omitempty"`

	// Format counts those in this run that missed the response format.
	Format int `json:"format,omitempty"`
}

var (
	errCutOff      = errors.New("the last was cut off at the model's output token limit: raise that limit, or ask for less at a time")
	errUnparseable = errors.New("the last had tool arguments that are not JSON")
	errMissingCall = errors.New("the provider said that the last calls a tool, but sent no call: check the server's tool parser, or use another server or gateway")
)

// accept writes a reply, and whatever the model must be told about it. It
// reports whether the reply is the final one.
func (a *agent) accept(t *graph.Task, reply *model.Message) (final bool, err error) {
	reply.Role = model.RoleAssistant
	calls := uniqueCalls(t, reply)
	state.Messages.Add(t, *reply)

	before := badReplies.Get(t)
	count := badReplyCount{Format: before.Format}
	problem := a.checkWhole(t, reply, calls)
	switch {
	case problem != nil:
		count.Broken = before.Broken + 1
	case a.format != nil:
		final, problem = a.format.accept(t, reply, calls)
		if problem != nil {
			count.Format++
		}
	default:
		final = len(calls) == 0
	}

	tries := max(count.Broken, count.Format)
	if problem != nil && tries > a.retries {
		return false, fmt.Errorf("%w in %d tries (Retries is %d); %w", ErrBadReply, tries, a.retries, problem)
	}
	if count != before {
		badReplies.Set(t, count)
	}
	return final, nil
}

// checkWhole returns what is broken about a reply, if anything, and tells the model.
func (a *agent) checkWhole(t *graph.Task, reply *model.Message, calls []model.Call) error {
	switch {
	case reply.Stop == model.StopLength:
		tellCutOff(t, calls)
		return errCutOff
	case !slices.ContainsFunc(reply.Parts, saysSomething):
		state.Messages.Add(t, model.User("Your reply was empty. Go on with the work, or give your answer."))
		return model.ErrEmptyReply
	case reply.Stop == model.StopMissingCall && !a.isResponse(reply):
		state.Messages.Add(t, model.User("Your reply was to call a tool, but no call arrived, so nothing ran. Make the call again. If you need none, give your whole answer."))
		return errMissingCall
	case slices.ContainsFunc(calls, unparseable):
		if a.format != nil {
			_, _ = a.format.accept(t, reply, calls) // This answers its own tool. The tools node answers the rest.
		}
		return errUnparseable
	}
	return nil
}

// isResponse reports whether a reply's text is a valid structured response. Some
// gateways get one by way of a tool, and leave its finish reason in place.
func (a *agent) isResponse(reply *model.Message) bool {
	if a.format == nil {
		return false
	}
	_, err := a.format.readText(reply.Text())
	return err == nil
}

func saysSomething(p model.Part) bool {
	return p.Call != nil || p.Image != nil || p.Kind == model.PartText && strings.TrimSpace(p.Text) != ""
}

func unparseable(c model.Call) bool {
	return strings.TrimSpace(c.Args) != "" && !json.Valid([]byte(c.Args))
}

func tellCutOff(t *graph.Task, calls []model.Call) {
	for _, c := range calls {
		addResult(t, c, tool.Errorf("Your reply reached the output token limit and was cut off, so this call was not run. Make it again, with fewer calls or shorter arguments in one reply."))
	}
	if len(calls) == 0 {
		state.Messages.Add(t, model.User("Your reply reached the output token limit and was cut off. Give the whole reply again, short enough to fit."))
	}
}

// uniqueCalls returns the reply's calls, after replacing any id that is
// missing or has been used before.
func uniqueCalls(t *graph.Task, reply *model.Message) []model.Call {
	var calls []model.Call
	cloned := false // Until then the parts are the model's, and must not change.
	for i := range reply.Parts {
		if reply.Parts[i].Call == nil {
			continue
		}
		c := *reply.Parts[i].Call
		if c.ID == "" || called(t, c.ID) || slices.ContainsFunc(calls, func(o model.Call) bool { return o.ID == c.ID }) {
			if !cloned {
				reply.Parts = slices.Clone(reply.Parts)
				cloned = true
			}
			c.ID = "call_" + id.New()[:24]
			reply.Parts[i].Call = new(c)
		}
		calls = append(calls, c)
	}
	return calls
}
