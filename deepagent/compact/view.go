package compact

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// A view is a conversation with its summary applied.
type view struct {
	messages []model.Message
	size     int

	summary string // "" if none applies
	// start is the index in the conversation of the first message that is neither
	// summarized nor a leading system message.
	start int

	// The newest reply was charged this many tokens for messages of this size.
	charged, chargedSize int
}

// rate returns how many bytes make a token. It starts from the usual figure,
// and adds what the provider last counted beyond that. The addition is bounded
// because an edit may have removed most of what was counted.
func (v *view) rate(fixed int) float64 {
	before, now := fixed+v.chargedSize, fixed+v.size
	excess := min(v.charged*bytesPerToken-before, 3*before)
	if excess <= 0 {
		return bytesPerToken
	}
	return bytesPerToken * float64(now) / float64(now+excess)
}

var caches graph.Local[cache]

// A cache holds a run's view, so that each step looks only at new messages.
type cache struct {
	// failed is set if the last try at a summary failed.
	failed atomic.Bool

	mu   sync.Mutex
	view view

	// The view is of these. Messages never change in place, so a conversation
	// that starts at the same address starts with the same messages.
	first   *model.Message
	seen    int
	summary Summary

	// stale is the index before which replies were charged without the summary.
	stale int
}

// look returns the view of a conversation under the summary s. It weighs only
// the messages that are new since the last call, unless either has been edited.
func (c *cache) look(conversation []model.Message, s Summary) view {
	if len(conversation) == 0 {
		return view{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.first != nil && c.summary != s || c.first == nil && inheritsSummary(conversation) {
		c.stale = len(conversation)
	}
	if c.first != &conversation[0] || c.seen > len(conversation) || c.summary != s {
		c.restart(conversation, s)
	}
	v := &c.view
	for i := c.seen; i < len(conversation); i++ {
		m := &conversation[i]
		if m.Role == model.RoleAssistant && i >= c.stale {
			v.charged, v.chargedSize = int(m.Usage.Input), v.size
		}
		v.size += weigh(m)
	}
	if v.summary == "" {
		v.messages = conversation
	} else {
		v.messages = append(v.messages, conversation[c.seen:]...)
	}
	c.seen = len(conversation)
	out := *v
	out.messages = slices.Clip(out.messages)
	return out
}

// inheritsSummary reports whether a conversation is a fork of a summarized one.
func inheritsSummary(conversation []model.Message) bool {
	i := slices.IndexFunc(conversation, func(m model.Message) bool { return m.Role != model.RoleSystem })
	return i >= 0 && strings.HasPrefix(conversation[i].ID, summaryID)
}

// restart begins the view afresh, with the leading system messages and the summary.
func (c *cache) restart(conversation []model.Message, s Summary) {
	lead := 0
	for lead < len(conversation) && conversation[lead].Role == model.RoleSystem {
		lead++
	}
	v := view{messages: conversation[:lead:lead], start: lead}
	start := s.place(conversation[lead:])
	if start >= 0 {
		v.messages, v.summary, v.start = append(v.messages, s.message()), s.Text, lead+start
	}
	v.size = weighAll(v.messages)
	c.view, c.first, c.seen, c.summary = v, &conversation[0], v.start, s
}

// place returns the index of the first message that s does not cover, or -1.
func (s Summary) place(messages []model.Message) int {
	if s.Text == "" {
		return -1
	}
	for i := len(messages) - 1; i >= 0; i-- {
		id := messages[i].ID
		switch {
		case id == "" || id != s.Last && id != s.Next:
			continue
		case id == s.Last:
			i++
		}
		for i < len(messages) && messages[i].Role == model.RoleTool {
			// An edit has answered a call that the summary covers.
			i++
		}
		return i
	}
	return -1
}

// summaryID starts the id of the message that holds a summary.
const summaryID = "summary-"

func (s Summary) message() model.Message {
	m := model.User("The start of this conversation was too long to keep, so here is a summary of it. " +
		"It is a record, not a new request. Carry on from where it ends.\n\n" + s.Text)
	m.ID = summaryID + s.Last
	return m
}
