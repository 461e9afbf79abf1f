// Package compact keeps a long conversation within its model's context window.
//
// When a request nears the window, or the model refuses it as too large, the
// older messages are summarized, and from then on the model is sent the summary
// and the messages after it. The stored conversation never changes: the summary
// and its place are kept in [Channel].
//
// A call is never parted from its results. If the newest messages are too large
// by themselves, the middle of their longest texts is left out of the request.
package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// Name is the middleware's name.
const Name = "summarization"

// assumedWindow is for models that report none. An overflow corrects it.
const assumedWindow = 200_000

// Config says when and how to summarize. The zero Config is ready to use.
type Config struct {
	// Window is how many input tokens the agent's model takes. The default is
	// what the model reports, or else 200,000.
	Window int

	// Trigger is the share of the window at which to summarize, 0.85 by default.
	Trigger float64

	// Keep is the share of the window left to the newest messages, 0.1 by
	// default. The last message always stays, with the call that it answers.
	Keep float64

	// Model writes the summaries. The default is the agent's.
	Model model.Model

	// Prompt replaces the instructions for writing a summary.
	Prompt string

	// Logger is told when a summary fails and the run goes on without it. The
	// default is [slog.Default].
	Logger *slog.Logger
}

// Channel holds an agent's summary. To discard it, write the zero Summary.
var Channel = state.Value[Summary]("conversation_summary").Private()

// A Summary stands in for the start of a conversation.
type Summary struct {
	Text string `json:"text"`

	// Last is the id of the last message that it covers, and Next that of the
	// one after. If edits remove both, the summary is no longer used.
	Last string `json:"last"`
	Next string `json:"next"`
}

// New returns the middleware. Any number of agents may share it.
func New(c Config) agent.Middleware {
	c.Trigger, c.Keep, c.Prompt = cmp.Or(c.Trigger, 0.85), cmp.Or(c.Keep, 0.1), cmp.Or(c.Prompt, instructions)
	var errs []error
	if c.Window < 0 {
		errs = append(errs, fmt.Errorf("a Window of %d is negative: give it in tokens, or 0 for the model's own", c.Window))
	}
	ordered := 0 < c.Keep && c.Keep < c.Trigger && c.Trigger <= 1
	if !ordered {
		errs = append(errs, fmt.Errorf("a Keep of %v and a Trigger of %v are not shares of the window with 0 < Keep < Trigger <= 1", c.Keep, c.Trigger))
	}
	var models []model.Model
	if c.Model != nil {
		var err error
		c.Model, err = model.Resolve(c.Model)
		errs = append(errs, err)
		models = append(models, c.Model)
	}
	return agent.Middleware{Name: Name, Channels: []state.Channel{Channel}, Model: c.modelHook(), Models: models, Err: errors.Join(errs...)}
}

// A job is one model call. Its sizes are in bytes; see [weigh].
type job struct {
	*Config
	view
	// call has the whole conversation, with no summary applied.
	call  agent.ModelCall
	cache *cache

	// fixed is the size of the system prompt and the tools.
	fixed int
	// rate is how many bytes make a token.
	rate   float64
	window int
	// known is set if the window is not a guess.
	known bool
}

// modelHook returns the middleware's Model hook. That sends the conversation with
// its summary applied, and makes room first if the request is near the window.
func (c *Config) modelHook() func(context.Context, agent.ModelCall, agent.ModelFunc) (model.Message, error) {
	return func(ctx context.Context, call agent.ModelCall, next agent.ModelFunc) (reply model.Message, err error) {
		j := job{Config: c, call: call}
		j.measure()
		call.Messages = j.messages
		if j.total() >= j.share(c.Trigger) {
			call.Messages, err = j.makeRoom(ctx)
			if err != nil {
				return reply, err
			}
		}
		reply, err = next(ctx, call)
		if errors.Is(err, model.ErrOverflow) {
			return j.retry(ctx, next, weighAll(call.Messages), err)
		}
		return reply, err
	}
}

// measure weighs the job's request and the model's window.
func (j *job) measure() {
	call := &j.call
	j.cache = caches.Get(call.Task)
	j.fixed = weighFixed(&call.Request)
	j.view = j.cache.look(call.Messages, Channel.Get(call.Task))
	j.rate = j.view.rate(j.fixed)

	tokens := cmp.Or(j.Window, call.Model.Info().ContextWindow)
	j.known = tokens > 0
	j.window = int(float64(cmp.Or(tokens, assumedWindow)) * j.rate)
}

func (j *job) total() int { return j.fixed + j.size }

func (j *job) share(f float64) int { return int(f * float64(j.window)) }

// fits reports whether the request is within the window, or may be.
func (j *job) fits() bool { return !j.known || j.total() <= j.window }

// makeRoom returns the messages for a request that is near the window or past it.
func (j *job) makeRoom(ctx context.Context) ([]model.Message, error) {
	// After one failure, a run pays for another try only when it must.
	if !j.fits() || !j.cache.failed.Load() {
		err := j.summarize(ctx)
		if err != nil && j.stopsRun(ctx, err) {
			return nil, fmt.Errorf("summarizing the conversation: %w", err)
		}
		j.noteSummary(ctx, err)
	}
	if j.fits() {
		return j.messages, nil
	}
	return shorten(j.messages, j.share(j.Trigger)-j.fixed), nil
}

// stopsRun reports whether the run must stop for a summary that failed.
func (j *job) stopsRun(ctx context.Context, err error) bool {
	halted := ctx.Err() != nil || j.call.Task.Halted() != nil || errors.Is(err, graph.ErrBudget)
	return halted || !j.fits() && !declined(err)
}

// declined reports whether the model will not summarize this conversation. A
// resumed run would meet the same answer, so the request is clipped instead.
func declined(err error) bool {
	return errors.Is(err, model.ErrEmptyReply) || errors.Is(err, model.ErrRefusal)
}

// noteSummary records how a try at a summary ended, in a run that goes on.
func (j *job) noteSummary(ctx context.Context, err error) {
	j.cache.failed.Store(err != nil)
	if err != nil {
		cmp.Or(j.Logger, slog.Default()).WarnContext(ctx, "going on without a summary",
			"agent", j.call.Task.Graph(), "thread", j.call.Task.Thread(), "error", err)
	}
}

// retry follows an overflow by messages of the size refused. It summarizes once,
// and then clips the longest texts, and last leaves out images, oldest first, until
// the model accepts or nothing is left to clip.
func (j *job) retry(ctx context.Context, next agent.ModelFunc, refused int, overflow error) (model.Message, error) {
	j.window = min(j.window, j.fixed+refused)
	// A model may have learned its window from the overflow.
	if tokens := j.call.Model.Info().ContextWindow; tokens > 0 && j.Window == 0 {
		j.window = min(j.window, int(float64(tokens)*j.rate))
	}
	err := j.summarize(ctx)
	if err != nil && !declined(err) {
		return model.Message{}, fmt.Errorf("summarizing the conversation after an overflow: %w", err)
	}
	j.noteSummary(ctx, err)
	images, unseen := countImages(j.messages)
	for send := j.call; ; {
		send.Messages = shorten(keepImages(j.messages, images), refused/2)
		size := weighAll(send.Messages)
		if size >= refused && images > 0 {
			images = fewerImages(images, unseen)
			continue
		}
		if size >= refused {
			return model.Message{}, fmt.Errorf("%w; the conversation cannot be made shorter, so use a larger model, or fewer tools or a shorter prompt", overflow)
		}
		reply, err := next(ctx, send)
		if !errors.Is(err, model.ErrOverflow) {
			return reply, err
		}
		refused, overflow = size, err
	}
}
