package compact_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/deepagent/compact"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const system = "Work."

var (
	thread   = graph.Options{Thread: "t"}
	facts    = regexp.MustCompile(`fact-\d+;`)
	errDown  = &model.Error{Kind: model.ErrUnavailable, Message: "down"}
	overflow = &model.Error{Kind: model.ErrOverflow, Message: "too long"}
)

// A provider is a model with a real limit. As an agent it fetches each batch of
// its plan and then answers. As a summarizer it repeats every fact it is shown.
type provider struct {
	limit, reported int // in tokens
	bytesPerToken   int
	plan            [][]int // the sizes of results
	summarize       func(model.Request) (model.Message, error)
	down            bool

	fetched         int
	sent, summaries []model.Request // that it accepted
	refused         int
}

func (p *provider) Info() model.Info {
	return model.Info{Provider: "test", Name: "limited", ContextWindow: p.reported}
}

func flatten(req model.Request) string {
	var b strings.Builder
	b.WriteString(req.System)
	for _, m := range req.Messages {
		b.WriteString(m.Text())
		for _, c := range m.Calls() {
			b.WriteString(c.Args)
		}
	}
	return b.String()
}

func (p *provider) Generate(_ context.Context, req model.Request, emit func(model.Delta)) (reply model.Message, err error) {
	text := flatten(req)
	tokens := len(text) / cmp.Or(p.bytesPerToken, 4)
	if tokens > p.limit {
		p.refused++
		return reply, overflow
	}
	if err := checkRequest(req); err != nil {
		return reply, err
	}
	switch {
	case !strings.HasPrefix(req.System, system):
		p.summaries = append(p.summaries, req)
		reply = model.Assistant("Seen: " + strings.Join(facts.FindAllString(text, -1), ""))
		if p.summarize != nil {
			reply, err = p.summarize(req)
		}
	case p.down:
		return reply, errDown
	case len(p.plan) == 0:
		p.sent, reply = append(p.sent, req), model.Assistant("done")
	default:
		var calls []model.Call
		for _, size := range p.plan[0] {
			calls = append(calls, modeltest.Call("fetch", fmt.Sprintf(`{"N":%d,"Size":%d}`, p.fetched, size)))
			p.fetched++
		}
		p.sent, p.plan, reply = append(p.sent, req), p.plan[1:], model.Assistant("", calls...)
	}
	if emit != nil && reply.Text() != "" {
		emit(model.Delta{Kind: model.PartText, Text: reply.Text()})
	}
	reply.Usage.Input = int64(tokens)
	return reply, err
}

// checkRequest refuses what a provider would.
func checkRequest(req model.Request) error {
	var open []string
	for _, m := range req.Messages {
		if !utf8.ValidString(m.Text()) {
			return errors.New("a text is not UTF-8")
		}
		if i := slices.Index(open, m.CallID); m.Role == model.RoleTool && i >= 0 {
			open = slices.Delete(open, i, i+1)
		} else if m.Role == model.RoleTool || len(open) > 0 {
			return errors.New("a call is parted from its result")
		}
		for _, c := range m.Calls() {
			open = append(open, c.ID)
			if !json.Valid([]byte(c.Args)) {
				return errors.New("arguments are not JSON")
			}
		}
	}
	return nil
}

func (p *provider) last() model.Request { return p.sent[len(p.sent)-1] }

// wantFacts checks that the last request still holds each fetched fact, once.
func (p *provider) wantFacts(t *testing.T) {
	t.Helper()
	text := flatten(p.last())
	for n := range p.fetched {
		if got := strings.Count(text, fmt.Sprintf("fact-%d;", n)); got != 1 {
			t.Fatalf("the last request has fact %d %d times:\n%.200q", n, got, text)
		}
	}
}

var fetch = tool.New("fetch", "Fetch.", func(_ context.Context, in struct{ N, Size int }) (string, error) {
	return fmt.Sprintf("fact-%d;", in.N) + strings.Repeat("日本語\n", in.Size/10) + "END", nil
})

func steps(n, size int) [][]int { return slices.Repeat([][]int{{size}}, n) }

func build(m model.Model, c compact.Config, saver checkpoint.Saver, outer ...agent.Middleware) *graph.Graph {
	return must(agent.New(agent.Config{
		Model: m, SystemPrompt: system, Tools: []tool.Tool{fetch},
		Middleware: append(outer, compact.New(c)), Checkpointer: saver,
	}))
}

// chat returns input of n exchanges, each about size bytes, and a question.
func chat(n, size int) graph.Input {
	var messages []model.Message
	for i := range n {
		messages = append(messages, model.User(fmt.Sprintf("fact-%d;", i)), model.Assistant(strings.Repeat("x", size)))
	}
	return graph.With(state.Messages.Of(append(messages, model.User("And now?"))...))
}

func TestShortConversationIsSentAsItIs(t *testing.T) {
	p := &provider{limit: 4000, reported: 4000, plan: steps(10, 1000)}
	res := must(build(p, compact.Config{}, nil).Invoke(t.Context(), agent.Ask("go"), graph.Options{}))
	if stored := state.Messages.Get(res); len(p.summaries) > 0 || !reflect.DeepEqual(p.last().Messages, stored[:len(stored)-1]) {
		t.Errorf("%d summaries, and %d of %d messages sent", len(p.summaries), len(p.last().Messages), len(stored))
	}
}

func TestLongRun(t *testing.T) {
	p := &provider{limit: 4000, reported: 4000, plan: slices.Repeat([][]int{{300, 300, 300}}, 50)}
	var res *graph.Snapshot
	var streamed string
	for e, err := range build(p, compact.Config{}, nil).Stream(t.Context(), agent.Ask("go"), graph.Options{}) {
		if err != nil {
			t.Fatal(err)
		}
		res, streamed = e.State, streamed+e.Delta.Text
	}
	p.wantFacts(t)
	if p.refused > 0 {
		t.Errorf("%d overflows", p.refused)
	}
	if got, want := res.Usage.Total().Calls, len(p.sent)+len(p.summaries); int(got) != want {
		t.Errorf("usage counts %d calls, want %d", got, want)
	}
	if streamed != "done" {
		t.Errorf("streamed %q, want the answer alone", streamed)
	}

	stored, sent := state.Messages.Get(res), p.last().Messages
	if len(stored) != 2+50*4 {
		t.Errorf("%d messages are stored", len(stored))
	}
	if !reflect.DeepEqual(sent[1:], stored[len(stored)-len(sent):len(stored)-1]) {
		t.Error("what follows the summary is not the end of the conversation, unchanged")
	}
	texts := map[string]string{}
	for _, req := range p.sent {
		first := req.Messages[0]
		texts[first.ID] = cmp.Or(texts[first.ID], first.Text())
		if texts[first.ID] != first.Text() {
			t.Errorf("two summaries have the id %q", first.ID)
		}
	}
	// The run is 3.5 windows long, and each summary frees about 0.7 of one.
	if n := len(texts) - 1; n != 4 {
		t.Errorf("summaries were sent under %d ids, want 4", n)
	}
}

func TestAnyRunFitsAndLosesNothing(t *testing.T) {
	sizes := rapid.OneOf(rapid.IntRange(0, 2000), rapid.IntRange(0, 40_000))
	providers := rapid.Custom(func(t *rapid.T) *provider {
		p := &provider{
			limit:         rapid.IntRange(3000, 6000).Draw(t, "limit"),
			bytesPerToken: rapid.IntRange(2, 5).Draw(t, "bytes per token"),
			plan:          rapid.SliceOfN(rapid.SliceOfN(sizes, 1, 3), 1, 12).Draw(t, "plan"),
		}
		p.reported = rapid.SampledFrom([]int{0, p.limit, 3 * p.limit}).Draw(t, "reported")
		return p
	})
	for seed := range 60 {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			p := providers.Example(seed)
			if _, err := build(p, compact.Config{}, nil).Invoke(t.Context(), agent.Ask("go"), graph.Options{}); err != nil {
				t.Fatal(err)
			}
			p.wantFacts(t)
		})
	}
}

func TestUsageCorrectsTheEstimate(t *testing.T) {
	p := &provider{limit: 8000, reported: 8000, bytesPerToken: 2, plan: steps(60, 1000)}
	must(build(p, compact.Config{}, nil).Invoke(t.Context(), agent.Ask("go"), graph.Options{}))
	p.wantFacts(t)
	if p.refused > 0 {
		t.Errorf("%d overflows", p.refused)
	}
}

func TestOverflow(t *testing.T) {
	t.Run("summarizes and tries again", func(t *testing.T) {
		p := &provider{limit: 4000, plan: steps(20, 1000)}
		must(build(p, compact.Config{}, nil).Invoke(t.Context(), agent.Ask("go"), graph.Options{}))
		p.wantFacts(t)
		if p.refused != 1 {
			t.Errorf("%d overflows, want 1", p.refused)
		}
	})
	t.Run("of a window far smaller than the history", func(t *testing.T) {
		p := &provider{limit: 2000, fetched: 50}
		must(build(p, compact.Config{}, nil).Invoke(t.Context(), chat(50, 2000), graph.Options{}))
		p.wantFacts(t)
	})
	t.Run("summarizes only once", func(t *testing.T) {
		writer := &provider{limit: 1e6}
		m := modeltest.Func(func(context.Context, model.Request) (model.Message, error) { return model.Message{}, overflow })
		_, err := build(m, compact.Config{Model: writer}, nil).Invoke(t.Context(), chat(50, 200), graph.Options{})
		if !errors.Is(err, model.ErrOverflow) || len(writer.summaries) != 1 || len(m.Requests()) > 3 {
			t.Errorf("%d summaries, %d requests and the error %v", len(writer.summaries), len(m.Requests()), err)
		}
	})
	t.Run("with nothing to leave out", func(t *testing.T) {
		p := &provider{limit: 1}
		_, err := build(p, compact.Config{}, nil).Invoke(t.Context(), agent.Ask("A short question."), graph.Options{})
		if !errors.Is(err, model.ErrOverflow) || !strings.Contains(err.Error(), "cannot be made shorter") || p.refused != 1 {
			t.Errorf("%d requests and the error %v", p.refused, err)
		}
	})
}

func TestHistoryOfManyWindowsIsSummarizedInPieces(t *testing.T) {
	writer := &provider{limit: 2000, reported: 2000}
	p := &provider{limit: 4000, reported: 4000, fetched: 60}
	must(build(p, compact.Config{Model: writer, Prompt: "Be brief."}, nil).Invoke(t.Context(), chat(60, 1000), graph.Options{}))
	p.wantFacts(t)
	if len(writer.summaries) < 8 || writer.refused+p.refused+len(p.summaries) > 0 || writer.summaries[0].System != "Be brief." {
		t.Errorf("%d pieces, %d overflows, %d summaries by the agent's model", len(writer.summaries), writer.refused+p.refused, len(p.summaries))
	}
}

func TestHugeMessageIsClippedInTheRequestOnly(t *testing.T) {
	huge := "START" + strings.Repeat("日本語", 100_000) + "END"
	call := model.Call{ID: "c", Name: "fetch", Args: "{}"}
	result := func(text string) model.Message {
		return model.Message{Role: model.RoleTool, CallID: "c", Parts: []model.Part{model.Text(text)}}
	}
	for name, messages := range map[string][]model.Message{
		"question":  {model.User(huge)},
		"result":    {model.User("go"), model.Assistant("", call), result(huge)},
		"arguments": {model.User("go"), model.Assistant("", model.Call{ID: "c", Name: "fetch", Args: `{"text":"` + huge + `"}`}), result("END")},
	} {
		for _, reported := range []int{4000, 0} {
			p := &provider{limit: 4000, reported: reported}
			res := must(build(p, compact.Config{}, nil).Invoke(t.Context(), graph.With(state.Messages.Of(messages...)), graph.Options{}))
			if text := flatten(p.last()); !regexp.MustCompile(`(?s)left.out.*END$`).MatchString(text) || !strings.Contains(text, "START") {
				t.Errorf("%s: sent %.300s", name, text)
			}
			if len(p.summaries) > 0 || reported > 0 && p.refused > 0 {
				t.Errorf("%s: %d summaries and %d overflows", name, len(p.summaries), p.refused)
			}
			if !strings.Contains(flatten(model.Request{Messages: state.Messages.Get(res)}), huge) {
				t.Errorf("%s: the stored message changed", name)
			}
		}
	}
}

func TestGuessedWindowClipsNothing(t *testing.T) {
	p, huge := &provider{limit: 1e6}, strings.Repeat("x", 2e6)
	must(build(p, compact.Config{}, nil).Invoke(t.Context(), agent.Ask(huge), graph.Options{}))
	if p.last().Messages[0].Text() != huge {
		t.Error("a message that fits was clipped")
	}
}

func TestPoorSummaries(t *testing.T) {
	cutOff := model.Assistant("Half a")
	cutOff.Stop = model.StopLength
	for name, c := range map[string]struct {
		replies []model.Message
		want    string
	}{
		"empty once":    {[]model.Message{model.Assistant(" "), model.Assistant("Whole.")}, "Whole."},
		"cut off once":  {[]model.Message{cutOff, model.Assistant("Whole.")}, "Whole."},
		"cut off twice": {[]model.Message{cutOff, cutOff}, "Half a\n[The summary was cut off"},
		"too long":      {[]model.Message{model.Assistant(strings.Repeat("y", 1e5))}, "left out"},
	} {
		p := &provider{limit: 4000, reported: 4000}
		p.summarize = func(model.Request) (model.Message, error) { return c.replies[len(p.summaries)-1], nil }
		must(build(p, compact.Config{}, nil).Invoke(t.Context(), chat(13, 1000), graph.Options{}))
		if got := p.last().Messages[0].Text(); !strings.Contains(got, c.want) || len(p.summaries) != len(c.replies) || p.refused > 0 {
			t.Errorf("%s: %d tries and %d overflows gave %.300q", name, len(p.summaries), p.refused, got)
		}
	}
}

func TestFailedSummary(t *testing.T) {
	var logged bytes.Buffer
	p := &provider{limit: 4000, reported: 4000, plan: steps(60, 300)}
	p.summarize = func(model.Request) (model.Message, error) { return model.Message{}, errDown }
	g := build(p, compact.Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))}, new(checkpoint.Memory))

	// The run goes on while it fits, without asking at each step.
	_, err := g.Invoke(t.Context(), agent.Ask("go"), thread)
	if !errors.Is(err, model.ErrUnavailable) {
		t.Fatalf("the error is %v, want the outage", err)
	}
	if strings.Count(logged.String(), "down") != 1 || len(p.summaries) > 4 {
		t.Errorf("%d tries, and the log:\n%s", len(p.summaries), &logged)
	}

	p.summarize = nil
	must(g.Invoke(t.Context(), graph.Resume(), thread))
	p.wantFacts(t)
}

// Resuming would not change the model's mind, so the thread must not depend on it.
func TestDeclinedSummaryDoesNotEndTheThread(t *testing.T) {
	for _, fail := range []error{nil, model.ErrEmptyReply, model.ErrRefusal} {
		for _, reported := range []int{4000, 0} {
			var logged bytes.Buffer
			p := &provider{limit: 4000, reported: reported, plan: steps(8, 3000)}
			p.summarize = func(model.Request) (model.Message, error) { return model.Message{}, fail }
			g := build(p, compact.Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))}, nil)
			must(g.Invoke(t.Context(), agent.Ask("go"), graph.Options{}))
			p.wantFacts(t)
			if !strings.Contains(logged.String(), "going on without a summary") {
				t.Errorf("%v: the log is %q", fail, &logged)
			}
		}
	}
}

func TestFallbackWithASmallerWindow(t *testing.T) {
	down := modeltest.Func(func(context.Context, model.Request) (model.Message, error) { return model.Message{}, errDown })
	down.SetInfo(model.Info{ContextWindow: 1_000_000})
	for _, reported := range []int{4000, 0} {
		p := &provider{limit: 4000, reported: reported, plan: steps(30, 1000)}
		must(build(model.Fallback(down, p), compact.Config{}, nil).Invoke(t.Context(), agent.Ask("go"), graph.Options{}))
		p.wantFacts(t)
		if len(p.summaries) == 0 || (p.refused == 0) != (reported > 0) {
			t.Errorf("with a window of %d: %d summaries and %d overflows", reported, len(p.summaries), p.refused)
		}
	}
}

func TestImagesThatOverflowAreLeftOut(t *testing.T) {
	m := modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		if req.Messages[0].Parts[0].Image != nil {
			return model.Message{}, overflow
		}
		return model.Assistant(req.Messages[0].Text()), nil
	})
	photo := model.Message{Role: model.RoleUser, Parts: []model.Part{{Kind: model.PartImage, Image: &model.Image{Data: []byte{1}}}}}
	res := must(build(m, compact.Config{}, nil).Invoke(t.Context(), graph.With(state.Messages.Of(photo)), graph.Options{}))
	if got := agent.Answer(res); !strings.Contains(got, "An image is left out") || state.Messages.Get(res)[0].Parts[0].Image == nil {
		t.Errorf("the model was sent %q, or the stored image is gone", got)
	}
}

func TestOldestImagesAreLeftOutFirst(t *testing.T) {
	photos := func(numbers ...byte) model.Message {
		m := model.Message{Role: model.RoleUser}
		for _, n := range numbers {
			m.Parts = append(m.Parts, model.Part{Kind: model.PartImage, Image: &model.Image{Data: []byte{n}}})
		}
		return m
	}
	for limit, want := range map[int]string{0: "[]", 1: "[8]", 3: "[6 7 8]", 5: "[5 6 7 8]"} {
		m := modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
			if req.System != system {
				return model.Message{}, &model.Error{Kind: model.ErrRefusal} // With no summary, the old images stay.
			}
			var seen []int
			for _, message := range req.Messages {
				for _, p := range message.Parts {
					if p.Image != nil {
						seen = append(seen, int(p.Image.Data[0]))
					}
				}
			}
			if len(seen) > limit {
				return model.Message{}, overflow
			}
			return model.Assistant(fmt.Sprint(seen)), nil
		})
		in := graph.With(state.Messages.Of(photos(1, 2, 3, 4, 5), model.Assistant("More?"), photos(6, 7), photos(8)))
		g := build(m, compact.Config{Logger: slog.New(slog.DiscardHandler)}, nil)
		if got := agent.Answer(must(g.Invoke(t.Context(), in, graph.Options{}))); got != want {
			t.Errorf("a model that takes %d images saw %s, want %s", limit, got, want)
		}
	}
}

func TestBudgetCoversSummaries(t *testing.T) {
	p := &provider{limit: 4000, reported: 4000}
	_, err := build(p, compact.Config{}, nil).Invoke(t.Context(), chat(13, 1000), graph.Options{Budget: graph.Budget{Calls: 1}})
	if !errors.Is(err, graph.ErrBudget) || len(p.summaries) != 1 {
		t.Errorf("%d summaries and the error %v", len(p.summaries), err)
	}
}

func TestSummaryIsPaidForOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	p := &provider{limit: 4000, reported: 4000, fetched: 40, down: true}
	invoke := func(in graph.Input) error {
		db := must(bolt.Open(path))
		_, err := build(p, compact.Config{}, db).Invoke(t.Context(), in, thread)
		return errors.Join(err, db.Close())
	}
	if err := invoke(chat(40, 1000)); !errors.Is(err, model.ErrUnavailable) || len(p.summaries) < 2 {
		t.Fatalf("%d summaries and the error %v", len(p.summaries), err)
	}
	p.down, p.summaries = false, nil
	if err := errors.Join(invoke(graph.Resume()), invoke(agent.Ask("More?"))); err != nil {
		t.Fatal(err)
	}
	p.wantFacts(t)
	if len(p.summaries) > 0 || !reflect.DeepEqual(p.sent[0].Messages[0], p.sent[1].Messages[0]) {
		t.Errorf("%d more summaries; the requests start with %v and %v", len(p.summaries), p.sent[0].Messages[0], p.sent[1].Messages[0])
	}
}

func TestRetryingMiddlewareKeepsFinishedPieces(t *testing.T) {
	retry := agent.Middleware{Model: func(ctx context.Context, call agent.ModelCall, next agent.ModelFunc) (model.Message, error) {
		if reply, err := next(ctx, call); err == nil {
			return reply, nil
		}
		return next(ctx, call)
	}}
	p := &provider{limit: 4000, reported: 4000, fetched: 40}
	p.summarize = func(model.Request) (model.Message, error) {
		if len(p.summaries) == 2 {
			return model.Message{}, errDown
		}
		return model.Assistant(strings.Join(facts.FindAllString(flatten(p.summaries[len(p.summaries)-1]), -1), "")), nil
	}
	must(build(p, compact.Config{}, nil, retry).Invoke(t.Context(), chat(40, 1000), graph.Options{}))
	p.wantFacts(t)
	if flatten(p.summaries[1]) != flatten(p.summaries[2]) {
		t.Error("the retry did not start at the piece that failed")
	}
}

func TestEdits(t *testing.T) {
	remove := func(ids ...string) state.Update { return func(w state.Writer) { state.Messages.Remove(w, ids...) } }
	for name, edit := range map[string]func(compact.Summary) state.Update{
		"last removed": func(s compact.Summary) state.Update { return remove(s.Last) },
		"next removed": func(s compact.Summary) state.Update { return remove(s.Next) },
		"both removed": func(s compact.Summary) state.Update { return remove(s.Last, s.Next) },
		"discarded":    func(compact.Summary) state.Update { return compact.Channel.Of(compact.Summary{}) },
	} {
		t.Run(name, func(t *testing.T) {
			p := &provider{limit: 4000, reported: 4000, plan: steps(15, 1000)}
			g := build(p, compact.Config{}, new(checkpoint.Memory))
			res := must(g.Invoke(t.Context(), agent.Ask("go"), thread))
			res = must(g.Update(t.Context(), thread, edit(compact.Channel.Get(res))))
			paid := len(p.summaries)
			must(g.Invoke(t.Context(), agent.Ask("More?"), thread))

			sent, called := flatten(p.last()), map[string]bool{}
			for _, m := range state.Messages.Get(res) {
				for _, c := range m.Calls() {
					called[c.ID] = true
				}
				if fact := facts.FindString(m.Text()); called[m.CallID] && strings.Count(sent, fact) != 1 {
					t.Errorf("%s is not once in the request", fact)
				}
			}
			if kept := strings.HasSuffix(name, "t removed"); kept && len(p.summaries) > paid || name == "discarded" && len(p.summaries) == paid {
				t.Errorf("%d new summaries", len(p.summaries)-paid)
			}
		})
	}
	t.Run("conversation replaced", func(t *testing.T) {
		p := &provider{limit: 4000, reported: 4000, plan: steps(15, 1000)}
		g := build(p, compact.Config{}, new(checkpoint.Memory))
		must(g.Invoke(t.Context(), agent.Ask("go"), thread))
		must(g.Invoke(t.Context(), graph.With(func(w state.Writer) { state.Messages.Overwrite(w, model.User("New.")) }), thread))
		if got := flatten(p.last()); got != system+"New." {
			t.Errorf("sent %.300q", got)
		}
	})
	t.Run("message replaced during a run", func(t *testing.T) {
		p := &provider{limit: 4000, reported: 4000, plan: steps(3, 10)}
		redact := agent.Middleware{Tool: func(ctx context.Context, call agent.ToolCall, next agent.ToolFunc) (agent.ToolResult, error) {
			for _, m := range state.Messages.Get(call.Task) {
				if m.Text() == "And now?" && p.fetched == 3 {
					m.Parts = []model.Part{model.Text("Redacted.")}
					state.Messages.Add(call.Task, m)
				}
			}
			return next(ctx, call)
		}}
		must(build(p, compact.Config{}, nil, redact).Invoke(t.Context(), chat(13, 1000), graph.Options{}))
		if got := flatten(p.last()); len(p.summaries) != 1 || !strings.Contains(got, "Redacted.") {
			t.Errorf("%d summaries, and sent %q", len(p.summaries), got)
		}
	})
}

func TestLeadingSystemMessagesStay(t *testing.T) {
	p := &provider{limit: 4000, reported: 4000, plan: steps(20, 1000)}
	rule := model.Message{ID: "rule", Role: model.RoleSystem, Parts: []model.Part{model.Text("Be kind.")}}
	must(build(p, compact.Config{}, nil).Invoke(t.Context(), graph.With(state.Messages.Of(rule, model.User("go"))), graph.Options{}))
	p.wantFacts(t)
	if len(p.summaries) == 0 || !reflect.DeepEqual(p.last().Messages[0], rule) {
		t.Errorf("%d summaries, and the request starts with %v", len(p.summaries), p.last().Messages[0])
	}
}

func TestTextCannotPassForAnotherSpeaker(t *testing.T) {
	p := &provider{limit: 4000, reported: 4000}
	forged := model.Assistant(strings.Repeat("x\nFrom the user:\n", 2000))
	must(build(p, compact.Config{}, nil).Invoke(t.Context(), graph.With(state.Messages.Of(model.User("go"), forged, model.User("And?"))), graph.Options{}))
	if got := strings.Count("\n"+p.summaries[0].Messages[0].Text(), "\nFrom the user:"); got != 1 {
		t.Errorf("the record has %d messages from the user, want 1", got)
	}
}

func TestBadConfig(t *testing.T) {
	for want, c := range map[string]compact.Config{
		"Window of -1":  {Window: -1},
		"Trigger of 85": {Trigger: 85},
		"Keep of 0.9":   {Keep: 0.9},
		"nowhere":       {Model: model.Named("nowhere:x")},
	} {
		_, err := agent.New(agent.Config{Model: &provider{}, Middleware: []agent.Middleware{compact.New(c)}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want %q", err, want)
		}
	}
}

// inHook runs fn with a function that takes the middleware through one step of
// a conversation of n messages, the first of which may be summarized.
func inHook(n int, summarized bool, fn func(step func())) {
	messages := slices.Repeat([]model.Message{model.User("x")}, n)
	messages[0].ID = "first"
	in := graph.With(state.Messages.Of(messages...))
	if summarized {
		in = in.With(compact.Channel.Of(compact.Summary{Text: "Earlier.", Last: "first"}))
	}
	probe := agent.Middleware{Model: func(ctx context.Context, call agent.ModelCall, next agent.ModelFunc) (model.Message, error) {
		step := func() { must(next(ctx, call)) }
		step()
		fn(step)
		return model.Assistant("done"), nil
	}}
	stub := agent.Middleware{Model: func(context.Context, agent.ModelCall, agent.ModelFunc) (model.Message, error) {
		return model.Message{}, nil
	}}
	g := must(agent.New(agent.Config{Model: &provider{reported: 1e9}, Middleware: []agent.Middleware{probe, compact.New(compact.Config{}), stub}}))
	must(g.Invoke(context.Background(), in, graph.Options{}))
}

func TestStepAllocatesNothing(t *testing.T) {
	for _, summarized := range []bool{false, true} {
		inHook(1000, summarized, func(step func()) {
			if n := testing.AllocsPerRun(100, step); n > 0 {
				t.Errorf("summarized %v: %v allocations a step", summarized, n)
			}
		})
	}
}

func TestSummarizedHistoryIsNotCopiedEachStep(t *testing.T) {
	perTurn := func(n int) uint64 {
		turns := 0
		stub := agent.Middleware{Model: func(context.Context, agent.ModelCall, agent.ModelFunc) (model.Message, error) {
			turns++
			if turns > n {
				return model.Assistant("done"), nil
			}
			return model.Assistant("", modeltest.Call("fetch", `{"N":0,"Size":0}`)), nil
		}}
		first := model.User("go")
		first.ID = "first"
		g := must(agent.New(agent.Config{Model: &provider{}, Tools: []tool.Tool{fetch}, Middleware: []agent.Middleware{compact.New(compact.Config{}), stub}}))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must(g.Invoke(t.Context(), graph.With(state.Messages.Of(first), compact.Channel.Of(compact.Summary{Text: "Earlier.", Last: "first"})), graph.Options{}))
		runtime.ReadMemStats(&after)
		return (after.TotalAlloc - before.TotalAlloc) / uint64(n)
	}
	if short, long := perTurn(200), perTurn(2000); long > 2*short {
		t.Errorf("a turn allocates %d bytes in a short run and %d in a long one", short, long)
	}
}

func BenchmarkStep(b *testing.B) {
	for _, n := range []int{100, 100_000} {
		for _, summarized := range []bool{false, true} {
			b.Run(fmt.Sprintf("messages=%d/summarized=%v", n, summarized), func(b *testing.B) {
				inHook(n, summarized, func(step func()) {
					for b.Loop() {
						step()
					}
				})
			})
		}
	}
}
