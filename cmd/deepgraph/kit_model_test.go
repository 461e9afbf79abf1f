package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
)

// A chatRequest is what a Chat Completions server is sent.
type chatRequest struct {
	Model       string
	MaxTokens   int `json:"max_tokens"`
	Temperature *float64
	Messages    []struct{ Role, Content string }
	Tools       []struct{ Function struct{ Name string } }

	ctx    context.Context // ends when the client goes away
	header http.Header
}

// said returns the text of each message with the role.
func (r chatRequest) said(role string) (texts []string) {
	for _, m := range r.Messages {
		if m.Role == role {
			texts = append(texts, m.Content)
		}
	}
	return texts
}

func (r chatRequest) system() string { return strings.Join(r.said("system"), "\n") }

// prompt returns the last user message.
func (r chatRequest) prompt() string { return r.said("user")[len(r.said("user"))-1] }

// results returns the tool results that the conversation ends with.
func (r chatRequest) results() (texts []string) {
	for i := len(r.Messages) - 1; r.Messages[i].Role == "tool"; i-- {
		texts = slices.Insert(texts, 0, r.Messages[i].Content)
	}
	return texts
}

func (r chatRequest) toolNames() (names []string) {
	for _, t := range r.Tools {
		names = append(names, t.Function.Name)
	}
	return names
}

// A chatReply is a model's turn, or with a status an HTTP error.
type chatReply struct {
	text   string
	calls  []chatCall
	status int
	cutOff bool            // by the output limit
	linger <-chan struct{} // holds back the end of the stream
}

type chatCall struct{ name, args string }

func say(text string) chatReply { return chatReply{text: text} }

func use(calls ...chatCall) chatReply { return chatReply{calls: calls} }

func task(subagent, description string) chatCall {
	return chatCall{"task", fmt.Sprintf(`{"subagent_type":%q,"description":%q}`, subagent, description)}
}

// callThenReport plays a model that makes the calls, and answers with their results.
func callThenReport(calls ...chatCall) func(chatRequest) chatReply {
	return func(r chatRequest) chatReply {
		if results := r.results(); results != nil {
			return say(strings.Join(results, " | "))
		}
		return use(calls...)
	}
}

// A fakeModel is a Chat Completions server. Each reply costs 10 tokens in and 2 out.
type fakeModel struct {
	url  string
	play func(chatRequest) chatReply

	mu   sync.Mutex
	seen []chatRequest
}

// model starts the server that the project's "openai:" models reach.
func (p *project) model(play func(chatRequest) chatReply) *fakeModel {
	m := &fakeModel{play: play}
	server := httptest.NewServer(m)
	p.t.Cleanup(server.Close)
	m.url = server.URL
	p.setenv("OPENAI_BASE_URL", m.url)
	return m
}

func (m *fakeModel) requests() []chatRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.seen)
}

func (m *fakeModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	req := chatRequest{ctx: r.Context(), header: r.Header}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	m.mu.Lock()
	m.seen = append(m.seen, req)
	turn := len(m.seen)
	m.mu.Unlock()

	type object = map[string]any
	reply := m.play(req)
	if reply.status != 0 {
		w.WriteHeader(reply.status)
		_ = json.NewEncoder(w).Encode(object{"error": object{"message": reply.text}})
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(choice, usage object) {
		data, _ := json.Marshal(object{"choices": []object{choice}, "usage": usage})
		fmt.Fprintf(w, "data: %s\n\n", data)
		w.(http.Flusher).Flush()
	}
	for word := range strings.SplitAfterSeq(reply.text, " ") {
		send(object{"delta": object{"content": word}}, nil)
	}
	for i, c := range reply.calls {
		call := object{"index": i, "id": fmt.Sprintf("call_%d_%d", turn, i), "function": object{"name": c.name, "arguments": c.args}}
		send(object{"delta": object{"tool_calls": []object{call}}}, nil)
	}
	if reply.linger != nil {
		select {
		case <-reply.linger:
		case <-req.ctx.Done():
		}
	}
	finish := "stop"
	if reply.cutOff {
		finish = "length"
	}
	send(object{"finish_reason": finish}, object{"prompt_tokens": 10, "completion_tokens": 2})
	fmt.Fprint(w, "data: [DONE]\n\n")
}
