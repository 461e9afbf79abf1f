package conformance

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	lcanthropic "github.com/tmc/langchaingo/llms/anthropic"
	lcopenai "github.com/tmc/langchaingo/llms/openai"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/anthropic"
	"github.com/deepgraph-go/deepgraph/model/gemini"
	"github.com/deepgraph-go/deepgraph/model/langchain"
	"github.com/deepgraph-go/deepgraph/model/openai"
)

type settings struct {
	maxTokens   int
	temperature *float64
	retries     int // 0 means none
	stall       time.Duration
}

type subject struct {
	name   string
	wire   wire
	model  string
	open   func(name, url string, s settings) (model.Model, error)
	cannot []string // the cases it fails; docs/models.md lists them
}

var langchainCannot = []string{
	"streams calls", "sends no sampling of its own", "passes on Retry-After", "sends an output schema natively",
	"finds an overflow inside a gateway's error",
}

var subjects = []subject{
	{name: "chat", wire: chatWire{}, model: "qwen3", open: openOpenAI(openai.ChatCompletions)},
	{name: "responses", wire: responsesWire{}, model: "gpt-5.4", open: openOpenAI(openai.Responses)},
	{
		name: "anthropic", wire: anthropicWire{}, model: "claude-sonnet-4-6",
		open: func(name, url string, s settings) (model.Model, error) {
			return anthropic.New(anthropic.Config{
				Model: name, BaseURL: url, APIKey: key,
				MaxTokens: s.maxTokens, Temperature: s.temperature, MaxRetries: s.retries, StallTimeout: s.stall,
			})
		},
	},
	{
		name: "gemini", wire: geminiWire{}, model: "gemini-3.5-flash",
		open: func(name, url string, s settings) (model.Model, error) {
			return gemini.New(gemini.Config{
				Model: name, BaseURL: url, APIKey: key,
				MaxTokens: s.maxTokens, Temperature: s.temperature, MaxRetries: s.retries, StallTimeout: s.stall,
			})
		},
		cannot: []string{"streams calls", "keeps arguments that were cut off"},
	},
	{
		name: "ollama", wire: ollamaWire{}, model: "qwen3",
		open: func(name, url string, s settings) (model.Model, error) {
			return openai.NewOllama(openai.Config{
				Model: name, BaseURL: url, APIKey: key,
				MaxTokens: s.maxTokens, Temperature: s.temperature, MaxRetries: s.retries, StallTimeout: s.stall,
			})
		},
		cannot: []string{"streams calls", "keeps arguments that were cut off", "counts reasoning tokens", "requires a tool", "sends an image by URL"},
	},
	{
		name: "langchain-openai", wire: chatWire{}, model: "qwen3", open: openLangchainOpenAI(false),
		cannot: append([]string{"streams text", "replays reasoning"}, langchainCannot...),
	},
	{
		name: "langchain-openai-stream", wire: chatWire{}, model: "qwen3", open: openLangchainOpenAI(true),
		cannot: append([]string{"replays reasoning"}, langchainCannot...),
	},
	{
		name: "langchain-anthropic", wire: anthropicWire{}, model: "claude-sonnet-4-6",
		open: func(name, url string, s settings) (model.Model, error) {
			client, err := lcanthropic.New(lcanthropic.WithModel(name), lcanthropic.WithBaseURL(url+"/v1"), lcanthropic.WithToken(key))
			return langchain.Model(client, langchainConfig(s, false)), err
		},
		cannot: append([]string{
			"streams text", "keeps arguments that were cut off", "keeps large integers", "counts reasoning tokens",
			"requires a tool", "sends an image by URL",
		}, langchainCannot...),
	},
}

func openOpenAI(api openai.API) func(name, url string, s settings) (model.Model, error) {
	return func(name, url string, s settings) (model.Model, error) {
		return openai.New(openai.Config{
			Model: name, BaseURL: url + "/v1", APIKey: key, API: api,
			MaxTokens: s.maxTokens, Temperature: s.temperature, MaxRetries: s.retries, StallTimeout: s.stall,
		})
	}
}

func openLangchainOpenAI(stream bool) func(name, url string, s settings) (model.Model, error) {
	return func(name, url string, s settings) (model.Model, error) {
		client, err := lcopenai.New(lcopenai.WithModel(name), lcopenai.WithBaseURL(url+"/v1"), lcopenai.WithToken(key))
		return langchain.Model(client, langchainConfig(s, stream)), err
	}
}

func langchainConfig(s settings, stream bool) langchain.Config {
	return langchain.Config{MaxTokens: s.maxTokens, Temperature: s.temperature, MaxRetries: s.retries, StallTimeout: s.stall, Stream: stream}
}

func TestConformance(t *testing.T) {
	for _, sub := range subjects {
		for _, name := range sub.cannot {
			if cases[name] == nil {
				t.Errorf("%s declares the unknown case %q", sub.name, name)
			}
		}
		for name, run := range cases {
			t.Run(sub.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				c := &check{t: t, subject: sub}
				run(c)
				switch declared := slices.Contains(sub.cannot, name); {
				case declared && len(c.faults) == 0:
					t.Error("it passes, but is declared as something the adapter cannot do")
				case declared:
					t.Skip("declared: ", c.faults[0])
				case len(c.faults) > 0:
					t.Error(strings.Join(c.faults, "\n"))
				}
			})
		}
	}
}

// A thread can change model in the middle of a tool loop.
func TestChangeOfModel(t *testing.T) {
	for _, from := range subjects {
		for _, to := range subjects {
			family := func(s subject) string { return strings.TrimSuffix(s.name, "-stream") }
			if family(from) == family(to) {
				continue
			}
			t.Run(from.name+"/"+to.name, func(t *testing.T) {
				t.Parallel()
				first, second := &check{t: t, subject: from}, &check{t: t, subject: to}
				req := first.toolLoop()
				s := second.send(req)
				second.equal("the conversation", s.lines, toolLoopLines)
				second.want(!strings.Contains(s.raw, signature) && !strings.Contains(s.raw, "Two lookups"), "foreign reasoning was sent: %s", s.raw)
				for _, fault := range append(first.faults, second.faults...) {
					t.Error(fault)
				}
			})
		}
	}
}

// A check is one run of a case against a subject.
type check struct {
	t *testing.T
	subject
	settings settings
	faults   []string
}

func (c *check) want(ok bool, format string, args ...any) bool {
	if !ok {
		c.faults = append(c.faults, fmt.Sprintf(format, args...))
	}
	return ok
}

func (c *check) equal(what string, got, want any) {
	g, w := encode(got), encode(want)
	c.want(g == w, "%s:\n got %.600s\nwant %.600s", what, g, w)
}

// start returns the model, talking to a server that takes the given steps.
func (c *check) start(steps ...step) (model.Model, *server) {
	srv := serve(c.t, c.wire, steps...)
	s := c.settings
	if s.retries == 0 {
		s.retries = -1
	}
	m, err := c.open(c.model, srv.URL, s)
	if err != nil {
		c.t.Fatal(err)
	}
	return m, srv
}

// An outcome is everything that one call of Generate gave and caused.
type outcome struct {
	model.Message
	err      error
	deltas   []model.Delta // that were not withdrawn
	reported model.Usage
	requests []*seen
}

func (c *check) generate(req model.Request, steps ...step) outcome {
	m, srv := c.start(steps...)
	before := encode(req)
	var o outcome
	ctx := model.WithMeter(c.t.Context(), func(_ string, u model.Usage) { o.reported = o.reported.Add(u) })
	o.Message, o.err = m.Generate(ctx, req, func(d model.Delta) {
		o.deltas = append(o.deltas, d)
		if d.Withdraw {
			o.deltas = nil
		}
	})
	if encode(req) != before {
		c.t.Error("Generate changed its request")
	}
	o.requests = srv.requests()
	return o
}

// receive returns the outcome of a reply that should succeed.
func (c *check) receive(req model.Request, re reply) outcome {
	o := c.generate(req, say(re))
	c.want(o.err == nil, "Generate: %v", o.err)
	return o
}

// send returns what the server made of a request that should succeed.
func (c *check) send(req model.Request) *seen {
	if o := c.receive(req, reply{text: "Done."}); len(o.requests) > 0 {
		return o.requests[0]
	}
	return &seen{}
}

var toolLoopLines = []string{
	"user: Hi.", "assistant: Let me see.", `call weather: {"city":"Oslo"}`, `call clock: {"zone":"CET"}`,
	"result weather: rain", "result clock: noon",
}

// toolLoop returns the second request of a tool loop, as read from a checkpoint.
func (c *check) toolLoop() model.Request {
	o := c.receive(withTools, reply{thought: "Two lookups.", text: "Let me see.", calls: twoCalls})
	var stored model.Message
	if err := json.Unmarshal([]byte(encode(o.Message)), &stored); err != nil {
		c.t.Fatal(err)
	}
	req := withTools
	req.Messages = []model.Message{model.User("Hi."), stored, result("call_1", "rain"), result("call_2", "noon")}
	return req
}
