package deepagent_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/internal/id"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

func register(t *testing.T, key string, p deepagent.Profile) {
	t.Helper()
	if err := deepagent.RegisterProfile(key, p); err != nil {
		t.Fatal(err)
	}
}

func TestProfilesMergeByProviderModelAndAgent(t *testing.T) {
	var calls tally
	provider := id.New() // the registry outlives the test
	register(t, provider, deepagent.Profile{PromptSuffix: "PROVIDER", ExcludedTools: []string{"a"}, ToolDescriptions: map[string]string{"ls": "Lists."}})
	register(t, provider, deepagent.Profile{GeneralPurpose: deepagent.GeneralPurpose{Disabled: true}})
	for _, name := range []string{"zai-org/GLM-5.2", "qwen3:8b"} {
		register(t, provider+":"+name, deepagent.Profile{PromptSuffix: name, ExcludedTools: []string{"b"}, Middleware: []agent.Middleware{todo.New()}})
	}
	own := deepagent.Profile{PromptSuffix: "OWN", ExcludedTools: []string{"c"}}
	for _, c := range []struct {
		name    string
		profile deepagent.Profile
		suffix  string
		tools   []string
	}{
		{"qwen3", deepagent.Profile{}, "PROVIDER", []string{"b", "c"}},
		{"zai-org/GLM-5.2", deepagent.Profile{}, "zai-org/GLM-5.2", []string{"c", "write_todos"}},
		{"qwen3:8b", deepagent.Profile{}, "qwen3:8b", []string{"c", "write_todos"}},
		{"qwen3:8b", own, "OWN", []string{"write_todos"}},
	} {
		m := script("done").SetInfo(model.Info{Provider: provider, Name: c.name})
		config := deepagent.Config{Model: m, SystemPrompt: "Base.", Profile: c.profile, Tools: []tool.Tool{calls.tool("a"), calls.tool("b"), calls.tool("c")}}
		invoke(t, build(t, config), agent.Ask("go"))
		if system := lastRequest(t, m).System; !strings.HasPrefix(system+"\n", "Base.\n\n"+c.suffix+"\n") || !slices.Equal(extraTools(t, m), c.tools) || descriptionOf(t, m, "ls") != "Lists." {
			t.Errorf("%s got the prompt %q and tools %q", c.name, system, extraTools(t, m))
		}
	}
}

func TestSubagentGetsItsOwnModelsProfile(t *testing.T) {
	provider := id.New()
	register(t, provider, deepagent.Profile{PromptSuffix: "FOR-THE-CHILD"})
	child := script("report").SetInfo(model.Info{Provider: provider, Name: "m"})
	f := delegate(t, deepagent.Config{SubAgents: with(worker("sub"), func(s *deepagent.SubAgent) { s.Model = child })}, "sub")
	wantText(t, lastRequest(t, child).System, "You are sub.\n\nFOR-THE-CHILD")
	wantNoText(t, everything(f.parent), "FOR-THE-CHILD")
}

func TestExcludedToolsAreRefusedEverywhere(t *testing.T) {
	var calls tally
	forbidden := turn(call("l", "launch", `{}`), writeFile("w", "/a"))
	models := cast{
		"agent": script("done", forbidden, turn(task("t1", "sub", "x"), task("t2", gp, "x"))),
		"sub":   script("report", forbidden), gp: script("report", forbidden),
	}
	snap := invoke(t, build(t, deepagent.Config{
		Model: models, Tools: []tool.Tool{calls.tool("launch")}, SubAgents: plain,
		Profile: deepagent.Profile{ExcludedTools: []string{"launch", "write_file"}},
	}), agent.Ask("go"))
	for _, m := range models {
		wantError(t, m, "l", `no tool named "launch"`)
		wantError(t, m, "w", `no tool named "write_file"`)
	}
	calls.want(t)
	if len(filesOf(snap)) != 0 {
		t.Errorf("files %q were written", filesOf(snap))
	}
}

func TestProfileDescribesTask(t *testing.T) {
	for template, want := range map[string]string{"Pick:\n{available_agents}\nGo.": "Pick:\n- sub: Does sub's work.\nGo.", "Pick.": "Pick.\n\n- sub: Does sub's work."} {
		profile := deepagent.Profile{ToolDescriptions: map[string]string{"task": template}, GeneralPurpose: deepagent.GeneralPurpose{Disabled: true}}
		if got := descriptionOf(t, delegate(t, deepagent.Config{SubAgents: plain, Profile: profile}, "sub").parent, "task"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestProfileMiddleware(t *testing.T) {
	f := delegate(t, deepagent.Config{
		SubAgents: plain, Middleware: []agent.Middleware{{Name: "noisy", Prompt: "NOISY", Inherit: true}, {Name: "both", Prompt: "AGENTS-OWN"}},
		Profile: deepagent.Profile{
			ExcludedMiddleware: []string{"noisy", files.Name},
			Middleware:         []agent.Middleware{{Prompt: "EXTRA"}, {Name: "both", Prompt: "PROFILES"}},
		},
	}, "sub")
	parent, child := lastRequest(t, f.parent), lastRequest(t, f.child)
	if parent.System != "AGENTS-OWN\n\nEXTRA" || child.System != "You are sub.\n\nEXTRA\n\nPROFILES" || len(parent.Tools) != 1 || len(child.Tools) != 0 {
		t.Errorf("the parent got %q with %d tools, the child %q with %d", parent.System, len(parent.Tools), child.System, len(child.Tools))
	}
}

func TestProfileMistakes(t *testing.T) {
	for _, key := range []string{"", ":m", "p:", " p", "p: m"} {
		if deepagent.RegisterProfile(key, deepagent.Profile{}) == nil {
			t.Errorf("key %q was accepted", key)
		}
	}
	excluding := func(name string) deepagent.Profile { return deepagent.Profile{ExcludedMiddleware: []string{name}} }
	if err := deepagent.RegisterProfile("p", excluding("subagents")); err == nil || !strings.Contains(err.Error(), "GeneralPurpose.Disabled") {
		t.Errorf("excluding the subagent middleware gave %v", err)
	}
	m := script("")
	wantBuildError(t, deepagent.Config{Model: m, Profile: excluding("subagents")}, "GeneralPurpose.Disabled")
	wantBuildError(t, deepagent.Config{Model: m, Profile: excluding(files.PermissionsName)}, "Permissions")
	wantBuildError(t, deepagent.Config{Model: m, Profile: excluding("sumarization")}, `"sumarization"`, `"summarization"`)
	wantBuildError(t, deepagent.Config{Model: m, Profile: deepagent.Profile{ExcludedTools: []string{"delet"}}}, `"delet"`, `"delete"`)
	wantBuildError(t, deepagent.Config{Model: m, Profile: excluding(files.Name), Skills: []string{"/skills"}}, "no read_file")
}

func TestNothingIsOffloadedWithoutReadFile(t *testing.T) {
	m := script("done", turn(call("d", "dump", `{}`)))
	invoke(t, build(t, deepagent.Config{Model: m, Tools: []tool.Tool{dump(100_000)}, Profile: deepagent.Profile{ExcludedTools: []string{"read_file"}}}), agent.Ask("go"))
	if got := resultOf(t, m, "d").Text(); len(got) != 100_000 {
		t.Errorf("the model got %.300q", got)
	}
}
