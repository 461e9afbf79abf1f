package postgres

import (
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A statement calls functions of format2.sql, in order. All of a transaction's
// changes are one statement, because the server would wait for ever on a process
// that froze between two statements of a pipeline.
type statement struct {
	calls []string
	args  []any
}

func (s *statement) call(function string, args ...any) {
	places := make([]string, len(args))
	for i, arg := range args {
		s.args = append(s.args, arg)
		places[i] = fmt.Sprint("$", len(s.args))
	}
	s.calls = append(s.calls, function+"("+strings.Join(places, ", ")+")")
}

func (s *statement) sql() string { return "SELECT " + strings.Join(s.calls, ", ") }

// lock adds a call that locks the changes' threads, and checks their claims.
func (s *statement) lock(owner int64, changes []*change, waits bool) {
	var threads [][]byte
	var numbers []*int64
	var takes []bool
	for _, c := range changes {
		threads = append(threads, []byte(c.thread))
		numbers = append(numbers, c.claimNumber())
		takes = append(takes, c.takes)
	}
	s.call("deepgraph_lock_all", owner, threads, numbers, takes, waits)
}

// store adds the calls that apply the changes, in the order of the fields of
// [checkpoint.Amendment].
func (s *statement) store(changes []*change) {
	s.deleteThreads(changes)
	s.truncateLogs(changes)
	s.appendRecords(changes)
	s.putHeads(changes)
	s.dropMessages(changes)
	s.postMessages(changes)
	s.addHeads(changes)
	s.removeRuns(changes)
	s.putRuns(changes)
	s.release(changes)
}

func (s *statement) deleteThreads(changes []*change) {
	var threads [][]byte
	for _, c := range changes {
		if c.Batch.Delete {
			threads = append(threads, []byte(c.thread))
		}
	}
	if len(threads) > 0 {
		s.call("deepgraph_delete", threads)
	}
}

func (s *statement) truncateLogs(changes []*change) {
	var threads, logs [][]byte
	var seqs []uint64
	for _, c := range changes {
		for log, seq := range c.Batch.Truncate {
			threads = append(threads, []byte(c.thread))
			logs = append(logs, []byte(log))
			seqs = append(seqs, seq)
		}
	}
	if len(threads) > 0 {
		s.call("deepgraph_truncate", threads, logs, seqs)
	}
}

func (s *statement) appendRecords(changes []*change) {
	var threads, logs, data [][]byte
	var seqs []uint64
	for _, c := range changes {
		for _, r := range c.Batch.Append {
			threads = append(threads, []byte(c.thread))
			logs = append(logs, []byte(r.Log))
			seqs = append(seqs, r.Seq)
			data = append(data, r.Data)
		}
	}
	if len(threads) > 0 {
		s.call("deepgraph_append", threads, logs, seqs, data)
	}
}

func (s *statement) putHeads(changes []*change) {
	var threads, metadata, data [][]byte
	var statuses []*string
	var asleep []bool
	var created, updated []time.Time
	var seqs []uint64
	for _, c := range changes {
		if !c.Batch.Stores() {
			continue
		}
		var head checkpoint.Thread // This becomes the head that a new thread would have.
		head.Apply(c.Batch)
		var status *string
		if c.Batch.Status != "" {
			status = new(escape(string(c.Batch.Status)))
		}
		threads = append(threads, []byte(c.thread))
		statuses = append(statuses, status)
		asleep = append(asleep, head.Asleep)
		created = append(created, head.Created)
		updated = append(updated, head.Updated)
		seqs = append(seqs, head.Seq)
		metadata = append(metadata, encodeMetadataChange(c.Batch.Metadata))
		data = append(data, c.Batch.Data)
	}
	if len(threads) > 0 {
		s.call("deepgraph_put_heads", threads, statuses, created, updated, seqs, metadata, data, asleep)
	}
}

func (s *statement) dropMessages(changes []*change) {
	var threads, keys [][]byte
	for _, c := range changes {
		for _, key := range c.Batch.Drop {
			threads = append(threads, []byte(c.thread))
			keys = append(keys, []byte(key))
		}
	}
	if len(threads) > 0 {
		s.call("deepgraph_drop_messages", threads, keys)
	}
}

func (s *statement) postMessages(changes []*change) {
	var threads, keys, addresses, data [][]byte
	var sent []time.Time
	var due []pgtype.Timestamptz
	for _, c := range changes {
		for _, m := range c.Batch.Post {
			threads = append(threads, []byte(c.thread))
			keys = append(keys, []byte(m.Key))
			addresses = append(addresses, []byte(m.To))
			sent = append(sent, m.Sent)
			due = append(due, pgtype.Timestamptz{Time: m.Due, Valid: !m.Due.IsZero()})
			data = append(data, m.Data)
		}
	}
	if len(threads) > 0 {
		s.call("deepgraph_post_messages", threads, keys, addresses, sent, due, data)
	}
}

// addHeads gives a head to each thread that gets runs, and may have none.
func (s *statement) addHeads(changes []*change) {
	var threads [][]byte
	for _, c := range changes {
		if len(c.Put) > 0 && !c.Batch.Stores() {
			threads = append(threads, []byte(c.thread))
		}
	}
	if len(threads) > 0 {
		s.call("deepgraph_add_heads", threads, time.Now())
	}
}

func (s *statement) removeRuns(changes []*change) {
	var threads, ids [][]byte
	for _, c := range changes {
		for _, id := range c.Remove {
			threads = append(threads, []byte(c.thread))
			ids = append(ids, []byte(id))
		}
	}
	if len(threads) > 0 {
		s.call("deepgraph_remove_runs", threads, ids)
	}
}

func (s *statement) putRuns(changes []*change) {
	var threads, ids, data [][]byte
	var seqs []uint64
	var stages []int16
	for _, c := range changes {
		for _, r := range c.Put {
			threads = append(threads, []byte(c.thread))
			ids = append(ids, []byte(r.ID))
			seqs = append(seqs, r.Seq)
			stages = append(stages, storedStage(r))
			data = append(data, r.Data)
		}
	}
	if len(threads) > 0 {
		s.call("deepgraph_put_runs", threads, ids, seqs, stages, data)
	}
}

// release ends the claims that ask for it, and drops the rows of deepgraph_claims
// that exist only to be locked.
func (s *statement) release(changes []*change) {
	var threads [][]byte
	var numbers []*int64
	for _, c := range changes {
		if c.claim == nil || c.releases() {
			threads = append(threads, []byte(c.thread))
			numbers = append(numbers, c.claimNumber())
		}
	}
	if len(threads) > 0 {
		s.call("deepgraph_release_all", threads, numbers)
	}
}
