// What the manual's snippets take for granted. The test adds the imports.
package main

var (
	ctx    context.Context
	db     checkpoint.RunSaver
	m      model.Model
	b      *graph.Builder
	t      *graph.Task
	q      *queue.Queue
	thread graph.Options
	config deepagent.Config

	g, child, review *graph.Graph

	handler http.Handler

	tools          []tool.Tool
	lookup, refund tool.Tool

	id, key, token, orderID string
	errBusy                 error

	page, topic, summary, draft state.ValueChannel[string]
	pages, notes                state.ListChannel[string]
	total                       state.ValueChannel[int]
	words                       state.ReduceChannel[int]
	approve                     graph.Question[int, bool]
	paid                        graph.Signal[Payment]
	chargeAgain                 graph.Question[string, bool]

	isLarge     func(args string) bool
	fetch       func(context.Context, *graph.Task) error
	reviewOrder func(context.Context, *graph.Task) error
	fetchQuote  func(context.Context) (int, error)
	charge      func(context.Context, string) (string, error)

	newSaver    func(testing.TB) checkpoint.Saver
	reopenSaver func(testing.TB, checkpoint.Saver) checkpoint.Saver
	damageHead  func(testing.TB, checkpoint.Saver, string)
)

type (
	Verdict struct{ Guilty bool }
	Payment struct{ Cents int }
	Refund  struct{ Order int }
)
