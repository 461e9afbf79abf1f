package agentfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
)

func memberNames(m model.Model) string {
	if m == nil {
		return "inherited"
	}
	var names []string
	for _, member := range model.Members(m) {
		names = append(names, member.Info().Name)
	}
	return strings.Join(names, " ")
}

func TestFallbackModels(t *testing.T) {
	const subagent = "  - {name: s%d, description: d, system_prompt: p, %s}\n"
	text := head + "fallback_models: [test:a, {name: test:b, context_window: 8000}]\nsubagents:\n"
	cases := []struct{ keys, want string }{
		{"todos: false", "inherited"},
		{"model: test:own", "own"},
		{"model: test:own, fallback_models: [test:c]", "own c"},
		{"fallback_models: [test:c, test:d:8b]", "m c d:8b"},
		{"fallback_models: []", "m"},
	}
	for i, c := range cases {
		text += fmt.Sprintf(subagent, i, c.keys)
	}
	var purpose Purpose
	config := open(t, text, purpose).Config
	equal(t, "the main agent", memberNames(config.Model), "m a b")
	for i, c := range cases {
		equal(t, c.keys, memberNames(config.SubAgents[i].Model), c.want)
	}
}

func TestWindowAndAPI(t *testing.T) {
	f := load(t, "model: {name: test:m, context_window: 32768, api: responses}")
	equal(t, "the settings", f.main.model.ModelSettings, ModelSettings{Name: "m", ContextWindow: 32768, API: "responses"})
}

func TestModelMistakes(t *testing.T) {
	for text, want := range map[string]string{
		head + "fallback_models: test:a":             "agent.yaml:2: fallback_models must be a list",
		head + "fallback_models: [a]":                `must be written "provider:model"`,
		head + "fallback_models: [[test:a]]":         "a fallback model must be",
		head + "fallback_models: [other:a]":          "unknown provider",
		head + "fallback_models: [keyless:a]":        "no key",
		"model: {name: test:m, context_window: 0}":   "context_window must be a whole number",
		"model: {name: test:m, context_window: 32k}": "context_window must be a number",
		"model: {name: test:m, api: chat}":           "api must be chat_completions or responses",
		"model: {name: anthropic:m, api: responses}": "api is only for",
	} {
		if got := refusal(t, text); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
