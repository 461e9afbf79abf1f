// Package otelqueue measures a queue with OpenTelemetry.
//
// Give [Metrics.Observer] to the queue's config. Tokens and cost come from the tracer of
// package otelgraph, which also serves runs that are not queued.
package otelqueue

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/queue"
)

// Config holds the settings of [New]. Saver is required.
type Config struct {
	// Saver is the queue's checkpointer.
	Saver checkpoint.RunSaver

	// Provider makes the instruments. The default is the global one.
	Provider metric.MeterProvider
}

// Metrics holds the instruments of one queue.
type Metrics struct {
	// Observer is for [queue.Config.Observer].
	Observer queue.Observer

	gauges metric.Registration
}

// New registers the instruments. Call [Metrics.Close] before closing the saver.
func New(c Config) (*Metrics, error) {
	if c.Saver == nil {
		return nil, errors.New("a queue's metrics need its checkpointer in Config.Saver")
	}
	if c.Provider == nil {
		c.Provider = otel.GetMeterProvider()
	}
	meter := c.Provider.Meter("github.com/deepgraph-go/deepgraph/queue/otelqueue")
	observer, err := newObserver(meter)
	if err != nil {
		return nil, err
	}
	gauges, err := registerGauges(meter, c.Saver)
	if err != nil {
		return nil, err
	}
	return &Metrics{Observer: observer, gauges: gauges}, nil
}

// Close stops the gauges from reading the saver.
func (m *Metrics) Close() error { return m.gauges.Unregister() }

func newObserver(meter metric.Meter) (queue.Observer, error) {
	runs, err := meter.Int64Counter("deepgraph.runs", metric.WithUnit("{run}"),
		metric.WithDescription("Queued runs that have paused or ended."))
	if err != nil {
		return queue.Observer{}, err
	}
	lateness, err := meter.Float64Histogram("deepgraph.timer.lateness", metric.WithUnit("s"),
		metric.WithDescription("How long after its due time a timer was fired."),
		metric.WithExplicitBucketBoundaries(0.01, 0.1, 1, 5, 15, 60, 300, 3600))
	if err != nil {
		return queue.Observer{}, err
	}
	ctx := context.Background()
	return queue.Observer{
		RunEnded:   func(run queue.Run) { runs.Add(ctx, 1, metric.WithAttributes(describe(run)...)) },
		TimerFired: func(late time.Duration) { lateness.Record(ctx, late.Seconds()) },
	}, nil
}

// describe returns a run's attributes, each of which has few values.
func describe(run queue.Run) []attribute.KeyValue {
	attrs := []attribute.KeyValue{attribute.String("deepgraph.graph", run.Graph), attribute.String("deepgraph.run.status", string(run.Status))}
	failure, ok := errors.AsType[*queue.Error](run.Err)
	if !ok || run.Status != queue.Failed {
		return attrs
	}
	if failure.Kind == "" {
		return append(attrs, attribute.String("error.type", "_OTHER"))
	}
	return append(attrs, attribute.String("error.type", failure.Kind))
}

func registerGauges(meter metric.Meter, saver checkpoint.RunSaver) (metric.Registration, error) {
	backlog, err := meter.Int64ObservableGauge("deepgraph.backlog", metric.WithUnit("{run}"),
		metric.WithDescription("Runs that are queued or executing, without those that sleep or are delayed."))
	if err != nil {
		return nil, err
	}
	waiting, err := meter.Int64ObservableGauge("deepgraph.approvals.waiting", metric.WithUnit("{approval}"),
		metric.WithDescription("Approvals and other questions that wait for an answer."))
	if err != nil {
		return nil, err
	}
	age, err := meter.Float64ObservableGauge("deepgraph.approvals.oldest_age", metric.WithUnit("s"),
		metric.WithDescription("How long the oldest of those has waited, or 0."))
	if err != nil {
		return nil, err
	}
	asked := &questions{saver: saver}
	return meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		open, err := saver.Backlog(ctx)
		if err != nil {
			return err
		}
		o.ObserveInt64(backlog, int64(open))
		all, err := asked.sum(ctx)
		if err != nil {
			return err
		}
		o.ObserveInt64(waiting, int64(all.count))
		o.ObserveFloat64(age, all.age().Seconds())
		return nil
	}, backlog, waiting, age)
}
