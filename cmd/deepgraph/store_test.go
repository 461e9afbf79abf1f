package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/store"
)

const rememberingAgent = plainAgent + "store: {/memories/: user, /team/: agent}\nmemory: [/memories/AGENTS.md, /team/AGENTS.md]\n"

func TestMemoryOutlastsThreadsAndDatabases(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", rememberingAgent)
	checked := p.run(0, "check").prints("Store: /memories (user), /team (agent)")
	equal(t, "a warning of memory that starts empty", strings.Contains(checked.stdout+checked.stderr, "start empty"), false)

	m := p.model(callThenReport(
		chatCall{"write_file", `{"file_path": "/memories/AGENTS.md", "content": "Likes tea."}`},
		chatCall{"write_file", `{"file_path": "/team/AGENTS.md", "content": "We close at five."}`},
	))
	p.run(0, "run", "--thread", "first", "Remember.")
	p.run(0, "prune", "--delete", "first")
	p.run(0, "copy", "--to", "other.db").prints("Also copied 2 items")
	p.run(0, "run", "--db", "other.db", "What do I like?")
	requests := m.requests()
	contains(t, requests[len(requests)-1].system(), "Likes tea.", "We close at five.")
}

func TestCopyItems(t *testing.T) {
	for name, other := range map[string]func(testing.TB) string{
		"file":     func(testing.TB) string { return "other.db" },
		"postgres": servicetest.Database,
	} {
		t.Run(name, func(t *testing.T) {
			there := other(t)
			p := newProject(t)
			put := func(db string, keys, value int) {
				p.withSaver(db, func(s checkpoint.RunSaver) {
					for i := range keys {
						opts := store.Options{TTL: time.Duration(i%2) * time.Hour}
						must(t, store.At[int]("a", fmt.Sprint(i%3)).In(s).Put(t.Context(), fmt.Sprint(i), value, opts))
					}
				})
			}
			items := func(db string) (all []store.Item[int]) {
				p.withSaver(db, func(s checkpoint.RunSaver) {
					var err error
					all, err = store.At[int]().In(s).Search(t.Context(), store.Query{Limit: 100})
					must(t, err)
				})
				return all
			}
			put("deepgraph.db", 40, 1)
			p.amend("deepgraph.db", "queued", queued...)

			p.copy(0, "deepgraph.db", there, "queued")
			equal(t, "items that came with one thread", len(items(there)), 0)
			p.run(0, "copy", "--to", there).prints("Also copied 40 items")
			equal(t, "the copy", items(there), items("deepgraph.db"))
			p.copy(0, "deepgraph.db", there)
			p.copy(0, there, "back.db")
			equal(t, "the copy of the copy", items("back.db"), items("deepgraph.db"))

			put(there, 1, 2)
			changed := items(there)
			p.run(1, "copy", "--to", there).logs(`different item "0"`, "1 item could not be copied")
			equal(t, "the target", items(there), changed)
		})
	}
}
