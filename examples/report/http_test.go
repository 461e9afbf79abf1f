package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
)

// calls is how many replies a whole run takes: four from the coordinator, two
// from the collector and three from the writer.
const calls = 9

// serve gives the desk a Chat Completions server that answers by the script,
// and returns its count of replies. Before may take a request over instead.
func serve(d *desk, before func(http.ResponseWriter, *http.Request, model.Request) (handled bool)) *atomic.Int32 {
	replies := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			Model    string
			Messages []struct{ Role, Content string }
		}
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil || body.Model != "org/test" || r.URL.Path != "/v1/chat/completions" {
			http.Error(w, fmt.Sprint("unexpected request: ", err), http.StatusBadRequest)
			return
		}
		req := model.Request{System: body.Messages[0].Content}
		for _, m := range body.Messages[1:] {
			req.Messages = append(req.Messages, model.Message{Role: model.Role(m.Role), Parts: []model.Part{model.Text(m.Content)}})
		}
		if before != nil && before(w, r, req) {
			return
		}
		reply, err := script(r.Context(), req)
		if err != nil {
			d.Error(err)
		}
		quote := func(s string) []byte { data, _ := json.Marshal(s); return data }
		n, choice := replies.Add(1), fmt.Sprintf(`"delta":{"content":%s},"finish_reason":"stop"`, quote(reply.Text()))
		for _, c := range reply.Calls() {
			choice = fmt.Sprintf(`"delta":{"tool_calls":[{"index":0,"id":"c%d","type":"function","function":{"name":%q,"arguments":%s}}]},"finish_reason":"tool_calls"`,
				n, c.Name, quote(c.Args))
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"choices\":[{\"index\":0,%s}]}\n\ndata: [DONE]\n\n", choice)
	}))
	d.Cleanup(server.Close)
	d.env = append(d.env, "OPENAI_BASE_URL="+server.URL+"/v1", "OPENAI_API_KEY=test")
	return replies
}

func (d *desk) wantFinished(replies *atomic.Int32) {
	d.Helper()
	has(d, d.read("report.md"), "| revenue | 16,015.40 |")
	if got := replies.Load(); got != calls {
		d.Errorf("the model replied %d times, want %d", got, calls)
	}
}

func TestRealModelIsRemembered(t *testing.T) {
	d := newDesk(t)
	replies := serve(d, nil)
	has(t, d.ok("-model", "openai:org/test"), "The model is openai:org/test", "coordinator → writer", "-approve")
	has(t, d.ok("-approve"), "The model is openai:org/test", "Done.")
	d.wantFinished(replies)
}

func TestOutage(t *testing.T) {
	d := newDesk(t)
	var down atomic.Bool
	replies := serve(d, func(w http.ResponseWriter, _ *http.Request, req model.Request) bool {
		if !down.Load() || !strings.HasPrefix(req.System, writerPrompt) {
			return false
		}
		http.Error(w, `{"error":{"message":"the key has expired"}}`, http.StatusUnauthorized)
		return true
	})
	down.Store(true)
	has(t, d.fails("the key has expired", "-model", "openai:org/test"), "-continue")
	d.fails("the key has expired", "-continue")
	d.fails("nothing waits for approval", "-approve")
	down.Store(false)
	d.ok("-continue")

	down.Store(true)
	has(t, d.fails("the key has expired", "-approve"), "writer wrote report.md")
	down.Store(false)
	has(t, d.ok("-continue"), "Done.")
	d.wantFinished(replies)
}

func TestKilledRunContinues(t *testing.T) {
	d := newDesk(t)
	var held atomic.Bool
	reached := make(chan struct{})
	replies := serve(d, func(_ http.ResponseWriter, r *http.Request, req model.Request) bool {
		if !strings.HasPrefix(req.System, collectorPrompt) || held.Swap(true) {
			return false
		}
		close(reached)
		<-r.Context().Done()
		return true
	})
	d.write("mine.csv", string(sample))
	cmd := d.command("-model", "openai:org/test", "mine.csv")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case <-reached:
	case err := <-exited:
		t.Fatalf("the run ended before the collector's turn: %v", err)
	}
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	if err := <-exited; err == nil {
		t.Fatal("the run was not killed")
	}

	d.write("mine.csv", pets) // before any tool has read it
	has(t, d.fails("is not finished"), "-continue", "-discard")
	d.ok("-continue")
	d.ok("-approve")
	d.wantFinished(replies)
}
