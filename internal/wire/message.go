package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
)

// A Message is a [model.Message], a piece of one, or the removal of one.
type Message struct {
	Type    string          `json:"type"`
	Role    string          `json:"role,omitempty"` // Input may have Role in place of Type.
	ID      string          `json:"id,omitempty"`
	Content json.RawMessage `json:"content"`
	Name    string          `json:"name,omitempty"`

	Extra    Extra    `json:"additional_kwargs"`
	Response Response `json:"response_metadata"`

	Calls        []Call      `json:"tool_calls,omitzero"`
	InvalidCalls []Call      `json:"invalid_tool_calls,omitzero"`
	CallChunks   []CallChunk `json:"tool_call_chunks,omitzero"`
	Usage        *Usage      `json:"usage_metadata,omitempty"`

	CallID   string          `json:"tool_call_id,omitempty"`
	Status   string          `json:"status,omitempty"`
	Artifact json.RawMessage `json:"artifact,omitempty"`
}

// Types of message that have no [model.Role].
const (
	TypeChunk  = "AIMessageChunk"
	TypeRemove = "remove"
)

// RemoveAll is the id of a removal that empties the conversation.
const RemoveAll = "__remove_all__"

// A Call is a [model.Call]. Its Args is an object, or if the model wrote
// anything else, a string of that.
type Call struct {
	Type  string          `json:"type"`
	ID    string          `json:"id"`
	Name  string          `json:"name"`
	Args  json.RawMessage `json:"args"`
	Error string          `json:"error,omitempty"`

	// Function is how OpenAI writes Name and Args, which input may too.
	Function *struct {
		Name string          `json:"name"`
		Args json.RawMessage `json:"arguments"`
	} `json:"function,omitempty"`
}

// A CallChunk is a piece of a call.
type CallChunk struct {
	Type  string `json:"type"`
	Index int    `json:"index"`
	ID    string `json:"id,omitempty"`
	Name  string `json:"name,omitempty"`
	Args  string `json:"args"`
}

// Usage is a [model.Usage].
type Usage struct {
	Input        int64 `json:"input_tokens"`
	Output       int64 `json:"output_tokens"`
	Total        int64 `json:"total_tokens"`
	InputDetails struct {
		CacheRead  int64 `json:"cache_read,omitempty"`
		CacheWrite int64 `json:"cache_creation,omitempty"`
	} `json:"input_token_details,omitzero"`
	OutputDetails struct {
		Reasoning int64 `json:"reasoning,omitempty"`
	} `json:"output_token_details,omitzero"`
}

var types = map[model.Role]string{model.RoleUser: "human", model.RoleAssistant: "ai", model.RoleSystem: "system", model.RoleTool: "tool"}

var roles = map[string]model.Role{
	"human": model.RoleUser, "user": model.RoleUser,
	"ai": model.RoleAssistant, "assistant": model.RoleAssistant, TypeChunk: model.RoleAssistant,
	"system": model.RoleSystem, "developer": model.RoleSystem,
	"tool": model.RoleTool,
}

// Quote returns text as a JSON string.
func Quote(text string) json.RawMessage {
	data, _ := json.Marshal(text) // A string always encodes.
	return data
}

// FromMessage returns all of a message but its providers' opaque data.
func FromMessage(m model.Message) Message {
	out := Message{Type: cmp.Or(types[m.Role], string(m.Role)), ID: m.ID, Name: m.Name, Content: content(m)}
	switch m.Role {
	case model.RoleAssistant:
		out.Calls, out.InvalidCalls = []Call{}, []Call{}
	case model.RoleTool:
		out.CallID, out.Status = m.CallID, "success"
		if m.IsError {
			out.Status = "error"
		}
	}
	for _, p := range m.Parts {
		switch c := p.Call; {
		case p.Kind == model.PartReasoning:
			out.Extra.Reasoning += p.Text
		case p.Kind == model.PartNote:
			out.Extra.Notes = append(out.Extra.Notes, p.Text)
		case c == nil:
		case c.Args == "" || json.Valid([]byte(c.Args)) && strings.TrimSpace(c.Args)[0] == '{':
			out.Calls = append(out.Calls, Call{Type: "tool_call", ID: c.ID, Name: c.Name, Args: json.RawMessage(cmp.Or(c.Args, "{}"))})
		default:
			out.InvalidCalls = append(out.InvalidCalls, Call{
				Type: "invalid_tool_call", ID: c.ID, Name: c.Name, Args: Quote(c.Args), Error: "the arguments are not a JSON object",
			})
		}
	}
	if provider, name, ok := strings.Cut(m.Model, ":"); ok {
		out.Response.Provider, out.Response.Model = provider, name
	}
	out.Response.FinishReason = string(m.Stop)
	if m.Stop == model.StopEnd {
		out.Response.FinishReason = "stop"
	}
	if u := m.Usage; u != (model.Usage{}) {
		out.Usage = &Usage{Input: u.Input, Output: u.Output, Total: u.Total()}
		out.Usage.InputDetails.CacheRead, out.Usage.InputDetails.CacheWrite = u.CacheRead, u.CacheWrite
		out.Usage.OutputDetails.Reasoning = u.Reasoning
	}
	out.restore(m.Extra)
	return out
}

// FromMessages is [FromMessage] for a conversation. It never returns nil.
func FromMessages(messages []model.Message) []Message {
	out := make([]Message, len(messages))
	for i, m := range messages {
		out[i] = FromMessage(m)
	}
	return out
}

// FromDelta returns a piece of the message with the given id.
func FromDelta(id string, d model.Delta) Message {
	out := Message{Type: TypeChunk, ID: id, Content: Quote(""), Calls: []Call{}, InvalidCalls: []Call{}, CallChunks: []CallChunk{}}
	switch d.Kind {
	case model.PartReasoning:
		out.Extra.Reasoning = d.Text
	case model.PartCall:
		out.CallChunks = []CallChunk{{Type: "tool_call_chunk", Index: d.Index, ID: d.CallID, Name: d.Name, Args: d.Text}}
	default:
		out.Content = Quote(d.Text)
	}
	return out
}

// classes are the types of LangChain's message objects.
var classes = map[string]string{
	"HumanMessage": "human", "AIMessage": "ai", TypeChunk: "ai", "SystemMessage": "system", "ToolMessage": "tool", "RemoveMessage": TypeRemove,
}

// UnmarshalJSON also accepts a string, which is a user's message, a pair of role
// and content, and one of LangChain's objects as JavaScript serializes it.
func (m *Message) UnmarshalJSON(data []byte) error {
	type plain Message
	switch data[0] {
	case '"':
		*m = Message{Type: "human", Content: append(json.RawMessage(nil), data...)}
		return nil
	case '[':
		var pair []json.RawMessage
		err := json.Unmarshal(data, &pair)
		if err != nil || len(pair) != 2 {
			return errors.New("a message that is a list must be [role, content]")
		}
		*m = Message{Content: pair[1]}
		return json.Unmarshal(pair[0], &m.Role)
	}
	err := json.Unmarshal(data, (*plain)(m))
	if m.Type != "constructor" {
		return err
	}
	var object struct {
		Path   []string `json:"id"`
		Fields plain    `json:"kwargs"`
	}
	err = json.Unmarshal(data, &object)
	if len(object.Path) > 0 {
		class := object.Path[len(object.Path)-1]
		*m = Message(object.Fields)
		m.Type = cmp.Or(classes[class], class)
	}
	return err
}

// Model is the inverse of [FromMessage].
func (m Message) Model() (model.Message, error) {
	out := model.Message{ID: m.ID, Role: cmp.Or(roles[m.Type], roles[m.Role]), Name: m.Name, CallID: m.CallID, IsError: m.Status == "error", Extra: m.kept()}
	switch {
	case out.Role == "":
		return out, fmt.Errorf("a message's type is %.32q: use human, ai, system or tool", cmp.Or(m.Type, m.Role))
	case out.Role == model.RoleTool && m.CallID == "":
		return out, errors.New("a tool message needs a tool_call_id")
	case out.Role != model.RoleAssistant && Absent(m.Content):
		return out, errors.New("a message needs content")
	}
	if m.Extra.Reasoning != "" {
		out.Parts = append(out.Parts, model.Part{Kind: model.PartReasoning, Text: m.Extra.Reasoning})
	}
	parts, err := partsOf(m.Content)
	if err != nil {
		return out, err
	}
	out.Parts = append(out.Parts, parts...)
	for _, note := range m.Extra.Notes {
		out.Parts = append(out.Parts, model.Part{Kind: model.PartNote, Text: note})
	}
	if r := m.Response; r.Provider != "" && r.Model != "" {
		out.Model = r.Provider + ":" + r.Model
	}
	for _, calls := range [][]Call{m.Calls, m.InvalidCalls} {
		for _, c := range calls {
			out.Parts = append(out.Parts, model.Part{Kind: model.PartCall, Call: c.model()})
		}
	}
	switch m.Response.FinishReason {
	case "stop", "tool_calls":
		out.Stop = model.StopEnd
	case "length":
		out.Stop = model.StopLength
	case string(model.StopMissingCall):
		out.Stop = model.StopMissingCall
	}
	if u := m.Usage; u != nil {
		out.Usage = model.Usage{
			Input: u.Input, Output: u.Output, Reasoning: u.OutputDetails.Reasoning,
			CacheRead: u.InputDetails.CacheRead, CacheWrite: u.InputDetails.CacheWrite,
		}
	}
	return out, nil
}

func (c Call) model() *model.Call {
	if c.Function != nil {
		c.Name, c.Args = c.Function.Name, c.Function.Args
	}
	args := "{}"
	if !Absent(c.Args) {
		// The arguments are a string of JSON, or else the JSON itself.
		if err := json.Unmarshal(c.Args, &args); err != nil {
			args = string(c.Args)
		}
	}
	return &model.Call{ID: c.ID, Name: c.Name, Args: args}
}

// ToMessages decodes a conversation, such as the "messages" of a thread's values.
func ToMessages(data json.RawMessage) ([]model.Message, error) {
	if Absent(data) {
		return nil, nil
	}
	var in []Message
	if err := json.Unmarshal(List(data), &in); err != nil {
		return nil, err
	}
	out := make([]model.Message, len(in))
	for i, m := range in {
		var err error
		out[i], err = m.Model()
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	return out, nil
}
