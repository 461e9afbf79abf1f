package openai

import (
	"encoding/json"
	"slices"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// chatOpaque is the opaque data of a Chat Completions part.
type chatOpaque struct {
	// Field is the field in which reasoning came, and so must go back.
	Field string `json:"field,omitempty"`
	// Extra came with a call. Gemini's compatible endpoint puts signatures there.
	Extra json.RawMessage `json:"extra_content,omitempty"`
	// Details are OpenRouter's reasoning_details, which hold other providers' signatures.
	Details []object `json:"reasoning_details,omitempty"`
}

// chatRequest returns the body of a Chat Completions request.
func (m *llm) chatRequest(p *adapter.Prompt) object {
	body := object{"stream_options": object{"include_usage": true}}
	if m.official {
		body["store"] = false
	}
	if m.cfg.MaxTokens > 0 {
		// OpenAI's reasoning models refuse the old name, and many other
		// servers ignore the new one.
		if m.official || m.facts.Has(adapter.Reasons) || p.Refused.Has(adapter.MaxTokensName) {
			body["max_completion_tokens"] = m.cfg.MaxTokens
		} else {
			body["max_tokens"] = m.cfg.MaxTokens
		}
	}
	if m.cfg.ReasoningEffort != "" {
		body["reasoning_effort"] = m.cfg.ReasoningEffort
	}
	if len(p.Tools) > 0 {
		body["tools"] = chatTools(p.Tools)
	}
	if p.RequireTool {
		body["tool_choice"] = "required"
	}
	format := m.outputFormat(p)
	if format != nil {
		body["response_format"] = object{"type": "json_schema", "json_schema": format}
	}
	if p.Refused.Has(adapter.BareReplies) {
		addReasoning(p.History)
	}
	body["messages"] = chatMessages(p.History)
	return body
}

func chatTools(specs []model.ToolSpec) []object {
	var tools []object
	for _, t := range specs {
		tools = append(tools, object{"type": "function", "function": object{"name": t.Name, "description": t.Description, "parameters": t.Schema}})
	}
	return tools
}

// chatMessages returns the history in Chat Completions' form. A tool message
// holds only text, so its images follow in a user message.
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
		parts := append(adapter.ResultImages(t.Results), t.Parts...)
		if len(parts) > 0 {
			messages = append(messages, chatUser(parts))
		}
	}
	return messages
}

// addReasoning gives blank reasoning to each reply that has none, as DeepSeek
// demands in thinking mode. It is a space, since an empty string counts as none.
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

// chatAssistant returns an earlier reply, with its reasoning in the fields in
// which it came.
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
		case opaque.Details != nil:
			before, _ := message["reasoning_details"].([]object)
			message["reasoning_details"] = append(before, opaque.Details...)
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
