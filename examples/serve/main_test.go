package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
)

func TestEachTicketWaitsAndThenFinishes(t *testing.T) {
	support, err := newSupport(new(checkpoint.Memory))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"Refunded 48.50 on order 7041.", "/help/returns.md", "Sent the email"} {
		at := graph.Options{Thread: tickets[i].thread}
		snap, err := support.Invoke(t.Context(), agent.Ask(tickets[i].text), at)
		waiting := agent.Approvals(snap)
		if err != nil || len(waiting) != 1 {
			t.Fatalf("%s: %d approvals, error %v", at.Thread, len(waiting), err)
		}
		snap, err = support.Invoke(t.Context(), graph.Resume(waiting[0].Approve()), at)
		if err != nil {
			t.Fatal(err)
		}
		if got := agent.Answer(snap); !strings.Contains(got, want) || strings.Contains(got, "Error") {
			t.Errorf("%s: the answer is %q, want %q in it", at.Thread, got, want)
		}
	}
}

func TestItServesThePage(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	r, w := io.Pipe()
	go func() { w.CloseWithError(run(ctx, "0", w)) }()
	out := bufio.NewScanner(r)
	out.Scan()
	if !strings.Contains(out.Text(), "scripted") {
		t.Errorf("the first line is %q", out.Text())
	}
	out.Scan()
	resp, err := http.Get(regexp.MustCompile(`http://\S+`).FindString(out.Text()) + "page/threads?list=recent")
	if err != nil {
		t.Fatal(err, out.Err())
	}
	body, _ := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	if n := strings.Count(string(body), "ticket-"); n != len(tickets) {
		t.Errorf("the page lists %d tickets: %s", n, body)
	}
	stop()
	if out.Scan() || out.Err() != nil {
		t.Errorf("it stopped with %q, error %v", out.Text(), out.Err())
	}
}
