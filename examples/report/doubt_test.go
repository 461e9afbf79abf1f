package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

var errKilled = errors.New("killed")

// A doomed claim stores nothing once a file exists, as if the process had died
// just after writing it.
type doomed struct {
	checkpoint.Claim
	file string
}

func (d doomed) Write(ctx context.Context, b checkpoint.Batch) error {
	if _, err := os.Stat(d.file); err == nil {
		return errKilled
	}
	return d.Claim.Write(ctx, b)
}

type doomedSaver struct {
	checkpoint.Saver
	file string
}

func (d doomedSaver) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	claim, err := d.Saver.Claim(ctx, thread, token)
	return doomed{claim, d.file}, err
}

// approveAndDie leaves a run that has published and has no record of it.
func (d *desk) approveAndDie() {
	db, err := bolt.Open(filepath.Join(d.dir, defaultDB))
	if err != nil {
		d.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	team, err := newTeam(modeltest.Func(script), doomedSaver{db, filepath.Join(d.dir, "report.md")})
	if err != nil {
		d.Fatal(err)
	}
	snap, err := team.State(d.Context(), thread)
	if err == nil {
		_, err = team.Invoke(d.Context(), graph.Resume(agent.Approvals(snap)[0].Approve()), thread)
	}
	if !errors.Is(err, errKilled) {
		d.Fatal(err)
	}
}

func TestPublishingThatWasCutShort(t *testing.T) {
	for action, want := range map[string]string{"-approve": "Done.", "-reject": "may have written report.md"} {
		t.Run(action, func(t *testing.T) {
			d := newDesk(t)
			d.ok()
			d.approveAndDie()
			d.remove("report.md")

			has(t, d.fails("a run was cut short", "-approve"), "-continue")
			has(t, d.ok("-continue"), "may already be published", "-approve", "-reject")
			d.lacks("report.md")
			has(t, d.ok(action), want)
			if action == "-approve" {
				has(t, d.read("report.md"), "| revenue | 16,015.40 |")
			} else {
				d.lacks("report.md")
			}
		})
	}
}
