package model

import (
	"encoding/json"
	"strings"
)

// Role says who a message is from.
type Role string

// The roles of a conversation.
const (
	RoleSystem    Role = "system"
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
)

// A Message is one turn of a conversation. Its JSON form is the stored one.
//
// Messages are shared between readers without copying. To change one, copy
// it and clone Parts first.
type Message struct {
	// ID is unique within a conversation. An empty one is filled in when the
	// message is written to a graph's state.
	ID    string `json:"id,omitempty"`
	Role  Role   `json:"role"`
	Parts []Part `json:"parts,omitempty"`

	// CallID and Name say which call a tool message answers. IsError marks a
	// call that failed or did not run.
	CallID  string `json:"call_id,omitempty"`
	Name    string `json:"name,omitempty"`
	IsError bool   `json:"is_error,omitempty"`

	// Stop and Usage are set on a model's reply.
	Stop  Stop  `json:"stop,omitempty"`
	Usage Usage `json:"usage,omitzero"`

	// Model is the "provider:name" that wrote a reply. It may be empty if that
	// is the [Info] of the model that was called. [Fallback] sets it.
	Model string `json:"model,omitempty"`

	// Extra is a JSON object of what a server's client sent beside the content, such
	// as "additional_kwargs". It is kept with the message, and no model gets it.
	Extra string `json:"extra,omitempty"`
}

// PartKind says what a [Part] holds.
type PartKind string

// The kinds of part.
const (
	PartText      PartKind = "text"
	PartImage     PartKind = "image"
	PartReasoning PartKind = "reasoning"
	PartCall      PartKind = "call"

	// PartNote is a remark for the model beside a tool's JSON result. A model
	// should be shown it as text, and [Message.Text] leaves it out.
	PartNote PartKind = "note"
)

// A Part is one piece of a message. Parts keep the order in which the model
// produced them, because providers check it when they are sent back.
type Part struct {
	Kind   PartKind `json:"kind"`
	Text   string   `json:"text,omitempty"`  // for PartText, PartReasoning and PartNote
	Image  *Image   `json:"image,omitempty"` // for PartImage
	Call   *Call    `json:"call,omitempty"`  // for PartCall
	Opaque *Opaque  `json:"opaque,omitempty"`
}

// An Image is given either by URL, or by Data and its MediaType.
type Image struct {
	URL       string `json:"url,omitempty"`
	MediaType string `json:"media_type,omitempty"`
	Data      []byte `json:"data,omitempty"`
}

// A Call is a model's request to run a tool.
type Call struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Args is the text the model wrote. It should be a JSON object, but may
	// be anything.
	Args string `json:"args"`
}

// Opaque is data that a provider attached to a part and wants back unchanged,
// such as a reasoning signature. An adapter sends only its own.
type Opaque struct {
	Provider string          `json:"provider"`
	Data     json.RawMessage `json:"data,omitempty"`
}

// Stop says why a model ended its reply.
type Stop string

// The reasons to stop. A refusal is an [Error], not a reason.
const (
	StopEnd    Stop = "end"    // the reply is complete, with or without calls
	StopLength Stop = "length" // the output limit cut it off

	// StopMissingCall says that the provider ended the reply for the sake of a
	// call, and sent none. Its text is probably not the answer. An agent asks again.
	StopMissingCall Stop = "missing_call"
)

// Usage counts tokens.
type Usage struct {
	Input  int64 `json:"input,omitempty"`  // all input, cached or not
	Output int64 `json:"output,omitempty"` // all output, reasoning included

	CacheRead  int64 `json:"cache_read,omitempty"`  // the part of Input read from a cache
	CacheWrite int64 `json:"cache_write,omitempty"` // the part of Input written to one
	Reasoning  int64 `json:"reasoning,omitempty"`   // the part of Output spent on reasoning
}

// Add returns the sum of u and v.
func (u Usage) Add(v Usage) Usage {
	return Usage{
		Input:      u.Input + v.Input,
		Output:     u.Output + v.Output,
		CacheRead:  u.CacheRead + v.CacheRead,
		CacheWrite: u.CacheWrite + v.CacheWrite,
		Reasoning:  u.Reasoning + v.Reasoning,
	}
}

// Total returns input plus output.
func (u Usage) Total() int64 { return u.Input + u.Output }

// Text returns a text part.
func Text(text string) Part { return Part{Kind: PartText, Text: text} }

// User returns a user message.
func User(text string) Message { return Message{Role: RoleUser, Parts: []Part{Text(text)}} }

// Assistant returns an assistant message with the given text, if any, and calls.
func Assistant(text string, calls ...Call) Message {
	m := Message{Role: RoleAssistant}
	if text != "" {
		m.Parts = append(m.Parts, Text(text))
	}
	for _, c := range calls {
		m.Parts = append(m.Parts, Part{Kind: PartCall, Call: &c})
	}
	return m
}

// Text returns the message's text parts, joined. It leaves out reasoning and notes.
func (m Message) Text() string {
	if len(m.Parts) == 1 && m.Parts[0].Kind == PartText {
		return m.Parts[0].Text
	}
	var b strings.Builder
	for _, p := range m.Parts {
		if p.Kind == PartText {
			b.WriteString(p.Text)
		}
	}
	return b.String()
}

// Calls returns the message's tool calls in order.
func (m Message) Calls() []Call {
	var calls []Call
	for _, p := range m.Parts {
		if p.Call != nil {
			calls = append(calls, *p.Call)
		}
	}
	return calls
}
