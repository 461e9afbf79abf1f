package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/model"
)

const (
	weatherSchema = `{"type":"object","properties":{"city":{"$ref":"#/$defs/city"},"days":{"type":["integer","null"],"minimum":1}},` +
		`"required":["city"],"$defs":{"city":{"type":"string","enum":["Oslo","Rome"]}}}`
	plainSchema = `{"type":"object","properties":{"why":{"type":"string"},"ok":{"type":"boolean"}},"required":["why","ok"],"additionalProperties":false}`
	pngURL      = "data:image/png;base64,iVBORw0KGgo="
	story       = "Grüße, 世界! This is a reply in several pieces."
)

var (
	hi        = conversation(model.User("Hi."))
	withTools = model.Request{Messages: hi.Messages, Tools: []model.ToolSpec{
		{Name: "weather", Description: "Forecasts.", Schema: json.RawMessage(weatherSchema)},
		{Name: "clock", Description: "Tells the time."},
	}}
	twoCalls = []model.Call{{ID: "call_1", Name: "weather", Args: `{"city":"Oslo"}`}, {ID: "call_2", Name: "clock", Args: `{"zone":"CET"}`}}
	png      = model.Part{Kind: model.PartImage, Image: &model.Image{MediaType: "image/png", Data: []byte("\x89PNG\r\n\x1a\n")}}
)

func conversation(messages ...model.Message) model.Request { return model.Request{Messages: messages} }

func result(id, text string, more ...model.Part) model.Message {
	return model.Message{Role: model.RoleTool, CallID: id, Parts: append([]model.Part{model.Text(text)}, more...)}
}

func system(text string) model.Message {
	return model.Message{Role: model.RoleSystem, Parts: []model.Part{model.Text(text)}}
}

func decoded(text string) (v any) {
	if json.Unmarshal([]byte(text), &v) != nil {
		return text
	}
	return v
}

// joined returns the text of the deltas of one kind, and how many held any.
func (o outcome) joined(kind model.PartKind, index int) (text string, n int) {
	for _, d := range o.deltas {
		if d.Kind == kind && d.Index == index && d.Text != "" {
			text, n = text+d.Text, n+1
		}
	}
	return text, n
}

func (c *check) fails(o outcome, kind error) model.Error {
	e, ok := errors.AsType[*model.Error](o.err)
	if !c.want(ok && errors.Is(o.err, kind), "got the error %v, want %q", o.err, kind) {
		return model.Error{}
	}
	c.want(strings.Contains(e.Model, ":"), "the error names no model: %v", e)
	c.equal("the message beside an error", o.Message, model.Message{})
	return *e
}

var cases = map[string]func(c *check){
	// Replies.

	"returns text": func(c *check) {
		o := c.receive(hi, reply{text: story})
		text, _ := o.joined(model.PartText, 0)
		c.equal("the reply", []any{o.Role, o.Text(), text, o.Stop}, []any{model.RoleAssistant, story, story, model.StopEnd})
	},
	"streams text": func(c *check) {
		_, n := c.receive(hi, reply{text: story}).joined(model.PartText, 0)
		c.equal("the number of pieces", n, len(split(story)))
	},
	"keeps reasoning apart from text": func(c *check) {
		o := c.receive(withTools, reply{thought: "Let me think.", text: "Yes."})
		thought, _ := o.joined(model.PartReasoning, 0)
		if c.want(len(o.Parts) == 2, "parts: %s", encode(o.Parts)) {
			c.equal("the reply", []any{o.Parts[0].Kind, o.Parts[0].Text, thought, o.Text()}, []string{"reasoning", "Let me think.", "Let me think.", "Yes."})
		}
	},
	"assembles interleaved calls": func(c *check) {
		o := c.receive(withTools, reply{text: "Looking.", calls: twoCalls})
		c.equal("the reply", []any{o.Text(), o.Calls(), o.Stop}, []any{"Looking.", twoCalls, model.StopEnd})
		for i, call := range twoCalls {
			args, _ := o.joined(model.PartCall, i)
			c.equal("the deltas' arguments", args, call.Args)
			first := slices.IndexFunc(o.deltas, func(d model.Delta) bool { return d.Kind == model.PartCall && d.Index == i })
			c.want(first >= 0 && o.deltas[first].CallID == call.ID && o.deltas[first].Name == call.Name, "call %d's first delta does not name it", i)
		}
	},
	"streams calls": func(c *check) {
		_, n := c.receive(withTools, reply{calls: twoCalls}).joined(model.PartCall, 1)
		c.equal("the number of pieces", n, len(split(twoCalls[1].Args)))
	},
	"gives a call with no arguments an object": func(c *check) {
		o := c.receive(withTools, reply{calls: []model.Call{{ID: "call_1", Name: "clock"}}})
		c.equal("the calls", o.Calls(), []model.Call{{ID: "call_1", Name: "clock", Args: "{}"}})
	},
	"takes a whole file as an argument": func(c *check) {
		calls := []model.Call{{ID: "call_1", Name: "write", Args: `{"text":"` + strings.Repeat("0123456789abcde ", 36_000) + `"}`}}
		o := c.receive(withTools, reply{calls: calls})
		c.want(slices.Equal(o.Calls(), calls), "the call changed")
	},
	"keeps large integers": func(c *check) {
		calls := []model.Call{{ID: "call_1", Name: "order", Args: `{"id":9007199254740993}`}}
		o := c.receive(withTools, reply{calls: calls})
		c.equal("the calls", o.Calls(), calls)
		s := c.send(conversation(model.User("Hi."), o.Message, result("call_1", "ok")))
		c.want(strings.Contains(s.raw, "9007199254740993"), "the number was changed on its way back: %s", s.raw)
	},
	"offers a tool whose schema is a union": func(c *check) {
		req := hi
		req.Tools = []model.ToolSpec{{Name: "attach", Schema: json.RawMessage(`{"type":"object","anyOf":[{"properties":{"url":{"type":"string"}},"required":["url"]}]}`)}}
		schema, _ := decoded(c.send(req).tools["attach"]).(object)
		c.want(schema["anyOf"] == nil, "providers refuse a union at the top of %v", schema)
		c.equal("the properties", schema["properties"], object{"url": object{"type": "string"}})
	},
	"reports the output limit": func(c *check) {
		o := c.receive(hi, reply{text: "Once upon", cut: true})
		c.equal("the reply", []any{o.Text(), o.Stop}, []any{"Once upon", model.StopLength})
	},
	"keeps arguments that were cut off": func(c *check) {
		calls := []model.Call{twoCalls[0], {ID: "call_2", Name: "clock", Args: `{"zone":"C`}}
		o := c.receive(withTools, reply{calls: calls, cut: true})
		c.equal("the reply", []any{o.Calls(), o.Stop}, []any{calls, model.StopLength})
	},
	"counts tokens": func(c *check) {
		got := c.receive(withTools, reply{text: "Looking.", calls: twoCalls}).Usage
		got.Reasoning = replyUsage.Reasoning
		c.equal("the usage", got, replyUsage)
	},
	"counts reasoning tokens": func(c *check) {
		c.equal("the count", c.receive(withTools, reply{text: "Yes."}).Usage.Reasoning, replyUsage.Reasoning)
	},
	"serves parallel callers": func(c *check) {
		m, _ := c.start(func(w http.ResponseWriter, r *http.Request, format wire, s *seen) {
			say(reply{text: s.lines[0]})(w, r, format, s)
		})
		var got, want [16]string
		var wg sync.WaitGroup
		for i := range got {
			want[i] = fmt.Sprint("user: ", i, "<nil>")
			wg.Go(func() {
				message, err := m.Generate(c.t.Context(), conversation(model.User(fmt.Sprint(i))), nil)
				got[i] = fmt.Sprint(message.Text(), err)
			})
		}
		wg.Wait()
		c.equal("the replies", got, want)
	},

	// Requests.

	"sends its key, model, prompt and tools": func(c *check) {
		req := withTools
		req.System = "Be brief."
		s := c.send(req)
		c.equal("the request", []any{s.key, s.model, s.system, s.lines, s.forced}, []any{key, c.model, "Be brief.", []string{"user: Hi."}, false})
		c.equal("a tool's schema", decoded(s.tools["weather"]), decoded(weatherSchema))
		c.equal("the schema of a tool with none", decoded(s.tools["clock"]), object{"type": "object", "properties": object{}})
	},
	"sends no sampling of its own": func(c *check) {
		s := c.send(hi)
		c.want(!s.temperature.Exists() && !s.sampled, "sampling was sent: %s", s.raw)
	},
	"sends a temperature of zero and a limit": func(c *check) {
		c.settings = settings{temperature: new(0.0), maxTokens: 777}
		s := c.send(hi)
		c.equal("the settings", []any{s.temperature.Raw, s.maxTokens}, []any{"0", 777})
	},
	"allows a long reply": func(c *check) {
		s := c.send(hi)
		c.want(s.maxTokens == 0 || s.maxTokens >= 32_000, "the output limit is %d", s.maxTokens)
	},
	"requires a tool": func(c *check) {
		req := withTools
		req.RequireTool = true
		c.want(c.send(req).forced, "no tool was required")
	},
	"sends an output schema natively": func(c *check) {
		c.equal("the schema", c.send(model.Request{Messages: hi.Messages, Output: json.RawMessage(plainSchema)}).output, plainSchema)
	},
	"conveys any output schema": func(c *check) {
		for _, schema := range []string{
			`{"type":"object","properties":{"score":{"type":"integer","minimum":1}}}`,
			`{"type":"object","properties":{"score":{"type":"object","additionalProperties":{"type":"integer"}}}}`,
			`{"type":"object","properties":{"score":true,"next":{"$ref":"#"}}}`,
			`{"type":"array","items":{"type":"string","title":"score"}}`,
		} {
			s := c.send(model.Request{Messages: hi.Messages, Tools: withTools.Tools, Output: json.RawMessage(schema)})
			c.want(strings.Contains(s.output, `"score"`) != strings.Contains(s.system, schema), "%s was not sent exactly once: %s", schema, s.raw)
		}
	},
	"replays calls and results": func(c *check) {
		lines := slices.DeleteFunc(c.send(c.toolLoop()).lines, func(l string) bool { return strings.HasPrefix(l, "thought") })
		c.equal("the conversation", lines, toolLoopLines)
	},
	"replays reasoning": func(c *check) {
		s := c.send(c.toolLoop())
		c.want(slices.Index(s.lines, "thought: Two lookups.") == 1 || strings.Count(s.raw, `"thoughtSignature":"`+signature) == 1, "no reasoning in %s", s.raw)
	},
	"replays a reasoned answer": func(c *check) {
		answer := c.receive(withTools, reply{thought: "Easy.", text: "Hello."}).Message
		s := c.send(conversation(model.User("Hi."), answer, model.User("Again.")))
		lines := slices.DeleteFunc(s.lines, func(l string) bool { return l == "thought: Easy." })
		c.equal("the conversation", lines, []string{"user: Hi.", "assistant: Hello.", "user: Again."})
	},
	"drops reasoning that led to nothing": func(c *check) {
		cut := c.receive(withTools, reply{thought: "First, I", cut: true}).Message
		c.equal("the conversation", c.send(conversation(model.User("Hi."), cut, model.User("Go on."))).lines, []string{"user: Hi.", "user: Go on."})
	},
	"sends images": func(c *check) {
		inline := model.Part{Kind: model.PartImage, Image: &model.Image{URL: pngURL}}
		s := c.send(conversation(model.Message{Role: model.RoleUser, Parts: []model.Part{model.Text("Compare."), png, inline}}))
		c.equal("the conversation", s.lines, []string{"user: Compare.", "image: " + pngURL, "image: " + pngURL})
	},
	"sends an image by URL": func(c *check) {
		const url = "https://images.invalid/cat.png?size=2"
		s := c.send(conversation(model.Message{Role: model.RoleUser, Parts: []model.Part{{Kind: model.PartImage, Image: &model.Image{URL: url}}}}))
		c.equal("the conversation", s.lines, []string{"image: " + url})
	},
	"sends an image in a result": func(c *check) {
		s := c.send(conversation(model.User("Hi."), model.Assistant("", twoCalls...), result("call_1", "a map", png), result("call_2", "noon")))
		text, image := slices.Index(s.lines, "result weather: a map"), slices.Index(s.lines, "image: "+pngURL)
		c.want(text >= 0 && image > text, "the conversation: %q", s.lines)
	},
	"marks a failed call": func(c *check) {
		failed := result("call_1", "no such city")
		failed.IsError = true
		s := c.send(conversation(model.User("Hi."), model.Assistant("", twoCalls...), failed, result("call_2", "")))
		c.equal("the results", s.lines[max(0, len(s.lines)-2):], []string{"result weather: Error: no such city", "result clock: "})
	},
	"sends a note beside a result": func(c *check) {
		noted := result("call_1", "17", model.Part{Kind: model.PartNote, Text: "It may be stale."})
		s := c.send(conversation(model.User("Hi."), model.Assistant("", twoCalls...), noted, result("call_2", "noon")))
		c.equal("how often the note is sent", strings.Count(s.raw, "Note: It may be stale."), 1)
	},
	"takes system messages in the history": func(c *check) {
		s := c.send(model.Request{System: "One.", Messages: []model.Message{
			system("Two."), model.User("Hi."), model.Assistant("Hello."), system("Three."), model.User("Bye."),
		}})
		c.equal("the prompt", s.system, "One.\n\nTwo.")
		c.equal("the conversation", s.lines, []string{"user: Hi.", "assistant: Hello.", "user: <system>\nThree.\n</system>", "user: Bye."})
	},
	"takes an untidy history": func(c *check) {
		s := c.send(conversation(
			model.Assistant("Welcome."), model.User("A."), model.User("B."), model.Assistant(""), model.User(" "), model.Assistant("\n"),
			model.Assistant("C."), model.Assistant("", twoCalls...), result("call_2", "noon"), model.User("D."), result("call_1", "rain"),
			model.Assistant("E."),
		))
		c.equal("the conversation", s.lines, []string{
			"user: Continue.", "assistant: Welcome.", "user: A.", "user: B.", "assistant: C.", `call weather: {"city":"Oslo"}`, `call clock: {"zone":"CET"}`,
			"result weather: rain", "result clock: noon", "user: D.", "assistant: E.", "user: Continue.",
		})
	},
	"takes calls with foreign ids and bad arguments": func(c *check) {
		long := strings.Repeat("x", 100)
		calls := []model.Call{{ID: "functions.a:0", Name: "a", Args: `{"city":"Os`}, {ID: long + "1", Name: "b", Args: "[1]"}, {ID: long + "2", Name: "c"}}
		s := c.send(conversation(model.User("Hi."), model.Assistant("", calls...), result(calls[0].ID, "1"), result(calls[1].ID, "2"), result(calls[2].ID, "3")))
		c.equal("the conversation", s.lines, []string{
			"user: Hi.", `call a: {"invalid_json":"{\"city\":\"Os"}`, `call b: {"invalid_json":"[1]"}`, "call c: {}", "result a: 1", "result b: 2", "result c: 3",
		})
	},
	"refuses a malformed request unsent": func(c *check) {
		for _, req := range []model.Request{
			conversation(model.Message{Role: "robot"}),
			{Messages: hi.Messages, Tools: []model.ToolSpec{{Name: "a", Schema: json.RawMessage("{")}}},
		} {
			m, srv := c.start(say(reply{text: "Done."}))
			_, err := m.Generate(c.t.Context(), req, nil)
			c.fails(outcome{err: err}, model.ErrBadRequest)
			c.equal("the number of requests", len(srv.requests()), 0)
		}
	},

	// Failures.

	"types its errors": func(c *check) {
		for _, kind := range []error{model.ErrAuth, model.ErrRateLimit, model.ErrOverflow, model.ErrUnavailable, model.ErrBadRequest} {
			o := c.generate(hi, fail(kind, "It had 142900 tokens."))
			e := c.fails(o, kind)
			status, _, _ := c.wire.failure(kind, "")
			c.want(e.Status == status && strings.Contains(e.Message, "It had 142900 tokens."), "the status or the message was lost: %v", &e)
			c.equal("the number of requests", len(o.requests), 1)
		}
	},
	"reports a refusal": func(c *check) {
		c.fails(c.generate(hi, say(reply{text: "No.", refused: true})), model.ErrRefusal)
	},
	"keeps its key out of errors": func(c *check) {
		o := c.generate(hi, fail(model.ErrAuth, "Incorrect key: "+key+"\x1b[2J"))
		text := fmt.Sprintf("%v %+v", o.err, c.fails(o, model.ErrAuth))
		c.want(!strings.Contains(text, key) && !strings.Contains(text, "\x1b"), "the error is %q", text)
	},
	"retries a rate limit": func(c *check) {
		c.settings.retries = 1
		o := c.generate(hi, fail(model.ErrRateLimit, "Slow down.", "Retry-After-Ms", "1"), say(reply{text: story}))
		text, _ := o.joined(model.PartText, 0)
		c.equal("the outcome", []any{o.err, text, len(o.requests)}, []any{nil, story, 2})
	},
	"does not retry what cannot succeed": func(c *check) {
		c.settings.retries = 3
		for _, kind := range []error{model.ErrAuth, model.ErrOverflow, model.ErrBadRequest} {
			c.equal("the number of requests", len(c.generate(hi, fail(kind, "No.")).requests), 1)
		}
	},
	"passes on Retry-After": func(c *check) {
		e := c.fails(c.generate(hi, fail(model.ErrRateLimit, "Slow down.", "Retry-After", "120")), model.ErrRateLimit)
		c.equal("the wait", e.RetryAfter, 2*time.Minute)
	},
	"fails a reply that ends early": func(c *check) {
		c.fails(c.generate(hi, halfway(reply{text: story}, nil)), model.ErrUnavailable)
		c.fails(c.generate(withTools, halfway(reply{calls: twoCalls}, nil)), model.ErrUnavailable)
	},
	"fails a reply whose connection breaks": func(c *check) {
		abort := func(http.ResponseWriter, *http.Request, wire, *seen) { panic(http.ErrAbortHandler) }
		c.fails(c.generate(hi, halfway(reply{text: story}, abort)), model.ErrUnavailable)
	},
	"fails a reply that carries an error": func(c *check) {
		o := c.generate(hi, halfway(reply{text: story}, func(w http.ResponseWriter, _ *http.Request, format wire, s *seen) {
			if _, _, event := format.failure(model.ErrUnavailable, "Overloaded."); s.streamed {
				fmt.Fprint(w, event)
			}
		}))
		e := c.fails(o, model.ErrUnavailable)
		c.want(strings.HasPrefix(c.name, "langchain") || e.Message == "Overloaded.", "the cause was lost: %v", &e)
	},
	"times out a stall": func(c *check) {
		c.settings.stall = 50 * time.Millisecond
		for _, stall := range []step{hang, halfway(reply{text: story}, hang)} {
			e := c.fails(c.generate(hi, stall), model.ErrUnavailable)
			c.want(strings.Contains(e.Message, "nothing for 50ms"), "the stall is not named: %v", &e)
		}
	},
	"stops when cancelled": func(c *check) {
		ctx, cancel := context.WithCancel(c.t.Context())
		defer cancel()
		m, _ := c.start(halfway(reply{text: story}, func(w http.ResponseWriter, r *http.Request, format wire, s *seen) {
			cancel()
			hang(w, r, format, s)
		}))
		_, err := m.Generate(ctx, hi, func(model.Delta) {})
		c.want(errors.Is(err, context.Canceled), "got the error %v", err)
	},
}
