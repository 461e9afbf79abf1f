package agentfile

import (
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

const priced = "prices:\n  test:m: {input: 2, output: 10}\n"

func TestBudgetAndPrices(t *testing.T) {
	config := open(t, head+"budget: {calls: 20, tokens: 3e9, cost: '0.5'}\n"+priced+
		"  test:d:8b: {input: 4, output: 8, cache_read: 0, cache_write: 5}\n", Run).Config
	equal(t, "the budget", config.Budget, graph.Budget{Calls: 20, Tokens: 3e9, Cost: 0.5})

	used := model.Usage{Input: 6e6, CacheRead: 2e6, CacheWrite: 3e6, Output: 1e6}
	equal(t, "the cost with no cache prices", config.Prices["test:m"].Cost(used), 6*2+10)
	equal(t, "the cost with free cache reads", config.Prices["test:d:8b"].Cost(used), 4+3*5+8)
}

func TestALimitOnCostNeedsEveryPrice(t *testing.T) {
	const subagent = "subagents: [{name: s, description: d, system_prompt: p, "
	for _, keys := range []string{
		"fallback_models: [test:other]",
		subagent + "model: test:other}]",
		subagent + "fallback_models: [test:m, test:other]}]",
	} {
		text := head + keys + "\n" + priced
		warnings := open(t, text, Check).Unpriced
		if len(warnings) != 1 || !strings.Contains(warnings[0], "test:other") {
			t.Errorf("%s: with no limit, the warnings are %q", keys, warnings)
		}
		for _, purpose := range []Purpose{Run, Check, Draw} {
			_, err := load(t, text+"budget: {cost: 1}").Open(t.Context(), Options{Purpose: purpose, Providers: providers})
			if err == nil || !strings.Contains(err.Error(), `agent.yaml:2: the budget limits cost, but this model has no price: add "test:other"`) {
				t.Errorf("%s: purpose %d gave %v", keys, purpose, err)
			}
		}
	}
}

func TestCheckDoesNotPriceAModelThatAVariableNames(t *testing.T) {
	a := open(t, "model: test:${DEEPGRAPH_TEST_UNSET}\nbudget: {cost: 1}\n"+priced, Check)
	equal(t, "missing", len(a.Missing), 1)
	equal(t, "the limit", a.Budget.Cost, 1)
}

func TestBudgetMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"budget:":                      "budget has no value",
		"budget: 5":                    "budget must be a mapping",
		"budget: {call: 5}":            `did you mean "calls"?`,
		"budget: {calls: 0}":           "calls must be a whole number of at least 1",
		"budget: {tokens: 1.5}":        "tokens must be a whole number",
		"budget: {tokens: 1e30}":       "tokens must be a whole number",
		"budget: {tokens: 2,000}":      `unknown key`,
		"budget:\n  tokens: 2,000":     "must be a plain number",
		"budget: {cost: 0}":            "cost must be more than 0",
		"budget: {cost: -1}":           "cost cannot be negative",
		"budget: {cost: $5}":           "must be a plain number",
		`budget: {cost: "${LIMIT}"}`:   "must be a plain number",
		"budget:\n  cost:":             "agent.yaml:3: cost has no value",
		"budget: {cost: 1}":            "agent.yaml:1: the budget limits cost",
		"prices: {m: {input: 1}}":      `must be written "provider:model"`,
		"prices: {test:m: 3}":          "must be a mapping",
		"prices: {test:m: {input: 1}}": `has no "output"`,

		"prices: {test:m: {input: 1, output: 1, cached: 1}}":                   `unknown key "cached"`,
		"budget: {cost: 1}\nprices: {Test:M: {input: 1, output: 1}}":           `it has "Test:M"`,
		"subagents: [{name: s, description: d, system_prompt: p, budget: {}}]": "belongs at the top",
	} {
		if got := refusal(t, head+text); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
