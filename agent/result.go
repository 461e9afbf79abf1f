package agent

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func resultMessage(c model.Call, res tool.Result) model.Message {
	return model.Message{Role: model.RoleTool, CallID: c.ID, Name: c.Name, Parts: res.Parts, IsError: res.IsError}
}

func addResult(w state.Writer, c model.Call, res tool.Result) {
	state.Messages.Add(w, resultMessage(c, res))
}

func errorResult(err error) ToolResult {
	return ToolResult{Result: tool.Errorf("Error: %v", err), Cause: err}
}

// These limit a result, in bytes. As JSON, text can grow sixfold and an image by
// a third, and the whole must stay within what the engine saves in one write.
const (
	maxResultText = 8 << 20
	maxStored     = 60 << 20
	maxErrorText  = 128 << 10
	maxPreview    = 4 << 10
)

// limitSize replaces a result that could not be saved, or that would make every
// later request too long.
func (a *agent) limitSize(res tool.Result) tool.Result {
	textSize, imageSize := 0, 0
	for _, p := range res.Parts {
		textSize += len(p.Text)
		if p.Image != nil {
			imageSize += len(p.Image.Data) + len(p.Image.URL)
		}
	}
	limit := a.maxResult
	if res.IsError {
		limit = min(limit, maxErrorText)
	}
	if textSize <= limit && 6*textSize+imageSize/3*4 <= maxStored {
		return res
	}

	preview := text.Truncate(res.Text(), min(limit/2, maxPreview))
	if res.IsError {
		return tool.Errorf("%s", preview)
	}
	return tool.Errorf("The call ran, but its result is too large to give you (%d bytes). Do not repeat it as it is: if you need the rest, ask for less. The result starts:\n\n%s",
		textSize+imageSize, preview)
}

// These limit the list of a failed subagent's calls.
const (
	maxListedCalls = 100
	maxListedArgs  = 1000
)

// noteChildEffects adds to an error result what the task's subagents have done
// that must not be done twice, so that the model does not simply delegate it again.
func noteChildEffects(ctx context.Context, t *graph.Task, res tool.Result) (tool.Result, error) {
	effects, err := t.ChildEffects(ctx)
	if len(effects) == 0 {
		return res, err
	}
	var note strings.Builder
	note.WriteString("before it stopped, it started the following, which may have taken effect. Do not have any of it done again:")
	for _, effect := range effects[:min(len(effects), maxListedCalls)] {
		what := cmp.Or(effect.Detail, "(an action with no description)")
		if s, ok := parseStart(effect.Detail); ok {
			what = s.Tool + " " + s.Args
		}
		note.WriteString("\n- " + text.Truncate(what, maxListedArgs))
	}
	if len(effects) > maxListedCalls {
		fmt.Fprintf(&note, "\n- and %d more", len(effects)-maxListedCalls)
	}
	return res.WithNote(note.String()), nil
}
