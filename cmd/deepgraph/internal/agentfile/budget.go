package agentfile

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// maxCount is the largest count of calls or tokens that a float64 holds exactly.
const maxCount = 1 << 53

// plainNumber matches a number that may stand in quotes.
var plainNumber = regexp.MustCompile(`^\d+(\.\d+)?$`)

// budget reads the key of that name. The library takes a limit of 0 for none, so
// the file refuses one: whoever writes it means the opposite.
func (d *decoder) budget(e entry) graph.Budget {
	d.notBlank(e, "give it calls, tokens or cost")
	if !d.object(e, "calls", "tokens", "cost") {
		return graph.Budget{}
	}
	budget := graph.Budget{Calls: d.count(e.get("calls")), Tokens: d.count(e.get("tokens"))}
	limit := e.get("cost")
	cost, ok := d.amount(limit)
	if ok && cost == 0 {
		d.addf(limit.line, "cost must be more than 0: for no limit, leave the key out")
	}
	budget.Cost = cost
	return budget
}

// count reads a limit on calls or tokens, which is 0 if it is omitted.
func (d *decoder) count(e entry) int64 {
	n, ok := d.amount(e)
	if ok && (n < 1 || n > maxCount || n != math.Trunc(n)) {
		d.addf(e.line, "%s must be a whole number of at least 1: for no limit, leave the key out", e.key)
		return 0
	}
	return int64(n)
}

// amount reads a number that is not negative. Variables are not expanded in it.
func (d *decoder) amount(e entry) (float64, bool) {
	d.notBlank(e, "give it a number")
	if e.given() && e.kind == kindText && !plainNumber.MatchString(e.text) {
		d.addf(e.line, "%s must be a plain number such as 2000 or 2.5, with no unit or commas, not %.60q", e.key, e.text)
		return 0, false
	}
	n, ok := d.number(e)
	if n < 0 {
		d.addf(e.line, "%s cannot be negative", e.key)
		return 0, false
	}
	return n, ok
}

// prices reads the key of that name. The result is nil if it lists none.
func (d *decoder) prices(e entry) map[string]model.Price {
	members := d.members(e)
	if len(members) == 0 {
		return nil
	}
	prices := map[string]model.Price{}
	for _, member := range members {
		provider, name, _ := strings.Cut(member.key, ":")
		if provider == "" || name == "" {
			d.addf(member.line, `the model %.60q in prices must be written "provider:model", such as "openai:gpt-5.4"`, member.key)
		}
		prices[member.key] = d.price(member)
	}
	return prices
}

func (d *decoder) price(e entry) model.Price {
	var p model.Price
	if !d.object(e, "input", "output", "cache_read", "cache_write") {
		return p
	}
	d.require(e, "input", "output")
	p.Input, _ = d.amount(e.get("input"))
	p.Output, _ = d.amount(e.get("output"))
	p.CacheRead = d.cachePrice(e.get("cache_read"))
	p.CacheWrite = d.cachePrice(e.get("cache_write"))
	return p
}

// cachePrice reads cache_read or cache_write. In a [model.Price], 0 means the
// price of other input, so a file's 0 becomes a price too small to add anything.
func (d *decoder) cachePrice(e entry) float64 {
	price, ok := d.amount(e)
	if ok && price == 0 {
		return math.SmallestNonzeroFloat64
	}
	return price
}

// checkPriced reports a model that has no price. That is a mistake under a limit
// on cost, and otherwise worth a warning if other models have prices.
func (o *opener) checkPriced(m model.Model, line int) {
	name, prices := m.Info().String(), o.file.prices
	if _, ok := prices[name]; ok {
		return
	}
	advice := fmt.Sprintf("add %q: {input: ..., output: ...} to prices, with zeros for a free model", name)
	near := nearest(name, slices.Sorted(maps.Keys(prices)))
	if near != "" {
		advice += fmt.Sprintf("; it has %q", near)
	}
	switch {
	case o.file.budget.Cost > 0:
		o.addf(line, "the budget limits cost, but this model has no price: %s", advice)
	case prices != nil:
		o.agent.Unpriced = append(o.agent.Unpriced, fmt.Sprintf("the cost of %s is not counted: %s", name, advice))
	}
}
