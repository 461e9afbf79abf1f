package deepagent_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

const gp = deepagent.GeneralPurposeName

// A family is a parent that delegates once, to a child that makes some calls.
type family struct {
	parent, child *modeltest.Model
	snap          *graph.Snapshot
}

func delegate(t *testing.T, c deepagent.Config, to string, childCalls ...model.Call) family {
	t.Helper()
	f := family{parent: script("done", turn(task("t", to, "the task"))), child: script("report")}
	if len(childCalls) > 0 {
		f.child = script("report", childCalls)
	}
	c.Model, c.Checkpointer = cast{"agent": f.parent, to: f.child}, new(checkpoint.Memory)
	f.snap = invoke(t, build(t, c), agent.Ask("go"))
	return f
}

func with(s deepagent.SubAgent, change func(*deepagent.SubAgent)) []deepagent.SubAgent {
	change(&s)
	return []deepagent.SubAgent{s}
}

var plain = []deepagent.SubAgent{worker("sub")}

func TestInheritPrompt(t *testing.T) {
	config := deepagent.Config{SystemPrompt: "PARENT-PROMPT", SubAgents: plain}
	system := lastRequest(t, delegate(t, config, "sub").child).System
	if !strings.HasPrefix(system, "You are sub.") || strings.Contains(system, "PARENT-PROMPT") {
		t.Errorf("a declared subagent got %q", system)
	}
	system = lastRequest(t, delegate(t, config, gp).child).System
	if !strings.HasPrefix(system, "PARENT-PROMPT\n\nYou are working as a delegate") || !strings.Contains(system, "no task tool") {
		t.Errorf("general-purpose got %q", system)
	}
}

func TestInheritTools(t *testing.T) {
	var calls tally
	config := deepagent.Config{
		Tools:      []tool.Tool{calls.tool("parents")},
		Middleware: []agent.Middleware{{Tools: []tool.Tool{calls.tool("from_middleware")}}},
	}
	for _, c := range []struct {
		to    string
		tools []tool.Tool
		want  []string
	}{
		{"sub", nil, []string{"parents"}},
		{"sub", []tool.Tool{}, nil},
		{"sub", []tool.Tool{calls.tool("own")}, []string{"own"}},
		{gp, []tool.Tool{}, []string{"parents"}},
	} {
		config.SubAgents = with(worker("sub"), func(s *deepagent.SubAgent) { s.Tools = c.tools })
		f := delegate(t, config, c.to)
		if got := extraTools(t, f.child); !slices.Equal(got, c.want) {
			t.Errorf("%s with %d tools was offered %q, want %q", c.to, len(c.tools), got, c.want)
		}
		if got := extraTools(t, f.parent); !slices.Equal(got, []string{"from_middleware", "parents", "task"}) {
			t.Errorf("the parent was offered %q", got)
		}
	}
}

func init() {
	model.Register("named", func(name string) (model.Model, error) { return script("I am " + name), nil })
}

func TestInheritModel(t *testing.T) {
	for want, m := range map[string]model.Model{"report": nil, "a value": script("a value"), "I am a/b:c": model.Named("named:a/b:c")} {
		f := delegate(t, deepagent.Config{SubAgents: with(worker("sub"), func(s *deepagent.SubAgent) { s.Model = m })}, "sub")
		wantReport(t, f.parent, "t", want)
	}
}

func TestInheritMiddleware(t *testing.T) {
	var calls tally
	guard := agent.Middleware{Prompt: "[marked]", Inherit: true, Guard: func(_ context.Context, c agent.ToolCall) (*agent.Review, error) {
		if c.Name == "launch" {
			return nil, errors.New("blocked by the guard")
		}
		return nil, nil
	}}
	config := deepagent.Config{
		Tools: []tool.Tool{calls.tool("launch")}, Middleware: []agent.Middleware{{Prompt: "[unmarked]"}, guard},
		SubAgents: with(worker("sub"), func(s *deepagent.SubAgent) { s.Middleware = []agent.Middleware{{Prompt: "[own]"}} }),
	}
	for to, suffix := range map[string]string{"sub": "[marked]\n\n[own]", gp: "[marked]"} {
		f := delegate(t, config, to, call("l", "launch", `{}`))
		wantError(t, f.child, "l", "blocked by the guard")
		if system := lastRequest(t, f.child).System; !strings.HasSuffix(system, suffix) || strings.Contains(system, "[unmarked]") {
			t.Errorf("%s got %q", to, system)
		}
		wantNoText(t, everything(f.parent), "[own]")
	}
	calls.want(t)
}

func TestInheritTodos(t *testing.T) {
	config := deepagent.Config{Middleware: []agent.Middleware{todo.New()}, SubAgents: plain}
	if got := extraTools(t, delegate(t, config, "sub").child); len(got) != 0 {
		t.Errorf("a declared subagent was offered %q", got)
	}
	if got := extraTools(t, delegate(t, deepagent.Config{}, gp).parent); !slices.Equal(got, []string{"task"}) {
		t.Errorf("without the middleware the parent was offered %q", got)
	}

	var childStartedWith []todo.Item
	config.Middleware = append(config.Middleware, agent.Middleware{Inherit: true, Before: func(_ context.Context, t *graph.Task) error {
		childStartedWith = todo.Channel.Get(t)
		return nil
	}})
	write := func(text string) model.Call {
		return call("w", "write_todos", `{"todos":[{"content":"`+text+`","status":"pending"}]}`)
	}
	models := cast{"agent": script("done", turn(write("PARENT-ITEM")), turn(task("t", gp, "x"))), gp: script("report", turn(write("CHILD-ITEM")))}
	config.Model = models
	snap := invoke(t, build(t, config), agent.Ask("go"))
	if items := todo.Channel.Get(snap); len(items) != 1 || items[0].Content != "PARENT-ITEM" || len(childStartedWith) != 0 || resultOf(t, models[gp], "w").IsError {
		t.Errorf("the parent ends with %+v, and the child started with %+v", items, childStartedWith)
	}
	wantNoText(t, everything(models[gp]), "PARENT-ITEM")
}

func TestInheritGates(t *testing.T) {
	var calls tally
	config := deepagent.Config{Tools: []tool.Tool{calls.tool("pay"), calls.tool("ship")}, InterruptOn: agent.Gate("pay")}
	for _, c := range []struct {
		to    string
		gates agent.Gates
		want  []string
	}{{"sub", nil, []string{"pay"}}, {"sub", agent.Gates{}, nil}, {"sub", agent.Gate("ship"), []string{"ship"}}, {gp, agent.Gates{}, []string{"pay"}}} {
		config.SubAgents = with(worker("sub"), func(s *deepagent.SubAgent) { s.InterruptOn = c.gates })
		var got []string
		for _, a := range agent.Approvals(delegate(t, config, c.to, call("p", "pay", `{}`), call("s", "ship", `{}`)).snap) {
			got = append(got, a.Tool)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s with gates %v paused on %q, want %q", c.to, c.gates, got, c.want)
		}
	}
}

func skill(name string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte("---\nname: " + name + "\ndescription: Helps.\n---\nBody.\n")}
}

var library = files.FS(fstest.MapFS{
	"main/parent-skill/SKILL.md": skill("parent-skill"), "other/own-skill/SKILL.md": skill("own-skill"),
	"AGENTS.md": {Data: []byte("PARENT-MEMORY")},
})

func TestInheritSkillsAndMemory(t *testing.T) {
	config := deepagent.Config{Backend: library, Skills: []string{"/main"}, Memory: []string{"/AGENTS.md"}, SubAgents: plain}
	f := delegate(t, config, "sub")
	wantText(t, lastRequest(t, f.parent).System, "parent-skill", "PARENT-MEMORY")
	wantNoText(t, everything(f.child), "parent-skill", "PARENT-MEMORY")

	f = delegate(t, config, gp)
	wantText(t, lastRequest(t, f.child).System, "parent-skill")
	wantNoText(t, everything(f.child), "PARENT-MEMORY")

	config.SubAgents = with(worker("sub"), func(s *deepagent.SubAgent) { s.Skills = []string{"/other"} })
	f = delegate(t, config, "sub")
	wantText(t, lastRequest(t, f.child).System, "own-skill")
	wantNoText(t, everything(f.child), "parent-skill")
	wantNoText(t, everything(f.parent), "own-skill")
}

func TestResponseFormatIsNotInherited(t *testing.T) {
	for _, to := range []string{"sub", gp} {
		models := cast{"agent": script("", turn(task("t", to, "x")), turn(call("f", "final_answer", `{"score":2}`))), to: script("report")}
		snap := invoke(t, build(t, deepagent.Config{Model: models, ResponseFormat: agent.FormatOf[score](), SubAgents: plain}), agent.Ask("go"))
		if got, err := agent.Response[score](snap); err != nil || got.Score != 2 || len(extraTools(t, models[to])) != 0 {
			t.Errorf("response %v, %v; %s was offered %q", got, err, to, extraTools(t, models[to]))
		}
		wantReport(t, models["agent"], "t", "report")
	}
}

func denyWrite(pattern string) []files.Rule {
	return []files.Rule{{Operations: []files.Operation{files.OpWrite}, Paths: []string{pattern}, Mode: files.Deny}}
}

func writeFile(id, path string) model.Call {
	return call(id, "write_file", `{"file_path":"`+path+`","content":"text"}`)
}

func filesOf(snap *graph.Snapshot) (paths []string) {
	for path := range files.Channel.All(snap) {
		paths = append(paths, path)
	}
	return paths
}

func TestInheritPermissionsAndFiles(t *testing.T) {
	config := deepagent.Config{Permissions: denyWrite("/a")}
	for _, c := range []struct {
		to    string
		rules []files.Rule
		want  []string
	}{{"sub", nil, []string{"/b"}}, {"sub", []files.Rule{}, []string{"/a", "/b"}}, {"sub", denyWrite("/b"), []string{"/a"}}, {gp, []files.Rule{}, []string{"/b"}}} {
		config.SubAgents = with(worker("sub"), func(s *deepagent.SubAgent) { s.Permissions = c.rules })
		if got := filesOf(delegate(t, config, c.to, writeFile("a", "/a"), writeFile("b", "/b")).snap); !slices.Equal(got, c.want) {
			t.Errorf("%s with rules %v left the parent with %q, want %q", c.to, c.rules, got, c.want)
		}
	}
}

func TestReplacedFileMiddlewareIsSharedAndKeepsTheRules(t *testing.T) {
	config := deepagent.Config{
		Middleware: []agent.Middleware{files.New(files.Config{Backend: library})}, SubAgents: plain,
		Permissions: []files.Rule{{Operations: []files.Operation{files.OpRead}, Paths: []string{"/main/**"}, Mode: files.Deny}},
	}
	for _, to := range []string{"sub", gp} {
		f := delegate(t, config, to, call("open", "read_file", `{"file_path":"/AGENTS.md"}`), call("shut", "read_file", `{"file_path":"/main/parent-skill/SKILL.md"}`))
		wantText(t, resultOf(t, f.child, "open").Text(), "PARENT-MEMORY")
		wantError(t, f.child, "shut", "/main/parent-skill")
	}
	wantBuildError(t, deepagent.Config{Model: script(""), Middleware: []agent.Middleware{files.Permissions()}}, "set Permissions instead")
}

func TestDescribe(t *testing.T) {
	var calls tally
	free := worker("free")
	free.Tools, free.InterruptOn, free.Permissions = []tool.Tool{}, agent.Gates{}, []files.Rule{}
	outlines, err := deepagent.Describe(deepagent.Config{
		Model: script(""), Tools: []tool.Tool{calls.tool("pay")}, InterruptOn: agent.Gate("pay", "task"),
		Permissions: denyWrite("/a"), SubAgents: []deepagent.SubAgent{free},
	})
	var got []string
	for _, o := range outlines {
		got = append(got, fmt.Sprint(o.Name, " ", o.Model, len(o.Tools)-len(fileTools), slices.Sorted(maps.Keys(o.InterruptOn)), len(o.Permissions)))
	}
	if want := []string{"agent test:scripted 2 [pay task] 1", "general-purpose test:scripted 1 [pay] 1", "free test:scripted 0 [] 0"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestIsolatedModes(t *testing.T) {
	for _, mode := range []compiled.Mode{"", compiled.Isolated, compiled.Handoff} {
		f := delegate(t, deepagent.Config{SubAgents: with(worker("sub"), func(s *deepagent.SubAgent) { s.Mode = mode })}, "sub")
		if got := lastRequest(t, f.child).Messages; len(got) != 1 || got[0].Text() != "the task" {
			t.Errorf("mode %q started with %+v", mode, got)
		}
	}
}

func TestCompiledSubagentInheritsNothing(t *testing.T) {
	var calls tally
	child := script("report", turn(call("p", "pay", `{}`), writeFile("w", "/a")))
	own := build(t, deepagent.Config{Model: child, Tools: []tool.Tool{calls.tool("pay")}, GeneralPurpose: deepagent.GeneralPurpose{Disabled: true}})
	f := delegate(t, deepagent.Config{
		SystemPrompt: "PARENT-PROMPT", Tools: []tool.Tool{calls.tool("pay"), calls.tool("ship")}, InterruptOn: agent.Gate("pay"),
		Permissions: denyWrite("/**"), Middleware: []agent.Middleware{{Prompt: "PARENT-SECTION", Inherit: true}},
		Profile:           deepagent.Profile{PromptSuffix: "PARENT-SUFFIX"},
		CompiledSubAgents: []compiled.SubAgent{{Name: "own", Description: "d", Runnable: compiled.Graph(own)}},
	}, "own")
	calls.want(t, "pay")
	wantNoText(t, everything(child), "PARENT-")
	if !slices.Equal(extraTools(t, child), []string{"pay"}) || !slices.Equal(filesOf(f.snap), []string{"/a"}) {
		t.Errorf("it was offered %q and wrote %q", extraTools(t, child), filesOf(f.snap))
	}
}

func TestGeneralPurpose(t *testing.T) {
	f := delegate(t, deepagent.Config{SystemPrompt: "PARENT-PROMPT", Backend: library, Skills: []string{"/main"}, SubAgents: []deepagent.SubAgent{worker(gp)}}, gp)
	if text := descriptionOf(t, f.parent, "task"); strings.Count(text, "- "+gp+":") != 1 || !strings.Contains(text, "Does general-purpose's work.") {
		t.Errorf("an override is listed as %q", text)
	}
	wantNoText(t, everything(f.child), "PARENT-PROMPT", "parent-skill")

	f = delegate(t, deepagent.Config{SystemPrompt: "PARENT-PROMPT", GeneralPurpose: deepagent.GeneralPurpose{Description: "Odd jobs.", SystemPrompt: "OWN-PROMPT"}}, gp)
	wantText(t, descriptionOf(t, f.parent, "task"), gp+": Odd jobs.")
	wantText(t, everything(f.child), "OWN-PROMPT")
	wantNoText(t, everything(f.child), "PARENT-PROMPT")

	m, off := script("done"), deepagent.GeneralPurpose{Disabled: true}
	without, ordinary := build(t, deepagent.Config{Model: m, GeneralPurpose: off}), build(t, deepagent.Config{Model: m})
	invoke(t, without, agent.Ask("go"))
	if len(extraTools(t, m)) != 0 {
		t.Errorf("with no subagent it was offered %q", extraTools(t, m))
	}
	invoke(t, ordinary, agent.Ask("go"))
	if !slices.Equal(extraTools(t, m), []string{"task"}) {
		t.Errorf("another agent on the same model was offered %q", extraTools(t, m))
	}
	invoke(t, build(t, deepagent.Config{Model: m, GeneralPurpose: off, SubAgents: plain}), agent.Ask("go"))
	wantText(t, descriptionOf(t, m, "task"), "- sub:")
	wantNoText(t, descriptionOf(t, m, "task"), gp)
}

func TestGeneralPurposeIsIsolatedAndHasItsParentsModelAndStepLimit(t *testing.T) {
	looping := endless()
	m := modeltest.Func(func(ctx context.Context, req model.Request) (model.Message, error) {
		if strings.Contains(req.System, "as a delegate") {
			return looping.Generate(ctx, req, nil)
		}
		return script("done", turn(task("t", gp, "the task"))).Generate(ctx, req, nil)
	})
	invoke(t, build(t, deepagent.Config{Model: m, StepLimit: 8}), agent.Ask("go"))
	wantError(t, m, "t", "step limit", "8 steps")
	if got := looping.Requests()[0].Messages; len(got) != 1 || got[0].Text() != "the task" {
		t.Errorf("it started with %+v", got)
	}
}

func TestSkillsUnderPermissions(t *testing.T) {
	const file = "/main/parent-skill/SKILL.md"
	allow := files.Rule{Operations: []files.Operation{files.OpRead}, Paths: []string{"/main/**"}}
	config := deepagent.Config{Backend: library, Skills: []string{"/main"}, Memory: []string{"/AGENTS.md"}, Permissions: denyAll}
	f := delegate(t, config, gp, readFile("r", file))
	wantText(t, lastRequest(t, f.parent).System, "cannot list /main: permission denied", "PARENT-MEMORY")
	wantError(t, f.child, "r", "permission denied", file)

	config.Permissions = append([]files.Rule{allow}, denyAll...)
	f = delegate(t, config, gp, readFile("r", file))
	wantText(t, lastRequest(t, f.parent).System, file)
	wantText(t, resultOf(t, f.child, "r").Text(), "1\t---")
}

func TestReplacedFileMiddlewareCannotDropTheBackend(t *testing.T) {
	trimmed := func(b files.Backend) []agent.Middleware {
		return []agent.Middleware{files.New(files.Config{Backend: b, Tools: []string{"read_file"}})}
	}
	m := script("")
	const dropped = "give files.New the same Backend"
	wantBuildError(t, deepagent.Config{Model: m, Backend: library, Middleware: trimmed(nil)}, dropped)
	wantBuildError(t, deepagent.Config{Model: m, Backend: library, Profile: deepagent.Profile{Middleware: trimmed(nil)}}, dropped)
	wantBuildError(t, deepagent.Config{Model: m, Backend: library, SubAgents: with(worker("sub"), func(s *deepagent.SubAgent) { s.Middleware = trimmed(nil) })}, dropped)
	wantBuildError(t, deepagent.Config{Model: m, Memory: []string{"/AGENTS.md"}, Middleware: trimmed(library)}, "set Backend too")
	wantBuildError(t, deepagent.Config{Model: m, Skills: []string{"/main"}, Middleware: trimmed(library)}, "set Backend too")

	build(t, deepagent.Config{Model: m, Backend: library, Skills: []string{"/main"}, Middleware: trimmed(library)})
	build(t, deepagent.Config{Model: m, Backend: library, Middleware: []agent.Middleware{{Name: files.Name}}})
	build(t, deepagent.Config{Model: m, Skills: []string{"/main"}, Middleware: trimmed(nil)})
}
