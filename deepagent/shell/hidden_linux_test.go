package shell_test

import (
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/internal/sandboxtest"
)

func openDatabase(t *testing.T, path string) *bolt.DB {
	t.Helper()
	db, err := bolt.Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func TestAnOpenDatabaseIsHiddenUnasked(t *testing.T) {
	sandboxtest.Need(t, shell.Bubblewrap)
	dir := tree(t, "data/", "link -> data")
	look := execute("rm link; mv data moved; rm data/threads.db; wc -c <data/threads.db")
	inner := withShell(dir, shell.Config{}, calls(look))
	inner.Checkpointer = nil
	c := withShell(dir, shell.Config{}, calls(look, look, deepagent.TaskCall("ready", "Go.")))
	// This one is built before the database is open, and never has the saver in its config.
	c.CompiledSubAgents = []compiled.SubAgent{{Name: "ready", Description: "d", Runnable: compiled.Graph(build(t, inner))}}
	t.Chdir(dir)
	c.Checkpointer = openDatabase(t, "link/threads.db")
	t.Chdir(tree(t))

	got := results(invoke(t, c))
	equal(t, "the results", len(got), 3)
	for _, result := range got {
		contains(t, result, "cannot open data/threads.db: Permission denied")
	}
}

func TestAnOpenDatabaseIsHiddenAmongThePathsToRead(t *testing.T) {
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		app := tree(t, "work/", "lint")
		db := openDatabase(t, app+"/threads.db")
		b := openBox(t, shell.Confined{By: by, Read: []string{app}}, app+"/work")
		b.can("cat ../lint")
		b.cannot("cat ../threads.db")
		must(t, db.Close())
		b.can("cat ../threads.db")
	})
}

func TestADatabaseThatCannotBeHiddenStopsTheShell(t *testing.T) {
	for _, name := range []string{"landlock", "prefix"} {
		t.Run(name, func(t *testing.T) {
			if name == "landlock" {
				sandboxtest.Need(t, shell.Landlock)
			}
			dir := tree(t)
			c := ungated(dir, sandboxes[name], calls(execute("touch ran")))
			early := build(t, c)
			openDatabase(t, dir+"/threads.db")
			contains(t, refusal(t, c), dir+"/threads.db")

			snap, err := early.Invoke(t.Context(), agent.Ask("Go."), thread)
			must(t, err)
			contains(t, results(snap)[0], dir+"/threads.db")
			equal(t, "the command ran", strings.Contains(listing(t, dir), "ran="), false)
		})
	}
}

func TestAHiddenPathCannotBeMadeOrRedirected(t *testing.T) {
	sandboxtest.Need(t, shell.Bubblewrap)
	dir := tree(t, "conf/other", "links/key -> ../real/key", "real/key", "odd/")
	hide := []string{dir + "/conf/token", dir + "/links/key", dir + "/odd/{a,b}"}
	b := openBox(t, shell.Confined{By: shell.Bubblewrap, Hide: hide}, dir, "allow read,write /**")
	b.cannot("echo mine >conf/token", "mv conf moved", "rm links/key", "cat real/key", "touch 'odd/{a,b}'")
	b.can("touch new real/new", "echo x >conf/other")
}

func TestTheModelIsToldOfAClosedDirectory(t *testing.T) {
	sandboxtest.Need(t, shell.Bubblewrap)
	dir := tree(t)
	c := ungated(dir, shell.Confined{}, calls(execute("touch new")))
	c.Permissions = rules("deny write /secrets/**")
	contains(t, results(invoke(t, c))[0], "cannot add, rename or remove anything directly in "+dir+" while /secrets is missing or is a link, though the file tools can")
}
