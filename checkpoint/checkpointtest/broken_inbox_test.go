package checkpointtest

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A brokenInbox is Memory with some methods of InboxSaver replaced.
type brokenInbox struct {
	*brokenRuns
	memory     *checkpoint.Memory
	amendInbox func(ctx context.Context, id string, keys []string, plan inboxPlanner) error
	messages   func(ctx context.Context, id, to string) iter.Seq2[message, error]
	due        func(ctx context.Context) iter.Seq2[message, error]
	threads    func(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error]
}

func (s *brokenInbox) AmendInbox(ctx context.Context, id string, keys []string, plan inboxPlanner) error {
	return s.amendInbox(ctx, id, keys, plan)
}

func (s *brokenInbox) Message(ctx context.Context, id, key string) (message, error) {
	return s.memory.Message(ctx, id, key)
}

func (s *brokenInbox) Messages(ctx context.Context, id, to string) iter.Seq2[message, error] {
	return s.messages(ctx, id, to)
}

func (s *brokenInbox) Due(ctx context.Context) iter.Seq2[message, error] { return s.due(ctx) }

func (s *brokenInbox) Threads(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error] {
	return s.threads(ctx, q)
}

func wrapInbox(m *checkpoint.Memory) *brokenInbox {
	return &brokenInbox{wrapRuns(m), m, m.AmendInbox, m.Messages, m.Due, m.Threads}
}

// replanInbox is the flaw of standing between AmendInbox and each plan.
func replanInbox(between func(inboxPlanner, agenda, inbox) (amendment, error)) func(*brokenInbox) {
	return func(s *brokenInbox) {
		s.amendInbox = func(ctx context.Context, id string, keys []string, plan inboxPlanner) error {
			return s.memory.AmendInbox(ctx, id, keys, func(a agenda, in inbox) (amendment, error) { return between(plan, a, in) })
		}
	}
}

// rebatch is the flaw of changing each batch of AmendInbox.
func rebatch(change func(*batch)) func(*brokenInbox) {
	return replanInbox(func(plan inboxPlanner, seen agenda, in inbox) (amendment, error) {
		a, err := plan(seen, in)
		change(&a.Batch)
		return a, err
	})
}

// repost is the flaw of changing each message that AmendInbox posts.
func repost(change func(*message)) func(*brokenInbox) {
	return rebatch(func(b *batch) {
		b.Post = slices.Clone(b.Post)
		for i := range b.Post {
			change(&b.Post[i])
		}
	})
}

func redue(change func([]message) []message) func(*brokenInbox) {
	return func(s *brokenInbox) {
		s.due = func(ctx context.Context) iter.Seq2[message, error] { return eager(s.memory.Due(ctx), change) }
	}
}

// rehead is the flaw of listing every head, and changing each before the query is applied.
func rehead(change func(*checkpoint.Thread)) func(*brokenInbox) {
	return func(s *brokenInbox) {
		s.threads = func(ctx context.Context, q checkpoint.Query) iter.Seq2[checkpoint.Thread, error] {
			return eager(s.memory.Threads(ctx, checkpoint.Query{}), func(all []checkpoint.Thread) []checkpoint.Thread {
				return slices.DeleteFunc(all, func(t checkpoint.Thread) bool {
					change(&t)
					return !q.Match(t)
				})
			})
		}
	}
}

// inboxFlaws is as flaws, for the cases on inboxes and parked runs.
var inboxFlaws = map[string]func(*brokenInbox){
	"Asleep":          rehead(func(t *checkpoint.Thread) { t.Asleep = false }),
	"AsleepCost":      rehead(func(*checkpoint.Thread) {}),
	"ConcurrentPosts": replanInbox(func(plan inboxPlanner, a agenda, _ inbox) (amendment, error) { return plan(a, inbox{}) }),
	"DamagedMessage":  func(*brokenInbox) {}, // Nothing reports the damage.
	"InboxAliasing": rebatch(func(b *batch) {
		for i := range b.Post {
			b.Post[i].Thread = "t"
		}
	}),
	"InboxAtomic": func(s *brokenInbox) {
		s.amendInbox = func(ctx context.Context, id string, _ []string, plan inboxPlanner) error {
			a, err := plan(agenda{}, inbox{})
			return errors.Join(err,
				s.memory.Amend(ctx, id, nil, fixed(amendment{Batch: a.Batch})),
				s.memory.Amend(ctx, id, nil, fixed(amendment{Put: a.Put})))
		}
	},
	"InboxContext": func(s *brokenInbox) {
		s.due = func(ctx context.Context) iter.Seq2[message, error] { return s.memory.Due(context.WithoutCancel(ctx)) }
	},
	"InboxCost":    redue(slices.Clip),
	"InboxDelete":  rebatch(func(b *batch) { b.Delete = false }),
	"InboxDurable": func(*brokenInbox) {}, // Reopen forgets everything.
	"InboxFencing": func(s *brokenInbox) { runFlaws["AmendFencing"](s.brokenRuns) },
	"InboxHead":    rebatch(func(b *batch) { b.Time = time.Now() }),
	"InboxNames": redue(func(due []message) []message { // It sorts by thread and key as one string.
		slices.SortFunc(due, func(a, b message) int { return strings.Compare(a.Thread+"\x00"+a.Key, b.Thread+"\x00"+b.Key) })
		return due
	}),
	"InboxOrder":  redue(func(due []message) []message { return due[:min(len(due), 300)] }),
	"InboxRandom": rebatch(func(b *batch) { b.Drop = nil }),
	"InboxShown": replanInbox(func(plan inboxPlanner, a agenda, in inbox) (amendment, error) {
		in.LastSent = later(5)
		return plan(a, in)
	}),
	"InboxTimes": repost(func(m *message) { m.Due = m.Due.Round(time.Microsecond) }),
	"InboxWatch": func(s *brokenInbox) {
		s.watch = func(context.Context, string) <-chan struct{} { return nil }
	},
	"LargeMessage": repost(func(m *message) { m.Data = m.Data[:min(len(m.Data), 1<<20)] }),
	"MessagesAreLazy": func(s *brokenInbox) {
		s.messages = func(ctx context.Context, id, to string) iter.Seq2[message, error] {
			return eager(s.memory.Messages(ctx, id, to), slices.Clip)
		}
	},
	"Owners":     rehead(func(t *checkpoint.Thread) { t.Metadata = nil }),
	"OwnersCost": rehead(func(*checkpoint.Thread) {}),
	"Parked":     func(s *brokenInbox) { countAll(func(r run) bool { return r.Stage == checkpoint.Open })(s.brokenRuns) },
	"ParkedCost": func(s *brokenInbox) { countAll(func(r run) bool { return !r.Parked })(s.brokenRuns) },
	"Post": rebatch(func(b *batch) {
		b.Post = slices.Clone(b.Post)
		slices.Reverse(b.Post)
	}),
}
