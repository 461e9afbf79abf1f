package deepagent_test

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

var (
	resultPath = regexp.MustCompile(`/large_tool_results/\w+`)
	denyAll    = []files.Rule{{Operations: []files.Operation{files.OpRead, files.OpWrite}, Paths: []string{"/**"}, Mode: files.Deny}}
)

// dump returns a tool that gives so many bytes.
func dump(size int) tool.Tool {
	return tool.New("dump", "Says much.", func(context.Context, struct{}) (string, error) {
		return strings.Repeat("123456789\n", size/10), nil
	})
}

func readFile(id, path string) model.Call {
	return call(id, "read_file", `{"file_path":"`+path+`","limit":1}`)
}

func TestForkReadsWhatItsParentOffloadedAndKeepsToTheRules(t *testing.T) {
	child := modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		if req.Messages[len(req.Messages)-1].Role == model.RoleTool {
			return model.Assistant("report"), nil
		}
		offloaded := resultPath.FindString(req.Messages[2].Text())
		return model.Assistant("", readFile("result", offloaded), readFile("secret", "/secret"), writeFile("write", "/new"), call("p", "pay", `{}`)), nil
	})
	parent := script("done", turn(call("d", "dump", `{}`)), turn(task("t", "twin", "the task")))
	restart := restarter(t, deepagent.Config{
		Model: cast{"agent": parent, "twin": child}, SubAgents: twin, Permissions: denyAll,
		Tools: []tool.Tool{dump(100_000), new(tally).tool("pay")}, InterruptOn: agent.Gate("pay"),
	})
	snap := invoke(t, restart(), agent.Ask("go").With(files.Channel.Of("/secret", "key")))
	invoke(t, restart(), graph.Resume(wantApprovals(t, snap, 1)[0].Approve()))

	wantForkOf(t, child.Requests()[0], parent.Requests()[1])
	wantText(t, resultOf(t, child, "result").Text(), "1\t123456789")
	wantError(t, child, "secret", "permission denied")
	wantError(t, child, "write", "permission denied")
}

func TestForkSummarizesAsItsParentDoes(t *testing.T) {
	// The fork's result takes its request past the window only with the parent's prompt counted.
	summarizer := always(model.Assistant("THE-SUMMARY"), model.Message{})
	models := cast{
		"agent": always(model.Assistant("", task("t", "twin", "the task")), model.Assistant("done")),
		"twin":  always(model.Assistant("", call("d", "dump", `{}`)), model.Assistant("report")),
	}
	invoke(t, build(t, deepagent.Config{
		Model: models, SystemPrompt: strings.Repeat("Be good. ", 3000), SubAgents: twin, Tools: []tool.Tool{dump(15_000)},
		Middleware: []agent.Middleware{compact.New(compact.Config{Window: 20_000, Model: summarizer})},
	}), graph.With(state.Messages.Of(longHistory(60)...)))

	wantText(t, lastRequest(t, models["twin"]).Messages[0].Text(), "THE-SUMMARY")
	wantNoText(t, everything(models["agent"]), "THE-SUMMARY")
	wantReport(t, models["agent"], "t", "report")
}

func TestForkDoesNotSummarizeASummary(t *testing.T) {
	// The last reply was charged for all that the summary has since replaced.
	history := longHistory(200)
	history[len(history)-2].Usage.Input = 25_000
	summarizer := always(model.Assistant(strings.Repeat("THE-SUMMARY ", 700)), model.Message{})
	models := cast{"agent": always(model.Assistant("", task("t", "twin", "the task")), model.Assistant("done")), "twin": always(model.Assistant("report"), model.Message{})}
	summarize := compact.New(compact.Config{Window: 20_000, Model: summarizer})
	summarize.Inherit = true
	invoke(t, build(t, deepagent.Config{Model: models, SubAgents: twin, Middleware: []agent.Middleware{summarize}}), graph.With(state.Messages.Of(history...)))
	wantForkOf(t, lastRequest(t, models["twin"]), models["agent"].Requests()[0])
}
