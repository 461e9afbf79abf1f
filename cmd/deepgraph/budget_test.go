package main

import "testing"

func TestABudgetOnCostLastsAcrossCommands(t *testing.T) {
	// Each reply costs 10 × 0.01 + 2 × 0.2, which is 0.5.
	const file = plainAgent + shopProgram + "interrupt_on: {lookup: true}\nprices: {openai:test: {input: 10000, output: 200000}}\n"
	p := newProject(t)
	p.write("agent.yaml", file+"budget: {cost: 0.4}\n")
	p.shop()
	m := p.model(callThenReport(lookup(7)))
	p.run(0, "check").prints("Budget of each run: a cost of 0.4")

	paused := p.result(3, "run", "--thread", "t", "Is 7 paid?")
	p.run(1, "resume", "t", "--approve", paused.Approvals[0].ID).logs("may cost 0.4", "costing 0.5", "raise the budget in agent.yaml")
	equal(t, "model calls within the budget", len(m.requests()), 1)

	p.write("agent.yaml", file+"budget: {cost: 2}\n")
	p.run(0, "resume", "t").prints("order 7 is paid").logs("2 model calls to openai:test", "costing 1.00")
	p.run(0, "show", "t").prints("COST", "1.00")
	p.run(0, "show", "t", "--json").prints(`"cost":1,`)
}

func TestAnUnpricedFallbackIsRefusedUnderALimitOnCost(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent+"fallback_models: [openai:spare]\nbudget: {cost: 1}\nprices: {openai:test: {input: 1, output: 1}}\n")
	const problem = `agent.yaml:3: the budget limits cost, but this model has no price: add "openai:spare"`
	p.run(2, "check").logs(problem)
	m := p.model(echo)
	p.run(2, "run", "Hello").logs(problem)
	equal(t, "model calls", len(m.requests()), 0)
}

func TestCheckShowsFallbackModels(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent+"fallback_models: [openai:spare, openai:last]\n")
	p.run(0, "check").prints("fallbacks", "openai:spare, openai:last")
	p.run(0, "check", "--json").prints(`"model":"openai:test","fallback_models":["openai:spare","openai:last"]`)
}
