package openai

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// chat sends a prompt through Ollama's own API.
func (o *ollama) chat(ctx context.Context, p *adapter.Prompt, reply *adapter.Reply) error {
	resp, err := o.llm.post(ctx, "../api/chat", o.request(p))
	if err != nil {
		return err
	}
	defer resp.Body.Close() //nolint:errcheck // the reply has been read or has failed
	return readOllama(resp.Body, reply)
}

// ollamaOptions maps the fields that Chat Completions has at the top of a
// request to their names among Ollama's options. At the top, Ollama ignores them.
var ollamaOptions = map[string]string{
	"temperature": "temperature", "top_p": "top_p", "top_k": "top_k", "seed": "seed", "stop": "stop",
	"frequency_penalty": "frequency_penalty", "presence_penalty": "presence_penalty", "max_tokens": "num_predict",
}

// request returns the body of a request to Ollama's own API. It forbids the
// server to drop messages that do not fit.
func (o *ollama) request(p *adapter.Prompt) object {
	cfg := &o.llm.cfg
	body := object{"truncate": false, "shift": false}
	if cfg.ContextWindow > 0 {
		body["options"] = object{"num_ctx": cfg.ContextWindow}
	}
	if cfg.MaxTokens > 0 {
		body["max_tokens"] = cfg.MaxTokens
	}
	switch cfg.ReasoningEffort {
	case "":
	case "none":
		body["think"] = false
	default:
		body["think"] = cfg.ReasoningEffort
	}
	if len(p.Tools) > 0 {
		body["tools"] = chatTools(p.Tools)
	}
	if o.llm.outputFormat(p) != nil {
		body["format"] = p.Output
	}
	body["messages"] = ollamaMessages(p.History)
	o.llm.complete(body, p)

	options := object{}
	for field, option := range ollamaOptions {
		if value, ok := body[field]; ok {
			options[option] = value
			delete(body, field)
		}
	}
	given, _ := body["options"].(object)
	maps.Copy(options, given)
	body["options"] = options
	return body
}

func ollamaMessages(h adapter.History) []object {
	var messages []object
	if h.System != "" {
		messages = append(messages, object{"role": "system", "content": h.System})
	}
	for _, t := range h.Turns {
		for _, r := range t.Results {
			messages = append(messages, object{"role": "tool", "tool_call_id": r.CallID, "tool_name": r.Name, "content": adapter.ResultText(r)})
		}
		parts := append(adapter.ResultImages(t.Results), t.Parts...)
		if len(parts) > 0 {
			messages = append(messages, ollamaMessage(t.Role, parts))
		}
	}
	return messages
}

func ollamaMessage(role model.Role, parts []model.Part) object {
	var (
		content  = adapter.Text(parts)
		thinking string
		images   [][]byte
		calls    []object
	)
	for _, p := range parts {
		switch {
		case p.Kind == model.PartReasoning:
			thinking += p.Text
		case p.Call != nil:
			calls = append(calls, object{"id": p.Call.ID, "function": object{"name": p.Call.Name, "arguments": json.RawMessage(p.Call.Args)}})
		case p.Image != nil && p.Image.URL != "":
			content = adapter.Paragraphs(content, "[An image is left out here, because Ollama does not fetch URLs.]")
		case p.Image != nil:
			images = append(images, p.Image.Data)
		}
	}
	return object{"role": role, "content": content, "thinking": thinking, "images": images, "tool_calls": calls}
}

// An ollamaChunk is one line of a reply.
type ollamaChunk struct {
	Message struct {
		Content   string     `json:"content"`
		Thinking  string     `json:"thinking"`
		ToolCalls []chatCall `json:"tool_calls"` // each whole
	} `json:"message"`
	Done       bool             `json:"done"`
	DoneReason string           `json:"done_reason"`
	Input      int64            `json:"prompt_eval_count"`
	Cached     int64            `json:"prompt_eval_cached_count"`
	Output     int64            `json:"eval_count"`
	Error      *json.RawMessage `json:"error"`
}

// readOllama writes a stream of JSON lines to the reply.
func readOllama(body io.Reader, reply *adapter.Reply) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEvent)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		var c ollamaChunk
		if err := decode(line, &c); err != nil {
			return err
		}
		if c.Error != nil {
			return adapter.Failure(0, line)
		}
		writeReasoning(reply, "reasoning", c.Message.Thinking)
		writeText(reply, c.Message.Content)
		for _, call := range c.Message.ToolCalls {
			reply.StartCall(call.ID, call.Function.Name).Write(string(call.Function.Arguments))
		}
		if c.Done {
			reply.Usage = model.Usage{Input: c.Input, Output: c.Output, CacheRead: c.Cached}
			return reply.Finish(cmp.Or(c.DoneReason, "no reason given"))
		}
	}
	return lines.Err()
}
