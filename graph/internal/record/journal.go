package record

import (
	"context"
	"fmt"
	"sync"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/inbox"
)

// A Journal numbers a thread's new records and writes them, in order, under a
// claim. Records that parallel tasks add while a write is under way share the
// next one. After a write fails, nothing more is written.
type Journal struct {
	// OnPauseEnd, if it is set, adds to a write that takes the thread out of a pause.
	OnPauseEnd func(*checkpoint.Batch)

	ctx   context.Context // ctx is never cancelled: finished work is saved regardless.
	claim checkpoint.Claim
	data  func() []byte // data returns the head's data, or nil if that is unchanged.

	// writing is full during a write. Waiting on a mutex instead would stop the
	// clock of a testing/synctest bubble whose saver is slow.
	writing chan struct{}
	writer  sync.WaitGroup

	mu         sync.Mutex
	seq        uint64            // seq is that of the latest record.
	status     checkpoint.Status // status is the thread's, once batch is stored.
	asleep     bool              // asleep goes with status.
	batch      checkpoint.Batch  // batch is what waits to be written.
	queued     int               // queued is the size of the records in batch.
	background bool              // background is set while the background writer runs.
	err        error
}

// maxQueued bounds what [Journal.Start] lets wait in memory.
const maxQueued = 16 << 20

// NewJournal returns a journal that continues from head.
func NewJournal(ctx context.Context, claim checkpoint.Claim, head checkpoint.Thread, data func() []byte) *Journal {
	return &Journal{
		ctx:     context.WithoutCancel(ctx),
		claim:   claim,
		data:    data,
		writing: make(chan struct{}, 1),
		seq:     head.Seq,
		status:  head.Status,
		asleep:  head.Asleep,
	}
}

// An Entry is a record and the log that it is for.
type Entry struct {
	Log    string
	Record Record
}

// Add queues entries, which will be stored in one write, and with them the
// thread's status if that is not empty. It returns the Seq of the first entry
// and what reading that will cost. It stamps the records that end an attempt.
func (j *Journal) Add(status checkpoint.Status, entries ...Entry) (seq uint64, cost int) {
	return j.add(status, nil, entries)
}

// AddTaking is like Add, and takes the messages with the given keys from the
// inbox in the same write.
func (j *Journal) AddTaking(keys []string, entries ...Entry) (seq uint64, cost int) {
	return j.add("", keys, entries)
}

func (j *Journal) add(status checkpoint.Status, taken []string, entries []Entry) (seq uint64, cost int) {
	encoded := make([]unsealed, len(entries))
	for i, e := range entries {
		if task, ok := e.Record.(*Task); ok && task.ends() {
			task.restamp()
		}
		encoded[i] = encode(e.Record)
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	if status != "" {
		j.setStatus(status, false)
	}
	for _, key := range taken {
		inbox.Take(&j.batch, key)
	}
	if len(entries) == 0 {
		return 0, 0
	}
	seq = j.seq + 1
	for i, u := range encoded {
		j.seq++
		j.batch.Append = append(j.batch.Append, u.seal(entries[i].Log, j.seq))
		j.queued += len(u.data)
	}
	return seq, len(encoded[0].data) + Overhead
}

// Pause queues the status Paused, and whether the thread is asleep.
func (j *Journal) Pause(asleep bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.setStatus(checkpoint.Paused, asleep)
}

// setStatus queues a status, unless the thread has it already. The caller holds mu.
func (j *Journal) setStatus(status checkpoint.Status, asleep bool) {
	if status == j.status && asleep == j.asleep {
		return
	}
	if j.status == checkpoint.Paused && status != checkpoint.Paused && j.OnPauseEnd != nil {
		j.OnPauseEnd(&j.batch)
	}
	j.status = status
	j.asleep = asleep
	j.batch.Status = status
	j.batch.Asleep = asleep
}

// NextSeq returns the Seq that the next record will have.
func (j *Journal) NextSeq() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.seq + 1
}

// Status returns the thread's status once all that is queued is stored.
func (j *Journal) Status() checkpoint.Status {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.status
}

// Change lets change add to the next write anything but records and the status.
func (j *Journal) Change(change func(*checkpoint.Batch)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.batch)
}

// SetMetadata queues metadata to be merged into the head's.
func (j *Journal) SetMetadata(metadata map[string]string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.batch.Metadata = metadata
}

// Flush returns once everything queued before the call is stored.
func (j *Journal) Flush() error {
	next := j.NextSeq()
	j.writing <- struct{}{}
	defer func() { <-j.writing }()

	j.mu.Lock()
	batch, err := j.batch, j.err
	// The write that we waited for may have stored our records. Newer ones are
	// left to those who added them.
	if err != nil || len(batch.Append) > 0 && batch.Append[0].Seq >= next {
		j.mu.Unlock()
		return err
	}
	j.batch = checkpoint.Batch{}
	j.queued = 0
	j.mu.Unlock()

	batch.Data = j.data()
	if !batch.Changes() {
		return nil
	}
	err = j.write(batch)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.err = err
	return err
}

// write turns a saver's panic into an error, since it may run on a goroutine
// where nothing else would recover it.
func (j *Journal) write(batch checkpoint.Batch) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("the checkpointer panicked: %v", v)
		}
	}()
	return j.claim.Write(j.ctx, batch)
}

// Start has what is queued written in the background. It waits only if the
// writer has fallen far behind, and returns the error of an earlier write.
func (j *Journal) Start() error {
	j.mu.Lock()
	if j.queued > maxQueued {
		j.mu.Unlock()
		return j.Flush()
	}
	defer j.mu.Unlock()
	if !j.background && j.err == nil {
		j.background = true
		j.writer.Go(j.flushUntilEmpty)
	}
	return j.err
}

func (j *Journal) flushUntilEmpty() {
	for more := true; more; {
		err := j.Flush()
		j.mu.Lock()
		more = err == nil && len(j.batch.Append) > 0
		j.background = more
		j.mu.Unlock()
	}
}

// Close waits for the background writer, and stores what is still queued.
func (j *Journal) Close() error {
	j.writer.Wait()
	return j.Flush()
}
