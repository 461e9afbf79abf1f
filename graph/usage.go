package graph

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
)

// Usage counts model calls, their tokens and their cost.
type Usage struct {
	model.Usage
	Calls int64 `json:"calls,omitempty"`

	// Cost is in the currency of [Config.Prices]. A model with no price adds none.
	Cost float64 `json:"cost,omitempty"`
}

// Add returns the sum of u and v.
func (u Usage) Add(v Usage) Usage {
	return Usage{Usage: u.Usage.Add(v.Usage), Calls: u.Calls + v.Calls, Cost: u.Cost + v.Cost}
}

// Accounts is usage by name: that of the graph or agent that made the calls, or
// that of the model.
type Accounts map[string]Usage

// Total returns the sum of all accounts.
func (a Accounts) Total() Usage {
	var total Usage
	for _, name := range slices.Sorted(maps.Keys(a)) { // The order keeps a sum of costs the same each time.
		total = total.Add(a[name])
	}
	return total
}

// add adds to an account, and drops one that comes to nothing.
func (a *Accounts) add(name string, u Usage) {
	if *a == nil {
		*a = Accounts{}
	}
	sum := (*a)[name].Add(u)
	if sum == (Usage{}) {
		delete(*a, name)
	} else {
		(*a)[name] = sum
	}
}

func (a *Accounts) addAll(other Accounts) {
	for name, u := range other {
		a.add(name, u)
	}
}

// subtractAll undoes addAll.
func (a *Accounts) subtractAll(other Accounts) {
	for name, u := range other {
		tokens := model.Usage{Input: -u.Input, Output: -u.Output, CacheRead: -u.CacheRead, CacheWrite: -u.CacheWrite, Reasoning: -u.Reasoning}
		a.add(name, Usage{Usage: tokens, Calls: -u.Calls, Cost: -u.Cost})
	}
}

// A Budget limits what a run and all its children spend through
// [Task.Generate], from its input to its end, across pauses and restarts. A zero
// field has no limit. Tokens and cost are known only after a call, so calls
// under way can take the total past their limits.
type Budget struct {
	Tokens int64   `json:"tokens,omitempty"`
	Calls  int64   `json:"calls,omitempty"`
	Cost   float64 `json:"cost,omitempty"` // Cost needs [Config.Prices].
}

// or returns b, with the fields of fallback where it has none.
func (b Budget) or(fallback Budget) Budget {
	return Budget{Tokens: cmp.Or(b.Tokens, fallback.Tokens), Calls: cmp.Or(b.Calls, fallback.Calls), Cost: cmp.Or(b.Cost, fallback.Cost)}
}

func (b Budget) valid() bool { return b.Tokens >= 0 && b.Calls >= 0 && isAmount(b.Cost) }

// exceeded says which limit leaves no room for another call, or returns "".
func (b Budget) exceeded(used Usage) string {
	switch {
	case b.Calls > 0 && used.Calls >= b.Calls:
		return fmt.Sprintf("may make %d model calls", b.Calls)
	case b.Tokens > 0 && used.Total() >= b.Tokens:
		return fmt.Sprintf("may use %d tokens and has used %d", b.Tokens, used.Total())
	case b.Cost > 0 && used.Cost >= b.Cost:
		return fmt.Sprintf("may cost %.6g and has cost %.6g", b.Cost, used.Cost)
	}
	return ""
}

// isAmount reports whether x is finite and not negative.
func isAmount(x float64) bool { return x >= 0 && !math.IsInf(x, 1) }

func checkPrice(name string, p model.Price) error {
	switch {
	case !strings.Contains(name, ":"):
		return fmt.Errorf(`the price of %q must be listed under a name of the form "provider:model"`, name)
	case !isAmount(p.Input) || !isAmount(p.Output) || !isAmount(p.CacheRead) || !isAmount(p.CacheWrite):
		return fmt.Errorf("the price of %q must not be negative", name)
	}
	return nil
}

// modelNames returns the names of the models that may answer for m.
func modelNames(m model.Model) []string {
	if m == nil {
		return nil
	}
	var names []string
	for _, member := range model.Members(m) {
		names = append(names, member.Info().String())
	}
	return names
}

// unpriced returns those of the named models that have no price, sorted.
func unpriced(models []string, prices map[string]model.Price) []string {
	var missing []string
	for _, name := range models {
		if _, ok := prices[name]; !ok {
			missing = append(missing, name)
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}

// checkPriced returns the error of a budget on cost, if a model has no price.
func checkPriced(models []string, prices map[string]model.Price) error {
	missing := unpriced(models, prices)
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("the budget limits cost, but there is no price for %q: add one to the prices, which may be zero for a free model", missing)
}
