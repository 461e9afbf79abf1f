package display

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// Events are those that a [Progress] needs.
const Events = graph.EventValues | graph.EventUpdate | graph.EventToken | graph.EventInterrupt

// A Progress shows a run. On a terminal it is a live tree, from which each of
// the main agent's calls scrolls away as it finishes. Elsewhere it is a log.
//
// A reply streams below the tree. Whether it is the answer is known only once
// it is whole, so the caller prints that.
type Progress struct {
	screen  *Screen
	pending []agent.Approval
	answers []graph.Answer
	stop    chan struct{}
	ticking sync.WaitGroup

	mu      sync.Mutex
	root    call
	reply   strings.Builder
	replyID string
	ticks   int
}

// Progress starts to show a run, which answers some of the approvals that were
// pending. The caller must close it.
func (s *Screen) Progress(pending []agent.Approval, answers []graph.Answer) *Progress {
	p := &Progress{screen: s, pending: pending, answers: answers, stop: make(chan struct{})}
	if s.moves {
		p.ticking.Go(p.tick)
	}
	return p
}

func (p *Progress) tick() {
	ticker := time.NewTicker(80 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			p.mu.Lock()
			p.ticks++
			p.show(nil)
			p.mu.Unlock()
		case <-p.stop:
			return
		}
	}
}

// Close leaves the unfinished calls on the screen, and nothing live.
func (p *Progress) Close() {
	close(p.stop)
	if p.ticking.Wait(); !p.screen.moves {
		return
	}
	var rows []row
	for _, c := range p.root.children {
		held := false
		for _, c := range append(slices.Clone(c.children), c) {
			if held = held || c.stage == waiting; c.stage == running {
				c.stage = stopped
			}
		}
		if held {
			c.stage = waiting
		}
		rows = append(rows, c.rows("", len(c.children))...)
	}
	p.screen.update(p.clip(rows), nil)
}

// Event takes the run's next event.
func (p *Progress) Event(e graph.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	parent := &p.root
	if e.Namespace != "" {
		if parent = p.root.child(e.Labels[compiled.LabelCall]); parent == nil {
			return
		}
	}
	who := e.Labels[compiled.LabelAgent]
	switch e.Kind {
	case graph.EventToken:
		if e.Delta.Withdraw && e.MessageID == p.replyID {
			p.reply.Reset()
		}
		if e.Namespace == "" && e.Delta.Kind == model.PartText {
			if e.MessageID != p.replyID {
				p.reply.Reset()
			}
			p.replyID = e.MessageID
			p.reply.WriteString(e.Delta.Text)
		}
	case graph.EventValues:
		// After a resume, this is the only word of the calls that are open.
		for _, c := range openCalls(state.Messages.Get(e.State)) {
			p.start(parent, who, c)
		}
	case graph.EventUpdate:
		for _, m := range state.Messages.Get(e.Update) {
			p.message(parent, who, m)
		}
	case graph.EventInterrupt:
		if a, ok := agent.ApprovalOf(*e.Interrupt); ok {
			if c := parent.child(a.CallID); c != nil && c.stage != waiting {
				c.stage = waiting
				p.log(c)
			}
		}
	}
}

// openCalls returns the calls of the last reply that have no result.
func openCalls(messages []model.Message) []model.Call {
	answered := map[string]bool{}
	for _, m := range slices.Backward(messages) {
		if m.Role != model.RoleTool {
			return slices.DeleteFunc(m.Calls(), func(c model.Call) bool { return answered[c.ID] })
		}
		answered[m.CallID] = true
	}
	return nil
}

func (p *Progress) message(parent *call, who string, m model.Message) {
	if calls := m.Calls(); len(calls) > 0 {
		if parent == &p.root {
			if p.reply.Reset(); strings.TrimSpace(m.Text()) != "" {
				p.show(p.screen.block("│ ", m.Text()))
			}
		}
		for _, c := range calls {
			p.start(parent, who, c)
		}
	}
	c := parent.child(m.CallID)
	if m.Role != model.RoleTool || c == nil {
		return
	}
	if c.stage = succeeded; m.IsError {
		c.stage, c.note = failed, brief(m.Text())
	}
	if p.log(c); parent == &p.root {
		parent.children = slices.DeleteFunc(parent.children, func(o *call) bool { return o == c })
		if p.screen.moves {
			p.show(p.clip(c.rows("", len(c.children))))
		}
	}
}

func (p *Progress) start(parent *call, who string, made model.Call) {
	if parent.child(made.ID) != nil {
		return
	}
	c := &call{id: made.ID, label: label(made), agent: brief(who)}
	for _, a := range p.pending {
		var via string // the main agent's call that led to it
		if len(a.Chain) > 0 {
			via = a.Chain[0].CallID
		}
		own := via == parent.id && a.CallID == c.id
		switch i := slices.IndexFunc(p.answers, func(answer graph.Answer) bool { return answer.ID == a.ID }); {
		case i < 0 && (own || parent.id == "" && via == c.id):
			c.stage = waiting
		case i >= 0 && own:
			c.label = decidedLabel(made, p.answers[i])
		}
	}
	parent.children = append(parent.children, c)
	parent.stage = running
	p.log(c)
}

// log prints a call's new stage, where there is no tree to show it.
func (p *Progress) log(c *call) {
	if !p.screen.moves {
		r := c.row("", "→")
		r.text = "[" + c.agent + "] " + r.text
		p.screen.print(p.clip([]row{r})...)
	}
}

func (p *Progress) clip(rows []row) []row {
	for i, r := range rows {
		rows[i].text = Clip(r.text, p.screen.room(r.margin))
	}
	return rows
}

// show prints rows for good, and draws the live part again.
func (p *Progress) show(rows []row) {
	var live []row
	if p.screen.moves {
		live = p.clip(p.frame())
	}
	p.screen.update(rows, live)
}

var spinner = strings.Split("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", "")

// frame returns the live rows, which must fit or they could not be erased.
func (p *Progress) frame() (rows []row) {
	cols, height := p.screen.size()
	if height -= 2; height < 1 {
		return nil
	}
	spin := spinner[p.ticks%len(spinner)]
	if len(p.root.children) == 0 {
		text := p.reply.String()
		from := max(len(text)-4*cols*height, 0)
		for from < len(text) && !utf8.RuneStart(text[from]) {
			from++
		}
		if text == "" {
			return []row{{spin + " ", cyan, "thinking", dim}}
		}
		rows = p.screen.block("│ ", text[from:])
		return rows[max(len(rows)-height, 0):]
	}
	for _, keep := range []int{5, 1, 0} {
		rows = nil
		for _, c := range p.root.children {
			rows = append(rows, c.rows(spin, keep)...)
		}
		if len(rows) <= height {
			return rows
		}
	}
	return append(rows[:height-1], row{"… ", dim, fmt.Sprintf("%d more", len(rows)-height+1), dim})
}
