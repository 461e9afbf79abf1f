package main

import (
	"strings"
	"testing"
)

func TestServePrunesAndDeletesFinishedThreads(t *testing.T) {
	p := newProject(t)
	p.write("agent.yaml", plainAgent)
	p.model(func(chatRequest) chatReply { return say("done") })
	s := p.serve("--prune-after", "1ms")
	s.text("POST /threads/t/runs/wait", prompting("first"))
	for strings.Count(s.text("POST /threads/t/history", "{}"), `"created_at"`) > 1 {
		continue
	}
	contains(t, s.text("GET /threads/t/state", ""), "first", "done")
	s.kill()

	s = p.serve("--delete-after", "1ms")
	for strings.TrimSpace(s.text("POST /threads/count", "{}")) != "0" {
		continue
	}
}
