package sim

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
)

// This file checks that each input is applied once or refused aloud, and that
// its run continues where it was, as the same user.

// A fate is what the sender of an input or an answer knows of it.
type fate string

const (
	uncertain fate = "uncertain" // A fault hid the outcome, or there is none yet.
	accepted  fate = "accepted"
	refused   fate = "refused"
	undone    fate = "rolled back"
)

// A run is an input, and all that follows from it.
type run struct {
	id      string
	options graph.Options
	caller  caller
	fate    fate

	ended     bool
	abandoned bool // Input that may drop it was sent before it had ended.

	spending
	held    map[string]bool      // work at whose breakpoint the run has been seen to pause
	passed  map[string]time.Time // work that has begun after its breakpoint
	written map[*toolCall]time.Time
}

// addRun records an input that is about to be sent.
func (l *ledger) addRun(id string, c caller, options graph.Options) *run {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &run{
		id: id, options: options, caller: c, fate: uncertain,
		spending: spending{most: options.Budget, least: options.Budget},
		held:     map[string]bool{}, passed: map[string]time.Time{}, written: map[*toolCall]time.Time{},
	}
	for _, earlier := range l.runs {
		earlier.abandoned = earlier.abandoned || options.Abandon && !earlier.ended
	}
	l.runs[id] = r
	return r
}

// run returns the run of a job or a piece of work.
func (l *ledger) run(id string) *run {
	r := l.runs[inputOf(id)]
	if r == nil {
		l.violate("%q is at work, and belongs to no input", id)
		return &run{}
	}
	return r
}

func (r *run) rollBack(to mark) {
	if !slices.Contains(to.view.inputs, r.id) {
		r.fate = undone
	}
	maps.DeleteFunc(r.passed, func(_ string, at time.Time) bool { return at.After(to.at) })
	maps.DeleteFunc(r.written, func(_ *toolCall, at time.Time) bool { return at.After(to.at) })
	r.least = r.options.Budget
}

func (l *ledger) checkCaller(id string, c caller) {
	r := l.run(id)
	if r.fate == refused || r.fate == undone {
		l.violate("%s is at work, though its input was %s", id, r.fate)
	}
	if c != r.caller {
		l.violate("%s works for %+v, but its run is for %+v", id, c, r.caller)
	}
}

// toolsNode is the node of an agent that runs its calls.
const toolsNode = "tools"

// hasBreakpoint reports whether the run must pause before a piece of work.
func (r *run) hasBreakpoint(id string) bool {
	return slices.ContainsFunc(r.options.PauseBefore, func(node string) bool {
		return id == r.id+":"+original(node) || node == toolsNode && jobOf(id) == r.id
	})
}

// enter records that a node or a tool call begins, or begins again.
func (l *ledger) enter(id string, c caller) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries++
	l.checkCaller(id, c)
	l.checkUnfinished(id)
	r := l.run(id)
	if !r.hasBreakpoint(id) {
		return
	}
	if !r.held[id] {
		l.violate("%s begins without having paused at its breakpoint", id)
	}
	if r.passed[id].IsZero() {
		r.passed[id] = time.Now()
	}
}

// atBreakpoint checks a pause that asks nothing, given the work that is next.
func (l *ledger) atBreakpoint(next []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts["breakpoint"]++
	due := false
	for _, id := range next {
		r := l.run(id)
		if !r.passed[id].IsZero() {
			l.violate("the run pauses again before %s, though that breakpoint was released", id)
		}
		due = due || r.hasBreakpoint(id)
		r.held[id] = true
	}
	if !due {
		l.violate("the run pauses before %q, with no question and no breakpoint", next)
	}
}

// A view is a thread at rest, as the product shows it.
type view struct {
	*graph.Snapshot // nil if the thread has no checkpoint
	status          checkpoint.Status
	inputs, trail   []string
	interrupts      []graph.Interrupt
	waits           []graph.Wait
}

// latest returns the id of the input that was applied last, or "".
func (v *view) latest() string {
	if len(v.inputs) == 0 {
		return ""
	}
	return v.inputs[len(v.inputs)-1]
}

func (v *view) unfinished() bool { return v.Snapshot != nil && len(v.Tasks) > 0 }

func (v *view) waitsFor(interrupt string) bool {
	return slices.ContainsFunc(v.interrupts, func(in graph.Interrupt) bool { return in.ID == interrupt })
}

// same reports whether two views show the same progress.
func (v *view) same(other *view) bool {
	return v.status == other.status && slices.Equal(v.inputs, other.inputs) && slices.Equal(v.trail, other.trail) &&
		slices.Equal(v.waits, other.waits) &&
		slices.EqualFunc(v.interrupts, other.interrupts, func(a, b graph.Interrupt) bool { return a.ID == b.ID })
}

// inspect checks a thread at rest.
func (l *ledger) inspect(v *view, p *plan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracef("  the thread is %s, with inputs %v, %d questions and %d waits", v.status, v.inputs, len(v.interrupts), len(v.waits))
	l.checkInputs(v)
	l.checkTrail(v)
	l.checkLargeItems(v)
	l.checkQuestions(v)
	l.checkWaits(v)
	for i, id := range v.inputs {
		r := l.run(id)
		if i+1 == len(v.inputs) {
			r.ended = v.status == checkpoint.Done
		} else if !r.abandoned {
			r.ended = true
		}
		if r.ended {
			l.checkEnded(r, v, p)
		}
	}
	if v.latest() != "" {
		l.checkStoredRun(l.run(v.latest()), v.Run)
		l.checkUsage(v)
	}
}

// checkStoredRun checks that a run still has the user and limits of its input.
func (l *ledger) checkStoredRun(r *run, stored graph.Run) {
	c := caller{principal: stored.Principal, label: stored.Labels[inputLabel]}
	_ = json.Unmarshal(stored.Context, &c.tenant) // A run may have no context.
	o := r.options
	sameLimits := stored.StepLimit == o.StepLimit && stored.Concurrency == o.Concurrency && slices.Equal(stored.PauseBefore, o.PauseBefore)
	sameBudget := atMost(r.least, stored.Budget) && atMost(stored.Budget, r.most)
	if c != r.caller || !sameLimits || !sameBudget {
		l.violate("%s is stored for %+v as %+v, but began for %+v with %+v", r.id, c, stored, r.caller, o)
	}
}

func (l *ledger) checkInputs(v *view) {
	for _, id := range slices.Sorted(maps.Keys(l.runs)) {
		r := l.runs[id]
		i := slices.Index(v.inputs, id)
		switch {
		case i < 0 && r.fate == accepted:
			l.violate("input %s was accepted, and is not in the thread", id)
		case i < 0:
		case r.fate == refused || r.fate == undone:
			l.violate("input %s was %s, and is in the thread", id, r.fate)
		case slices.Contains(v.inputs[i+1:], id):
			l.violate("input %s was applied twice", id)
		default:
			r.fate = accepted
		}
	}
}

// checkTrail checks that the state holds no result twice, and none that was
// replaced or rolled back.
func (l *ledger) checkTrail(v *view) {
	for i, receipt := range v.trail {
		w := l.workOf(receipt)
		if l.current[w.id] != w || slices.Contains(v.trail[:i], receipt) {
			l.violate("the state has a result of %s too many: %s in %v", w.id, receipt, v.trail)
		}
	}
}

// checkEnded checks that a run which has ended did all its work, and lost none.
func (l *ledger) checkEnded(r *run, v *view, p *plan) {
	l.checkFinished(p.works(r.id))
	for _, w := range l.works {
		kept := inputOf(w.id) == r.id && l.current[w.id] == w && !w.lost
		// A subagent that fails hands back its files, and nothing else.
		dropped := slices.ContainsFunc(l.failedJobs, func(job string) bool { return within(w.id, job) })
		switch present := slices.Contains(v.trail, w.receipt); {
		case present && dropped:
			l.violate("what %s wrote is in the state, though its subagent failed", w.id)
		case kept && w.onTrail && !present && !dropped:
			l.violate("what %s wrote is lost: %s is not in %v", w.id, w.receipt, v.trail)
		}
	}
	if p.agent == nil {
		return // An outermost workflow does not declare the files.
	}
	for c := range r.written {
		want := c.file()
		got, _ := files.Channel.Get(v, want.Path)
		if string(got) != want.Content {
			l.violate("the file that %s wrote is lost: %s holds %.40q", c.work(), want.Path, got)
		}
	}
}
