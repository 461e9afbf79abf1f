package gemini

import (
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"strings"

	"google.golang.org/genai"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// read follows a stream, and writes its first candidate to the reply.
func (t *tap) read(stream iter.Seq2[*genai.GenerateContentResponse, error], reply *adapter.Reply) error {
	for chunk, err := range stream {
		if e, ok := errors.AsType[genai.APIError](err); ok {
			body, _ := json.Marshal(e) // It was decoded from JSON.
			return adapter.Failure(0, body)
		}
		if err != nil {
			return err
		}
		if u := chunk.UsageMetadata; u != nil && u.PromptTokenCount > 0 {
			reply.Usage, reply.Overhead = usageOf(u)
		}
		if f := chunk.PromptFeedback; f != nil && f.BlockReason != "" {
			return adapter.Errorf(model.ErrRefusal, "the prompt was blocked (%s) %s", f.BlockReason, f.BlockReasonMessage)
		}
		if len(chunk.Candidates) > 0 && chunk.Candidates[0] != nil {
			if err := t.candidate(chunk.Candidates[0], reply); err != nil {
				return err
			}
		}
	}
	return nil
}

// usageOf returns a reply's usage. The SDK continues a long reply with further
// requests and adds up their prompts. Those are kept apart as overhead, because
// callers take a reply's input for the size of their request.
func usageOf(u *genai.GenerateContentResponseUsageMetadata) (usage, overhead model.Usage) {
	first := int64(cmp.Or(u.InitialPromptTokenCount(), u.PromptTokenCount))
	cached := int64(u.CachedContentTokenCount)
	usage = model.Usage{
		Input:     first + int64(u.ToolUsePromptTokenCount),
		Output:    int64(u.CandidatesTokenCount) + int64(u.ThoughtsTokenCount),
		CacheRead: min(cached, first),
		Reasoning: int64(u.ThoughtsTokenCount),
	}
	if rest := int64(u.PromptTokenCount) - first; rest > 0 {
		overhead = model.Usage{Input: rest, CacheRead: cached - usage.CacheRead}
	}
	return usage, overhead
}

// candidate writes one chunk's parts and finish reason to the reply.
func (t *tap) candidate(c *genai.Candidate, reply *adapter.Reply) error {
	if c.Content != nil {
		for _, p := range c.Content.Parts {
			if err := t.part(p, reply); err != nil {
				return err
			}
		}
	}
	switch c.FinishReason {
	case "", genai.FinishReasonUnspecified, genai.FinishReasonContinuation: // The SDK continues it.
	case genai.FinishReasonStop:
		reply.Stop = model.StopEnd
	case genai.FinishReasonMaxTokens:
		reply.Stop = model.StopLength
	case genai.FinishReasonSafety, genai.FinishReasonRecitation, genai.FinishReasonLanguage, genai.FinishReasonBlocklist,
		genai.FinishReasonProhibitedContent, genai.FinishReasonSPII, genai.FinishReasonImageSafety,
		genai.FinishReasonImageProhibitedContent, genai.FinishReasonImageRecitation, genai.FinishReasonModelArmor,
		genai.FinishReasonEscalation, genai.FinishReasonPupLimitedDisabled:
		return adapter.Errorf(model.ErrRefusal, "the reply was blocked (%s) %s", c.FinishReason, c.FinishMessage)
	case genai.FinishReasonMissingThoughtSignature:
		return adapter.Errorf(model.ErrBadRequest, "the history lacks a thought signature")
	default: // Such as a malformed call, which another attempt may get right.
		return adapter.Errorf(model.ErrUnavailable, "the reply stopped unfinished (%s) %s", c.FinishReason, c.FinishMessage)
	}
	return nil
}

// part writes one part to the reply, and keeps its signature.
func (t *tap) part(p *genai.Part, reply *adapter.Reply) error {
	var b *adapter.Block
	switch {
	case p == nil:
		return nil
	case p.FunctionCall != nil:
		b = reply.StartCall(p.FunctionCall.ID, p.FunctionCall.Name)
		args := t.exact(p.FunctionCall.Args)
		if args == nil {
			args = object{}
		}
		var text strings.Builder
		enc := json.NewEncoder(&text)
		enc.SetEscapeHTML(false) // People read arguments when they approve them.
		if err := enc.Encode(args); err != nil {
			return err
		}
		b.Write(strings.TrimSuffix(text.String(), "\n"))
	case p.InlineData != nil: // Without the note, the reply might count as empty and be paid for again.
		b = reply.Continue(model.PartText)
		b.Write("[The model made an image or other file, which is not kept.]")
	case p.Text == "" && p.ThoughtSignature == nil:
		return nil
	case p.Thought:
		b = reply.Continue(model.PartReasoning)
		b.Write(p.Text)
	default: // A text's signature comes with its last piece, which may be empty.
		b = reply.Continue(model.PartText)
		b.Write(p.Text)
	}
	if p.ThoughtSignature != nil {
		b.SetOpaque(signed{Signature: p.ThoughtSignature})
	}
	return nil
}
