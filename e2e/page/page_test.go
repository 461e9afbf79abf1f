//go:build e2e

package page

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A command is what the browser's tests ask of their world.
type command struct {
	World string

	Token, Prefix string

	Thread, Graph, Text string
	Scripts             map[string][]reply

	Gate string
}

// TestPage gives the browser's tests a way to make and steer real servers.
// PAGE_TESTS picks tests by name, and PAGE_SHOTS is a folder for screenshots.
func TestPage(t *testing.T) {
	if _, err := os.Stat("node_modules"); err != nil {
		t.Fatal("playwright-core is not installed: run scripts/e2e")
	}
	var mu sync.Mutex
	worlds := map[string]*world{}
	control := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var c command
		var result []string
		err := json.NewDecoder(r.Body).Decode(&c)
		switch world := worlds[c.World]; {
		case err != nil:
		case r.URL.Path == "/new":
			if world, err = newWorld(t, c.Token, c.Prefix); err == nil {
				worlds[c.World], result = world, world.urls
			}
		case r.URL.Path == "/start":
			world.learn(c.Scripts)
			req := queue.Request{Graph: c.Graph, Input: agent.Ask(c.Text), Options: graph.Options{Thread: c.Thread}}
			_, err = world.queue.Submit(r.Context(), req)
		case r.URL.Path == "/learn":
			world.learn(c.Scripts)
		case r.URL.Path == "/release":
			close(world.gate(c.Gate))
		case r.URL.Path == "/restart":
			err = world.restart()
		case r.URL.Path == "/effects":
			result = world.effectsSoFar()
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(append([]string{}, result...))
	}))
	defer control.Close()

	node := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", "--test-name-pattern=.*"+os.Getenv("PAGE_TESTS"), "page.test.js")
	node.Env = append(os.Environ(), "PAGE_CONTROL="+control.URL)
	out, err := node.CombinedOutput()
	if t.Logf("\n%s", out); err != nil {
		t.Fatal(err)
	}
}
