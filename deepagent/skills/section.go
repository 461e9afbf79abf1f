package skills

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// sections holds what each middleware adds to the prompt. They are state, not
// a cache, because whoever resumes a run need not be the user who began it.
var sections = state.Map[string]("prompt_sections").Private().Internal()

// A prompt is a system prompt joined with a section, kept so that each step
// does not copy both.
type prompt struct{ system, section, joined string }

// middleware returns one that adds what read gives to the system prompt.
func middleware(name string, paths []string, read func(context.Context, *graph.Task) (string, error)) agent.Middleware {
	key := name + ":" + strings.Join(paths, ",")
	refresh := func(ctx context.Context, t *graph.Task) error {
		section, err := read(ctx, t)
		if err != nil {
			return err
		}
		old, ok := sections.Get(t, key)
		if !ok || old != section {
			sections.Put(t, key, section)
		}
		return nil
	}
	var prompts graph.Local[atomic.Pointer[prompt]]
	m := agent.Middleware{Name: name, Channels: append(files.Channels(), sections), Before: refresh}
	m.Model = func(ctx context.Context, call agent.ModelCall, next agent.ModelFunc) (model.Message, error) {
		section, ok := sections.Get(call.Task, key)
		if !ok {
			// The run began under another config.
			if err := refresh(ctx, call.Task); err != nil {
				return model.Message{}, err
			}
			section, _ = sections.Get(call.Task, key)
		}
		last := prompts.Get(call.Task)
		p := last.Load()
		if p == nil || p.system != call.System || p.section != section {
			p = &prompt{call.System, section, agent.JoinPrompt(call.System, section)}
			last.Store(p)
		}
		call.System = p.joined
		return next(ctx, call)
	}
	if slices.Contains(paths, "") {
		m.Err = fmt.Errorf("one of the paths %q is empty", paths)
	}
	return m
}

var ownTag = regexp.MustCompile(`(?i)<(\s*/?\s*(?:skills|memory)\b)`)

// escape keeps text from opening or closing this package's tags. It changes
// nothing else, since the model copies from memory to edit it.
func escape(text string) string { return ownTag.ReplaceAllString(text, "&lt;$1") }
