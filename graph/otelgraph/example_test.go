package otelgraph_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/graph/otelgraph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

func Example() {
	exporter := tracetest.NewInMemoryExporter()
	tracer := otelgraph.New(otelgraph.Config{Provider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))})

	g, err := agent.New(agent.Config{Name: "greeter", Model: modeltest.Script(model.Assistant("Hello."))})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := g.Invoke(context.Background(), agent.Ask("Hi."), graph.Options{Tracer: tracer}); err != nil {
		log.Fatal(err)
	}
	for _, span := range exporter.GetSpans() {
		fmt.Println(span.Name)
	}
	// Output:
	// chat scripted
	// node model
	// invoke_agent greeter
}
