package compat

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/servicetest"
	"github.com/deepgraph-go/deepgraph/queue"
)

var write = flag.String("write", "", "write new fixtures with this name, such as v2; needs scripts/services, and pg_dump on PATH")

// TestFreshDatabase keeps the program that writes fixtures in working order.
func TestFreshDatabase(t *testing.T) {
	for _, s := range scenarios {
		db := new(checkpoint.Memory)
		s.fill(t, db)
		s.resume(t, db)
	}
}

func TestWriteFixtures(t *testing.T) {
	if *write == "" {
		t.Skip("see -write")
	}
	for suffix, s := range scenarios {
		t.Run(*write+suffix, func(t *testing.T) { writeFixtures(t, *write+suffix, s) })
	}
}

func writeFixtures(t *testing.T, name string, s scenario) {
	path := filepath.Join(t.TempDir(), "runs.db")
	file := must(bolt.Open(path))(t)
	s.fill(t, file)
	create(t, name+".bolt.txt.gz", []byte(contents(t, file, s)))
	if err := errors.Join(file.Close(), bolt.Compact(path)); err != nil {
		t.Fatal(err)
	}
	create(t, name+".bolt.gz", must(os.ReadFile(path))(t))

	url := servicetest.Database(t)
	server := must(postgres.Open(t.Context(), url))(t)
	defer func() { _ = server.Close() }()
	s.fill(t, server)
	create(t, name+".postgres.txt.gz", []byte(contents(t, server, s)))
	dump := must(exec.CommandContext(t.Context(), "pg_dump", "--inserts", "--no-owner", "--no-privileges", url).Output())(t)
	// Comments, psql's own commands, and settings that older servers lack.
	create(t, name+".postgres.gz", regexp.MustCompile(`(?m)^(--|\\|SET \w+_timeout ).*\n`).ReplaceAll(dump, nil))
}

func create(t *testing.T, name string, data []byte) {
	t.Helper()
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	must(z.Write(data))(t)
	file := must(os.OpenFile(filepath.Join("testdata", name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))(t)
	err := z.Close()
	must(packed.WriteTo(file))(t)
	if err := errors.Join(err, file.Close()); err != nil {
		t.Fatal(err)
	}
}

func on(thread string) graph.Options { return graph.Options{Thread: thread} }

func approveAll(snap *graph.Snapshot) graph.Input {
	var answers []graph.Answer
	for _, a := range agent.Approvals(snap) {
		answers = append(answers, a.Approve())
	}
	return graph.Resume(answers...)
}

func fill(t *testing.T, db checkpoint.RunSaver) {
	t.Helper()
	p, ctx := newProgram(t, db), t.Context()
	ask := func(thread, orders string) *graph.Snapshot {
		return must(p.agent.Invoke(ctx, agent.Ask(orders), graph.Options{Thread: thread, Metadata: map[string]string{"team": "ä"}}))(t)
	}

	ask("finished", "plan tidy up; clerk write héllo")
	ask("paused", "clerk pay a; clerk pay b; clerk write finished meanwhile")

	first := ask("forked", "one")
	ask("forked", "two")
	must(p.agent.Invoke(ctx, agent.Ask("twin pay c"), first.At()))(t)

	// Losing the claim inside the call leaves what a kill there would.
	paused := ask("in doubt", "clerk pay d")
	p.onPay = func(ctx context.Context) {
		_ = must(db.Claim(ctx, "in doubt", checkpoint.Token{Generation: 1}))(t).Release(ctx)
	}
	if _, err := p.agent.Invoke(ctx, approveAll(paused), on("in doubt")); !errors.Is(err, checkpoint.ErrFenced) {
		t.Fatal(err)
	}
	p.onPay = func(context.Context) {}

	for _, thread := range []string{"workflow", "pruned"} {
		must(p.workflow.Invoke(ctx, graph.With(prices.Of("old", 1), total.Of(100)), on(thread)))(t)
	}
	if err := (graph.Archive{Saver: db}).Prune(ctx, "pruned", 1); err != nil {
		t.Fatal(err)
	}

	q := newQueue(t, p.graphs(), nil)
	must(q.Submit(ctx, queue.Request{ID: "ended", Graph: "agent", Input: agent.Ask("pay e"), Options: on("queued"), Data: []byte(`{"by":"v1"}`)}))(t)
	paused = must(q.Wait(ctx, "queued", "ended"))(t)
	if err := q.Shutdown(ctx); err != nil {
		t.Fatal(err)
	}
	must(q.Submit(ctx, queue.Request{ID: "answer", Graph: "agent", Input: approveAll(paused), Options: on("queued")}))(t)
	must(q.Submit(ctx, queue.Request{ID: "next", Graph: "agent", Input: agent.Ask("thanks"), Options: on("queued")}))(t)
}
