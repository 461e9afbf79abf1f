package langchain

import (
	"context"
	"regexp"
	"strings"

	"github.com/deepgraph-go/deepgraph/tool"
)

// A StringTool is a langchaingo tools.Tool. The interface is repeated here
// because that package links an interpreter.
type StringTool interface {
	Name() string
	Description() string
	Call(ctx context.Context, input string) (string, error)
}

type toolInput struct {
	Input string `json:"input" jsonschema:"description=The input that the tool's description asks for"`
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// Tool returns a langchaingo tool as one with a single argument, "input".
// Characters that providers refuse in a name become underscores, so that
// "DuckDuckGo Search" is offered, and gated, as "DuckDuckGo_Search".
func Tool(t StringTool) tool.Tool {
	name := notInName.ReplaceAllString(strings.TrimSpace(t.Name()), "_")
	return tool.New(name, t.Description(), func(ctx context.Context, in toolInput) (string, error) {
		return t.Call(ctx, in.Input)
	})
}
