package record

import (
	"context"
	"sync"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A Journal numbers a run's records and writes them, in order, under its
// claim. Records that parallel tasks add while a write is under way share the
// next one. After a write fails, nothing more is written.
type Journal struct {
	ctx   context.Context // never cancelled: finished work is saved regardless
	claim checkpoint.Claim
	data  func() []byte // the head's data, or nil if unchanged

	// Full during a write. Waiting on a mutex would stop the clock of a
	// testing/synctest bubble whose saver is slow.
	writing chan struct{}

	mu      sync.Mutex
	seq     uint64
	status  checkpoint.Status
	batch   checkpoint.Batch
	queued  int // bytes in batch
	err     error
	running bool // the background writer is
	wg      sync.WaitGroup
}

// maxQueued bounds what [Journal.Start] lets wait in memory.
const maxQueued = 16 << 20

// NewJournal returns a journal that continues from head.
func NewJournal(ctx context.Context, claim checkpoint.Claim, head checkpoint.Thread, data func() []byte) *Journal {
	return &Journal{
		ctx: context.WithoutCancel(ctx), claim: claim, data: data,
		writing: make(chan struct{}, 1), seq: head.Seq, status: head.Status,
	}
}

// Add queues r, and with it the thread's status if that is not empty. It
// returns r's Seq and what reading it will cost.
func (j *Journal) Add(log string, r Record, status checkpoint.Status) (seq uint64, cost int) {
	u := encode(r)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.seq++
	j.batch.Append = append(j.batch.Append, u.seal(log, j.seq))
	j.queued += len(u.data)
	j.setStatus(status)
	return j.seq, len(u.data) + Overhead
}

// SetStatus queues a change of the thread's status.
func (j *Journal) SetStatus(status checkpoint.Status) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.setStatus(status)
}

func (j *Journal) setStatus(status checkpoint.Status) {
	if status != "" && status != j.status {
		j.status, j.batch.Status = status, status
	}
}

// SetMetadata queues metadata to be merged into the head's.
func (j *Journal) SetMetadata(metadata map[string]string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.batch.Metadata = metadata
}

// Flush returns once everything queued before the call is stored.
func (j *Journal) Flush() error {
	j.mu.Lock()
	seq := j.seq
	j.mu.Unlock()

	j.writing <- struct{}{}
	defer func() { <-j.writing }()
	j.mu.Lock()
	b, err := j.batch, j.err
	// The write we waited for may have taken ours. Leave newer records to
	// those who added them.
	if err != nil || len(b.Append) > 0 && b.Append[0].Seq > seq {
		j.mu.Unlock()
		return err
	}
	j.batch, j.queued = checkpoint.Batch{}, 0
	j.mu.Unlock()

	b.Data = j.data()
	if len(b.Append) == 0 && b.Status == "" && b.Data == nil && len(b.Metadata) == 0 {
		return nil
	}
	err = j.claim.Write(j.ctx, b)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.err = err
	return err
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
	if !j.running && j.err == nil {
		j.running = true
		j.wg.Go(j.drain)
	}
	return j.err
}

func (j *Journal) drain() {
	for more := true; more; {
		err := j.Flush()
		j.mu.Lock()
		more = err == nil && len(j.batch.Append) > 0
		j.running = more
		j.mu.Unlock()
	}
}

// Close stores what is queued and waits for the background writer.
func (j *Journal) Close() error {
	j.wg.Wait()
	return j.Flush()
}
