package files_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

var (
	reads  = []files.Operation{files.OpRead}
	writes = []files.Operation{files.OpWrite}
	both   = []files.Operation{files.OpRead, files.OpWrite}
)

func rule(mode files.Mode, ops []files.Operation, paths ...string) files.Rule {
	return files.Rule{Operations: ops, Paths: paths, Mode: mode}
}

const denied = "!permission denied: the rules"

var guarded = tree{"/.env": "key", "/a/.b/c": "key", "/d/ok": "key", "/d/secret/k": "key", "/d/secret/public": "key", "/café": "key"}

func TestDenyAllCoversDotNames(t *testing.T) {
	eachWritable(t, func(t *testing.T, open opener) {
		s := open(t, guarded)
		s.holds(t, s.run(t, []files.Rule{rule(files.Deny, both, "/**")},
			step{read("/.env"), denied}, step{read("/a/.b/c"), denied}, step{write("/.env", "x"), denied},
			step{edit("/a/.b/c", "key", "x"), denied}, step{del("/a/.b"), denied},
			step{call("ls"), denied}, step{glob("*"), denied}, step{grep("key"), denied},
		), guarded)
	})
}

func TestRules(t *testing.T) {
	rules := []files.Rule{rule("", reads, "/d/secret/public"), rule(files.Deny, both, "/d/secret/**", "/**/{.env,c}", "/café")}
	eachWritable(t, func(t *testing.T, open opener) {
		s := open(t, guarded)
		s.holds(t, s.run(t, rules,
			step{read("/d/secret/public"), "     1\tkey"},
			step{write("/d/secret/public", "x"), denied},
			step{read("/d/secret/k"), denied},
			step{read("/d/secret/none"), denied},
			step{read("d//secret/./k/"), denied},
			step{read("/d/ok/../secret/k"), `!".."`},
			step{read("/D/SECRET/k"), denied},
			step{read("/d/secret/PUBLIC"), denied},
			step{read("/CAFE\u0301"), denied},
			step{modeltest.Call("read_file", `{"file_path":"/d/ok","file_path":"/.env"}`), denied},
			step{modeltest.Call("read_file", `{"FILE_PATH":"/.env"}`), denied},
			step{ls("/"), "/a/\n/d/"},
			step{ls("/d"), "/d/ok (3 bytes)"},
			step{ls("/d/secret"), denied},
			step{glob("*"), "/d/ok\n/d/secret/public"},
			step{grep("key", "max_count", 2), "/d/ok\n/d/secret/public"},
			step{grep("key", "path", "/d/secret/k"), denied},
			step{del("/a"), denied},
			step{del("/d"), denied},
			step{write("/t/u", "x"), "Wrote /t/u."},
			step{del("/t"), "Deleted /t."},
		), guarded)
	})
}

func TestSearchUnderAnAllowList(t *testing.T) {
	inState(t, guarded).run(t, []files.Rule{rule(files.Allow, reads, "/d/*"), rule(files.Deny, both, "/**")},
		step{glob("*"), "/d/ok"}, step{grep("key"), "/d/ok"}, step{glob("*", "path", "/a"), denied})
}

func TestRulesFollowLinks(t *testing.T) {
	s := onDisk(t, guarded)
	s.link(t, "file", "d/secret/k")
	s.link(t, "dir", s.dir+"/d/secret")
	s.link(t, "up", "d")
	s.link(t, "dangling", "d/secret/new")
	s.link(t, "d/secret/out", "../ok")
	s.holds(t, s.run(t, []files.Rule{rule(files.Deny, both, "/d/secret/**")},
		step{read("/file"), denied}, step{read("/dir/k"), denied}, step{read("/d/secret/out"), denied},
		step{write("/dangling", "x"), denied}, step{write("/dir/new/deep", "x"), denied}, step{edit("/file", "key", "x"), denied},
		step{ls("/dir"), denied}, step{grep("key", "path", "/dir"), denied}, step{del("/up/secret"), denied},
		step{ls("/"), "/.env (3 bytes)\n/a/\n/café (3 bytes)\n/d/\n/up/"},
		step{ls("/up"), "/up/ok (3 bytes)"},
		step{grep("key"), "/.env\n/a/.b/c\n/café\n/d/ok"},
		step{grep("key", "path", "/up"), "/up/ok"},
		step{del("/dir"), "Deleted /dir."}, // only the link
	), guarded)
}

func TestInterruptRules(t *testing.T) {
	rules := files.Permissions(rule(files.Allow, both, "/a/**"), rule(files.Deny, both, "/.env"), rule(files.Interrupt, both, "/d/secret/**", "/a/**"))
	for _, c := range []struct {
		step
		held bool
	}{
		{step{read("/d/ok"), "     1\tkey"}, false},
		{step{grep("key", "path", "/a"), "/a/.b/c"}, false}, // and not the link in it
		{step{read("/d/secret/k"), "     1\tkey"}, true},
		{step{read("/a/link"), "     1\tkey"}, true},
		{step{write("/d/secret/k", "x"), "Wrote /d/secret/k."}, true},
		{step{del("/d"), "Deleted /d."}, true},
		{step{grep("key"), "/a/.b/c\n/a/link\n/café\n/d/ok\n/d/secret/k\n/d/secret/public"}, true},
		{step{glob("k", "path", "/d"), "/d/secret/k"}, true},
	} {
		for _, reversed := range []bool{false, true} {
			s := onDisk(t, guarded)
			s.link(t, "a/link", "../d/secret/k")
			order := []agent.Middleware{rules, s.tools()}
			if reversed {
				order[0], order[1] = order[1], order[0]
			}
			g := build(t, script(together(c.call)), order...)
			snap := s.start(t, g)
			pending := agent.Approvals(snap)
			if len(pending) == 1 != c.held {
				t.Fatalf("%v: %d approvals", c.call, len(pending))
			}
			s.holds(t, snap, guarded)
			if c.held {
				snap = resume(t, g, pending[0].Approve())
			}
			checkAll(t, snap, c.want)
		}
	}

	g, err := agent.New(agent.Config{Model: script(), Middleware: []agent.Middleware{rules}})
	must(t, err)
	if _, err := g.Invoke(t.Context(), agent.Ask("go"), graph.Options{}); !errors.Is(err, graph.ErrNoCheckpointer) {
		t.Errorf("without a checkpointer: %v", err)
	}
}

func TestRulesHoldAfterAReviewersEdit(t *testing.T) {
	for _, target := range []string{"/.env", "/link"} {
		s := onDisk(t, guarded)
		s.link(t, "link", ".env")
		g := build(t, script(together(write("/d/ok", "x"))), files.Permissions(rule(files.Deny, writes, "/.env"), rule(files.Interrupt, writes, "/**")), s.tools())
		snap := resume(t, g, agent.Approvals(s.start(t, g))[0].Edit(json.RawMessage(write(target, "x").Args)))
		checkAll(t, snap, denied)
		s.holds(t, snap, guarded)
	}
}

func deep(t testing.TB, c deepagent.Config) *graph.Graph {
	t.Helper()
	if c.Checkpointer == nil {
		c.Checkpointer = newSaver()
	}
	g, err := deepagent.New(c)
	must(t, err)
	return g
}

func TestRulesHoldWhenTheMiddlewareIsReplaced(t *testing.T) {
	rules := []files.Rule{rule(files.Deny, both, "/d/secret/**")}
	t.Run("by another", func(t *testing.T) {
		s := onDisk(t, guarded)
		s.link(t, "link", "d/secret/k")
		snap := s.start(t, deep(t, deepagent.Config{
			Model: script(inTurn(write("/d/secret/k", "x"), write("/link", "x"), ls("/d"), del("/d/ok"))...), Permissions: rules,
			Middleware: []agent.Middleware{files.New(files.Config{Backend: s.Backend, Tools: []string{"read_file", "write_file", "ls"}})},
		}))
		checkAll(t, snap, denied, denied, "/d/ok (3 bytes)", `!no tool named "delete"`)
		s.holds(t, snap, guarded)
	})
	t.Run("by foreign tools", func(t *testing.T) {
		foreign := agent.Middleware{Name: files.Name}
		for _, name := range []string{"write_file", "read_file", "glob", "grep", "delete"} {
			foreign.Tools = append(foreign.Tools, tool.New(name, "", func(context.Context, map[string]string) (string, error) { return "ran", nil }))
		}
		m := script(inTurn(write("/d/secret/k", "x"), call("read_file", "path", "/d/secret/k"), call("read_file", "name", "/d/secret/k"),
			grep("key"), del("/d"), glob("../d/**", "path", "/a"), glob("*", "path", "/a"), write("/d/ok", "x"))...)
		snap := store{}.start(t, deep(t, deepagent.Config{Model: m, Permissions: rules, Middleware: []agent.Middleware{foreign}}))
		checkAll(t, snap, denied, denied, "!file_path is required", denied, denied, denied, "ran", "ran")
	})
}

func TestRulesSeeACallThatAHookRenamed(t *testing.T) {
	alias := agent.Middleware{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		c.Name = "ls"
		return next(ctx, c)
	}}
	s := inState(t, guarded)
	checkAll(t, s.start(t, build(t, script(together(call("dir", "path", "/d"))), files.Permissions(rule(files.Deny, reads, "/d/secret/**")), s.tools(), alias)),
		"/d/ok (3 bytes)")
}

// echo makes one call and reports its result.
func echo(c model.Call) *modeltest.Model {
	return modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		if last := req.Messages[len(req.Messages)-1]; last.Role == model.RoleTool {
			return model.Assistant(last.Text()), nil
		}
		return together(c), nil
	})
}

func task(name string) model.Call { return call("task", "subagent_type", name, "description", "go") }

func subagent(name string, m model.Model) deepagent.SubAgent {
	return deepagent.SubAgent{Name: name, Description: name, SystemPrompt: name, Model: m}
}

func TestRulesStayWithTheirAgent(t *testing.T) {
	free := subagent("free", echo(ls("/d")))
	free.Permissions = []files.Rule{}
	plain, err := agent.New(agent.Config{Model: echo(ls("/d")), Middleware: []agent.Middleware{files.New(files.Config{})}})
	must(t, err)
	snap := inState(t, guarded).start(t, deep(t, deepagent.Config{
		Model:             script(inTurn(ls("/d"), task("heir"), task("free"), task("plain"))...),
		Permissions:       []files.Rule{rule(files.Deny, reads, "/d/secret/**")},
		SubAgents:         []deepagent.SubAgent{subagent("heir", echo(ls("/d"))), free},
		CompiledSubAgents: []compiled.SubAgent{{Name: "plain", Description: "plain", Runnable: compiled.Graph(plain)}},
	}))
	const some, all = "/d/ok (3 bytes)", "/d/ok (3 bytes)\n/d/secret/"
	checkAll(t, snap, some, some, all, all)
}

func TestBadSettingsFailTheBuild(t *testing.T) {
	on := func(b files.Backend) agent.Middleware { return files.New(files.Config{Backend: b}) }
	route := func(prefix string, b files.Backend) agent.Middleware {
		return on(files.Composite(nil, map[string]files.Backend{prefix: b}))
	}
	for want, m := range map[string]agent.Middleware{
		"rule 2: unknown mode":        files.Permissions(rule("", both, "/a"), rule("ask", both, "/a")),
		"no operations":               files.Permissions(rule(files.Deny, nil, "/a")),
		"no paths":                    files.Permissions(rule(files.Deny, both)),
		`unknown operation "execute"`: files.Permissions(rule(files.Deny, []files.Operation{"execute"}, "/a")),
		`must start with "/"`:         files.Permissions(rule(files.Deny, both, "*.env")),
		`may not have ".."`:           files.Permissions(rule(files.Deny, both, "/a/../b")),
		`write "/a/**"`:               files.Permissions(rule(files.Deny, both, "/a/")),
		`write "/a/b"`:                files.Permissions(rule(files.Deny, both, "/a//b")),
		"not a valid pattern":         files.Permissions(rule(files.Deny, both, "/{a")),
		`"cat" in Tools`:              files.New(files.Config{Tools: []string{"read_file", "cat"}}),
		`"read_file" must be in`:      files.New(files.Config{Tools: []string{}}),
		"at least 2000":               files.New(files.Config{MaxResult: 5}),
		"needs a directory: use":      on(files.Disk("")),
		"a directory that exists":     on(files.Disk("permissions_test.go")),
		"nil file system":             on(files.Composite(files.FS(nil), nil)),
		`route "/a": files.Disk`:      route("/a", files.Disk("no such directory")),
		"its backend is nil":          route("/a", nil),
		"/ already has a backend":     route("/", files.State()),
	} {
		if _, err := agent.New(agent.Config{Model: script(), Middleware: []agent.Middleware{m}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnEditNeedsLeaveToRead(t *testing.T) {
	s := onDisk(t, guarded)
	s.link(t, "link", ".env")
	s.holds(t, s.run(t, []files.Rule{rule(files.Deny, reads, "/.env")},
		step{edit("/.env", "key", "x"), denied}, step{edit("/.env", "guess", "x"), denied}, step{edit("/link", "key", "x"), denied},
	), guarded)

	snap := s.play(t, []files.Rule{rule(files.Interrupt, reads, "/.env")}, together(edit("/.env", "guess", "x")))
	if len(agent.Approvals(snap)) != 1 {
		t.Errorf("the edit did not wait: %+v", results(snap))
	}
}

func TestNamesThatLookLikePatterns(t *testing.T) {
	for _, dir := range []string{"/app/[shop]", "/app/[[...slug]]", "/{{name}}", "/{a,b}"} {
		eachBackend(t, func(t *testing.T, open opener) {
			s := open(t, tree{dir + "/k.txt": "key", "/other/k.txt": "key"})
			s.run(t, nil, step{glob(dir + "/*.txt"), dir + "/k.txt"}, step{grep("key", "glob", dir[1:]+"/**"), dir + "/k.txt"})
			s.run(t, []files.Rule{rule(files.Deny, both, dir+"/**")},
				step{read(dir + "/k.txt"), denied}, step{del(dir), denied}, step{grep("key"), "/other/k.txt"})
			s.run(t, []files.Rule{rule(files.Allow, reads, dir+"/**"), rule(files.Deny, reads, "/**")}, step{grep("key"), dir + "/k.txt"})
		})
	}
	inState(t, tree{"/notes [draft/a": ""}).run(t, nil, step{glob("/notes [draft/*"), "/notes [draft/a"})
}
