package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// mustHappen lists counts that even a brief run must have, so that a change to
// the generator cannot quietly leave a feature out.
var mustHappen = []string{
	"client: direct", "client: queued",
	"delegation: declared", "delegation: forked", "delegation: nested", "delegation: graph", "delegation: function",
	"delegation: again, after a failure", "delegation: approved",
	"delegation: typed", "delegation: tool", "delegation: by a declared subagent",
	"follow-up: declared", "follow-up: forked", "follow-up: nested", "follow-up: after a failure",
	"question: answered", "question: answered, in a subagent", "question: expired",
	"call: pay", "call: wire", "call: command", "call: write", "call: replace", "call: search",
	"reply: main model", "reply: backup model", "reply: summary",
	"fault: " + string(killBefore), "fault: " + string(killAfter),
	"fault: " + string(unavailable), "fault: " + string(lostReply), "fault: " + string(full),
	"fault: " + string(outage), "fault: " + string(rateLimit), "fault: " + string(badKey),
	"fault: " + string(brokenStream), "fault: " + string(mendedStream), "fault: " + string(bankDown),
	"payment: approved", "payment: approved again, in doubt", "payment: always allowed",
	"payment: same approval, once the bank is back", "payment: not gated, once the bank is back",
	"request: accepted", "request: waits behind a pause", "request: stopped", "request: over budget", "request: over a cost cap",
	"request: refused answer", "request: refused input", "request: refused context", "request: refused by changed code",
	"operator: prune", "operator: copy", "operator: rollback", "operator: refused rollback", "operator: deploy",
	"operator: upgrade", "operator: upgrade under a child's question", "operator: upgrade under queued input",
	"operator: preflight finds a change", "operator: an older build is refused",
	"fault: at a " + string(atInboxWrite), "fault: at a " + string(atInboxRead), "fault: at a " + string(atIndex),
	"call: wait", "sleep: ended", "sleep: ended in a child or a subagent", "retry: after a long wait",
	"deadline: a question expired", "deadline: an approval expired", "deadline: an approval expired, in doubt",
	"deadline: a late answer lost", "deadline: a timely answer won, though it executed late",
	"signal: sent before its wait", "signal: sent during its wait", "signal: sent after its wait, and kept",
	"signal: sent as its task pauses", "signal: timed out", "signal: sent twice under an id", "signal: given back by a rollback",
	"parked run", "parked run: cancelled", "parked run: rolled back", "run added by the queue",
	"breakpoint", "error handler", "map: finished", "retry: afresh", "subgraph: linked", "channel: emptied for a new run",
	"delta: a reducer", "delta: a map's item",
}

// mustHappenInACrowd is the same for the second simulation.
var mustHappenInACrowd = []string{
	"clock: steps back", "fault: " + string(killBefore), "fault: " + string(killAfter), "fault: at a " + string(atInboxWrite),
	"steering: joins a run", "steering: starts the next run", "steering: waits out a pause, and joins what continues it",
	"steering: read after the results of calls", "steering: sent twice under an id", "steering: rolled back",
	"delayed run", "schedule: fires", "schedule: skips or misses a firing",
	"background task: reported", "background task: paused", "background task: deleted",
	"notice: paused", "notice: done", "notice: cancelled", "notice: given again, after a fault", "notice: given again, after the hook failed",
}

// A survey adds up the ledgers of many histories.
type survey struct {
	mu       sync.Mutex
	counts   map[string]int
	breaches map[string]*breach // by check
}

// A breach is the histories that fail one check.
type breach struct {
	count     int
	firstSeed uint64
	shortest  *ledger
}

func newSurvey() *survey {
	return &survey{counts: map[string]int{}, breaches: map[string]*breach{}}
}

func (s *survey) add(l *ledger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, n := range l.counts {
		s.counts[name] += n
	}
	if !l.failed() {
		return
	}
	b := s.breaches[l.check]
	if b == nil {
		b = &breach{firstSeed: l.seed, shortest: l}
		s.breaches[l.check] = b
	}
	b.count++
	b.firstSeed = min(b.firstSeed, l.seed)
	if len(l.trace) < len(b.shortest.trace) {
		b.shortest = l
	}
}

// table lists how often each thing happened.
func (s *survey) table() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s.counts)) {
		fmt.Fprintf(&text, "\n%9d %s", s.counts[name], name)
	}
	return text.String()
}

// failures describes each check that has failed, by its shortest history.
func (s *survey) failures() (texts []string) {
	for _, check := range slices.Sorted(maps.Keys(s.breaches)) {
		b := s.breaches[check]
		texts = append(texts, fmt.Sprintf("a check fails in %d histories, first with seed %d. The shortest is:\n%s\n%s",
			b.count, b.firstSeed, b.shortest.report(), b.shortest.reproduce()))
	}
	return texts
}

// missing returns what should have happened, and has not.
func (s *survey) missing(mustHappen []string) []string {
	return slices.DeleteFunc(slices.Clone(mustHappen), func(name string) bool { return s.counts[name] > 0 })
}
