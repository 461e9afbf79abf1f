package conformance

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/deepgraph-go/deepgraph/model"
)

func parseOpenAI(r *http.Request, body gjson.Result, s *seen) {
	s.key = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	s.model, s.streamed = body.Get("model").Str, body.Get("stream").Bool()
	s.temperature, s.sampled = body.Get("temperature"), body.Get("top_p").Exists()
	s.forced = body.Get("tool_choice").Str == "required"
}

func openAIFailure(kind error, message string) (int, object) {
	status, code := http.StatusBadRequest, "invalid_value"
	switch {
	case errors.Is(kind, model.ErrAuth):
		status, code = http.StatusUnauthorized, "invalid_api_key"
	case errors.Is(kind, model.ErrRateLimit):
		status, code = http.StatusTooManyRequests, "rate_limit_exceeded"
	case errors.Is(kind, model.ErrUnavailable):
		status, code = http.StatusServiceUnavailable, "server_error"
	case errors.Is(kind, model.ErrOverflow):
		code, message = "context_length_exceeded", "This model's maximum context length is 128000 tokens. "+message
	}
	return status, object{"message": message, "code": code}
}

type chatWire struct{}

func (chatWire) parse(r *http.Request, body gjson.Result, s *seen) {
	s.refuseIf(r.URL.Path != "/v1/chat/completions", "no such path: %s", r.URL.Path)
	parseOpenAI(r, body, s)
	s.maxTokens = body.Get("max_tokens").Int() + body.Get("max_completion_tokens").Int()
	s.output = body.Get("response_format.json_schema.schema").Raw
	s.refuseIf(s.streamed && !body.Get("stream_options.include_usage").Bool(), "usage was not asked for")
	for _, t := range body.Get("tools.#.function").Array() {
		s.tools[t.Get("name").Str] = t.Get("parameters").Raw
	}
	previous := ""
	for i, m := range body.Get("messages").Array() {
		role, content := m.Get("role").Str, m.Get("content")
		// The chat templates of open models are stricter than OpenAI.
		s.refuseIf(role == previous && role != "tool", "two %s messages in a row", role)
		s.refuseIf(role == "system" && i > 0, "a system message is not first")
		s.refuseIf(role != "tool" && content.String() == "" && !m.Get("tool_calls.0").Exists(), "an empty %s message", role)
		previous = role
		if thought := m.Get("reasoning_content").Str; thought != "" {
			s.say("thought", thought)
		}
		switch {
		case role == "system":
			s.system = content.Str
		case role == "tool":
			s.refuseIf(content.Type != gjson.String, "a tool message holds more than text")
			s.result(m.Get("tool_call_id").Str, content.Str, false)
		case content.IsArray():
			for _, p := range content.Array() {
				s.say(role, p.Get("text").Str)
				if p.Get("type").Str != "text" {
					s.image(p.Get("image_url.url").Str)
				}
			}
		default:
			s.say(role, content.Str)
		}
		for _, c := range m.Get("tool_calls").Array() {
			s.refuseIf(len(c.Get("id").Str) > 40, "a call id is too long")
			s.refuseIf(c.Get("type").Str != "function", "a call has no type")
			s.call(c.Get("id").Str, c.Get("function.name").Str, c.Get("function.arguments").Str)
		}
	}
}

var chatUsage = object{
	"prompt_tokens": 100, "completion_tokens": 30,
	"prompt_tokens_details": object{"cached_tokens": 60}, "completion_tokens_details": object{"reasoning_tokens": 10},
}

func chatFinish(re reply) string {
	switch {
	case re.broken:
		return "gremlins"
	case re.refused:
		return "content_filter"
	case re.cut:
		return "length"
	case len(re.calls) > 0, re.lost:
		return "tool_calls"
	}
	return "stop"
}

func (chatWire) events(re reply) []string {
	var events []string
	delta := func(d object) {
		events = append(events, data(object{"choices": []object{{"index": 0, "delta": d, "finish_reason": nil}}, "usage": nil}))
	}
	delta(object{"role": "assistant", "content": nil})
	for _, piece := range split(re.thought) {
		delta(object{"reasoning_content": piece})
	}
	for _, piece := range split(re.text) {
		delta(object{"content": piece})
	}
	for i, c := range re.calls {
		delta(object{"tool_calls": []object{{"index": i, "id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": ""}}}})
	}
	interleave(re.calls, func(i int, piece string) {
		delta(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}})
	})
	return append(events,
		data(object{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": chatFinish(re)}}}),
		data(object{"choices": []object{}, "usage": chatUsage}),
		"data: [DONE]\n\n")
}

func (chatWire) whole(re reply) object {
	var calls []object
	for _, c := range re.calls {
		calls = append(calls, object{"id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": c.Args}})
	}
	message := object{"role": "assistant", "content": re.text, "reasoning_content": re.thought, "tool_calls": calls}
	return object{"choices": []object{{"index": 0, "message": message, "finish_reason": chatFinish(re)}}, "usage": chatUsage}
}

func (chatWire) keepAlive() string {
	return ": wait\n\n" + data(object{"choices": []object{{"delta": object{"content": ""}}}})
}

func (chatWire) failure(kind error, message string) (int, object, string) {
	status, problem := openAIFailure(kind, message)
	return status, object{"error": problem}, data(object{"error": problem})
}

type responsesWire struct{}

func (responsesWire) parse(r *http.Request, body gjson.Result, s *seen) {
	s.refuseIf(r.URL.Path != "/v1/responses", "no such path: %s", r.URL.Path)
	parseOpenAI(r, body, s)
	s.system, s.maxTokens = body.Get("instructions").Str, body.Get("max_output_tokens").Int()
	s.output = body.Get("text.format.schema").Raw
	s.refuseIf(body.Get("store").Type != gjson.False, "the response would be stored")
	s.refuseIf(body.Get("include.0").Str != "reasoning.encrypted_content", "reasoning was not asked for")
	for _, t := range body.Get("tools").Array() {
		s.refuseIf(t.Get("strict").Type != gjson.False, "a tool would be made strict")
		s.tools[t.Get("name").Str] = t.Get("parameters").Raw
	}
	items := body.Get("input").Array()
	for i, item := range items {
		switch item.Get("type").Str {
		case "reasoning":
			s.refuseIf(item.Get("encrypted_content").Str != signature, "reasoning that is not stored was not sent whole")
			s.refuseIf(i+1 == len(items) || !items[i+1].Get("id").Exists(), "reasoning lacks its following item")
			s.say("thought", item.Get("summary.0.text").Str)
		case "function_call":
			s.refuseIf(len(item.Get("call_id").Str) > 64, "a call id is too long")
			s.call(item.Get("call_id").Str, item.Get("name").Str, item.Get("arguments").Str)
		case "function_call_output":
			s.result(item.Get("call_id").Str, item.Get("output").Str+item.Get("output.0.text").Str, false)
			for _, url := range item.Get("output.#.image_url").Array() {
				s.image(url.Str)
			}
		default:
			role := item.Get("role").Str
			for _, p := range item.Get("content").Array() {
				s.refuseIf((role == "assistant") != (p.Get("type").Str == "output_text"), "%s content in a %s message", p.Get("type"), role)
				s.say(role, p.Get("text").Str)
				if p.Get("type").Str == "input_image" {
					s.image(p.Get("image_url").Str)
				}
			}
		}
	}
}

func (responsesWire) whole(re reply) object {
	output := []object{}
	if re.thought != "" {
		summary := []object{{"type": "summary_text", "text": re.thought}}
		output = append(output, object{"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": signature})
	}
	if re.text != "" {
		content := object{"type": "output_text", "text": re.text}
		if re.refused {
			content = object{"type": "refusal", "refusal": re.text}
		}
		output = append(output, object{"type": "message", "id": "msg_1", "role": "assistant", "content": []object{content}})
	}
	for i, c := range re.calls {
		output = append(output, object{"type": "function_call", "id": fmt.Sprint("fc_", i), "call_id": c.ID, "name": c.Name, "arguments": c.Args})
	}
	response := object{"status": "completed", "error": nil, "output": output, "usage": object{
		"input_tokens": 100, "output_tokens": 30,
		"input_tokens_details": object{"cached_tokens": 60}, "output_tokens_details": object{"reasoning_tokens": 10},
	}}
	if re.cut {
		response["status"], response["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	}
	if re.broken {
		response["status"], response["incomplete_details"] = "incomplete", object{"reason": "gremlins"}
	}
	return response
}

func (responsesWire) keepAlive() string { return ": wait\n\n" + named("keepalive", object{}) }

func (w responsesWire) events(re reply) []string {
	response := w.whole(re)
	output := response["output"].([]object)
	events := []string{named("response.created", object{"response": object{"status": "in_progress"}})}
	add := func(name string, index int, e object) {
		e["output_index"] = index
		events = append(events, named("response."+name, e))
	}
	firstCall := len(output) - len(re.calls)
	for i, item := range output {
		add("output_item.added", i, object{"item": object{"type": item["type"], "id": item["id"], "call_id": item["call_id"], "name": item["name"]}})
		if i >= firstCall {
			continue
		}
		name, text := "output_text.delta", re.text
		if item["type"] == "reasoning" {
			name, text = "reasoning_summary_text.delta", re.thought
		} else if re.refused {
			name = "refusal.delta"
		}
		for _, piece := range split(text) {
			add(name, i, object{"item_id": item["id"], "delta": piece})
		}
		add("output_item.done", i, object{"item": item})
	}
	interleave(re.calls, func(i int, piece string) {
		add("function_call_arguments.delta", firstCall+i, object{"delta": piece})
	})
	for i := firstCall; i < len(output); i++ {
		add("output_item.done", i, object{"item": output[i]})
	}
	if re.lost { // The format has no finish reason, but its last event lists the calls.
		response = w.whole(reply{text: re.text, calls: twoCalls[:1]})
	}
	return append(events, named(fmt.Sprint("response.", response["status"]), object{"response": response}))
}

func (responsesWire) failure(kind error, message string) (int, object, string) {
	status, problem := openAIFailure(kind, message)
	return status, object{"error": problem}, named("response.failed", object{"response": object{"status": "failed", "error": problem}})
}
