package display

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// Events are those that a [Progress] needs.
const Events = graph.EventValues | graph.EventUpdate | graph.EventToken | graph.EventInterrupt | graph.EventProgress

// A Progress shows a run. On a terminal it is a live tree, from which each of
// the main agent's calls scrolls away as it finishes. Elsewhere it is a log.
//
// A reply streams below the tree. Whether it is the answer is known only once
// it is whole, so the caller prints that.
type Progress struct {
	screen  *Screen
	pending []request
	answers []graph.Answer
	stop    chan struct{}
	ticking sync.WaitGroup

	mu      sync.Mutex
	root    call
	runs    map[string]*call // runs has the call that started each child run, by namespace.
	reply   strings.Builder
	replyID string
	ticks   int
}

// A request is an approval or a question that waited before the run.
type request struct {
	id   string
	path []string // path has the ids of the calls that lead to it, and its own last.

	deadline time.Time
	inDoubt  bool
}

// requestsOf returns those of a snapshot, which may be nil.
func requestsOf(snap *graph.Snapshot) (all []request) {
	add := func(id string, chain []agent.Delegation, callID string, deadline time.Time, inDoubt bool) {
		var path []string
		for _, d := range chain {
			path = append(path, d.CallID)
		}
		all = append(all, request{id: id, path: append(path, callID), deadline: deadline, inDoubt: inDoubt})
	}
	for _, a := range agent.Approvals(snap) {
		add(a.ID, a.Chain, a.CallID, a.Deadline, a.InDoubt)
	}
	for _, q := range agent.Questions(snap) {
		add(q.ID, q.Chain, q.CallID, q.Deadline, false)
	}
	return all
}

// Progress starts to show a run, which answers some of what waited in the snapshot
// before. That may be nil. The caller must close the Progress.
func (s *Screen) Progress(before *graph.Snapshot, answers []graph.Answer) *Progress {
	p := &Progress{screen: s, pending: requestsOf(before), answers: answers, stop: make(chan struct{})}
	if s.canRedraw {
		p.ticking.Go(p.tick)
	}
	return p
}

// tick redraws the live rows until the Progress is closed. A panic in drawing
// ends only the animation, since the run may be in the middle of a call.
func (p *Progress) tick() {
	defer func() {
		if value := recover(); value != nil {
			slog.Error("a panic while drawing progress", "panic", value, "stack", string(debug.Stack()))
		}
	}()
	ticker := time.NewTicker(80 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			p.animate()
		case <-p.stop:
			return
		}
	}
}

// animate draws the next frame.
func (p *Progress) animate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ticks++
	p.show(nil)
}

// Close leaves the unfinished calls on the screen, and nothing live.
func (p *Progress) Close() {
	close(p.stop)
	p.ticking.Wait()
	if !p.screen.canRedraw {
		return
	}
	var rows []row
	for _, c := range p.root.children {
		c.stop()
		rows = append(rows, c.rows("", len(c.children))...)
	}
	p.screen.update(p.clip(rows), nil)
}

// Event takes the run's next event.
func (p *Progress) Event(e graph.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	parent := p.callOf(e.Namespace, e.Labels[compiled.LabelCall])
	if parent == nil {
		return
	}
	who := e.Labels[compiled.LabelAgent]
	switch e.Kind {
	case graph.EventToken:
		p.token(e)
	case graph.EventValues:
		// After a resume, this is the only word of the calls that are open.
		for _, c := range openCalls(state.Messages.Get(e.State)) {
			p.start(parent, who, c)
		}
	case graph.EventUpdate:
		for _, m := range state.Messages.Get(e.Update) {
			p.message(parent, who, m)
		}
	case graph.EventProgress:
		noteOutput(parent, e)
	case graph.EventInterrupt:
		if a, ok := agent.ApprovalOf(*e.Interrupt); ok {
			p.hold(parent.child(a.CallID))
		}
		if q, ok := agent.QuestionOf(*e.Interrupt); ok {
			p.hold(parent.child(q.CallID))
		}
	}
}

// callOf returns the call that the run in a namespace works for, given that call's id, or
// nil. An id is unique only among one agent's calls, so it is sought in the nearest run above.
func (p *Progress) callOf(namespace, id string) *call {
	if namespace == "" {
		return &p.root
	}
	if c := p.runs[namespace]; c != nil {
		return c
	}
	above := &p.root
	for outer := namespace; above == &p.root && strings.Contains(outer, "|"); {
		outer = outer[:strings.LastIndex(outer, "|")]
		above = cmp.Or(p.runs[outer], above)
	}
	c := above.child(id)
	if c == nil && above != &p.root && above.id == id {
		c = above // It is a graph inside that subagent.
	}
	if p.runs == nil {
		p.runs = map[string]*call{}
	}
	p.runs[namespace] = c
	return c
}

// token adds to the main agent's reply, or withdraws it.
func (p *Progress) token(e graph.Event) {
	if e.Delta.Withdraw && e.MessageID == p.replyID {
		p.reply.Reset()
	}
	if e.Namespace != "" || e.Delta.Kind != model.PartText {
		return
	}
	if e.MessageID != p.replyID {
		p.reply.Reset()
		p.replyID = e.MessageID
	}
	p.reply.WriteString(e.Delta.Text)
}

// hold marks a call, which may be nil, as waiting for a person.
func (p *Progress) hold(c *call) {
	if c != nil && c.stage != waiting {
		c.stage = waiting
		p.log(c)
	}
}

// openCalls returns the calls of the last reply that have no result.
func openCalls(messages []model.Message) []model.Call {
	hasResult := map[string]bool{}
	for _, m := range slices.Backward(messages) {
		if m.Role != model.RoleTool {
			return slices.DeleteFunc(m.Calls(), func(c model.Call) bool { return hasResult[c.ID] })
		}
		hasResult[m.CallID] = true
	}
	return nil
}

// message starts the calls that a reply makes, or finishes the call of a result.
func (p *Progress) message(parent *call, who string, m model.Message) {
	if m.Role == model.RoleTool {
		p.finish(parent, m)
		return
	}
	calls := m.Calls()
	if len(calls) > 0 && parent == &p.root {
		// The text that streamed was not the answer, so it is printed here.
		p.reply.Reset()
		if strings.TrimSpace(m.Text()) != "" {
			p.show(p.screen.block("│ ", m.Text()))
		}
	}
	for _, c := range calls {
		p.start(parent, who, c)
	}
}

// finish records a call's result. A call of the main agent then leaves the tree.
func (p *Progress) finish(parent *call, result model.Message) {
	c := parent.child(result.CallID)
	if c == nil {
		return
	}
	switch {
	case c.verdict == rejected:
		c.stage = declined
	case result.IsError && threads.Overdue(c.deadline):
		c.stage = declined
		c.verdict = expired
	case result.IsError:
		c.stage = failed
		c.note = brief(result.Text())
	default:
		c.stage = succeeded
	}
	p.log(c)
	if parent != &p.root {
		return
	}
	parent.children = slices.DeleteFunc(parent.children, func(other *call) bool { return other == c })
	if p.screen.canRedraw {
		p.show(p.clip(c.rows("", len(c.children))))
	}
}

// start adds a call to the tree, unless it is there. If a request was pending
// for it, the call shows its answer, or that it still waits.
func (p *Progress) start(parent *call, who string, made model.Call) {
	if parent.child(made.ID) != nil {
		return
	}
	path := append(slices.Clip(parent.path), made.ID)
	c := &call{id: made.ID, path: path, label: label(made), agent: brief(who), asks: made.Name == agent.AskUserTool}
	for _, r := range p.pending {
		leadsThere := len(path) <= len(r.path) && slices.Equal(path, r.path[:len(path)])
		answer := slices.IndexFunc(p.answers, func(answer graph.Answer) bool { return answer.ID == r.id })
		if answer < 0 && leadsThere && !threads.Overdue(r.deadline) {
			c.stage = waiting
		}
		switch {
		case !slices.Equal(path, r.path):
		case answer < 0:
			c.deadline = r.deadline
		default:
			c.decide(made, p.answers[answer], r.inDoubt)
		}
	}
	parent.children = append(parent.children, c)
	parent.stage = running
	p.log(c)
}

// log prints a call's new stage, where there is no tree to show it.
func (p *Progress) log(c *call) {
	if !p.screen.canRedraw {
		r := c.row("→")
		r.text = "[" + c.agent + "] " + r.text
		p.screen.print(p.clip([]row{r})...)
	}
}

// clip shortens each row to the width of the screen.
func (p *Progress) clip(rows []row) []row {
	for i, r := range rows {
		rows[i].text = clipBeforeVerdict(r.text, p.screen.room(r.margin))
	}
	return rows
}

// show prints rows for good, and draws the live part again.
func (p *Progress) show(rows []row) {
	var live []row
	if p.screen.canRedraw {
		live = p.clip(p.frame())
	}
	p.screen.update(rows, live)
}

var spinner = strings.Split("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", "")

// frame returns the live rows, which must fit or they could not be erased.
func (p *Progress) frame() []row {
	cols, height := p.screen.size()
	height -= 2 // The cursor has a line above them, and the last line stays free.
	if height < 1 {
		return nil
	}
	spin := spinner[p.ticks%len(spinner)]
	switch {
	case len(p.root.children) > 0:
		return p.treeRows(spin, height)
	case p.reply.Len() == 0:
		return []row{{spin + " ", cyan, "thinking", dim}}
	}
	// Only the end of a long reply can be seen, so only that is wrapped.
	end := text.Tail(p.reply.String(), utf8.UTFMax*cols*height)
	rows := p.screen.block("│ ", end)
	return rows[max(len(rows)-height, 0):]
}

// treeRows shows the open calls, with as many finished children as there is
// room for.
func (p *Progress) treeRows(spin string, height int) []row {
	var rows []row
	for _, keep := range []int{5, 1, 0} {
		rows = nil
		for _, c := range p.root.children {
			rows = append(rows, c.rows(spin, keep)...)
		}
		if len(rows) <= height {
			return rows
		}
	}
	more := fmt.Sprintf("%d more", len(rows)-height+1)
	return append(rows[:height-1], row{"… ", dim, more, dim})
}
