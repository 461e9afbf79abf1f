package conformance

import (
	"errors"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/deepgraph-go/deepgraph/model"
)

type ollamaWire struct{}

func (ollamaWire) parse(r *http.Request, body gjson.Result, s *seen) {
	s.refuseIf(r.URL.Path != "/api/chat", "no such path: %s", r.URL.Path)
	s.refuseIf(body.Get("truncate").Type != gjson.False || body.Get("shift").Type != gjson.False, "history could be dropped in silence")
	s.key = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	s.model, s.streamed, s.output = body.Get("model").Str, body.Get("stream").Bool(), body.Get("format").Raw
	options := body.Get("options")
	s.temperature, s.sampled, s.maxTokens = options.Get("temperature"), options.Get("top_p").Exists(), options.Get("num_predict").Int()
	for _, t := range body.Get("tools.#.function").Array() {
		s.tools[t.Get("name").Str] = t.Get("parameters").Raw
	}
	for _, m := range body.Get("messages").Array() {
		s.say("thought", m.Get("thinking").Str)
		switch role, content := m.Get("role").Str, m.Get("content").Str; role {
		case "system":
			s.system = content
		case "tool":
			s.result(m.Get("tool_call_id").Str, content, false)
		default:
			s.say(role, content)
		}
		for _, image := range m.Get("images").Array() {
			s.image("data:image/png;base64," + image.Str) // The format has no media types.
		}
		for _, c := range m.Get("tool_calls").Array() {
			s.call(c.Get("id").Str, c.Get("function.name").Str, c.Get("function.arguments").Raw)
		}
	}
}

func (ollamaWire) events(re reply) []string {
	var lines []string
	add := func(message object) { lines = append(lines, encode(object{"message": message, "done": false})+"\n") }
	for _, piece := range split(re.thought) {
		add(object{"thinking": piece})
	}
	for _, piece := range split(re.text) {
		add(object{"content": piece})
	}
	for _, c := range re.calls {
		add(object{"tool_calls": []object{{"id": c.ID, "function": object{"name": c.Name, "arguments": parsed(c.Args)}}}})
	}
	re.calls = nil // They do not change the reason.
	end := object{"done": true, "done_reason": chatFinish(re), "prompt_eval_count": 100, "prompt_eval_cached_count": 60, "eval_count": 30}
	return append(lines, encode(end)+"\n")
}

func (ollamaWire) whole(reply) object { panic("only streams are served") }

func (ollamaWire) keepAlive() string { return `{"message":{"content":""},"done":false}` + "\n" }

func (ollamaWire) failure(kind error, message string) (int, object, string) {
	status, _ := openAIFailure(kind, message)
	if errors.Is(kind, model.ErrOverflow) {
		message = "the input length exceeds the context length. " + message
	}
	body := object{"error": message}
	return status, body, encode(body) + "\n"
}
