package agentfile

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/deepagent"
)

// background reads the names of the subagents that may run in the background, with true
// as all of them. It must come after the file's subagents are read.
func (d *decoder) background(f *File, e entry) []word {
	var names []string
	if f.generalPurpose == nil || *f.generalPurpose {
		names = append(names, deepagent.GeneralPurposeName)
	}
	for _, s := range f.subagents {
		names = append(names, s.name)
	}
	switch {
	case !e.given(), e.kind == kindList:
	case e.kind != kindBool:
		d.addf(e.line, "background must be true, false or a list of subagents' names, not %s", e.kind)
		return nil
	case !d.boolean(e):
		return nil
	case len(names) == 0:
		d.addf(e.line, "background needs a subagent: add one under subagents")
		return nil
	default:
		return []word{{"*", e.line}}
	}
	words := d.words(e)
	for _, w := range words {
		if !slices.Contains(names, w.text) {
			d.addf(w.line, "%.60q in background is no subagent: %s", w.text, suggest(w.text, names))
		}
	}
	return words
}
