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
	selectRuns = `SELECT thread, id, seq, stage, data FROM deepgraph_runs `
	selectRun  = selectRuns + `WHERE thread = $1 AND id = $2`
	countOpen  = `SELECT count(*) FROM deepgraph_runs WHERE stage = 1`

	// A listing merges a page from each stage that it asks for.
	eachStage      = `SELECT r.* FROM unnest($1::smallint[]) s, LATERAL (` + selectRuns + `WHERE stage = s AND seq <= $2 `
	mergeStages    = `ORDER BY seq DESC LIMIT $3) r ORDER BY seq DESC LIMIT $3`
	listRuns       = eachStage + mergeStages
	listThreadRuns = eachStage + `AND thread = $4 ` + mergeStages

	// These are the same, oldest first.
	eachStageUp      = `SELECT r.* FROM unnest($1::smallint[]) s, LATERAL (` + selectRuns + `WHERE stage = s AND seq >= $2 `
	mergeStagesUp    = `ORDER BY seq LIMIT $3) r ORDER BY seq LIMIT $3`
	listRunsUp       = eachStageUp + mergeStagesUp
	listThreadRunsUp = eachStageUp + `AND thread = $4 ` + mergeStagesUp
)

func scanRun(row pgx.CollectableRow) (r checkpoint.Run, err error) {
	var thread, id []byte
	err = row.Scan(&thread, &id, &r.Seq, &r.Stage, &r.Data)
	r.Thread = string(thread)
	r.ID = string(id)
	r.Data = nilIfEmpty(r.Data)
	return r, err
}

// Amend implements [checkpoint.RunSaver]. It shares a transaction with other
// writes, which wait while plan runs. If that takes over five seconds the server
// takes its locks back, and they all fail with [checkpoint.ErrUnavailable].
func (db *DB) Amend(ctx context.Context, thread string, held checkpoint.Claim, plan func(checkpoint.Agenda) (checkpoint.Amendment, error)) error {
	if err := errors.Join(ctx.Err(), checkName("a thread's id", thread)); err != nil {
		return db.wrap(err)
	}
	holder, ours := held.(*claim)
	if held != nil && (!ours || holder.db != db || holder.thread != thread || holder.released.Load()) {
		return db.threadError(thread, checkpoint.ErrFenced)
	}
	c := &change{thread: thread, claim: holder, plan: plan}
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
	stages := []int16{int16(checkpoint.Open), int16(checkpoint.Ended), int16(checkpoint.Closed)}
	if q.Stage != 0 {
		stages = []int16{int16(q.Stage)}
	}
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
