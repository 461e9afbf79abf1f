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

type object = map[string]any

// thought is the opaque data of a reasoning part.
type thought struct {
	Signature string `json:"signature,omitempty"`
	Redacted  string `json:"redacted,omitempty"`
}

// params returns the request. Its top level is a map, so that the user's
// fields can be merged in, and because the SDK has no temperature.
func (m *llm) params(req model.Request) (sdk.MessageNewParams, error) {
	h, err := adapter.NewHistory(req, m.client.Origin)
	if err != nil {
		return sdk.MessageNewParams{}, err
	}
	body := object{"model": m.cfg.Model, "max_tokens": m.cfg.MaxTokens, "messages": messages(h.Turns)}
	if m.cfg.Temperature != nil {
		body["temperature"] = *m.cfg.Temperature
	}
	if thinking := m.thinking(h.Turns); thinking != nil {
		body["thinking"] = thinking
	}
	output := object{}
	if m.cfg.ReasoningEffort != "" {
		output["effort"] = m.cfg.ReasoningEffort
	}
	if len(req.Output) > 0 {
		if schema := m.outputSchema(req.Output); schema != nil {
			output["format"] = object{"type": "json_schema", "schema": schema}
		} else {
			h.AskForOutput(req.Output)
		}
	}
	if len(output) > 0 {
		body["output_config"] = output
	}
	if h.System != "" {
		body["system"] = []sdk.TextBlockParam{{Text: h.System, CacheControl: sdk.NewCacheControlEphemeralParam()}}
	}
	if len(req.Tools) > 0 {
		body["tools"] = m.tools(req.Tools)
	}
	m.client.AddExtra(body)
	// A model that thinks cannot be made to call a tool.
	if req.RequireTool && len(req.Tools) > 0 && body["tool_choice"] == nil && body["thinking"] == nil && !m.version.thinksUnasked() {
		body["tool_choice"] = object{"type": "any"}
	}
	data, err := json.Marshal(body)
	if err != nil {
		return sdk.MessageNewParams{}, adapter.Errorf(model.ErrBadRequest, "%v", err)
	}
	return param.Override[sdk.MessageNewParams](json.RawMessage(data)), nil
}

func (m *llm) tools(specs []model.ToolSpec) []sdk.ToolParam {
	var tools []sdk.ToolParam
	for _, t := range specs {
		tool := sdk.ToolParam{
			Name:        t.Name,
			Description: sdk.String(t.Description),
			InputSchema: param.Override[sdk.ToolInputSchemaParam](adapter.Parameters(t)),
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

func (m *llm) thinking(turns []adapter.Turn) object {
	var thinking object
	switch {
	case m.cfg.ThinkingBudget > 0:
		if !mayThink(turns) {
			return nil
		}
		thinking = object{"type": "enabled", "budget_tokens": m.cfg.ThinkingBudget}
	case m.cfg.ReasoningEffort != "" && m.version.canAdapt(), m.version.bindsThinking():
		thinking = object{"type": "adaptive"}
	default:
		return nil
	}
	if m.version.bindsThinking() {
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

// outputSchema returns the schema as the API can enforce it, or nil if it cannot.
func (m *llm) outputSchema(schema json.RawMessage) any {
	shape := adapter.ShapeOf(schema)
	switch {
	case !m.version.takesSchema(), !shape.Object, !shape.Fixed, shape.Optional > maxOptional:
		return nil
	case shape.Plain:
		return schema
	}
	// The SDK closes each object and moves bounds into descriptions.
	decoded, err := adapter.DecodeObject(schema)
	if err != nil {
		return nil
	}
	if relaxed, _ := sdk.BetaJSONSchemaOutputFormat(decoded).Schema.(object); relaxed != nil {
		return relaxed
	}
	return nil
}

func messages(turns []adapter.Turn) []sdk.MessageParam {
	var messages []sdk.MessageParam
	for i, t := range turns {
		var blocks []sdk.ContentBlockParamUnion
		for _, r := range t.Results {
			blocks = append(blocks, result(r))
		}
		for _, p := range t.Parts {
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
