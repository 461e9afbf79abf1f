// Package otelgraph traces runs with OpenTelemetry.
//
// Give the result of [New] to a run as [graph.Options.Tracer]. Each run, node,
// model call, tool call and subagent becomes a span, under the span of the
// context that the run was given. Names and attributes follow version 1.41.0
// of the semantic conventions for generative AI. Tokens and cost are metrics too.
package otelgraph

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0" // Later versions leave out gen_ai.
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

	// Meters makes the metrics of tokens and cost. The default is the global provider.
	Meters metric.MeterProvider

	// Content records prompts, messages, tool arguments and results, and the
	// text of errors, which often quotes them. Any of these may be private.
	Content bool
}

// The attributes that the conventions have no name for.
const (
	costKey      = attribute.Key("deepgraph.usage.cost")
	nodeKey      = attribute.Key("deepgraph.node")
	namespaceKey = attribute.Key("deepgraph.namespace")
	stoppedKey   = attribute.Key("deepgraph.stopped")
)

// New returns a tracer, which any number of runs may use at once.
func New(c Config) graph.Tracer {
	if c.Provider == nil {
		c.Provider = otel.GetTracerProvider()
	}
	if c.Meters == nil {
		c.Meters = otel.GetMeterProvider()
	}
	const scope = "github.com/deepgraph-go/deepgraph/graph/otelgraph"
	return &tracer{c.Provider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)), newMeters(c.Meters.Meter(scope)), c.Content}
}

type tracer struct {
	otel    trace.Tracer
	meters  meters
	content bool
}

// An owner is the agent that some work belongs to, and the call that delegated to it.
type owner struct{ name, call string }

// A run is what the spans inside one run share. It totals the run's own model
// calls, without its children's, and is safe for concurrent use.
type run struct {
	owner owner

	mu     sync.Mutex
	usage  graph.Usage
	latest responder // latest is the model that answered last.
	mixed  bool      // mixed is set once two different models have answered.
}

// A responder is a model that answered, as the conventions name it.
type responder struct{ provider, name string }

// runKey is the context key of the innermost run.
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
		answerer, answered := responderOf(s, o)
		if s.Kind == graph.SpanModel {
			t.meters.record(ctx, by.name, answerer, o.Usage)
		}
		if r != nil {
			r.spend(o.Usage)
			if answered {
				r.noteAnswer(answerer)
			}
		}
		if !span.IsRecording() {
			return
		}
		span.SetAttributes(usage(o.Usage)...)
		switch {
		case s.Kind == graph.SpanRun:
			span.SetAttributes(r.spent()...)
		case answered:
			span.SetAttributes(answerer.attributes()...)
			if o.Err == nil && o.Message != nil {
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
		operation = semconv.GenAIOperationNameChat
		kind = trace.SpanKindClient
		add(semconv.GenAIProviderNameKey, providerName(s.Model.Provider))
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

// providerName returns the conventions' name for one of our providers.
func providerName(provider string) string {
	if provider == "google_genai" {
		return semconv.GenAIProviderNameGCPGemini.Value.AsString()
	}
	return provider
}

// responderOf returns the model that answered a call, if one did. After a
// fallback, that is not the one that the span asked for.
func responderOf(s graph.Span, o graph.Outcome) (responder, bool) {
	reply := cmp.Or(o.Message, new(model.Message))
	// A call that failed may still have been answered in part.
	if s.Kind != graph.SpanModel || o.Err != nil && reply.Usage == (model.Usage{}) {
		return responder{}, false
	}
	provider, name, ok := strings.Cut(reply.Model, ":")
	if !ok {
		return responder{providerName(s.Model.Provider), cmp.Or(reply.Model, s.Model.Name)}, true
	}
	return responder{providerName(provider), name}, true
}

// attributes leaves out what is not known.
func (m responder) attributes() (attrs []attribute.KeyValue) {
	if m.provider != "" {
		attrs = append(attrs, semconv.GenAIProviderNameKey.String(m.provider))
	}
	if m.name != "" {
		attrs = append(attrs, semconv.GenAIResponseModel(m.name))
	}
	return attrs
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

// spend adds a model call's usage to the run's total.
func (r *run) spend(u graph.Usage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.usage = r.usage.Add(u)
}

// noteAnswer records that a model has answered in the run.
func (r *run) noteAnswer(by responder) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest != (responder{}) && r.latest != by {
		r.mixed = true
	}
	r.latest = by
}

// spent returns the run's total. It names a model only if no other has answered.
func (r *run) spent() []attribute.KeyValue {
	r.mu.Lock()
	defer r.mu.Unlock()
	by := r.latest
	if r.mixed {
		by.name = ""
	}
	return append(usage(r.usage), by.attributes()...)
}

// usage returns the cost and the counts of tokens. It leaves out a zero, which
// may only mean that the model has no price or did not report that count.
func usage(u graph.Usage) (attrs []attribute.KeyValue) {
	if u.Cost != 0 {
		attrs = append(attrs, costKey.Float64(u.Cost))
	}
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

// errorTypes has the values of error.type. The first that matches is used.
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
