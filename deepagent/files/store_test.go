package files_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"iter"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	items "github.com/deepgraph-go/deepgraph/store"
)

// commonStore holds the items of every test, each under labels of its own.
var commonStore checkpoint.Memory

// A storeSaver has threads of its own, and the items of commonStore.
type storeSaver struct {
	*checkpoint.Memory
	swap func(context.Context, checkpoint.Swap) error
}

func newSaver() *storeSaver { return &storeSaver{new(checkpoint.Memory), commonStore.SwapItem} }

func (s *storeSaver) SwapItem(ctx context.Context, w checkpoint.Swap) error { return s.swap(ctx, w) }

func (*storeSaver) Item(ctx context.Context, at checkpoint.Address) (checkpoint.Item, error) {
	return commonStore.Item(ctx, at)
}

func (*storeSaver) Items(ctx context.Context, q checkpoint.ItemQuery) iter.Seq2[checkpoint.Item, error] {
	return commonStore.Items(ctx, q)
}

func (s *storeSaver) Message(ctx context.Context, thread, key string) (checkpoint.Message, error) {
	if strings.HasPrefix(key, "store/") {
		return commonStore.Message(ctx, thread, key)
	}
	return s.Memory.Message(ctx, thread, key)
}

func inStore(t testing.TB, seed tree) store {
	s, _ := inSpace(t, seed)
	return s
}

// inSpace also returns the files as other code reaches them.
func inSpace(t testing.TB, seed tree) (store, items.Space[files.Content]) {
	label := rand.Text()
	space := items.At[files.Content]("agent", label).In(&commonStore)
	t.Cleanup(func() { must(t, space.Erase(context.Background())) })
	for p, content := range seed {
		must(t, space.Put(t.Context(), p, files.Content(content), items.Options{}))
	}
	return store{Backend: files.AgentStore(label), all: func(*graph.Snapshot) tree {
		all := tree{}
		for item, err := range space.List(t.Context(), "") {
			must(t, err)
			all[item.Key] = string(item.Value)
		}
		return all
	}}, space
}

// A passing backend is a user's wrapper.
type passing struct{ files.Backend }

func (p passing) Unwrap(path string) (files.Backend, string) { return p.Backend, path }

// Another process changes the file just before the edit's swap, or just after, so that
// its text cannot show whether the edit was made. The swap's answer may be lost as well.
func TestAnEditInTheStoreLandsOnce(t *testing.T) {
	for name, c := range map[string]struct{ before, applied, answered bool }{
		"overtaken":        {before: true, applied: true, answered: true},
		"applied and lost": {applied: true},
		"never applied":    {},
	} {
		for _, wrapped := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				s, space := inSpace(t, tree{"/a": "top\n"})
				if wrapped {
					s.Backend = passing{s.Backend}
				}
				meddle := func() {
					must(t, space.Update(t.Context(), "/a", func(c *files.Content) error {
						*c += "mine\nother\n"
						return nil
					}, items.Options{}))
				}
				saver := newSaver()
				saver.swap = func(ctx context.Context, w checkpoint.Swap) error {
					saver.swap = commonStore.SwapItem
					if c.answered {
						meddle()
						return commonStore.SwapItem(ctx, w)
					}
					if c.applied {
						must(t, commonStore.SwapItem(ctx, w))
					}
					meddle()
					return checkpoint.ErrUnavailable
				}
				m := script(together(edit("/a", "top\n", "top\nmine\n")))
				g, err := agent.New(agent.Config{Model: m, Middleware: []agent.Middleware{s.tools()}, Checkpointer: saver})
				must(t, err)
				snap, err := g.Invoke(t.Context(), agent.Ask("go"), thread)
				if !c.answered {
					if !errors.Is(err, checkpoint.ErrUnavailable) {
						t.Fatalf("an outage gave the error %v", err)
					}
					snap = resume(t, g)
				}
				checkAll(t, snap, "Edited /a.")
				s.holds(t, snap, tree{"/a": "top\nmine\nmine\nother\n"})
			})
		}
	}
}

func TestEachUserHasTheirOwnFiles(t *testing.T) {
	saver := new(checkpoint.Memory)
	tools := files.New(files.Config{Backend: files.Composite(nil, map[string]files.Backend{
		"/memories/": files.UserStore("memories"), "/team/": files.AgentStore("team"),
	})})
	as := func(principal string, steps ...step) {
		t.Helper()
		for _, s := range steps {
			g, err := agent.New(agent.Config{Model: script(together(s.call)), Middleware: []agent.Middleware{tools}, Checkpointer: saver})
			must(t, err)
			snap, err := g.Invoke(t.Context(), agent.Ask("go"), graph.Options{Thread: rand.Text(), Principal: principal})
			must(t, err)
			checkAll(t, snap, s.want)
		}
	}
	as("ana", step{write("/memories/a.md", "<tea>"), "Wrote /memories/a.md."}, step{write("/team/b.md", "x"), "Wrote /team/b.md."})
	as("ana", step{glob("*.md"), "/memories/a.md\n/team/b.md"})
	as("ana-b", step{glob("*.md"), "/team/b.md"}, step{read("/memories/a.md"), "!does not exist"})
	as("", step{write("/memories/a.md", ""), "!no principal"}, step{ls("/memories"), "!no principal"}, step{del("/team/b.md"), "Deleted /team/b.md."})
	as("ana", step{write("/memories/big", strings.Repeat("x", items.MaxValue)), "!may have 1048576"})

	all, err := items.At[json.RawMessage]().In(saver).Search(t.Context(), items.Query{})
	must(t, err)
	if len(all) != 1 || strings.Join(all[0].Namespace, " ")+all[0].Key+string(all[0].Value) != `users ana memories/a.md{"content":"<tea>","encoding":"utf-8"}` {
		t.Fatalf("the store holds %+v", all)
	}
}

func TestOneUsersWriteHoldsUpNoOther(t *testing.T) {
	saver := newSaver()
	tools := files.New(files.Config{Backend: files.UserStore(rand.Text())})
	writeAs := func(ctx context.Context, user string) error {
		g, err := agent.New(agent.Config{Model: script(together(write("/a", user))), Middleware: []agent.Middleware{tools}, Checkpointer: saver})
		if err == nil {
			_, err = g.Invoke(ctx, agent.Ask("go"), graph.Options{Thread: user, Principal: user})
		}
		return err
	}
	synctest.Test(t, func(t *testing.T) { // The bubble turns a deadlock into a failure.
		saver.swap = func(ctx context.Context, w checkpoint.Swap) error {
			saver.swap = commonStore.SwapItem
			return errors.Join(writeAs(t.Context(), "bo"), commonStore.SwapItem(ctx, w))
		}
		must(t, writeAs(t.Context(), "ana"))
	})
}

func TestItemsThatAreNoFilesHideNoOthers(t *testing.T) {
	s, space := inSpace(t, tree{"/a": "1", "/../b": "2", "/c/": "3", "d": "4"})
	labels, err := space.Namespace(t.Context())
	must(t, err)
	must(t, items.At[int](labels...).In(&commonStore).Put(t.Context(), "/number", 5, items.Options{}))
	s.run(t, nil, step{glob("*"), "/a\n/number"}, step{read("/number"), "!does not fit"})
}

func TestAStoreBackendIsCheckedWhenTheAgentIsBuilt(t *testing.T) {
	build := func(b files.Backend, saver checkpoint.Saver) error {
		tools := files.New(files.Config{Backend: files.Composite(nil, map[string]files.Backend{"/m": b})})
		_, err := agent.New(agent.Config{Model: script(), Middleware: []agent.Middleware{tools}, Checkpointer: saver})
		return err
	}
	bare := struct{ checkpoint.Saver }{new(checkpoint.Memory)}
	for _, b := range []files.Backend{files.UserStore("m"), passing{files.AgentStore()}} {
		if err := build(b, bare); !errors.Is(err, graph.ErrNoStore) {
			t.Errorf("a saver with no store gives %v", err)
		}
	}
	if err := build(files.UserStore(""), new(checkpoint.Memory)); !errors.Is(err, items.ErrInvalid) {
		t.Errorf("an empty label gives %v", err)
	}
}

func TestAChangedFileKeepsItsExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, space := inSpace(t, nil)
		must(t, space.Put(t.Context(), "/a", "old\n", items.Options{TTL: time.Hour}))
		due := time.Now().Add(time.Hour)
		time.Sleep(time.Minute)

		m := script(inTurn(edit("/a", "old", "new"), write("/a", "newer\n"))...)
		g, err := agent.New(agent.Config{Model: m, Middleware: []agent.Middleware{s.tools()}, Checkpointer: newSaver()})
		must(t, err)
		_, err = g.Invoke(t.Context(), agent.Ask("go"), thread)
		must(t, err)

		item, err := space.Get(t.Context(), "/a")
		must(t, err)
		if item.Value != "newer\n" || !item.Expires.Equal(due) {
			t.Errorf("the file holds %q until %v, want the new text until %v", item.Value, item.Expires, due)
		}
	})
}
