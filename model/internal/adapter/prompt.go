package adapter

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"

	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
)

// A Prompt is a request in the shape in which one attempt sends it.
type Prompt struct {
	History

	// Tools each have a schema, in a form that providers take.
	Tools       []model.ToolSpec
	RequireTool bool
	Output      json.RawMessage

	// Refused is what the server will not take. The prompt is already without
	// the features that are part of a request, and the adapter omits the others.
	Refused Feature

	// aliases holds the renamed arguments of each tool.
	aliases map[string]aliases
	changes []string // what was reshaped, for the log
}

// newPrompt reshapes a request, and logs what it had to change.
func (c *Client) newPrompt(ctx context.Context, req model.Request, s shape) (*Prompt, error) {
	origin := c.Origin
	if s.refused.Has(Reasoning) {
		origin = "" // No opaque data has this origin, so all of it is left out.
	}
	history, err := NewHistory(req, origin)
	if err != nil {
		return nil, err
	}
	p := &Prompt{History: history, Output: req.Output, Refused: s.refused}
	p.RequireTool = req.RequireTool && len(req.Tools) > 0 && !s.refused.Has(ForcedTool)
	for _, t := range req.Tools {
		if err := p.offer(t, s.loose[t.Name]); err != nil {
			return nil, err
		}
	}
	p.repairCalls()
	p.fitImages(&c.images)
	for _, change := range p.changes {
		c.WarnOnce(ctx, change)
	}
	return p, nil
}

// maxName is the longest name of a tool that every provider takes.
const maxName = 64

var (
	notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)
	nameStart = regexp.MustCompile(`^[A-Za-z_]`)
)

// repairCalls makes the history's calls agree with the tools as they are
// offered, and replaces each name that a model invented and a provider would refuse.
func (p *Prompt) repairCalls() {
	for _, t := range p.Turns {
		for _, part := range t.Parts {
			if part.Call != nil { // NewHistory has copied it.
				part.Call.Args = p.aliases[part.Call.Name].apply(part.Call.Args)
				part.Call.Name = p.legalName(part.Call.Name)
			}
		}
		for i := range t.Results {
			t.Results[i].Name = p.legalName(t.Results[i].Name)
		}
	}
}

func (p *Prompt) legalName(name string) string {
	legal := notInName.ReplaceAllString(name, "_")
	if !nameStart.MatchString(legal) {
		legal = "_" + legal
	}
	legal = text.Head(legal, maxName)
	if legal == name || slices.ContainsFunc(p.Tools, func(t model.ToolSpec) bool { return t.Name == name }) {
		return name
	}
	p.changes = append(p.changes, "sending another name for a call whose name providers refuse")
	return legal
}

// hasOpaque reports whether the history holds opaque data that came from a provider.
func (p *Prompt) hasOpaque() bool {
	return slices.ContainsFunc(p.Turns, func(t Turn) bool {
		return slices.ContainsFunc(t.Parts, func(part model.Part) bool { return part.Opaque != nil && part.Opaque.Provider != "" })
	})
}
