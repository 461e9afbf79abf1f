// Package deepagent builds an agent for long tasks: one that delegates to
// subagents, works in files, and summarizes its conversation as it grows.
//
// It is package agent plus middleware, in this order: permissions, files,
// subagents, skills, memory, summarization, the caller's, the profile's. Like
// any agent it is a [graph.Graph], and so is each declared subagent.
package deepagent

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// Config describes a deep agent. Only Model is required. The fields that
// [agent.Config] also has mean the same here.
type Config struct {
	Name         string
	Model        model.Model
	SystemPrompt string
	Tools        []tool.Tool

	// DeferTools holds names or patterns such as "github_*". The Tools that they
	// match, of this agent and its declared subagents, are left out of requests
	// until the model has searched for them. See package deferred.
	DeferTools []string

	// Middleware goes after the defaults, except that one with the name of a
	// default takes its place.
	Middleware []agent.Middleware

	// SubAgents are built from their fields and this agent's.
	SubAgents []SubAgent

	// CompiledSubAgents are ready-made, and inherit nothing.
	CompiledSubAgents []compiled.SubAgent

	// Background names the subagents, of any kind, that the agent can also start in the
	// background, or is "*" for all. Each task has a thread of its own, and its end wakes
	// the agent. The agent must then run under a queue, or fails with [graph.ErrNoQueue].
	Background []string

	// FollowUp names the subagents, or is "*" for all but typed ones, that the agent can send
	// another message once they have reported or failed. Their conversations stay in its state.
	FollowUp []string

	// GeneralPurpose adjusts the subagent that is there by default.
	GeneralPurpose GeneralPurpose

	// InterruptOn also reaches the subagents that inherit it. Each key must
	// match a tool of at least one of them, or of this agent.
	InterruptOn agent.Gates

	ResponseFormat agent.Format

	// Backend holds the files of this agent and its declared subagents. The
	// default is [files.State].
	Backend files.Backend

	// Permissions are rules for the file tools. The first that matches
	// decides, and what none matches is allowed.
	Permissions []files.Rule

	// Skills are folders of the backend whose subfolders hold a SKILL.md.
	Skills []string

	// Memory lists files of the backend to put in the system prompt.
	Memory []string

	// Profile applies to this agent and its declared subagents, on top of the
	// profiles registered for their models.
	Profile Profile

	// Channels are shared with the declared subagents, unless private.
	Channels []state.Channel

	// Signals lists those that the tools of this agent or its declared subagents wait for.
	Signals []graph.AnySignal

	Checkpointer checkpoint.Saver
	StepLimit    int
	Concurrency  int
	Budget       graph.Budget
	Prices       map[string]model.Price
	Retries      int
	Formerly     []string
	Version      int
}

// New builds a deep agent, or reports every mistake in its config.
func New(c Config) (*graph.Graph, error) {
	b := newBuilder(c)
	g := b.build()
	if err := b.err(); err != nil {
		return nil, err
	}
	return g, nil
}

// An Outline is what an agent really has, after inheritance and profiles.
type Outline struct {
	Name        string
	Model       model.Info
	Fork        bool
	Tools       []string
	InterruptOn agent.Gates // InterruptOn has exact names, with the patterns worked out.
	Permissions []files.Rule
	Skills      []string
	Memory      []string

	// UngatedWrites names the tools that are not read-only, and that are
	// neither gated nor exempted.
	UngatedWrites []string

	// Unmatched has the items of a subagent's AllowedTools that give it no tool.
	Unmatched []string

	// Deferred names those of Tools that the model has to search for.
	Deferred []string

	// Fallbacks are the models that are asked after Model. See [model.Fallback].
	Fallbacks []model.Info

	// Middleware is all that it has, outermost first.
	Middleware []agent.Middleware

	// Above names the agents that lead to it, from the main agent to its parent.
	Above []string
}

// Describe returns the outlines of the agent that [New] would build and of its
// declared subagents, general-purpose included, or the same error. Each is followed by
// those of its own subagents.
func Describe(c Config) ([]Outline, error) {
	b := newBuilder(c)
	b.build()
	if err := b.err(); err != nil {
		return nil, err
	}
	return b.outlines, nil
}

// A builder makes an agent's subagents from what its Config gives them to inherit. That
// of the main agent makes that agent too.
type builder struct {
	Config
	*findings

	// path names the agents from the main one to this one.
	path []string

	// filter is that of the agent whose subagents it makes.
	filter toolFilter

	// gateable collects the tools of all the agents that InterruptOn reaches.
	gateable *[]string
}

// findings are what the builders of all levels have found.
type findings struct {
	errs     []error
	outlines []Outline
	tooDeep  bool

	// These name what the agents have before exclusions, for catching misspellings.
	tools, middleware, deferrable []string
}

func newBuilder(c Config) *builder {
	return &builder{Config: c, findings: new(findings), path: []string{cmp.Or(c.Name, defaultName)}, gateable: new([]string)}
}

// errorf notes a mistake once, however many subagents inherit it.
func (b *builder) errorf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if !slices.ContainsFunc(b.errs, func(e error) bool { return e != nil && e.Error() == err.Error() }) {
		b.errs = append(b.errs, err)
	}
}

func (b *builder) err() error {
	if err := errors.Join(b.errs...); err != nil {
		return fmt.Errorf("deep agent %q: %w", cmp.Or(b.Name, defaultName), err)
	}
	return nil
}

// defaultName is what package agent calls an agent with no name.
const defaultName = "agent"

func (b *builder) build() *graph.Graph {
	if b.Model == nil {
		b.errorf("a Model is required")
		return nil
	}
	// Subagents would each repeat a mistake in what they inherit.
	if _, err := model.Resolve(b.Model); err != nil {
		b.errs = append(b.errs, err)
		return nil
	}
	if err := b.Profile.check(); err != nil {
		b.errorf("Profile: %w", err)
	}
	profile := b.profileOf(b.Model)
	task := b.subagents(profile)

	main := plan{
		Config: agent.Config{
			Name: b.Name, Model: b.Model, SystemPrompt: b.SystemPrompt, Tools: b.Tools,
			Middleware: b.withBackground(task), InterruptOn: b.InterruptOn, ResponseFormat: b.ResponseFormat,
			Checkpointer: b.Checkpointer, StepLimit: b.StepLimit, Budget: b.Budget,
			Formerly: b.Formerly, Version: b.Version,
		},
		permissions: b.Permissions, skills: b.Skills, memory: b.Memory, sharesGates: true, gateable: b.gateable, task: task,
	}
	g := b.compile(&main)
	b.checkDeferTools()

	for _, name := range b.InterruptOn.Unmatched(*b.gateable) {
		b.errorf("InterruptOn names %q, but no agent that it reaches has such a tool; they have %q (gates do not reach into compiled subagents)", name, sorted(*b.gateable))
	}
	for _, name := range missing(b.Profile.ExcludedTools, b.tools) {
		b.errorf("Profile.ExcludedTools names %q, but the tools are %q", name, sorted(b.tools))
	}
	for _, name := range missing(b.Profile.ExcludedMiddleware, append(b.middleware, defaultNames...)) {
		b.errorf("Profile.ExcludedMiddleware names %q, but the middleware are %q", name, sorted(b.middleware))
	}
	return g
}

func sorted(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// missing returns those of names that are not in have.
func missing(names, have []string) []string {
	return slices.DeleteFunc(sorted(names), func(name string) bool { return slices.Contains(have, name) })
}
