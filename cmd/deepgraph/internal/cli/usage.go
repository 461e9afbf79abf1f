package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// describeUsage returns what a run spent, as part of a sentence.
func describeUsage(u threads.Usage) string {
	text := count(u.Calls, "model call")
	if len(u.Models) > 0 {
		text += " to " + display.Line(join(slices.Sorted(maps.Keys(u.Models))))
	}
	text += fmt.Sprintf(", %d tokens in, %d out", u.Input, u.Output)
	if u.Cost > 0 {
		text += ", costing " + money(u.Cost)
	}
	return text
}

// describeBudget lists the limits that a budget has.
func describeBudget(b graph.Budget) string {
	var limits []string
	if b.Calls > 0 {
		limits = append(limits, count(b.Calls, "model call"))
	}
	if b.Tokens > 0 {
		limits = append(limits, count(b.Tokens, "token"))
	}
	if b.Cost > 0 {
		limits = append(limits, "a cost of "+strconv.FormatFloat(b.Cost, 'f', -1, 64))
	}
	return cmp.Or(join(limits), "no limit")
}

// money writes a cost, which has the currency of the prices. One call may cost millionths.
func money(cost float64) string {
	if cost < 1 {
		return fmt.Sprintf("%.6f", cost)
	}
	return fmt.Sprintf("%.2f", cost)
}

// usageRows returns a table of accounts, or nil if there are none. Cost has a
// column only if some model has a price.
func usageRows(heading string, accounts map[string]threads.Account, total threads.Account) [][]string {
	if len(accounts) == 0 {
		return nil
	}
	rows := [][]string{{heading, "CALLS", "INPUT", "CACHED", "OUTPUT", "COST"}}
	add := func(name string, u threads.Account) {
		rows = append(rows, []string{name, fmt.Sprint(u.Calls), fmt.Sprint(u.Input), fmt.Sprint(u.CacheRead), fmt.Sprint(u.Output), money(u.Cost)})
	}
	for _, name := range slices.Sorted(maps.Keys(accounts)) {
		add(name, accounts[name])
	}
	add("(total)", total)
	if total.Cost == 0 {
		for i, row := range rows {
			rows[i] = row[:len(row)-1]
		}
	}
	return rows
}
