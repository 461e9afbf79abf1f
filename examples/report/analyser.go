package main

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/deepgraph-go/deepgraph/examples/report/internal/table"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// An analysis is one closer look at the table. Its columns may be empty.
type analysis struct {
	Kind    string // Kind is "trend", "breakdown" or "outliers".
	By      string
	Measure string
}

var (
	brief    = state.Value[string]("brief")
	analyses = state.List[analysis]("analyses")
	sections = state.List[section]("sections")
	gist     = state.Value[string]("gist")
)

// newAnalyser returns a graph with no model in it, which turns a brief into a gist.
// The data decides which analyses run, all in parallel.
func newAnalyser() (*graph.Graph, error) {
	b := graph.New("analyser", brief, input, analyses, sections, findings, gist)
	b.Node("survey", survey)
	graph.Map(b, "analyse", analyses, sections, analyse)
	b.Node("conclude", conclude)
	b.Edge(graph.Start, "survey")
	b.Edge("survey", "analyse")
	b.Edge("analyse", "conclude")
	return b.Compile(graph.Config{})
}

func survey(_ context.Context, t *graph.Task) error {
	data, err := tableOf(t)
	if err != nil {
		return err
	}
	var measure string
	measured := measureIn(brief.Get(t), data)
	if measured != nil {
		measure = measured.Name
	}
	if dates := dateColumn(data); dates != nil {
		analyses.Append(t, analysis{Kind: "trend", By: dates.Name, Measure: measure})
	}
	for _, group := range groupColumns(data) {
		analyses.Append(t, analysis{Kind: "breakdown", By: group, Measure: measure})
	}
	if measured != nil && len(unusualRows(measured)) > 0 {
		analyses.Append(t, analysis{Kind: "outliers", Measure: measure})
	}
	return nil
}

func analyse(ctx context.Context, a analysis) (s section, err error) {
	t := graph.TaskFrom(ctx)
	data, err := tableOf(t)
	if err != nil {
		return s, err
	}
	switch a.Kind {
	case "trend":
		s = trend(data.Column(a.By), data.Column(a.Measure))
	case "breakdown":
		s = breakdown(data.Column(a.By), data.Column(a.Measure))
	default:
		s = outliers(data, data.Column(a.Measure))
	}
	t.Progress("runs " + a.Kind + ": " + s.Heading)
	return s, nil
}

// conclude leaves the findings for the writer, and their gist for the coordinator.
func conclude(_ context.Context, t *graph.Task) error {
	data, err := tableOf(t)
	if err != nil {
		return err
	}
	all := slices.Concat([]section{overview(data)}, sections.Get(t), caveats(data))
	findings.Set(t, document{Title: "Report on " + input.Get(t).Name, Sections: all})
	var lines []string
	for _, s := range all {
		lines = append(lines, s.Heading+": "+s.Text)
	}
	gist.Set(t, strings.Join(lines, "\n"))
	return nil
}

// tableOf returns the job's table, which a run parses once.
func tableOf(t *graph.Task) (*table.Table, error) {
	c := parsed.Get(t)
	c.once.Do(func() { c.data, c.err = input.Get(t).table() })
	return c.data, c.err
}

// parsed is not saved, since any process can work it out again from the job.
var parsed graph.Local[struct {
	once sync.Once
	data *table.Table
	err  error
}]
