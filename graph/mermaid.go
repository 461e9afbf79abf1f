package graph

import (
	"fmt"
	"strings"
	"unicode"
)

// Mermaid returns the graph as a Mermaid flowchart. Edges are solid, joins are
// thick, and routes and declared gotos are dotted. Subgraphs and the graphs in
// [NodeOptions.Calls] are drawn as boxes of their own.
func (g *Graph) Mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	g.draw(&b, "n", "  ")
	return b.String()
}

// draw numbers the nodes, so that no name has to be valid as a Mermaid id.
func (g *Graph) draw(b *strings.Builder, prefix, indent string) {
	line := func(format string, args ...any) { fmt.Fprintf(b, indent+format+"\n", args...) }
	box := func(id, title string, child *Graph) {
		line(`subgraph %s ["%s"]`, id, mermaidText(title))
		child.draw(b, id+"_", indent+"  ")
		line("end")
	}
	id := func(name string) string {
		switch name {
		case Start:
			return prefix + "start"
		case End:
			return prefix + "end"
		}
		return fmt.Sprint(prefix, g.program.Node(name).Index)
	}

	line(`%s(["start"])`, id(Start))
	for _, n := range g.nodes {
		title, calls := n.name, n.Calls
		if n.Defer {
			title += " (deferred)"
		}
		if n.subgraph {
			box(id(n.name), title, calls[0])
			calls = calls[1:]
		} else {
			line(`%s["%s"]`, id(n.name), mermaidText(title))
		}
		for i, child := range calls {
			callID := fmt.Sprint(id(n.name), "c", i)
			box(callID, child.Name(), child)
			line("%s -. calls .-> %s", id(n.name), callID)
		}
	}
	line(`%s(["end"])`, id(End))

	for _, e := range g.Edges() {
		line("%s %s %s", id(e.From), arrows[e.Kind], id(e.To))
	}
}

var arrows = map[EdgeKind]string{EdgeAlways: "-->", EdgeJoin: "==>", EdgeChoice: "-.->"}

// mermaidText writes as entities whatever Mermaid might take for syntax or markup.
func mermaidText(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" _-.,()/", r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}
