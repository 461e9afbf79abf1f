package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// This file has the former names of tools, and checks unfinished calls against today's.

// addFormerNames makes the tools known by their former names too. It must come after
// chainHooks, so that every hook, guard and gate sees a call under today's name.
func (a *agent) addFormerNames() error {
	var errs []error
	for _, name := range a.names {
		t := a.tools[name]
		for _, former := range t.Formerly {
			if other := a.tools[former]; other != nil {
				errs = append(errs, fmt.Errorf("tool %q was formerly %q, and tool %q has that name too: remove one of the two", name, former, other.Name))
				continue
			}
			a.tools[former] = t
		}
	}
	if len(a.tools) > len(a.names) {
		next := a.callTool
		a.callTool = func(ctx context.Context, call ToolCall) (ToolResult, error) {
			call.Name = a.currentName(call.Name)
			return next(ctx, call)
		}
	}
	return errors.Join(errs...)
}

// currentName returns today's name for a tool, which stays as it is if there is none.
func (a *agent) currentName(name string) string {
	if t := a.tools[name]; t != nil {
		return t.Name
	}
	return name
}

// checkCall returns the [graph.ErrChanged] that an unfinished call would meet if it
// were approved and entered again. It calls no tool and no guard.
func (a *agent) checkCall(ctx context.Context, t *graph.Task) error {
	call, ok := callOf(t)
	if !ok || state.Messages.Answered(t, call.ID) {
		return nil
	}
	call.frame.ctx = ctx
	effect, err := t.Effect(ctx, call.Key())
	if err != nil {
		return err
	}
	if last, started := parseStart(effect.Detail); started {
		call.Name = last.Tool
		call.Args = last.Args
	}

	question, asked := approval.Last(t)
	shown, _ := approval.Read(question.Interrupt)
	if asked && shown.Starts == effect.Starts {
		v := verdictOf(question)
		if v.declines() {
			return nil
		}
		if err := a.checkTool(shown, question.Schema); err != nil {
			return err
		}
		call.Name = shown.Tool
		call.Args = string(shown.Args)
		if v.Type == Edit {
			call.Args = string(v.Args)
		}
	}

	switch {
	case a.tools[call.Name] != nil:
		call.Name = a.currentName(call.Name)
		if err := a.tools[call.Name].checkGraph(ctx, call); err != nil {
			return err
		}
		return a.askChecks(ctx, call)
	case effect.Starts > 0 || t.HasProgress():
		return errToolRemoved(call.Name)
	}
	return nil // The model will be told that there is no such tool.
}

// askChecks returns the first error of any middleware's Check.
func (a *agent) askChecks(ctx context.Context, call ToolCall) error {
	for i := range a.middleware {
		check := a.middleware[i].Check
		if check == nil {
			continue
		}
		if err := check(ctx, call); err != nil {
			return err
		}
	}
	return nil
}
