package main

import (
	"regexp"
	"strings"
	"testing"
)

var shownTime = regexp.MustCompile(`by \S+ at \d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)

// transcripts returns what show prints of each subagent of the thread "t", without names and times.
func (p *project) transcripts(flags ...string) (all []string) {
	p.t.Helper()
	for _, s := range p.show(append([]string{"t"}, flags...)...).Subagents {
		out := p.run(0, append([]string{"show", "t", "--call", s.Call}, flags...)...)
		all = append(all, shownTime.ReplaceAllString(out.stdout, "by WHO at WHEN"))
	}
	return all
}

func TestShowDrawsCallsFromDecisions(t *testing.T) {
	p, _, pending := pausedRefunds(t, "1 2 3 4")
	p.run(3, "resume", "t", "--edit", pending[0].ID+`={"order":20}`, "--respond", pending[1].ID+"=paid in cash", "--reject", pending[2].ID+"=too \x1b[2Jold")
	shown := p.transcripts()
	contains(t, shown[0], "(done, edited)\n    │ {\"order\":20}\n    The model had asked for:\n    │ {\"order\":1}\n    Edited by WHO at WHEN.")
	contains(t, shown[1], "(answered by a reviewer, not run)", "Answered by WHO at WHEN.", "[a reviewer's response to refund")
	contains(t, shown[2], "(rejected, not run)", "Rejected by WHO at WHEN:\n    │ too \\x1b[2Jold")
	equal(t, "a rejection is called an error", strings.Contains(shown[2], "error"), false)
	contains(t, shown[3], "(waiting for an answer)")
	outer := p.run(0, "show", "t").stdout
	equal(t, "delegations done and waiting", []int{strings.Count(outer, "(done)"), strings.Count(outer, "(waiting for an answer)")}, []int{3, 1})
	equal(t, "through a server", p.transcripts("--server", p.serve().url), shown)
}

func TestShowKeepsAnEditThroughACrash(t *testing.T) {
	p, shop, pending := pausedRefunds(t, "7")
	shop.stall.Store(true)
	resume := p.start("resume", "t", "--edit", pending[0].ID+`={"order":20}`)
	receive(t, shop.stalled)
	resume.kill()
	const rest = ", edited; a start left no result, and may have taken effect)\n    │ {\"order\":20}"
	contains(t, p.transcripts()[0], "(no result"+rest, "Edited by WHO at WHEN.")

	again := p.result(3, "resume", "t").Approvals[0]
	contains(t, p.transcripts()[0], "(waiting for an answer"+rest)
	p.run(0, "resume", "t", "--respond", again.ID+"=it went through")
	contains(t, p.transcripts()[0], "(answered by a reviewer"+rest, "Edited by WHO at WHEN.\n    Answered by WHO at WHEN.")
}
