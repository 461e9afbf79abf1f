package postgres

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/jackc/pgx/v5"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

const (
	// A query chooses its index by repeating the index's condition. See format2.sql.
	byThread = `AND stage >= 0 `
	byStage  = `AND seq > 0 `

	selectRuns = `SELECT thread, id, seq, stage, data FROM deepgraph_runs `
	selectRun  = selectRuns + `WHERE thread = $1 AND id = $2`
	countOpen  = `SELECT count(*) FROM deepgraph_runs WHERE stage = 1 ` + byStage

	// A listing merges a page from each stage that it asks for.
	eachStage      = `SELECT r.* FROM unnest($1::smallint[]) s, LATERAL (` + selectRuns + `WHERE stage = s AND seq <= $2 `
	mergeStages    = `ORDER BY seq DESC LIMIT $3) r ORDER BY seq DESC LIMIT $3`
	listRuns       = eachStage + byStage + mergeStages
	listThreadRuns = eachStage + `AND thread = $4 ` + byThread + mergeStages

	// These are the same, oldest first.
	eachStageUp      = `SELECT r.* FROM unnest($1::smallint[]) s, LATERAL (` + selectRuns + `WHERE stage = s AND seq >= $2 `
	mergeStagesUp    = `ORDER BY seq LIMIT $3) r ORDER BY seq LIMIT $3`
	listRunsUp       = eachStageUp + byStage + mergeStagesUp
	listThreadRunsUp = eachStageUp + `AND thread = $4 ` + byThread + mergeStagesUp
)

// parked is the stored stage of a parked run, which callers see as Open. It lists
// those runs apart, and yet next to the other open runs of their thread.
const parked = 0

func storedStage(r checkpoint.Run) int16 {
	if r.Stage == checkpoint.Open && r.Parked {
		return parked
	}
	return int16(r.Stage)
}

// storedStages returns the stored stages of the runs that q selects.
func storedStages(q checkpoint.RunQuery) (stages []int16) {
	for _, r := range []checkpoint.Run{
		{Stage: checkpoint.Open, Parked: true}, {Stage: checkpoint.Open}, {Stage: checkpoint.Ended}, {Stage: checkpoint.Closed},
	} {
		r.Thread = q.Thread
		if q.Match(r) {
			stages = append(stages, storedStage(r))
		}
	}
	return stages
}

func scanRun(row pgx.CollectableRow) (r checkpoint.Run, err error) {
	var thread, id []byte
	err = row.Scan(&thread, &id, &r.Seq, &r.Stage, &r.Data)
	r.Thread = string(thread)
	r.ID = string(id)
	r.Data = nilIfEmpty(r.Data)
	if r.Stage == parked {
		r.Stage = checkpoint.Open
		r.Parked = true
	}
	return r, err
}

// Amend implements [checkpoint.RunSaver]. It shares a transaction with other
// writes, which wait while plan runs. If that takes over five seconds the server
// takes its locks back, and they all fail with [checkpoint.ErrUnavailable].
func (db *DB) Amend(ctx context.Context, thread string, held checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	return db.amend(ctx, thread, held, nil, plan)
}

// amend is Amend. If inbox is not nil, it is filled before each call of plan.
func (db *DB) amend(ctx context.Context, thread string, held checkpoint.Claim, inbox *inboxRead, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	if err := errors.Join(ctx.Err(), checkName("a thread's id", thread)); err != nil {
		return db.wrap(err)
	}
	holder, ours := held.(*claim)
	if held != nil && (!ours || holder.db != db || holder.thread != thread || holder.released.Load()) {
		return db.threadError(thread, checkpoint.ErrFenced)
	}
	c := &change{thread: thread, claim: holder, plan: plan, inbox: inbox}
	c.takes = ours && holder.lazy.Swap(false)
	if err := db.commit(ctx, c); err != nil {
		return db.threadError(thread, err)
	}
	switch {
	case c.panicked:
		panic(c.planErr)
	case c.planErr != nil:
		return c.planErr
	case c.takes && errors.Is(c.err, checkpoint.ErrFenced):
		return db.threadError(thread, checkpoint.ErrClaimed)
	case c.err == nil && c.releases():
		holder.forget()
	}
	return db.threadError(thread, c.err)
}

// Run implements [checkpoint.RunSaver].
func (db *DB) Run(ctx context.Context, thread, id string) (checkpoint.Run, error) {
	r, err := only(query(ctx, db, scanRun, selectRun, []byte(thread), []byte(id)))
	if err != nil {
		return r, db.threadError(thread, fmt.Errorf("run %q: %w", id, err))
	}
	return r, nil
}

// Runs implements [checkpoint.RunSaver].
func (db *DB) Runs(ctx context.Context, q checkpoint.RunQuery) iter.Seq2[checkpoint.Run, error] {
	stages := storedStages(q)
	ofAll, ofThread := listRuns, listThreadRuns
	first, step := int64(math.MaxInt64), int64(-1)
	if q.OldestFirst {
		ofAll, ofThread = listRunsUp, listThreadRunsUp
		first, step = 0, 1
	}
	return pages(func(last *checkpoint.Run, limit int) ([]checkpoint.Run, bool, error) {
		sql := ofAll
		args := []any{stages, first, limit}
		if last != nil {
			args[1] = int64(last.Seq) + step
		}
		if q.Thread != "" {
			sql = ofThread
			args = append(args, []byte(q.Thread))
		}
		page, err := query(ctx, db, scanRun, sql, args...)
		return page, len(page) == limit, db.wrap(err)
	})
}

// Backlog implements [checkpoint.RunSaver].
func (db *DB) Backlog(ctx context.Context) (int, error) {
	n, err := only(query(ctx, db, pgx.RowTo[int], countOpen))
	return n, db.wrap(err)
}
