// Package model defines the messages of a conversation and the interface to
// a language model.
//
// Adapters for providers live in the packages below this one. Importing one
// registers its provider, so that [Named] can find it.
package model

import (
	"context"
	"encoding/json"
)

// A Model writes the next message of a conversation. It is safe for
// concurrent use. The interface will not grow: [Info] and [Request] do.
type Model interface {
	// Info describes the model.
	Info() Info

	// Generate returns the whole reply. If emit is not nil, Generate also
	// passes it each piece of the reply as it arrives, one at a time and
	// never after returning.
	//
	// A reply that did not arrive whole is an error, except one cut off by
	// the output limit, which has Stop set to [StopLength], and one with
	// [StopMissingCall]. Generate must not change the request or anything it
	// points to.
	//
	// The reply's Usage is that of the reply alone. Tokens spent on attempts
	// that were discarded or that failed go to [Report]. If the context has no
	// meter, this module's adapters add them to the reply's Usage instead.
	Generate(ctx context.Context, req Request, emit func(Delta)) (Message, error)
}

// Info describes a model.
type Info struct {
	Provider string // such as "openai"
	Name     string // the provider's name for the model

	// ContextWindow is how many input tokens the model takes, or 0 if unknown.
	ContextWindow int

	// NativeOutput says that the model honours [Request.Output], also in a
	// request that offers tools.
	NativeOutput bool
}

// String returns "provider:name".
func (i Info) String() string { return i.Provider + ":" + i.Name }

// A Request is what a model is asked. Sampling settings belong to the Model.
type Request struct {
	System   string
	Messages []Message
	Tools    []ToolSpec

	// RequireTool asks the model to call at least one tool. It is a hint:
	// some models cannot be made to.
	RequireTool bool

	// Output, if set, is a JSON Schema that the reply's text should match.
	// See [Info.NativeOutput].
	Output json.RawMessage
}

// A ToolSpec describes a tool to a model.
type ToolSpec struct {
	Name        string
	Description string
	Schema      json.RawMessage // JSON Schema of the arguments, an object
}

// A Delta is a piece of a reply that is still being written.
type Delta struct {
	Kind PartKind `json:"kind"`
	// Text is more text, more reasoning, or more of a call's arguments.
	Text string `json:"text,omitempty"`

	// For PartCall, Index counts the reply's calls from 0; pieces of different
	// calls may interleave. CallID and Name come with a call's first piece.
	Index  int    `json:"index,omitempty"`
	CallID string `json:"call_id,omitempty"`
	Name   string `json:"name,omitempty"`

	// Withdraw says that every earlier piece from this call of Generate is
	// void, and that the reply starts again. Such a Delta holds nothing else.
	Withdraw bool `json:"withdraw,omitempty"`
}
