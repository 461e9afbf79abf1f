package conformance

import (
	"errors"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/deepgraph-go/deepgraph/model"
)

type geminiWire struct{}

func (geminiWire) parse(r *http.Request, body gjson.Result, s *seen) {
	name, method, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1beta/models/"), ":")
	s.refuseIf(method != "streamGenerateContent" || r.URL.RawQuery != "alt=sse", "no such path: %s", r.URL)
	s.key, s.model, s.streamed = r.Header.Get("X-Goog-Api-Key"), name, true
	config := body.Get("generationConfig")
	s.temperature, s.sampled = config.Get("temperature"), config.Get("topP").Exists() || config.Get("topK").Exists()
	s.system, s.maxTokens = body.Get("systemInstruction.parts.0.text").Str, config.Get("maxOutputTokens").Int()
	s.forced, s.output = body.Get("toolConfig.functionCallingConfig.mode").Str == "ANY", config.Get("responseJsonSchema").Raw
	s.refuseIf(s.output != "" && config.Get("responseMimeType").Str != "application/json", "a schema needs its media type")
	for _, f := range body.Get("tools.0.functionDeclarations").Array() {
		s.tools[f.Get("name").Str] = f.Get("parametersJsonSchema").Raw
	}
	s.refuseIf(body.Get("contents.0.role").Str != "user", "the conversation must begin with the user")
	for _, content := range body.Get("contents").Array() {
		role := strings.Replace(content.Get("role").Str, "model", "assistant", 1)
		s.refuseIf(role != "user" && role != "assistant", "unknown role %q", role)
		s.refuseIf(!content.Get("parts.0").Exists(), "a message has no parts")
		for _, p := range content.Get("parts").Array() {
			geminiPart(role, p, s)
		}
		s.refuseIf(role == "user" && len(s.waiting) > 0, "the results of one reply are not in one message")
	}
}

func geminiPart(role string, p gjson.Result, s *seen) {
	signed := p.Get("thoughtSignature").Str
	s.refuseIf(signed != "" && signed != signature && signed != "skip/thought/signature/validator", "corrupted thought signature")
	call, result := p.Get("functionCall"), p.Get("functionResponse")
	switch {
	case call.Exists():
		s.refuseIf(len(s.waiting) == 0 && signed == "", "the first call lacks a thought signature")
		args := call.Get("args").Raw
		if args == "" {
			args = "{}"
		}
		s.call(call.Get("id").Str, call.Get("name").Str, args)
	case result.Exists():
		s.refuseIf(len(s.waiting) == 0 || s.waiting[0].Name != result.Get("name").Str, "results are not named and ordered as their calls")
		failure := result.Get("response.error")
		s.result(result.Get("id").Str, result.Get("response.output").Str+failure.Str, failure.Exists())
		for _, image := range result.Get("parts").Array() {
			geminiPart(role, image, s)
		}
	case p.Get("inlineData").Exists():
		s.image("data:" + p.Get("inlineData.mimeType").Str + ";base64," + p.Get("inlineData.data").Str)
	case p.Get("fileData").Exists():
		s.refuseIf(!p.Get("fileData.mimeType").Exists(), "a file has no media type")
		s.image(p.Get("fileData.fileUri").Str)
	default:
		s.refuseIf(p.Get("text").Str == "", "a part has no data")
		s.say(role, p.Get("text").Str)
	}
}

func (geminiWire) events(re reply) []string {
	var events []string
	add := func(candidate, usage object) {
		events = append(events, "data: "+encode(object{"candidates": []object{candidate}, "usageMetadata": usage})+"\r\n\r\n")
	}
	part := func(p object) {
		add(object{"content": object{"role": "model", "parts": []object{p}}}, object{"promptTokenCount": 100})
	}
	for _, piece := range split(re.thought) {
		part(object{"text": piece, "thought": true})
	}
	for _, piece := range split(re.text) {
		part(object{"text": piece})
	}
	for i, c := range re.calls {
		p := object{"functionCall": object{"id": c.ID, "name": c.Name, "args": parsed(c.Args)}}
		if i == 0 {
			p["thoughtSignature"] = signature
		}
		part(p)
	}
	if len(re.calls) == 0 && re.thought != "" {
		part(object{"text": "", "thoughtSignature": signature})
	}
	reason := "STOP"
	switch {
	case re.broken, re.lost:
		reason = "MALFORMED_FUNCTION_CALL"
	case re.refused:
		reason = "SAFETY"
	case re.cut:
		reason = "MAX_TOKENS"
	}
	add(object{"finishReason": reason}, object{"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 20, "thoughtsTokenCount": 10})
	return events
}

func (geminiWire) keepAlive() string { return ": wait\r\n\r\ndata: {}\r\n\r\n" }

func (geminiWire) whole(reply) object { panic("only streams are served") }

func (geminiWire) failure(kind error, message string) (int, object, string) {
	status, name := http.StatusBadRequest, "INVALID_ARGUMENT"
	switch {
	case errors.Is(kind, model.ErrAuth):
		message = "API key not valid. " + message
	case errors.Is(kind, model.ErrRateLimit):
		status, name = http.StatusTooManyRequests, "RESOURCE_EXHAUSTED"
	case errors.Is(kind, model.ErrUnavailable):
		status, name = http.StatusServiceUnavailable, "UNAVAILABLE"
	case errors.Is(kind, model.ErrOverflow):
		message = "The input token count (1429000) exceeds the maximum number of tokens allowed (1048576). " + message
	}
	body := object{"error": object{"code": status, "status": name, "message": message}}
	return status, body, "data: " + encode(body) + "\r\n\r\n"
}
