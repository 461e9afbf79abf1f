package files_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

func TestEditsInOneReplyAreAllKept(t *testing.T) {
	var before, after string
	var calls []model.Call
	for i := range 20 {
		before, after = before+fmt.Sprintf("old %d.\r\n", i), after+fmt.Sprintf("new %d.\r\n", i)
		calls = append(calls, edit("/a", fmt.Sprintf("old %d.", i), fmt.Sprintf("new %d.", i)))
	}
	eachWritable(t, func(t *testing.T, open opener) {
		s := open(t, tree{"/a": before})
		snap := s.play(t, nil, together(calls...))
		checkAll(t, snap, slices.Repeat([]string{"Edited /a."}, 20)...)
		s.holds(t, snap, tree{"/a": after})

		s = open(t, tree{"/a": before}) // and the agent knows of its own edits
		check(t, results(s.play(t, nil, together(calls...), together(write("/a", "x"))))[20], "Wrote /a.")
	})
}

// Each pair runs with its first call held for approval, so that the second
// has every chance to overtake it.
func TestALaterCallNeverOvertakes(t *testing.T) {
	const earlier = "!an earlier call in this reply"
	for name, c := range map[string]struct {
		first, second model.Call
		want          string
		after         tree
	}{
		"separate edits":  {edit("/d/e/a", "x", "1"), edit("/d/e/a", "y", "2"), "Edited /d/e/a.", tree{"/d/e/a": "1 2"}},
		"the same text":   {edit("/d/e/a", "x", "1"), edit("/d/e/a", "x y", "2"), earlier, tree{"/d/e/a": "1 y"}},
		"a second match":  {edit("/d/e/a", "x", "1"), edit("/d/e/a", "y", "x"), earlier, tree{"/d/e/a": "1 y"}},
		"a chain":         {edit("/d/e/a", "x", "1"), edit("/d/e/a", "1", "2"), earlier, tree{"/d/e/a": "1 y"}},
		"two writes":      {write("/d/e/a", "1"), write("d/e//a", "2"), earlier, tree{"/d/e/a": "1"}},
		"edit and write":  {edit("/d/e/a", "x", "1"), write("/d/e/a", "2"), earlier, tree{"/d/e/a": "1 y"}},
		"delete and edit": {del("/d/e"), edit("/d/e/a", "x", "1"), earlier, tree{}},
		"file and folder": {write("/d/n", "1"), write("/d/n/m", "2"), earlier, tree{"/d/e/a": "x y", "/d/n": "1"}},
		"two files":       {write("/d/n/1", "1"), write("/d/n/2", "2"), "Wrote /d/n/2.", tree{"/d/e/a": "x y", "/d/n/1": "1", "/d/n/2": "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			eachWritable(t, func(t *testing.T, open opener) {
				s := open(t, tree{"/d/e/a": "x y"})
				g := build(t, script(together(c.first, c.second)), s.tools(), holdFirst)
				snap := resume(t, g, agent.Approvals(s.start(t, g))[0].Approve())
				if first := results(snap)[0]; first.IsError {
					t.Error(first.Text())
				}
				check(t, results(snap)[1], c.want)
				s.holds(t, snap, c.after)
			})
		})
	}
}

var holdFirst = agent.Middleware{Guard: func(_ context.Context, c agent.ToolCall) (*agent.Review, error) {
	return &agent.Review{When: func(context.Context, agent.ToolCall) bool { return len(c.Earlier()) == 0 }}, nil
}}

func TestAReviewerRedirectsACallOntoItsSibling(t *testing.T) {
	eachWritable(t, func(t *testing.T, open opener) {
		s := open(t, tree{"/a": "x y"})
		g := build(t, script(together(write("/b", "mine"), edit("/a", "y", "2"))), s.tools(), holdFirst)
		snap := resume(t, g, agent.Approvals(s.start(t, g))[0].Edit(json.RawMessage(write("/a", "mine").Args)))
		got, want := results(snap), "x 2"
		if got[0].IsError == got[1].IsError {
			t.Fatalf("exactly one should fail: %+v", got)
		}
		if got[1].IsError {
			want = "mine"
		}
		s.holds(t, snap, tree{"/a": want})
	})
}

// family returns an agent that starts a child for each list of calls in one
// reply, and then goes on with the rest.
func family(s store, children [][]model.Call, rest ...model.Call) deepagent.Config {
	c := deepagent.Config{Backend: s.Backend}
	var tasks []model.Call
	for i, calls := range children {
		name := fmt.Sprint("child", i)
		c.SubAgents, tasks = append(c.SubAgents, subagent(name, script(inTurn(calls...)...))), append(tasks, task(name))
	}
	c.Model = script(append([]model.Message{together(tasks...)}, inTurn(rest...)...)...)
	return c
}

func told(snap *graph.Snapshot) (notes string) {
	for _, m := range results(snap) {
		if m.Name == "task" {
			notes += strings.TrimPrefix(m.Text(), "done")
		}
	}
	return notes
}

func TestAnIdleSiblingUndoesNothing(t *testing.T) {
	busy := []model.Call{edit("/a", "old", "new"), del("/d/b")}
	eachWritable(t, func(t *testing.T, open opener) {
		for _, children := range [][][]model.Call{{busy, nil}, {nil, busy}} {
			s := open(t, tree{"/a": "old", "/d/b": "b", "/d/c": "c"})
			snap := s.start(t, deep(t, family(s, children)))
			s.holds(t, snap, tree{"/a": "new", "/d/c": "c"})
			checkAll(t, snap, "done", "done")
		}
	})
}

func TestChildrenCollideInState(t *testing.T) {
	type calls = []model.Call
	for name, c := range map[string]struct {
		children [][]model.Call
		after    tree
		kept     []string
		note     string
	}{
		"two edits":    {[]calls{{edit("/d/a", "x", "1")}, {edit("/d/a", "y", "2")}}, tree{"/d/a": "x 2"}, []string{"1 y"}, "also changed /d/a"},
		"three writes": {[]calls{{write("/d/a", "1")}, {write("/d/a", "2")}, {write("/d/a", "3")}}, tree{"/d/a": "3"}, []string{"1", "2"}, "also changed /d/a"},
		"the same":     {[]calls{{write("/d/a", "1")}, {write("/d/a", "1")}}, tree{"/d/a": "1"}, nil, ""},
		"one folder":   {[]calls{{write("/n/1", "1")}, {write("/n/2", "2")}}, tree{"/d/a": "x y", "/n/1": "1", "/n/2": "2"}, nil, ""},
		"two deletes":  {[]calls{{del("/d/a")}, {del("/d")}}, tree{}, nil, ""},
		"delete, edit": {[]calls{{del("/d")}, {edit("/d/a", "x", "1")}}, tree{"/d/a": "1 y"}, nil, "deleted /d/a"},
		"edit, delete": {[]calls{{edit("/d/a", "x", "1")}, {del("/d")}}, tree{"/d/a": "1 y"}, nil, "/d/a was not deleted"},
		"edit, delete, write": {[]calls{{edit("/d/a", "x", "1")}, {del("/d")}, {write("/d/a", "3")}},
			tree{"/d/a": "3"}, []string{"1 y"}, "also changed /d/a"},
		"file, folder": {[]calls{{write("/n", "1")}, {write("/n/m/o", "2")}}, tree{"/d/a": "x y", "/n/m/o": "2"}, []string{"1"}, "/n both"},
		"folder, file, file": {[]calls{{write("/n/m", "1")}, {write("/n", "2")}, {write("/n", "3")}},
			tree{"/d/a": "x y", "/n/m": "1"}, []string{"2", "3"}, "/n both"},
		"a folder becomes a file": {[]calls{{del("/d"), write("/d", "1")}, {edit("/d/a", "y", "2")}}, tree{"/d/a": "x 2"}, []string{"1"}, "/d both"},
	} {
		t.Run(name, func(t *testing.T) {
			s := inState(t, tree{"/d/a": "x y"})
			g := deep(t, family(s, c.children))
			s.start(t, g)
			snap, err := g.State(t.Context(), thread)
			must(t, err)
			s.holds(t, snap, c.after)
			if notes := told(snap); !slices.Equal(kept(snap), c.kept) || !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
				t.Errorf("kept %q, and the parent was told %q", kept(snap), notes)
			}
		})
	}
}

func TestKeptVersionsAnswerToTheirFilesRules(t *testing.T) {
	s := inState(t, nil)
	c := family(s, [][]model.Call{{write("/w/a", "1"), write("/k", "1")}, {write("/w/a", "2"), write("/k", "2")}},
		grep("1", "path", "/conflicting_versions"), grep("1"))
	c.Permissions = []files.Rule{rule(files.Allow, reads, "/w/**"), rule(files.Deny, reads, "/**")}
	got := results(s.start(t, deep(t, c)))
	paths := keptPath.FindAllString(got[1].Text(), -1)
	check(t, got[2], paths[slices.IndexFunc(paths, func(p string) bool { return strings.HasSuffix(p, "/w/a") })])
	check(t, got[3], "[No matches.]")
}

func eachShared(t *testing.T, test func(*testing.T, opener)) {
	for _, name := range []string{"disk", "custom"} {
		t.Run(name, func(t *testing.T) { test(t, writable[name]) })
	}
}

func TestChildrenEditOneSharedFile(t *testing.T) {
	var before, after string
	children := make([][]model.Call, 8)
	for i := range 32 {
		before, after = before+fmt.Sprintf("old %d.\n", i), after+fmt.Sprintf("new %d.\n", i)
		children[i%8] = append(children[i%8], edit("/a", fmt.Sprintf("old %d.", i), fmt.Sprintf("new %d.", i)))
	}
	eachShared(t, func(t *testing.T, open opener) {
		s := open(t, tree{"/a": before})
		snap := s.start(t, deep(t, family(s, children)))
		s.holds(t, snap, tree{"/a": after})
		if !strings.Contains(told(snap), "worked on /a") {
			t.Errorf("the parent was told %q", told(snap))
		}

		s = open(t, tree{"/a": before}) // and it knows of all their edits
		check(t, results(s.start(t, deep(t, family(s, children, write("/a", "x")))))[8], "Wrote /a.")
	})
}

func TestChildrenWriteOneSharedFile(t *testing.T) {
	eachShared(t, func(t *testing.T, open opener) {
		s := open(t, tree{"/a": "old"})
		g, err := deepagent.New(family(s, [][]model.Call{{write("/a", "1")}, {write("/a", "2")}})) // saving nothing
		must(t, err)
		snap, err := g.Invoke(t.Context(), agent.Ask("go"), graph.Options{})
		must(t, err)
		if versions := append(kept(snap), s.all(snap)["/a"]); !slices.Equal(slices.Sorted(slices.Values(versions)), []string{"1", "2"}) {
			t.Errorf("the versions are %q", versions)
		}
	})
}

// The second child waits for approval while the first finishes, and goes on
// from a reopened database.
func TestAPausedChildSparesItsSiblingsWork(t *testing.T) {
	for name, c := range map[string]struct {
		calls []model.Call
		after tree
		kept  []string
	}{
		"write":            {[]model.Call{write("/d/a", "mine")}, tree{"/d/a": "1 y"}, []string{"mine"}},
		"edit, then write": {[]model.Call{edit("/d/a", "y", "2"), write("/d/a", "mine")}, tree{"/d/a": "1 2"}, []string{"mine"}},
		"read, then write": {[]model.Call{read("/d/a"), write("/d/a", "mine")}, tree{"/d/a": "mine"}, []string{"1 y"}},
		"delete":           {[]model.Call{del("/d")}, tree{"/d/a": "1 y"}, nil},
		"read, delete":     {[]model.Call{read("/d/a"), del("/d")}, tree{}, []string{"1 y"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, file := onDisk(t, tree{"/d/a": "x y"}), filepath.Join(t.TempDir(), "db")
			config := family(s, [][]model.Call{{edit("/d/a", "x", "1")}, append([]model.Call{ls("/")}, c.calls...)})
			config.SubAgents[1].InterruptOn = agent.Gate("ls")
			with := func(fn func(*graph.Graph) *graph.Snapshot) *graph.Snapshot {
				db, err := bolt.Open(file)
				must(t, err)
				defer func() { must(t, db.Close()) }()
				config.Checkpointer = db
				return fn(deep(t, config))
			}
			pending := agent.Approvals(with(func(g *graph.Graph) *graph.Snapshot { return s.start(t, g) }))
			snap := with(func(g *graph.Graph) *graph.Snapshot { return resume(t, g, pending[0].Approve()) })
			s.holds(t, snap, c.after)
			if !slices.Equal(kept(snap), c.kept) || !strings.Contains(told(snap), "worked on /d") {
				t.Errorf("kept %q, and the parent was told %q", kept(snap), told(snap))
			}
		})
	}
}

func TestWorkInSequenceIsNoConflict(t *testing.T) {
	eachWritable(t, func(t *testing.T, open opener) {
		s := open(t, tree{"/a": "0"})
		snap := s.start(t, deep(t, deepagent.Config{
			Backend: s.Backend, Model: script(inTurn(write("/a", "1"), task("a"), task("a"), write("/a", "3"))...),
			SubAgents: []deepagent.SubAgent{subagent("a", echo(write("/a", "2")))},
		}))
		checkAll(t, snap, slices.Repeat([]string{"Wrote /a."}, 4)...)
		s.holds(t, snap, tree{"/a": "3"})
	})
}

func TestAnEditIsNotMadeTwiceAfterACrash(t *testing.T) {
	s, saver := onDisk(t, tree{"/a": "x"}), new(checkpoint.Memory)
	ctx, crash := context.WithCancel(t.Context())
	defer crash()
	config := deepagent.Config{Backend: s.Backend, Checkpointer: saver, Model: script(inTurn(edit("/a", "x", "x!"), read("/a"), write("/a", "y"))...)}
	doomed := config
	doomed.Middleware = []agent.Middleware{crashAfter(crash)}
	if _, err := deep(t, doomed).Invoke(ctx, agent.Ask("go"), thread); err == nil {
		t.Fatal("the run did not stop")
	}
	s.holds(t, nil, tree{"/a": "x!"})
	checkAll(t, resume(t, deep(t, config)), "Edited /a.", "     1\tx!", "Wrote /a.")
}

func TestAFailedChildsWriteIsSparedUntilRead(t *testing.T) {
	s := onDisk(t, nil)
	c := family(s, [][]model.Call{nil}, write("/a", "mine"), read("/a"), write("/a", "mine"))
	c.SubAgents[0].Model = modeltest.Script(together(write("/a", "child's"))) // and then runs out
	snap := s.start(t, deep(t, c))
	checkAll(t, snap, "!failed", "!/a was changed by other work", "     1\tchild's", "Wrote /a.")
	s.holds(t, snap, tree{"/a": "mine"})
}
