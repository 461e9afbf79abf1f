package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/deferred"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// A script is the author for an agent. It makes the calls of the agent's plan
// turn by turn, and delegates once more or follows up when told that a subagent has failed.
type script struct {
	*process
	agent *agentPlan
}

// A toolCall is a call that a model has made.
type toolCall struct {
	*callPlan
	id    string
	job   string
	turn  int
	again bool // It delegates what has failed, or follows up.

	follows *toolCall     // is the task that it follows up on, if any
	expires time.Duration // of its question
}

func (c *toolCall) work() string { return c.job + ":" + c.id }

// subjob returns the job that a task call delegates.
func (c *toolCall) subjob() string { return c.job + ">" + c.id }

// delegatesToGraph reports whether the call's subagent continues where it was. A
// function starts again from its top, so a gate on it asks at each resume.
func (c *toolCall) delegatesToGraph() bool {
	return c.kind == taskCall && c.subagent.kind != functionSubagent && c.subagent.kind != toolSubagent
}

// category names the call in the ledger's counts.
func (c *toolCall) category() string {
	switch {
	case c.follows != nil:
		return "follow-up: " + string(c.subagent.kind)
	case c.again:
		return "delegation: again, after a failure"
	case c.kind == taskCall:
		return "delegation: " + string(c.subagent.kind)
	}
	return "call: " + string(c.kind)
}

type searchArgs struct {
	Query string `json:"query"`
}

type askArgs struct {
	Question    string   `json:"question"`
	Choices     []string `json:"choices"`
	ChoicesOnly bool     `json:"choices_only"`
}

type fileArgs struct {
	Path    string `json:"file_path"`
	Content string `json:"content,omitempty"`
}

// file returns what a write call writes.
func (c *toolCall) file() fileArgs {
	return fileArgs{Path: "/" + c.id + ".txt", Content: c.work() + strings.Repeat(".", c.size)}
}

// againSuffix ends the id of a call that delegates again.
const againSuffix = "_again"

// reportOf returns the last piece of work of an agent or a subagent.
func reportOf(job string) string { return job + ":report" }

func (w *world) call(id string) *toolCall {
	c, _ := w.calls.Load(id)
	return c.(*toolCall)
}

// A position is where a conversation stands.
type position struct {
	job     string
	turn    int             // the next
	results []model.Message // of the turn before
	fresh   bool            // Nothing comes before its job.
}

// position reads only the end of a conversation, which no summary replaces.
func (w *world) position(conversation []model.Message) position {
	start := len(conversation)
	for conversation[start-1].Role == model.RoleTool {
		start--
	}
	if start == len(conversation) {
		// A fork's task comes on the last line, after a preamble.
		text := conversation[start-1].Text()
		return position{job: text[strings.LastIndex(text, "\n")+1:], fresh: start == 1}
	}
	c := w.call(conversation[start].CallID)
	return position{job: c.job, turn: c.turn + 1, results: conversation[start:]}
}

func (s script) read(ctx context.Context, req model.Request) prompt {
	at := s.position(req.Messages)
	s.checkStart(ctx, at)
	s.checkTools(at, req.Tools)
	var again []toolCall
	for _, result := range at.results {
		c := s.call(result.CallID)
		s.ledger.told(c, result)
		next := toolCall{callPlan: c.callPlan, job: at.job, turn: at.turn - 1, again: true}
		switch {
		case c.kind != taskCall || c.again:
		case c.subagent.agent != nil && strings.Contains(result.Text(), "call "+deepagent.FollowUpTool+" with") && (result.IsError || c.followed):
			next.follows = c
			again = append(again, next)
			if result.IsError {
				s.ledger.count("follow-up: after a failure")
			}
		case result.IsError:
			again = append(again, next)
		}
	}
	p := prompt{budget: s.agent.budget}
	switch {
	case len(again) > 0:
		p.work = fmt.Sprintf("%s:turn%d%s", at.job, at.turn-1, againSuffix)
		p.calls = func() []model.Call { return s.makeCalls(again) }
	case at.turn < len(s.agent.turns):
		p.work = fmt.Sprintf("%s:turn%d", at.job, at.turn)
		var planned []toolCall
		for _, plan := range s.agent.turns[at.turn] {
			planned = append(planned, toolCall{callPlan: plan, job: at.job, turn: at.turn, expires: s.agent.expires})
		}
		p.calls = func() []model.Call { return s.makeCalls(planned) }
	default:
		p.work = reportOf(at.job)
		if !strings.HasSuffix(at.job, againSuffix) {
			p.failure = s.agent.failure
		}
	}
	return p
}

// checkStart has the ledger check the conversation that a follow-up starts from.
func (s script) checkStart(ctx context.Context, at position) {
	delegation := at.job[strings.LastIndexAny(at.job, ">/")+1:]
	if at.turn > 0 || !strings.HasSuffix(delegation, againSuffix) {
		return
	}
	if c := s.call(delegation); c.follows != nil {
		s.ledger.checkRemembered(c, state.Messages.Get(graph.TaskFrom(ctx)))
	}
}

// checkTools has the ledger check the tools of a request. An agent that defers
// them searches in its first turn, but may have found them before that, in an
// earlier run or in the conversation that it was forked from.
func (s script) checkTools(at position, specs []model.ToolSpec) {
	found := !s.agent.defers || at.turn > 0
	if s.code.change != renamedTools && (found || at.fresh) {
		s.ledger.offered(at.job, specs, found)
	}
}

// makeCalls makes the planned calls. Their ids are new, so the calls of a reply that
// replaces a lost one are other calls.
func (s script) makeCalls(planned []toolCall) (calls []model.Call) {
	for _, c := range planned {
		c.id = fmt.Sprint(c.kind, s.callCount.Add(1))
		if c.again {
			c.id += againSuffix
		}
		s.calls.Store(c.id, &c)
		s.ledger.count(c.category())
		if c.kind == taskCall && s.agent.declared {
			s.ledger.count("delegation: by a declared subagent")
		}
		if s.agent.gatesDelegation && c.delegatesToGraph() {
			s.ledger.addGatedDelegation(&c)
		}
		if c.kind == payCall {
			s.ledger.addPayCall(c.work(), s.agent)
		}
		call := s.encode(&c)
		call.ID = c.id
		calls = append(calls, call)
	}
	return calls
}

func (s script) encode(c *toolCall) model.Call {
	switch c.kind {
	case taskCall:
		return s.encodeTask(c)
	case askCall:
		return callOf(agent.AskUserTool, askArgs{Question: c.work(), Choices: []string{yes, no}, ChoicesOnly: true})
	case searchCall:
		var names []string
		for _, kind := range ownTools {
			names = append(names, s.toolName(kind))
		}
		return callOf(deferred.SearchTool, searchArgs{Query: strings.Join(names, " ")})
	case writeCall:
		return callOf("write_file", c.file())
	case readCall:
		return callOf("read_file", fileArgs{Path: s.sharedPath()})
	case replaceCall:
		return callOf("write_file", fileArgs{Path: s.sharedPath(), Content: c.work()})
	case commandCall:
		return model.Call{Name: shell.ExecuteTool, Args: string(encodePayment(shell.ExecuteTool, payArgs{Work: c.work(), Amount: 100}))}
	case waitCall:
		return callOf(s.toolName(c.kind), waitArgs{Call: c.id})
	case lookupCall:
		return callOf(s.toolName(c.kind), lookupArgs{Work: c.work(), Size: c.size})
	default:
		return callOf(s.toolName(c.kind), payArgs{Work: c.work(), Amount: 100})
	}
}

func (s script) encodeTask(c *toolCall) model.Call {
	name := s.code.name(c.subagent.name, renamedSubagents)
	asOrder := callOf(name, order{Job: c.subjob()})
	switch {
	case c.follows != nil:
		return deepagent.FollowUpCall(c.follows.id, name, c.subjob())
	case c.subagent.kind == toolSubagent:
		return asOrder
	case c.subagent.kind == typedSubagent:
		return deepagent.TaskCall(name, asOrder.Args)
	}
	return deepagent.TaskCall(name, c.subjob())
}

func callOf[Args any](tool string, args Args) model.Call {
	return model.Call{Name: tool, Args: string(must(json.Marshal(args)))}
}
