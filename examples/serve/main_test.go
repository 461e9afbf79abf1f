package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/store"
	"github.com/deepgraph-go/deepgraph/tool"
)

const anasTicket = "ticket-312"

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// A desk is one life of the program.
type desk struct {
	*queue.Queue
	t  *testing.T
	db *bolt.DB
}

// live opens the desk in a file, with a change to its agent, and closes it after use.
func live(t *testing.T, path string, change func(*deepagent.Config), use func(desk)) {
	db := must(bolt.Open(path))
	defer func() { check(db.Close()) }()
	config := support(db)
	change(&config)
	q := must(openDesk(t.Context(), config))
	defer func() { check(q.Shutdown(t.Context())) }()
	use(desk{q, t, db})
}

// beforeTheRefund returns a change that calls trouble before the model asks for the refund.
func beforeTheRefund(trouble func() error) func(*deepagent.Config) {
	return func(c *deepagent.Config) {
		c.Model = modeltest.Func(func(ctx context.Context, req model.Request) (model.Message, error) {
			if req.Messages[len(req.Messages)-1].Name == "payments" {
				if err := trouble(); err != nil {
					return model.Message{}, err
				}
			}
			return reply(ctx, req)
		})
	}
}

// approve answers over HTTP as the named person, and returns the status.
func (d desk) approve(name, approval string) int {
	tokens := map[string]server.Principal{}
	for _, person := range people {
		tokens["the-token-of-the-"+person.Name] = person
	}
	handler := must(server.New(d.Queue, server.Config{Tokens: tokens}))
	defer handler.Close()
	body := fmt.Sprintf(`{"assistant_id":"support","command":{"resume":{%q:{"decisions":[{"type":"approve"}]}}}}`, approval)
	req := httptest.NewRequestWithContext(d.t.Context(), http.MethodPost, "/threads/"+anasTicket+"/runs/wait", strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer the-token-of-the-"+name)
	req.Header.Set("Content-Type", "application/json")
	res := httptest.NewRecorder()
	handler.ServeHTTP(res, req)
	return res.Code
}

// times returns how often ana's conversation has a message with the given text.
func times(t *testing.T, db checkpoint.Saver, text string) (n int) {
	for _, m := range state.Messages.Get(must(graph.Archive{Saver: db}.State(t.Context(), graph.Options{Thread: anasTicket}))) {
		if m.Text() == text {
			n++
		}
	}
	return n
}

// killedFile names the variable that makes the test binary the process that is killed.
const killedFile = "SERVE_TEST_KILLED_FILE"

func TestOneRefundThroughAKillAnOutageADeployAndARestore(t *testing.T) {
	if path := os.Getenv(killedFile); path != "" {
		kill := func() error { return must(os.FindProcess(os.Getpid())).Kill() }
		live(t, path, beforeTheRefund(kill), func(desk) { <-t.Context().Done() })
	}
	dir := t.TempDir()
	file := func(name string) string { return filepath.Join(dir, name) }
	killed := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	killed.Env = append(os.Environ(), killedFile+"="+file("desk"))
	out, _ := killed.CombinedOutput() // Only its output tells a kill from a failure.
	equal(t, "the output of the killed process", string(out), "")

	var calls, refunds atomic.Int64
	outage := beforeTheRefund(func() error {
		if calls.Add(1) == 1 {
			return model.ErrUnavailable
		}
		return nil
	})
	var approval string
	live(t, file("desk"), outage, func(d desk) {
		approval = agent.Approvals(must(d.Wait(t.Context(), anasTicket, "opened")))[0].ID
		equal(t, "attempts", must(d.Run(t.Context(), anasTicket, "opened")).Attempt, 3)
		check(d.db.Backup(t.Context(), file("before")))
	})
	check(os.Remove(file("desk")))

	deploy := func(c *deepagent.Config) {
		billing := &c.SubAgents[0]
		billing.Name = "accounts"
		billing.Formerly = []string{"billing"}
		billing.Tools[1] = tool.New("refund", "Refund a payment.", func(context.Context, refund) (string, error) {
			return fmt.Sprint("Refund number ", refunds.Add(1)), nil
		})
	}
	live(t, file("before"), deploy, func(d desk) {
		equal(t, "another customer's approval", d.approve("bo", approval), http.StatusNotFound)
		equal(t, "the customer's own approval", d.approve("ana", approval), http.StatusForbidden)
		equal(t, "the reviewer's approval", d.approve("reviewer", approval), http.StatusOK)
		check(d.db.Backup(t.Context(), file("after")))
	})
	live(t, file("after"), deploy, func(d desk) {
		equal(t, "the same approval again", d.approve("reviewer", approval), http.StatusConflict)
		equal(t, "refunds", refunds.Load(), 1)
		equal(t, "reports and answers about it", times(t, d.db, "Refund number 1"), 2)
		equal(t, "messages sent in mid-run", times(t, d.db, noCalls), 1)
		equal(t, "the follow-up's wait", must(d.Run(t.Context(), anasTicket, "follow-up")).Waiting.Reason, queue.ForStart)
	})
}

func TestTheRefundExpiresAndTheFollowUpRemembers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, db, start := t.Context(), new(checkpoint.Memory), time.Now()
		q := must(openDesk(ctx, support(db)))
		defer func() { check(q.Shutdown(ctx)) }()
		email := agent.Approvals(must(q.Wait(ctx, "ticket-314", "opened")))[0]
		must(q.Submit(ctx, queue.Request{Graph: "support", Input: graph.Resume(email.Approve()), Options: graph.Options{Thread: "ticket-314"}}))

		snap := must(q.Wait(ctx, anasTicket, "follow-up"))
		equal(t, "the time of the follow-up", time.Since(start), 3*day)
		equal(t, "the follow-up", agent.Answer(snap), "Is all well now? Note: does not want phone calls.")
		decision := must(graph.Archive{Saver: db}.Decisions(ctx, anasTicket))[0]
		equal(t, "whether the refund expired", decision.Expired, true)
		equal(t, "its deadline", decision.Deadline.Sub(start), 2*day)
		notes := must(store.User[map[string]string]("memories").In(db).For("bo").Get(ctx, "/notes.md"))
		equal(t, "bo's notes", notes.Value["content"], "Note: parcels may go next door.")
	})
}

func TestItServesThePageToEachOfItsPeople(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	r, w := io.Pipe()
	go func() { w.CloseWithError(run(ctx, filepath.Join(t.TempDir(), "desk"), "0", w)) }()
	out := bufio.NewScanner(r)
	var printed string
	for !strings.Contains(printed, "http://") && out.Scan() {
		printed += out.Text() + "\n"
	}
	check(out.Err())
	equal(t, "whether it says that the model is scripted", strings.Contains(printed, "scripted"), true)

	for name, ticket := range map[string]string{"ana": anasTicket, "bo": "ticket-314"} {
		url := regexp.MustCompile(`http://\S+`).FindString(printed) + "page/threads"
		req := must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))
		req.Header.Set("Authorization", "Bearer "+regexp.MustCompile(name + ` is (\S+)`).FindStringSubmatch(printed)[1])
		res, err := http.DefaultClient.Do(req)
		check(err)
		body := must(io.ReadAll(res.Body))
		check(res.Body.Close())
		equal(t, "the tickets of "+name, strings.Join(regexp.MustCompile(`ticket-\d+`).FindAllString(string(body), -1), " "), ticket)
	}
	stop()
	if out.Scan() || out.Err() != nil {
		t.Errorf("it stopped with %q, error %v", out.Text(), out.Err())
	}
}
