package main

import (
	"context"
	"strings"
	"sync"

	"github.com/deepgraph-go/deepgraph/examples/report/internal/table"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A plan names the columns that are worth a closer look. Any may be empty.
type plan struct {
	Measure  string
	Date     string
	Groups   []string
	Outliers bool
}

var (
	agenda   = state.Value[plan]("plan")
	groupBy  = state.Value[string]("group_by") // This is the argument of a Send.
	sections = state.List[section]("sections")
)

// newAnalyser returns a graph with no model in it. The data decides which of
// the middle nodes run, all in parallel:
//
//	          ┌─ trend ─────┐  if there are dates
//	survey ───┼─ breakdown ─┼─── conclude
//	          └─ outliers ──┘  if there are any
//
// Breakdown runs once for each column that sorts the rows into groups.
func newAnalyser() (*graph.Graph, error) {
	b := graph.New("analyser", state.Messages, input, findings, agenda, groupBy, sections)
	b.Node("survey", withTable(survey))
	b.Node("trend", withTable(func(t *graph.Task, data *table.Table, p plan) {
		found(t, trend(data.Column(p.Date), data.Column(p.Measure)))
	}))
	b.Node("breakdown", withTable(func(t *graph.Task, data *table.Table, p plan) {
		found(t, breakdown(data.Column(groupBy.Get(t)), data.Column(p.Measure)))
	}))
	b.Node("outliers", withTable(func(t *graph.Task, data *table.Table, p plan) {
		found(t, outliers(data, data.Column(p.Measure)))
	}))
	b.Node("conclude", withTable(conclude), graph.NodeOptions{Defer: true})

	b.Edge(graph.Start, "survey")
	b.Fanout("survey", branches, "trend", "breakdown", "outliers")
	b.Edge("survey", "conclude") // It is deferred, so it waits for whichever branches run.
	return b.Compile(graph.Config{})
}

func survey(t *graph.Task, data *table.Table, _ plan) {
	brief := state.Messages.Get(t)[0].Text()
	p := plan{Groups: groupColumns(data)}
	if c := measureIn(brief, data); c != nil {
		p.Measure = c.Name
		p.Outliers = len(unusualRows(c)) > 0
	}
	if c := dateColumn(data); c != nil {
		p.Date = c.Name
	}
	agenda.Set(t, p)
	found(t, overview(data))
}

// branches makes its picks as Sends, whose results keep this order.
func branches(s state.Reader) (next []graph.Target) {
	p := agenda.Get(s)
	if p.Date != "" {
		next = append(next, graph.Send("trend"))
	}
	for _, name := range p.Groups {
		next = append(next, graph.Send("breakdown", groupBy.Of(name)))
	}
	if p.Outliers {
		next = append(next, graph.Send("outliers"))
	}
	return next
}

// conclude leaves the findings for the writer, and their gist for the coordinator.
func conclude(t *graph.Task, data *table.Table, _ plan) {
	all := append(sections.Get(t), caveats(data)...)
	findings.Set(t, document{Title: "Report on " + input.Get(t).Name, Sections: all})
	var gist []string
	for _, s := range all {
		gist = append(gist, s.Heading+": "+s.Text)
	}
	state.Messages.Add(t, model.Assistant(strings.Join(gist, "\n")))
}

func found(t *graph.Task, s section) {
	sections.Append(t, s)
	t.Progress("runs " + t.Node() + ": " + s.Heading)
}

// withTable makes a node that is given the parsed table.
func withTable(fn func(*graph.Task, *table.Table, plan)) func(context.Context, *graph.Task) error {
	return func(_ context.Context, t *graph.Task) error {
		c := parsed.Get(t)
		c.once.Do(func() { c.data, c.err = input.Get(t).table() })
		if c.err == nil {
			fn(t, c.data, agenda.Get(t))
		}
		return c.err
	}
}

// parsed is not saved, since any process can work it out again from the job.
var parsed graph.Local[struct {
	once sync.Once
	data *table.Table
	err  error
}]
