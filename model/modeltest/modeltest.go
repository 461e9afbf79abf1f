// Package modeltest provides a model whose replies you write, for testing
// agents without a provider.
//
// [Script] plays a fixed list of replies, and [Func] computes each one.
// Afterwards, [Model.Requests] shows what the model was sent.
package modeltest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/deepgraph-go/deepgraph/model"
)

// A Model is a [model.Model] for tests. It is safe for concurrent use.
type Model struct {
	reply func(context.Context, model.Request) (model.Message, error)

	mu       sync.Mutex
	info     model.Info
	requests []model.Request
}

// Func returns a model that answers with fn, which parallel agents call
// concurrently. A reply's Role and Stop may be left empty.
func Func(fn func(context.Context, model.Request) (model.Message, error)) *Model {
	return &Model{reply: fn}
}

// Script returns a model that gives the first reply to a request with no
// assistant message, the second to a request with one, and so on. A request
// past the last reply is an error.
//
// The model keeps no place of its own, so one value serves parallel subagents,
// and a new one carries on with a resumed run. Use [Func] where assistant
// messages are inherited or summarized away.
func Script(replies ...model.Message) *Model {
	replies = slices.Clone(replies)
	return Func(func(_ context.Context, req model.Request) (model.Message, error) {
		n := 0
		for i := range req.Messages {
			if req.Messages[i].Role == model.RoleAssistant {
				n++
			}
		}
		if n < len(replies) {
			return replies[n], nil
		}
		err := fmt.Errorf("modeltest: the script ran out: reply %d was asked for, and it has %d", n+1, len(replies))
		if len(req.Messages) > 0 {
			last := req.Messages[len(req.Messages)-1]
			err = fmt.Errorf("%w; the last message (%s) was %.200q", err, last.Role, last.Text())
		}
		return model.Message{}, err
	})
}

// Call returns a tool call for [model.Assistant]. The agent gives it an id.
func Call(name, args string) model.Call { return model.Call{Name: name, Args: args} }

// SetInfo sets what [Model.Info] returns, and returns m.
func (m *Model) SetInfo(info model.Info) *Model {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.info = info
	return m
}

// Info describes the model. Its provider is "test" and its name "scripted",
// unless [Model.SetInfo] gave others.
func (m *Model) Info() model.Info {
	m.mu.Lock()
	defer m.mu.Unlock()
	info := m.info
	info.Provider = cmp.Or(info.Provider, "test")
	info.Name = cmp.Or(info.Name, "scripted")
	return info
}

// Requests returns what the model was sent, in order of arrival.
func (m *Model) Requests() []model.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Generate implements [model.Model]. It streams text and reasoning word by
// word, and each call in one piece.
func (m *Model) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	if err := ctx.Err(); err != nil {
		return model.Message{}, err
	}
	m.record(req)
	reply, err := m.reply(ctx, req)
	if err != nil {
		return model.Message{}, err
	}
	reply.Role = cmp.Or(reply.Role, model.RoleAssistant)
	reply.Stop = cmp.Or(reply.Stop, model.StopEnd)

	// The caller fills in call ids, and the reply may be played again.
	reply.Parts = slices.Clone(reply.Parts)
	for i, p := range reply.Parts {
		if p.Call != nil {
			reply.Parts[i].Call = new(*p.Call)
		}
	}
	if emit != nil {
		stream(ctx, reply, emit)
	}
	if err := ctx.Err(); err != nil {
		return model.Message{}, err
	}
	return reply, nil
}

func (m *Model) record(req model.Request) {
	// The caller may reuse its slices once Generate returns.
	req.Messages = slices.Clone(req.Messages)
	req.Tools = slices.Clone(req.Tools)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, req)
}

func stream(ctx context.Context, reply model.Message, emit func(model.Delta)) {
	send := func(d model.Delta) {
		if ctx.Err() == nil {
			emit(d)
		}
	}
	calls := 0
	for _, p := range reply.Parts {
		if c := p.Call; c != nil {
			send(model.Delta{Kind: model.PartCall, Index: calls, CallID: c.ID, Name: c.Name, Text: c.Args})
			calls++
		}
		for word := range strings.SplitAfterSeq(p.Text, " ") {
			if word != "" {
				send(model.Delta{Kind: p.Kind, Text: word})
			}
		}
	}
}
