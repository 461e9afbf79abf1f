package display

import (
	"encoding/json"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/graph"
)

// noteOutput keeps the last line that a command has printed, if that is what an event has.
func noteOutput(parent *call, e graph.Event) {
	output, _ := e.Progress.(shell.Output)
	if stored, ok := e.Progress.(json.RawMessage); ok {
		_ = json.Unmarshal(stored, &output) // Other progress has no call.
	}
	c := parent.child(output.CallID)
	text := strings.TrimSpace(output.Text)
	if c != nil && text != "" {
		c.output = brief(text[strings.LastIndexAny(text, "\r\n")+1:])
	}
}
