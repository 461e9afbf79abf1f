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
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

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
	if t := reflect.TypeOf(client); t != nil && cfg.Provider == "" {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		cfg.Provider = strings.Trim(path.Base(t.PkgPath()), ".")
	}
	if cfg.Provider == "anthropic" || cfg.Provider == "googleai" {
		cfg.MaxTokens = cmp.Or(cfg.MaxTokens, 32_000)
	}
	cfg.StallTimeout = cmp.Or(cfg.StallTimeout, 10*time.Minute)
	cfg.Options = slices.Clone(cfg.Options)
	info := model.Info{Provider: cmp.Or(cfg.Provider, "langchain"), Name: cmp.Or(cfg.Model, "langchain"), ContextWindow: cfg.ContextWindow}
	m := &llm{llm: client, cfg: cfg, info: info}
	m.client = adapter.Wrap(info.String(), "langchain/"+info.Provider, cfg.MaxRetries, cfg.StallTimeout)
	if cfg.Provider == "anthropic" {
		m.client.Refused = adapter.PropertyNames
	}
	return m
}

type llm struct {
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
	reply.Stop, err = adapter.StopOf(cmp.Or(reason, "stop"))
	if err == nil && !streamed {
		write(resp, reply)
	}
	return err
}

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
			if v := reflect.ValueOf(info[name]); v.CanInt() && v.Int() > 0 {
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
