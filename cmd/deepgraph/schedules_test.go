package main

import (
	"net/http"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/internal/scheduletest"
)

func scheduled(name, prompt string) string {
	return "  " + name + ": {cron: 0 9 1 1 *, timezone: Asia/Tokyo, thread: " + name + ", prompt: " + prompt + "}\n"
}

func TestServeFollowsTheSchedulesOfTheFile(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent+"\nschedules:\n"+scheduled("digest", "old")+scheduled("tidy", "tidy"))
	asked := make(chan string, 16)
	p.model(func(r chatRequest) chatReply {
		asked <- r.prompt()
		return say("done")
	})
	p.run(0, "check").prints("digest (schedule, fired by serve)", "0 9 1 1 * in Asia/Tokyo, next at", "-01-01 09:00 JST")
	p.run(0, "run", "hello").logs("take effect through the serve command")
	equal(t, "prompt", receive(t, asked), "hello")

	s := p.serve("--db", "s.db")
	contains(t, s.stderr.String(), "Schedule digest: next at")
	s.text("POST /runs/crons", `{"assistant_id": "agent", "schedule": "@yearly", "enabled": false}`)
	s.request(http.StatusUnprocessableEntity, "DELETE /runs/crons/digest", "")
	s.request(http.StatusUnprocessableEntity, "PATCH /runs/crons/digest", `{"enabled": false}`)
	s.kill()

	db, err := bolt.Open(p.path("s.db"))
	must(t, err)
	scheduletest.Backdate(t, db, "digest", time.Now().AddDate(-3, 0, 0))
	scheduletest.Backdate(t, db, "tidy", time.Now().AddDate(-3, 0, 0))
	must(t, db.Close())
	p.write("agent.yaml", plainAgent+"\nschedules:\n"+scheduled("digest", "new"))
	s = p.serve("--db", "s.db")
	equal(t, "prompt", receive(t, asked), "new")
	contains(t, s.text("POST /runs/crons/count", "{}"), "2")
	s.request(http.StatusNotFound, "GET /threads/tidy", "")
	s.kill()

	p.write("agent.yaml", plainAgent)
	s = p.serve("--db", "s.db")
	contains(t, s.text("POST /runs/crons/count", "{}"), "1")
}
