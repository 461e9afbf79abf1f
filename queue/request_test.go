package queue_test

import (
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/queue"
)

func TestRequestIsWhatWasSubmitted(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.submit(request("ask"))
		sent := with(s.yes(), queue.Reject)
		sent.Options.Principal = "ana"
		run := s.submit(sent)

		got, err := s.Request(t.Context(), "t", run.ID)
		noError(t, err)
		equal(t, got.Input.Answers(), sent.Input.Answers())
		equal(t, got.Options, sent.Options)
		equal(t, got.IfBusy, queue.Reject)
		_, err = s.Request(t.Context(), "t", "none")
		wantError(t, err, checkpoint.ErrNotFound)
	})
}
