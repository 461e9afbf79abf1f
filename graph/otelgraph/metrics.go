package otelgraph

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/deepgraph-go/deepgraph/graph"
)

// meters count what model calls use, whether or not their spans are sampled.
type meters struct {
	tokens metric.Int64Histogram
	cost   metric.Float64Counter
}

// newMeters tells OpenTelemetry's error handler of an instrument that it cannot make.
func newMeters(meter metric.Meter) meters {
	tokens, tokensErr := meter.Int64Histogram("gen_ai.client.token.usage", metric.WithUnit("{token}"),
		metric.WithDescription("Input and output tokens of each model call."),
		metric.WithExplicitBucketBoundaries(1, 4, 16, 64, 256, 1<<10, 1<<12, 1<<14, 1<<16, 1<<18, 1<<20, 1<<22, 1<<24, 1<<26))
	cost, costErr := meter.Float64Counter(string(costKey),
		metric.WithDescription("The cost of model calls, in the currency of their prices."))
	if err := errors.Join(tokensErr, costErr); err != nil {
		otel.Handle(err)
	}
	return meters{tokens, cost}
}

// record counts a model call that an agent, whose name may be empty, has been charged for.
func (m meters) record(ctx context.Context, agent string, by responder, u graph.Usage) {
	if u.Input+u.Output == 0 || m.tokens == nil || m.cost == nil {
		return
	}
	attrs := append(by.attributes(), semconv.GenAIOperationNameChat)
	if agent != "" {
		attrs = append(attrs, semconv.GenAIAgentNameKey.String(agent))
	}
	call := metric.WithAttributeSet(attribute.NewSet(attrs...))
	m.tokens.Record(ctx, u.Input, call, metric.WithAttributes(semconv.GenAITokenTypeInput))
	m.tokens.Record(ctx, u.Output, call, metric.WithAttributes(semconv.GenAITokenTypeOutput))
	m.cost.Add(ctx, u.Cost, call)
}
