package agent_test

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

type verdict struct {
	Score  int    `json:"score" jsonschema:"maximum=10"`
	Reason string `json:"reason"`
}

func final(id, args string) model.Call { return call(id, "final_answer", args) }

func TestFormatByTool(t *testing.T) {
	var r recorder
	m := modeltest.Script(
		model.Assistant("It is quite good."),
		model.Assistant("", final("invalid", `{"score":11}`)),
		model.Assistant("", final("early", `{"score":1,"reason":"x"}`), call("other", "lookup", `{"order":1}`)),
		model.Assistant("", final("good", `{"score":7.0, "reason":"fair"}`)),
	)
	g := build(t, agent.Config{Model: m, Tools: []tool.Tool{r.tool("lookup")}, ResponseFormat: agent.FormatOf[verdict](), Checkpointer: new(checkpoint.Memory)})
	invoke(t, g, agent.Ask("Judge it."), thread)

	snap, err := g.State(t.Context(), thread)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := agent.Response[verdict](snap); err != nil || got != (verdict{7, "fair"}) || agent.Answer(snap) != `{"score":7,"reason":"fair"}` {
		t.Fatalf("response %+v, %v, and answer %q", got, err, agent.Answer(snap))
	}
	requests := m.Requests()
	if len(requests) != 4 || requests[0].RequireTool || !requests[1].RequireTool || requests[0].Output != nil || requests[0].Tools[1].Name != "final_answer" {
		t.Errorf("requests %+v", requests)
	}
	wantText(t, requests[1].Messages[2].Text(), "final_answer")
	wantResult(t, m, "invalid", true, "score", "reason")
	wantResult(t, m, "early", true, "only call")
	wantResult(t, m, "other", false, "lookup done")
}

func TestFormatNative(t *testing.T) {
	m := modeltest.Script(model.Assistant(`{"score":"high"}`), model.Assistant("```json\n{\"score\":3,\"reason\":\"ok\"}\n```"))
	m.SetInfo(model.Info{Provider: "test", Name: "native", NativeOutput: true})
	snap := invoke(t, build(t, agent.Config{Model: m, ResponseFormat: agent.FormatOf[verdict]()}), agent.Ask("Judge it."), graph.Options{})
	if got, err := agent.Response[verdict](snap); err != nil || got != (verdict{3, "ok"}) {
		t.Fatalf("response %+v, %v", got, err)
	}
	req := lastRequest(m)
	if len(req.Tools) != 0 || req.RequireTool {
		t.Errorf("tools %v were offered", req.Tools)
	}
	wantText(t, string(req.Output), `"score"`)
	wantText(t, req.Messages[2].Text(), "score", "reason")
}

func TestFormatThatIsNotAnObject(t *testing.T) {
	raw := `{"type":"array","items":{"$ref": "#/$defs/n"},"$defs":{"n":{"type":"integer"}}}`
	m := modeltest.Script(model.Assistant("", final("a", `{"value":["x"]}`)), model.Assistant("", final("b", `{"value":[1, 2]}`)))
	snap := invoke(t, build(t, agent.Config{Model: m, ResponseFormat: agent.FormatFromSchema(json.RawMessage(raw))}), agent.Ask("Count."), graph.Options{})
	if got, err := agent.Response[[]int](snap); err != nil || !slices.Equal(got, []int{1, 2}) {
		t.Fatalf("response %v, %v", got, err)
	}
	shown, err := schema.Compile(lastRequest(m).Tools[0].Schema)
	if err != nil || !shown.IsObject() || shown.Validate([]byte(`{"value":[1]}`)) != nil || shown.Validate([]byte(`{"value":["x"]}`)) == nil {
		t.Errorf("the model was shown %s (%v)", lastRequest(m).Tools[0].Schema, err)
	}
}

func TestFormatRetriesAreBounded(t *testing.T) {
	var r recorder
	prose, work := model.Assistant("Prose."), model.Assistant("", call("", "lookup", `{"order":1}`))
	m := modeltest.Script(model.Assistant("", final("a", `{"score":1,"reason":"first run"}`)), model.Message{}, prose, work, prose, work, prose)
	g := build(t, agent.Config{Model: m, Tools: []tool.Tool{r.tool("lookup")}, ResponseFormat: agent.FormatOf[verdict](), Retries: 2, Checkpointer: new(checkpoint.Memory)})
	invoke(t, g, agent.Ask("First."), thread)
	snap, err := g.Invoke(t.Context(), agent.Ask("Second."), thread)
	if !errors.Is(err, agent.ErrBadReply) || len(m.Requests()) != 6 {
		t.Fatalf("got %v after %d requests", err, len(m.Requests()))
	}
	wantText(t, err.Error(), "response format")
	if got, err := agent.Response[verdict](snap); err == nil {
		t.Errorf("the failed run has the earlier run's response %+v", got)
	}
}
