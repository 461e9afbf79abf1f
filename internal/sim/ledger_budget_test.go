package sim

import (
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
)

// This file checks that a run keeps to its budget, and gets all of it.

// spending is a run's use of models.
type spending struct {
	// A resume that raises the budget may be lost, so the ledger knows only
	// that the budget in force lies between these.
	least, most graph.Budget

	admitted []string // the work of each model call that began
	refunded int64    // calls that met an outage
	peak     int64    // the most calls that can have counted at one time
}

// begun returns how many model calls have begun in a job and below it.
func (s *spending) begun(job string) (calls int64) {
	for _, id := range s.admitted {
		if within(id, job) {
			calls++
		}
	}
	return calls
}

// spent returns the usage of the replies in a job and below it.
func (l *ledger) spent(job string, withLost bool) graph.Budget {
	return l.sum(func(w *work) bool { return within(w.id, job) }, withLost)
}

// spentBySubagent returns the least that counts against a subagent's own budget.
// A rollback into its work takes nothing back, but one to before its first
// reply may remove the subagent, and the next is then another.
func (l *ledger) spentBySubagent(job string) graph.Budget {
	first := slices.IndexFunc(l.works, func(w *work) bool { return w.model != "" && within(w.id, job) && !w.lost && !w.undone })
	if first < 0 {
		return graph.Budget{}
	}
	since := l.works[first].finished
	return l.sum(func(w *work) bool { return within(w.id, job) && !w.finished.Before(since) }, false)
}

// sum returns the usage of some replies. Without the lost ones, that is the
// least that the product can have counted.
func (l *ledger) sum(includes func(*work) bool, withLost bool) (total graph.Budget) {
	for _, w := range l.works {
		if w.model != "" && includes(w) && (withLost || !w.lost) {
			total.Calls++
			total.Tokens += replyUsage.Total()
			total.Cost += replyCosts[w.model]
		}
	}
	return total
}

// usedUp reports whether some field of a budget has been spent.
func usedUp(budget, spent graph.Budget) bool {
	return budget.Calls > 0 && spent.Calls >= budget.Calls ||
		budget.Tokens > 0 && spent.Tokens >= budget.Tokens ||
		budget.Cost > 0 && spent.Cost >= budget.Cost
}

// admit records that a model call begins, in a job with a budget of its own
// of so many calls, or with none.
func (l *ledger) admit(id string, jobBudget int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.run(id)
	if spent := l.spent(r.id, false); usedUp(r.most, spent) {
		l.violate("%s calls a model, though its run has spent %+v of %+v", id, spent, r.most)
	}
	if spent := l.spentBySubagent(jobOf(id)); usedUp(graph.Budget{Calls: jobBudget}, spent) {
		l.violate("%s calls a model, though its subagent has made %d calls of %d", id, spent.Calls, jobBudget)
	}
	l.checkDelegated(id)
	r.admitted = append(r.admitted, id)
	r.peak = max(r.peak, int64(len(r.admitted))-r.refunded)
}

// refund records that a call has met an outage, and so must use no budget.
func (l *ledger) refund(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.broken {
		r := l.run(id)
		r.refunded++
		l.unsavedRefunds = append(l.unsavedRefunds, r)
	}
}

// reply records that a model has replied, and returns the receipt.
func (l *ledger) reply(id, model string, c caller) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.addWork(id, c)
	w.model = model
	l.counts["reply: "+model+" model"]++
	if strings.Contains(id, summaryWork) {
		l.counts["reply: summary"]++
	}
	return w.receipt
}

// checkBudgetError checks that a run which says so has used up its budget, and
// names the outcome.
func (l *ledger) checkBudgetError(r *run, err error) string {
	spent := l.mostSpent(r)
	if !usedUp(r.least, spent) {
		l.violate("%s has spent at most %+v of %+v, and fails: %v", r.id, spent, r.least, err)
	}
	if usedUp(graph.Budget{Cost: r.least.Cost}, spent) {
		return "over a cost cap"
	}
	return "over budget"
}

// raise raises one field of a run's budget that may be used up, and returns a
// budget with that field alone, for a resume. It may also return none.
func (l *ledger) raise(input string, d dice) (raised graph.Budget) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.run(input)
	spent := l.mostSpent(r)
	switch {
	case usedUp(graph.Budget{Calls: r.least.Calls}, spent) && d.chance(80):
		r.most.Calls = max(r.most.Calls, 2*r.least.Calls)
		raised.Calls = r.most.Calls
	case usedUp(graph.Budget{Tokens: r.least.Tokens}, spent) && d.chance(80):
		r.most.Tokens = max(r.most.Tokens, 2*r.least.Tokens)
		raised.Tokens = r.most.Tokens
	case usedUp(graph.Budget{Cost: r.least.Cost}, spent) && d.chance(80):
		r.most.Cost = max(r.most.Cost, 2*r.least.Cost)
		raised.Cost = r.most.Cost
	}
	return raised
}

// mostSpent returns the most that the product can have counted for a run.
func (l *ledger) mostSpent(r *run) graph.Budget {
	spent := l.spent(r.id, true)
	spent.Calls = r.peak
	return spent
}

// raised records that a resume with a raised budget was accepted.
func (s *spending) raised(to graph.Budget) {
	s.least.Calls = max(s.least.Calls, to.Calls)
	s.least.Tokens = max(s.least.Tokens, to.Tokens)
	s.least.Cost = max(s.least.Cost, to.Cost)
}

// atMost reports whether no field of a is above that of b.
func atMost(a, b graph.Budget) bool {
	return a.Calls <= b.Calls && a.Tokens <= b.Tokens && a.Cost <= b.Cost
}

// checkUsage checks what a thread says that it has spent. Tokens and cost must
// cover every saved reply, and no more than all replies.
func (l *ledger) checkUsage(v *view) {
	covers := func(usage graph.Accounts, includes func(*work) bool) bool {
		total := usage.Total()
		said := graph.Budget{Tokens: total.Total(), Cost: total.Cost}
		least := l.sum(includes, false)
		least.Calls = 0
		return atMost(least, said) && atMost(said, l.sum(includes, true))
	}
	if !covers(v.ThreadUsage, func(*work) bool { return true }) {
		l.violate("the thread's usage is wrong: %+v", v.ThreadUsage)
	}
	for _, name := range []string{mainModel, backupModel} {
		usage := graph.Accounts{name: v.ModelUsage[providerName+":"+name]}
		if !covers(usage, func(w *work) bool { return w.model == name && within(w.id, v.latest()) }) {
			l.violate("the run's usage of the %s model is wrong: %+v", name, v.ModelUsage)
		}
	}
}
