package openai

import (
	"regexp"
	"strings"
)

// windows holds input limits by the start of a model's name. The first match wins.
var windows = []struct {
	prefix string
	tokens int
}{
	{"gpt-5.4-mini", 272_000},
	{"gpt-5.4-nano", 272_000},
	{"gpt-5.4", 922_000},
	{"gpt-5.5", 922_000},
	{"gpt-5-pro", 128_000},
	{"gpt-5", 272_000},
	{"gpt-4.1", 1_047_576},
	{"gpt-4o", 128_000},
	{"gpt-4-turbo", 128_000},
	{"o1", 200_000},
	{"o3", 200_000},
	{"o4-mini", 200_000},
}

func contextWindow(name string) int {
	for _, w := range windows {
		if strings.HasPrefix(name, w.prefix) {
			if strings.Contains(name, "-chat") {
				return 128_000
			}
			return w.tokens
		}
	}
	return 0
}

var (
	reasoningName = regexp.MustCompile(`^(o\d|gpt-[5-9]|codex)`)
	noSchemaName  = regexp.MustCompile(`^(gpt-3|gpt-4($|-)|gpt-4o-2024-05|chatgpt)`)
)

// reasons reports whether name is one of OpenAI's reasoning models.
func reasons(name string) bool {
	return reasoningName.MatchString(name) && !strings.Contains(name, "-chat")
}

// takesSchema reports whether OpenAI's model of this name takes an output schema.
func takesSchema(name string) bool { return !noSchemaName.MatchString(name) }
