package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A plan is the program of one history: either a workflow or an agent.
type plan struct {
	flow  *flowPlan
	agent *agentPlan

	// waits is set if it may have waits and deadlines.
	waits bool

	// brief is set if some wait or deadline is so short that it can end while a request is at work.
	brief bool
}

// A flowPlan is a workflow. Its stages follow each other, and the nodes of a
// stage run in parallel.
type flowPlan struct {
	name   string
	stages [][]*nodePlan
	bare   bool // It declares no channel, and its one node is a subgraph.
}

type nodeKind string

const (
	plainNode    nodeKind = "plain"
	modelNode    nodeKind = "model"    // calls the model
	billNode     nodeKind = "bill"     // asks a question, and pays under an effect
	quoteNode    nodeKind = "quote"    // invokes a child with an input that each deploy changes
	sendNode     nodeKind = "send"     // sends two items to another node
	mapNode      nodeKind = "map"      // invokes a child that maps three items
	choosyNode   nodeKind = "choosy"   // refuses its child's first answer
	waitNode     nodeKind = "wait"     // sleeps, or waits for signals
	flakyNode    nodeKind = "flaky"    // fails twice, and its retries wait long
	subgraphNode nodeKind = "subgraph" // is a workflow
	childNode    nodeKind = "child"    // invokes a workflow
	agentNode    nodeKind = "agent"    // invokes an agent
)

type nodePlan struct {
	name    string
	kind    nodeKind
	retries bool
	handles bool          // It has an error handler, which passes on each error.
	linked  bool          // It is a subgraph that gets its job and gives its trail by links.
	expires time.Duration // of a bill's question, or 0
	wait    *waitPlan
	flow    *flowPlan
	agent   *agentPlan
}

// A waitPlan is some sleeps in a row, or some waits for a signal.
type waitPlan struct {
	signal string        // is empty for a sleep
	limit  time.Duration // of each, or 0 if a signal has none
	rounds int
	raced  bool // Its signal comes just after the task has looked for it.
}

// An agentPlan is an agent, and the calls that its model makes in each turn.
// After the last turn the model reports.
type agentPlan struct {
	name      string
	turns     [][]*callPlan
	subagents []*subagentPlan

	deep       bool // It is made by deepagent, and so has files.
	bare       bool // It does not declare the trail.
	declared   bool // It inherits its tools and gates.
	summarizes bool
	fallback   bool
	defers     bool // Its model has to search for its own tools.
	followsUp  bool // It goes on with its subagents that are agents, instead of delegating again.

	gate            gateKind
	expires         time.Duration // of each gate, or 0
	gatesDelegation bool          // to subagents that are graphs

	// These make a subagent that cannot finish.
	failure failure // is what its model does instead of reporting, except on a second try
	budget  int64   // It may make only so many model calls.
}

type failure string

const (
	refuses failure = "refuses"
	panics  failure = "panics"
)

// A gateKind is a way to gate the tool that pays.
type gateKind string

const (
	gateByName    gateKind = "name"
	gateByPattern gateKind = "pattern"
	gateWrites    gateKind = "writes"
)

type callKind string

const (
	lookupCall  callKind = "lookup"  // an ordinary tool
	payCall     callKind = "pay"     // a gated tool
	wireCall    callKind = "wire"    // a tool that is not repeatable
	commandCall callKind = "command" // runs in the shell, and is not repeatable either
	waitCall    callKind = "wait"    // sleeps, or waits for signals
	writeCall   callKind = "write"   // writes a file in the state
	readCall    callKind = "read"    // reads the file on disk
	replaceCall callKind = "replace" // replaces that file
	askCall     callKind = "ask"     // puts a question to the user
	taskCall    callKind = "task"    // delegates
	searchCall  callKind = "search"  // finds deferred tools
)

// ownTools are those that every agent is given.
var ownTools = []callKind{lookupCall, payCall, wireCall, waitCall}

type callPlan struct {
	kind     callKind
	size     int // of a lookup's result or a file, in bytes
	wait     *waitPlan
	subagent *subagentPlan
	followed bool // Its subagent gets a follow-up even if it has reported.
}

type subagentKind string

const (
	declaredSubagent subagentKind = "declared"
	forkedSubagent   subagentKind = "forked"
	nestedSubagent   subagentKind = "nested"   // a compiled agent
	graphSubagent    subagentKind = "graph"    // a compiled workflow
	typedSubagent    subagentKind = "typed"    // a workflow with an input and an output
	toolSubagent     subagentKind = "tool"     // the same as a tool
	functionSubagent subagentKind = "function" // a compiled function, which may invoke a workflow
)

type subagentPlan struct {
	name  string
	kind  subagentKind
	agent *agentPlan
	flow  *flowPlan
}

// A generator makes a plan whose parts all have different names.
type generator struct {
	dice
	names int
	plan  *plan
}

// maxDepth is how many workflows and agents may lie below the outermost.
const maxDepth = 2

func generate(seed uint64) *plan {
	p := new(plan)
	g := generator{dice: newDice(seed, "plan"), plan: p}
	p.waits = g.chance(50)
	if g.chance(45) {
		p.flow = g.flow(0)
	} else {
		p.agent = g.agent(0)
	}
	return p
}

// duration returns that of a sleep, a timeout or a deadline.
func (g *generator) duration() time.Duration {
	if g.chance(25) {
		g.plan.brief = true
		return time.Microsecond + g.within(typicalRun)
	}
	return 4*time.Minute + g.within(time.Minute)
}

// deadline returns how long a question may wait, or 0.
func (g *generator) deadline() time.Duration {
	if g.plan.waits && g.chance(60) {
		return g.duration()
	}
	return 0
}

func (g *generator) wait() *waitPlan {
	w := &waitPlan{rounds: pick(g.dice, 1, 1, 2)}
	if g.chance(60) {
		w.signal = pick(g.dice, signalNames[0], signalNames[0], signalNames[1])
	}
	if w.signal != "" && g.chance(20) {
		w.raced = true
		g.plan.brief = true
	}
	if w.signal == "" || g.chance(50) {
		w.limit = g.duration()
	}
	return w
}

func (g *generator) name(prefix string) string {
	g.names++
	return prefix + strconv.Itoa(g.names)
}

// count returns how many stages, turns or parallel parts to make. Deeper parts
// are smaller, which keeps a history cheap.
func (g *generator) count(depth int) int {
	if depth == 0 {
		return pick(g.dice, 1, 2, 2, 3)
	}
	return pick(g.dice, 1, 1, 2)
}

func (g *generator) flow(depth int) *flowPlan {
	f := &flowPlan{name: g.name("flow")}
	for range g.count(depth) {
		var stage []*nodePlan
		for i := range g.count(depth) {
			stage = append(stage, g.node(depth, i == 0))
		}
		f.stages = append(f.stages, stage)
	}
	return f
}

// node makes a node of a stage. Only the first may be a subgraph: one starts
// without waiting, so two would race to save.
func (g *generator) node(depth int, first bool) *nodePlan {
	kinds := []nodeKind{plainNode, modelNode, billNode, billNode, quoteNode, sendNode, pick(g.dice, mapNode, mapNode, choosyNode)}
	if g.plan.waits {
		kinds = append(kinds, waitNode, waitNode, waitNode, waitNode, flakyNode)
	}
	if depth < maxDepth {
		kinds = append(kinds, childNode, agentNode)
		if first {
			kinds = append(kinds, subgraphNode, subgraphNode)
		}
	}
	n := &nodePlan{kind: pick(g.dice, kinds...), retries: g.chance(20)}
	n.name = g.name(string(n.kind))
	n.handles = n.kind == modelNode && g.chance(50)
	switch n.kind {
	case billNode, mapNode:
		n.expires = g.deadline()
	case waitNode:
		n.wait = g.wait()
	case childNode, subgraphNode:
		n.flow = g.flow(depth + 1)
	case agentNode:
		n.agent = g.agent(depth + 1)
	}
	if n.kind == subgraphNode && g.chance(40) {
		inner := &nodePlan{name: g.name("subgraph"), kind: subgraphNode, flow: n.flow}
		n.flow = &flowPlan{name: g.name("bare"), stages: [][]*nodePlan{{inner}}, bare: true}
	}
	n.linked = n.kind == subgraphNode && !n.flow.bare && g.chance(50)
	return n
}

func (g *generator) agent(depth int) *agentPlan {
	a := &agentPlan{name: g.name("agent"), deep: depth == 0 || g.chance(40), bare: depth > 0 && g.chance(30)}
	a.defers = g.chance(20)
	a.gate = pick(g.dice, gateByName, gateByPattern, gateWrites)
	a.expires = g.deadline()
	if a.deep && depth < maxDepth {
		a.gatesDelegation = g.chance(20)
		g.subagents(a, depth)
	}
	g.script(a, depth)
	return a
}

// subagents gives an agent some to delegate to.
func (g *generator) subagents(a *agentPlan, depth int) {
	for range g.between(1, 2) {
		a.subagents = append(a.subagents, g.subagent(a, depth+1))
	}
	a.followsUp = g.chance(40) && slices.ContainsFunc(a.subagents, func(s *subagentPlan) bool { return s.agent != nil })
}

// script gives an agent its model and its turns.
func (g *generator) script(a *agentPlan, depth int) {
	a.summarizes = g.chance(30)
	a.fallback = g.chance(25)
	kinds := []callKind{lookupCall, lookupCall, payCall, payCall, wireCall, askCall}
	if g.plan.waits {
		kinds = append(kinds, waitCall, waitCall, waitCall)
	}
	if a.deep {
		kinds = append(kinds, writeCall, commandCall)
	}
	if len(a.subagents) > 0 {
		kinds = append(kinds, taskCall, taskCall, taskCall, taskCall)
	}
	if a.defers {
		a.turns = append(a.turns, []*callPlan{{kind: searchCall}})
	}
	for range g.count(depth) {
		var turn []*callPlan
		for range g.count(depth) {
			call := &callPlan{kind: pick(g.dice, kinds...)}
			switch call.kind {
			case lookupCall, writeCall:
				call.size = pick(g.dice, 10, 1500, maxResult+1)
			case waitCall:
				call.wait = g.wait()
			case taskCall:
				call.subagent = pick(g.dice, a.subagents...)
				call.followed = a.followsUp && g.chance(50)
			}
			turn = append(turn, call)
		}
		if a.deep && g.chance(15) {
			a.turns = append(a.turns, []*callPlan{{kind: readCall}})
			turn = append(turn, &callPlan{kind: replaceCall})
		}
		a.turns = append(a.turns, turn)
	}
}

func (g *generator) subagent(parent *agentPlan, depth int) *subagentPlan {
	kind := pick(g.dice, declaredSubagent, declaredSubagent, forkedSubagent, nestedSubagent, graphSubagent, functionSubagent)
	if kind == graphSubagent {
		kind = pick(g.dice, graphSubagent, typedSubagent, toolSubagent)
	}
	if kind == toolSubagent && parent.declared {
		kind = typedSubagent // Its tools are its parent's.
	}
	s := &subagentPlan{name: g.name(string(kind)), kind: kind}
	switch kind {
	case declaredSubagent, forkedSubagent:
		s.agent = &agentPlan{name: s.name, deep: true, bare: parent.bare, defers: parent.defers, gate: parent.gate, expires: parent.expires}
		s.agent.declared = true
		if kind == declaredSubagent && depth < maxDepth && g.chance(40) {
			s.agent.gatesDelegation = parent.gatesDelegation
			g.subagents(s.agent, depth)
		}
		g.script(s.agent, depth)
	case nestedSubagent:
		s.agent = g.agent(depth)
	case graphSubagent, typedSubagent, toolSubagent:
		s.flow = g.flow(depth)
	case functionSubagent:
		if g.chance(40) {
			s.flow = g.flow(depth)
		}
	}
	if s.agent != nil {
		if g.chance(15) {
			s.agent.failure = pick(g.dice, refuses, refuses, panics)
		}
		if g.chance(10) {
			s.agent.budget = int64(g.between(1, 2))
		}
	}
	return s
}

func (p *plan) String() string {
	if p.flow != nil {
		return p.flow.String()
	}
	return p.agent.String()
}

func (f *flowPlan) String() string { return fmt.Sprint(f.name, f.stages) }

func (n *nodePlan) String() string {
	text := n.name + flags(map[string]bool{"retries": n.retries, "linked": n.linked, fmt.Sprint("expires=", n.expires): n.expires > 0})
	switch {
	case n.wait != nil:
		return text + n.wait.String()
	case n.flow != nil:
		return text + "=" + n.flow.String()
	case n.agent != nil:
		return text + "=" + n.agent.String()
	}
	return text
}

func (a *agentPlan) String() string {
	text := a.name + flags(map[string]bool{
		"deep": a.deep, "bare": a.bare, "summarizes": a.summarizes, "fallback": a.fallback,
		"defers": a.defers, "follows up": a.followsUp, "gates delegation": a.gatesDelegation,
		"gate=" + string(a.gate): a.gate != gateByName, string(a.failure): a.failure != "",
		fmt.Sprint("budget=", a.budget): a.budget > 0, fmt.Sprint("expires=", a.expires): a.expires > 0,
	})
	return fmt.Sprint(text, a.turns)
}

func (w *waitPlan) String() string {
	return fmt.Sprintf("(%dx %s %v)", w.rounds, cmp.Or(w.signal, "sleep"), w.limit) + flags(map[string]bool{"raced": w.raced})
}

func (c *callPlan) String() string {
	switch s := c.subagent; {
	case c.wait != nil:
		return string(c.kind) + c.wait.String()
	case s == nil:
		return string(c.kind)
	case s.agent != nil:
		return s.agent.String()
	case s.flow != nil:
		return s.name + "=" + s.flow.String()
	default:
		return s.name
	}
}

// flags lists the names that are set, in parentheses.
func flags(set map[string]bool) string {
	maps.DeleteFunc(set, func(_ string, on bool) bool { return !on })
	if len(set) == 0 {
		return ""
	}
	return "(" + strings.Join(slices.Sorted(maps.Keys(set)), ",") + ")"
}
