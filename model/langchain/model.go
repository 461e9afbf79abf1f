// Package langchain brings langchaingo's models, tools and chains, and
// langgraphgo's graphs, into deepgraph.
//
// langchaingo's clients lose some of what providers send. Where this module
// has an adapter of its own for a provider, that one does more.
package langchain

import (
	"cmp"
	"context"
	"errors"
	"math"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tmc/langchaingo/llms"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// Config describes a langchaingo model. Its zero value works.
type Config struct {
	// Provider and Model are reported by Info. Provider also selects the form
	// of messages that langchaingo's "openai", "anthropic" and "googleai"
	// clients each need. It defaults to the name of the client's package, so
	// set it if the client is wrapped in a type of your own.
	Provider string
	Model    string

	// MaxTokens limits a reply. Zero leaves it to the client, except that
	// "anthropic" and "googleai" get 32,000 in place of their own 2,048.
	MaxTokens int

	// Temperature is passed only if it is set. Most clients then send a
	// default of their own.
	Temperature *float64

	// ContextWindow is how many input tokens the model takes, or 0 if unknown.
	ContextWindow int

	// MaxRetries is how often a rate limit, an outage or an empty reply is
	// retried. Zero means 4, and a negative number means never.
	MaxRetries int

	// StallTimeout is how long the client may deliver nothing, which without
	// streaming is the whole call. The default is ten minutes.
	StallTimeout time.Duration

	// Stream delivers text as it is written, in requests that offer no tools.
	// It is off by default because the clients drop thinking signatures when
	// they stream, and may pass a broken stream off as whole. With Stream, a
	// reply that gives no stop reason is therefore an error.
	Stream bool

	// Options are passed on every call, after those made from this Config.
	Options []llms.CallOption
}

// Model returns a langchaingo model as a [model.Model]. The client must be
// safe for concurrent use.
func Model(client llms.Model, cfg Config) model.Model {
	if counted, ok := client.(*metered); ok {
		client = counted.client // A reply's own Usage counts it.
	}
	pkg := packageOf(client)
	cfg.Provider = cmp.Or(cfg.Provider, strings.Trim(path.Base(pkg), "."))
	if cfg.Provider == "anthropic" || cfg.Provider == "googleai" {
		cfg.MaxTokens = cmp.Or(cfg.MaxTokens, 32_000)
	}
	cfg.StallTimeout = cmp.Or(cfg.StallTimeout, 10*time.Minute)
	cfg.Options = slices.Clone(cfg.Options)
	info := model.Info{Provider: cmp.Or(cfg.Provider, "langchain"), Name: cmp.Or(cfg.Model, "langchain"), ContextWindow: cfg.ContextWindow}
	m := &llm{llm: client, cfg: cfg, info: info, pkg: pkg}
	m.client = adapter.Wrap(info.String(), "langchain/"+info.Provider, cfg.MaxRetries, cfg.StallTimeout)
	if cfg.Provider == "anthropic" {
		m.client.Refused = adapter.PropertyNames
	}
	return m
}

// packageOf returns the import path of the client's type.
func packageOf(client llms.Model) string {
	t := reflect.TypeOf(client)
	if t == nil {
		return ""
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath()
}

// These clients lose something without saying so.
const (
	ollamaClient    = "github.com/tmc/langchaingo/llms/ollama"    // It ignores tools.
	anthropicClient = "github.com/tmc/langchaingo/llms/anthropic" // It rounds large integers.
)

// An llm is a model behind a langchaingo client.
type llm struct {
	// pkg is the import path of the client's package.
	pkg    string
	llm    llms.Model
	cfg    Config
	info   model.Info
	client *adapter.Client
}

func (m *llm) Info() model.Info { return m.info }

func (m *llm) Generate(ctx context.Context, req model.Request, emit func(model.Delta)) (model.Message, error) {
	if m.llm == nil {
		return model.Message{}, errors.New("langchain.Model was given a nil client")
	}
	if m.pkg == ollamaClient && len(req.Tools) > 0 {
		return model.Message{}, m.client.Explain(adapter.Errorf(model.ErrBadRequest, "langchaingo's Ollama client ignores tools: use openai.NewOllama"))
	}
	var cause error // the client's own error from the last attempt
	message, err := m.client.Generate(ctx, req, emit, func(ctx context.Context, p *adapter.Prompt, reply *adapter.Reply) error {
		stream := m.cfg.Stream && emit != nil && len(p.Tools) == 0
		cause = m.call(ctx, p, stream, reply)
		if ctx.Err() != nil {
			cause = nil // Generate knows why, and a stall must not pass for a cancellation.
			return ctx.Err()
		}
		return classify(cause)
	})
	if e, ok := errors.AsType[*model.Error](err); ok && cause != nil {
		err = &clientError{typed: e, cause: cause}
	}
	return message, err
}

// options returns the client's options for a prompt. The user's own come last,
// so that they win.
func (m *llm) options(p *adapter.Prompt) ([]llms.CallOption, error) {
	var opts []llms.CallOption
	if m.cfg.MaxTokens > 0 {
		opts = append(opts, llms.WithMaxTokens(m.cfg.MaxTokens))
	}
	if m.cfg.Temperature != nil {
		opts = append(opts, llms.WithTemperature(*m.cfg.Temperature))
	}
	var tools []llms.Tool
	for _, t := range p.Tools {
		schema, err := adapter.DecodeObject(t.Schema) // Some clients take only a map.
		if err != nil {
			return nil, adapter.Errorf(model.ErrBadRequest, "the schema of the tool %q: %v", t.Name, err)
		}
		tools = append(tools, llms.Tool{Type: "function", Function: &llms.FunctionDefinition{Name: t.Name, Description: t.Description, Parameters: schema}})
	}
	if tools != nil {
		opts = append(opts, llms.WithTools(tools))
		if p.RequireTool {
			opts = append(opts, llms.WithToolChoice("required"))
		}
	}
	return slices.Clip(append(opts, m.cfg.Options...)), nil
}

// call sends a prompt once, and returns the client's own error.
func (m *llm) call(ctx context.Context, p *adapter.Prompt, stream bool, reply *adapter.Reply) error {
	if len(p.Output) > 0 {
		p.AskForOutput(p.Output)
	}
	opts, err := m.options(p)
	if err != nil {
		return err
	}
	streamed := false
	if stream {
		opts = append(opts, llms.WithStreamingFunc(func(_ context.Context, chunk []byte) error {
			if len(chunk) > 0 {
				streamed = true
				reply.Continue(model.PartText).Write(string(chunk))
			}
			return nil
		}))
	}
	resp, err := m.llm.GenerateContent(ctx, toLangchain(p.History, m.cfg.Provider), opts...)
	// Clients return what they have as a success when they are cancelled.
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	if resp == nil || len(resp.Choices) == 0 || slices.Contains(resp.Choices, nil) {
		return &model.Error{Kind: model.ErrEmptyReply}
	}
	reply.Usage = usageOf(resp.Choices[0].GenerationInfo)
	reason := resp.Choices[len(resp.Choices)-1].StopReason
	if streamed && reason == "" {
		return nil // With no Stop, the reply counts as having ended early.
	}
	err = reply.Finish(cmp.Or(reason, "stop"))
	switch {
	case err != nil || streamed:
		return err
	case m.pkg == anthropicClient && mayBeRounded(resp):
		return errRounded
	}
	write(resp, reply)
	return nil
}

var errRounded = errors.New("a call has a number beyond 2^53, which langchaingo's Anthropic client may have rounded: use anthropic.New")

// mayBeRounded reports whether a call has a number that a float64 may not hold
// exactly. A tool given such an id could act on the wrong record.
func mayBeRounded(resp *llms.ContentResponse) bool {
	for _, p := range resp.AssistantMessage().Parts {
		call, ok := p.(llms.ToolCall)
		if ok && call.FunctionCall != nil && hasLargeInteger(gjson.Parse(call.FunctionCall.Arguments)) {
			return true
		}
	}
	return false
}

func hasLargeInteger(v gjson.Result) bool {
	if v.Type != gjson.JSON {
		return math.Abs(v.Num) >= 1<<53 && !strings.Contains(v.Raw, "e")
	}
	for _, inner := range v.ForEach {
		if hasLargeInteger(inner) {
			return true
		}
	}
	return false
}

// write adds a whole response to the reply.
func write(resp *llms.ContentResponse, reply *adapter.Reply) {
	parts := resp.AssistantMessage().Parts
	thinks := slices.ContainsFunc(parts, func(p llms.ContentPart) bool {
		_, ok := p.(llms.ThinkingContent)
		return ok
	})
	if !thinks {
		reply.Start(model.PartReasoning).Write(resp.Choices[0].ReasoningContent)
	}
	for _, p := range parts {
		switch p := p.(type) {
		case llms.TextContent:
			reply.Start(model.PartText).Write(p.Text)
		case llms.ThinkingContent:
			b := reply.Start(model.PartReasoning)
			b.Write(p.Thinking)
			if p.Signature != "" {
				b.SetOpaque(thought{Signature: p.Signature})
			}
		case llms.RedactedThinkingContent:
			reply.Start(model.PartReasoning).SetOpaque(thought{Redacted: p.Data})
		case llms.ToolCall:
			if p.FunctionCall != nil {
				reply.StartCall(p.ID, p.FunctionCall.Name).Write(p.FunctionCall.Arguments)
			}
		}
	}
}

// usageOf reads token counts, whose names and types differ between clients.
func usageOf(info map[string]any) model.Usage {
	count := func(names ...string) int64 {
		for _, name := range names {
			v := reflect.ValueOf(info[name])
			if v.CanInt() && v.Int() > 0 {
				return v.Int()
			}
		}
		return 0
	}
	u := model.Usage{
		Input:      count("PromptTokens"),
		Output:     count("CompletionTokens", "OutputTokens"),
		CacheRead:  count("PromptCachedTokens", "CacheReadInputTokens"),
		CacheWrite: count("CacheCreationInputTokens"),
		Reasoning:  count("ReasoningTokens"),
	}
	if u.Input == 0 { // Anthropic's count leaves out the cache.
		u.Input = count("InputTokens") + u.CacheRead + u.CacheWrite
	}
	return u
}
