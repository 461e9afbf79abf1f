package page

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// answerWait is how long a request waits for an answer's run to take it up.
const answerWait = time.Second

// The page takes status 409 to mean this and nothing else.
var errTooLate = web.Refuse(http.StatusConflict, "it is no longer waiting: someone else has answered it, or it was withdrawn")

// The page takes status 410 to mean this.
var errExpired = web.Refuse(http.StatusGone, "it has expired")

var errRunGone = web.Refuse(http.StatusNotFound, "the run that carried the answer was rolled back or deleted")

// An answerRequest is what a card sends.
type answerRequest struct {
	Thread, Interrupt string
	Run               string // The page chooses the run's id, so that it can repeat the request.

	Decision agent.Decision // Decision is set for an approval.
	Text     string         // Text is a reason or a response.
	JSON     string         // JSON is edited arguments, or the answer to a question.
}

// A receipt is for an answer that is stored. Until it is accepted, it may
// yet turn out to have come second.
type receipt struct {
	Accepted bool           `json:"accepted"`
	Decision agent.Decision `json:"decision,omitempty"` // This is as it is stored.
}

func (s *server) answer(w http.ResponseWriter, r *http.Request) error {
	var req answerRequest
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	// A request that is repeated finds the run that it made before.
	run, err := s.threads.Run(r.Context(), req.Thread, req.Run)
	if errors.Is(err, checkpoint.ErrNotFound) {
		run, err = s.submitAnswer(r.Context(), &req)
	}
	if bad, ok := errors.AsType[*threads.ReplyError](err); ok {
		return web.Invalid("%s", bad.Problem)
	}
	if errors.Is(err, graph.ErrExpired) {
		return errExpired
	}
	if errors.Is(err, threads.ErrStale) {
		return errTooLate
	}
	if err != nil {
		return err
	}
	return s.confirmAnswer(w, r, run, req.Interrupt)
}

// checkAnswer says what has become of an answer that was queued.
func (s *server) checkAnswer(w http.ResponseWriter, r *http.Request) error {
	run, err := s.threads.Run(r.Context(), r.FormValue("thread"), r.FormValue("run"))
	if errors.Is(err, checkpoint.ErrNotFound) {
		return errRunGone
	}
	if err != nil {
		return err
	}
	return s.confirmAnswer(w, r, run, r.FormValue("interrupt"))
}

// submitAnswer queues a run that resumes the thread. It sets no options, so the run keeps its own.
func (s *server) submitAnswer(ctx context.Context, req *answerRequest) (queue.Run, error) {
	t, err := s.read(ctx, req.Thread)
	if err != nil {
		return queue.Run{}, err
	}
	snap, err := t.state(ctx, "")
	if err != nil {
		return queue.Run{}, err
	}
	reply := threads.Reply{ID: req.Interrupt, Decision: req.Decision, Text: req.Text}
	if req.JSON != "" || req.Decision == "" {
		if err := web.Decode("the JSON", []byte(req.JSON), &reply.Value); err != nil {
			return queue.Run{}, err
		}
	}
	answers, err := threads.Answers(snap, reply)
	if errors.Is(err, threads.ErrStale) {
		return queue.Run{}, cmp.Or(t.CheckExpired(ctx, snap, reply.ID), err)
	}
	if err != nil {
		return queue.Run{}, err
	}
	name, err := s.graphOf(ctx, t)
	if err != nil {
		return queue.Run{}, err
	}
	return s.threads.Submit(ctx, queue.Request{
		Graph: name, ID: req.Run, Input: graph.Resume(answers...), Options: graph.Options{Thread: req.Thread}, MustExist: true,
	})
}

// confirmAnswer says whether the thread has stored the answer that a run carries.
func (s *server) confirmAnswer(w http.ResponseWriter, r *http.Request, run queue.Run, interrupt string) error {
	ctx := r.Context()
	begun, err := s.awaitStart(ctx, run)
	if err != nil {
		return err
	}
	if !begun {
		return web.WriteJSON(w, receipt{})
	}
	// The run is read before the decision, so if it has ended then the decision is final.
	run, err = s.threads.Run(ctx, run.Thread, run.ID)
	if err != nil {
		return err
	}
	t, err := s.read(ctx, run.Thread)
	if err != nil {
		return err
	}
	latest, err := t.decision(ctx, interrupt)
	if err != nil {
		return err
	}
	switch {
	case latest.Stage == threads.StageExpired:
		return errExpired
	case latest.Stage == threads.StageDropped || errors.Is(run.Err, graph.ErrAnswer):
		return errTooLate
	case latest.Stage != threads.StageWaiting:
		return web.WriteJSON(w, receipt{Accepted: true, Decision: latest.Decision})
	case run.Status.Ended():
		return notTaken(run.Err)
	}
	return web.WriteJSON(w, receipt{})
}

func notTaken(cause error) error {
	why := cmp.Or(cause, errors.New("it asks again"))
	return web.Invalid("the thread did not take the answer: %s", plainWords(why.Error()))
}

// awaitStart waits briefly for a run's first event, and reports whether it came. A
// run stores its answers before it has any, and one that cannot ends with no state.
func (s *server) awaitStart(ctx context.Context, run queue.Run) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	var first queue.Event
	var err error
	for first, err = range s.threads.Stream(ctx, run, queue.StreamOptions{}) {
		break
	}
	switch {
	case first.Kind == 0 && ctx.Err() != nil:
		return false, nil
	case first.Kind == 0 && errors.Is(err, checkpoint.ErrNotFound):
		return false, errRunGone
	case first.Kind == 0:
		return false, err
	case errors.Is(err, graph.ErrAnswer) && errors.Is(err, graph.ErrExpired):
		return false, errExpired
	case errors.Is(err, graph.ErrAnswer):
		return false, errTooLate
	case err != nil && first.State == nil:
		return false, notTaken(err)
	}
	return true, nil
}
