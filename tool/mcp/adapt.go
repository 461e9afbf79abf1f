package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deepgraph-go/deepgraph/tool"
)

func (c *conn) adapt(listed []*sdk.Tool) []tool.Tool {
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
		tools[i] = tool.FromSchema(name, cmp.Or(t.Description, t.Title), inputSchema(t), func(ctx context.Context, args json.RawMessage) (tool.Result, error) {
			return c.call(ctx, t.Name, args)
		})
		hints := t.Annotations
		tools[i].ReadOnly = hints != nil && hints.ReadOnlyHint
		tools[i].NotRepeatable = hints == nil || !hints.ReadOnlyHint && !hints.IdempotentHint
	}
	return tools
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

// inputSchema returns t's schema, with the two keywords that servers leave out
// of a tool without arguments and providers insist on.
func inputSchema(t *sdk.Tool) json.RawMessage {
	schema := map[string]any{"type": "object", "properties": map[string]any{}}
	given, _ := t.InputSchema.(map[string]any)
	maps.Copy(schema, given)
	dropForeignPatterns(schema)
	return encode(schema)
}

// dropForeignPatterns leaves it to the server to check the patterns that Go
// cannot, such as the lookaheads in common patterns for email addresses.
func dropForeignPatterns(v any) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			dropForeignPatterns(item)
		}
	case map[string]any:
		if pattern, ok := v["pattern"].(string); ok {
			if _, err := regexp.Compile(pattern); err != nil {
				delete(v, "pattern")
			}
		}
		for _, item := range v {
			dropForeignPatterns(item)
		}
	}
}
