// Package schema derives JSON Schemas from Go types and checks JSON against
// them. Its errors are written for a model, which repairs its output from them.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// base is the address a schema is compiled under. It names nothing.
const base = "schema:///"

// A Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	raw      json.RawMessage
	compiled *jsonschema.Schema
}

// Compile prepares raw for use. The draft is 2020-12 unless $schema names
// another. Formats are checked, and a $ref may point only inside raw.
func Compile(raw json.RawMessage) (*Schema, error) {
	doc, err := parse(raw)
	if err != nil {
		return nil, fmt.Errorf("invalid schema: %w", err)
	}
	c := jsonschema.NewCompiler()
	c.DefaultDraft(jsonschema.Draft2020)
	c.UseLoader(nil)
	c.AssertFormat()
	c.AssertVocabs()
	c.RegisterVocabulary(exactCase)
	if err := c.AddResource(base, doc); err != nil {
		return nil, compileError(err)
	}
	compiled, err := c.Compile(base)
	if err != nil {
		return nil, compileError(err)
	}
	return &Schema{raw: slices.Clip(slices.Clone(raw)), compiled: compiled}, nil
}

// compileError rewords the compiler's error, without the made-up address.
func compileError(err error) error {
	if e, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = explain(e.Err)
	}
	if e, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		err = fmt.Errorf("it refers to %q, and nothing outside a schema is loaded", e.URL)
	}
	return errors.New("invalid schema: " + strings.ReplaceAll(err.Error(), base, ""))
}

// JSON returns the schema's text, which the caller must not change.
func (s *Schema) JSON() json.RawMessage { return s.raw }

// IsObject reports whether the schema's type is "object" and nothing else,
// which providers demand of a tool's arguments.
func (s *Schema) IsObject() bool {
	return s.compiled.Types != nil && slices.Equal(s.compiled.Types.ToStrings(), []string{"object"})
}

// Validate reports every way in which data departs from the schema.
//
// It also refuses JSON that two readers could understand differently: an
// object with a repeated key, or with a key that differs from a declared
// property only by case.
func (s *Schema) Validate(data []byte) error {
	_, err := s.parseValid(data)
	return err
}

// parseValid returns the value of data, if it is valid.
func (s *Schema) parseValid(data []byte) (any, error) {
	value, err := parse(data)
	if err != nil {
		return nil, err
	}
	if err := s.compiled.Validate(value); err != nil {
		return nil, explain(err)
	}
	return value, nil
}
