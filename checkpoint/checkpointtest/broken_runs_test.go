package checkpointtest

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/watch"
)

// A brokenRuns is Memory with some methods of RunSaver replaced.
type brokenRuns struct {
	checkpoint.RunSaver
	amend   func(ctx context.Context, id string, c checkpoint.Claim, plan planner) error
	runs    func(ctx context.Context, q runQuery) iter.Seq2[run, error]
	backlog func(ctx context.Context) (int, error)
	watch   func(ctx context.Context, id string) <-chan struct{}
}

func (s *brokenRuns) Amend(ctx context.Context, id string, c checkpoint.Claim, plan planner) error {
	return s.amend(ctx, id, c, plan)
}

func (s *brokenRuns) Runs(ctx context.Context, q runQuery) iter.Seq2[run, error] {
	return s.runs(ctx, q)
}

func (s *brokenRuns) Backlog(ctx context.Context) (int, error) { return s.backlog(ctx) }

func (s *brokenRuns) Watch(ctx context.Context, id string) <-chan struct{} { return s.watch(ctx, id) }

func wrapRuns(m checkpoint.RunSaver) *brokenRuns {
	return &brokenRuns{m, m.Amend, m.Runs, m.Backlog, m.Watch}
}

// replan is the flaw of standing between the saver and each plan.
func replan(between func(planner, agenda) (amendment, error)) func(*brokenRuns) {
	return func(s *brokenRuns) {
		s.amend = func(ctx context.Context, id string, c checkpoint.Claim, plan planner) error {
			return s.RunSaver.Amend(ctx, id, c, func(a agenda) (amendment, error) { return between(plan, a) })
		}
	}
}

// reamend is the flaw of changing each amendment.
func reamend(change func(*amendment)) func(*brokenRuns) {
	return replan(func(plan planner, seen agenda) (amendment, error) {
		a, err := plan(seen)
		change(&a)
		return a, err
	})
}

func rerun(change func([]run) []run) func(*brokenRuns) {
	return func(s *brokenRuns) {
		s.runs = func(ctx context.Context, q runQuery) iter.Seq2[run, error] {
			return eager(s.RunSaver.Runs(ctx, q), change)
		}
	}
}

// countAll is the flaw of a backlog that reads, and counts, every run.
func countAll(match func(run) bool) func(*brokenRuns) {
	return func(s *brokenRuns) {
		s.backlog = func(ctx context.Context) (n int, _ error) {
			for r, err := range s.RunSaver.Runs(ctx, runQuery{}) {
				if err == nil && match(r) {
					n++
				}
			}
			return n, nil
		}
	}
}

// runFlaws is as flaws, for the cases on runs.
var runFlaws = map[string]func(*brokenRuns){
	"Agenda": replan(func(plan planner, a agenda) (amendment, error) {
		slices.Reverse(a.Open)
		return plan(a)
	}),
	"AmendAtomic": func(s *brokenRuns) {
		s.amend = func(ctx context.Context, id string, c checkpoint.Claim, plan planner) error {
			a, _ := plan(agenda{})
			return errors.Join(
				s.RunSaver.Amend(ctx, id, c, fixed(amendment{Batch: a.Batch})),
				s.RunSaver.Amend(ctx, id, c, fixed(amendment{Remove: a.Remove, Put: a.Put})))
		}
	},
	"AmendFenceRace": func(s *brokenRuns) { // a write lands, and is reported as fenced
		s.amend = func(ctx context.Context, id string, c checkpoint.Claim, plan planner) error {
			if a, _ := plan(agenda{}); a.Batch.Append[0].Seq == 1 {
				a.Batch.Append = records("", 1, 2)
				return s.RunSaver.Amend(ctx, id, c, fixed(a))
			}
			return checkpoint.ErrFenced
		}
	},
	"AmendFencing": func(s *brokenRuns) {
		s.amend = func(ctx context.Context, id string, _ checkpoint.Claim, plan planner) error {
			return s.RunSaver.Amend(ctx, id, nil, plan)
		}
	},
	"AmendRelease": reamend(func(a *amendment) { a.Release = false }),
	"AmendHead": reamend(func(a *amendment) {
		if len(a.Put) > 0 {
			a.Batch.Time = time.Now()
		}
	}),
	"AmendOrder":       reamend(func(a *amendment) { slices.Reverse(a.Put) }),
	"ConcurrentAmends": replan(func(plan planner, a agenda) (amendment, error) { return plan(agenda{Head: a.Head}) }),
	"FailingPlans": replan(func(plan planner, a agenda) (amendment, error) {
		defer func() { _ = recover() }()
		return plan(a)
	}),
	"RunAliasing": func(s *brokenRuns) {
		var kept []byte
		reamend(func(a *amendment) { kept = a.Put[0].Data })(s)
		rerun(func(rs []run) []run {
			rs[0].Data = kept
			return rs
		})(s)
	},
	"RunContext": countAll(func(r run) bool { return r.Stage == checkpoint.Open }),
	"RunDelete":  reamend(func(a *amendment) { a.Batch.Delete = false }),
	"RunNames": func(s *brokenRuns) {
		s.runs = func(ctx context.Context, q runQuery) iter.Seq2[run, error] {
			return s.RunSaver.Runs(ctx, runQuery{Thread: q.Thread[:min(len(q.Thread), 255)]})
		}
	},
	"RunSeq":      func(*brokenRuns) {}, // Reopen forgets everything
	"RunStages":   countAll(func(run) bool { return true }),
	"RunsAreLazy": rerun(slices.Clip),
	"RunsCost":    countAll(func(r run) bool { return r.Stage == checkpoint.Open }),
	"RunsDurable": func(*brokenRuns) {}, // likewise
	"RunsOrder":   rerun(func(rs []run) []run { return rs[:min(len(rs), 500)] }),
	"RunsRandom":  reamend(func(a *amendment) { a.Remove = nil }),
	"Watch": func(s *brokenRuns) { // hears of Amend, but not of a delete
		var w watch.Set
		s.watch = w.Watch
		s.amend = func(ctx context.Context, id string, c checkpoint.Claim, plan planner) error {
			defer w.Signal(id)
			return s.RunSaver.Amend(ctx, id, c, plan)
		}
	},
}
