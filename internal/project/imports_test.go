package project

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	root   = "../.."
	module = "github.com/deepgraph-go/deepgraph/"
)

// core lists the core packages. Each may import only those before it.
var core = []string{"model", "tool", "checkpoint", "state", "graph", "store", "compiled", "agent", "background", "deepagent"}

// harness is the middleware that deepagent is made of.
var harness = []string{"deepagent/files", "deepagent/skills", "deepagent/todo", "deepagent/compact", "deepagent/deferred"}

// plumbing holds pure helpers. They give no access that a user lacks.
var plumbing = []string{"internal/backoff", "internal/text"}

// heavy is what a program must not have to link for importing the core.
var heavy = []string{"anthropic", "genai", "openai", "langchaingo", "pgx", "temporal", "cobra", "bbolt", "modelcontextprotocol", "opentelemetry", "mvdan.cc"}

// list returns a template's words for each package of the module.
func list(t *testing.T, field string) map[string][]string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join `+field+` " "}}`, "./...")
	cmd.Dir = root
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		packages[strings.TrimPrefix(words[0], module)] = words[1:]
	}
	return packages
}

func isInternal(pkg string) bool { return slices.Contains(strings.Split(pkg, "/"), "internal") }

func TestCoreImportsOnlyWhatIsAboveIt(t *testing.T) {
	deps := list(t, ".Deps")
	for _, pkg := range slices.Concat(core, harness) {
		above := core[:len(core)-1]
		if i := slices.Index(core, pkg); i >= 0 {
			above = core[:i]
		}
		if strings.HasPrefix(pkg, "deepagent") {
			above = slices.Concat(above, harness)
		}
		if len(deps[pkg]) == 0 {
			t.Errorf("package %s is missing", pkg)
		}
		for _, dep := range deps[pkg] {
			ours, isOurs := strings.CutPrefix(dep, module)
			switch {
			case isOurs && pkg == "checkpoint":
				t.Errorf("checkpoint must import nothing of ours, and depends on %s", ours)
			case isOurs && pkg == "graph" && ours == "tool":
				t.Error("graph must know nothing of tools")
			case isOurs && !isInternal(ours) && !slices.Contains(above, ours):
				t.Errorf("%s depends on %s, which is not above it", pkg, ours)
			case !isOurs && slices.ContainsFunc(heavy, func(name string) bool { return strings.Contains(dep, name) }):
				t.Errorf("%s links %s, which belongs in an adapter", pkg, dep)
			}
		}
	}
}

func TestAnMCPClientLinksNoQueue(t *testing.T) {
	if slices.Contains(list(t, ".Deps")["tool/mcp"], module+"queue") {
		t.Error("tool/mcp depends on queue, which only package mcpserver needs")
	}
}

func TestSomePackagesUseOnlyThePublicAPI(t *testing.T) {
	for pkg, imports := range list(t, ".Imports") {
		top, _, _ := strings.Cut(pkg, "/")
		for _, imported := range imports {
			ours, isOurs := strings.CutPrefix(imported, module)
			foreign := isOurs && isInternal(ours) && !strings.HasPrefix(ours, top+"/") && !slices.Contains(plumbing, ours)
			public := top == "cmd" || top == "examples" || top == "deepagent"
			engine := ours == "internal/channel" && (top == "agent" || top == "compiled")
			// The command shares the server's thread service, so that the two agree.
			shared := top == "cmd" && ours == "internal/threads"
			if foreign && !shared && (public || engine) {
				t.Errorf("%s imports %s, which a user could not", pkg, ours)
			}
		}
	}
}
