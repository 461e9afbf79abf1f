//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/deepgraph-go/deepgraph/internal/servicetest"
)

// A fleet is a project whose commands join one cluster.
type fleet struct {
	*project
	flags []string
}

func newFleet(t *testing.T, agentFile string) fleet {
	f := fleet{newProject(t), []string{"--json", "--temporal", servicetest.Temporal(t), "--db", servicetest.Database(t)}}
	f.write("agent.yaml", agentFile)
	return f
}

func (f fleet) worker(flags ...string) *process {
	f.t.Helper()
	worker := f.start(append(append([]string{"worker"}, f.flags...), flags...)...)
	worker.stdout.await(f.t, `{"task_queue":"deepgraph-`)
	return worker
}

// server returns a function that sends a request, which must succeed.
func (f fleet) server() func(method, path, body string) string {
	f.t.Helper()
	server := f.start(append([]string{"serve", "--addr", "127.0.0.1:0"}, f.flags...)...)
	var at struct{ URL string }
	must(f.t, json.Unmarshal([]byte(server.stdout.await(f.t, "\n")), &at))
	return func(method, path, body string) string {
		f.t.Helper()
		req, err := http.NewRequestWithContext(f.t.Context(), method, at.URL+path, strings.NewReader(body))
		must(f.t, err)
		req.Header.Set("Content-Type", "application/json")
		res, err := http.DefaultClient.Do(req)
		must(f.t, err)
		reply, err := io.ReadAll(res.Body)
		must(f.t, err)
		must(f.t, res.Body.Close())
		if res.StatusCode != http.StatusOK {
			f.t.Fatalf("%s %s: %s: %s", method, path, res.Status, reply)
		}
		return string(reply)
	}
}

const (
	clusterThread = "/threads/3f2a1c9e-5b7d-4e08-9a61-0c4d2e8f7b13"
	clusterAsk    = `{"assistant_id": "agent", "if_not_exists": "create", "input": {"messages": [{"role": "user", "content": "Go"}]}}`
)

func runPath(t *testing.T, created string) string {
	var run struct {
		ID string `json:"run_id"`
	}
	must(t, json.Unmarshal([]byte(created), &run))
	return clusterThread + "/runs/" + run.ID
}

func TestApprovalThroughAnotherServer(t *testing.T) {
	f := newFleet(t, "model: openai:test\ninterrupt_on: {refund: true}\n"+shopProgram)
	shop := f.shop()
	f.model(callThenReport(refund(7)))
	first, second := f.server(), f.server()
	worker := f.worker()
	contains(t, first("POST", clusterThread+"/runs/wait", clusterAsk), "__interrupt__")
	contains(t, second("GET", clusterThread+"/state", ""), "refund")
	must(t, worker.Process.Signal(syscall.SIGTERM))
	worker.wait(0)

	// Servers execute nothing, so the answer waits for a worker.
	run := runPath(t, second("POST", clusterThread+"/runs", `{"assistant_id": "agent", "command": {"resume": {"decisions": [{"type": "approve"}]}}}`))
	contains(t, first("GET", run, ""), `"status":"pending"`)
	equal(t, "refunds", shop.refunds(), nil)
	f.worker()
	contains(t, first("GET", run+"/join", ""), "refunded 7")
	equal(t, "refunds", shop.refunds(), []int{7})
}

func TestSecondSignalEndsAWorkersDrain(t *testing.T) {
	f := newFleet(t, "model: openai:test\nworkspace: work\n")
	calls := make(chan struct{}, 1)
	calls <- struct{}{}
	stalled := make(chan struct{})
	f.model(func(r chatRequest) chatReply {
		select {
		case <-calls:
			close(stalled)
			<-r.ctx.Done()
		default:
		}
		return say("Gone")
	})
	server, worker := f.server(), f.worker("--drain", "1h", "--timeout", "30s")
	run := runPath(t, server("POST", clusterThread+"/runs", clusterAsk))
	receive(t, stalled)

	must(t, worker.Process.Signal(syscall.SIGTERM))
	worker.stderr.await(t, "Stopping once")
	must(t, worker.Process.Signal(syscall.SIGTERM))
	worker.wait(0).logs("must all share the workspace")
	f.worker()
	contains(t, server("GET", run+"/join", ""), "Gone")
}

func TestTemporalThatCannotBeUsed(t *testing.T) {
	f := newFleet(t, "model: openai:test\n")
	f.model(func(chatRequest) chatReply { return say("") })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, listener.Close()) }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close() // it is no Temporal
		}
	}()
	worker := append([]string{"worker"}, f.flags...)
	f.run(1, append(worker, "--temporal", listener.Addr().String())...).logs(fmt.Sprint("connecting to Temporal at ", listener.Addr()))

	f.setenv("TEMPORAL_NAMESPACE", "mistyped")
	f.run(1, worker...).logs("mistyped")
	f.setenv("TEMPORAL_TLS_CLIENT_CERT_PATH", "missing.pem")
	f.run(2, worker...).logs("TEMPORAL_ variables")
}

// None of these gets as far as connecting.
func TestTemporalFlagsAreCheckedFirst(t *testing.T) {
	p := newProject(t)
	for _, command := range []string{"worker", "serve"} {
		p.run(2, command, "--temporal", "127.0.0.1:7233").logs("deepgraph.db belongs to one process", "postgres://")
		for _, addr := range []string{"", "localhost", ":7233", "http://localhost", "http://localhost:7233"} {
			p.run(2, command, "--temporal", addr).logs("HOST:PORT")
		}
	}
	p.run(2, "worker").logs("needs --temporal")
	p.run(2, "serve", "--task-queue", "q").logs("needs --temporal")
	p.run(2, "worker", "--temporal", "127.0.0.1:7233", "--concurrency", "0").logs("at least 1")
	p.run(2, "worker", "--temporal", "127.0.0.1:7233", "--timeout", "5ms").logs("at least 1s")
	equal(t, "a database was created", p.exists("deepgraph.db"), false)
}

func TestStoppingServerLeavesRunsToTheWorkers(t *testing.T) {
	f := newFleet(t, "model: openai:test\n")
	f.model(func(chatRequest) chatReply { return say("") })
	server := f.start(append([]string{"serve", "--addr", "127.0.0.1:0"}, f.flags...)...)
	server.stdout.await(t, "\n")
	must(t, server.Process.Signal(syscall.SIGTERM))
	server.wait(0).logs("Runs go on in the workers")
}
