package adapter

import (
	"regexp"
	"strings"
)

// Facts are what a model's name tells about it. The zero Facts are those of an
// unknown model.
type Facts struct {
	Window int // how many input tokens it takes
	Output int // the output limit to ask for, where the API demands one
	traits Trait
}

// Has reports whether the model has the trait.
func (f Facts) Has(t Trait) bool { return f.traits&t != 0 }

// A Trait is something in which models of one provider differ.
type Trait uint

const (
	// Schema is set if the model enforces an output schema beside tools.
	Schema Trait = 1 << iota
	// SchemaAlone is set if it does so only in a request without tools.
	SchemaAlone
	// NoSchema is set if its provider is known to refuse an output schema.
	NoSchema
	// Reasons is set if it reasons without being asked to.
	Reasons
	// Adaptive is set if it can choose how long to think.
	Adaptive
	// NoBudget is set if it refuses a budget of tokens for thinking.
	NoBudget
	// NoSampling is set if it refuses temperature, top_p and top_k.
	NoSampling
	// BindsThinking is set if it refuses thinking that was written after a
	// different prompt or history, unless it is told to drop it.
	BindsThinking
	// SignsCalls is set if it demands a signature on a reply's first call.
	SignsCalls
	// ResultImage is set if a Gemini function response can hold an image.
	ResultImage
	// LateInstructions is set if it reads the Responses API's instructions
	// after the input, where they are never cached.
	LateInstructions
)

const (
	claude47 = Schema | Adaptive | NoBudget | NoSampling
	gemini3  = Schema | Reasons | SignsCalls | ResultImage
)

// models holds everything that the adapters know of particular models. A
// pattern matches the start of a name, and the first match wins. Each family's
// newest row also covers the versions still to come.
var models = []struct {
	name *regexp.Regexp
	Facts
}{
	{starts(`gpt-[5-9].*-chat`), Facts{Window: 128_000}},
	{starts(`gpt-(6\.[2-9]|[7-9])`), Facts{Window: 922_000, traits: Reasons | LateInstructions}},
	{starts(`gpt-5\.\d-(mini|nano|cyber)`), Facts{Window: 272_000, traits: Reasons}},
	{starts(`gpt-(5\.[4-9]|6)`), Facts{Window: 922_000, traits: Reasons}},
	{starts(`gpt-5-pro`), Facts{Window: 128_000, traits: Reasons}},
	{starts(`gpt-5`), Facts{Window: 272_000, traits: Reasons}},
	{starts(`gpt-4\.1`), Facts{Window: 1_047_576}},
	{starts(`gpt-4o-2024-05|gpt-4-turbo|gpt-4-\d+-preview|chatgpt`), Facts{Window: 128_000, traits: NoSchema}},
	{starts(`gpt-4o`), Facts{Window: 128_000}},
	{starts(`gpt-4($|-)`), Facts{Window: 8_192, traits: NoSchema}},
	{starts(`gpt-3`), Facts{Window: 16_385, traits: NoSchema}},
	{starts(`o\d|codex`), Facts{Window: 200_000, traits: Reasons}},

	{starts(`claude-[a-z]+-(5[-.][1-9](\D|$)|[6-9])`), Facts{1_000_000, 64_000, claude47 | Reasons | BindsThinking}},
	{starts(`claude-[a-z]+-5`), Facts{1_000_000, 64_000, claude47 | Reasons}},
	{starts(`claude-[a-z]+-4[-.][7-9](\D|$)`), Facts{1_000_000, 64_000, claude47}},
	{starts(`claude-[a-z]+-4[-.]6(\D|$)|claude-mythos`), Facts{1_000_000, 64_000, Schema | Adaptive}},
	{starts(`claude-[a-z]+-4[-.]5(\D|$)`), Facts{200_000, 64_000, Schema}},
	{starts(`claude-`), Facts{Window: 200_000}},

	{starts(`gemini-[3-9].*(image|tts|audio|live|transcribe)`), Facts{traits: gemini3}},
	{starts(`gemini-.*(image|tts|audio|live|transcribe)`), Facts{traits: SchemaAlone}},
	{starts(`gemini-([3-9]|helium|[a-z-]+-latest$)`), Facts{Window: 1 << 20, traits: gemini3}},
	{starts(`gemini-2\.5`), Facts{Window: 1 << 20, traits: SchemaAlone | Reasons}},
	{starts(`gemini-[12]`), Facts{Window: 1 << 20, traits: SchemaAlone}},
	{starts(`gemini-`), Facts{traits: gemini3}},

	// These windows are the makers' own. A host that gives less answers with
	// an overflow, from which summarization recovers.
	{starts(`glm-(5\.[2-9]|[6-9])`), Facts{Window: 1_000_000}},
	{starts(`glm-(5|4\.[67]($|-))`), Facts{Window: 200_000}},
	{starts(`glm-4\.5($|-)`), Facts{Window: 128_000}},
	{starts(`deepseek-(v[4-9]|flash)`), Facts{Window: 1_000_000}},
	{starts(`deepseek-(chat|reasoner)`), Facts{Window: 131_072}},
	{starts(`kimi-k[3-9]`), Facts{Window: 1 << 20}},
	{starts(`kimi-k2\.[5-9]`), Facts{Window: 262_144}},
}

func starts(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)`) }

// namePrefix matches what gateways and fine-tuning put before a model's name,
// as in "zai-org/GLM-5.2", "us.anthropic.claude-opus-5" and "ft:gpt-4.1".
var namePrefix = regexp.MustCompile(`^(.*/)?([a-z]+\.)*(ft:)?`)

// FactsOf returns what is known of the named model.
func FactsOf(name string) Facts {
	name = namePrefix.ReplaceAllString(strings.ToLower(name), "")
	for _, m := range models {
		if m.name.MatchString(name) {
			return m.Facts
		}
	}
	return Facts{}
}
