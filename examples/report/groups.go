package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/deepgraph-go/deepgraph/examples/report/internal/table"
)

// A bucket is the rows that share a label or a period.
type bucket struct {
	label  string
	rows   int
	values []float64 // values are those of the measure, without the missing ones.
	score  float64   // score is what buckets are ranked by.
}

func (b bucket) name() string { return cmp.Or(b.label, "(empty)") }

// scorer returns how buckets are scored: by their rows, total or mean.
func scorer(measure *table.Column) func(bucket) float64 {
	switch {
	case measure == nil:
		return func(b bucket) float64 { return float64(b.rows) }
	case addsUp(measure):
		return func(b bucket) float64 { return table.Sum(b.values) }
	}
	return func(b bucket) float64 { return mean(b.values) }
}

// group sorts rows into a bucket for each key, with the label that most of them have.
func group(rows int, measure *table.Column, of func(row int) (key, label string)) (all []bucket) {
	index := map[string]int{}
	uses := map[string]int{}
	for row := range rows {
		key, label := of(row)
		if _, ok := index[key]; !ok {
			index[key] = len(all)
			all = append(all, bucket{label: label})
		}
		b := &all[index[key]]
		uses[label]++
		if uses[label] > uses[b.label] {
			b.label = label
		}
		b.rows++
		if measure != nil && !math.IsNaN(measure.Values[row]) {
			b.values = append(b.values, measure.Values[row])
		}
	}
	score := scorer(measure)
	for i := range all {
		all[i].score = score(all[i])
	}
	return all
}

// merge makes one bucket of those that are not shown, so that a table still adds up.
func merge(rest []bucket, measure *table.Column) bucket {
	all := bucket{label: "(" + plural(len(rest), "other") + ")"}
	for _, b := range rest {
		all.rows += b.rows
		all.values = append(all.values, b.values...)
	}
	all.score = scorer(measure)(all)
	return all
}

// leader says which bucket scores highest.
func leader(groups []bucket, measure *table.Column) string {
	best := slices.MaxFunc(groups, func(a, b bucket) int { return cmp.Compare(a.score, b.score) })
	top := best.score
	who := best.name()
	ties := -1
	for _, b := range groups {
		if b.score == top {
			ties++
		}
	}
	if ties > 0 {
		who += ", tied with " + plural(ties, "other")
	}
	switch {
	case measure == nil:
		return fmt.Sprintf("The most rows, %s, belong to %s.", table.Count(best.rows), who)
	case len(best.values) == 0:
		return fmt.Sprintf("None has a value for %s.", measure.Name)
	case addsUp(measure):
		return fmt.Sprintf("The highest total for %s is %s (%s).", measure.Name, measure.Format(top), who)
	}
	return fmt.Sprintf("The highest mean for %s is %s (%s).", measure.Name, measure.FormatMean(top), who)
}

func tabulate(heading string, groups []bucket, measure *table.Column) (columns []string, rows [][]string) {
	columns = []string{heading, "Rows"}
	whole := merge(groups, measure).score
	shares := measure == nil
	if measure != nil {
		columns = append(columns, "Total "+titled(measure), "Mean")
		shares = addsUp(measure) && whole > 0 && !slices.ContainsFunc(groups, func(b bucket) bool { return b.score < 0 })
	}
	if shares {
		columns = append(columns, "Share")
	}
	for _, b := range groups {
		row := []string{b.name(), table.Count(b.rows)}
		if len(b.values) > 0 {
			row = append(row, measure.Format(table.Sum(b.values)), measure.FormatMean(mean(b.values)))
		} else if measure != nil {
			row = append(row, "", "")
		}
		if shares {
			row = append(row, fmt.Sprintf("%.1f%%", 100*b.score/whole))
		}
		rows = append(rows, row)
	}
	return columns, rows
}

// sorted returns the values that are not missing, in order.
func sorted(values []float64) []float64 {
	return slices.DeleteFunc(slices.Sorted(slices.Values(values)), math.IsNaN)
}

func mean(values []float64) float64 { return table.Sum(values) / float64(len(values)) }

func quantile(sorted []float64, q float64) float64 {
	i, part := math.Modf(q * float64(len(sorted)-1))
	low := sorted[int(i)]
	high := sorted[min(int(i)+1, len(sorted)-1)]
	return low + part*(high-low)
}
