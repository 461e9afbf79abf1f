package deepagent_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

// reporter returns a subagent that makes some calls, and then reports {"text": text}.
func reporter(name, text string, calls ...model.Call) deepagent.SubAgent {
	turns := [][]model.Call{turn(call("", "final_answer", `{"text":"`+text+`"}`))}
	if len(calls) > 0 {
		turns = [][]model.Call{calls, turns[0]}
	}
	s := worker(name)
	s.Model, s.ResponseFormat = script("unused", turns...), agent.FormatOf[textArgs]()
	return s
}

// wantNoted checks that a result is the JSON report, with one note.
func wantNoted(t *testing.T, res model.Message, report, note string) {
	t.Helper()
	last := res.Parts[len(res.Parts)-1]
	if res.Text() != report || len(res.Parts) != 2 || last.Kind != model.PartNote || !strings.Contains(last.Text, note) {
		t.Errorf("the result is %+v, want %s with a note of %q", res.Parts, report, note)
	}
}

func TestOversizedStructuredReportIsAnErrorThatNamesItsFile(t *testing.T) {
	long := strings.Repeat("word ", 20_000)
	parent := modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		switch last := req.Messages[len(req.Messages)-1]; last.CallID {
		case "":
			return model.Assistant("", task("t", "wordy", "x")), nil
		case "t":
			return model.Assistant("", readFile("r", resultPath.FindString(last.Text()))), nil
		}
		return model.Assistant("done"), nil
	})
	snap := invoke(t, build(t, deepagent.Config{Model: parent, Permissions: denyAll, SubAgents: []deepagent.SubAgent{reporter("wordy", long)}}), agent.Ask("go"))

	res := resultOf(t, parent, "t")
	if !res.IsError || !strings.Contains(res.Text(), "The work is done") || len(res.Text()) > 2000 {
		t.Errorf("the parent got %.3000s", res.Text())
	}
	if file, _ := files.Channel.Get(snap, resultPath.FindString(res.Text())); string(file) != `{"text":"`+long+`"}` {
		t.Errorf("the file holds %.100q", file)
	}
	wantText(t, resultOf(t, parent, "r").Text(), `{"text":"word word`)
}

func TestStructuredReportWithACollisionIsStillJSON(t *testing.T) {
	parent := script("done", turn(task("a", "a", "x"), task("b", "b", "x")))
	invoke(t, build(t, deepagent.Config{Model: parent, SubAgents: []deepagent.SubAgent{
		reporter("a", "one", writeFile("w", "/f")),
		reporter("b", "two", call("w", "write_file", `{"file_path":"/f","content":"other"}`)),
	}}), agent.Ask("go"))
	wantReport(t, parent, "a", `{"text":"one"}`)
	wantNoted(t, resultOf(t, parent, "b"), `{"text":"two"}`, "also changed /f")
}

func TestStructuredReportWithAnEditOrASharedValueIsStillJSON(t *testing.T) {
	verdict := state.Value[string]("verdict")
	judge := oneNode(t, "judge", func(_ context.Context, t *graph.Task) error {
		verdict.Set(t, "yes")
		compiled.Response.Set(t, json.RawMessage(`[1]`))
		return nil
	}, verdict, compiled.Response)
	parent := script("done", turn(task("a", "judge", "x"), task("b", "judge", "y")))
	g := build(t, deepagent.Config{
		Model: parent, Channels: []state.Channel{verdict}, CompiledSubAgents: []compiled.SubAgent{judge},
		InterruptOn: agent.Gate(deepagent.TaskTool), Checkpointer: new(checkpoint.Memory),
	})
	pending := wantApprovals(t, invoke(t, g, agent.Ask("go")), 2)
	invoke(t, g, graph.Resume(pending[0].Edit([]byte(deepagent.TaskCall("judge", "z").Args)), pending[1].Approve()))
	wantNoted(t, resultOf(t, parent, "a"), `[1]`, "changed its arguments")
	wantNoted(t, resultOf(t, parent, "b"), `[1]`, `also wrote "verdict"`)
}
