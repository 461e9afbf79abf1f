package openai

import (
	"cmp"
	"encoding/json"
	"iter"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/internal/adapter"
)

// itemOpaque is the opaque data of a Responses part.
type itemOpaque struct {
	Reasoning json.RawMessage `json:"reasoning,omitempty"` // the whole item
	ID        string          `json:"id,omitempty"`        // of a message or a call
	Phase     string          `json:"phase,omitempty"`     // of a message
}

// responsesRequest returns the body of a Responses request.
func (m *llm) responsesRequest(p *adapter.Prompt) object {
	// Since nothing is stored there, reasoning has to travel with the history.
	body := object{"store": false}
	if m.facts.Has(adapter.Reasons) || p.Refused.Has(adapter.ChatTools) { // Only a model that reasons refuses those.
		body["include"] = []string{"reasoning.encrypted_content"}
	}
	if m.cfg.MaxTokens > 0 {
		body["max_output_tokens"] = m.cfg.MaxTokens
	}
	if m.cfg.ReasoningEffort != "" {
		body["reasoning"] = object{"effort": m.cfg.ReasoningEffort}
	}
	if len(p.Tools) > 0 {
		var tools []object
		for _, t := range p.Tools {
			// Strict mode, the default here, would make every argument required.
			tools = append(tools, object{
				"type": "function", "name": t.Name, "description": t.Description, "parameters": t.Schema, "strict": false,
			})
		}
		body["tools"] = tools
		if p.RequireTool {
			body["tool_choice"] = "required"
		}
	}
	format := m.outputFormat(p)
	if format != nil {
		format["type"] = "json_schema"
		body["text"] = object{"format": format}
	}
	var input []any
	switch {
	case p.System == "":
	case m.facts.Has(adapter.LateInstructions):
		input = append(input, object{"type": "message", "role": "developer", "content": inputContent([]model.Part{model.Text(p.System)})})
	default:
		body["instructions"] = p.System
	}
	for _, t := range p.Turns {
		if t.Role == model.RoleAssistant {
			input = append(input, m.outputItems(t.Parts)...)
			continue
		}
		for _, r := range t.Results {
			input = append(input, resultItem(r))
		}
		if len(t.Parts) > 0 {
			input = append(input, object{"type": "message", "role": "user", "content": inputContent(t.Parts)})
		}
	}
	body["input"] = input
	return body
}

func resultItem(r model.Message) object {
	text := adapter.ResultText(r)
	item := object{"type": "function_call_output", "call_id": callID(r.CallID), "output": text}
	images := adapter.Images(r.Parts)
	if len(images) > 0 {
		if text != "" {
			images = append([]model.Part{model.Text(text)}, images...)
		}
		item["output"] = inputContent(images)
	}
	return item
}

func inputContent(parts []model.Part) []object {
	var content []object
	for _, p := range parts {
		if p.Image != nil {
			content = append(content, object{"type": "input_image", "image_url": adapter.ImageURL(p.Image), "detail": "auto"})
		} else {
			content = append(content, object{"type": "input_text", "text": p.Text})
		}
	}
	return content
}

// outputItems returns an earlier reply as the items that the API gave for it.
func (m *llm) outputItems(parts []model.Part) []any {
	var items []any
	// An item's id ties it to the reasoning before it. The API refuses either
	// without the other.
	reasoned := false
	for _, p := range parts {
		opaque := adapter.Opaque[itemOpaque](p)
		var item object
		switch {
		case p.Kind == model.PartReasoning:
			reasoned = opaque.Reasoning != nil && (!m.official || m.facts.Has(adapter.Reasons))
			if reasoned {
				items = append(items, opaque.Reasoning)
			}
			continue
		case p.Call != nil:
			item = object{"type": "function_call", "call_id": callID(p.Call.ID), "name": p.Call.Name, "arguments": p.Call.Args}
		default:
			item = object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": p.Text, "annotations": []object{}}}}
			if opaque.Phase != "" {
				item["phase"] = opaque.Phase
			}
		}
		if reasoned && opaque.ID != "" {
			item["id"], item["status"] = opaque.ID, "completed"
		}
		items = append(items, item)
	}
	return items
}

// A responseEvent is one event of a stream.
type responseEvent struct {
	Type        string          `json:"type"`
	OutputIndex *int            `json:"output_index"`
	ItemID      string          `json:"item_id"`
	Item        json.RawMessage `json:"item"`
	Delta       json.RawMessage `json:"delta"` // a string, in the events that matter here
	Response    response        `json:"response"`
}

// A response is the API's account of a reply that has ended.
type response struct {
	Status     string            `json:"status"`
	Output     []json.RawMessage `json:"output"`
	Error      *json.RawMessage  `json:"error"`
	Incomplete struct {
		Reason string `json:"reason"`
	} `json:"incomplete_details"`
	Usage struct {
		Input        count `json:"input_tokens"`
		Output       count `json:"output_tokens"`
		InputDetails struct {
			Cached     count `json:"cached_tokens"`
			CacheWrite count `json:"cache_write_tokens"`
		} `json:"input_tokens_details"`
		OutputDetails struct {
			Reasoning count `json:"reasoning_tokens"`
		} `json:"output_tokens_details"`
	} `json:"usage"`
}

// A responseItem is a message, a call or a piece of reasoning.
type responseItem struct {
	Type      string    `json:"type"`
	ID        string    `json:"id"`
	Phase     string    `json:"phase"`
	CallID    string    `json:"call_id"`
	Name      string    `json:"name"`
	Arguments arguments `json:"arguments"`
	Encrypted string    `json:"encrypted_content"`
	Summary   []struct {
		Text string `json:"text"`
	} `json:"summary"`
	Content []struct {
		Text    string `json:"text"`
		Refusal string `json:"refusal"`
	} `json:"content"`
}

var itemKinds = map[string]model.PartKind{
	"message":       model.PartText,
	"reasoning":     model.PartReasoning,
	"function_call": model.PartCall,
}

// A responsesReader follows a Responses stream.
type responsesReader struct {
	reply *adapter.Reply
	// blocks holds the parts by output index, or by item id if there is no index.
	blocks map[string]*adapter.Block

	// limit is a count of output tokens that means the reply was cut off, or
	// 0. llama.cpp calls such a reply completed.
	limit int64

	refusal string // It is reported at the end, where the usage is.
}

func (m *llm) readResponses(events iter.Seq2[[]byte, error], reply *adapter.Reply) error {
	r := &responsesReader{reply: reply, blocks: map[string]*adapter.Block{}}
	if !m.official {
		r.limit = int64(m.cfg.MaxTokens)
	}
	for data, err := range events {
		if err != nil || string(data) == "[DONE]" {
			return err
		}
		err = r.event(data)
		if err != nil || reply.Stop != "" {
			return err
		}
	}
	return nil
}

// event takes one event, or the whole response of a server that does not stream.
func (r *responsesReader) event(data []byte) error {
	var e responseEvent
	if err := decode(data, &e); err != nil {
		return err
	}
	key := e.ItemID
	if e.OutputIndex != nil {
		key = strconv.Itoa(*e.OutputIndex)
	}
	switch e.Type {
	case "response.output_item.added":
		return r.item(key, e.Item, false)
	case "response.output_item.done":
		return r.item(key, e.Item, true)
	case "response.output_text.delta", "response.function_call_arguments.delta",
		"response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		var text string
		if err := decode(e.Delta, &text); err != nil {
			return err
		}
		// Were a piece to come unannounced, the finished item would supply it.
		if b := r.blocks[key]; b != nil {
			b.Write(text)
		}
		r.reply.Progress()
	case "response.reasoning_summary_part.added":
		if b := r.blocks[key]; b != nil && b.String() != "" {
			b.Write("\n\n")
		}
	case "response.completed", "response.incomplete", "response.failed":
		e.Response.Status = strings.TrimPrefix(e.Type, "response.")
		return r.finish(e.Response)
	case "error":
		return adapter.Failure(0, data)
	case "": // From a server that does not stream.
		if err := decode(data, &e.Response); err != nil {
			return err
		}
		return r.finish(e.Response)
	}
	return nil
}

// item starts an item's part. Once the item is done, it adds whatever text was
// not streamed, and keeps what the API wants back.
func (r *responsesReader) item(key string, data json.RawMessage, done bool) error {
	var item responseItem
	if err := decode(data, &item); err != nil {
		return err
	}
	kind, ok := itemKinds[item.Type]
	if !ok {
		r.reply.Progress() // A hosted tool is at work.
		return nil
	}
	key = cmp.Or(key, item.ID, item.CallID)
	b := r.blocks[key]
	switch {
	case b != nil:
	case kind == model.PartCall:
		b = r.reply.StartCall(item.CallID, item.Name)
	default:
		b = r.reply.Start(kind)
	}
	r.blocks[key] = b
	if !done {
		return nil
	}
	whole := string(item.Arguments)
	for _, s := range item.Summary {
		whole = adapter.Paragraphs(whole, s.Text)
	}
	for _, c := range item.Content {
		if c.Refusal != "" {
			r.refusal = c.Refusal
		}
		whole += c.Text
	}
	if rest, ok := strings.CutPrefix(whole, b.String()); ok {
		b.Write(rest)
	}
	switch {
	case kind != model.PartReasoning:
		b.SetOpaque(itemOpaque{ID: item.ID, Phase: item.Phase})
	case item.Encrypted != "" || len(item.Content) > 0: // Anything less refers to stored reasoning.
		b.SetOpaque(itemOpaque{Reasoning: data})
	}
	return nil
}

// finish takes the usage and the status of a reply that has ended.
func (r *responsesReader) finish(resp response) error {
	u := resp.Usage
	r.reply.Usage = model.Usage{
		Input:      int64(u.Input),
		Output:     int64(u.Output),
		CacheRead:  int64(u.InputDetails.Cached),
		CacheWrite: int64(u.InputDetails.CacheWrite),
		Reasoning:  int64(u.OutputDetails.Reasoning),
	}
	switch {
	case resp.Error != nil:
		return adapter.Failure(0, *resp.Error)
	case resp.Incomplete.Reason == "content_filter":
		return adapter.Errorf(model.ErrRefusal, "a content filter stopped the reply")
	case resp.Status != "completed" && resp.Incomplete.Reason != "max_output_tokens":
		return adapter.Errorf(model.ErrUnavailable, "the server gave up on the reply (%s)", cmp.Or(resp.Incomplete.Reason, resp.Status, "no status"))
	}
	if err := r.addUnstreamed(resp.Output); err != nil {
		return err
	}
	if r.refusal != "" {
		return adapter.Errorf(model.ErrRefusal, "%s", r.refusal)
	}
	r.reply.Stop = model.StopEnd
	if resp.Status != "completed" || r.limit > 0 && r.reply.Usage.Output >= r.limit {
		r.reply.Stop = model.StopLength
	}
	return nil
}

// addUnstreamed takes from a finished response what the stream has left out: all
// of its items, or all of its calls.
func (r *responsesReader) addUnstreamed(output []json.RawMessage) error {
	lacksAll := len(r.blocks) == 0
	lacksCalls := !r.reply.HasCalls()
	for i, item := range output {
		isCall := itemKinds[gjson.GetBytes(item, "type").Str] == model.PartCall
		missing := lacksAll || lacksCalls && isCall
		if !missing {
			continue
		}
		if err := r.item("unstreamed "+strconv.Itoa(i), item, true); err != nil {
			return err
		}
	}
	return nil
}
