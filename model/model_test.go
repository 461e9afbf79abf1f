package model_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
)

// echo replies with its name and the last message.
type echo string

func (e echo) Info() model.Info {
	return model.Info{Provider: "echo", Name: string(e), ContextWindow: 8}
}

func (e echo) Generate(_ context.Context, req model.Request, _ func(model.Delta)) (model.Message, error) {
	return model.Assistant(string(e) + " heard " + req.Messages[len(req.Messages)-1].Text()), nil
}

var opened atomic.Int64

func init() {
	model.Register("echo", func(name string) (model.Model, error) {
		opened.Add(1)
		return echo(name), nil
	})
}

func ExampleNamed() {
	m := model.Named("echo:org/small:8b")
	reply, err := m.Generate(context.Background(), model.Request{Messages: []model.Message{model.User("hello")}}, nil)
	fmt.Println(reply.Text(), err)
	// Output: org/small:8b heard hello <nil>
}

func TestNamedOpensOnceAndOnFirstUse(t *testing.T) {
	before := opened.Load()
	m := model.Named("echo:a")
	if opened.Load() != before {
		t.Error("the model was opened before it was used")
	}
	resolved, err := model.Resolve(m)
	if err != nil || resolved != echo("a") || m.Info().ContextWindow != 8 || opened.Load() != before+1 {
		t.Errorf("got %v and %v after %d openings", resolved, err, opened.Load()-before)
	}
}

func TestBadNames(t *testing.T) {
	for name, want := range map[string]string{
		"gpt-5.4":        `"provider:model"`,
		"echo:":          `"provider:model"`,
		"google_genai:m": `import _ "github.com/deepgraph-go/deepgraph/model/gemini"`,
		"ecco:m":         `one of ["anthropic" "echo" "google_genai" "ollama" "openai"]`,
	} {
		_, resolveErr := model.Resolve(model.Named(name))
		_, generateErr := model.Named(name).Generate(t.Context(), model.Request{}, nil)
		for _, err := range []error{resolveErr, generateErr} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got the error %v, want one with %s", name, err, want)
			}
		}
	}
}

func TestRegisterTwice(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	model.Register("echo", func(string) (model.Model, error) { return echo(""), nil })
}

// Checkpoints hold this form, so it must never change.
func TestStoredForm(t *testing.T) {
	const stored = `[{"id":"m1","role":"assistant","parts":[` +
		`{"kind":"reasoning","text":"Hm.","opaque":{"provider":"p","data":{"signature":"s"}}},{"kind":"text","text":"Look"},` +
		`{"kind":"call","call":{"id":"c","name":"a","args":"{\"cut"}},{"kind":"text","text":"ing."}],` +
		`"stop":"length","usage":{"input":5,"output":4,"cache_read":3,"cache_write":2,"reasoning":1}},` +
		`{"role":"tool","parts":[{"kind":"image","image":{"media_type":"image/png","data":"AQ=="}}],"call_id":"c","name":"a","is_error":true}]`
	var messages []model.Message
	if err := json.Unmarshal([]byte(stored), &messages); err != nil {
		t.Fatal(err)
	}
	if again, err := json.Marshal(messages); err != nil || string(again) != stored {
		t.Errorf("got %s and %v", again, err)
	}
	m := messages[0]
	if m.Text() != "Looking." || !reflect.DeepEqual(m.Calls(), []model.Call{{ID: "c", Name: "a", Args: `{"cut`}}) {
		t.Errorf("got the text %q and the calls %v", m.Text(), m.Calls())
	}
	if sum := m.Usage.Add(m.Usage); sum != (model.Usage{Input: 10, Output: 8, CacheRead: 6, CacheWrite: 4, Reasoning: 2}) || sum.Total() != 18 {
		t.Errorf("got the sum %+v", sum)
	}
}

func TestError(t *testing.T) {
	err := fmt.Errorf("run: %w", &model.Error{Kind: model.ErrRateLimit, Model: "echo:a", Status: 429, Message: "Slow down."})
	if !errors.Is(err, model.ErrRateLimit) || errors.Is(err, model.ErrAuth) || err.Error() != "run: echo:a: rate limited (HTTP 429): Slow down." {
		t.Errorf("got %v", err)
	}
}
