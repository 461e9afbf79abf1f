//go:build live

package openai_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/openai"
)

// These tests need a real server and a model that can call tools:
//
//	go test -tags live ./model/openai -run Live -v -url http://127.0.0.1:8080/v1 -model NAME
var (
	liveURL    = flag.String("url", "", "the server's base URL")
	liveModel  = flag.String("model", "", "the model's name")
	liveAPI    = flag.String("api", "", "chat_completions or responses, to force one")
	liveKey    = flag.String("key-env", "", "the variable that holds the key, if the server needs one")
	liveOllama = flag.Bool("ollama", false, "whether the server is Ollama")
	liveWindow = flag.Int("window", 0, "the server's context window, to test overflowing it")
)

func live(t *testing.T, maxTokens int) model.Model {
	t.Helper()
	if *liveURL == "" || *liveModel == "" {
		t.Fatal("pass -url and -model")
	}
	cfg := openai.Config{Model: *liveModel, BaseURL: *liveURL, APIKeyEnv: *liveKey, API: openai.API(*liveAPI), MaxTokens: cmp.Or(maxTokens, 1024)}
	cfg.Temperature = new(0.0)
	open := openai.New
	if *liveOllama {
		open = openai.NewOllama
	}
	m, err := open(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// ask generates a reply, and checks that its deltas add up to it.
func ask(t *testing.T, m model.Model, req model.Request) model.Message {
	t.Helper()
	text, args := "", map[int]string{}
	reply, err := m.Generate(t.Context(), req, func(d model.Delta) {
		if d.Withdraw {
			text, args = "", map[int]string{}
		}
		switch d.Kind {
		case model.PartText:
			text += d.Text
		case model.PartCall:
			args[d.Index] += d.Text
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("text %q, calls %v, stop %s, usage %+v", reply.Text(), reply.Calls(), reply.Stop, reply.Usage)
	if text != reply.Text() {
		t.Errorf("the deltas say %q", text)
	}
	for i, c := range reply.Calls() {
		if args[i] != c.Args {
			t.Errorf("the deltas give call %d the arguments %q", i, args[i])
		}
	}
	if reply.Usage.Input == 0 || reply.Usage.Output == 0 {
		t.Error("no usage was reported")
	}
	return reply
}

func question(text string) model.Request {
	return model.Request{Messages: []model.Message{model.User(text)}}
}

var weather = []model.ToolSpec{{
	Name:        "get_weather",
	Description: "Get the current weather in a city.",
	Schema:      json.RawMessage(`{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}`),
}}

func TestLiveText(t *testing.T) {
	req := question("What is the capital of France?")
	req.System = "Answer in one sentence."
	if reply := ask(t, live(t, 0), req); !strings.Contains(reply.Text(), "Paris") || reply.Stop != model.StopEnd {
		t.Error("want a whole answer that names Paris")
	}
}

func TestLiveOutputLimit(t *testing.T) {
	if reply := ask(t, live(t, 16), question("Write a long story about a lighthouse.")); reply.Stop != model.StopLength {
		t.Error("want a reply that was cut off")
	}
}

func TestLiveToolLoop(t *testing.T) {
	m, req := live(t, 0), question("What is the weather in Oslo?")
	req.Tools, req.RequireTool = weather, true
	reply := ask(t, m, req)
	calls := reply.Calls()
	if len(calls) != 1 || calls[0].Name != "get_weather" || !json.Valid([]byte(calls[0].Args)) || !strings.Contains(calls[0].Args, "Oslo") {
		t.Fatal("want one call of get_weather for Oslo")
	}
	result := model.Message{Role: model.RoleTool, CallID: calls[0].ID, Parts: []model.Part{model.Text("17 degrees and raining")}}
	req.Messages, req.RequireTool = append(req.Messages, reply, result), false
	if !strings.Contains(ask(t, m, req).Text(), "17") {
		t.Error("want an answer that uses the result")
	}
}

func TestLiveParallelCalls(t *testing.T) {
	req := question("Get the weather in Oslo and the weather in Rome.")
	req.Tools, req.RequireTool = weather, true
	calls := ask(t, live(t, 0), req).Calls()
	if len(calls) != 2 || !strings.Contains(calls[0].Args, "Oslo") || !strings.Contains(calls[1].Args, "Rome") {
		t.Error("want a call for each city")
	}
}

func TestLiveForeignHistory(t *testing.T) {
	call := model.Call{ID: "functions.get_weather:0", Name: "get_weather", Args: `{"city":"Os`}
	reply := model.Assistant("", call)
	reply.Parts = append([]model.Part{{Kind: model.PartReasoning, Text: "Hm.", Opaque: &model.Opaque{Provider: "anthropic"}}}, reply.Parts...)
	ask(t, live(t, 32), model.Request{Tools: weather, Messages: []model.Message{
		model.User("Hello."), model.Assistant(""), model.User("What is the weather in Oslo?"), reply,
		{Role: model.RoleTool, CallID: call.ID, IsError: true, Parts: []model.Part{model.Text("The arguments were cut off.")}},
		{Role: model.RoleSystem, Parts: []model.Part{model.Text("Be brief.")}},
	}})
}

func TestLiveOutput(t *testing.T) {
	req := question("Which country is Oslo in?")
	req.Output = json.RawMessage(`{"type":"object","properties":{"country":{"type":"string"}},"required":["country"],"additionalProperties":false}`)
	var answer struct{ Country string }
	if err := json.Unmarshal([]byte(ask(t, live(t, 0), req).Text()), &answer); err != nil || answer.Country != "Norway" {
		t.Errorf("got %+v and %v", answer, err)
	}
}

func TestLiveCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := live(t, 0).Generate(ctx, question("Write a long story."), func(model.Delta) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got the error %v", err)
	}
}

func TestLiveOverflow(t *testing.T) {
	if *liveWindow == 0 {
		t.Skip("pass -window")
	}
	// The last message fits by itself, so a server could drop the others and answer.
	m, req := live(t, 0), question(strings.Repeat("one two ", *liveWindow))
	req.Messages = append(req.Messages, model.Assistant("Noted."), model.User("Hello."))
	_, err := m.Generate(t.Context(), req, nil)
	t.Log(err)
	if !errors.Is(err, model.ErrOverflow) {
		t.Error("want an overflow")
	}
	if got := m.Info().ContextWindow; *liveOllama && got != *liveWindow {
		t.Errorf("the window is given as %d", got)
	}
}

// The model need not take images: either way it must answer.
func TestLiveImage(t *testing.T) {
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 64, 64))); err != nil {
		t.Fatal(err)
	}
	req := question("Say hello.")
	req.Messages[0].Parts = append(req.Messages[0].Parts, model.Part{Kind: model.PartImage, Image: &model.Image{Data: picture.Bytes()}})
	ask(t, live(t, 16), req)
}

func TestLiveLooseSchemas(t *testing.T) {
	req := question("Say hello.")
	req.Tools = []model.ToolSpec{
		{Name: "tag", Schema: json.RawMessage(`{"properties":{"tags":{"type":"array"},"value":true},"required":null}`)},
		{Name: "find", Schema: json.RawMessage(`{"type":"object","properties":{"q":{"$ref":"#/nowhere"},"n":{"type":"int"},"e":{"enum":"x"}}}`)},
	}
	ask(t, live(t, 16), req)
}

func TestLiveCallCutOff(t *testing.T) {
	req := question("Get the weather in Oslo and the weather in Rome.")
	req.Tools, req.RequireTool = weather, true
	if reply := ask(t, live(t, 20), req); reply.Stop != model.StopLength {
		t.Error("want a reply that was cut off")
	}
}
