package deepagent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

func folderOf(texts map[string]string) fstest.MapFS {
	folder := fstest.MapFS{}
	for name, text := range texts {
		folder[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return folder
}

// checkerWith returns the file of a subagent with more front matter, from line 4.
func checkerWith(lines string) string {
	return "---\nname: checker\ndescription: Checks.\n" + lines + "\n---\nYou check.\n"
}

func loadText(text string) ([]deepagent.SubAgent, []string, error) {
	return deepagent.LoadSubAgents(folderOf(map[string]string{"a.md": text}), "a.md", nil)
}

// shopTools are as package mcp would give them.
func shopTools() []tool.Tool {
	newTool := func(server, name string, readOnly bool) tool.Tool {
		t := tool.New(name, name, func(context.Context, struct{}) (string, error) { return "ok", nil })
		t.Qualified = "mcp__" + server + "__" + name
		t.ReadOnly = readOnly
		return t
	}
	return []tool.Tool{newTool("shop", "lookup", true), newTool("shop", "refund", false), newTool("wiki", "search", true)}
}

func outlinesOf(subagents ...deepagent.SubAgent) ([]deepagent.Outline, error) {
	return deepagent.Describe(deepagent.Config{
		Model: modeltest.Script(), Tools: shopTools(), SubAgents: subagents, GeneralPurpose: deepagent.GeneralPurpose{Disabled: true},
	})
}

func TestMarkdownAsPeopleSaveIt(t *testing.T) {
	const plain = "---\nname: checker\ndescription: Use when: asked\ntools: Read, Grep\n---\n\nYou check.\n---\nTwice.\n"
	windows := strings.ReplaceAll(plain, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, text := range []string{
		plain, windows, "\ufeff" + windows, utf16, "\n" + plain,
		strings.Replace(plain, "Read, Grep", "\n  - Read\n  - Grep\ncolor: red\nhooks: {}", 1),
		strings.Replace(plain, "tools: Read, Grep", "allowed-tools: Read Grep\nmodel: inherit", 1),
		strings.Replace(plain, "tools: Read, Grep", `Tools: ["Read", "Grep"] # no more`, 1),
	} {
		got, notes, err := loadText(text)
		if err != nil || len(notes) > 0 {
			t.Fatalf("%q gave %q and %v", text, notes, err)
		}
		s := got[0]
		if all := fmt.Sprintf("%s|%s|%s|%s|%v", s.Name, s.Description, s.AllowedTools, s.SystemPrompt, s.Model); all != "checker|Use when: asked|[Read Grep]|You check.\n---\nTwice.|<nil>" {
			t.Errorf("%q gave %q", text, all)
		}
	}
}

func TestADescriptionWithUnindentedExamples(t *testing.T) {
	const example = "<example>\nContext: A change.\nuser: \"Check it\"\nassistant: \"I will.\"\n</example>\n"
	got, notes, err := loadText("---\ndescription: Checks.\n" + example + example + "tools: Read\n---\nYou check.")
	if err != nil || len(notes) > 0 {
		t.Fatal(notes, err)
	}
	if s := got[0]; s.Name != "a" || strings.Count(s.Description, `user: "Check it"`) != 2 || !slices.Equal(s.AllowedTools, []string{"Read"}) {
		t.Errorf("got %+v", s)
	}
}

func TestTheToolsThatAFileLeaves(t *testing.T) {
	const readers = "glob grep lookup ls read_file search"
	for lines, want := range map[string]string{
		"":                                     "delete edit_file glob grep lookup ls read_file refund search write_file",
		"tools: *":                             "delete edit_file glob grep lookup ls read_file refund search write_file",
		"tools: All tools":                     "delete edit_file glob grep lookup ls read_file refund search write_file",
		"tools: Read, Grep, Glob, WebFetch":    "glob grep ls read_file, without WebFetch",
		"tools: Write(*), Edit(docs/**)":       "write_file, without Edit(docs/**)",
		"tools: read_file, refund":             "read_file refund",
		"tools: mcp__shop":                     "lookup refund",
		"tools: mcp__shop__*, mcp__wiki__edit": "lookup refund, without mcp__wiki__edit",
		"tools: mcp__other__search":            ", without mcp__other__search",
		"tools: []":                            "",
		"tools:":                               "",
		"tools: {write: false, edit: false, refund: false, bash: true}":    readers,
		"disallowedTools: Write, Edit(*.go), NotebookEdit, REFUND":         readers,
		"disallowed_tools: [write, Edit, mcp__shop__refund, mcp__x, Bash]": readers,
		"readonly: yes":                              readers,
		"permissionMode: plan":                       readers,
		"tools: Read, Write\ndisallowedTools: Write": "read_file",
	} {
		subagents, _, err := loadText(checkerWith(lines))
		if err != nil {
			t.Fatalf("%q: %v", lines, err)
		}
		outlines, err := outlinesOf(subagents...)
		if err != nil {
			t.Fatalf("%q: %v", lines, err)
		}
		got := strings.Join(slices.Sorted(slices.Values(outlines[1].Tools)), " ")
		if outlines[1].Unmatched != nil {
			got += ", without " + strings.Join(outlines[1].Unmatched, " ")
		}
		if got != want {
			t.Errorf("%q:\n got %s\nwant %s", lines, got, want)
		}
	}
}

func TestARestrictionIsNeverDropped(t *testing.T) {
	for lines, want := range map[string]string{
		"hooks:\n  PreToolUse: [{matcher: Bash}]": `"hooks" may restrict the subagent`,
		"permission: {edit: deny}":                `line 4: "permission" may restrict`,
		"isolation: worktree":                     `"isolation" may restrict`,
		"tols: Read, Grep":                        `"tols" may restrict`,
		"permissionMode: careful":                 `unknown mode "careful"`,
		"readonly: mostly":                        "must be true or false",
		"disabled: perhaps":                       "must be true or false",
		"maxTurns: few":                           "must be a whole number",
		"tools: {write: ask}":                     "true or false",
		"tools: [{Bash: git}]":                    "must be a list of names",
		"tools: Read\nallowed-tools: Write":       "second list",
		"tools: Read\ntools: Write":               "line 5",
		"  tools: Read":                           "line 4: tools is part of the value above it",
		"tools:Read":                              "line 4: tools is part of the value above it",
		"disallowedTools：Write":                   "line 4: disallowedTools is part of the value above it",
		"metadata:\n  tools: [Read]":              "line 5: tools is part of the value above it",
		"disallowedTools: Wirte":                  `its disallowed tools have "Wirte"`,
	} {
		subagents, _, err := loadText(checkerWith(lines))
		if err == nil {
			_, err = outlinesOf(subagents...)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", lines, err, want)
		}
	}
}

func TestAFolderOfSubAgents(t *testing.T) {
	named := func(name, lines string) string { return strings.Replace(checkerWith(lines), "checker", name, 1) }
	small := modeltest.Script()
	subagents, notes, err := deepagent.LoadSubAgents(folderOf(map[string]string{
		"agents/README.md":     "# Our agents",
		"agents/a.md":          named("a", "model: haiku\nmaxTurns: 7"),
		"agents/b/README.md":   "---\ntitle: More\n---\n# More",
		"agents/b/b.MD":        named("b", "model: opus\nmemory: project\npermissionMode: acceptEdits"),
		"agents/c.md":          named("c", "model: acme:big"),
		"agents/d.md":          named("a", ""),
		"agents/e.md":          named("e", "isolation: worktree\ndisabled: true"),
		"agents/f.md":          "Some notes.",
		"agents/g.md":          "---\nname: g\n---\nYou check.",
		"agents/h.md":          "---\ndescription: Checks.\n---\n",
		"agents/i.md":          checkerWith("") + strings.Repeat("x", 1<<20),
		"agents/._a.md":        "\x00",
		"agents/.old/a.md":     named("a", ""),
		"agents/settings.json": "{}",
	}), "./agents/", func(name string) model.Model { return map[string]model.Model{"haiku": small}[name] })

	if len(subagents) != 3 || subagents[0].Model != small || subagents[0].Budget.Calls != 7 || subagents[1].Model != nil || subagents[2].Model.Info().String() != "acme:big" {
		t.Errorf("got %+v", subagents)
	}
	wantLines := func(got []string, want ...string) {
		t.Helper()
		if !slices.EqualFunc(got, want, strings.HasPrefix) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
	wantLines(notes,
		`agents/b/b.MD: it gets its parent's model, since no model is given for the alias "opus"`,
		"agents/b/b.MD: permissionMode has no effect here",
		`agents/b/b.MD: these keys have no effect here: ["memory"]`,
		"agents/e.md: it is passed over, because of its disabled",
		"agents/f.md: it is passed over, since it does not start with front matter")
	wantLines(strings.Split(fmt.Sprint(err), "\n"),
		`agents/d.md: agents/a.md also has the name "a"`, "agents/g.md: there is no description", "agents/h.md: there is no prompt", "agents/i.md: ")

	if _, _, err := loadText("Some notes."); err == nil {
		t.Error("a named file with no front matter is passed over")
	}
	if _, _, err := deepagent.LoadSubAgents(fstest.MapFS{}, "agents", nil); err == nil {
		t.Error("a missing folder is passed over")
	}
}

func TestAWithheldToolDoesNotRun(t *testing.T) {
	subagents, _, err := loadText(checkerWith("tools: Read"))
	if err != nil {
		t.Fatal(err)
	}
	checker := modeltest.Script(model.Assistant("", modeltest.Call("write_file", `{"file_path":"/a","content":"x"}`)), model.Assistant("Done."))
	subagents[0].Model = checker
	g, err := deepagent.New(deepagent.Config{
		Model:     modeltest.Script(model.Assistant("", deepagent.TaskCall("checker", "Check.")), model.Assistant("Done.")),
		SubAgents: subagents,
	})
	if err != nil {
		t.Fatal(err)
	}
	snap, err := g.Invoke(t.Context(), agent.Ask("Go."), graph.Options{})
	if err != nil {
		t.Fatal(err)
	}
	seen := checker.Requests()[1].Messages
	if result := seen[len(seen)-1]; !strings.Contains(result.Text(), `The tools are ["read_file"]`) || files.Channel.Len(snap) > 0 {
		t.Errorf("the call gave %q", result.Text())
	}
}

func TestSubAgentsBelowInheritTheLists(t *testing.T) {
	inner := deepagent.SubAgent{Name: "inner", Description: "D.", SystemPrompt: "P."}
	outlines, err := outlinesOf(deepagent.SubAgent{
		Name: "outer", Description: "D.", SystemPrompt: "P.", SubAgents: []deepagent.SubAgent{inner},
		AllowedTools: []string{"Task", "mcp__shop"}, DisallowedTools: []string{"refund"},
	})
	if err != nil || !slices.Equal(outlines[2].Tools, []string{"lookup"}) {
		t.Errorf("got %+v and %v", outlines, err)
	}
}
