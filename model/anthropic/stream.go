package anthropic

import (
	"cmp"
	"errors"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// read follows a stream. The SDK's accumulator would not do: it replaces
// arguments that were cut off with {}.
func read(stream *ssestream.Stream[sdk.MessageStreamEventUnion], reply *adapter.Reply) error {
	var (
		blocks     = map[int64]*adapter.Block{}
		signatures = map[int64]string{}
		usage      sdk.Usage
		end        sdk.MessageStreamEventUnionDelta
	)
	for stream.Next() {
		e := stream.Current()
		switch e.Type {
		case "message_start":
			usage = e.Message.Usage
			reply.Usage = usageOf(usage)
		case "content_block_start":
			reply.Progress() // Even a block that becomes no part is a sign of life.
			blocks[e.Index] = start(reply, e.ContentBlock)
		case "content_block_delta":
			b := blocks[e.Index]
			if b == nil {
				continue
			}
			b.Write(cmp.Or(e.Delta.Text, e.Delta.Thinking, e.Delta.PartialJSON))
			if e.Delta.Signature != "" {
				signatures[e.Index] += e.Delta.Signature
				b.SetOpaque(thought{Signature: signatures[e.Index]})
			}
		case "message_delta":
			// These counts are running totals, and any may be left out.
			usage.InputTokens = cmp.Or(e.Usage.InputTokens, usage.InputTokens)
			usage.CacheReadInputTokens = cmp.Or(e.Usage.CacheReadInputTokens, usage.CacheReadInputTokens)
			usage.CacheCreationInputTokens = cmp.Or(e.Usage.CacheCreationInputTokens, usage.CacheCreationInputTokens)
			usage.OutputTokens = cmp.Or(e.Usage.OutputTokens, usage.OutputTokens)
			usage.OutputTokensDetails = e.Usage.OutputTokensDetails
			reply.Usage = usageOf(usage)
			if e.Delta.StopReason != "" {
				end = e.Delta
			}
		case "message_stop":
			return finish(reply, end)
		}
	}
	if e, ok := errors.AsType[*sdk.Error](stream.Err()); ok {
		return adapter.Failure(0, []byte(e.RawJSON()))
	}
	return stream.Err()
}

func usageOf(u sdk.Usage) model.Usage {
	return model.Usage{
		Input:      u.InputTokens + u.CacheReadInputTokens + u.CacheCreationInputTokens,
		Output:     u.OutputTokens,
		CacheRead:  u.CacheReadInputTokens,
		CacheWrite: u.CacheCreationInputTokens,
		Reasoning:  u.OutputTokensDetails.ThinkingTokens,
	}
}

// start begins a part, or returns nil for a kind of block that has none.
func start(reply *adapter.Reply, c sdk.ContentBlockStartEventContentBlockUnion) *adapter.Block {
	var b *adapter.Block
	switch c.Type {
	case "text":
		b = reply.Start(model.PartText)
		b.Write(c.Text)
	case "thinking", "redacted_thinking":
		b = reply.Start(model.PartReasoning)
		b.Write(c.Thinking)
		if t := (thought{Signature: c.Signature, Redacted: c.Data}); t != (thought{}) {
			b.SetOpaque(t)
		}
	case "tool_use":
		b = reply.StartCall(c.ID, c.Name)
		if input, _ := c.Input.(object); len(input) > 0 { // Some gateways send a call whole.
			b.Write(c.JSON.Input.Raw())
		}
	}
	return b
}

// finish sets the reply's Stop, or returns why the reply is not whole.
func finish(reply *adapter.Reply, end sdk.MessageStreamEventUnionDelta) error {
	switch end.StopReason {
	case sdk.StopReasonEndTurn, sdk.StopReasonToolUse, sdk.StopReasonStopSequence, sdk.StopReasonMaxTokens:
		return reply.Finish(string(end.StopReason))
	case sdk.StopReasonRefusal:
		return adapter.Errorf(model.ErrRefusal, "%s", end.StopDetails.Explanation)
	case sdk.StopReasonModelContextWindowExceeded:
		return adapter.Errorf(model.ErrOverflow, "the window filled up during the reply")
	default:
		return adapter.Errorf(model.ErrUnavailable, "the reply stopped unfinished (%s)", cmp.Or(end.StopReason, "no reason given"))
	}
}
