package agent_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/tool"
)

func TestConfigureChangesOnlyACopyAndRunsOnce(t *testing.T) {
	calls := 0
	ping := tool.New("ping", "Ping.", func(context.Context, struct{}) (string, error) { return "", nil })
	adds := agent.Middleware{Configure: func(c *agent.Config) error {
		calls++
		c.Middleware = append(c.Middleware, agent.Middleware{Tools: []tool.Tool{ping}})
		c.InterruptOn["ping"] = agent.Review{}
		return nil
	}}
	given := agent.Config{Model: modeltest.Script(), Middleware: []agent.Middleware{adds}, InterruptOn: agent.Gates{}}

	configured, err := given.Configured()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := agent.New(configured); err != nil {
		t.Fatal(err)
	}
	if calls != 1 || len(configured.InterruptOn) != 1 || len(given.InterruptOn) != 0 || given.Middleware[0].Configure == nil {
		t.Errorf("after %d calls, the given config is %+v and the copy %+v", calls, given, configured)
	}
}

func TestAnErrorOfConfigureFailsTheBuild(t *testing.T) {
	fails := agent.Middleware{Name: "picky", Configure: func(*agent.Config) error { return errors.New("no") }}
	_, err := agent.New(agent.Config{Model: modeltest.Script(), Middleware: []agent.Middleware{fails}})
	if err == nil || !strings.Contains(err.Error(), `middleware "picky": no`) {
		t.Errorf("got %v", err)
	}
}
