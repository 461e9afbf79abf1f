package main

import (
	"net/http"
	"strings"
	"testing"
)

const (
	anasToken      = "token-of-ana-0123456789"
	reviewersToken = "token-of-rev-0123456789"
)

func TestServeGivesEachTokenItsRole(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", strings.Replace(billingAgent, "refund: true", "refund: {role: reviewer}", 1)+shopProgram)
	p.write("tokens", "\ufeff# name role token\r\n\r\nana\tuser\t"+anasToken+"\r\n  rev  Reviewer "+reviewersToken+"  # at night\r\n")
	p.setenv("DEEPGRAPH_TOKEN", "single")
	p.model(billing)
	shop := p.shop()
	p.run(0, "check").prints("decided by the role reviewer")
	s := p.serve("--tokens", "tokens")
	const approve = `{"assistant_id":"agent","command":{"resume":{"decisions":[{"type":"approve"}]}}}`
	s.request(http.StatusUnauthorized, "GET /threads/t", "")

	s.token = anasToken
	s.text("POST /threads/t/runs/wait", prompting("7"))
	s.request(http.StatusForbidden, "POST /threads/t/runs/wait", approve)
	for token, mayDecide := range map[string]bool{anasToken: false, reviewersToken: true} {
		p.setenv("DEEPGRAPH_TOKEN", token)
		resumed := p.run(3, "resume", "t", "--server", s.url)
		shown := p.run(0, "show", "t", "--server", s.url)
		for _, text := range []string{resumed.stderr, shown.stdout} {
			contains(t, text, "It needs the role reviewer.")
			equal(t, "advice to approve", strings.Contains(text, "--approve"), mayDecide)
			equal(t, "advice to wait", strings.Contains(text, "waits for someone with the role reviewer"), !mayDecide)
		}
	}
	s.token = reviewersToken
	s.text("POST /threads/t/runs/wait", approve)
	contains(t, s.text("GET /threads/t/decisions", ""), `"by":"rev"`)
	equal(t, "refunds", shop.refunds(), []int{7})

	s.token = "single"
	s.request(http.StatusNoContent, "DELETE /principals/ana", "")
	s.request(http.StatusNotFound, "GET /threads/t", "")
	equal(t, "a token in the log", strings.Contains(s.stderr.String(), "token-of"), false)
}

func TestABadTokensFileIsRefusedWithoutShowingAToken(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	const first = "ana user " + anasToken + "\n"
	for text, want := range map[string]string{
		"# no one yet\n":                              "has no tokens",
		first + "rev " + reviewersToken:               "tokens:2: a line is",
		first + "rev " + reviewersToken + " reviewer": "tokens:2: the role",
		first + reviewersToken + " reviewer rev":      "tokens:2: the token must be at least 16",
		first + "bo user " + anasToken:                "tokens:2: line 1 has the same token",
		`ana user "` + anasToken + `"`:                "without quotes",
		"ren\xe9 user " + anasToken:                   "saved as UTF-8",
	} {
		p.write("tokens", text)
		out := p.run(2, "serve", "--addr", "127.0.0.1:0", "--tokens", "tokens").logs(want)
		equal(t, "a token in the message", strings.Contains(out.stderr, "token-of"), false)
	}
	p.run(2, "serve", "--addr", "127.0.0.1:0", "--tokens", "").logs("needs the name of a file")
}
