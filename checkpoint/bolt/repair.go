package bolt

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	agreed "github.com/deepgraph-go/deepgraph/internal/inbox"
)

// A Report says what [Repair] has saved, and what it could not.
type Report struct {
	Threads int // Threads counts those in the new file, whole or not.
	Items   int // Items counts those of the store.
	Losses  []Loss
}

// A Loss is something that the new file lacks, or that had to be changed.
type Loss struct {
	// Thread is empty if the loss is not one thread's. It is
	// [checkpoint.ScheduleInbox] for a schedule.
	Thread string
	What   string
}

// Repair writes all that can be read of the file at from to a new file, which has no
// free space. It never changes the first, which must not be open for writing. The
// second appears as that of [DB.Backup] does.
//
// A thread that has lost something is put in order by [graph.Archive.Mend], so no
// approval outlives the record of the call that used it.
func Repair(ctx context.Context, from, to string) (Report, error) {
	source, err := openShared(from)
	if err != nil {
		return Report{}, fileError(from, err)
	}
	defer func() { _ = source.Close() }() // Nothing was written.
	found, err := findRemains(source)
	if err != nil {
		return Report{}, fileError(from, err)
	}
	r := repair{remains: found}
	err = newFile(ctx, to, func(f *os.File) error { return r.write(ctx, f.Name()) })
	if err != nil {
		return Report{}, fileError(to, err)
	}
	return r.report, nil
}

// A repair writes remains to a new file.
type repair struct {
	*remains
	target  *DB
	report  Report
	lastRun uint64

	// unmendable lists the threads to drop, once those that they are tied to are written.
	unmendable []string
}

func (r *repair) lose(thread, format string, args ...any) {
	r.report.Losses = append(r.report.Losses, Loss{thread, fmt.Sprintf(format, args...)})
}

func (r *repair) write(ctx context.Context, path string) (err error) {
	r.target, err = openWritable(path, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.target.Close()) }()
	r.target.bolt.NoSync = true // The file is synced once, at the end.
	r.target.bolt.NoGrowSync = true
	if err := r.target.checkWritable(); err != nil {
		return err
	}

	r.reportPages()
	for _, id := range slices.Sorted(maps.Keys(r.threads)) {
		if err := r.writeThread(ctx, r.threads[id]); err != nil {
			return fmt.Errorf("thread %q: %w", id, err)
		}
	}
	for _, id := range r.unmendable {
		if err := r.dropThread(ctx, id); err != nil {
			return fmt.Errorf("thread %q: %w", id, err)
		}
	}
	if err := r.writeItems(ctx); err != nil {
		return err
	}
	stored, _ := binary.Uvarint(r.body(keyLastRun, r.format[string(keyLastRun)]))
	return r.target.update(func(tx *bbolt.Tx) error { return setLastRun(tx, max(stored, r.lastRun)) })
}

func setLastRun(tx *bbolt.Tx, seq uint64) error {
	return put(tx.Bucket(bucketFormat), keyLastRun, binary.AppendUvarint(nil, seq))
}

// unnamedLosses says what a damaged page of each bucket may have taken without a trace.
var unnamedLosses = map[string]string{
	string(bucketInbox): "messages and schedules that had no due time",
	string(bucketItems): "items of the store",
	string(bucketRuns):  "records of queued runs that had ended",
}

// reportPages lists the losses that cannot be put down to a thread.
func (r *repair) reportPages() {
	if r.badHeader {
		r.lose("", "one of the file's two headers is damaged, so its last commit may be lost")
	}
	damaged := r.damagedBuckets()
	for _, bucket := range damaged {
		what := unnamedLosses[bucket]
		if what != "" {
			r.lose("", "a page is damaged, so %s may be lost besides any that are listed", what)
		}
	}
	if slices.Contains(damaged, string(bucketThreads)) && slices.Contains(damaged, string(bucketIndex)) {
		r.lose("", "both the threads and their index are damaged, so threads may be lost besides any that are listed")
	}
}

func (r *repair) writeThread(ctx context.Context, t *threadRemains) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	before := len(r.report.Losses)
	s := r.readThread(t)
	err := r.target.update(s.store)
	if err != nil || s.head == nil {
		return err
	}
	r.report.Threads++
	for _, run := range s.runs {
		r.lastRun = max(r.lastRun, run.Seq)
	}
	if len(r.report.Losses) == before && !s.damage.Unknown && !r.mayLack(bucketInbox, appendField(nil, t.id)) {
		return nil
	}
	archive := graph.Archive{Saver: r.target}
	changes, err := archive.Mend(ctx, t.id, s.damage)
	if errors.Is(err, checkpoint.ErrCorrupt) {
		r.report.Threads--
		r.lose(t.id, "all of it, since what is left does not fit together: %v", err)
		r.unmendable = append(r.unmendable, t.id)
		return nil
	}
	for _, change := range changes {
		r.lose(t.id, "%s", change)
	}
	return err
}

// dropThread is like [graph.Archive.Delete], but keeps the thread's background tasks, which may be whole.
func (r *repair) dropThread(ctx context.Context, id string) error {
	schedules, err := agreed.Schedules(ctx, r.target, id)
	if err != nil {
		return err
	}
	for _, m := range schedules {
		r.lose(id, "its schedule %q", strings.TrimPrefix(m.Key, agreed.SchedulePrefix))
	}
	contents, err := agreed.Read(ctx, r.target, id)
	if err != nil {
		return err
	}
	for _, task := range contents.Tasks {
		if r.threads[task] != nil {
			r.lose(task, "its parent, thread %q, so this background task cannot go on or report", id)
		}
	}
	contents.Tasks = nil
	claim, err := r.target.Claim(ctx, id, checkpoint.Token{})
	if err != nil {
		return err
	}
	return errors.Join(contents.Delete(ctx, r.target, claim, nil), claim.Release(ctx))
}

// itemsPerCommit bounds the memory that copying items takes.
const itemsPerCommit = 64

func (r *repair) writeItems(ctx context.Context) error {
	for _, key := range r.expiring {
		if _, found := r.items[key]; !found {
			r.items[key] = extent{}
		}
	}
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(r.items)), itemsPerCommit) {
		err := r.target.update(func(tx *bbolt.Tx) error {
			for _, key := range keys {
				if err := r.writeItem(tx, []byte(key)); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *repair) writeItem(tx *bbolt.Tx, key []byte) error {
	item, intact := decodeItem(key, r.read(r.items[string(key)]))
	item.Address = parseItemKey(key)
	if intact && item.Expired(time.Now()) {
		return nil
	}
	if intact {
		item.Data, intact = r.sealedChunks(item.Data, item.chunks, func(i uint64) []byte { return contentKey(key, i) })
	}
	if !intact {
		r.lose("", "the item %q in %q", item.Key, item.Namespace)
		return nil
	}
	r.report.Items++
	if err := upgradeFormat(tx); err != nil {
		return err
	}
	return itemTable{tx}.add(item.Item)
}

// A salvagedThread is what can be read of a thread. Its head is nil if it has only an
// inbox or a token.
type salvagedThread struct {
	id       string
	head     *checkpoint.Thread
	token    []byte
	logs     [][]checkpoint.Record
	runs     []checkpoint.Run
	messages []checkpoint.Message
	damage   graph.Damage
}

func (s *salvagedThread) store(tx *bbolt.Tx) error {
	threads := tx.Bucket(bucketThreads)
	if s.token != nil {
		if err := put(threads, threadKey(s.id, kindToken, ""), s.token); err != nil {
			return err
		}
	}
	if err := (inbox{tx, s.id}).change(nil, s.messages); err != nil {
		return err
	}
	if s.head == nil {
		return nil
	}
	for _, records := range s.logs {
		if err := openLog(tx, s.id, records[0].Log).append(records); err != nil {
			return err
		}
		s.head.Seq = max(s.head.Seq, records[len(records)-1].Seq)
	}
	for _, run := range s.runs {
		// A run keeps its Seq, which is its place among those of all threads.
		if err := setLastRun(tx, run.Seq-1); err != nil {
			return err
		}
		run.Seq = 0
		if err := (runTable{tx, s.id}).put(run); err != nil {
			return err
		}
	}
	if err := reindex(tx, *s.head, placeOf(checkpoint.Thread{})); err != nil {
		return err
	}
	return put(threads, threadKey(s.id, kindHead, ""), appendHead(nil, *s.head))
}
