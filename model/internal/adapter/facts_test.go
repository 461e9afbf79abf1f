package adapter

import "testing"

func TestFactsOf(t *testing.T) {
	for name, want := range map[string]Facts{
		"gpt-5.6-sol":                     {922_000, 0, Reasons},
		"gpt-5.6-cyber":                   {272_000, 0, Reasons},
		"openai/gpt-6.2-sol":              {922_000, 0, Reasons | LateInstructions},
		"ft:gpt-4.1-mini:acme::1":         {Window: 1_047_576},
		"claude-opus-4-20250514":          {Window: 200_000},
		"anthropic/claude-sonnet-4.6":     {1_000_000, 64_000, Schema | Adaptive},
		"claude-sonnet-5-20261001":        {1_000_000, 64_000, claude47 | Reasons},
		"us.anthropic.claude-opus-5-5-v1": {1_000_000, 64_000, claude47 | Reasons | BindsThinking},
		"models/gemini-4-neon":            {1 << 20, 0, gemini3},
		"gemini-helium":                   {1 << 20, 0, gemini3},
		"Pro/zai-org/GLM-5.2":             {Window: 1_000_000},
		"glm-4.6v":                        {},
		"olmo-3":                          {},
	} {
		if got := FactsOf(name); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}
