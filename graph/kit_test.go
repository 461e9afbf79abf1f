package graph_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Every plan declares these, one of each kind.
var (
	trail = state.List[string]("trail")
	level = state.Value[int]("level")
	shelf = state.Map[string]("shelf")
	tally = state.Reduce("tally", func(cur, in int) int { return cur + in })
)

var (
	query    = graph.Question[string, string]{Key: "query"}
	onThread = graph.Options{Thread: "t"}
	errBoom  = errors.New("boom")

	durabilities = map[string]graph.Durability{"sync": graph.Sync, "async": graph.Async, "exit": graph.Exit}
)

type nodeFunc = func(context.Context, *graph.Task) error

// A plan is a builder that counts how often each node starts.
type plan struct {
	*graph.Builder
	t   *testing.T
	ran *counter
}

func newPlan(t *testing.T, more ...state.Channel) plan {
	return plan{t: t, ran: new(counter)}.child("main", more...)
}

// child returns the plan of another graph, whose nodes are counted with p's.
func (p plan) child(name string, more ...state.Channel) plan {
	p.Builder = graph.New(name, append(more, trail, level, shelf, tally, state.Messages)...)
	return p
}

func (p plan) node(name string, fn nodeFunc, opts ...graph.NodeOptions) {
	p.Node(name, func(ctx context.Context, t *graph.Task) error {
		p.ran.add(name)
		return fn(ctx, t)
	}, opts...)
}

// does adds a node that cannot return an error.
func (p plan) does(name string, fn func(*graph.Task), opts ...graph.NodeOptions) {
	p.node(name, func(_ context.Context, t *graph.Task) error { fn(t); return nil }, opts...)
}

func sign(t *graph.Task) { trail.Append(t, t.Node()) }

// signs adds nodes that append their name to the trail.
func (p plan) signs(names ...string) {
	for _, name := range names {
		p.does(name, sign)
	}
}

// ask shows the node's name, and appends "name=answer" to the trail.
func ask(_ context.Context, t *graph.Task) error {
	answer, err := query.Ask(t, t.Node())
	trail.Append(t, t.Node()+"="+answer)
	return err
}

// flaky adds a node that signs, and then fails on its first few starts.
func (p plan) flaky(name string, failures int, opts ...graph.NodeOptions) {
	p.node(name, func(_ context.Context, t *graph.Task) error {
		sign(t)
		if p.ran.get(name) <= failures {
			return errBoom
		}
		return nil
	}, opts...)
}

// chain links the nodes in a row, from the start.
func (p plan) chain(names ...string) {
	from := graph.Start
	for _, to := range names {
		p.Edge(from, to)
		from = to
	}
}

func (p plan) fork(from string, to ...string) {
	for _, name := range to {
		p.Edge(from, name)
	}
}

func (p plan) compile(config graph.Config) *graph.Graph {
	p.t.Helper()
	g, err := p.Compile(config)
	noError(p.t, err)
	return g
}

func (p plan) bare() *graph.Graph                 { return p.compile(graph.Config{}) }
func (p plan) saved() *graph.Graph                { return p.on(new(checkpoint.Memory)) }
func (p plan) on(s checkpoint.Saver) *graph.Graph { return p.compile(graph.Config{Checkpointer: s}) }

// nested returns p wrapped in depth graphs that only run the next as "sub".
func (p plan) nested(depth int) plan {
	for i := range depth {
		outer := p.child(fmt.Sprint("outer", i))
		outer.Subgraph("sub", p.bare())
		outer.chain("sub")
		p = outer
	}
	return p
}

// wantRan takes the starts of every node so far, as in "a:1 b:2".
func (p plan) wantRan(want string) {
	p.t.Helper()
	equal(p.t, p.ran.String(), want)
}

type counter struct {
	mu sync.Mutex
	n  map[string]int
}

func (c *counter) add(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.n == nil {
		c.n = map[string]int{}
	}
	c.n[name]++
	return c.n[name]
}

func (c *counter) get(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.n[name]
}

func (c *counter) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []string
	for _, name := range slices.Sorted(maps.Keys(c.n)) {
		all = append(all, fmt.Sprint(name, ":", c.n[name]))
	}
	return strings.Join(all, " ")
}

// usual returns the options given, or else those that g needs.
func usual(g *graph.Graph, opts []graph.Options) graph.Options {
	switch {
	case len(opts) > 0:
		return opts[0]
	case g.Checkpointer() != nil:
		return onThread
	}
	return graph.Options{}
}

func invoke(t *testing.T, g *graph.Graph, in graph.Input, opts ...graph.Options) *graph.Snapshot {
	t.Helper()
	snap, err := g.Invoke(t.Context(), in, usual(g, opts))
	noError(t, err)
	return snap
}

// fails is like invoke for a call that must fail; see wantError.
func fails(t *testing.T, g *graph.Graph, in graph.Input, want error, words ...string) *graph.Snapshot {
	t.Helper()
	snap, err := g.Invoke(t.Context(), in, usual(g, nil))
	wantError(t, err, want, words...)
	return snap
}

func stateOf(t *testing.T, g *graph.Graph, opts ...graph.Options) *graph.Snapshot {
	t.Helper()
	snap, err := g.State(t.Context(), usual(g, opts))
	noError(t, err)
	return snap
}

// historyOf returns the checkpoints oldest first.
func historyOf(t *testing.T, g *graph.Graph, opts ...graph.Options) (all []*graph.Snapshot) {
	t.Helper()
	for snap, err := range g.History(t.Context(), usual(g, opts)) {
		noError(t, err)
		all = append(all, snap)
	}
	slices.Reverse(all)
	return all
}

// before returns the address of the first checkpoint whose next step has node.
func before(t *testing.T, g *graph.Graph, node string, opts ...graph.Options) graph.Options {
	t.Helper()
	for _, snap := range historyOf(t, g, opts...) {
		if slices.Contains(snap.Next(), node) {
			return snap.At()
		}
	}
	t.Fatalf("no checkpoint comes before %q", node)
	return graph.Options{}
}

func childrenOf(t *testing.T, g *graph.Graph) []graph.Child {
	t.Helper()
	all, err := graph.Archive{Saver: g.Checkpointer()}.Children(t.Context(), "t")
	noError(t, err)
	return all
}

// innermost returns the address of the child run that is listed last.
func innermost(t *testing.T, g *graph.Graph) graph.Options {
	t.Helper()
	opts := onThread
	for _, c := range childrenOf(t, g) {
		opts.Namespace = c.Namespace
	}
	return opts
}

func eventsOf(t *testing.T, g *graph.Graph, in graph.Input, kinds graph.EventKind) (all []graph.Event) {
	t.Helper()
	opts := usual(g, nil)
	opts.Events = kinds
	for e, err := range g.Stream(t.Context(), in, opts) {
		noError(t, err)
		all = append(all, e)
	}
	return all
}

// answering gives every open interrupt the same answer.
func answering(snap *graph.Snapshot, answer string) graph.Input {
	var all []graph.Answer
	for _, in := range snap.Interrupts {
		all = append(all, query.Answer(in.ID, answer))
	}
	return graph.Resume(all...)
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks that err is want, if that is not nil, and has all the words.
func wantError(t *testing.T, err, want error, words ...string) {
	t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v %q", err, want, words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q lacks %q", err, word)
		}
	}
}

func errorAs[E error](t *testing.T, err error) E {
	t.Helper()
	e, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got error %v, want a %T", err, e)
	}
	return e
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func wantTrail(t *testing.T, r state.Reader, want string) {
	t.Helper()
	equal(t, strings.Join(trail.Get(r), " "), want)
}

func wantNext(t *testing.T, snap *graph.Snapshot, status checkpoint.Status, next string) {
	t.Helper()
	equal(t, fmt.Sprint(snap.Status, ": ", strings.Join(snap.Next(), " ")), fmt.Sprint(status, ": ", next))
}

func texts(r state.Reader) string {
	var all []string
	for _, m := range state.Messages.Get(r) {
		all = append(all, m.Text())
	}
	return strings.Join(all, " ")
}

func note(id, text string) model.Message {
	m := model.User(text)
	m.ID = id
	return m
}

// dump returns a state as text, for comparing.
func dump(t *testing.T, snap *graph.Snapshot) string {
	t.Helper()
	all, err := snap.JSON()
	noError(t, err)
	return fmt.Sprintf("%s", all)
}

// eitherWay runs test without a checkpointer and with one.
func eitherWay(t *testing.T, test func(*testing.T, checkpoint.Saver)) {
	t.Run("unsaved", func(t *testing.T) { test(t, nil) })
	t.Run("saved", func(t *testing.T) { test(t, new(checkpoint.Memory)) })
}

func atDepths(t *testing.T, depths []int, test func(*testing.T, int)) {
	for _, depth := range depths {
		t.Run(fmt.Sprint("depth", depth), func(t *testing.T) { test(t, depth) })
	}
}

func inEachMode(t *testing.T, test func(*testing.T, graph.Options)) {
	for name, mode := range durabilities {
		t.Run(name, func(t *testing.T) { test(t, graph.Options{Thread: "t", Durability: mode}) })
	}
}
