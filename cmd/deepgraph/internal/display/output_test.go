package display

import (
	"encoding/json"
	"testing"

	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/graph"
)

func TestARunningCommandShowsItsLastLine(t *testing.T) {
	s, _ := testScreen(60, 24)
	p := &Progress{screen: s}
	p.message(&p.root, "agent", calls("execute", `{"command":"make test"}`, "c"))
	p.Event(graph.Event{Kind: graph.EventProgress, Progress: "of another kind"})
	equal(t, "at first", live(p), "⠋ execute make test")
	p.Event(graph.Event{Kind: graph.EventProgress, Progress: shell.Output{CallID: "c", Text: "one\n\x1b[2Jtwo\n"}})
	equal(t, "from a run", live(p), `⠋ execute make test: \x1b[2Jtwo`)
	p.Event(graph.Event{Kind: graph.EventProgress, Progress: json.RawMessage(`{"call_id":"c","output":"10%\r20%"}`)})
	equal(t, "from a queue", live(p), "⠋ execute make test: 20%")
}
