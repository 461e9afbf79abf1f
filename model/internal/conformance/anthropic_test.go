package conformance

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/deepgraph-go/deepgraph/model"
)

type anthropicWire struct{}

var anthropicID = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

// textOf reads content that is either a string or a list of blocks.
func textOf(content gjson.Result) string { return content.Str + content.Get("0.text").Str }

func (anthropicWire) parse(r *http.Request, body gjson.Result, s *seen) {
	s.refuseIf(r.URL.Path != "/v1/messages", "no such path: %s", r.URL.Path)
	s.refuseIf(r.Header.Get("Anthropic-Version") == "", "no API version")
	s.key, s.model, s.streamed = r.Header.Get("X-Api-Key"), body.Get("model").Str, body.Get("stream").Bool()
	s.temperature, s.sampled = body.Get("temperature"), body.Get("top_p").Exists() || body.Get("top_k").Exists()
	s.system, s.maxTokens = textOf(body.Get("system")), body.Get("max_tokens").Int()
	s.forced, s.output = body.Get("tool_choice.type").Str == "any", body.Get("output_config.format.schema").Raw
	s.refuseIf((s.temperature.Exists() || s.sampled) && r.Header.Get("Anthropic-Version") >= "2026-10-21", "this version has no sampling")
	s.refuseIf(s.maxTokens == 0, "max_tokens is required")
	s.refuseIf(strings.Count(s.raw, `"cache_control"`) > 4, "too many cache marks")
	s.refuseIf(strings.Contains(s.output, `"minimum":`) || strings.Contains(s.output, `"additionalProperties":{`), "unsupported output schema")
	for _, t := range body.Get("tools").Array() {
		s.refuseIf(t.Get("input_schema.type").Str != "object", "a tool's schema is not of an object")
		s.tools[t.Get("name").Str] = t.Get("input_schema").Raw
	}
	s.refuseIf(body.Get("messages.@reverse.0.role").Str != "user", "the conversation must end with the user")
	for _, m := range body.Get("messages").Array() {
		role := m.Get("role").Str
		s.refuseIf(role != "user" && role != "assistant", "unknown role %q", role)
		s.refuseIf(len(m.Get("content").Array()) == 0, "a message has no content")
		for _, b := range m.Get("content").Array() {
			anthropicBlock(role, b, s)
		}
	}
}

func anthropicBlock(role string, b gjson.Result, s *seen) {
	switch b.Get("type").Str {
	case "text", "":
		text := b.Str + b.Get("text").Str
		s.refuseIf(strings.TrimSpace(text) == "", "a text block is blank")
		s.say(role, text)
	case "image":
		if url := b.Get("source.url"); url.Exists() {
			s.image(url.Str)
		} else {
			s.image("data:" + b.Get("source.media_type").Str + ";base64," + b.Get("source.data").Str)
		}
	case "thinking":
		s.refuseIf(b.Get("signature").Str != signature, "invalid signature in a thinking block")
		s.say("thought", b.Get("thinking").Str)
	case "tool_use":
		s.refuseIf(!anthropicID.MatchString(b.Get("id").Str), "a call id has other characters")
		s.call(b.Get("id").Str, b.Get("name").Str, b.Get("input").Raw)
	case "tool_result":
		s.result(b.Get("tool_use_id").Str, textOf(b.Get("content")), b.Get("is_error").Bool())
		for _, image := range b.Get(`content.#(type=="image")#`).Array() {
			s.refuseIf(b.Get("is_error").Bool(), "all content must be text if is_error is true")
			anthropicBlock(role, image, s)
		}
	default:
		s.refuseIf(true, "unknown block %s", b.Raw)
	}
}

func anthropicStop(re reply) string {
	switch {
	case re.broken:
		return "gremlins"
	case re.refused:
		return "refusal"
	case re.cut:
		return "max_tokens"
	case len(re.calls) > 0, re.lost:
		return "tool_use"
	}
	return "end_turn"
}

func (anthropicWire) events(re reply) []string {
	usage := object{"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}
	events := []string{named("message_start", object{"message": object{"role": "assistant", "usage": usage}}), named("ping", object{})}
	blocks := 0
	start := func(block object) {
		events = append(events, named("content_block_start", object{"index": blocks, "content_block": block}))
		blocks++
	}
	delta := func(index int, kind, field, piece string) {
		events = append(events, named("content_block_delta", object{"index": index, "delta": object{"type": kind, field: piece}}))
	}
	stop := func(index int) { events = append(events, named("content_block_stop", object{"index": index})) }
	if re.thought != "" {
		start(object{"type": "thinking", "thinking": "", "signature": ""})
		for _, piece := range split(re.thought) {
			delta(0, "thinking_delta", "thinking", piece)
		}
		delta(0, "signature_delta", "signature", signature)
		stop(0)
	}
	if re.text != "" {
		start(object{"type": "text", "text": ""})
		for _, piece := range split(re.text) {
			delta(blocks-1, "text_delta", "text", piece)
		}
		stop(blocks - 1)
	}
	firstCall := blocks
	for _, c := range re.calls {
		start(object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": object{}})
	}
	interleave(re.calls, func(i int, piece string) { delta(firstCall+i, "input_json_delta", "partial_json", piece) })
	for i := firstCall; i < blocks && !re.cut; i++ {
		stop(i)
	}
	usage = object{"output_tokens": 30, "output_tokens_details": object{"thinking_tokens": 10}}
	return append(events,
		named("message_delta", object{"delta": object{"stop_reason": anthropicStop(re)}, "usage": usage}),
		named("message_stop", object{}))
}

func (anthropicWire) whole(re reply) object {
	content := []object{}
	if re.thought != "" {
		content = append(content, object{"type": "thinking", "thinking": re.thought, "signature": signature})
	}
	if re.text != "" {
		content = append(content, object{"type": "text", "text": re.text})
	}
	for _, c := range re.calls {
		content = append(content, object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": parsed(c.Args)})
	}
	return object{"type": "message", "role": "assistant", "content": content, "stop_reason": anthropicStop(re), "usage": object{
		"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 30, "output_tokens_details": object{"thinking_tokens": 10},
	}}
}

// parsed returns arguments for a format that carries an object, not its text.
func parsed(args string) json.RawMessage {
	if !gjson.Valid(args) {
		args = "{}"
	}
	return json.RawMessage(args)
}

func (anthropicWire) keepAlive() string { return ": wait\n\n" + named("ping", object{}) }

func (anthropicWire) failure(kind error, message string) (int, object, string) {
	status, name := http.StatusBadRequest, "invalid_request_error"
	switch {
	case errors.Is(kind, model.ErrAuth):
		status, name = http.StatusUnauthorized, "authentication_error"
	case errors.Is(kind, model.ErrRateLimit):
		status, name = http.StatusTooManyRequests, "rate_limit_error"
	case errors.Is(kind, model.ErrUnavailable):
		status, name = 529, "overloaded_error"
	case errors.Is(kind, model.ErrOverflow):
		message = "prompt is too long: " + message
	}
	body := object{"type": "error", "error": object{"type": name, "message": message}}
	return status, body, named("error", body)
}
