package openai

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// chatOpaque is the opaque data of a Chat Completions part.
type chatOpaque struct {
	// Field is the field in which reasoning came, and so must go back.
	Field string `json:"field,omitempty"`
	// Extra came with a call. Gemini's compatible endpoint puts signatures there.
	Extra json.RawMessage `json:"extra_content,omitempty"`
}

func (m *llm) chatRequest(req model.Request, h adapter.History) object {
	body := object{"stream_options": object{"include_usage": true}}
	if m.official {
		body["store"] = false
	}
	if m.cfg.MaxTokens > 0 {
		// OpenAI's reasoning models refuse the old name, and many other
		// servers ignore the new one.
		if m.official || reasoningName.MatchString(m.cfg.Model) {
			body["max_completion_tokens"] = m.cfg.MaxTokens
		} else {
			body["max_tokens"] = m.cfg.MaxTokens
		}
	}
	if m.cfg.ReasoningEffort != "" {
		body["reasoning_effort"] = m.cfg.ReasoningEffort
	}
	if len(req.Tools) > 0 {
		var tools []object
		for _, t := range req.Tools {
			tools = append(tools, object{"type": "function", "function": object{
				"name": t.Name, "description": t.Description, "parameters": adapter.Parameters(t),
			}})
		}
		body["tools"] = tools
		if req.RequireTool {
			body["tool_choice"] = "required"
		}
	}
	if format := m.outputFormat(req, &h); format != nil {
		body["response_format"] = object{"type": "json_schema", "json_schema": format}
	}
	body["messages"] = chatMessages(h)
	return body
}

func chatMessages(h adapter.History) []object {
	var messages []object
	if h.System != "" {
		messages = append(messages, object{"role": "system", "content": h.System})
	}
	for _, t := range h.Turns {
		if t.Role == model.RoleAssistant {
			messages = append(messages, chatAssistant(t.Parts))
			continue
		}
		for _, r := range t.Results {
			messages = append(messages, object{"role": "tool", "tool_call_id": callID(r.CallID), "content": adapter.ResultText(r)})
		}
		if parts := append(adapter.ResultImages(t.Results), t.Parts...); len(parts) > 0 {
			messages = append(messages, chatUser(parts))
		}
	}
	return messages
}

// addReasoning gives blank reasoning to each reply that has none. It is a space,
// since a server may take an empty string for none.
func addReasoning(h adapter.History) {
	blank := model.Part{Kind: model.PartReasoning, Text: " ", Opaque: &model.Opaque{Data: json.RawMessage(`{"field":"reasoning_content"}`)}}
	for i, t := range h.Turns {
		has := slices.ContainsFunc(t.Parts, func(p model.Part) bool { return adapter.Opaque[chatOpaque](p).Field == "reasoning_content" })
		if t.Role == model.RoleAssistant && !has {
			h.Turns[i].Parts = append(h.Turns[i].Parts, blank)
		}
	}
}

func chatUser(parts []model.Part) object {
	if len(adapter.Images(parts)) == 0 { // Servers for text models may take only a string.
		return object{"role": "user", "content": adapter.Text(parts)}
	}
	var content []object
	for _, p := range parts {
		if p.Image != nil {
			content = append(content, object{"type": "image_url", "image_url": object{"url": adapter.ImageURL(p.Image)}})
		} else {
			content = append(content, object{"type": "text", "text": p.Text})
		}
	}
	return object{"role": "user", "content": content}
}

func chatAssistant(parts []model.Part) object {
	message := object{"role": "assistant", "content": adapter.Text(parts)}
	var calls []object
	for _, p := range parts {
		opaque := adapter.Opaque[chatOpaque](p)
		switch {
		case p.Call != nil:
			call := object{"id": callID(p.Call.ID), "type": "function", "function": object{"name": p.Call.Name, "arguments": p.Call.Args}}
			if opaque.Extra != nil {
				call["extra_content"] = opaque.Extra
			}
			calls = append(calls, call)
		case opaque.Field == "reasoning_content", opaque.Field == "reasoning":
			before, _ := message[opaque.Field].(string)
			message[opaque.Field] = before + p.Text
		}
	}
	if calls != nil {
		message["tool_calls"] = calls
	}
	return message
}

type chatChunk struct {
	Choices []struct {
		Index        int        `json:"index"`
		Delta        *chatDelta `json:"delta"`
		Message      *chatDelta `json:"message"` // from a server that does not stream
		FinishReason string     `json:"finish_reason"`
	} `json:"choices"`
	Usage *struct {
		Prompt        int64 `json:"prompt_tokens"`
		Completion    int64 `json:"completion_tokens"`
		CacheHit      int64 `json:"prompt_cache_hit_tokens"` // DeepSeek's name
		PromptDetails struct {
			Cached     int64 `json:"cached_tokens"`
			CacheWrite int64 `json:"cache_write_tokens"`
		} `json:"prompt_tokens_details"`
		CompletionDetails struct {
			Reasoning int64 `json:"reasoning_tokens"`
		} `json:"completion_tokens_details"`
	} `json:"usage"`

	// An error is either nested or flat.
	Error   *json.RawMessage `json:"error"`
	Message string           `json:"message"`
}

type chatDelta struct {
	Content          string     `json:"content"`
	Refusal          string     `json:"refusal"`
	ReasoningContent string     `json:"reasoning_content"`
	Reasoning        string     `json:"reasoning"`
	ToolCalls        []chatCall `json:"tool_calls"`
}

type chatCall struct {
	Index    int    `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name      string    `json:"name"`
		Arguments arguments `json:"arguments"`
	} `json:"function"`
	Extra *json.RawMessage `json:"extra_content"`
}

// arguments should come as a string, but some servers send the object itself.
type arguments string

func (a *arguments) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		*a = arguments(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(a))
}

// A chatReader follows a Chat Completions stream.
type chatReader struct {
	reply   *adapter.Reply
	calls   map[int]*adapter.Block // the latest call at each index
	refusal strings.Builder
}

func readChat(events iter.Seq2[[]byte, error], reply *adapter.Reply) error {
	r := &chatReader{reply: reply, calls: map[int]*adapter.Block{}}
	for data, err := range events {
		if err != nil {
			return err
		}
		if string(data) == "[DONE]" {
			break
		}
		if err := r.chunk(data); err != nil {
			return err
		}
	}
	if r.refusal.Len() > 0 {
		return adapter.Errorf(model.ErrRefusal, "%s", r.refusal.String())
	}
	return nil
}

func (r *chatReader) chunk(data []byte) error {
	var c chatChunk
	if err := decode(data, &c); err != nil {
		return err
	}
	if c.Error != nil || c.Message != "" && len(c.Choices) == 0 {
		return adapter.Failure(0, data)
	}
	if u := c.Usage; u != nil {
		r.reply.Usage = model.Usage{
			Input:      u.Prompt,
			Output:     u.Completion,
			CacheRead:  cmp.Or(u.PromptDetails.Cached, u.CacheHit),
			CacheWrite: u.PromptDetails.CacheWrite,
			Reasoning:  u.CompletionDetails.Reasoning,
		}
	}
	for _, choice := range c.Choices {
		if choice.Index != 0 {
			continue
		}
		if d := cmp.Or(choice.Delta, choice.Message); d != nil {
			r.delta(d)
		}
		switch choice.FinishReason {
		case "":
		case "length", "model_length":
			r.reply.Stop = model.StopLength
		case "content_filter":
			return adapter.Errorf(model.ErrRefusal, "a content filter stopped the reply")
		case "error", "abort", "insufficient_system_resource":
			return adapter.Errorf(model.ErrUnavailable, "the server gave up on the reply (%s)", choice.FinishReason)
		default:
			r.reply.Stop = cmp.Or(r.reply.Stop, model.StopEnd)
		}
	}
	return nil
}

func (r *chatReader) delta(d *chatDelta) {
	if text := cmp.Or(d.ReasoningContent, d.Reasoning); text != "" {
		b := r.reply.Continue(model.PartReasoning)
		b.SetOpaque(chatOpaque{Field: "reasoning_content"})
		if d.ReasoningContent == "" {
			b.SetOpaque(chatOpaque{Field: "reasoning"})
		}
		b.Write(text)
	}
	if d.Content != "" {
		r.reply.Continue(model.PartText).Write(d.Content)
	}
	r.refusal.WriteString(d.Refusal)
	for _, c := range d.ToolCalls {
		if c.starts(r.calls[c.Index]) {
			r.calls[c.Index] = r.reply.StartCall(c.ID, c.Function.Name)
		}
		b := r.calls[c.Index]
		b.Identify(c.ID, c.Function.Name)
		b.Write(string(c.Function.Arguments))
		if c.Extra != nil {
			b.SetOpaque(chatOpaque{Extra: *c.Extra})
		}
	}
}

// starts reports whether c begins a call, or continues the last one at its
// index. Some servers give every call the same index, or none, some repeat
// the id and name on every piece, and some send the name late.
func (c chatCall) starts(last *adapter.Block) bool {
	switch {
	case last == nil:
		return true
	case c.Function.Name == "", !last.Named():
		return false
	case c.ID != "" && c.ID != last.CallID():
		return true
	}
	return strings.HasPrefix(string(c.Function.Arguments), "{") && json.Valid([]byte(last.String()))
}
