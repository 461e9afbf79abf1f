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

	// MaxRetries is how often a rate limit or an outage is retried. Zero
	// means 4, and a negative number means never.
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
	return &llm{llm: client, cfg: cfg, info: info, client: adapter.Wrap(info.String(), "langchain/"+info.Provider, cfg.MaxRetries)}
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
	h, err := adapter.NewHistory(req, m.client.Origin)
	if err != nil {
		return model.Message{}, m.client.Explain(err)
	}
	if len(req.Output) > 0 {
		h.AskForOutput(req.Output)
	}
	opts, err := m.options(req)
	if err != nil {
		return model.Message{}, m.client.Explain(err)
	}
	stream := m.cfg.Stream && emit != nil && len(req.Tools) == 0
	var cause error
	message, err := m.client.Generate(ctx, emit, func(ctx context.Context, reply *adapter.Reply) error {
		// The messages are made anew because a client may change them.
		cause = m.call(ctx, toLangchain(h, m.cfg.Provider), opts, stream, reply)
		return classify(cause)
	})
	if e, ok := errors.AsType[*model.Error](err); ok && cause != nil {
		err = &clientError{typed: e, cause: cause}
	}
	return message, err
}

func (m *llm) options(req model.Request) ([]llms.CallOption, error) {
	var opts []llms.CallOption
	if m.cfg.MaxTokens > 0 {
		opts = append(opts, llms.WithMaxTokens(m.cfg.MaxTokens))
	}
	if m.cfg.Temperature != nil {
		opts = append(opts, llms.WithTemperature(*m.cfg.Temperature))
	}
	var tools []llms.Tool
	for _, t := range req.Tools {
		schema, err := adapter.DecodeObject(adapter.Parameters(t)) // Some clients take only a map.
		if err != nil {
			return nil, adapter.Errorf(model.ErrBadRequest, "the schema of the tool %q: %v", t.Name, err)
		}
		tools = append(tools, llms.Tool{Type: "function", Function: &llms.FunctionDefinition{Name: t.Name, Description: t.Description, Parameters: schema}})
	}
	if tools != nil {
		opts = append(opts, llms.WithTools(tools))
		if req.RequireTool {
			opts = append(opts, llms.WithToolChoice("required"))
		}
	}
	return slices.Clip(append(opts, m.cfg.Options...)), nil
}

func (m *llm) call(ctx context.Context, messages []llms.MessageContent, opts []llms.CallOption, stream bool, reply *adapter.Reply) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(m.cfg.StallTimeout, func() {
		cancel(adapter.Errorf(model.ErrUnavailable, "the client delivered nothing for %v", m.cfg.StallTimeout))
	})
	defer stall.Stop()
	var streamed *adapter.Block
	if stream {
		opts = append(opts, llms.WithStreamingFunc(func(_ context.Context, chunk []byte) error {
			stall.Stop()
			defer stall.Reset(m.cfg.StallTimeout)
			if len(chunk) > 0 {
				streamed = reply.Continue(model.PartText)
				streamed.Write(string(chunk))
			}
			return nil
		}))
	}
	resp, err := m.llm.GenerateContent(ctx, messages, opts...)
	// Clients return what they have as a success when they are cancelled.
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	if resp == nil || len(resp.Choices) == 0 || slices.Contains(resp.Choices, nil) {
		return adapter.Errorf(model.ErrUnavailable, "the client returned no reply")
	}
	reason := resp.Choices[len(resp.Choices)-1].StopReason
	if streamed != nil && reason == "" {
		return nil // With no Stop, the reply counts as having ended early.
	}
	stop, err := stopOf(reason)
	if err != nil {
		return err
	}
	if streamed == nil {
		write(resp, reply)
	}
	reply.Stop, reply.Usage = stop, usageOf(resp.Choices[0].GenerationInfo)
	return nil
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

// stopOf reads a stop reason, which each client spells its own way.
func stopOf(reason string) (model.Stop, error) {
	switch strings.ToLower(strings.TrimPrefix(strings.ReplaceAll(reason, "_", ""), "FinishReason")) {
	case "length", "maxtokens":
		return model.StopLength, nil
	case "contentfilter", "refusal", "safety", "recitation":
		return "", adapter.Errorf(model.ErrRefusal, "the reply was blocked (%s)", reason)
	case "modelcontextwindowexceeded":
		return "", adapter.Errorf(model.ErrOverflow, "the window filled up during the reply")
	case "error", "abort", "other", "pauseturn", "insufficientsystemresource":
		return "", adapter.Errorf(model.ErrUnavailable, "the reply stopped unfinished (%s)", reason)
	}
	return model.StopEnd, nil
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
