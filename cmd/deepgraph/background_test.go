package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

const backgroundAgent = billingAgent + "background: [billing]\n"

// backgroundBilling is billing, with the refunds in the background. The agent answers
// with the reports that it has had.
func backgroundBilling(r chatRequest) chatReply {
	prompts := r.said("user")
	switch {
	case strings.Contains(r.system(), "You refund."):
		return billing(r)
	case len(prompts) > 1:
		return say(strings.Join(prompts[1:], "\n"))
	case len(r.results()) > 0:
		return say("I have started them.")
	}
	var calls []chatCall
	for word := range strings.FieldsSeq(r.prompt()) {
		calls = append(calls, chatCall{"start_async_task", fmt.Sprintf(`{"subagent_type":"billing","description":%q}`, word)})
	}
	return use(calls...)
}

func backgroundProject(t *testing.T) (*project, *fakeShop) {
	p := newProject(t)
	p.write("agent.yaml", backgroundAgent+shopProgram)
	p.model(backgroundBilling)
	return p, p.shop()
}

func TestRunAndResumeSeeBackgroundTasksThrough(t *testing.T) {
	p, shop := backgroundProject(t)
	first := p.result(3, "run", "--thread", "t", "1 2")
	equal(t, "the agent that asks", first.Approvals[0].Agent, "billing")
	p.run(0, "show", first.Thread).prints("background task of thread t, for the subagent billing", "refund")
	p.run(0, "threads", "--status", "paused").prints(first.Thread, "task of t")
	p.run(0, "check", "--db", "deepgraph.db").prints("start_async_task")

	second := p.result(3, "resume", first.Thread, "--approve", first.Approvals[0].ID)
	equal(t, "refunds", len(shop.refunds()), 1)
	last := p.result(0, "resume", second.Thread, "--approve", second.Approvals[0].ID)
	equal(t, "thread", last.Thread, "t")
	contains(t, last.Answer, "refunded 1", "refunded 2", "not from the user")
	equal(t, "refunds", len(shop.refunds()), 2)
}

func TestPruneDeletesAThreadAndItsTasksTogether(t *testing.T) {
	p, _ := backgroundProject(t)
	paused := p.result(3, "run", "--thread", "t", "1")
	p.run(2, "prune", "--delete", "t").logs("unfinished background task " + paused.Thread)
	p.run(0, "prune", "--delete", "--all").prints("Deleted 0 threads")
	p.result(0, "resume", paused.Thread, "--approve", paused.Approvals[0].ID)

	abandoned := p.result(3, "run", "--thread", "u", "2")
	p.run(0, "prune", "--delete", "--all").prints("Deleted 1 thread.")
	p.run(2, "show", paused.Thread)
	p.run(0, "show", abandoned.Thread)
	p.run(0, "prune", "--delete", "--abandon", "u")
	p.run(2, "show", abandoned.Thread)
}

func TestPruneSparesATaskWhoseReportIsUnread(t *testing.T) {
	p, _ := backgroundProject(t)
	task := p.result(3, "run", "--thread", "t", "1")
	p.result(0, "resume", task.Thread, "--approve", task.Approvals[0].ID)
	report := checkpoint.Message{Key: inbox.ReportPrefix + task.Thread + "/run", To: inbox.Steering}
	another := checkpoint.Message{Key: inbox.ReportPrefix + "another/run", To: inbox.Steering}
	p.amend("deepgraph.db", "t", posting(report, another))
	p.run(2, "prune", "--delete", task.Thread).logs(`a report that thread "t" is yet to read`, "--abandon")

	p.amend("deepgraph.db", "t", checkpoint.Amendment{Batch: checkpoint.Batch{Drop: []string{report.Key}}})
	p.run(0, "prune", "--delete", task.Thread)
}

func TestCopyBringsTheTasksOfANamedThread(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, there string) {
		p, shop := backgroundProject(t)
		task := p.result(3, "run", "--thread", "t", "1")
		p.result(3, "run", "--thread", "u", "2")
		p.run(2, "copy", "--to", there, task.Thread).logs(`background task of thread "t"`)
		equal(t, "report", p.copy(0, "deepgraph.db", there, "t"), copyReport{Copied: []string{"t", task.Thread}})
		equal(t, "the second report", p.copy(0, "deepgraph.db", there, task.Thread, "t"), copyReport{Present: []string{"t", task.Thread}})
		p.run(0, "prune", "--delete", "--abandon", "t")

		last := p.result(0, "resume", "--db", there, task.Thread, "--approve", task.Approvals[0].ID)
		contains(t, last.Answer, "refunded 1")
		equal(t, "refunds", shop.refunds(), []int{1})
	})
}

func TestCopySkipsATaskWithItsParent(t *testing.T) {
	p, _ := backgroundProject(t)
	task := p.result(3, "run", "--thread", "t", "1")
	p.amend("other.db", "t", queued...)
	p.run(1, "copy", "--to", "other.db").logs(`background task of thread "t"`).prints("Copied 0 threads")
	p.run(2, "show", "--db", "other.db", task.Thread)
}

func TestAServedTaskIsAnsweredAndDeletedThroughItsParentsAssistant(t *testing.T) {
	p, shop := backgroundProject(t)
	task := p.result(3, "run", "--thread", "t", "7").Thread
	s := p.serve()
	equal(t, "assistants", strings.Count(s.text("POST /assistants/search", "{}"), `"assistant_id"`), 1)
	s.request(http.StatusNotFound, "GET /assistants/agent%2Fbilling", "")
	contains(t, s.text("POST /threads/search", `{"status":"interrupted","metadata":{"parent_thread_id":"t"}}`), task, "refund", `"subagent":"billing"`)

	const approve = `{"assistant_id":"agent","command":{"resume":{"decisions":[{"type":"approve"}]}}}`
	contains(t, s.text("POST /threads/"+task+"/runs/wait", approve), "refunded 7")
	equal(t, "refunds", shop.refunds(), []int{7})
	s.request(http.StatusNoContent, "DELETE /threads/t", "")
	s.request(http.StatusNotFound, "GET /threads/"+task, "")
	s.request(http.StatusNotFound, "GET /threads/t", "")
}

func TestThePageNamesATasksParentAndAnswersIt(t *testing.T) {
	p, shop := backgroundProject(t)
	paused := p.result(3, "run", "--thread", "t", "7")
	s := p.serve()
	contains(t, s.text("POST /page/summaries", fmt.Sprintf(`{"threads":[%q]}`, paused.Thread)), `"parent":"t"`, `"graph":"agent/billing"`, paused.Approvals[0].ID)
	s.text("POST /page/answer", fmt.Sprintf(`{"thread":%q,"interrupt":%q,"run":"r","decision":"approve"}`, paused.Thread, paused.Approvals[0].ID))
	contains(t, s.text("GET /threads/"+paused.Thread+"/runs/r/join", ""), "refunded 7")
	equal(t, "refunds", shop.refunds(), []int{7})
}

func TestAMisspeltBackgroundSubagentIsRefusedWithItsLine(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", "model: openai:test\nbackground: [general-purpos]\n")
	p.run(2, "check").logs("agent.yaml:2", `"general-purpos" in background is no subagent`)
}

func TestPruneLeavesWordForTheParentOfAnAbandonedTask(t *testing.T) {
	p, _ := backgroundProject(t)
	task := p.result(3, "run", "--thread", "t", "1")
	p.run(0, "prune", "--delete", "--abandon", task.Thread)
	p.run(2, "show", task.Thread)
	p.run(2, "prune", "--delete", "t").logs("yet to be read")
	contains(t, p.result(0, "run", "--thread", "t", "Any news?").Answer, "its thread was deleted")
}
