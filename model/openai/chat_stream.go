package openai

import (
	"cmp"
	"encoding/json"
	"iter"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// A chatChunk is one event of a stream, or a whole response.
type chatChunk struct {
	Choices []struct {
		Index        int              `json:"index"`
		Delta        *chatDelta       `json:"delta"`
		Message      *chatDelta       `json:"message"` // from a server that does not stream
		FinishReason string           `json:"finish_reason"`
		Error        *json.RawMessage `json:"error"`
	} `json:"choices"`
	Usage *struct {
		Prompt        count `json:"prompt_tokens"`
		Total         count `json:"total_tokens"`
		Completion    count `json:"completion_tokens"`
		CacheHit      count `json:"prompt_cache_hit_tokens"` // DeepSeek's name
		PromptDetails struct {
			Cached     count `json:"cached_tokens"`
			CacheWrite count `json:"cache_write_tokens"`
		} `json:"prompt_tokens_details"`
		CompletionDetails struct {
			Reasoning count `json:"reasoning_tokens"`
		} `json:"completion_tokens_details"`
	} `json:"usage"`

	// An error is either nested or flat.
	Error   *json.RawMessage `json:"error"`
	Message string           `json:"message"`
}

// A chatDelta is a piece of a reply, or all of one.
type chatDelta struct {
	Content          json.RawMessage `json:"content"` // a string, or a list of parts
	Refusal          string          `json:"refusal"`
	ReasoningContent string          `json:"reasoning_content"`
	Reasoning        string          `json:"reasoning"`
	Details          []object        `json:"reasoning_details"`
	ToolCalls        []chatCall      `json:"tool_calls"`
}

// A chatCall is a piece of a tool call, or all of one.
type chatCall struct {
	Index    int    `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name      string    `json:"name"`
		Arguments arguments `json:"arguments"`
	} `json:"function"`
	Extra *json.RawMessage `json:"extra_content"`
}

// arguments should come as a string, but some servers send the object itself.
type arguments string

func (a *arguments) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		*a = arguments(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(a))
}

// A count of tokens should be an integer, but a reply is not lost over one that
// comes as 10.0 or "10".
type count int64

func (c *count) UnmarshalJSON(data []byte) error {
	*c = count(gjson.ParseBytes(data).Int())
	return nil
}

// A chatReader follows a Chat Completions stream.
type chatReader struct {
	reply   *adapter.Reply
	calls   map[int]*adapter.Block // the latest call at each index
	details []object               // OpenRouter's reasoning_details
	// detail is the text of the last of the details.
	detail  strings.Builder
	refusal strings.Builder

	// failure is what a finish reason said went wrong. The stream is still read
	// to its end, where the usage is.
	failure error
	// closed is set once the server has said that it has no more to send.
	closed bool
}

// readChat writes a Chat Completions stream to the reply. It leaves Stop unset if
// the stream ends early.
func readChat(events iter.Seq2[[]byte, error], reply *adapter.Reply) error {
	r := &chatReader{reply: reply, calls: map[int]*adapter.Block{}}
	for data, err := range events {
		if err == nil && string(data) == "[DONE]" {
			r.closed = true
			break
		}
		if err == nil {
			err = r.chunk(data)
		}
		if err != nil {
			return cmp.Or(r.failure, err)
		}
	}
	if r.refusal.Len() > 0 {
		return adapter.Errorf(model.ErrRefusal, "%s", r.refusal.String())
	}
	if r.details != nil {
		reply.Lead(chatOpaque{Details: r.details})
	}
	// Some servers never give a finish reason.
	if reply.Stop == "" && r.closed && reply.CallsAreWhole() {
		reply.Stop = model.StopEnd
	}
	return r.failure
}

// chunk takes one event. Of several choices, only the first counts.
func (r *chatReader) chunk(data []byte) error {
	var c chatChunk
	if err := decode(data, &c); err != nil {
		return err
	}
	if u := c.Usage; u != nil {
		r.reply.Usage = model.Usage{
			Input: int64(u.Prompt),
			// Google and xAI count reasoning only in the total.
			Output:     int64(max(u.Completion, u.Total-max(u.Prompt, 0))),
			CacheRead:  int64(cmp.Or(u.PromptDetails.Cached, u.CacheHit)),
			CacheWrite: int64(u.PromptDetails.CacheWrite),
			Reasoning:  int64(u.CompletionDetails.Reasoning),
		}
	}
	if c.Error != nil || c.Message != "" && len(c.Choices) == 0 {
		return adapter.Failure(0, data)
	}
	for _, choice := range c.Choices {
		if choice.Index != 0 {
			continue
		}
		if choice.Error != nil {
			return adapter.Failure(0, *choice.Error)
		}
		r.closed = choice.Delta == nil && choice.Message != nil
		d := cmp.Or(choice.Delta, choice.Message)
		if d != nil {
			r.delta(d)
		}
		if choice.FinishReason != "" && choice.FinishReason != "null" {
			err := r.reply.Finish(choice.FinishReason)
			r.failure = cmp.Or(r.failure, err) // Of several reasons, the worst counts.
		}
	}
	return nil
}

// delta writes a piece's reasoning, text and calls to the reply.
func (r *chatReader) delta(d *chatDelta) {
	if d.ReasoningContent != "" {
		writeReasoning(r.reply, "reasoning_content", d.ReasoningContent)
	} else {
		writeReasoning(r.reply, "reasoning", d.Reasoning)
	}
	for _, detail := range d.Details {
		r.addDetail(detail)
	}
	r.content(gjson.ParseBytes(d.Content))
	r.refusal.WriteString(d.Refusal)
	for _, c := range d.ToolCalls {
		if c.starts(r.calls[c.Index]) {
			r.calls[c.Index] = r.reply.StartCall(c.ID, c.Function.Name)
		}
		b := r.calls[c.Index]
		b.Identify(c.ID, c.Function.Name)
		b.Write(string(c.Function.Arguments))
		if c.Extra != nil {
			b.SetOpaque(chatOpaque{Extra: *c.Extra})
		}
	}
}

// content takes a string, or a list of parts as Mistral and Databricks send.
// Reasoning that comes in a part is not sent back.
func (r *chatReader) content(content gjson.Result) {
	for _, part := range content.Array() {
		switch part.Get("type").Str {
		case "thinking", "reasoning":
			for _, piece := range slices.Concat(part.Get("thinking").Array(), part.Get("summary").Array(), part.Get("text").Array()) {
				r.reply.Continue(model.PartReasoning).Write(textOf(piece))
			}
		case "refusal":
			r.refusal.WriteString(part.Get("refusal").Str)
		default:
			writeText(r.reply, textOf(part))
		}
	}
}

// textOf returns a string, or the text of a part.
func textOf(v gjson.Result) string {
	if v.IsObject() {
		return v.Get("text").Str
	}
	return v.Str
}

// addDetail adds a piece of reasoning_details. The pieces of one text must go
// back as one item, since a signature covers the whole.
func (r *chatReader) addDetail(piece object) {
	r.reply.Progress()
	kind, _ := piece["type"].(string)
	field := strings.TrimPrefix(kind, "reasoning.")
	var last object
	if len(r.details) > 0 {
		last = r.details[len(r.details)-1]
	}
	continues := (field == "text" || field == "summary") && last["type"] == kind && reflect.DeepEqual(last["index"], piece["index"])
	if !continues {
		last = object{}
		r.details = append(r.details, last)
		r.detail = strings.Builder{}
	}
	for name, value := range piece {
		if !continues || value != nil && value != "" {
			last[name] = value
		}
	}
	if more, ok := piece[field].(string); ok {
		r.detail.WriteString(more)
		last[field] = r.detail.String()
	}
}

func writeText(reply *adapter.Reply, text string) {
	if text != "" {
		reply.Continue(model.PartText).Write(text)
	}
}

// writeReasoning adds reasoning that goes back to the server in the named field.
func writeReasoning(reply *adapter.Reply, field, text string) {
	if text != "" {
		b := reply.Continue(model.PartReasoning)
		b.SetOpaque(chatOpaque{Field: field})
		b.Write(text)
	}
}

// starts reports whether c begins a call, or continues the last one at its
// index. Some servers give every call the same index, or none, some repeat
// the id and name on every piece, and some send the name late.
func (c chatCall) starts(last *adapter.Block) bool {
	switch {
	case last == nil:
		return true
	case c.Function.Name == "", !last.Named():
		return false
	case c.ID != "" && c.ID != last.CallID():
		return true
	}
	return strings.HasPrefix(string(c.Function.Arguments), "{") && json.Valid([]byte(last.String()))
}
