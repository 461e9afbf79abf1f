package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const askingAgent = `model: openai:test
subagents: [{name: billing, description: Refunds., system_prompt: You ask., ask_user: true}]
`

var (
	askHow = chatCall{"ask_user", `{"question":"How \u001b[2J?","choices":["Card","Voucher"],"choices_only":true}`}
	askWhy = chatCall{"ask_user", `{"question":"Why?"}`}
)

// askingProject has a subagent that makes the calls, and reports their results.
func askingProject(t *testing.T, calls ...chatCall) *project {
	p := newProject(t)
	p.write("agent.yaml", askingAgent)
	p.model(func(r chatRequest) chatReply {
		if strings.Contains(r.system(), "You ask.") {
			return callThenReport(calls...)(r)
		}
		return callThenReport(task("billing", "Refund."))(r)
	})
	return p
}

// questionIDs returns those of the questions that a command's JSON lists.
func questionIDs(o output) (ids []string) {
	type listing struct{ Questions []struct{ ID string } }
	for _, q := range decode[listing](o).Questions {
		ids = append(ids, q.ID)
	}
	return ids
}

func TestQuestionsWithoutATerminal(t *testing.T) {
	p := askingProject(t, askHow, askWhy)
	first := p.run(3, "run", "--thread", "t", "Go.").logs("agent › billing asks", `How \x1b[2J?`, "[2] Voucher", "2 questions waiting", "--answer")
	equal(t, "an escape in the log", strings.Contains(first.stderr, "\x1b"), false)
	ids := questionIDs(p.run(3, "resume", "t", "--json"))
	how, why := ids[0], ids[1]
	p.run(0, "threads").prints(`an answer to "Why?"`)
	p.run(0, "show", "t").prints("Question "+how, "--answer "+why+"=")
	p.run(0, "__complete", "resume", "t", "--answer", "").prints(how, why)

	p.run(2, "resume", "t", "--answer", why+"=Broken", "--answer", how+"=Cash").logs("not among the choices", "Voucher")
	p.run(2, "resume", "t", "--answer", why+"=").logs("cannot be empty")
	p.run(2, "resume", "t", "--approve", how).logs("use --answer")
	equal(t, "questions", questionIDs(p.run(0, "show", "t", "--json")), ids)

	p.run(3, "resume", "t", "--answer", why[:12]+"=a=b, c").logs("1 question waiting")
	p.run(0, "resume", "t", "--answer", how+"=Voucher").prints("Voucher | a=b, c")
	p.run(0, "show", "t").prints("billing asked: Why?", "a=b, c")
}

func TestTheFileGivesQuestionsADeadline(t *testing.T) {
	p := askingProject(t, askWhy)
	p.write("agent.yaml", strings.Replace(askingAgent, "ask_user: true", "ask_user: {expires: soon}", 1))
	p.run(2, "check").logs("agent.yaml:2", "expires must be a time")
	p.write("agent.yaml", strings.Replace(askingAgent, "ask_user: true", "ask_user: {expires: 2d}", 1))
	p.run(3, "run", "--thread", "t", "Go.").logs("It expires at", "The thread is due")
}

func TestOnlyTheOwnerAnswersAQuestionOnAServer(t *testing.T) {
	p := askingProject(t, askHow, askWhy, chatCall{"ls", `{"path":"/"}`})
	p.write("agent.yaml", askingAgent+"interrupt_on: {ls: {role: reviewer}}\n")
	p.write("tokens", "ana user "+anasToken+"\nrev reviewer "+reviewersToken+"\n")
	s := p.serve("--tokens", "tokens")
	s.token = anasToken
	contains(t, s.text("POST /threads/t/runs/wait", prompting("7")), `"key":"agent_question"`, `"text":"Why?"`, `"free_text":false`, `"enum":["Card","Voucher"]`)
	p.setenv("DEEPGRAPH_TOKEN", reviewersToken)
	ids := questionIDs(p.run(3, "resume", "t", "--server", s.url, "--json").logs("waits for the thread's owner"))
	answer := func(value string) string {
		return fmt.Sprintf(`{"assistant_id":"agent","command":{"resume":{%q:%s}}}`, ids[0], value)
	}

	s.token = reviewersToken
	s.request(http.StatusForbidden, "POST /threads/t/runs/wait", answer(`"Card"`))
	p.run(2, "resume", "t", "--server", s.url, "--answer", ids[0]+"=Card")
	s.token = anasToken
	for _, bad := range []string{`"Cash"`, `null`, `1`, `{"decisions":[{"type":"approve"}]}`} {
		s.request(http.StatusUnprocessableEntity, "POST /threads/t/runs/wait", answer(bad))
	}
	s.text("POST /threads/t/runs/wait", answer(`"Card"`))
	s.request(http.StatusConflict, "POST /threads/t/runs/wait", answer(`"Voucher"`))

	p.setenv("DEEPGRAPH_TOKEN", anasToken)
	p.run(3, "resume", "t", "--server", s.url, "--answer", ids[1]+"=Broken").logs("with 1 approval waiting")
	contains(t, s.text("GET /threads/t/decisions", ""), `"by":"ana"`, `"answer":"Card"`, `"answer":"Broken"`)
}

func TestAnAnswerWithoutAnIDCannotGoToTheNextQuestion(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent+"ask_user: true\n")
	p.model(func(chatRequest) chatReply { return use(askWhy) })
	s := p.serve()
	const yes = `{"assistant_id":"agent","command":{"resume":"yes"}}`
	s.text("POST /threads/t/runs/wait", prompting("7"))
	s.text("POST /threads/t/runs/wait", yes)
	s.request(http.StatusConflict, "POST /threads/t/runs/wait", yes)
}

func TestABackgroundTaskAsksOnItsOwnThread(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", askingAgent+"background: true\n")
	p.model(func(r chatRequest) chatReply {
		if strings.Contains(r.system(), "You ask.") {
			return callThenReport(askWhy)(r)
		}
		return backgroundBilling(r)
	})
	paused := p.run(3, "run", "--thread", "t", "7", "--json")
	task := decode[struct{ Thread string }](paused).Thread
	p.run(0, "resume", task, "--answer", questionIDs(paused)[0]+"=It broke").prints("It broke", "not from the user")
}
