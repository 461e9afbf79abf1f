package otelgraph

import (
	"encoding/json"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// These are the conventions' JSON forms.
type (
	message struct {
		Role         model.Role `json:"role"`
		Parts        []part     `json:"parts"`
		FinishReason string     `json:"finish_reason,omitempty"`
	}
	part struct {
		Type      string          `json:"type"`
		Content   *string         `json:"content,omitempty"`
		ID        string          `json:"id,omitempty"`
		Name      string          `json:"name,omitempty"`
		Arguments json.RawMessage `json:"arguments,omitempty"`
		Response  *string         `json:"response,omitempty"`
		MIMEType  string          `json:"mime_type,omitempty"`
	}
	definition struct {
		Type string `json:"type"`
		Name string `json:"name"`
	}
)

// input returns the content that a span starts with.
func input(s graph.Span) (attrs []attribute.KeyValue) {
	if s.Call != nil {
		attrs = append(attrs, text(semconv.GenAIToolCallArgumentsKey, s.Call.Args))
	}
	if s.Request == nil {
		return attrs
	}
	if s.Request.System != "" {
		attrs = append(attrs, encode(semconv.GenAISystemInstructionsKey, []part{{Type: "text", Content: &s.Request.System}}))
	}
	var tools []definition
	for _, t := range s.Request.Tools {
		tools = append(tools, definition{"function", t.Name})
	}
	if tools != nil {
		attrs = append(attrs, encode(semconv.GenAIToolDefinitionsKey, tools))
	}
	messages := make([]message, len(s.Request.Messages))
	for i := range messages {
		messages[i] = convert(&s.Request.Messages[i])
	}
	return append(attrs, encode(semconv.GenAIInputMessagesKey, messages))
}

// output returns the content that a span ends with.
func output(s graph.Span, o graph.Outcome) []attribute.KeyValue {
	switch {
	case o.Message == nil:
	case s.Kind == agent.SpanTool:
		return []attribute.KeyValue{text(semconv.GenAIToolCallResultKey, o.Message.Text())}
	case o.Err == nil:
		m := convert(o.Message)
		m.FinishReason = finishReason(o.Message)
		return []attribute.KeyValue{encode(semconv.GenAIOutputMessagesKey, []message{m})}
	}
	return nil
}

// convert leaves out images' bytes and providers' opaque data.
func convert(m *model.Message) message {
	out := message{Role: m.Role, Parts: []part{}}
	if m.Role == model.RoleTool {
		out.Parts = append(out.Parts, part{Type: "tool_call_response", ID: m.CallID, Response: new(m.Text())})
	}
	for _, p := range m.Parts {
		switch {
		case p.Call != nil:
			args := json.RawMessage(p.Call.Args)
			if !json.Valid(args) {
				args, _ = json.Marshal(p.Call.Args) // A string always encodes.
			}
			out.Parts = append(out.Parts, part{Type: "tool_call", ID: p.Call.ID, Name: p.Call.Name, Arguments: args})
		case p.Image != nil:
			out.Parts = append(out.Parts, part{Type: "image", MIMEType: p.Image.MediaType})
		case p.Text != "" && m.Role != model.RoleTool:
			out.Parts = append(out.Parts, part{Type: string(p.Kind), Content: &p.Text})
		}
	}
	return out
}

func encode[T message | part | definition](key attribute.Key, list []T) attribute.KeyValue {
	data, _ := json.Marshal(list) // These hold only strings and valid JSON, which always encode.
	return text(key, string(data))
}

// text returns an attribute that OTLP can carry: it takes only valid UTF-8.
func text(key attribute.Key, value string) attribute.KeyValue {
	return key.String(strings.ToValidUTF8(value, "\uFFFD"))
}
