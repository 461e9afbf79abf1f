package sim

import (
	"context"
	"fmt"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A provider is a model that takes time, meets faults and reports to the
// ledger. Its author decides what it says.
type provider struct {
	*process
	author author
	name   string
	first  bool // No other model is asked before it.
	last   bool // None is asked after it.
}

// An author writes a model's replies.
type author interface {
	// read returns the work that a request asks for.
	read(ctx context.Context, req model.Request) prompt
}

// A prompt is a request as an author understands it.
type prompt struct {
	work    string
	budget  int64 // how many model calls its job may make, or 0
	failure failure
	calls   func() []model.Call // makes the reply's calls; nil if it has none
}

// replyUsage is what every reply uses.
var replyUsage = model.Usage{Input: 8, Output: 2}

const (
	providerName = "sim"
	mainModel    = "main"
	backupModel  = "backup"
)

// At these prices, a reply of each model has a whole cost.
var (
	prices = map[string]model.Price{
		providerName + ":" + mainModel:   {Input: 125_000, Output: 500_000},
		providerName + ":" + backupModel: {Input: 250_000, Output: 500_000},
	}
	replyCosts = map[string]float64{mainModel: 2, backupModel: 3}
)

func (p *process) newModel(fallback bool, a author) model.Model {
	main := &provider{process: p, author: a, name: mainModel, first: true, last: !fallback}
	if !fallback {
		return main
	}
	return model.Fallback(main, &provider{process: p, author: a, name: backupModel, last: true})
}

func (m *provider) Info() model.Info { return model.Info{Provider: providerName, Name: m.name} }

func (m *provider) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	if m.dead() {
		return model.Message{}, errKilled
	}
	if emit == nil {
		emit = func(model.Delta) {}
	}
	prompt := m.author.read(ctx, req)
	if m.first {
		m.ledger.admit(prompt.work, prompt.budget)
	}
	if err := m.wait(ctx, m.name+" "+prompt.work); err != nil {
		return model.Message{}, err
	}
	if err := m.connect(prompt.work, emit); err != nil {
		return model.Message{}, err
	}
	switch prompt.failure {
	case refuses:
		m.ledger.doom(prompt.work, refuses)
		return model.Message{}, &model.Error{Kind: model.ErrRefusal, Model: m.Info().String()}
	case panics:
		m.ledger.doom(prompt.work, panics)
		panic("the adapter has a bug")
	}
	receipt := m.ledger.reply(prompt.work, m.name, callerOf(ctx))
	var calls []model.Call
	if prompt.calls != nil {
		calls = prompt.calls()
	}
	// The receipt is not streamed, since a queue would store it with the tokens.
	emit(model.Delta{Kind: model.PartText, Text: streamedText})
	reply := model.Assistant(streamedText+receipt, calls...)
	reply.Stop, reply.Usage = model.StopEnd, replyUsage
	return reply, nil
}

// streamedText is all that a reader should be left with of any reply's tokens.
const streamedText = "Done: "

// connect meets the fault of a call, if it has one.
func (m *provider) connect(id string, emit func(model.Delta)) error {
	fault := m.faults.strike(atCall)
	if fault == "" {
		return nil
	}
	m.ledger.callFailed(id, m.name+" model", fault)
	if fault == brokenStream || fault == mendedStream {
		emit(model.Delta{Kind: model.PartText, Text: "Don"})
	}
	if fault == mendedStream {
		emit(model.Delta{Withdraw: true})
		return nil
	}
	if m.last {
		m.ledger.refund(id)
	}
	return errorOf(fault)
}

// errorOf returns the error of a call that meets a fault.
func errorOf(fault faultKind) error {
	switch fault {
	case rateLimit:
		return &model.Error{Kind: model.ErrRateLimit, Model: "sim", Status: 429}
	case badKey:
		return &model.Error{Kind: model.ErrAuth, Model: "sim", Status: 401}
	default:
		return &model.Error{Kind: model.ErrUnavailable, Model: "sim", Status: 503}
	}
}

// echo is the author for a workflow's node, which names its work in the request.
type echo struct{}

func (echo) read(_ context.Context, req model.Request) prompt {
	return prompt{work: req.Messages[0].Text()}
}

// summaryWork is part of the id of each summary.
const summaryWork = ":summary"

// summarizer is the author of summaries.
type summarizer struct{ *process }

func (s summarizer) read(ctx context.Context, req model.Request) prompt {
	conversation := state.Messages.Get(graph.TaskFrom(ctx))
	at := s.position(conversation)
	return prompt{work: fmt.Sprintf("%s%s%d.%d", at.job, summaryWork, len(conversation), len(req.Messages[0].Text()))}
}
