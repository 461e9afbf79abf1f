package adapter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/deepgraph-go/deepgraph/internal/backoff"
	"github.com/deepgraph-go/deepgraph/model"
)

// maxWait is the longest wait between attempts. A provider that asks for more
// gets no retry: the caller is better placed to decide.
const maxWait = time.Minute

// delays are the waits between attempts when the provider names none.
var delays = backoff.Policy{Initial: 250 * time.Millisecond, Max: maxWait / 2, Jitter: 1}

// A Try sends a prompt once, and writes what comes back to the reply. It may
// change the prompt.
type Try func(context.Context, *Prompt, *Reply) error

// Generate calls try until it gives a whole reply or fails for good. It asks
// again after an outage or a rate limit, and reshapes a request that the
// server refuses if it knows how. What a failed attempt had streamed
// is withdrawn, and what it had cost is reported.
func (c *Client) Generate(ctx context.Context, req model.Request, emit func(model.Delta), try Try) (model.Message, error) {
	// Discarded tokens that no meter takes are added to the final reply.
	var unmetered model.Usage
	discard := func(u model.Usage) {
		if u == (model.Usage{}) {
			return
		}
		reported := model.Report(ctx, c.name, u)
		if !reported {
			unmetered = unmetered.Add(u)
		}
	}
	negotiation := c.negotiate()
	for failures := 0; ; {
		prompt, err := c.newPrompt(ctx, req, negotiation.shape)
		if err != nil {
			return model.Message{}, c.Explain(err)
		}
		reply := &Reply{origin: c.Origin, emit: emit, aliases: prompt.aliases, offersTools: len(prompt.Tools) > 0}
		message, err := c.attempt(ctx, prompt, reply, try)
		c.settleUsage(ctx, &req, reply)
		discard(reply.Overhead)
		if err == nil {
			c.learn(negotiation)
			message.Usage = reply.Usage.Add(unmetered)
			return message, nil
		}
		discard(reply.Usage)
		if ctx.Err() != nil {
			return model.Message{}, fmt.Errorf("%s: %w", c.name, ctx.Err())
		}
		reply.withdraw()

		failure := c.Explain(err)
		change := negotiation.concede(failure, prompt)
		if change != "" {
			slog.WarnContext(ctx, "sending a refused request again "+change, "model", c.name, "error", failure)
			continue
		}
		failures++
		wait, retry := c.retryAfter(ctx, failure, failures)
		if !retry {
			return model.Message{}, failure
		}
		if err := backoff.Sleep(ctx, wait); err != nil {
			return model.Message{}, fmt.Errorf("%s: %w", c.name, err)
		}
	}
}

// attempt calls try under the stall timeout, and returns the reply if it is
// whole and says something.
func (c *Client) attempt(ctx context.Context, prompt *Prompt, reply *Reply, try Try) (model.Message, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	reply.watch = startWatch(c.stall, cancel)
	defer reply.watch.pause()

	err := try(ctx, prompt, reply)
	switch {
	case err == nil && reply.Stop != "":
		return reply.message()
	case ctx.Err() != nil: // The reason for a cancellation says more than its symptom.
		return model.Message{}, context.Cause(ctx)
	case err == nil:
		return model.Message{}, errors.New("the reply ended before it was complete")
	}
	return model.Message{}, err
}

// retryAfter reports whether to ask again after so many failures, and how long
// to wait first.
func (c *Client) retryAfter(ctx context.Context, failure *model.Error, failures int) (time.Duration, bool) {
	if failures > c.retries {
		return 0, false
	}
	if !errors.Is(failure, model.ErrRateLimit) && !errors.Is(failure, model.ErrUnavailable) {
		return 0, false
	}
	wait := cmp.Or(failure.RetryAfter, delays.Delay(failures))
	deadline, ok := ctx.Deadline()
	if ok && time.Until(deadline) < wait {
		return 0, false
	}
	return wait, wait <= maxWait
}
