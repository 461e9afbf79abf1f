package wire_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
)

func encode(t *testing.T, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestMessagesComeBackTheSame(t *testing.T) {
	call := func(args string) model.Part {
		return model.Part{Kind: model.PartCall, Call: &model.Call{ID: "c", Name: "f", Args: args}}
	}
	image := func(i model.Image) model.Part { return model.Part{Kind: model.PartImage, Image: &i} }
	for shows, m := range map[string]model.Message{
		`"type":"system","id":"m","content":"x"`:  {ID: "m", Role: model.RoleSystem, Parts: []model.Part{model.Text("x")}},
		`"content":"","additional_kwargs":{}`:     {Role: model.RoleAssistant},
		`"tool_call_id":"c","status":"error"`:     {Role: model.RoleTool, CallID: "c", Name: "f", IsError: true},
		`"args":{"n":12345678901234567890}`:       {Role: model.RoleAssistant, Parts: []model.Part{call(`{"n":12345678901234567890}`)}},
		`"name":"f","args":"{\"n\":","error"`:     {Role: model.RoleAssistant, Parts: []model.Part{call(`{"n":`)}},
		`"name":"f","args":"[1]","error"`:         {Role: model.RoleAssistant, Parts: []model.Part{call(`[1]`)}},
		`{"url":"data:image/png;base64,AQI="}`:    {Role: model.RoleUser, Parts: []model.Part{model.Text("x"), image(model.Image{MediaType: "image/png", Data: []byte{1, 2}})}},
		`{"url":"https://example.com/a.png"}`:     {Role: model.RoleUser, Parts: []model.Part{image(model.Image{URL: "https://example.com/a.png"})}},
		`"a","additional_kwargs":{"reasoning_con`: {Role: model.RoleAssistant, Parts: []model.Part{{Kind: model.PartReasoning, Text: "hm"}, model.Text("a")}},
		`"output_tokens":2,"total_tokens":11`: {
			Role: model.RoleAssistant, Stop: model.StopLength, Usage: model.Usage{Input: 9, Output: 2, CacheRead: 3, CacheWrite: 4, Reasoning: 1},
		},
	} {
		sent := encode(t, wire.FromMessage(m))
		if !strings.Contains(sent, shows) {
			t.Errorf("%s lacks %s", sent, shows)
		}
		if back, err := wire.ToMessages([]byte(sent)); err != nil || !reflect.DeepEqual(back[0], m) {
			t.Errorf("%s came back as %+v, %v", sent, back, err)
		}
	}
}

func TestMessagesAsClientsWriteThem(t *testing.T) {
	const (
		hi  = `[{"role":"user","parts":[{"kind":"text","text":"hi"}]}]`
		png = `[{"role":"user","parts":[{"kind":"image","image":{"media_type":"image/png","data":"AQI="}}]}]`
	)
	blocks := func(list string) string { return `{"role":"user","content":[` + list + `]}` }
	for sent, want := range map[string]string{
		`"hi"`:                                hi,
		`["hi"]`:                              hi,
		`[["user","hi"]]`:                     hi,
		`{"type":"human","content":"hi"}`:     hi,
		blocks(`"hi"`):                        hi,
		blocks(`{"type":"text","text":"hi"}`): hi,

		blocks(`{"type":"image_url","image_url":"data:image/png;base64,AQI="}`): png,
		blocks(`{"type":"image","base64":"AQI=","mime_type":"image/png"}`):      png,
		blocks(`{"type":"image","data":"AQI=","mimeType":"image/png"}`):         png,

		`{"role":"assistant","content":null,"tool_calls":[{"id":"c","function":{"name":"f","arguments":"{}"}}]}`: `"call":{"id":"c","name":"f","args":"{}"}`,

		`{"lc":1,"type":"constructor","id":["langchain_core","messages","HumanMessage"],"kwargs":{"content":"hi"}}`: hi,
		`{"lc":1,"type":"constructor","id":["Document"],"kwargs":{"content":"hi"}}`:                                 `"Document"`,

		`[null]`:                        "type",
		`[7]`:                           "number",
		`[["user"]]`:                    "[role, content]",
		`{"role":"user"}`:               "needs content",
		`{"role":"user","content":7}`:   "must be a string",
		`{"role":"tool","content":"x"}`: "tool_call_id",

		blocks(`{"type":"image_url","image_url":{"url":"data:image/png;base64,?"}}`): "base64",
	} {
		messages, err := wire.ToMessages([]byte(sent))
		for i := range messages {
			messages[i] = wire.Plain(messages[i])
		}
		got := encode(t, messages)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want %s", sent, got, want)
		}
	}
}

func TestAnUnknownBlockIsKeptAndTheModelIsTold(t *testing.T) {
	const content = `[{"type":"text","text":"Read this."},{"type":"file","data":{"pages":3}}]`
	messages, err := wire.ToMessages([]byte(`{"role":"user","content":` + content + `}`))
	if err != nil {
		t.Fatal(err)
	}
	if text := messages[0].Text(); !strings.Contains(text, `"file", which you cannot read`) {
		t.Errorf("the model reads %q", text)
	}
	if got := string(wire.FromMessage(messages[0]).Content); got != content {
		t.Errorf("the client gets %s", got)
	}
}

func TestApprovalsAndAnswersComeBackTheSame(t *testing.T) {
	a := agent.Approval{
		ID: "i", Agent: "billing", Chain: []agent.Delegation{{Agent: "desk", CallID: "t", Tool: "task"}}, CallID: "c", Tool: "refund",
		Args: []byte(`{"order":7}`), Description: "Money leaves.", Decisions: []agent.Decision{agent.Approve}, InDoubt: true, Starts: 1,
	}
	in := wire.FromApproval(a)
	if back, ok := in.Approval(); !ok || !reflect.DeepEqual(back, a) {
		t.Errorf("came back as %+v", back)
	}
	if _, ok := (wire.Interrupt{Value: []byte(`{"question":"Why?"}`)}).Approval(); ok {
		t.Error("a question passed for an approval")
	}
	for want, answer := range map[string]graph.Answer{
		`{"type":"approve"}`: a.Approve(),
		`{"type":"edit","edited_action":{"name":"refund","args":{"order":8}}}`: a.Edit([]byte(`{"order":8}`)),
		`{"type":"reject"}`:                   a.Reject(""),
		`{"type":"reject","message":"no"}`:    a.Reject("no"),
		`{"type":"respond","message":"done"}`: a.Respond("done"),
	} {
		decision, err := wire.FromAnswer(a, answer)
		if err != nil {
			t.Fatal(err)
		}
		sent := encode(t, wire.Decisions{Decisions: []wire.Decision{decision}})
		for _, sent := range []string{sent, strings.Replace(sent, "edited_action", "editedAction", 1)} {
			parsed, err := wire.ParseDecisions([]byte(sent))
			if err != nil {
				t.Fatal(err)
			}
			if back := encode(t, parsed[0]); back != want {
				t.Errorf("%s came back as %s, want %s", sent, back, want)
			}
		}
	}
}

func TestCheckpointIDsAreUUIDsInOrder(t *testing.T) {
	previous := ""
	for _, n := range []uint64{1, 9, 10, 255, 1<<48 - 1, 1 << 48, 1<<60 - 1} {
		id := wire.CheckpointID(n)
		parsed, err := uuid.Parse(id)
		if back, ok := wire.ParseCheckpointID(id); err != nil || parsed.Variant() != uuid.RFC4122 || !ok || back != n || id <= previous {
			t.Errorf("%d is %s, after %s, and comes back as %d (%v)", n, id, previous, back, err)
		}
		previous = id
	}
	origin := wire.CheckpointID(graph.Origin)
	if n, _ := wire.ParseCheckpointID(origin); n != graph.Origin || origin >= wire.CheckpointID(1) {
		t.Errorf("the origin is %s, and comes back as %d", origin, n)
	}
	for _, id := range []string{"", "1", wire.CheckpointID(1) + "0", "1f0a7c2e-3b1d-6c40-8001-9a7d5e3f2b10"} {
		if n, ok := wire.ParseCheckpointID(id); ok {
			t.Errorf("%q is checkpoint %d", id, n)
		}
	}
}

func TestLangGraphsRequestsStayOneInterrupt(t *testing.T) {
	const request, config = `{"name":"refund","args":{}}`, `{"action_name":"refund","allowed_decisions":["approve"]}`
	one := wire.Interrupt{ID: "a", Value: []byte(`{"action_requests":[` + request + `],"review_configs":[` + config + `]}`)}
	if a, ok := one.Split()[0].Approval(); !ok || a.ID != "a" || a.Tool != "refund" {
		t.Errorf("one request reads as %+v, %v", a, ok)
	}
	two := wire.Interrupt{ID: "b", Value: []byte(`{"action_requests":[` + request + `,` + request + `],"review_configs":[` + config + `,` + config + `]}`)}
	if parts := two.Split(); !reflect.DeepEqual(parts, []wire.Interrupt{two}) {
		t.Errorf("requests with no ids were split into %+v", parts)
	}
}
