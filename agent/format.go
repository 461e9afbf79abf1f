package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A Format is the shape of an agent's final answer. The zero Format is free text.
//
// A model with native structured output is given the schema. Any other is
// given a tool named "final_answer". Either way the answer is validated, and
// the model is shown its mistakes and asked again.
type Format struct {
	schema *schema.Schema
	parse  func(data []byte) (json.RawMessage, error)
	err    error
	mark   state.Channel
}

// formatMark returns a channel that is never written. An agent declares it, so that
// [Node] can tell from the graph alone that its response is a T.
func formatMark[T any]() state.Channel {
	return state.Value[responseOf[T]]("agent_format").Private().Internal()
}

type responseOf[T any] struct{}

// FormatOf returns the format of a T, with a schema derived as for a tool's
// arguments.
func FormatOf[T any]() Format {
	s, err := schema.ForModel[T]()
	return Format{s, func(data []byte) (json.RawMessage, error) {
		v, err := schema.Decode[T](s, data)
		if err != nil {
			return nil, err
		}
		if json.Unmarshal(data, new(T)) == nil {
			return compact(data)
		}
		return json.Marshal(&v) // The model wrote an integer as 3.0.
	}, err, formatMark[T]()}
}

// FormatFromSchema returns the format that a JSON Schema describes.
func FormatFromSchema(jsonSchema json.RawMessage) Format {
	s, err := schema.Compile(jsonSchema)
	return Format{s, func(data []byte) (json.RawMessage, error) {
		if err := s.Validate(data); err != nil {
			return nil, err
		}
		return compact(data)
	}, err, formatMark[json.RawMessage]()}
}

func compact(data []byte) (json.RawMessage, error) {
	var b bytes.Buffer
	err := json.Compact(&b, data)
	return b.Bytes(), err
}

var errNotAnAgent = errors.New("this is the state of a graph that is no agent, and an agent inside it keeps its structured response to itself: add that agent with agent.Node, and read its output channel")

// Response returns the structured response of a finished agent run.
func Response[T any](r state.Reader) (v T, err error) {
	if t, ok := r.(*graph.Task); ok && !t.Declares(compiled.Response) {
		return v, errNotAnAgent
	}
	data := compiled.Response.Get(r)
	if snap, ok := r.(*graph.Snapshot); ok && data == nil && snap.Err() != nil {
		return v, errNotAnAgent
	}
	if data == nil || string(data) == "null" {
		return v, errors.New("there is no structured response: the run has not finished, or the agent has no ResponseFormat")
	}
	if err := json.Unmarshal(data, &v); err != nil {
		return v, fmt.Errorf("the structured response does not fit: %w", err)
	}
	return v, nil
}

const answerTool = "final_answer"

// A format is a Format as one agent uses it.
type format struct {
	Format
	native  bool // native is set if the model takes the schema, and needs no tool.
	wrapped bool // wrapped is set if the answer comes in an object, which is all that providers take.
}

func (a *agent) setFormat(f Format) error {
	switch {
	case f.err != nil:
		return fmt.Errorf("ResponseFormat: %w", f.err)
	case f.schema == nil || a.model == nil:
		return nil
	}
	a.format = &format{Format: f, native: a.model.Info().NativeOutput, wrapped: !f.schema.IsObject()}
	shown := f.schema.JSON()
	if a.format.wrapped {
		shown = f.schema.Wrap("value")
	}
	switch {
	case a.format.native:
		a.request.Output = shown
	case a.tools[answerTool] != nil:
		return fmt.Errorf("ResponseFormat needs the tool name %q: rename that tool", answerTool)
	default:
		a.request.Tools = append(a.request.Tools, model.ToolSpec{
			Name: answerTool, Schema: shown,
			Description: "Give your final answer. This is the only way to finish: call it once, on its own, when the work is done.",
		})
	}
	return nil
}

func (f *format) read(text string) (json.RawMessage, error) {
	data := []byte(text)
	if f.wrapped {
		var wrapper map[string]json.RawMessage
		if json.Unmarshal(data, &wrapper) != nil || len(wrapper) != 1 || wrapper["value"] == nil {
			return nil, errors.New(`the answer must be a JSON object with the one property "value"`)
		}
		data = wrapper["value"]
	}
	return f.parse(data)
}

// accept takes the final answer from a reply, if it has a valid one. If it
// has, or ought to have, an invalid one, the model is told the problem.
func (f *format) accept(t *graph.Task, reply *model.Message, calls []model.Call) (done bool, problem error) {
	if len(calls) == 0 {
		return f.acceptText(t, reply.Text())
	}
	for _, c := range calls {
		if f.native || c.Name != answerTool {
			continue
		}
		response, err := f.read(c.Args)
		if len(calls) > 1 {
			err = fmt.Errorf("%s must be the only call in its reply", answerTool)
		}
		if err != nil {
			problem = errMissedFormat(err)
			addResult(t, c, tool.Errorf("The answer was not accepted: %v\nCall %s again.", err, answerTool))
			continue
		}
		addResult(t, c, tool.Text("Accepted."))
		state.Messages.Add(t, model.Assistant(string(response)))
		compiled.Response.Set(t, response)
		done = true
	}
	return done, problem
}

// readText reads an answer that came as text, perhaps in a code fence.
func (f *format) readText(text string) (json.RawMessage, error) {
	text = strings.TrimSpace(text)
	if body, fenced := strings.CutPrefix(text, "```"); fenced {
		text = strings.TrimSuffix(strings.TrimPrefix(body, "json"), "```")
	}
	return f.read(text)
}

func (f *format) acceptText(t *graph.Task, text string) (done bool, problem error) {
	response, err := f.readText(text)
	if err == nil {
		compiled.Response.Set(t, response)
		return true, nil
	}
	feedback := fmt.Sprintf("Your answer was not accepted: %v\nReply with only JSON that matches the required schema.", err)
	if !f.native {
		feedback = fmt.Sprintf("A reply in text is not accepted. Give your answer by calling the %s tool.", answerTool)
	}
	state.Messages.Add(t, model.User(feedback))
	return false, errMissedFormat(err)
}

func errMissedFormat(err error) error {
	return fmt.Errorf("the last missed the response format: %w", err)
}
