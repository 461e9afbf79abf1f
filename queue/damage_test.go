package queue_test

import (
	"errors"
	"testing"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/queue"
)

func (s *shop) amend(a checkpoint.Amendment) {
	s.t.Helper()
	noError(s.t, s.db.Amend(s.t.Context(), "t", nil, func(checkpoint.Agenda) (checkpoint.Amendment, error) { return a, nil }))
}

func (s *shop) damage(run queue.Run, data string) {
	s.t.Helper()
	stored, err := s.db.Run(s.t.Context(), run.Thread, run.ID)
	noError(s.t, err)
	stored.Data = []byte(data)
	s.amend(checkpoint.Amendment{Put: []checkpoint.Run{stored}})
}

func TestADamagedRunFailsAlone(t *testing.T) {
	for _, data := range []string{"", "{", "null", `{"v":1,"events":-1}`, `{"v":1,"outcome":"running"}`} {
		for victim, want := range []string{"done failed done done", "done done failed done"} {
			inShop(t, func(t *testing.T, s *shop) {
				ended := s.submit(request("a"))
				open := []queue.Run{s.submit(request("hold")), s.submit(request("b"))}
				s.damage(open[victim], data)
				time.Sleep(time.Second)
				last := s.submit(request("c"))
				close(s.release)
				s.wait(open[victim], checkpoint.ErrCorrupt)
				s.wait(last, nil)
				s.wantRuns(want)

				s.damage(ended, data)
				s.wait(ended, checkpoint.ErrCorrupt)
				noError(t, s.Delete(t.Context(), "t", ended.ID))
			})
		}
	}
}

func TestADamagedRequestFailsItsRun(t *testing.T) {
	for _, data := range []string{"", "{", "{}"} {
		inShop(t, func(t *testing.T, s *shop) {
			s.submit(request("hold"))
			run := s.submit(request("b"))
			b := checkpoint.Batch{Truncate: map[string]uint64{"run-" + run.ID: 0}}
			if data != "" {
				b.Append = []checkpoint.Record{{Log: "run-" + run.ID, Seq: 1, Data: []byte(data)}}
			}
			s.amend(checkpoint.Amendment{Batch: b})
			close(s.release)
			s.wait(run, checkpoint.ErrCorrupt)
		})
	}
}

func TestANewerRunWaitsForANewerQueue(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.submit(request("hold"))
		s.damage(s.submit(request("b")), `{"v":3}`)
		close(s.release)
		time.Sleep(time.Minute)
		var got []bool
		for _, err := range s.Runs(t.Context(), queue.Query{}) {
			got = append(got, errors.Is(err, checkpoint.ErrNewerFormat))
		}
		equal(t, got, []bool{true, false})
		s.wantRan("first:hold second:hold")
	})
}
