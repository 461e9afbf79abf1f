package adapter

import (
	"encoding/json"

	"github.com/deepgraph-go/deepgraph/model"
)

// Parameters returns a tool's schema, or for a tool without one, the schema
// of an object with no properties.
func Parameters(t model.ToolSpec) json.RawMessage {
	if len(t.Schema) == 0 {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return t.Schema
}

// AskForOutput adds a request's output schema to the system prompt, for a
// provider that cannot take it natively.
func (h *History) AskForOutput(schema json.RawMessage) {
	h.System = Paragraphs(h.System, "Give your final answer as JSON that matches this JSON Schema, with no other text and no code fence:\n"+string(schema))
}
