package queue_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/queue"
)

// slowClaims is a saver that takes a second to answer a claim which it has granted.
type slowClaims struct{ checkpoint.Memory }

func (s *slowClaims) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	defer time.Sleep(time.Second)
	return s.Memory.Claim(ctx, thread, token)
}

func TestTheThreadIsFreeAfterARunThatWasStoppedAsItWasAboutToStart(t *testing.T) {
	for _, rollback := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := openShop(t, new(slowClaims), queue.Config{})
			s.wait(s.submit(request("fail")), errBoom)
			run := s.submit(request("tea"))
			stop, want := s.Cancel, context.Canceled
			if rollback {
				stop, want = s.Rollback, checkpoint.ErrNotFound
			}
			noError(t, stop(t.Context(), "t", run.ID))
			s.wait(run, want)

			_, err := s.graph.Update(t.Context(), graph.Options{Thread: "t"}, order.Of("coffee"))
			noError(t, err)
		})
	}
}
