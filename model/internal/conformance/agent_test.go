package conformance

import (
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

// An agent thinks and pauses. From the reopened file it goes on with the same
// provider, then with another, and then with the first again.
func TestOpaqueDataOutlivesTheProcessAndStaysWithItsProvider(t *testing.T) {
	const thought = "I should look it up."
	for i, own := range subjects {
		if slices.Contains(own.cannot, "replays reasoning") {
			continue
		}
		t.Run(own.name, func(t *testing.T) {
			t.Parallel()
			path, other := filepath.Join(t.TempDir(), "runs.db"), subjects[(i+1)%len(subjects)]
			mark := signature
			if own.name == "chat" || own.name == "ollama" { // The format has no signature.
				mark = thought
			}
			first, srv := (&check{t: t, subject: own}).start(say(reply{thought: thought, calls: twoCalls[:1]}), say(reply{text: "Rain."}))
			second, otherSrv := (&check{t: t, subject: other}).start(say(reply{text: "Sun."}))

			pending := agent.Approvals(runFromFile(t, path, first, agent.Ask("Hi.")))
			if len(pending) != 1 {
				t.Fatalf("the approvals are %+v", pending)
			}
			runFromFile(t, path, first, graph.Resume(pending[0].Approve()))
			runFromFile(t, path, second, agent.Ask("And tomorrow?"))
			runFromFile(t, path, first, agent.Ask("Are you sure?"))

			if got := srv.requests(); len(got) != 3 || !strings.Contains(got[1].raw, mark) || !strings.Contains(got[2].raw, mark) {
				t.Errorf("of %d requests, one lacks %q; the last is %s", len(got), mark, got[len(got)-1].raw)
			}
			if got := otherSrv.requests()[0].raw; strings.Contains(got, signature) || strings.Contains(got, thought) || !strings.Contains(got, "Oslo") {
				t.Errorf("%s was sent %s", other.name, got)
			}
		})
	}
}

// Each adapter stands in for one that enforces an output schema, and that is down.
func TestStructuredOutputThroughAFallback(t *testing.T) {
	type verdict struct {
		OK bool `json:"ok"`
	}
	answer := func(w http.ResponseWriter, r *http.Request, format wire, s *seen) {
		re := reply{text: `{"ok":true}`}
		for name := range s.tools {
			re = reply{calls: []model.Call{{ID: "call_1", Name: name, Args: `{"ok":true}`}}}
		}
		if s.output == "" && len(s.tools) == 0 {
			re = reply{text: "Nobody told me the format."}
		}
		say(re)(w, r, format, s)
	}
	claude := subjects[slices.IndexFunc(subjects, func(s subject) bool { return s.name == "anthropic" })]
	for _, sub := range subjects {
		first, _ := (&check{t: t, subject: claude}).start(halfway(reply{text: story}, nil))
		second, _ := (&check{t: t, subject: sub}).start(answer)
		g, err := agent.New(agent.Config{Model: model.Fallback(first, second), ResponseFormat: agent.FormatOf[verdict]()})
		if err != nil {
			t.Fatal(err)
		}
		snap, err := g.Invoke(t.Context(), agent.Ask("Well?"), graph.Options{})
		if err != nil || agent.Answer(snap) != `{"ok":true}` {
			t.Errorf("%s: got the error %v, or another answer", sub.name, err)
		}
	}
}

func TestAnAgentGetsTheCallThatAReplyLost(t *testing.T) {
	for _, sub := range subjects {
		t.Run(sub.name, func(t *testing.T) {
			t.Parallel()
			c := &check{t: t, subject: sub, settings: settings{retries: 1}}
			m, _ := c.start(say(reply{text: "Let me see.", lost: true}), say(reply{calls: twoCalls[:1]}))
			snap := runFromFile(t, filepath.Join(t.TempDir(), "runs.db"), m, agent.Ask("Hi."))
			if len(agent.Approvals(snap)) != 1 {
				t.Errorf("the run is %s, with the answer %q", snap.Status, agent.Answer(snap))
			}
		})
	}
}

// runFromFile runs a thread as a new process would.
func runFromFile(t *testing.T, path string, m model.Model, in graph.Input) *graph.Snapshot {
	t.Helper()
	db, err := bolt.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	}()
	weather := tool.New("weather", "Gives the weather.", func(context.Context, map[string]string) (string, error) { return "rain", nil })
	g, err := agent.New(agent.Config{Model: m, Tools: []tool.Tool{weather}, InterruptOn: agent.Gate("weather"), Checkpointer: db})
	if err != nil {
		t.Fatal(err)
	}
	snap, err := g.Invoke(t.Context(), in, graph.Options{Thread: "t"})
	if err != nil {
		t.Fatal(err)
	}
	return snap
}
