package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/background"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/tool"
)

// This file has the agent that all of a crowd's threads run.

// An errand is a call that the model makes for a letter.
type errand string

const (
	lookErrand     errand = "look"
	napErrand      errand = "nap"
	listenErrand   errand = "listen" // waits for a signal
	payErrand      errand = "pay"    // needs approval, which expires
	delegateErrand errand = "delegate"
	startErrand    errand = "start" // starts a background task
)

var errands = []errand{lookErrand, lookErrand, lookErrand, napErrand, listenErrand, payErrand, delegateErrand, delegateErrand, startErrand}

const helperName = "helper"

type errandArgs struct {
	Call string `json:"call"`
}

func (l *life) buildAssistant(saver checkpoint.Saver) *graph.Graph {
	newTool := func(name errand, run func(ctx context.Context, call string) error) tool.Tool {
		return tool.New(string(name), "Does an errand.", func(ctx context.Context, args errandArgs) (string, error) {
			if err := l.wait(ctx, args.Call); err != nil {
				return "", err
			}
			return "Done.", run(ctx, args.Call)
		})
	}
	return must(deepagent.New(deepagent.Config{
		Name:  "assistant",
		Model: assistant{life: l},
		Tools: []tool.Tool{
			newTool(lookErrand, func(context.Context, string) error { return nil }),
			newTool(napErrand, func(ctx context.Context, call string) error {
				d := newDice(l.seed, call)
				return graph.Sleep(ctx, "nap", d.within(pick(d, typicalRun, time.Minute)))
			}),
			newTool(listenErrand, l.listen),
			newTool(payErrand, func(_ context.Context, call string) error {
				l.book.paid(call)
				return nil
			}),
		},
		InterruptOn:    agent.Gates{string(payErrand): {Expires: 45 * time.Second}},
		SubAgents:      []deepagent.SubAgent{{Name: helperName, Description: "Helps.", SystemPrompt: "Help.", Model: assistant{life: l, helps: true}}},
		Background:     []string{helperName},
		GeneralPurpose: deepagent.GeneralPurpose{Disabled: true},
		Signals:        signalsOf(saver),
		Checkpointer:   saver,
	}))
}

// listenTimeout is shorter than some steps of the clock.
const listenTimeout = 40 * time.Second

// listen waits for a signal, whose value is the time at which it was sent.
func (l *life) listen(ctx context.Context, call string) error {
	_, err := signalOf(signalNames[0]).WaitFor(ctx, listenTimeout)
	if !errors.Is(err, graph.ErrExpired) {
		return err
	}
	l.ledger.count("signal: timed out")
	thread := graph.TaskFrom(ctx).Thread()
	for m, err := range l.storage.Messages(ctx, thread, "signal/"+signalNames[0]) {
		var sent time.Time
		_ = json.Unmarshal(must(m, err).Data, &sent) // The zero time is before this life.
		// Only a life with no faults is sure to have had the time to deliver it.
		if l.healed && sent.After(l.began) && time.Since(sent) > time.Second && !l.book.hasRolledBack(thread) {
			l.ledger.fail("%s times out, though a signal has been there for %v", call, time.Since(sent))
		}
	}
	return nil
}

// An assistant is the model of the agent, or of its subagent. It does the errands of the
// letters that have come since its last reply.
type assistant struct {
	*life
	helps bool
}

func (assistant) Info() model.Info { return model.Info{Provider: providerName, Name: mainModel} }

func (a assistant) Generate(ctx context.Context, req model.Request, _ func(model.Delta)) (model.Message, error) {
	thread := graph.TaskFrom(ctx).Thread()
	if err := a.wait(ctx, fmt.Sprint(thread, req.Messages[0].Text(), len(req.Messages))); err != nil {
		return model.Message{}, err
	}
	if fault := a.faults.strike(atCall); fault != "" {
		a.ledger.callFailed(thread, "model", fault)
		return model.Message{}, errorOf(fault)
	}
	a.book.checkResultsFollowCalls(thread, req.Messages)
	var calls []model.Call
	if a.helps {
		calls = a.help(req.Messages)
	} else {
		calls = a.assist(thread, req.Messages)
	}
	reply := model.Assistant("Done.", calls...)
	reply.Stop, reply.Usage = model.StopEnd, replyUsage
	return reply, nil
}

// taskPrefix begins what a subagent is asked to do. The id of the call follows.
const taskPrefix = "Help with "

// help does one errand before it reports, so that steering has two chances to reach it.
func (a assistant) help(conversation []model.Message) []model.Call {
	for _, m := range conversation {
		if m.Role == model.RoleUser && !strings.HasPrefix(m.Text(), taskPrefix) {
			a.ledger.fail("a subagent is told %q", m.Text())
		}
	}
	if len(conversation) > 1 {
		return nil
	}
	task := strings.TrimPrefix(conversation[0].Text(), taskPrefix)
	return []model.Call{a.callFor(pick(newDice(a.seed, task), lookErrand, lookErrand, napErrand, payErrand), task+".help")}
}

func (a assistant) assist(thread string, conversation []model.Message) (calls []model.Call) {
	start := len(conversation)
	for start > 0 && conversation[start-1].Role != model.RoleAssistant {
		start--
	}
	news := conversation[start:]
	afterResults := slices.ContainsFunc(news, func(m model.Message) bool { return m.Role == model.RoleTool })
	for i, m := range news {
		if m.Role != model.RoleUser {
			continue
		}
		if m.Text() == scheduledText {
			a.checkNoOverlap(thread)
		}
		for j, e := range a.book.read(thread, m.Text(), a.executing(thread), afterResults) {
			// A reply that replaces a lost one has other ids.
			calls = append(calls, a.callFor(e, fmt.Sprintf("%s.%d.%d.%d", thread, start+i, j, time.Now().UnixNano()%1e9)))
		}
	}
	return calls
}

// executing returns the id of the run that a thread is executing.
func (l *life) executing(thread string) string {
	<-l.opened
	for run, err := range l.queue.Runs(context.Background(), queue.Query{Thread: thread, Open: true}) {
		if must(run, err).Status == queue.Running && run.Joined == "" {
			return run.ID
		}
	}
	return ""
}

func (assistant) callFor(e errand, id string) model.Call {
	call := callOf(string(e), errandArgs{Call: id})
	if e == delegateErrand {
		call = deepagent.TaskCall(helperName, taskPrefix+id)
	}
	if e == startErrand {
		call = deepagent.TaskCall(helperName, taskPrefix+id)
		call.Name = background.StartTool
	}
	call.ID = id
	return call
}
