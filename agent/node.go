package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

// Node adds a node that gives the agent g what the channel in holds, and sets out to its
// answer. The agent has a conversation of its own, and shares other channels as any child does.
//
// A string or a [model.Message] is given as it is, and any other input as JSON. An output
// that is not a string needs the ResponseFormat of its type, or one from a schema.
func Node[I, O any](b *graph.Builder, name string, in state.ValueChannel[I], out state.ValueChannel[O], g *graph.Graph, opts ...graph.NodeOptions) {
	b.Require(name, in, out)
	ask := asker[I, O](b, name, g)
	b.Node(name, func(ctx context.Context, t *graph.Task) error {
		input, ok := in.Lookup(t)
		if !ok {
			return fmt.Errorf("channel %q holds nothing to ask the agent: write it first", in.Name())
		}
		answer, err := ask(ctx, input)
		if err != nil {
			return err
		}
		out.Set(t, answer)
		return nil
	}, withCallee(g, opts)...)
}

// Map is [graph.Map] with a run of the agent g for each item, as in [Node].
func Map[I, O any](b *graph.Builder, name string, items state.ListChannel[I], results state.ListChannel[O], g *graph.Graph, opts ...graph.NodeOptions) {
	graph.Map(b, name, items, results, asker[I, O](b, name, g), withCallee(g, opts)...)
}

// withCallee returns a node's options with g among its Calls.
func withCallee(g *graph.Graph, opts []graph.NodeOptions) []graph.NodeOptions {
	all := make([]graph.NodeOptions, max(len(opts), 1))
	copy(all, opts)
	all[0].Calls = append([]*graph.Graph{g}, all[0].Calls...)
	return all
}

// asker returns the function that asks g about an I. It tells b if g cannot answer with an O.
func asker[I, O any](b *graph.Builder, node string, g *graph.Graph) func(context.Context, I) (O, error) {
	if g == nil {
		return func(context.Context, I) (none O, _ error) { return none, nil } // Compile refuses the node.
	}
	if err := errors.Join(checkInput[I](), checkOutput[O](g)); err != nil {
		b.Fail(fmt.Errorf("node %q: %w", node, err))
	}
	plainText := reflect.TypeFor[O]().Kind() == reflect.String && !hasFormat[O](g)
	return func(ctx context.Context, input I) (answer O, err error) {
		request, err := requestOf(input)
		if err != nil {
			return answer, err
		}
		snap, err := g.Invoke(ctx, graph.With(state.Messages.Of(request)), graph.Options{FromState: true})
		if err != nil {
			return answer, err
		}
		if !plainText {
			return Response[O](snap)
		}
		reflect.ValueOf(&answer).Elem().SetString(Answer(snap))
		return answer, nil
	}
}

func checkInput[I any]() error {
	if err := schema.CheckEncoded(reflect.TypeFor[I]()); err != nil {
		return fmt.Errorf("its input, a %s: %w", reflect.TypeFor[I](), err)
	}
	return nil
}

func checkOutput[O any](g *graph.Graph) error {
	isAgent := g.Declares(currentCall)
	switch output := reflect.TypeFor[O](); {
	case !g.Declares(state.Messages):
		return fmt.Errorf("graph %q has no messages channel: link its channels with graph.In and graph.Out instead", g.Name())
	case output.Kind() == reflect.String, hasFormat[O](g):
	case !isAgent && g.Declares(compiled.Response):
	default:
		return fmt.Errorf("agent %q does not answer with a %s: set its ResponseFormat to agent.FormatOf[%[2]s]()", g.Name(), output)
	}
	return nil
}

// hasFormat reports whether g is an agent whose structured response may be an O.
func hasFormat[O any](g *graph.Graph) bool {
	return g.Declares(formatMark[O]()) || g.Declares(formatMark[json.RawMessage]())
}

// requestOf returns the user's message for an input.
func requestOf[I any](input I) (model.Message, error) {
	if m, ok := any(input).(model.Message); ok {
		return m, nil
	}
	if reflect.TypeFor[I]().Kind() == reflect.String {
		return model.User(reflect.ValueOf(input).String()), nil
	}
	data, err := json.Marshal(&input)
	if err != nil {
		return model.Message{}, fmt.Errorf("the agent's input cannot be made into JSON: %w", err)
	}
	return model.User(string(data)), nil
}
