package otelqueue_test

import (
	"context"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/graph/otelgraph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/queue/otelqueue"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

var confirm = graph.Question[string, bool]{Key: "confirm"}

// work does what its thread is named for.
func work(ctx context.Context, t *graph.Task) (err error) {
	switch t.Thread() {
	case "ask", "ask later", "outage":
		_, err = confirm.Ask(t, "")
	case "sleep":
		err = graph.Sleep(ctx, "nap", time.Minute)
	case "fail":
		err = graph.ErrBudget
	case "hang":
		<-ctx.Done()
	case "think":
		reply := model.Assistant("hello")
		reply.Usage = model.Usage{Input: 3_000_000, Output: 500_000}
		m := modeltest.Script(reply).SetInfo(model.Info{Provider: "test", Name: "m"})
		_, err = t.Generate(ctx, m, model.Request{Messages: []model.Message{model.User("hi")}})
	}
	return err
}

// collect returns each point's value or sum, by its metric's name and some of its attributes.
func collect(reader sdkmetric.Reader) map[string]float64 {
	var data metricdata.ResourceMetrics
	check(reader.Collect(context.Background(), &data))
	values := map[string]float64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			addPoints[int64](values, m)
			addPoints[float64](values, m)
		}
	}
	return values
}

func addPoints[N int64 | float64](values map[string]float64, m metricdata.Metrics) {
	add := func(attrs attribute.Set, value N) {
		name := m.Name
		for _, key := range []attribute.Key{"deepgraph.run.status", "error.type", "gen_ai.response.model", "gen_ai.token.type"} {
			if v, ok := attrs.Value(key); ok {
				name += " " + v.AsString()
			}
		}
		values[name] = float64(value)
	}
	switch data := m.Data.(type) {
	case metricdata.Gauge[N]:
		for _, p := range data.DataPoints {
			add(p.Attributes, p.Value)
		}
	case metricdata.Sum[N]:
		for _, p := range data.DataPoints {
			add(p.Attributes, p.Value)
		}
	case metricdata.Histogram[N]:
		for _, p := range data.DataPoints {
			add(p.Attributes, p.Sum)
		}
	}
}

func TestMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := new(checkpoint.Memory)
		reader := sdkmetric.NewManualReader()
		provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		metrics := must(otelqueue.New(otelqueue.Config{Saver: db, Provider: provider}))
		defer func() { check(metrics.Close()) }()

		b := graph.New("g")
		b.Node("work", work)
		b.Node("beside", func(_ context.Context, t *graph.Task) error {
			if t.Thread() == "outage" {
				return model.ErrUnavailable
			}
			return nil
		})
		b.Edge(graph.Start, "work")
		b.Edge(graph.Start, "beside")
		g := must(b.Compile(graph.Config{Checkpointer: db, Prices: map[string]model.Price{"test:m": {Input: 1, Output: 4}}}))
		config := queue.Config{
			Graphs: map[string]*graph.Graph{"g": g}, Observer: metrics.Observer,
			Tracer: otelgraph.New(otelgraph.Config{Meters: provider}),
		}
		q := must(queue.New(config))
		submit := func(threads ...string) {
			for _, thread := range threads {
				must(q.Submit(t.Context(), queue.Request{Graph: "g", ID: "r", Options: graph.Options{Thread: thread}}))
			}
			synctest.Wait()
		}
		submit("ask", "sleep", "fail", "think")
		check(q.Shutdown(t.Context()))
		time.Sleep(100 * time.Second)
		q = must(queue.New(config))
		submit("ask later", "hang", "outage")
		must(g.Update(t.Context(), graph.Options{Thread: "ask"})) // This does not make its question any younger.

		want := map[string]float64{
			"deepgraph.backlog":                  2,
			"deepgraph.approvals.waiting":        3,
			"deepgraph.approvals.oldest_age":     100,
			"deepgraph.timer.lateness":           40,
			"deepgraph.runs paused":              2,
			"deepgraph.runs done":                2,
			"deepgraph.runs failed budget":       1,
			"gen_ai.client.token.usage m input":  3_000_000,
			"gen_ai.client.token.usage m output": 500_000,
			"deepgraph.usage.cost m":             5,
		}
		for range 2 {
			if got := collect(reader); !maps.Equal(got, want) {
				t.Errorf("got  %v\nwant %v", got, want)
			}
			time.Sleep(time.Second)
			want["deepgraph.approvals.oldest_age"]++
		}
		check(q.Cancel(t.Context(), "hang", "r"))
		check(q.Shutdown(t.Context()))
	})
}
