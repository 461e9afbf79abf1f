//go:build unix

package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/postgres"
	"github.com/deepgraph-go/deepgraph/cluster"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/tool"
)

// This file is the program under test. The test binary becomes it when
// settingsVariable is set.

const settingsVariable = "DEEPGRAPH_TEST_CLUSTER_PROCESS"

func TestMain(m *testing.M) {
	encoded := os.Getenv(settingsVariable)
	if encoded == "" {
		m.Run()
		return
	}
	var s settings
	err := json.Unmarshal([]byte(encoded), &s)
	if err == nil {
		err = s.main()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// settings describe one process of a cluster.
type settings struct {
	Name                       string
	Postgres, Temporal, Ledger string

	Concurrency                  int
	Timeout, DrainTimeout, Sweep time.Duration

	// Submit makes it submit this prompt to the thread "t" instead of working,
	// and die as it is about to tell Temporal.
	Submit string

	// OnlySweep keeps it from working, and has it report each thread that it
	// revives to the ledger.
	OnlySweep bool

	// Office makes it run that agent in place of the shop.
	Office bool

	// Upgraded makes it of a later build, which has renamed the tool refund.
	Upgraded bool
}

func (s settings) main() error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends if the test is killed
		os.Exit(1)
	}()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	c, leave, err := s.join(ctx, newLogger(os.Stderr))
	if err != nil {
		return err
	}
	defer leave()
	if s.Submit != "" {
		_, err := c.Submit(ctx, queue.Request{Graph: "shop", ID: "r", Input: agent.Ask(s.Submit), Options: graph.Options{Thread: "t"}})
		return err
	}
	if s.OnlySweep {
		fmt.Fprintln(os.Stderr, "joined")
		<-ctx.Done()
		return nil
	}
	return c.Work(ctx)
}

// A node is a cluster and what it is made of.
type node struct {
	*cluster.Cluster
	db       *postgres.DB
	temporal client.Client
}

func (s settings) join(ctx context.Context, logger *slog.Logger) (n node, leave func(), err error) {
	n.db, err = postgres.Open(ctx, s.Postgres)
	if err != nil {
		return n, nil, err
	}
	g, err := s.shop(n.db)
	if err != nil {
		return n, nil, err
	}
	n.temporal, err = client.DialContext(ctx, client.Options{HostPort: s.Temporal, Identity: s.Name, Logger: log.NewStructuredLogger(logger)})
	if err != nil {
		return n, nil, err
	}
	if s.Submit != "" {
		n.temporal = doomed{n.temporal}
	}
	if s.OnlySweep {
		n.temporal = reported{n.temporal, s}
	}
	n.Cluster, err = cluster.New(ctx, cluster.Config{
		Graphs: map[string]*graph.Graph{"shop": g}, Temporal: n.temporal, Logger: logger,
		Concurrency: s.Concurrency, Timeout: s.Timeout, DrainTimeout: s.DrainTimeout, Sweep: s.Sweep,
	})
	return n, func() {
		_ = n.Shutdown(context.Background()) // which can only report its context
		n.temporal.Close()
		_ = n.db.Close()
	}, err
}

// doomed is a client that never gets a word to Temporal.
type doomed struct{ client.Client }

func (doomed) SignalWithStartWorkflow(context.Context, string, string, any, client.StartWorkflowOptions, any, ...any) (client.WorkflowRun, error) {
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

func (doomed) ExecuteWorkflow(context.Context, client.StartWorkflowOptions, any, ...any) (client.WorkflowRun, error) {
	return nil, errors.ErrUnsupported
}

// reported is a client that tells the ledger before it revives a thread.
type reported struct {
	client.Client
	by settings
}

func (r reported) ExecuteWorkflow(ctx context.Context, opts client.StartWorkflowOptions, workflow any, args ...any) (client.WorkflowRun, error) {
	if err := r.by.report(ctx, "revive"); err != nil {
		return nil, err
	}
	return r.Client.ExecuteWorkflow(ctx, opts, workflow, args...)
}

var (
	tenant        = graph.Context[string]()
	errOutOfStock = errors.New("out of stock")
)

type item struct {
	Name string `json:"name"`
}

// shop is an agent whose prompt lists what to do, in order:
//
//	fetch:a    call a tool
//	refund:a   call a tool that needs approval
//	whoami:a   call a tool that names the run's principal and tenant
//	nap:a      call a tool that sleeps first
//	offline:a  fetch, once the ledger has no outage
//	fail       fail with errOutOfStock
//	task:a,b   have subagents fetch a1 then a2, and b1 then b2, in parallel
//
// It answers with the results. The ledger hears of each call of a tool, as
// "fetch:a", and of the model, as "model:" with the prompt and the turn.
func (s settings) shop(saver checkpoint.Saver) (*graph.Graph, error) {
	if s.Office {
		return s.office(saver)
	}
	reporting := func(name string) tool.Tool {
		return tool.New(name, "Does something.", func(ctx context.Context, in item) (string, error) {
			return in.Name, s.report(ctx, name+":"+in.Name)
		})
	}
	whoami := tool.New("whoami", "Names the user.", func(ctx context.Context, _ item) (string, error) {
		name, err := tenant.From(ctx)
		return graph.TaskFrom(ctx).Principal() + "@" + name, err
	})
	nap := tool.New("nap", "Sleeps.", func(ctx context.Context, in item) (string, error) {
		if err := graph.Sleep(ctx, "nap", napTime); err != nil {
			return "", err
		}
		return in.Name, s.report(ctx, "nap:"+in.Name)
	})
	refund := reporting("refund")
	version := 1
	if s.Upgraded {
		refund.Name = "pay_back"
		refund.Formerly = []string{"refund"}
		version = 2
	}
	return deepagent.New(deepagent.Config{
		Version:      version,
		Model:        modeltest.Func(s.think),
		Tools:        []tool.Tool{reporting("fetch"), refund, whoami, nap},
		InterruptOn:  agent.Gate(refund.Name),
		SubAgents:    []deepagent.SubAgent{{Name: "clerk", Description: "Fetches.", SystemPrompt: "You fetch."}},
		Checkpointer: saver,
	})
}

func (s settings) think(ctx context.Context, req model.Request) (model.Message, error) {
	var prompt string
	var results []string
	turn := 0
	for _, m := range req.Messages {
		switch {
		case m.CallID != "":
			results = append(results, m.Text())
		case len(m.Calls()) > 0:
			turn++
		default: // a prompt, or the answer before one
			prompt, results, turn = m.Text(), nil, 0
		}
	}
	if err := s.report(ctx, fmt.Sprintf("model:%s#%d", prompt, turn)); err != nil {
		return model.Message{}, err
	}
	steps := strings.Fields(prompt)
	if turn == len(steps) {
		return model.Assistant(strings.Join(results, " ")), nil
	}
	var calls []model.Call
	name, list, _ := strings.Cut(steps[turn], ":")
	switch name {
	case "fail":
		return model.Message{}, errOutOfStock
	case "offline":
		name = "fetch"
		if err := s.report(ctx, "online"); err != nil {
			return model.Message{}, err
		}
	}
	for arg := range strings.SplitSeq(list, ",") {
		args := fmt.Sprintf(`{"name": %q}`, arg)
		if name == "task" {
			args = fmt.Sprintf(`{"subagent_type": "clerk", "description": "fetch:%[1]s1 fetch:%[1]s2"}`, arg)
		}
		calls = append(calls, modeltest.Call(name, args))
	}
	return model.Assistant("", calls...), nil
}

// report returns when the ledger lets it.
func (s settings) report(ctx context.Context, call string) error {
	if s.Ledger == "" {
		return nil
	}
	query := url.Values{"by": {s.Name}, "call": {call}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.Ledger+"?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = res.Body.Close() }()
	if res.StatusCode == http.StatusServiceUnavailable {
		return model.ErrUnavailable
	}
	return nil
}
