package main

import (
	"strings"
	"testing"
)

func TestARemoteSubagentsApprovalIsAnsweredHere(t *testing.T) {
	const token = "a-secret-of-the-server"
	far := newProject(t)
	far.write("agent.yaml", billingAgent+shopProgram)
	far.model(billing)
	shop := far.shop()
	far.setenv("DEEPGRAPH_TOKEN", token)
	s := far.serve()

	p := &project{t: t, dir: t.TempDir(), env: far.env[:1:1]}
	p.model(callThenReport(task("far", "7")))
	p.write("agents/reader.md", "---\ndescription: Reads.\ntools: Read, WebFetch\nmodel: sonnet\n---\nYou read.")
	p.write("agent.yaml", plainAgent+"subagents: [agents, {name: far, description: Refunds., url: '"+s.url+"', token_env: FAR_TOKEN}]")
	p.run(2, "run", "Refund it.").logs("FAR_TOKEN is not set")

	p.setenv("FAR_TOKEN", token)
	out := p.run(0, "check").prints(`far (remote subagent): the graph "agent" at 127.0.0.1:`, `"reader" goes without WebFetch`, `alias "sonnet"`)
	pending := p.result(3, "run", "--thread", "t", "Refund it.").Approvals
	equal(t, "refunds before the approval", shop.refunds(), nil)
	p.run(0, "resume", "t", "--approve", pending[0].ID).prints("refunded 7")
	equal(t, "refunds", shop.refunds(), []int{7})
	equal(t, "the token is shown or stored", strings.Contains(out.stdout+out.stderr+p.read("deepgraph.db"), token), false)
}
