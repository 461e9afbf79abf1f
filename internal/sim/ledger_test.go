package sim

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A ledger records what happened outside the product, and checks the product
// against that. This file has its check that finished work is not repeated.
//
// Methods that nodes, tools, models and savers call take the lock. So do the
// driver's, since it also acts while a queue works.
type ledger struct {
	test string
	seed uint64

	// layout is that of the latest edition. It changes only between two processes.
	layout *layout

	mu        sync.Mutex
	trace     []string
	counts    map[string]int // how often each kind of thing happened
	violation string         // the first
	check     string         // its format, which tells one check from another

	works   []*work          // in the order that they finished
	current map[string]*work // by id, the latest that was not rolled back
	unsaved []*work

	// unsavedRefunds has the run of each refund since the last write.
	unsavedRefunds []*run
	broken         bool // The storage has failed since the thread was last claimed.
	breaks         int  // how often it has failed in all
	stops          int  // how often tasks may have been cancelled
	entries        int  // how often a node or a tool call began

	runs             map[string]*run // by input
	questions        []*question
	gatedDelegations []*toolCall
	payCalls         map[string]payCallRecord // by work
	payments         []*payment
	unpaid           []payment       // those that the bank turned away
	doomed           map[string]bool // the jobs whose model has refused or panicked
	failedJobs       []string        // those whose parents were told so

	timers    map[string]*timer // by name
	attempts  []*attempt
	deadlines map[string][]time.Time // by work, those that its questions were put with
	signals   []*signal
	arrived   []*signal // those that have reached the inbox, in that order

	versions []string          // of the file on disk, oldest first
	lastRead map[string]string // by job, what its model was last shown of that file
}

// A work is one finished execution of a node, a tool or a model call.
type work struct {
	id       string
	receipt  string // is unique, and is part of the result
	finished time.Time
	model    string // that replied, if one did
	onTrail  bool
	undone   bool // It has been rolled back.

	// lost says that a fault came between the work and its save, so that it
	// may be done again.
	lost bool
}

func newLedger(test string, seed uint64) *ledger {
	return &ledger{
		test: test, seed: seed, layout: edition(0).layout(), counts: map[string]int{},
		current: map[string]*work{}, runs: map[string]*run{}, doomed: map[string]bool{}, payCalls: map[string]payCallRecord{},
		timers: map[string]*timer{}, deadlines: map[string][]time.Time{},
		versions: []string{"the first version"}, lastRead: map[string]string{},
	}
}

// note adds a line to the trace.
func (l *ledger) note(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracef(format, args...)
}

// count records that a kind of thing has happened.
func (l *ledger) count(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[name]++
}

// fail records a violation of the promise.
func (l *ledger) fail(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.violate(format, args...)
}

func (l *ledger) failed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.violation != ""
}

// tracef is note for callers that hold the lock. The trace ends at a violation.
func (l *ledger) tracef(format string, args ...any) {
	if l.violation == "" {
		l.trace = append(l.trace, fmt.Sprintf(format, args...))
	}
}

// violate is fail for callers that hold the lock.
func (l *ledger) violate(format string, args ...any) {
	if l.violation == "" {
		l.violation = fmt.Sprintf(format, args...)
		l.check = format
	}
}

var randomID = regexp.MustCompile(`[0-9a-f]{32}`)

// report returns the trace and the violation, without the product's random ids.
func (l *ledger) report() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := strings.Join(l.trace, "\n")
	if l.violation != "" {
		text += "\nVIOLATION: " + l.violation
	}
	return randomID.ReplaceAllString(text, "ID")
}

// finish records that a piece of work is done, and returns its receipt.
func (l *ledger) finish(id string, c caller) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.addWork(id, c).receipt
}

func (l *ledger) addWork(id string, c caller) *work {
	w := &work{id: id, receipt: fmt.Sprintf("[r%d]", len(l.works)+1), finished: time.Now(), lost: l.broken}
	l.tracef("  %s finishes %s", id, w.receipt)
	l.counts["work: finished"]++
	if l.current[id] != nil {
		l.counts["work: done again, since it was not saved"]++
	}
	l.checkUnfinished(id)
	l.checkCaller(id, c)
	l.checkDelegated(id)
	l.works = append(l.works, w)
	l.unsaved = append(l.unsaved, w)
	l.current[id] = w
	return w
}

func (l *ledger) checkUnfinished(id string) {
	if w := l.current[id]; w != nil && !w.lost {
		l.violate("%s is repeated, though it had finished with %s", id, w.receipt)
	}
}

var receiptPattern = regexp.MustCompile(`\[r\d+\]`)

func receiptIn(text string) string { return receiptPattern.FindString(text) }

// stored records what a write has stored. Work whose receipt it holds is safe.
func (l *ledger) stored(b *checkpoint.Batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.followSignals(b)
	if b.Stores() {
		l.unsavedRefunds = nil
	}
	l.unsaved = slices.DeleteFunc(l.unsaved, func(w *work) bool {
		saved := slices.ContainsFunc(b.Append, func(r checkpoint.Record) bool {
			return bytes.Contains(r.Data, []byte(w.receipt))
		})
		w.lost = w.lost && !saved
		return saved
	})
}

// storageFailed records a kill or a storage fault. Saving takes no time, so it
// excuses only work that finishes from this instant on.
func (l *ledger) storageFailed(at site, fault faultKind) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracef("  a %s meets a fault: %s", at, fault)
	l.counts["fault: "+string(fault)]++
	l.broken = true
	l.breaks++
	l.loseTimers()
	for _, r := range l.unsavedRefunds {
		r.refunded--
	}
	l.unsavedRefunds = nil
	for _, w := range l.unsaved {
		w.lost = w.lost || w.finished.Equal(time.Now())
	}
}

// inboxFailed records a fault that no task can have met, and that so excuses nothing.
func (l *ledger) inboxFailed(at site, fault faultKind) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracef("  a %s meets a fault: %s", at, fault)
}

// callFailed records that a call of a model or of a tool's service meets a fault.
func (l *ledger) callFailed(id, callee string, fault faultKind) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracef("  %s meets a fault at the %s: %s", id, callee, fault)
	l.counts["fault: "+string(fault)]++
}

// claimed records that a new call has taken the thread.
func (l *ledger) claimed() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.broken = false
}

// wroteTrail records that a piece of work wrote its receipt to the trail, and
// returns its id.
func (l *ledger) wroteTrail(receipt string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.workOf(receipt)
	w.onTrail = true
	return w.id
}

func (l *ledger) workOf(receipt string) *work {
	return l.works[slices.IndexFunc(l.works, func(w *work) bool { return w.receipt == receipt })]
}

// expectFinished checks that a workflow which has ended skipped nothing.
func (l *ledger) expectFinished(ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkFinished(ids)
}

func (l *ledger) checkFinished(ids []string) {
	for _, id := range ids {
		if l.current[id] == nil {
			l.violate("%s never finished, though its graph has ended", id)
		}
	}
}

// rolledBack forgets what happened after a mark, except for the run of a later
// input. Payments and spending stay.
func (l *ledger) rolledBack(to mark, except string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.works {
		if w.finished.After(to.at) && inputOf(w.id) != except && !w.undone {
			w.undone = true
			delete(l.current, w.id)
		}
	}
	for _, r := range l.runs {
		if r.id != except {
			r.rollBack(to)
		}
	}
	for _, q := range l.questions {
		q.rollBack(to.at)
	}
	l.rollBackTimers(to.at)
	l.rollBackSignals(to.at)
}
