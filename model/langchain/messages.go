package langchain

import (
	"cmp"
	"regexp"

	"github.com/tmc/langchaingo/llms"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// thought is the opaque data of a reasoning part.
type thought struct {
	Signature string `json:"signature,omitempty"`
	Redacted  string `json:"redacted,omitempty"`
}

// toLangchain writes a history as the named provider's client needs it.
func toLangchain(h adapter.History, provider string) []llms.MessageContent {
	var messages []llms.MessageContent
	if h.System != "" {
		messages = append(messages, llms.TextParts(llms.ChatMessageTypeSystem, h.System))
	}
	for _, t := range h.Turns {
		for i, r := range t.Results {
			// Gemini needs a turn's results in one message, and OpenAI refuses that.
			if i == 0 || provider != "googleai" {
				messages = append(messages, llms.MessageContent{Role: llms.ChatMessageTypeTool})
			}
			last := &messages[len(messages)-1]
			last.Parts = append(last.Parts, llms.ToolCallResponse{ToolCallID: callID(r.CallID), Name: r.Name, Content: adapter.ResultText(r)})
		}
		message := llms.MessageContent{Role: llms.ChatMessageTypeHuman}
		if t.Role == model.RoleAssistant {
			message.Role = llms.ChatMessageTypeAI
		}
		for _, p := range append(adapter.ResultImages(t.Results), t.Parts...) {
			// Some clients take, or read, only one text in a message.
			if n := len(message.Parts) - 1; n >= 0 && p.Kind == model.PartText {
				if before, ok := message.Parts[n].(llms.TextContent); ok {
					message.Parts[n] = llms.TextPart(adapter.Paragraphs(before.Text, p.Text))
					continue
				}
			}
			message.Parts = append(message.Parts, contentPart(p, provider))
		}
		if len(message.Parts) > 0 {
			messages = append(messages, message)
		}
	}
	return messages
}

func contentPart(p model.Part, provider string) llms.ContentPart {
	switch p.Kind {
	case model.PartCall:
		return llms.ToolCall{ID: callID(p.Call.ID), Type: "function", FunctionCall: &llms.FunctionCall{Name: p.Call.Name, Arguments: p.Call.Args}}
	case model.PartImage:
		// The OpenAI client mangles bytes, and the others refuse a data URL.
		if p.Image.URL != "" || provider == "openai" {
			return llms.ImageURLPart(adapter.ImageURL(p.Image))
		}
		return llms.BinaryPart(p.Image.MediaType, p.Image.Data)
	case model.PartReasoning:
		t := adapter.Opaque[thought](p)
		if t.Redacted != "" {
			return llms.RedactedThinkingContent{Data: t.Redacted}
		}
		return llms.ThinkingContent{Thinking: p.Text, Signature: t.Signature}
	}
	return llms.TextPart(p.Text)
}

var portableID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,40}$`)

// callID returns an id that any provider accepts.
func callID(id string) string {
	if !portableID.MatchString(id) {
		return adapter.StandInID(id)
	}
	return id
}

var roles = map[llms.ChatMessageType]model.Role{
	llms.ChatMessageTypeSystem:   model.RoleSystem,
	llms.ChatMessageTypeAI:       model.RoleAssistant,
	llms.ChatMessageTypeTool:     model.RoleTool,
	llms.ChatMessageTypeFunction: model.RoleTool,
}

// fromLangchain reads messages that a graph wrote. Each result becomes a
// message of its own, and reasoning loses its signature.
func fromLangchain(messages []llms.MessageContent) []model.Message {
	var out []model.Message
	for _, from := range messages {
		m := model.Message{Role: cmp.Or(roles[from.Role], model.RoleUser)}
		for _, p := range from.Parts {
			switch p := p.(type) {
			case llms.TextContent:
				m.Parts = append(m.Parts, model.Text(p.Text))
			case llms.ThinkingContent:
				m.Parts = append(m.Parts, model.Part{Kind: model.PartReasoning, Text: p.Thinking})
			case llms.ImageURLContent:
				m.Parts = append(m.Parts, model.Part{Kind: model.PartImage, Image: &model.Image{URL: p.URL}})
			case llms.BinaryContent:
				m.Parts = append(m.Parts, model.Part{Kind: model.PartImage, Image: &model.Image{MediaType: p.MIMEType, Data: p.Data}})
			case llms.ToolCall:
				if f := p.FunctionCall; f != nil {
					m.Parts = append(m.Parts, model.Part{Kind: model.PartCall, Call: &model.Call{ID: p.ID, Name: f.Name, Args: f.Arguments}})
				}
			case llms.ToolCallResponse:
				out = append(out, model.Message{Role: model.RoleTool, CallID: p.ToolCallID, Name: p.Name, Parts: []model.Part{model.Text(p.Content)}})
			}
		}
		if len(m.Parts) > 0 {
			out = append(out, m)
		}
	}
	return out
}
