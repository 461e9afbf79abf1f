package langchain

import (
	"encoding/json"
	"fmt"

	"github.com/tmc/langchaingo/llms"
)

// This file has the stored form of a reply, since langchaingo's own JSON loses some parts.

type savedChoice struct {
	Content   string             `json:"content,omitempty"`
	Reasoning string             `json:"reasoning,omitempty"`
	Stop      string             `json:"stop,omitempty"`
	Info      json.RawMessage    `json:"info,omitempty"`
	Function  *llms.FunctionCall `json:"function,omitempty"`
	Calls     []savedCall        `json:"calls,omitempty"`
	Parts     []savedPart        `json:"parts,omitempty"`
}

// These lack the methods that give the originals another JSON.
type (
	savedCall   llms.ToolCall
	savedBinary llms.BinaryContent
)

// A savedPart is text, unless another of its fields is set.
type savedPart struct {
	Text     string                        `json:"text,omitempty"`
	Thinking *llms.ThinkingContent         `json:"thinking,omitempty"`
	Redacted *llms.RedactedThinkingContent `json:"redacted,omitempty"`
	Call     *savedCall                    `json:"call,omitempty"`
	Binary   *savedBinary                  `json:"binary,omitempty"`
}

func save(response *llms.ContentResponse) ([]savedChoice, error) {
	if response == nil {
		return nil, nil
	}
	var saved []savedChoice
	for _, c := range response.Choices {
		if c == nil {
			continue
		}
		info, err := json.Marshal(c.GenerationInfo)
		if err != nil {
			return nil, fmt.Errorf("the reply's GenerationInfo cannot be saved: %w", err)
		}
		s := savedChoice{Content: c.Content, Reasoning: c.ReasoningContent, Stop: c.StopReason, Info: info, Function: c.FuncCall}
		for _, call := range c.ToolCalls {
			s.Calls = append(s.Calls, savedCall(call))
		}
		for _, part := range c.Parts {
			p, err := savePart(part)
			if err != nil {
				return nil, err
			}
			s.Parts = append(s.Parts, p)
		}
		saved = append(saved, s)
	}
	return saved, nil
}

func savePart(part llms.ContentPart) (savedPart, error) {
	switch p := part.(type) {
	case llms.TextContent:
		return savedPart{Text: p.Text}, nil
	case llms.ThinkingContent:
		return savedPart{Thinking: &p}, nil
	case llms.RedactedThinkingContent:
		return savedPart{Redacted: &p}, nil
	case llms.ToolCall:
		return savedPart{Call: new(savedCall(p))}, nil
	case llms.BinaryContent:
		return savedPart{Binary: new(savedBinary(p))}, nil
	}
	return savedPart{}, fmt.Errorf("the reply has a part of type %T, which cannot be saved", part)
}

func restore(saved []savedChoice) *llms.ContentResponse {
	response := new(llms.ContentResponse)
	for _, s := range saved {
		c := &llms.ContentChoice{Content: s.Content, ReasoningContent: s.Reasoning, StopReason: s.Stop, FuncCall: s.Function}
		_ = json.Unmarshal(s.Info, &c.GenerationInfo) // It was written from such a map.
		for _, call := range s.Calls {
			c.ToolCalls = append(c.ToolCalls, llms.ToolCall(call))
		}
		for _, p := range s.Parts {
			c.Parts = append(c.Parts, p.restore())
		}
		response.Choices = append(response.Choices, c)
	}
	return response
}

func (p savedPart) restore() llms.ContentPart {
	switch {
	case p.Thinking != nil:
		return *p.Thinking
	case p.Redacted != nil:
		return *p.Redacted
	case p.Call != nil:
		return llms.ToolCall(*p.Call)
	case p.Binary != nil:
		return llms.BinaryContent(*p.Binary)
	}
	return llms.TextPart(p.Text)
}
