// Package otelgraph traces runs with OpenTelemetry.
//
// Give the result of [New] to a run as [graph.Options.Tracer]. Each run, node,
// model call, tool call and subagent becomes a span, under the span of the
// context that the run was given. Names and attributes follow version 1.41.0
// of the semantic conventions for generative AI.
package otelgraph

import (
	"context"
	"errors"
	"strings"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0" // later versions leave out gen_ai
	"go.opentelemetry.io/otel/trace"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
)

// Config holds a tracer's settings. The zero Config is ready to use.
type Config struct {
	// Provider makes the spans. The default is the global one.
	Provider trace.TracerProvider

	// Content records prompts, messages, tool arguments and results, and the
	// text of errors, which often quotes them. Any of these may be private.
	Content bool
}

// The attributes that the conventions have no name for.
const (
	nodeKey      = attribute.Key("deepgraph.node")
	namespaceKey = attribute.Key("deepgraph.namespace")
	stoppedKey   = attribute.Key("deepgraph.stopped")
)

// New returns a tracer, which any number of runs may use at once.
func New(c Config) graph.Tracer {
	if c.Provider == nil {
		c.Provider = otel.GetTracerProvider()
	}
	const scope = "github.com/deepgraph-go/deepgraph/graph/otelgraph"
	return &tracer{c.Provider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)), c.Content}
}

type tracer struct {
	otel    trace.Tracer
	content bool
}

// An owner is the agent that some work belongs to, and the call that delegated to it.
type owner struct{ name, call string }

// A run is what the spans inside one run share.
type run struct {
	owner owner

	mu       sync.Mutex
	usage    model.Usage // of its own model calls, not its children's
	provider string
}

type runKey struct{}

func (t *tracer) Start(ctx context.Context, s graph.Span) (context.Context, func(graph.Outcome)) {
	r, _ := ctx.Value(runKey{}).(*run)
	by := owner{s.Labels[compiled.LabelAgent], s.Labels[compiled.LabelCall]}
	inherited := r != nil && r.owner == by
	name, kind, attrs := describe(s, by, inherited)
	if s.Kind == graph.SpanRun {
		r = &run{owner: by}
		ctx = context.WithValue(ctx, runKey{}, r)
	}
	ctx, span := t.otel.Start(ctx, name, trace.WithSpanKind(kind), trace.WithAttributes(attrs...))
	if t.content && span.IsRecording() {
		span.SetAttributes(input(s)...)
	}
	return ctx, func(o graph.Outcome) {
		defer span.End()
		if s.Kind == graph.SpanModel && r != nil && o.Message != nil {
			r.spend(s.Model, o.Message.Usage)
		}
		if !span.IsRecording() {
			return
		}
		switch {
		case s.Kind == graph.SpanRun:
			span.SetAttributes(r.spent()...)
		case s.Kind == graph.SpanModel && o.Message != nil:
			span.SetAttributes(usage(o.Message.Usage)...)
			if o.Err == nil {
				span.SetAttributes(semconv.GenAIResponseFinishReasons(finishReason(o.Message)))
			}
		}
		if t.content {
			span.SetAttributes(output(s, o)...)
		}
		t.conclude(span, o)
	}
}

// describe returns what is known as a span starts. Inherited says that the run
// around it has the same owner.
func describe(s graph.Span, by owner, inherited bool) (name string, kind trace.SpanKind, attrs []attribute.KeyValue) {
	add := func(key attribute.Key, value string) {
		if value != "" {
			attrs = append(attrs, key.String(value))
		}
	}
	add(semconv.GenAIConversationIDKey, s.Thread)
	add(namespaceKey, s.Namespace)
	add(semconv.GenAIAgentNameKey, by.name)
	add(compiled.LabelAgent, by.name)
	add(compiled.LabelCall, by.call)

	var operation attribute.KeyValue
	kind = trace.SpanKindInternal
	switch s.Kind {
	case graph.SpanRun:
		// Labels pass to child graphs, so they mark an agent only where they
		// change. An agent with no name sets none, and is called "agent".
		operation = semconv.GenAIOperationNameInvokeAgent
		if (by.name == "" || inherited) && s.Name != "agent" {
			operation = semconv.GenAIOperationNameInvokeWorkflow
			add(semconv.GenAIWorkflowNameKey, s.Name)
		}
	case graph.SpanModel:
		operation, kind = semconv.GenAIOperationNameChat, trace.SpanKindClient
		add(semconv.GenAIProviderNameKey, provider(s.Model))
		add(semconv.GenAIRequestModelKey, s.Model.Name)
		if s.Request != nil && s.Request.Output != nil {
			attrs = append(attrs, semconv.GenAIOutputTypeJSON)
		}
	case agent.SpanTool:
		operation = semconv.GenAIOperationNameExecuteTool
		add(semconv.GenAIToolNameKey, s.Name)
		add(semconv.GenAIToolTypeKey, "function")
		if s.Call != nil {
			add(semconv.GenAIToolCallIDKey, s.Call.ID)
		}
	case graph.SpanTask:
		add(nodeKey, s.Name)
		return "node " + s.Name, kind, attrs
	default:
		return string(s.Kind) + " " + s.Name, kind, attrs
	}
	return operation.Value.AsString() + " " + s.Name, kind, append(attrs, operation)
}

func provider(info model.Info) string {
	if info.Provider == "google_genai" {
		return semconv.GenAIProviderNameGCPGemini.Value.AsString()
	}
	return info.Provider
}

func finishReason(reply *model.Message) string {
	switch {
	case reply.Stop == model.StopLength:
		return "length"
	case len(reply.Calls()) > 0:
		return "tool_call"
	}
	return "stop"
}

func (r *run) spend(info model.Info, u model.Usage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.usage, r.provider = r.usage.Add(u), provider(info)
}

func (r *run) spent() []attribute.KeyValue {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.provider == "" {
		return usage(r.usage)
	}
	return append(usage(r.usage), semconv.GenAIProviderNameKey.String(r.provider))
}

// usage leaves out a count of zero, which cannot be told from one not reported.
func usage(u model.Usage) (attrs []attribute.KeyValue) {
	for _, a := range [...]attribute.KeyValue{
		semconv.GenAIUsageInputTokensKey.Int64(u.Input),
		semconv.GenAIUsageOutputTokensKey.Int64(u.Output),
		semconv.GenAIUsageCacheReadInputTokensKey.Int64(u.CacheRead),
		semconv.GenAIUsageCacheCreationInputTokensKey.Int64(u.CacheWrite),
		semconv.GenAIUsageReasoningOutputTokensKey.Int64(u.Reasoning),
	} {
		if a.Value.AsInt64() != 0 {
			attrs = append(attrs, a)
		}
	}
	return attrs
}

// conclude marks a span that failed, or that stopped to go on later.
func (t *tracer) conclude(span trace.Span, o graph.Outcome) {
	switch {
	case errors.Is(o.Err, graph.ErrPaused):
		span.SetAttributes(stoppedKey.String("paused"))
	case errors.Is(o.Err, graph.ErrDrained):
		span.SetAttributes(stoppedKey.String("drained"))
	case o.Err != nil:
		kind := errorType(o.Err)
		span.SetAttributes(semconv.ErrorTypeKey.String(kind))
		if t.content {
			kind = strings.ToValidUTF8(o.Err.Error(), "\uFFFD")
		}
		span.SetStatus(codes.Error, kind)
	case o.Message != nil && o.Message.IsError:
		span.SetAttributes(semconv.ErrorTypeKey.String("tool_error"))
		span.SetStatus(codes.Error, "tool_error")
	}
}

var errorTypes = []struct {
	err  error
	name string
}{
	{model.ErrAuth, "auth"},
	{model.ErrRateLimit, "rate_limit"},
	{model.ErrOverflow, "overflow"},
	{model.ErrRefusal, "refusal"},
	{model.ErrUnavailable, "unavailable"},
	{model.ErrBadRequest, "bad_request"},
	{agent.ErrBadReply, "bad_reply"},
	{graph.ErrBudget, "budget"},
	{graph.ErrStepLimit, "step_limit"},
	{graph.ErrConflict, "conflict"},
	{graph.ErrTimeout, "timeout"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
}

func errorType(err error) string {
	for _, t := range errorTypes {
		if errors.Is(err, t.err) {
			return t.name
		}
	}
	if errors.As(err, new(*graph.PanicError)) {
		return "panic"
	}
	return semconv.ErrorTypeOther.Value.AsString()
}
