package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/deepgraph-go/deepgraph/examples/report/internal/table"
)

// How much a report shows.
const (
	maxBreakdowns = 3
	maxGroups     = 10
	maxPeriods    = 36
	maxOutliers   = 5
)

// Names of quantities whose total means something. Groups are compared by
// their mean for any other, such as an age or a temperature.
var (
	money = regexp.MustCompile(`(?i)revenue|sales|amount|total|cost|spen[dt]|profit|income|expense|budget`)
	tally = regexp.MustCompile(`\b(units|quantity|qty|count|sold|orders|visits|views|clicks|hours|votes|population)\b`)
	ratio = regexp.MustCompile(`\b(per|unit|rate|ratio|margin|average|avg|mean|median)\b`)
)

func addsUp(c *table.Column) bool {
	return (money.MatchString(c.Name) || tally.MatchString(c.Words())) && !ratio.MatchString(c.Words()) && c.Unit != "%"
}

// measureIn returns the number column that a brief quotes, or else the last.
func measureIn(brief string, data *table.Table) (c *table.Column) {
	for _, c = range data.Of(table.Number) {
		if strings.Contains(strings.ToLower(brief), strings.ToLower(strconv.Quote(c.Name))) {
			break
		}
	}
	return c
}

// dateColumn returns the first that holds more than one date, or nil.
func dateColumn(data *table.Table) *table.Column {
	for _, c := range data.Of(table.Date) {
		if days := sorted(c.Values); days[0] != days[len(days)-1] {
			return c
		}
	}
	return nil
}

// groupColumns names the columns that sort the rows into the fewest groups.
// One with a different value in each row will do if there is no other.
func groupColumns(data *table.Table) (names []string) {
	sizes := map[string]int{}
	rows := len(data.Lines)
	for _, c := range data.Of(table.Text) {
		sizes[c.Name] = len(byLabel(c, nil))
		if sizes[c.Name] > 1 {
			names = append(names, c.Name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(sizes[a]-sizes[b], cmp.Compare(a, b)) })
	for i, name := range names {
		if i == maxBreakdowns || i > 0 && sizes[name] == rows {
			return names[:i]
		}
	}
	return names
}

func overview(data *table.Table) section {
	s := section{Heading: "Overview"}
	others := map[table.Kind][]string{}
	for _, c := range data.Columns {
		if c.Kind != table.Number {
			others[c.Kind] = append(others[c.Kind], c.Name)
			continue
		}
		v := sorted(c.Values)
		s.Columns = []string{"Column", "Total", "Mean", "Median", "Lowest", "Highest"}
		s.Rows = append(s.Rows, []string{
			titled(c), c.Format(table.Sum(v)), c.FormatMean(mean(v)), c.FormatMean(quantile(v, 0.5)), c.Format(v[0]), c.Format(v[len(v)-1]),
		})
	}
	s.Text = fmt.Sprintf("The table has %s and %s.", plural(len(data.Lines), "row"), plural(len(data.Columns), "column"))
	for _, kind := range slices.Sorted(maps.Keys(others)) {
		s.Text += fmt.Sprintf(" Read as %s: %s.", kind, strings.Join(others[kind], ", "))
	}
	return s
}

// trend groups the rows by day, month or year, whichever suits their span.
// Here and below, a nil measure means that rows are only counted.
func trend(dates, measure *table.Column) section {
	days := sorted(dates.Values)
	first := table.Time(days[0])
	last := table.Time(days[len(days)-1])
	period := "day"
	layout := "2006-01-02"
	switch {
	case last.After(first.AddDate(3, 0, 0)) || !slices.ContainsFunc(days, func(v float64) bool { return table.Time(v).YearDay() > 1 }):
		period = "year"
		layout = "2006"
	case !last.Before(first.AddDate(0, 1, 0)):
		period = "month"
		layout = "2006-01"
	}
	groups := group(len(dates.Values), measure, func(row int) (key, label string) {
		if v := dates.Values[row]; !math.IsNaN(v) {
			label = table.Time(v).Format(layout)
		}
		return label, label
	})
	slices.SortFunc(groups, func(a, b bucket) int { return cmp.Compare(a.label, b.label) })
	s := section{Heading: "By " + period}
	dated := slices.DeleteFunc(slices.Clone(groups), func(b bucket) bool { return b.label == "" })
	s.Text = fmt.Sprintf("The dates run from %s to %s. %s", dated[0].label, dated[len(dated)-1].label, leader(dated, measure))
	if extra := len(groups) - maxPeriods; extra > 1 {
		groups = append([]bucket{merge(groups[:extra], measure)}, groups[extra:]...)
	}
	s.Columns, s.Rows = tabulate(dates.Name, groups, measure)
	return s
}

func breakdown(labels, measure *table.Column) section {
	groups := byLabel(labels, measure)
	slices.SortFunc(groups, func(a, b bucket) int {
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.label, b.label))
	})
	s := section{Heading: "By " + labels.Name, Text: leader(groups, measure)}
	if len(groups) > maxGroups+1 {
		groups = append(groups[:maxGroups], merge(groups[maxGroups:], measure))
	}
	s.Columns, s.Rows = tabulate(labels.Name, groups, measure)
	return s
}

// byLabel takes "North", "north" and "North." for one group.
func byLabel(labels, measure *table.Column) []bucket {
	return group(len(labels.Cells), measure, func(row int) (key, label string) {
		label = labels.Cells[row]
		return cmp.Or(strings.TrimSuffix(strings.ToLower(norm.NFKC.String(label)), "."), label), table.Clip(label)
	})
}

// unusualRows returns those over three interquartile ranges outside the middle
// half of the values, the furthest first.
func unusualRows(c *table.Column) (rows []int) {
	v := sorted(c.Values)
	low := quantile(v, 0.25)
	high := quantile(v, 0.75)
	if len(v) < 8 || low == high {
		return nil
	}
	distance := func(row int) float64 { return max(low-c.Values[row], c.Values[row]-high) }
	for row := range c.Values {
		if distance(row) > 3*(high-low) {
			rows = append(rows, row)
		}
	}
	slices.SortStableFunc(rows, func(a, b int) int { return cmp.Compare(distance(b), distance(a)) })
	return rows
}

func outliers(data *table.Table, c *table.Column) section {
	rows := unusualRows(c)
	v := sorted(c.Values)
	s := section{
		Heading: "Outliers",
		Text: fmt.Sprintf("The middle half of %s lies between %s and %s. Far outside that, and included above: %s.",
			c.Name, c.Format(quantile(v, 0.25)), c.Format(quantile(v, 0.75)), plural(len(rows), "row")),
		Columns: []string{"Line", titled(c)},
	}
	labels := groupColumns(data)
	s.Columns = append(s.Columns, labels...)
	for _, row := range rows[:min(len(rows), maxOutliers)] {
		cells := []string{strconv.Itoa(data.Lines[row]), c.Format(c.Values[row])}
		for _, name := range labels {
			cells = append(cells, table.Clip(data.Column(name).Cells[row]))
		}
		s.Rows = append(s.Rows, cells)
	}
	return s
}

// caveats says what the figures leave out, if anything.
func caveats(data *table.Table) []section {
	notes := slices.Clone(data.Notes)
	for _, c := range data.Columns {
		if c.Missing > 0 {
			notes = append(notes, fmt.Sprintf("Column %s has no value in %s.", c.Name, plural(c.Missing, "row")))
		}
	}
	if len(notes) == 0 {
		return nil
	}
	return []section{{Heading: "Notes", Text: strings.Join(notes, " ")}}
}

// titled returns a column's name with its unit.
func titled(c *table.Column) string {
	if c.Unit == "" {
		return c.Name
	}
	return c.Name + " (" + c.Unit + ")"
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return table.Count(n) + " " + noun
}
