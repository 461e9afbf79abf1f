package display

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

func calls(name, args string, ids ...string) model.Message {
	m := model.Message{Role: model.RoleAssistant}
	for _, id := range ids {
		m.Parts = append(m.Parts, model.Part{Kind: model.PartCall, Call: &model.Call{ID: id, Name: name, Args: args}})
	}
	return m
}

func result(id, failure string) model.Message {
	return model.Message{Role: model.RoleTool, CallID: id, IsError: failure != "", Parts: model.User(failure).Parts}
}

// live returns the part of the screen that is redrawn.
func live(p *Progress) string {
	var lines []string
	for _, r := range p.clip(p.frame()) {
		lines = append(lines, r.margin+r.text)
	}
	return strings.Join(lines, "\n")
}

func TestTree(t *testing.T) {
	s, _ := testScreen(30, 24)
	p := &Progress{screen: s}
	equal(t, "at first", live(p), "⠋ thinking")

	p.message(&p.root, "agent", calls("task", `{"subagent_type":"writer","description":"Write\na very long poem"}`, "t"))
	p.message(p.root.child("t"), "writer", calls("read_file", `{"file_path":"/a"}`, "1", "2", "3"))
	p.message(p.root.child("t"), "writer", result("1", ""))
	p.message(p.root.child("t"), "writer", result("2", "\x1b"))
	equal(t, "tree", live(p), "⠋ writer: Write a very long …\n  ├ ✓ read_file /a\n  ├ ✗ read_file /a: \\x1b\n  └ ⠋ read_file /a")

	p.message(&p.root, "agent", result("t", ""))
	for _, token := range []struct{ id, text string }{{"m1", "A failed try"}, {"m2", "Roses "}, {"m2", "are\x1b red"}} {
		p.Event(graph.Event{Kind: graph.EventToken, MessageID: token.id, Delta: model.Delta{Kind: model.PartText, Text: token.text}})
	}
	equal(t, "reply", live(p), `│ Roses are\x1b red`)

	p.Event(graph.Event{Kind: graph.EventToken, MessageID: "m2", Delta: model.Delta{Withdraw: true}})
	equal(t, "a withdrawn reply", live(p), "⠋ thinking")
}

// What is taller than the window could not be erased.
func TestLivePartFitsTheWindow(t *testing.T) {
	for height := 1; height < 30; height++ {
		s, _ := testScreen(20, height)
		tree, reply := &Progress{screen: s}, &Progress{screen: s}
		reply.reply.WriteString(strings.Repeat("世界 word\n", 500))
		for i := range 6 {
			id := fmt.Sprint("t", i)
			tree.message(&tree.root, "agent", calls("task", "{}", id))
			tree.message(tree.root.child(id), "sub", calls("ls", "{}", "1", "2", "3"))
			tree.message(tree.root.child(id), "sub", result("1", ""))
		}
		for _, p := range []*Progress{tree, reply} {
			if rows := len(p.frame()); rows >= height || rows == 0 && height > 2 {
				t.Errorf("%d rows in a window of %d", rows, height)
			}
		}
	}
}

func TestAPanicInTheAnimationEndsOnlyThat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, out := testScreen(80, 24)
		s.canRedraw = true
		size, frames := s.size, 0
		s.size = func() (int, int) {
			frames++
			panic("broken")
		}
		p := s.Progress(nil, nil)
		time.Sleep(time.Second)
		synctest.Wait()
		equal(t, "frames", fmt.Sprint(frames), "1")

		s.size = size
		p.Event(graph.Event{Kind: graph.EventToken})
		p.message(&p.root, "agent", calls("ls", "{}", "1"))
		p.Close()
		if !strings.Contains(out.String(), "ls (stopped)") {
			t.Errorf("the screen has %q", out)
		}
	})
}
