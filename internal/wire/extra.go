package wire

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/model"
)

// This file has what goes beside a message's content. The keys that mean nothing here
// are kept in [model.Message.Extra], so that a client gets them back.

// Extra holds what goes beside the content, which most clients want as a string.
type Extra struct {
	Reasoning string `json:"reasoning_content,omitempty"`

	// Notes, which is ours, holds remarks for the model about a tool's result.
	Notes []string `json:"notes,omitempty"`

	others Object
}

// MarshalJSON implements [json.Marshaler].
func (e Extra) MarshalJSON() ([]byte, error) {
	type plain Extra
	return marshalWith(plain(e), e.others)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (e *Extra) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, &e.others)
	e.Reasoning = take[string](e.others, "reasoning_content")
	e.Notes = take[[]string](e.others, "notes")
	return err
}

// Response says how a reply ended, and which model wrote it.
type Response struct {
	FinishReason string `json:"finish_reason,omitempty"`
	Provider     string `json:"model_provider,omitempty"`
	Model        string `json:"model_name,omitempty"`

	others Object
}

// MarshalJSON implements [json.Marshaler].
func (r Response) MarshalJSON() ([]byte, error) {
	type plain Response
	return marshalWith(plain(r), r.others)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Response) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, &r.others)
	r.FinishReason = take[string](r.others, "finish_reason")
	if r.others["model_provider"] != nil && r.others["model_name"] != nil { // A message has a place only for both.
		r.Provider = take[string](r.others, "model_provider")
		r.Model = take[string](r.others, "model_name")
	}
	return err
}

// marshalWith encodes the fields of a struct over some others.
func marshalWith[T any](known T, others Object) ([]byte, error) {
	data, err := json.Marshal(known)
	if err != nil || len(others) == 0 {
		return data, err
	}
	all := maps.Clone(others)
	if err := json.Unmarshal(data, &all); err != nil {
		return nil, err
	}
	return json.Marshal(all)
}

// take removes a field and returns it, if it holds a T.
func take[T any](fields Object, key string) T {
	var value, zero T
	if err := json.Unmarshal(fields[key], &value); err != nil {
		return zero
	}
	delete(fields, key)
	return value
}

// An extra is the stored form of [model.Message.Extra].
type extra struct {
	Kwargs   Object          `json:"additional_kwargs,omitempty"`
	Response Object          `json:"response_metadata,omitempty"`
	Artifact json.RawMessage `json:"artifact,omitempty"`
}

// kept returns the fields of m that a [model.Message] has no other place for, or "".
func (m Message) kept() string {
	e := extra{Kwargs: m.Extra.others, Response: m.Response.others}
	if !Absent(m.Artifact) {
		e.Artifact = m.Artifact
	}
	if len(e.Kwargs)+len(e.Response)+len(e.Artifact) == 0 {
		return ""
	}
	data, _ := json.Marshal(e) // It was decoded from JSON.
	return string(data)
}

// restore is the inverse of kept.
func (m *Message) restore(kept string) {
	if kept == "" {
		return
	}
	var e extra
	_ = json.Unmarshal([]byte(kept), &e) // A Go program may have put anything there.
	m.Extra.others, m.Response.others, m.Artifact = e.Kwargs, e.Response, e.Artifact
}

// Plain returns a message without what is kept only to give it back as it was sent.
func Plain(m model.Message) model.Message {
	m.Extra = ""
	m.Parts = slices.Clone(m.Parts)
	for i, p := range m.Parts {
		if hasForm(p) {
			m.Parts[i].Opaque = nil
		}
	}
	return m
}
