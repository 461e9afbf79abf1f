package files_test

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/skills"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

const unseen = "!changed by other work"

// person is a call that stands for someone else who writes a file at that moment.
func person(p, content string) model.Call { return call("person", "path", p, "content", content) }

func (s store) person() agent.Middleware {
	write := func(ctx context.Context, args struct {
		Path    string `json:"path"`
		Content string `json:"content"`
	}) (string, error) {
		return "ok", files.Write(ctx, s, args.Path, []byte(args.Content))
	}
	return agent.Middleware{Tools: []tool.Tool{tool.New("person", "", write)}, Inherit: true}
}

func TestOthersChangesAreNotDestroyedUnseen(t *testing.T) {
	type calls = []model.Call
	for name, c := range map[string]struct {
		calls calls
		last  string
		after tree
	}{
		"read":             {calls{read("/d/a"), person("/d/a", "x z"), write("/d/a", "mine")}, unseen, tree{"/d/a": "x z"}},
		"twice":            {calls{read("/d/a"), person("/d/a", "x z"), write("/d/a", "mine"), write("/d/a", "mine")}, unseen, tree{"/d/a": "x z"}},
		"read again":       {calls{read("/d/a"), person("/d/a", "x z"), read("/d/a"), write("/d/a", "mine")}, "Wrote /d/a.", tree{"/d/a": "mine"}},
		"saved as it was":  {calls{read("/d/a"), person("/d/a", "x y"), write("/d/a", "mine")}, "Wrote /d/a.", tree{"/d/a": "mine"}},
		"written":          {calls{write("/d/a", "1"), person("/d/a", "2"), write("/d/a", "3")}, unseen, tree{"/d/a": "2"}},
		"reverted":         {calls{read("/d/a"), write("/d/a", "1"), person("/d/a", "x y"), write("/d/a", "2")}, unseen, tree{"/d/a": "x y"}},
		"edit keeps both":  {calls{read("/d/a"), person("/d/a", "x z"), edit("/d/a", "x", "1")}, "Edited /d/a.", tree{"/d/a": "1 z"}},
		"edit shows none":  {calls{read("/d/a"), person("/d/a", "x z"), edit("/d/a", "x", "1"), write("/d/a", "2")}, unseen, tree{"/d/a": "1 z"}},
		"delete":           {calls{read("/d/a"), person("/d/a", "x z"), del("/d/a")}, unseen, tree{"/d/a": "x z"}},
		"delete directory": {calls{read("/d/a"), person("/d/a", "x z"), del("/d")}, "!/d/a was changed", tree{"/d/a": "x z"}},
		"found missing":    {calls{read("/n"), person("/n", "1"), write("/n", "2")}, unseen, tree{"/d/a": "x y", "/n": "1"}},
		"now binary":       {calls{read("/d/a"), person("/d/a", "\x00"), read("/d/a"), del("/d")}, "Deleted /d.", tree{}},
	} {
		t.Run(name, func(t *testing.T) {
			eachShared(t, func(t *testing.T, open opener) {
				s := open(t, tree{"/d/a": "x y"})
				snap := s.start(t, build(t, script(inTurn(c.calls...)...), s.tools(), s.person()))
				check(t, results(snap)[len(c.calls)-1], c.last)
				s.holds(t, snap, c.after)
			})
		})
	}
}

// underD is middleware that moves every call's path into /d.
var underD = agent.Middleware{Inherit: true, Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
	c.Args = strings.Replace(c.Args, `"file_path":"/elsewhere`, `"file_path":"/d`, 1)
	return next(ctx, c)
}}

// respell returns calls with a piece of their arguments replaced.
func respell(calls []model.Call, from, to string) []model.Call {
	calls = slices.Clone(calls)
	for i := range calls {
		calls[i].Args = strings.Replace(calls[i].Args, from, to, 1)
	}
	return calls
}

// A subagent makes the call, and a new graph takes the approval.
func TestAChangeDuringAnApprovalIsSpared(t *testing.T) {
	for name, c := range map[string]struct {
		calls   []model.Call
		changed string
	}{
		"read":                 {[]model.Call{read("/d/a"), write("/d/a", "mine")}, "/d/a"},
		"never read":           {[]model.Call{write("/d/a", "mine")}, "/d/a"},
		"new":                  {[]model.Call{write("/d/n", "mine")}, "/d/n"},
		"edit":                 {[]model.Call{edit("/d/a", "old", "mine")}, "/d/a"},
		"delete":               {[]model.Call{del("/d/a")}, "/d/a"},
		"changed in directory": {[]model.Call{del("/d")}, "/d/a"},
		"added to directory":   {[]model.Call{del("/d")}, "/d/e/n"},
	} {
		for way, calls := range map[string][]model.Call{
			"plain":  c.calls,
			"spaced": respell(c.calls, `":`, `": `),
			"hooked": respell(c.calls, "/d", "/elsewhere"),
		} {
			t.Run(name+"/"+way, func(t *testing.T) {
				eachShared(t, func(t *testing.T, open opener) {
					for _, meddle := range []bool{false, true} {
						s := open(t, tree{"/d/a": "old"})
						config := family(s, [][]model.Call{calls})
						config.Middleware = append(config.Middleware, underD)
						config.InterruptOn = agent.Gate(agent.Writes)
						config.Checkpointer = new(checkpoint.Memory)
						pending := agent.Approvals(s.start(t, deep(t, config)))
						if meddle {
							must(t, files.Write(t.Context(), s, c.changed, []byte("new")))
						}
						before := s.all(nil)
						snap := resume(t, deep(t, config), pending[0].Approve())
						if meddle {
							s.holds(t, snap, before)
						} else if maps.Equal(s.all(snap), before) {
							t.Error("the approved call changed nothing")
						}
					}
				})
			})
		}
	}
}

func TestOnlyReadingLiftsTheRefusalOfARedirectedCall(t *testing.T) {
	s := onDisk(t, tree{"/d/a": "old"})
	mine := write("/elsewhere/a", "mine")
	g := build(t, script(inTurn(mine, mine, read("/elsewhere/a"), mine)...), s.tools(), underD, holdFirst)
	snap := s.start(t, g)
	must(t, files.Write(t.Context(), s, "/d/a", []byte("new")))
	for range 4 {
		snap = resume(t, g, agent.Approvals(snap)[0].Approve())
	}
	checkAll(t, snap, unseen, unseen, "     1\tnew", "Wrote /d/a.")
}

func TestAReviewersEditDestroysNothingUnseen(t *testing.T) {
	for name, c := range map[string]struct {
		asked, edited model.Call
		changed       string // A person writes this file while the call waits.
		want          string
		after         tree
	}{
		"content":            {write("/d/a", "1"), write("/d/a", "2"), "", "Wrote", tree{"/d/a": "2", "/d/e/b": "old"}},
		"content, changed":   {write("/d/a", "1"), write("/d/a", "2"), "/d/a", unseen, nil},
		"to a new file":      {write("/b", "1"), write("/n", "1"), "", "Wrote", tree{"/d/a": "old", "/d/e/b": "old", "/n": "1"}},
		"to a file just new": {write("/b", "1"), write("/n", "1"), "/n", unseen, nil},
		"to a file read":     {write("/b", "1"), write("/d/e/b", "1"), "", "Wrote", tree{"/d/a": "old", "/d/e/b": "1"}},
		"to one since saved": {write("/b", "1"), write("/d/e/b", "1"), "/d/e/b", unseen, nil},
		"to one never read":  {write("/b", "1"), write("/d/a", "1"), "/d/a", unseen, nil},
		"edit":               {edit("/b", "o", "O"), edit("/d/a", "w", "W"), "/d/a", "Edited", tree{"/d/a": "neW", "/d/e/b": "old"}},
		"delete":             {del("/b"), del("/d/a"), "/d/a", unseen, nil},
		"delete directory":   {del("/b"), del("/d"), "/d/n", unseen, nil},
		"only a file":        {del("/d"), del("/d/a"), "", "Deleted", tree{"/d/e/b": "old"}},
		"only a changed one": {del("/d"), del("/d/a"), "/d/a", unseen, nil},
		"only a directory":   {del("/d"), del("/d/e"), "", "Deleted", tree{"/d/a": "old"}},
		"only a grown one":   {del("/d"), del("/d/e"), "/d/e/n", unseen, nil},
	} {
		for way, asked := range map[string][]model.Call{"plain": {c.asked}, "hooked": respell([]model.Call{c.asked}, "/d", "/elsewhere")} {
			t.Run(name+"/"+way, func(t *testing.T) {
				s := onDisk(t, tree{"/d/a": "old", "/d/e/b": "old"})
				g := build(t, script(inTurn(read("/d/e/b"), asked[0])...), s.tools(), underD, holdFirst)
				snap := resume(t, g, agent.Approvals(s.start(t, g))[0].Approve())
				if c.changed != "" {
					must(t, files.Write(t.Context(), s, c.changed, []byte("new")))
				}
				after := c.after
				if after == nil {
					after = s.all(nil)
				}
				snap = resume(t, g, agent.Approvals(snap)[0].Edit(json.RawMessage(c.edited.Args)))
				got := results(snap)[1].Text()
				if !strings.Contains(got, strings.TrimPrefix(c.want, "!")) {
					t.Errorf("got %q, want %q", got, c.want)
				}
				s.holds(t, snap, after)
			})
		}
	}
}

func TestWhatOneAgentReadDoesNotExcuseAnother(t *testing.T) {
	for name, c := range map[string]struct{ child, rest []model.Call }{
		"the child inherits a stale view": {[]model.Call{write("/a", "child's")}, nil},
		"only the child has read":         {[]model.Call{read("/a")}, []model.Call{write("/a", "parent's")}},
	} {
		t.Run(name, func(t *testing.T) {
			s := onDisk(t, tree{"/a": "old"})
			parent := append([]model.Call{read("/a"), person("/a", "new"), task("child")}, c.rest...)
			snap := s.start(t, deep(t, deepagent.Config{
				Backend: s.Backend, Model: script(inTurn(parent...)...), Middleware: []agent.Middleware{s.person()},
				SubAgents: []deepagent.SubAgent{subagent("child", script(inTurn(c.child...)...))},
			}))
			s.holds(t, snap, tree{"/a": "new"})
		})
	}
}

func TestAChangeToALargeFileIsNoticed(t *testing.T) {
	s := onDisk(t, tree{"/log": strings.Repeat("a line\n", 2<<20)})
	g := build(t, script(together(del("/log"))), s.tools(), holdFirst)
	pending := agent.Approvals(s.start(t, g))
	must(t, os.Chtimes(filepath.Join(s.dir, "log"), time.Time{}, time.Now().Add(time.Hour)))
	checkAll(t, resume(t, g, pending[0].Approve()), unseen)
}

func TestARefusalNamesNoUnreadableFile(t *testing.T) {
	s := onDisk(t, nil)
	m := script(inTurn(write("/d/secret", "1"), person("/d/secret", "2"), del("/d"))...)
	snap := s.start(t, build(t, m, files.Permissions(rule(files.Deny, reads, "/d/*")), s.tools(), s.person()))
	check(t, results(snap)[2], "!/d was changed")
}

// crashAfter returns middleware that stops the run once a call has done its work,
// before its result is saved.
func crashAfter(crash context.CancelFunc) agent.Middleware {
	return agent.Middleware{Tool: func(ctx context.Context, c agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
		_, _ = next(ctx, c)
		crash()
		return agent.ToolResult{}, ctx.Err()
	}}
}

func TestARepeatedCallKnowsItsOwnWork(t *testing.T) {
	for name, c := range map[string]struct {
		call      model.Call
		meanwhile string
		want      string
		after     tree
	}{
		"write":                  {write("/a", "mine"), "", "Wrote /a.", tree{"/a": "mine"}},
		"write, then a person":   {write("/a", "mine"), "theirs", unseen, tree{"/a": "theirs"}},
		"delete":                 {del("/a"), "", "Deleted /a.", tree{}},
		"delete, then a person":  {del("/a"), "theirs", unseen, tree{"/a": "theirs"}},
		"edit, then a person":    {edit("/a", "x", "x!"), "x! z", "Edited /a.", tree{"/a": "x! z"}},
		"edit that was undone":   {edit("/a", "x", "x!"), "x z", "Edited /a.", tree{"/a": "x! z"}},
		"edit that was reworked": {edit("/a", "x", "x!"), "x! x!", "!may already have been made", tree{"/a": "x! x!"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := onDisk(t, tree{"/a": "x y"})
			ctx, crash := context.WithCancel(t.Context())
			defer crash()
			config := deepagent.Config{Backend: s.Backend, Checkpointer: new(checkpoint.Memory), Model: script(together(c.call))}
			doomed := config
			doomed.Middleware = []agent.Middleware{crashAfter(crash)}
			if _, err := deep(t, doomed).Invoke(ctx, agent.Ask("go"), thread); err == nil {
				t.Fatal("the run did not stop")
			}
			if c.meanwhile != "" {
				must(t, files.Write(t.Context(), s, "/a", []byte(c.meanwhile)))
			}
			snap := resume(t, deep(t, config))
			checkAll(t, snap, c.want)
			s.holds(t, snap, c.after)
		})
	}
}

// The model knows a memory file from its prompt, and never calls read_file.
func TestAChangeToMemoryDuringARunIsSpared(t *testing.T) {
	const notes = "/AGENTS.md"
	for name, c := range map[string]struct {
		before tree
		calls  []model.Call
		last   string
		after  string
	}{
		"changed":    {tree{notes: "old"}, []model.Call{person(notes, "theirs"), write(notes, "mine")}, unseen, "theirs"},
		"created":    {tree{}, []model.Call{person(notes, "theirs"), write(notes, "mine")}, unseen, "theirs"},
		"read again": {tree{notes: "old"}, []model.Call{person(notes, "theirs"), read(notes), write(notes, "both")}, "Wrote /AGENTS.md.", "both"},
		"unchanged":  {tree{notes: "old"}, []model.Call{write(notes, "mine")}, "Wrote /AGENTS.md.", "mine"},
	} {
		t.Run(name, func(t *testing.T) {
			eachShared(t, func(t *testing.T, open opener) {
				s := open(t, c.before)
				memory := skills.Memory(skills.MemoryConfig{Backend: s.Backend, Paths: []string{notes}})
				snap := s.start(t, build(t, script(inTurn(c.calls...)...), memory, s.tools(), s.person()))
				check(t, results(snap)[len(c.calls)-1], c.last)
				s.holds(t, snap, tree{notes: c.after})
			})
		})
	}
}
