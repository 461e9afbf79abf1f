package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log/slog"
	"regexp"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/tool"
)

// adapt turns the tools that the server listed into ours.
func (c *conn) adapt(listed []*sdk.Tool) []tool.Tool {
	if c.server.Filter != nil {
		listed = slices.DeleteFunc(slices.Clone(listed), func(t *sdk.Tool) bool { return !c.server.Filter(t.Name) })
	}
	uses := map[string]int{}
	for _, t := range listed {
		uses[legalName(c.server.Prefix+t.Name)]++
	}
	tools := make([]tool.Tool, len(listed))
	for i, t := range listed {
		// Stored calls name tools, so a name must not depend on the list's order.
		full := c.server.Prefix + t.Name
		name := legalName(full)
		if len(name) > 64 || name != full && uses[name] > 1 {
			name = fmt.Sprintf("%.55s_%08x", name, crc32.ChecksumIEEE([]byte(full)))
		}
		tools[i] = c.newTool(name, t)
	}
	return tools
}

// newTool returns t under the given name, with as much of its schema as is sound.
func (c *conn) newTool(name string, t *sdk.Tool) tool.Tool {
	description := cmp.Or(t.Description, t.Title)
	call := func(ctx context.Context, args json.RawMessage) (tool.Result, error) {
		return c.call(ctx, t.Name, args)
	}
	given := encode(t.InputSchema)
	made := tool.FromSchema(name, description, schema.Upgrade(given), call)
	if err := made.Err(); err != nil {
		slog.Debug("mcp: leaving part of a schema for the server to check", "server", c.name, "cause", err)
		made = tool.FromSchema(name, description, schema.Loosen(given), call)
	}
	hints := cmp.Or(t.Annotations, &sdk.ToolAnnotations{})
	made.Qualified = legalName("mcp__" + c.name + "__" + t.Name)
	made.ReadOnly = hints.ReadOnlyHint
	made.NotRepeatable = !hints.ReadOnlyHint && !hints.IdempotentHint
	return made
}

var (
	illegalRune = regexp.MustCompile(`[^A-Za-z0-9_-]`)
	legalStart  = regexp.MustCompile(`^[A-Za-z_]`)
)

// legalName returns name in the characters that every provider accepts.
func legalName(name string) string {
	name = illegalRune.ReplaceAllString(name, "_")
	if !legalStart.MatchString(name) {
		return "_" + name
	}
	return name
}
