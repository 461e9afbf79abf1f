package langchain_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tmc/langchaingo/agents"
	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/tools"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/langchain"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

var (
	outcome  = state.Value[string]("outcome")
	onThread = graph.Options{Thread: "t"}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// A bank has an agent that pays whomever its task names, once that is approved.
type bank struct {
	*graph.Graph
	down atomic.Bool // While down is set, the model cannot report.

	mu   sync.Mutex
	paid []string
}

func newBank(t *testing.T, saver checkpoint.Saver) *bank { return newNamedBank(t, saver, "bank") }

func newNamedBank(t *testing.T, saver checkpoint.Saver, name string, formerly ...string) *bank {
	b := new(bank)
	pay := tool.New("pay", "Pays.", func(_ context.Context, in struct{ To string }) (string, error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.paid = append(b.paid, in.To)
		return "paid " + in.To, nil
	})
	m := modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		last := req.Messages[len(req.Messages)-1]
		switch {
		case last.Role != model.RoleTool:
			return model.Assistant("", modeltest.Call("pay", fmt.Sprintf(`{"To":%q}`, last.Text()))), nil
		case b.down.Load():
			return model.Message{}, model.ErrUnavailable
		}
		return model.Assistant(last.Text()), nil
	})
	var err error
	b.Graph, err = agent.New(agent.Config{Name: name, Formerly: formerly, Model: m, Tools: []tool.Tool{pay}, InterruptOn: agent.Gates{"pay": {}}, Checkpointer: saver})
	must(t, err)
	return b
}

func (b *bank) payments() []string { return slices.Sorted(slices.Values(b.paid)) }

// host returns a graph whose one node puts the result of fn in outcome.
func host(t *testing.T, saver checkpoint.Saver, fn func(context.Context) (string, error)) *graph.Graph {
	b := graph.New("host", outcome)
	b.Node("work", func(ctx context.Context, task *graph.Task) error {
		text, err := fn(ctx)
		outcome.Set(task, text)
		return err
	})
	b.Edge(graph.Start, "work")
	g, err := b.Compile(graph.Config{Checkpointer: saver})
	must(t, err)
	return g
}

// finish approves one call at a time until the thread is done, and counts those.
func finish(t *testing.T, g *graph.Graph) (result string, approved int) {
	t.Helper()
	snap, err := g.Invoke(t.Context(), graph.With(), onThread)
	for err == nil && snap.Status == checkpoint.Paused && approved < 10 {
		approved++
		waiting := agent.Approvals(snap)
		snap, err = g.Invoke(t.Context(), graph.Resume(waiting[len(waiting)-1].Approve()), onThread)
	}
	must(t, err)
	return outcome.Get(snap), approved
}

// callAll calls a tool with each input, and like some executors turns errors into text.
func callAll(ctx context.Context, pay tools.Tool, parallel bool, inputs ...string) string {
	results := make([]string, len(inputs))
	var calls sync.WaitGroup
	for i, input := range inputs {
		calls.Go(func() {
			text, err := pay.Call(ctx, input)
			if err != nil {
				text = "error: " + err.Error()
			}
			results[i] = text
		})
		if !parallel {
			calls.Wait()
		}
	}
	calls.Wait()
	return strings.Join(results, ", ")
}

func TestEachCallFromOneTaskIsApprovedAndRunsOnce(t *testing.T) {
	for _, parallel := range []bool{false, true} {
		b := newBank(t, nil)
		g := host(t, new(checkpoint.Memory), func(ctx context.Context) (string, error) {
			return callAll(ctx, langchain.AsTool(b.Graph, "bank", ""), parallel, "ana", "bo", "ana", "ana"), nil
		})
		result, approved := finish(t, g)
		equal(t, "the result", result, "paid ana, paid bo, paid ana, paid ana")
		equal(t, "approvals", approved, 4)
		equal(t, "payments", b.payments(), []string{"ana", "ana", "ana", "bo"})
	}
}

func TestACallOutlivesARenameOfItsGraph(t *testing.T) {
	db := new(checkpoint.Memory)
	hostOf := func(b *bank) *graph.Graph {
		return host(t, db, func(ctx context.Context) (string, error) {
			return callAll(ctx, langchain.AsTool(b.Graph, "bank", ""), false, "ana", "bo"), nil
		})
	}
	old, renamed := newBank(t, nil), newNamedBank(t, nil, "treasury", "bank")
	snap, err := hostOf(old).Invoke(t.Context(), graph.With(), onThread)
	must(t, err)
	for _, b := range []*bank{old, renamed} {
		snap, err = hostOf(b).Invoke(t.Context(), graph.Resume(agent.Approvals(snap)[0].Approve()), onThread)
		must(t, err)
	}
	equal(t, "the result", outcome.Get(snap), "paid ana, paid bo")
	equal(t, "payments after the rename", renamed.payments(), []string{"bo"})
}

func TestATypedGraphIsCalledThroughItsSubagent(t *testing.T) {
	numbers, count := state.Value[[]int]("numbers"), state.Value[int]("count")
	b := graph.New("counter", numbers, count)
	b.Node("count", func(_ context.Context, task *graph.Task) error {
		count.Set(task, len(numbers.Get(task)))
		return nil
	})
	b.Edge(graph.Start, "count")
	counter, err := b.Compile(graph.Config{})
	must(t, err)
	s := compiled.SubAgent{Name: "count", Description: "Counts.", Runnable: compiled.Typed(counter, numbers, count)}
	g, err := s.Compile(graph.Config{})
	must(t, err)

	call := func(ctx context.Context) (string, error) {
		return callAll(ctx, langchain.AsTool(g, s.Name, s.FullDescription()), false, "[4, 5]", "[]"), nil
	}
	alone, _ := call(t.Context())
	inTask, _ := finish(t, host(t, new(checkpoint.Memory), call))
	equal(t, "the results", []string{alone, inTask}, []string{"2, 0", "2, 0"})
}

func TestCallsAreFoundAgainInAnotherOrder(t *testing.T) {
	b := newBank(t, nil)
	inputs := []string{"ana", "bo"}
	g := host(t, new(checkpoint.Memory), func(ctx context.Context) (string, error) {
		slices.Reverse(inputs)
		return callAll(ctx, langchain.AsTool(b.Graph, "bank", ""), false, inputs...), nil
	})
	_, approved := finish(t, g)
	equal(t, "approvals", approved, 2)
	equal(t, "payments", b.payments(), []string{"ana", "bo"})
}

func TestACallerThatSwallowsAPauseStartsNothingMore(t *testing.T) {
	b := newBank(t, nil)
	db := new(checkpoint.Memory)
	g := host(t, db, func(ctx context.Context) (string, error) {
		return callAll(ctx, langchain.AsTool(b.Graph, "bank", ""), false, "ana", "ana", "bo"), nil
	})
	snap, err := g.Invoke(t.Context(), graph.With(), onThread)
	must(t, err)
	equal(t, "approvals", len(agent.Approvals(snap)), 1)
	equal(t, "the outcome", outcome.Get(snap), "")

	// Stored threads find their children by this key, so it must never change.
	children, err := graph.Archive{Saver: db}.Children(t.Context(), "t")
	must(t, err)
	equal(t, "the key", children[0].Key, "bank-d5e6468259d48aaf7bba0ef6-1")
}

func TestASwallowedOutageStopsTheRun(t *testing.T) {
	b := newBank(t, nil)
	g := host(t, new(checkpoint.Memory), func(ctx context.Context) (string, error) {
		return callAll(ctx, langchain.AsTool(b.Graph, "bank", ""), false, "ana"), nil
	})
	snap, err := g.Invoke(t.Context(), graph.With(), onThread)
	must(t, err)
	b.down.Store(true)
	_, err = g.Invoke(t.Context(), graph.Resume(agent.Approvals(snap)[0].Approve()), onThread)
	if !graph.IsOutage(err) {
		t.Fatalf("got %v, want an outage", err)
	}
	b.down.Store(false)
	snap, err = g.Invoke(t.Context(), graph.Resume(), onThread)
	must(t, err)
	equal(t, "the result", outcome.Get(snap), "paid ana")
	equal(t, "payments", b.payments(), []string{"ana"})
}

var errKilled = errors.New("killed")

// A mortal saver refuses a write and all later ones, as if its process had died there.
type mortal struct {
	checkpoint.Memory
	left atomic.Int64
}

type mortalClaim struct {
	checkpoint.Claim
	saver *mortal
}

func (m *mortal) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	c, err := m.Memory.Claim(ctx, thread, token)
	return mortalClaim{c, m}, err
}

func (c mortalClaim) Write(ctx context.Context, b checkpoint.Batch) error {
	if c.saver.left.Add(-1) < 0 {
		return errKilled
	}
	return c.Claim.Write(ctx, b)
}

func TestAKillAtEveryWriteRepeatsNoPayment(t *testing.T) {
	for writes, killed := int64(1), true; killed; writes++ {
		killed = false
		b, db := newBank(t, nil), new(mortal)
		db.left.Store(writes)
		work := func(ctx context.Context) (string, error) {
			return callAll(ctx, langchain.AsTool(b.Graph, "bank", ""), true, "ana", "bo", "ana"), nil
		}
		snap, err := host(t, db, work).Invoke(t.Context(), graph.With(), onThread)
		for err != nil || snap.Status != checkpoint.Done {
			var answers []graph.Answer
			if errors.Is(err, errKilled) {
				killed = true
				db.left.Store(1 << 20)
			} else {
				must(t, err)
				answers = decide(snap)
			}
			snap, err = host(t, db, work).Invoke(t.Context(), graph.Resume(answers...), onThread)
		}
		equal(t, fmt.Sprint("payments after write ", writes), b.payments(), []string{"ana", "ana", "bo"})
	}
}

// decide approves the first call that waits. One in doubt has been made, since the tool follows its saved start.
func decide(snap *graph.Snapshot) []graph.Answer {
	a := agent.Approvals(snap)[0]
	if a.InDoubt {
		return []graph.Answer{a.Respond("paid")}
	}
	return []graph.Answer{a.Approve()}
}

func TestAnExecutorComesBackToTheApprovedCall(t *testing.T) {
	b := newBank(t, nil)
	calls := 0
	fickle := client(func(_ context.Context, in messages) (*llms.ContentChoice, error) {
		calls++
		if strings.Count(fmt.Sprint(in), "Observation: paid") == 2 {
			return &llms.ContentChoice{Content: "Final Answer:Both are paid."}, nil
		}
		return &llms.ContentChoice{Content: fmt.Sprintf("Action: bank\nAction Input: payee %d", calls)}, nil
	})
	planner := agents.NewOneShotAgent(langchain.Durable(fickle), []tools.Tool{langchain.AsTool(b.Graph, "bank", "Pays.")})
	g := host(t, new(checkpoint.Memory), func(ctx context.Context) (string, error) {
		return chains.Run(ctx, agents.NewExecutor(planner), "Pay two people.")
	})
	result, approved := finish(t, g)
	equal(t, "the result", result, "Both are paid.")
	equal(t, "approvals", approved, 2)
	equal(t, "payments", b.payments(), []string{"payee 1", "payee 2"})
	equal(t, "model calls", calls, 3)
}

func TestDurableKeepsTheWholeReply(t *testing.T) {
	call := llms.ToolCall{ID: "1", Type: "function", FunctionCall: &llms.FunctionCall{Name: "pay", Arguments: `{"To":"ana"}`}}
	want := &llms.ContentChoice{
		Content: "Paying.", ReasoningContent: "Hm.", StopReason: "tool_calls", GenerationInfo: map[string]any{"TotalTokens": 3.0},
		FuncCall: call.FunctionCall, ToolCalls: []llms.ToolCall{call},
		Parts: []llms.ContentPart{llms.ThinkingContent{Thinking: "Hm.", Signature: "s"}, llms.TextPart("Paying."), call,
			llms.RedactedThinkingContent{Data: "x"}, llms.BinaryPart("image/png", []byte{1})},
	}
	durable := langchain.Durable(client(func(context.Context, messages) (*llms.ContentChoice, error) { return want, nil }))
	finish(t, host(t, new(checkpoint.Memory), func(ctx context.Context) (string, error) {
		got, err := durable.GenerateContent(ctx, messages{llms.TextParts(llms.ChatMessageTypeHuman, "Pay.")})
		if err == nil {
			equal(t, "the choice", got.Choices[0], want)
		}
		return "", err
	}))
}

func TestOutsideATaskAPauseWaitsInAThread(t *testing.T) {
	b := newBank(t, new(checkpoint.Memory))
	_, err := chains.Run(t.Context(), langchain.AsChain[chains.ChainCallOption](b.Graph), "ana")
	paused, ok := errors.AsType[*langchain.PausedError](err)
	if !ok || len(b.paid) > 0 {
		t.Fatalf("got %v, with the payments %q", err, b.paid)
	}
	approval := agent.Approvals(paused.Snapshot)[0]
	snap, err := b.Invoke(t.Context(), graph.Resume(approval.Approve()), graph.Options{Thread: paused.Snapshot.Thread})
	must(t, err)
	equal(t, "the answer", agent.Answer(snap), "paid ana")
}

func TestOutsideATaskAGateNeedsACheckpointer(t *testing.T) {
	b := newBank(t, nil)
	_, err := langchain.AsTool(b.Graph, "bank", "").Call(t.Context(), "ana")
	if !errors.Is(err, graph.ErrNoCheckpointer) || len(b.paid) > 0 {
		t.Errorf("got %v, with the payments %q", err, b.paid)
	}
}

func oneNode(t *testing.T, fn func(*graph.Task), channels ...state.Channel) *graph.Graph {
	b := graph.New("small", channels...)
	b.Node("a", func(_ context.Context, task *graph.Task) error {
		fn(task)
		return nil
	})
	b.Edge(graph.Start, "a")
	g, err := b.Compile(graph.Config{})
	must(t, err)
	return g
}

func TestAsModel(t *testing.T) {
	m := langchain.AsModel(oneNode(t, func(task *graph.Task) {
		var roles []model.Role
		for _, m := range state.Messages.Get(task) {
			roles = append(roles, m.Role)
		}
		state.Messages.Add(task, model.Assistant(fmt.Sprint(roles, " STOP more")))
	}, state.Messages))
	conversation := messages{
		llms.TextParts(llms.ChatMessageTypeSystem, "Be brief."), llms.TextParts(llms.ChatMessageTypeAI, "Hello."), llms.TextParts(llms.ChatMessageTypeHuman, "Hi."),
	}
	var streamed string
	got, err := m.GenerateContent(t.Context(), conversation, llms.WithStopWords([]string{"", " STOP"}),
		llms.WithStreamingFunc(func(_ context.Context, chunk []byte) error {
			streamed += string(chunk)
			return nil
		}))
	must(t, err)
	equal(t, "the reply", got.Choices[0].Content, "[system assistant user]")
	equal(t, "the stream", streamed, got.Choices[0].Content)

	_, err = m.GenerateContent(t.Context(), conversation, llms.WithTools([]llms.Tool{{Type: "function"}}))
	if err == nil || !strings.Contains(err.Error(), "cannot call the caller's tools") {
		t.Errorf("with tools, got %v", err)
	}
}

func TestReports(t *testing.T) {
	conversation := messages{llms.TextParts(llms.ChatMessageTypeAI, "This is no report.")}
	for want, g := range map[string]*graph.Graph{
		`{"n":1}`:             oneNode(t, func(task *graph.Task) { compiled.Response.Set(task, []byte(`{"n":1}`)) }, state.Messages, compiled.Response),
		"with no report":      oneNode(t, func(*graph.Task) {}, state.Messages, compiled.Response),
		"no messages channel": oneNode(t, func(*graph.Task) {}, outcome),
		"the graph is nil":    nil,
	} {
		call := func(ctx context.Context) (string, error) {
			got, err := langchain.AsModel(g).GenerateContent(ctx, conversation)
			if err != nil {
				return err.Error(), nil //nolint:nilerr // The text is compared.
			}
			return got.Choices[0].Content, nil
		}
		alone, _ := call(t.Context())
		inTask, _ := finish(t, host(t, new(checkpoint.Memory), call))
		if !strings.Contains(alone, want) || alone != inTask {
			t.Errorf("got %q alone and %q in a task, want %q", alone, inTask, want)
		}
	}
}

func TestAChainWithTwoInputsFailsTheBuild(t *testing.T) {
	two := compiled.SubAgent{Name: "two", Description: "Takes two.", Runnable: transform([]string{"a", "b"}, []string{"x"})}
	_, err := deepagent.New(deepagent.Config{Model: modeltest.Script(), CompiledSubAgents: []compiled.SubAgent{two}})
	if err == nil || !strings.Contains(err.Error(), `subagent "two": a chain used as a subagent must take one input, but this one takes ["a" "b"]`) {
		t.Errorf("got %v", err)
	}
}

func TestAGenericReplyIsAReport(t *testing.T) {
	got, err := langchain.Graph(invoker(func(in messages) (messages, error) {
		return append(in, llms.TextParts(llms.ChatMessageTypeGeneric, "Checked.")), nil
	})).Delegate(t.Context(), task("Check it."))
	must(t, err)
	equal(t, "the result", got, compiled.Text("Checked."))
}
