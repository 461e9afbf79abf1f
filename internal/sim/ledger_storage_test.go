package sim

import (
	"context"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// This file checks that storage grows in step with the work.

// A thread may hold so many bytes for each thing that happened, and so many
// copies of each long result and file.
const (
	bytesPerAct = 1000
	maxCopies   = 6
)

// checkStorage checks the size of a thread, given how many requests, upgraded runs and
// subgraphs it has had, and the bytes of the long results and files that models have asked for.
func (l *ledger) checkStorage(saver checkpoint.Saver, requests, payload int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	acts := requests + l.entries + len(l.works)
	for _, m := range l.payments {
		if m.gated && m.answer == nil { // It is always allowed, and stores a question and an answer with no request.
			acts += 2
		}
	}
	size := sizeOf(saver)
	if size > acts*bytesPerAct+payload*maxCopies {
		l.violate("the thread holds %d bytes, after %d acts with %d bytes of long results and files", size, acts, payload)
	}
}

// sizeOf leaves out the logs of queued runs, whose events expire.
func sizeOf(saver checkpoint.Saver) (size int) {
	ctx := context.Background()
	for _, log := range must(saver.Logs(ctx, thread)) {
		if strings.HasPrefix(log, "run-") {
			continue
		}
		for record, err := range saver.Read(ctx, thread, log, 0) {
			size += len(must(record, err).Data)
		}
	}
	return size
}
