package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/examples/report/internal/table"
	"github.com/deepgraph-go/deepgraph/graph"
)

func TestAnalyserBranchesOnTheData(t *testing.T) {
	analyser, err := newAnalyser()
	if err != nil {
		t.Fatal(err)
	}
	many := "city,population\n"
	for i := range 15 {
		many += fmt.Sprintf("c%d,%d\n", i, 100+i)
	}
	for _, c := range []struct {
		name, csv, brief string
		headings, want   []string
	}{
		{
			"the brief picks the measure", string(sample), `Look at "Units".`,
			[]string{"By month", "By product", "By region", "Outliers"}, []string{"Total units", "| 17 | 96 |"},
		},
		{"numbers alone", "x\n1\n2\n6\n", "", nil, []string{"| x | 9 | 3.00 | 2.00 | 1 | 6 |"}},
		{
			"text alone", "name,team\nAda,red\nBo,Red.\nCy,red\nDi,\n", "",
			[]string{"By team", "Notes"}, []string{"| red | 3 | 75.0% |", "| (empty) | 1 | 25.0% |", "team has no value in 1 row"},
		},
		{
			"temperatures are compared by mean", "year,place,temp\n2020,a,10\n2021,a,12\n2021,b,15\n2021,c,n/a\n", "",
			[]string{"By year", "By place", "Notes"}, []string{"| 2021 | 3 | 27 | 13.50 |", "highest mean for temp is 15.00 (b)", "| c | 1 | | |"},
		},
		{
			"a tie, and a row with no date", "day,sales\n2025-01-01,5\n2025-01-02,5\n,2\n", "",
			[]string{"By day", "Notes"}, []string{"is 5 (2025-01-01, tied with 1 other)", "| (empty) | 1 | 2 |"},
		},
		{"many groups", many, "", []string{"By city"}, []string{"| c14 | 1 | 114 |", "| (5 others) | 5 | 510 |"}},
		{"one row", "day,who,n\n2025-01-01,a,5\n", "", nil, []string{"has 1 row and 3 columns"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			snap, err := analyser.Invoke(t.Context(), graph.With(brief.Of(c.brief), input.Of(job{CSV: []byte(c.csv)})), graph.Options{})
			if err != nil {
				t.Fatal(err)
			}
			var headings []string
			for _, s := range findings.Get(snap).Sections[1:] {
				headings = append(headings, s.Heading)
			}
			if !slices.Equal(headings, c.headings) {
				t.Errorf("sections %q, want %q", headings, c.headings)
			}
			has(t, findings.Get(snap).markdown(), c.want...)
			if !strings.HasPrefix(gist.Get(snap), "Overview: ") {
				t.Errorf("the coordinator is told %q", gist.Get(snap))
			}
		})
	}
}

// One large group among many small ones is the hardest table to rank.
func BenchmarkAnalyser(b *testing.B) {
	analyser, err := newAnalyser()
	if err != nil {
		b.Fatal(err)
	}
	csv := []byte("date,customer,revenue\n")
	for i := 0; len(csv) < table.MaxBytes-100; i++ {
		csv = fmt.Appendf(csv, "2025-%02d-%02d,Customer %d,%d.%02d\n", 1+i%12, 1+i%28, i%2*i, i%901, i%97)
	}
	b.SetBytes(int64(len(csv)))
	for b.Loop() {
		if _, err := analyser.Invoke(b.Context(), graph.With(input.Of(job{CSV: csv})), graph.Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
