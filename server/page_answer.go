package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// pageWait is how long a request waits for an answer's run to take it up.
const pageWait = time.Second

// The page takes status 409 to mean this and nothing else.
var errTooLate = refuse(http.StatusConflict, "it is no longer waiting: someone else has answered it, or it was withdrawn")

type pageAnswerRequest struct {
	Thread, Interrupt string
	Run               string // the id for the run, so that the request can be repeated

	Decision agent.Decision // for an approval
	Text     string         // a reason or a response
	JSON     string         // edited arguments, or the answer to a question
}

// A pageReceipt is for an answer that is stored. Until it is accepted, it may
// yet turn out to have come second.
type pageReceipt struct {
	Accepted bool `json:"accepted"`
}

func (s *Server) pageAnswer(w http.ResponseWriter, r *http.Request) error {
	var req pageAnswerRequest
	if err := readJSON(w, r, &req); err != nil {
		return err
	}
	if err := checkRunIDs(req.Thread, req.Run); err != nil {
		return err
	}
	if err := s.submitAnswer(r.Context(), &req); err != nil {
		if _, missing := s.queue.Run(r.Context(), req.Thread, req.Run); missing != nil {
			return err
		}
	}
	return s.confirmAnswer(w, r, req.Thread, req.Run)
}

func (s *Server) pageAnswerAgain(w http.ResponseWriter, r *http.Request) error {
	thread, run := r.FormValue("thread"), r.FormValue("run")
	if err := checkRunIDs(thread, run); err != nil {
		return err
	}
	return s.confirmAnswer(w, r, thread, run)
}

func (s *Server) submitAnswer(ctx context.Context, req *pageAnswerRequest) error {
	t, err := s.readForPage(ctx, req.Thread)
	if err != nil {
		return err
	}
	snap, err := t.state(ctx, "")
	if err != nil {
		return err
	}
	i := slices.IndexFunc(snap.Interrupts, func(in graph.Interrupt) bool { return in.ID == req.Interrupt })
	if i < 0 {
		return errTooLate
	}
	answer, err := req.answer(snap.Interrupts[i])
	if err != nil {
		return err
	}
	if err := snap.CheckAnswers(answer); err != nil {
		return invalid("%s", strings.TrimPrefix(err.Error(), fmt.Sprintf("%v to interrupt %s: ", graph.ErrAnswer, answer.ID)))
	}

	name := s.orOnlyGraph(t.graph())
	switch {
	case name == "":
		return invalid("the thread was not started through a server, and this one has several graphs: set graph_id in the thread's metadata")
	case s.graphs[name] == nil:
		return invalid("the thread belongs to the graph %q, which this server does not have", name)
	}
	_, err = s.queue.Submit(ctx, queue.Request{
		Graph: name, ID: req.Run, Input: graph.Resume(answer), Options: graph.Options{Thread: req.Thread}, MustExist: true,
	})
	if errors.Is(err, graph.ErrAnswer) { // and it was valid a moment ago
		return errTooLate
	}
	return err
}

func (req *pageAnswerRequest) answer(in graph.Interrupt) (none graph.Answer, _ error) {
	a, isApproval := agent.ApprovalOf(in)
	var value json.RawMessage
	if !isApproval || req.Decision == agent.Edit {
		if err := decode("the JSON", []byte(req.JSON), &value); err != nil {
			return none, err
		}
	}
	switch {
	case !isApproval:
		return graph.Answer{ID: in.ID, Value: value}, nil
	case !slices.Contains(a.Decisions, req.Decision):
		return none, invalid("the decision must be one of %q", a.Decisions)
	case req.Decision == agent.Approve:
		return a.Approve(), nil
	case req.Decision == agent.Edit:
		return a.Edit(value), nil
	case req.Decision == agent.Reject:
		return a.Reject(req.Text), nil
	case strings.TrimSpace(req.Text) == "":
		return none, invalid("write what the agent should get as the result")
	}
	return a.Respond(req.Text), nil
}

// confirmAnswer waits briefly for a run's first event. A run stores its answer
// before it has any, and one whose answer is refused ends with no state.
func (s *Server) confirmAnswer(w http.ResponseWriter, r *http.Request, thread, run string) error {
	ctx, cancel := context.WithTimeout(r.Context(), pageWait)
	defer cancel()
	var first queue.Event
	var err error
	for first, err = range s.queue.Stream(ctx, thread, run, queue.StreamOptions{}) {
		break
	}
	switch {
	case first.Kind == 0 && ctx.Err() != nil:
		return writeJSON(w, pageReceipt{})
	case first.Kind == 0 && errors.Is(err, checkpoint.ErrNotFound):
		return refuse(http.StatusNotFound, "the run that carried the answer was rolled back or deleted")
	case first.Kind == 0:
		return err
	case err == nil || first.State != nil:
		return writeJSON(w, pageReceipt{Accepted: true})
	case errors.Is(err, graph.ErrAnswer):
		return errTooLate
	}
	return invalid("the thread did not take the answer: %w", err)
}
