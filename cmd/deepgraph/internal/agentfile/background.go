package agentfile

import (
	"slices"

	"github.com/deepgraph-go/deepgraph/deepagent"
)

// subagentNames returns those of the main agent's subagents. It must come after they are read.
func (f *File) subagentNames() []string {
	var names []string
	if f.generalPurpose == nil || *f.generalPurpose {
		names = append(names, deepagent.GeneralPurposeName)
	}
	return append(names, namesOf(f.subagents, f.remotes)...)
}

func namesOf(subagents []subagentSpec, remotes []remoteSpec) (names []string) {
	for _, s := range remotes {
		names = append(names, s.name)
	}
	for _, s := range subagents {
		names = append(names, s.name)
	}
	return names
}

// someSubagents reads background or follow_up, which list some of names, with true as all of them.
func (d *decoder) someSubagents(e entry, names []string) []word {
	switch {
	case !e.given(), e.kind == kindList:
	case e.kind != kindBool:
		d.addf(e.line, "%s must be true, false or a list of subagents' names, not %s", e.key, e.kind)
		return nil
	case !d.boolean(e):
		return nil
	case len(names) == 0:
		d.addf(e.line, "%s needs a subagent: add one under subagents", e.key)
		return nil
	default:
		return []word{{"*", e.line}}
	}
	words := d.words(e)
	for _, w := range words {
		if !slices.Contains(names, w.text) {
			d.addf(w.line, "%.60q in %s is no subagent: %s", w.text, e.key, suggest(w.text, names))
		}
	}
	return words
}
