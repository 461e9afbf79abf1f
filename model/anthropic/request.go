package anthropic

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// maxOptional is how many optional properties an output schema may have.
const maxOptional = 24

// An object is a piece of a request.
type object = map[string]any

// thought is the opaque data of a reasoning part.
type thought struct {
	Signature string `json:"signature,omitempty"`
	Redacted  string `json:"redacted,omitempty"`
}

// request returns the request's body. Its top level is a map, so that the
// user's fields can be merged in, and because the SDK has no temperature.
func (m *llm) request(p *adapter.Prompt) object {
	body := object{"model": m.cfg.Model, "max_tokens": m.cfg.MaxTokens, "messages": messages(p.Turns)}
	if m.cfg.Temperature != nil {
		body["temperature"] = *m.cfg.Temperature
	}
	thinking := m.thinking(p.Turns)
	if thinking != nil {
		body["thinking"] = thinking
	}
	output := object{}
	if m.cfg.ReasoningEffort != "" {
		output["effort"] = m.cfg.ReasoningEffort
	}
	switch {
	case len(p.Output) == 0:
	case m.enforces(p):
		output["format"] = object{"type": "json_schema", "schema": adapter.MakePlain(p.Output)}
	default:
		p.AskForOutput(p.Output)
	}
	if len(output) > 0 {
		body["output_config"] = output
	}
	if p.System != "" {
		body["system"] = []sdk.TextBlockParam{{Text: p.System, CacheControl: sdk.NewCacheControlEphemeralParam()}}
	}
	if len(p.Tools) > 0 {
		body["tools"] = m.tools(p.Tools)
	}
	m.client.AddExtra(body)
	// A model that thinks cannot be made to call a tool.
	if p.RequireTool && body["tool_choice"] == nil && !thinks(body) && !m.facts.Has(adapter.Reasons) {
		body["tool_choice"] = object{"type": "any"}
	}
	return body
}

// thinks reports whether a request turns thinking on.
func thinks(body object) bool {
	thinking, ok := body["thinking"].(object)
	return ok && thinking["type"] != "disabled"
}

func (m *llm) tools(specs []model.ToolSpec) []sdk.ToolParam {
	var tools []sdk.ToolParam
	for _, t := range specs {
		tool := sdk.ToolParam{
			Name:        t.Name,
			Description: sdk.String(t.Description),
			InputSchema: param.Override[sdk.ToolInputSchemaParam](t.Schema),
		}
		if m.client.Official {
			// Otherwise each argument is held back until it is whole, and a
			// long file looks like a stall.
			tool.EagerInputStreaming = sdk.Bool(true)
		}
		tools = append(tools, tool)
	}
	return tools
}

// thinking returns the request's thinking field, or nil to leave it out.
func (m *llm) thinking(turns []adapter.Turn) object {
	var thinking object
	switch {
	case m.cfg.ThinkingBudget > 0:
		if !mayThink(turns) {
			return nil
		}
		thinking = object{"type": "enabled", "budget_tokens": m.cfg.ThinkingBudget}
	case m.cfg.ReasoningEffort != "" && m.facts.Has(adapter.Adaptive), m.facts.Has(adapter.BindsThinking):
		thinking = object{"type": "adaptive"}
	default:
		return nil
	}
	if m.facts.Has(adapter.BindsThinking) {
		// Forks and compaction change what came before a thinking block.
		thinking["block_binding"] = object{"prefix_mismatch_behavior": "drop_block"}
	}
	return thinking
}

// mayThink reports whether a thinking budget would be accepted. In a tool
// loop it is only if the loop began with signed thinking, which one begun by
// another model did not.
func mayThink(turns []adapter.Turn) bool {
	i := len(turns) - 1
	for i > 0 && len(turns[i].Results) > 0 {
		i -= 2
	}
	return i == len(turns)-1 || turns[i+1].Parts[0].Kind == model.PartReasoning
}

// enforces reports whether the API can enforce the prompt's output schema.
func (m *llm) enforces(p *adapter.Prompt) bool {
	shape := adapter.ShapeOf(p.Output)
	return m.facts.Has(adapter.Schema) && !p.Refused.Has(adapter.OutputSchema) && shape.Object && shape.Fixed && shape.Optional <= maxOptional
}

// messages returns the turns in the API's form, with the marks for its prompt cache.
func messages(turns []adapter.Turn) []sdk.MessageParam {
	var messages []sdk.MessageParam
	for i, t := range turns {
		var blocks []sdk.ContentBlockParamUnion
		// An error result holds only text, so its images follow the results.
		var failed []model.Message
		for _, r := range t.Results {
			if r.IsError {
				failed = append(failed, r)
				r.Parts = slices.DeleteFunc(slices.Clone(r.Parts), func(p model.Part) bool { return p.Image != nil })
			}
			blocks = append(blocks, result(r))
		}
		for _, p := range append(adapter.ResultImages(failed), t.Parts...) {
			blocks = append(blocks, block(p))
		}
		// The last user turn's mark writes the cache. The one before finds the
		// previous request's entry, which the API seeks only 20 blocks back.
		if t.Role == model.RoleUser && i >= len(turns)-3 {
			*blocks[len(blocks)-1].GetCacheControl() = sdk.NewCacheControlEphemeralParam()
		}
		blocks = slices.DeleteFunc(blocks, func(b sdk.ContentBlockParamUnion) bool {
			return b.OfThinking != nil && b.OfThinking.Signature == "" || b.OfText != nil && strings.TrimSpace(b.OfText.Text) == ""
		})
		if t.Role == model.RoleUser {
			messages = append(messages, sdk.NewUserMessage(blocks...))
		} else {
			messages = append(messages, sdk.NewAssistantMessage(blocks...))
		}
	}
	return messages
}

func result(r model.Message) sdk.ContentBlockParamUnion {
	result := &sdk.ToolResultBlockParam{ToolUseID: callID(r.CallID)}
	if r.IsError {
		result.IsError = sdk.Bool(true)
		if len(r.Parts) == 0 { // An error must have content.
			r.Parts = []model.Part{model.Text("Error.")}
		}
	}
	for _, p := range r.Parts {
		b := block(p)
		result.Content = append(result.Content, sdk.ToolResultBlockParamContentUnion{OfText: b.OfText, OfImage: b.OfImage})
	}
	return sdk.ContentBlockParamUnion{OfToolResult: result}
}

// block returns a part in the API's form.
func block(p model.Part) sdk.ContentBlockParamUnion {
	switch p.Kind {
	case model.PartCall:
		return sdk.NewToolUseBlock(callID(p.Call.ID), json.RawMessage(p.Call.Args), p.Call.Name)
	case model.PartImage:
		if p.Image.URL != "" {
			return sdk.NewImageBlock(sdk.URLImageSourceParam{URL: p.Image.URL})
		}
		return sdk.NewImageBlockBase64(p.Image.MediaType, base64.StdEncoding.EncodeToString(p.Image.Data))
	case model.PartReasoning:
		t := adapter.Opaque[thought](p)
		if t.Redacted != "" {
			return sdk.NewRedactedThinkingBlock(t.Redacted)
		}
		return sdk.NewThinkingBlock(t.Signature, p.Text)
	}
	return sdk.NewTextBlock(p.Text)
}

var validID = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// callID returns an id that Anthropic accepts, which another provider's may not be.
func callID(id string) string {
	if !validID.MatchString(id) {
		return adapter.StandInID(id)
	}
	return id
}
