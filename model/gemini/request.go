package gemini

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"mime"
	"net/url"
	"path"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// An object is a piece of a request.
type object = map[string]any

// signed is the opaque data of a part.
type signed struct {
	Signature []byte `json:"signature"`
}

// unsigned is the signature that Google documents for calls that Gemini did
// not write. It is given as it appears in JSON, where bytes are base64.
var unsigned, _ = base64.URLEncoding.DecodeString("skip_thought_signature_validator")

// request returns a config that also carries the conversation.
func (m *llm) request(p *adapter.Prompt) (*genai.GenerateContentConfig, error) {
	// The SDK would round a temperature and the numbers in calls, and sort a
	// schema's properties, whose order guides the model. So these go in after it
	// has built the body.
	var contents []*genai.Content
	for _, t := range p.Turns {
		if t.Role == model.RoleAssistant {
			contents = append(contents, m.modelTurn(t.Parts))
		} else {
			contents = append(contents, m.userTurn(t)...)
		}
	}
	generation := object{}
	if m.cfg.Temperature != nil {
		generation["temperature"] = *m.cfg.Temperature
	}
	if m.cfg.MaxTokens > 0 {
		generation["maxOutputTokens"] = m.cfg.MaxTokens
	}
	thinking := object{}
	if m.facts.Has(adapter.Reasons) {
		thinking["includeThoughts"] = true // Or long thought looks like a stall.
	}
	if m.cfg.ReasoningEffort != "" {
		thinking["thinkingLevel"] = strings.ToUpper(m.cfg.ReasoningEffort)
	}
	if len(thinking) > 0 {
		generation["thinkingConfig"] = thinking
	}
	switch {
	case len(p.Output) == 0:
	case p.Refused.Has(adapter.OutputSchema):
		p.AskForOutput(p.Output)
	case m.facts.Has(adapter.Schema), m.facts.Has(adapter.SchemaAlone) && len(p.Tools) == 0:
		generation["responseMimeType"], generation["responseJsonSchema"] = "application/json", p.Output
	default:
		p.AskForOutput(p.Output)
	}
	config := &genai.GenerateContentConfig{HTTPOptions: &genai.HTTPOptions{
		ExtrasRequestProvider: func(body object) object {
			body["contents"] = contents
			if len(generation) > 0 {
				body["generationConfig"] = generation
			}
			m.client.AddExtra(body)
			return body
		},
	}}
	if p.System != "" {
		config.SystemInstruction = &genai.Content{Parts: []*genai.Part{{Text: p.System}}}
	}
	if len(p.Tools) > 0 {
		var functions []*genai.FunctionDeclaration
		for _, t := range p.Tools {
			functions = append(functions, &genai.FunctionDeclaration{Name: t.Name, Description: t.Description, ParametersJsonSchema: t.Schema})
		}
		config.Tools = []*genai.Tool{{FunctionDeclarations: functions}}
		if p.RequireTool && len(p.Output) == 0 { // The API refuses both at once.
			config.ToolConfig = &genai.ToolConfig{FunctionCallingConfig: &genai.FunctionCallingConfig{Mode: genai.FunctionCallingConfigModeAny}}
		}
	}
	// The SDK ignores a failure to encode, and would send an empty request.
	if _, err := json.Marshal([]any{config.Tools, generation}); err != nil {
		return nil, adapter.Errorf(model.ErrBadRequest, "%v", err)
	}
	return config, nil
}

// modelTurn returns an earlier reply in the API's form, with its signatures.
func (m *llm) modelTurn(parts []model.Part) *genai.Content {
	content := &genai.Content{Role: genai.RoleModel}
	first := true
	for _, p := range parts {
		part := &genai.Part{Text: p.Text, Thought: p.Kind == model.PartReasoning, ThoughtSignature: adapter.Opaque[signed](p).Signature}
		if p.Call != nil {
			args, err := adapter.DecodeObject([]byte(p.Call.Args))
			rangeErr := json.Unmarshal([]byte(p.Call.Args), new(object)) // It fails if a number is too large for the API.
			if err != nil || rangeErr != nil {
				args = object{"invalid_json": p.Call.Args}
			}
			part.FunctionCall = &genai.FunctionCall{ID: p.Call.ID, Name: p.Call.Name, Args: args}
			// Gemini 3 checks for a signature on the first call of each reply.
			if first && part.ThoughtSignature == nil && m.facts.Has(adapter.SignsCalls) {
				part.ThoughtSignature = unsigned
			}
			first = false
		} else if p.Text == "" {
			continue
		}
		content.Parts = append(content.Parts, part)
	}
	return content
}

// resultImageTypes are those that a function response can hold.
var resultImageTypes = []string{"image/png", "image/jpeg", "image/webp"}

// userTurn keeps results in a message of their own, as the API expects.
func (m *llm) userTurn(t adapter.Turn) []*genai.Content {
	var results, rest []*genai.Part
	// These results have images that a function response cannot hold.
	var spilled []model.Message
	for _, r := range t.Results {
		key := "output"
		if r.IsError {
			key = "error"
		}
		response := &genai.FunctionResponse{ID: r.CallID, Name: r.Name, Response: object{key: adapter.Text(r.Parts)}}
		spill := model.Message{Name: r.Name}
		for _, p := range adapter.Images(r.Parts) {
			if m.facts.Has(adapter.ResultImage) && p.Image.URL == "" && slices.Contains(resultImageTypes, p.Image.MediaType) {
				response.Parts = append(response.Parts, genai.NewFunctionResponsePartFromBytes(p.Image.Data, p.Image.MediaType))
			} else {
				spill.Parts = append(spill.Parts, p)
			}
		}
		results, spilled = append(results, &genai.Part{FunctionResponse: response}), append(spilled, spill)
	}
	for _, p := range append(adapter.ResultImages(spilled), t.Parts...) {
		switch {
		case p.Image == nil:
			rest = append(rest, genai.NewPartFromText(p.Text))
		case p.Image.URL == "":
			rest = append(rest, genai.NewPartFromBytes(p.Image.Data, p.Image.MediaType))
		default:
			rest = append(rest, genai.NewPartFromURI(p.Image.URL, cmp.Or(p.Image.MediaType, mediaTypeOf(p.Image.URL))))
		}
	}
	var contents []*genai.Content
	for _, parts := range [][]*genai.Part{results, rest} {
		if len(parts) > 0 {
			contents = append(contents, &genai.Content{Role: genai.RoleUser, Parts: parts})
		}
	}
	return contents
}

func mediaTypeOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return mime.TypeByExtension(path.Ext(u.Path))
}
