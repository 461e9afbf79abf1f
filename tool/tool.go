// Package tool turns Go functions into tools that a model can call.
//
// [New] derives a JSON Schema from the function's argument type. Arguments
// are checked against it before the function runs, and every mistake is
// reported at once, so that the model can repair them in one turn.
// [FromSchema] is for tools whose schema is not known until run time.
package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/schema"
	"github.com/deepgraph-go/deepgraph/model"
)

// A Tool is a function that a model can call. Make one with [New] or
// [FromSchema]. It is a value: change the fields of a copy to offer the same
// function under another name or description.
//
// Calls in one reply run in parallel, so the function must be safe for
// concurrent use.
type Tool struct {
	// Name is up to 64 letters, digits, underscores and hyphens, and starts
	// with a letter or an underscore, which is what every provider accepts.
	Name string

	// Description tells the model what the tool does and when to use it.
	Description string

	// ReadOnly says that the tool changes nothing outside its thread. A tool
	// that leaves it false counts as one that writes.
	ReadOnly bool

	// NotRepeatable keeps an agent from running one call twice without asking.
	// A call that started and left no result, as after a crash, pauses the run
	// as in doubt. Other tools are simply run again.
	NotRepeatable bool

	// Resumes says that all of the tool's work is a child graph of the calling
	// task, run with the call's id as its key. Entering a call again continues
	// that child, so once it has started the call is never in doubt.
	//
	// It also suits a tool that sleeps or waits for a signal, and keeps what it does
	// in durable steps. Such a call is never in doubt once it has come to a wait.
	Resumes bool

	// Qualified, if it is set, is a name that also says where the tool is from, by which a
	// subagent's lists of tools can refer to it. Package mcp sets "mcp__SERVER__TOOL".
	Qualified string

	// Formerly lists the tool's earlier names. An agent gives this tool the calls of
	// those, with their approvals, and does not offer them to the model.
	Formerly []string

	// Child is set by agent.GraphTool, and tells an agent which graph the tool runs.
	Child interface{ Err() error }

	schema *schema.Schema
	check  func(args []byte) error
	run    func(ctx context.Context, args []byte) (Result, error)
	err    error
}

// New returns a tool that calls fn. A mistake is reported by [Tool.Err].
//
// In is a struct or a map, or a pointer to one. Fields are named by their
// json tags and required unless marked omitempty or omitzero; jsonschema tags
// add descriptions and constraints:
//
//	Unit string `json:"unit,omitempty" jsonschema:"description=Scale to use,enum=C,enum=F"`
//
// If fn returns a string, of any string type, the model reads it as text. A
// [Result] is used as it is, and anything else is encoded as JSON.
func New[In, Out any](name, description string, fn func(context.Context, In) (Out, error)) Tool {
	t := Tool{Name: name, Description: description}
	s, err := schema.ForModel[In]()
	dropped := schema.CheckEncoded(reflect.TypeFor[Out]())
	switch {
	case fn == nil:
		t.err = errNilFunc
	case err != nil:
		t.err = err
	case dropped != nil:
		t.err = fmt.Errorf("its result, a %s: %w", reflect.TypeFor[Out](), dropped)
	case !s.IsObject():
		t.err = fmt.Errorf("its arguments must be a JSON object, but %s is not one: wrap it in a struct", reflect.TypeFor[In]())
	default:
		t.schema = s
		t.check = func(args []byte) error {
			_, err := schema.Decode[In](s, args)
			return err
		}
		t.run = func(ctx context.Context, args []byte) (Result, error) {
			in, err := schema.Decode[In](s, args)
			if err != nil {
				return Result{}, invalid(err)
			}
			out, err := fn(ctx, in)
			if err != nil {
				return Result{}, err
			}
			return resultOf(out)
		}
	}
	return t
}

// FromSchema returns a tool that calls fn with arguments that match a JSON
// Schema. The schema's type must be "object", and a $ref may point only inside
// it. A mistake is reported by [Tool.Err].
func FromSchema(name, description string, jsonSchema json.RawMessage, fn func(context.Context, json.RawMessage) (Result, error)) Tool {
	t := Tool{Name: name, Description: description}
	s, err := schema.Compile(jsonSchema)
	switch {
	case fn == nil:
		t.err = errNilFunc
	case err != nil:
		t.err = err
	case !s.IsObject():
		t.err = errors.New(`its schema must have "type": "object"`)
	default:
		t.schema = s
		t.check = s.Validate
		t.run = func(ctx context.Context, args []byte) (Result, error) {
			if err := s.Validate(args); err != nil {
				return Result{}, invalid(err)
			}
			return fn(ctx, args)
		}
	}
	return t
}

var (
	errNilFunc = errors.New("its function is nil")
	validName  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)
)

// Err returns why the tool cannot be used, or nil. Building an agent checks it.
func (t Tool) Err() error {
	switch {
	case t.Child != nil && t.Child.Err() != nil:
		return fmt.Errorf("tool %q: %w", t.Name, t.Child.Err())
	case t.err != nil:
		return fmt.Errorf("tool %q: %w", t.Name, t.err)
	case t.run == nil:
		return fmt.Errorf("tool %q has no function: make it with tool.New or tool.FromSchema", t.Name)
	case !validName.MatchString(t.Name):
		return fmt.Errorf("tool %q: a name must be 1 to 64 of A-Z, a-z, 0-9, _ and -, and start with a letter or _", t.Name)
	}
	return nil
}

// Spec describes the tool to a model. The caller must not change the schema's
// bytes.
func (t Tool) Spec() model.ToolSpec {
	spec := model.ToolSpec{Name: t.Name, Description: t.Description}
	if t.schema != nil {
		spec.Schema = t.schema.JSON()
	}
	return spec
}

// Validate returns the error that [Tool.Run] would give for args before
// calling the function. Empty args mean {}.
func (t Tool) Validate(args string) error {
	if t.check == nil {
		return t.Err()
	}
	if err := t.check(object(args)); err != nil {
		return invalid(err)
	}
	return nil
}

// Run validates args and calls the function. It returns the function's error
// as it is, except as [ErrNotRun] says, and does not recover a panic.
func (t Tool) Run(ctx context.Context, args string) (Result, error) {
	if t.run == nil {
		return Result{}, t.Err()
	}
	res, err := t.run(ctx, object(args))
	return res, confineNotRun(err)
}

// object mends the one liberty that providers take: a call with no arguments
// may come with no text at all.
func object(args string) []byte {
	if strings.TrimSpace(args) == "" {
		return []byte("{}")
	}
	return []byte(args)
}

func invalid(err error) error {
	if strings.Contains(err.Error(), "\n") {
		return fmt.Errorf("invalid arguments:\n%w", err)
	}
	return fmt.Errorf("invalid arguments: %w", err)
}
