package graph

import (
	"context"
	"log/slog"
	"runtime/debug"

	"github.com/deepgraph-go/deepgraph/model"
)

// A Tracer follows the work of a run. Package otelgraph has one for
// OpenTelemetry.
//
// A tracer only watches, so a panic in it is logged with [log/slog] and the
// run goes on.
type Tracer interface {
	// Start is called as some work begins, from the goroutine that does it.
	// The work runs with the returned context, and end is called once after.
	Start(ctx context.Context, s Span) (_ context.Context, end func(Outcome))
}

// SpanKind says what a [Span] covers.
type SpanKind string

// The kinds of span that the engine makes. Nodes add others with [Task.Trace].
const (
	SpanRun   SpanKind = "run"   // one call of a graph, outermost or child
	SpanTask  SpanKind = "task"  // a task, with its retries
	SpanModel SpanKind = "model" // a call of [Task.Generate], or one given to [model.Report]
)

// A Span describes some work. A tracer must not change what it points to.
type Span struct {
	Kind SpanKind
	Name string // of the graph, node, model or tool

	// The engine fills these in. Labels that a node gives go on top of the run's.
	Thread, Namespace string
	Labels            map[string]string

	Model   model.Info     // for a model call
	Request *model.Request // for a model call, unless it was only reported
	Call    *model.Call    // for work that a model asked for
}

// An Outcome says how some work ended.
type Outcome struct {
	Err     error          // ErrPaused and ErrDrained are not failures
	Message *model.Message // what it produced, if anything

	// Usage is what a model call was charged, with its cost and its discarded
	// attempts. Other spans have none, so a sum over all spans counts each call once.
	Usage Usage
}

// Traced reports whether the run has a [Tracer].
func (t *Task) Traced() bool { return t.run.session.tracer != nil }

// Trace starts a span of the node's own. Without a tracer it does nothing.
func (t *Task) Trace(ctx context.Context, s Span) (_ context.Context, end func(Outcome)) {
	if !t.Traced() {
		return ctx, func(Outcome) {}
	}
	labels, _ := t.currentLabels()
	s.Labels = overlay(labels, s.Labels)
	return t.run.trace(ctx, s)
}

// trace starts a span of the run, and keeps the tracer's panics from it.
func (r *run) trace(ctx context.Context, s Span) (traced context.Context, end func(Outcome)) {
	s.Thread = r.session.thread.ID
	s.Namespace = r.log.Namespace
	s.Labels = overlay(r.labels, s.Labels)
	traced, end = ctx, func(Outcome) {} //nolint:wastedassign // returned if Start panics
	defer logPanic(ctx, s.Name)
	traced, tracerEnd := r.session.tracer.Start(ctx, s)
	return traced, func(o Outcome) {
		defer logPanic(ctx, s.Name)
		tracerEnd(o)
	}
}

func logPanic(ctx context.Context, span string) {
	if v := recover(); v != nil {
		slog.ErrorContext(ctx, "deepgraph: the tracer panicked", "span", span, "panic", v, "stack", string(debug.Stack()))
	}
}

// traceWork calls work in the span of a run or a task.
func (r *run) traceWork(ctx context.Context, kind SpanKind, name string, work func(context.Context) error) (err error) {
	ctx, end := r.trace(ctx, Span{Kind: kind, Name: name})
	err = errGoexit // This stands if work does not return.
	defer func() { end(Outcome{Err: err}) }()
	return work(ctx)
}
