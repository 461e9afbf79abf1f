package skills_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"testing/fstest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/skills"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

func Example() {
	backend := files.FS(fstest.MapFS{
		"skills/release/SKILL.md": {Data: []byte("---\nname: release\ndescription: Cut a release.\n---\nTag, then push.\n")},
	})
	m := modeltest.Script(model.Assistant("Hello."))
	g, err := agent.New(agent.Config{Model: m, Middleware: []agent.Middleware{
		files.New(files.Config{Backend: backend}),
		skills.New(skills.Config{Backend: backend, Sources: []string{"/skills"}}),
	}})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := g.Invoke(context.Background(), agent.Ask("Hello."), graph.Options{}); err != nil {
		log.Fatal(err)
	}
	_, index, _ := strings.Cut(m.Requests()[0].System, "<skills>")
	fmt.Println(index)
	// Output:
	// - release: Cut a release.
	//   File: "/skills/release/SKILL.md"
	// </skills>
}

func ExampleLoad() {
	backend := files.FS(fstest.MapFS{
		"skills/release/SKILL.md": {Data: []byte("---\ndescription: Cut a release.\n---\n")},
		"skills/triage/SKILL.md":  {Data: []byte("---\ndescription: Sort new bugs.\n")},
	})
	all, problems, err := skills.Load(context.Background(), backend, "/skills")
	if err != nil {
		log.Fatal(err)
	}
	for _, s := range all {
		fmt.Println(s.Name, "-", s.Description)
	}
	for _, p := range problems {
		fmt.Println(p)
	}
	// Output:
	// release - Cut a release.
	// "/skills/triage/SKILL.md": the front matter has no end: close it with a line of ---
}
