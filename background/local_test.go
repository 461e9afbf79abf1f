package background_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/remote"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestTasksShareTheirParentsBudget(t *testing.T) {
	for _, budget := range []graph.Budget{{Calls: 30}, {Tokens: 300}} {
		inOffice(t, func(c *deepagent.Config) { c.Budget = budget }, func(t *testing.T, o *office) {
			endless := step{Hold: "task", Calls: []model.Call{call("glob", "pattern", "*$N")}, Again: true}
			o.submit(request(calls(slices.Repeat([]model.Call{start(endless)}, 5)...)))
			o.open("task")
			made := len(o.boss.Requests()) + len(o.clerk.Requests())
			most := 30
			if budget.Tokens > 0 {
				most += 4 // Tokens are known only after a call, and four others may be under way.
			}
			if made < 30 || made > most {
				t.Fatalf("%d calls were made under %+v", made, budget)
			}
			equal(t, o.state("t").Status, checkpoint.Done)
			equal(t, len(o.reports()), 0)

			o.submit(queue.Request{Graph: "boss", Options: graph.Options{Thread: "t", KeepUsage: true, Budget: graph.Budget{Calls: 99, Tokens: 999}}})
			equal(t, len(o.reports()), 5)
			wantText(t, o.reports()[0], `"boss", with its background tasks`)
			snap := o.state("t")
			equal(t, snap.Usage.Total().Calls, int64(made+1))
			equal(t, snap.ThreadUsage, snap.Usage)
			equal(t, snap.ModelUsage.Total(), snap.Usage.Total())
		})
	}
}

func TestBeingWokenGivesNoFreshBudget(t *testing.T) {
	var boss *modeltest.Model
	restless := func(c *deepagent.Config) {
		boss = modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
			if req.Messages[len(req.Messages)-1].Role == model.RoleTool {
				return model.Assistant("started"), nil
			}
			return model.Assistant("", startAs("nap", step{Say: fmt.Sprint(len(req.Messages))})), nil
		})
		c.Model = boss
		c.CompiledSubAgents = []compiled.SubAgent{napper}
	}
	inOffice(t, restless, func(t *testing.T, o *office) {
		req := request()
		req.Options.Budget = graph.Budget{Calls: 6}
		o.submit(req)
		<-time.After(24 * time.Hour)
		equal(t, len(boss.Requests()), 6)
		o.wantRuns("t", "done done done failed")

		req.Options.Abandon = true
		o.submit(req)
		<-time.After(24 * time.Hour)
		equal(t, len(boss.Requests()), 12)
	})
}

// napper is a subagent that is no graph, and sleeps for an hour.
var napper = compiled.SubAgent{Name: "nap", Description: "Naps.", Runnable: compiled.Func(func(ctx context.Context, req compiled.Request) (compiled.Result, error) {
	if err := graph.Sleep(ctx, "nap", time.Hour); err != nil {
		return compiled.Result{}, err
	}
	return compiled.Text(fmt.Sprintf("rested after %d messages", len(req.Messages))), nil
})}

func TestAFunctionRunsInTheBackgroundAndMaySleep(t *testing.T) {
	inOffice(t, func(c *deepagent.Config) { c.CompiledSubAgents = []compiled.SubAgent{napper} }, func(t *testing.T, o *office) {
		o.submit(request(calls(startAs("nap", step{}))))
		wantText(t, o.use(call("list_async_tasks")), "nap, running")
		<-time.After(2 * time.Hour)
		equal(t, o.reports(), []string{"success rested after 1 messages"})
	})
}

func TestAStructuredResultIsReportedAsJSON(t *testing.T) {
	count := compiled.SubAgent{Name: "count", Description: "Counts.", Runnable: compiled.Func(func(context.Context, compiled.Request) (compiled.Result, error) {
		return compiled.Result{Response: []byte(`{"left":12}`)}, nil
	})}
	inOffice(t, func(c *deepagent.Config) { c.CompiledSubAgents = []compiled.SubAgent{count} }, func(t *testing.T, o *office) {
		o.submit(request(calls(startAs("count", step{}))))
		messages := state.Messages.Get(o.state("t"))
		report := slices.IndexFunc(messages, func(m model.Message) bool { return background.Ended(m) != "" })
		wantText(t, messages[report].Text(), `"subagent_type":"count","status":"success","result":{"left":12}`)
	})
}

func TestAnUpdateReplacesTheWorkAndKeepsTheConversation(t *testing.T) {
	for _, second := range []step{{Hold: "never"}, calls(call("pay"))} {
		inOffice(t, nil, func(t *testing.T, o *office) {
			o.submit(request(calls(start(calls(call("ls")), second))))
			o.use(call("update_async_task", "task_id", o.task(), "message", script(step{Say: "changed course"})))
			equal(t, o.reports(), []string{"success changed course"})
			snap := o.state(o.task())
			equal(t, state.Messages.Get(snap)[2].Name, "ls")
			equal(t, len(snap.Interrupts), 0)
		})
	}
}

func TestAnUpdateOrACancellationBeforeATaskBeginsKeepsItsFiles(t *testing.T) {
	for _, cancels := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			// The parent has the only slot, so its task cannot begin.
			var o *office
			o = openOffice(t, new(checkpoint.Memory), queue.Config{Concurrency: 1}, func(c *deepagent.Config) {
				c.Middleware = []agent.Middleware{{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
					if strings.Contains(c.Args, "$TASK") {
						c.Args = strings.ReplaceAll(c.Args, "$TASK", o.task())
					}
					return next(ctx, c)
				}}}
			})
			steps := []step{calls(write("/a", "1")), calls(start(step{Say: "first"}))}
			if cancels {
				steps = append(steps, calls(call("cancel_async_task", "task_id", "$TASK")))
			}
			steps = append(steps, calls(call("update_async_task", "task_id", "$TASK", "message", script(step{Say: "second"}))))
			o.submit(request(steps...))
			equal(t, o.reports(), []string{"success second"})
			equal(t, filesOf(o.state(o.task())), map[string]files.Content{"/a": "1"})
		})
	}
}

func TestTheParentsCancellationIsNotReportedAndWithdrawsApprovals(t *testing.T) {
	for _, work := range []step{{Hold: "never"}, calls(call("pay"))} {
		inOffice(t, nil, func(t *testing.T, o *office) {
			o.submit(request(calls(start(work))))
			wantText(t, o.use(call("cancel_async_task", "task_id", o.task())), `"status":"cancelled"`)
			equal(t, o.reports(), nil)
			equal(t, len(o.state(o.task()).Interrupts), 0)
			for run, err := range o.Runs(t.Context(), queue.Query{Open: true}) {
				noError(t, err)
				t.Errorf("run %+v is still open", run)
			}
			for m, err := range o.db.(checkpoint.InboxSaver).Due(t.Context()) {
				noError(t, err)
				t.Errorf("message %q is still due", m.Key)
			}
			o.use(call("update_async_task", "task_id", o.task(), "message", script(step{Say: "revived"})))
			equal(t, o.reports(), []string{"success revived"})
		})
	}
}

func write(path, content string) model.Call {
	return call("write_file", "file_path", path, "content", content)
}

func filesOf(snap *graph.Snapshot) map[string]files.Content {
	return maps.Collect(files.Channel.All(snap))
}

func TestATasksFilesComeBackUnlessTheParentHasChangedThem(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		edit := func(path, to string) model.Call {
			return call("edit_file", "file_path", path, "old_string", "old", "new_string", to)
		}
		work := start(
			step{Hold: "task", Calls: []model.Call{call("read_file", "file_path", "/both"), call("read_file", "file_path", "/theirs")}},
			calls(edit("/both", "task"), edit("/theirs", "task"), write("/new", "task"), write("/dir/x", "task"), call("delete", "file_path", "/gone")),
		)
		o.submit(request(
			calls(write("/both", "old"), write("/ours", "old"), write("/theirs", "old"), write("/gone", "old")),
			calls(work), calls(edit("/both", "boss"), edit("/ours", "boss"), write("/dir", "boss")),
		))
		o.open("task")
		equal(t, filesOf(o.state("t")), map[string]files.Content{"/both": "boss", "/ours": "boss", "/theirs": "task", "/new": "task", "/dir": "boss"})
		requests := o.boss.Requests()
		sent := requests[len(requests)-1].Messages
		report := sent[len(sent)-1].Text()
		wantText(t, report, `now among yours: "/new", "/theirs".`)
		wantText(t, report, `deleted these files: "/gone".`)
		wantText(t, report, `yours have changed too: "/both", "/dir/x".`)
		stored := state.Messages.Get(o.state("t"))
		equal(t, stored[len(stored)-2].Text(), report)

		o.use(call("delete", "file_path", "/new"))
		o.use(call("check_async_task", "task_id", o.task()))
		equal(t, len(filesOf(o.state("t"))), 4)
	})
}

func TestAForkStartsFromItsParentsRequest(t *testing.T) {
	adjust := func(c *deepagent.Config) {
		c.SystemPrompt = "Be the boss."
		c.SubAgents[0].Mode = compiled.Fork
	}
	inOffice(t, adjust, func(t *testing.T, o *office) {
		o.submit(request(step{Say: "the password is swordfish"}))
		o.submit(request(calls(start(held))))
		o.open("task")
		sent := o.clerk.Requests()[0]
		equal(t, sent.System, o.boss.Requests()[1].System+"\n\nWork.")
		equal(t, sent.Messages[1].Text(), "the password is swordfish")
		equal(t, o.reports(), []string{"success found it"})
	})
}

func TestRemoteAndLocalSubAgentsShareOneSetOfTools(t *testing.T) {
	far := remote.Async(remote.SubAgent{Name: "far", Description: "Works elsewhere.", Endpoint: remote.Endpoint{URL: "http://far.invalid"}})
	inOffice(t, func(c *deepagent.Config) { c.Middleware = []agent.Middleware{far} }, func(t *testing.T, o *office) {
		o.submit(request(calls(start(step{Say: "near"}))))
		equal(t, o.reports(), []string{"success near"})
		var descriptions []string
		for _, spec := range o.boss.Requests()[0].Tools {
			if strings.Contains(spec.Name, "async") {
				descriptions = append(descriptions, spec.Description)
			}
		}
		equal(t, len(descriptions), 5)
		wantText(t, descriptions[0], "- clerk: Works.\n- far: Works elsewhere.")
		wantText(t, descriptions[0], "nothing tells you when a task of far ends")
	})
}

func TestADirectCallFailsBeforeItStoresAnything(t *testing.T) {
	inOffice(t, nil, func(t *testing.T, o *office) {
		_, err := o.graph.Invoke(t.Context(), agent.Ask("hello"), graph.Options{Thread: "t"})
		equal(t, errors.Is(err, graph.ErrNoQueue), true)
		_, err = o.db.Thread(t.Context(), "t")
		equal(t, errors.Is(err, checkpoint.ErrNotFound), true)

		req := request(step{})
		req.Graph = "boss/clerk"
		_, err = o.Submit(t.Context(), req)
		wantText(t, fmt.Sprint(err), "runs only background tasks")
		equal(t, slices.Collect(maps.Keys(o.Graphs())), []string{"boss"})
	})
}

func TestWhatCannotWorkIsRefusedByName(t *testing.T) {
	base := deepagent.Config{Model: modeltest.Script(), Background: []string{"general-purpose"}}
	inner, err := deepagent.New(base)
	noError(t, err)
	mistakes := map[string]func(*deepagent.Config){
		`Background names "clrek"`:       func(c *deepagent.Config) { c.Background = []string{"clrek"} },
		`but the subagents are []`:       func(c *deepagent.Config) { c.GeneralPurpose.Disabled = true },
		`shares the channels ["basket"]`: func(c *deepagent.Config) { c.Channels = []state.Channel{state.List[string]("basket")} },
		"InboxSaver": func(c *deepagent.Config) {
			c.Checkpointer = struct{ checkpoint.RunSaver }{new(checkpoint.Memory)}
		},
		"cannot run inside another": func(c *deepagent.Config) {
			c.Background = nil
			c.CompiledSubAgents = []compiled.SubAgent{{Name: "inner", Description: "Nests.", Runnable: compiled.Graph(inner)}}
		},
		`two async subagents are named "general-purpose"`: func(c *deepagent.Config) {
			twin := remote.SubAgent{Name: "general-purpose", Description: "Twin.", Endpoint: remote.Endpoint{URL: "http://far.invalid"}}
			c.Middleware = []agent.Middleware{remote.Async(twin)}
		},
	}
	for want, adjust := range mistakes {
		c := base
		adjust(&c)
		_, err := deepagent.New(c)
		wantText(t, fmt.Sprint(err), want)
	}
}

func TestAFormerNameIsNoWayPastAGate(t *testing.T) {
	gateClerk := func(c *deepagent.Config) {
		c.SubAgents[0].Formerly = []string{"intern"}
		forClerk := func(_ context.Context, call agent.ToolCall) bool { return strings.Contains(call.Args, `"clerk"`) }
		c.InterruptOn = agent.Gates{background.StartTool: {When: forClerk}}
	}
	inOffice(t, gateClerk, func(t *testing.T, o *office) {
		o.submit(request(calls(startAs("intern", step{Say: "done"}))))
		equal(t, len(agent.Approvals(o.state("t"))), 1)
	})
}

func TestATypedGraphRunsInTheBackground(t *testing.T) {
	numbers, sum := state.Value[[]int]("numbers"), state.Value[int]("sum")
	b := graph.New("adder", numbers, sum)
	b.Node("add", func(_ context.Context, t *graph.Task) error {
		sum.Set(t, numbers.Get(t)[0]+numbers.Get(t)[1])
		return nil
	})
	b.Edge(graph.Start, "add")
	adder, err := b.Compile(graph.Config{})
	noError(t, err)
	typed := []compiled.SubAgent{{Name: "adder", Description: "Adds.", Runnable: compiled.Typed(adder, numbers, sum)}}

	inOffice(t, func(c *deepagent.Config) { c.CompiledSubAgents = typed }, func(t *testing.T, o *office) {
		o.use(call("start_async_task", "subagent_type", "adder", "description", "[1, 2]"))
		o.use(call("start_async_task", "subagent_type", "adder", "description", "one and two"))
		requests := o.boss.Requests()
		last := requests[len(requests)-1]
		var told string
		for _, m := range last.Messages {
			told += m.Text()
		}
		wantText(t, told, `"result":3`)
		wantText(t, told, "does not fit the subagent's input")
		i := slices.IndexFunc(last.Tools, func(s model.ToolSpec) bool { return s.Name == background.StartTool })
		wantText(t, last.Tools[i].Description, `"integer"`)
	})

	_, err = deepagent.New(deepagent.Config{Model: modeltest.Script(), CompiledSubAgents: typed, Background: []string{"adder"}, Channels: []state.Channel{sum}})
	wantText(t, fmt.Sprint(err), `shares the channels ["sum"]`)
}
