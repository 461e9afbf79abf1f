package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// This file has the commands of the thread protocol. Each becomes a request for a run.

// A commandReply has either a result and its meta, or an error and its message.
type commandReply struct {
	Type    string            `json:"type"`
	ID      json.RawMessage   `json:"id"`
	Result  map[string]string `json:"result,omitempty"`
	Meta    map[string]uint64 `json:"meta,omitempty"`
	Error   string            `json:"error,omitempty"`
	Message string            `json:"message,omitempty"`
}

var errUnknownCommand = web.Invalid("this server has the commands run.start and input.respond, and the rest as routes")

func (s *server) obey(w http.ResponseWriter, r *http.Request) error {
	var command struct {
		ID     json.RawMessage `json:"id"`
		Method string          `json:"method"`
		Params wire.Object     `json:"params"`
	}
	if err := web.ReadJSON(w, r, &command); err != nil {
		return err
	}
	ctx, thread := r.Context(), r.PathValue("thread")
	var run queue.Run
	seq, err := s.lastSeq(ctx, thread)
	switch {
	case err != nil:
	case command.Method == "run.start":
		run, err = s.startRun(ctx, thread, snakeKeys(command.Params))
	case command.Method == "input.respond":
		run, err = s.respond(ctx, thread, snakeKeys(command.Params))
	default:
		err = errUnknownCommand
	}
	if err == nil {
		return web.WriteJSON(w, commandReply{
			Type: "success", ID: command.ID, Result: map[string]string{"run_id": run.ID}, Meta: map[string]uint64{"applied_through_seq": seq},
		})
	}
	code := codeOf(err)
	if code == "" {
		return err // It is no fault of the command, and its status says whether to try again.
	}
	return web.WriteJSON(w, commandReply{Type: "error", ID: command.ID, Error: code, Message: err.Error()})
}

// codeOf returns the protocol's code for a refusal, or "" for any other error.
func codeOf(err error) string {
	if errors.Is(err, errUnknownCommand) {
		return "unknown_command"
	}
	if errors.Is(err, threads.ErrStale) {
		return "no_such_interrupt"
	}
	switch web.StatusOf(err) {
	case http.StatusForbidden:
		return "permission_denied"
	case http.StatusNotFound, http.StatusConflict, http.StatusUnprocessableEntity:
		return "invalid_argument"
	}
	return ""
}

// lastSeq returns a seq that is above those of the runs which have ended, and below all others.
func (s *server) lastSeq(ctx context.Context, thread string) (uint64, error) {
	t, err := s.threads.Get(ctx, thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	if run, busy := t.Current(); busy && run.Attempt > 0 {
		return seqOf(run.After, 0), nil
	}
	return seqOf(t.Head.Seq, 0), nil
}

func (s *server) startRun(ctx context.Context, thread string, params json.RawMessage) (queue.Run, error) {
	var req wire.RunRequest
	if err := web.Decode("params", params, &req); err != nil {
		return queue.Run{}, err
	}
	req.IfNotExists = "create" // The client makes up the thread's id.
	return s.start(ctx, thread, &req)
}

// A response answers one interrupt. Its id is enough to find that, so its namespace is not read.
type response struct {
	ID    string          `json:"interrupt_id"`
	Value json.RawMessage `json:"response"`
}

func (s *server) respond(ctx context.Context, thread string, params json.RawMessage) (queue.Run, error) {
	var p struct {
		response
		Responses []response      `json:"responses"`
		Update    json.RawMessage `json:"update"`
		Goto      json.RawMessage `json:"goto"`
		Config    wire.Config     `json:"config"`
		Metadata  wire.Object     `json:"metadata"`
	}
	if err := web.Decode("params", params, &p); err != nil {
		return queue.Run{}, err
	}
	if p.ID != "" || len(p.Responses) == 0 {
		p.Responses = append(p.Responses, p.response)
	}
	resume, err := resumeOf(p.Responses)
	if err != nil {
		return queue.Run{}, err
	}
	assistant, err := s.threadAssistant(ctx, thread)
	if err != nil {
		return queue.Run{}, err
	}
	command := &wire.Command{Resume: resume, Update: p.Update, Goto: p.Goto}
	return s.start(ctx, thread, &wire.RunRequest{AssistantID: assistant, Command: command, Config: p.Config, Metadata: p.Metadata})
}

// resumeOf returns responses as answers by id.
func resumeOf(responses []response) (json.RawMessage, error) {
	byID := wire.Object{}
	for _, r := range responses {
		if !interruptID.MatchString(r.ID) { // It would pass for an answer that names none.
			return nil, web.Refuse(http.StatusConflict, "%w: %.64q is not the id of an interrupt", threads.ErrStale, r.ID)
		}
		if _, repeated := byID[r.ID]; repeated {
			return nil, web.Invalid("there are two responses to interrupt %s", r.ID)
		}
		byID[r.ID] = r.Value
	}
	return json.Marshal(byID)
}

// threadAssistant returns the assistant under which a thread can be continued.
func (s *server) threadAssistant(ctx context.Context, thread string) (string, error) {
	t, err := s.threads.Get(ctx, thread)
	if err != nil {
		return "", err
	}
	name, err := t.GraphName(ctx)
	if err != nil {
		return "", err
	}
	if id := t.Head.Metadata[assistantKey]; id != "" && t.Head.Metadata[threads.GraphKey] == name {
		return id, nil
	}
	for _, served := range s.threads.GraphNames() {
		on, err := s.threads.GraphOn(ctx, thread, served)
		if err != nil || on == name {
			return served, err
		}
	}
	return "", web.Invalid("thread %q has no graph here: set graph_id in its metadata to one of %q", thread, s.threads.GraphNames())
}
