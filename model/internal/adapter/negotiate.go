package adapter

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
)

// A Feature is something in a request that a server may refuse, and that the
// request can do without. Features combine as a set.
type Feature uint

// Every adapter can do without these features.
const (
	ForcedTool    Feature = 1 << iota // a demand that the model call a tool
	Reasoning                         // reasoning and signatures in the history
	PropertyNames                     // arguments with names such as "$top"
	Schemas                           // every tool's full schema
	OldImages                         // all but the latest images
	SeveralImages                     // all but the last image
	AllImages                         // the images of this request
	Vision                            // images, ever

	// An adapter lists those of the rest that it can do without in [Client.Optional].

	Sampling      // temperature, top_p and top_k
	OutputSchema  // the field for an output schema
	BareReplies   // replies in the history that have no reasoning
	MaxTokensName // "max_tokens", for which some servers want "max_completion_tokens"
	ChatTools     // tools through Chat Completions, and not through Responses
	NativeAPI     // Ollama's own API, which a proxy may not serve
)

const (
	alwaysOptional = ForcedTool | Reasoning | PropertyNames | Schemas | OldImages | SeveralImages | AllImages | Vision

	// lasting are the features that a server refuses whatever the conversation.
	lasting = PropertyNames | Vision | Sampling | OutputSchema | BareReplies | MaxTokensName | ChatTools | NativeAPI
)

// Has reports whether the set has any of the given features.
func (f Feature) Has(some Feature) bool { return f&some != 0 }

// A concession is a feature to give up when a server's error calls for it.
type concession struct {
	feature Feature
	change  string // completes "sending the request again"
	helps   func(*model.Error, *Prompt) bool
}

// concessions are tried in this order, the surest and cheapest first.
var concessions = []concession{
	{NativeAPI, "through Chat Completions, where Ollama drops what exceeds its window", func(e *model.Error, _ *Prompt) bool {
		return (e.Status == http.StatusNotFound || e.Status == http.StatusMethodNotAllowed) && !missingModelText.MatchString(e.Message)
	}},
	{ChatTools, "through the Responses API", func(e *model.Error, _ *Prompt) bool { return rejects(e, responsesText) }},
	{MaxTokensName, "with max_completion_tokens", func(e *model.Error, _ *Prompt) bool { return rejects(e, maxTokensText) }},
	{ForcedTool, "without demanding a call", func(e *model.Error, p *Prompt) bool { return p.RequireTool && rejects(e, toolChoiceText) }},
	{Sampling, "without temperature, top_p or top_k", func(e *model.Error, _ *Prompt) bool {
		return rejects(e, samplingText) && rejects(e, unsupportedText)
	}},
	{OutputSchema, "with the output schema in the prompt", func(e *model.Error, p *Prompt) bool { return len(p.Output) > 0 && rejects(e, outputText) }},
	{BareReplies, "with blank reasoning in replies that have none", func(e *model.Error, _ *Prompt) bool {
		return rejects(e, reasoningFieldText) && !rejects(e, unsupportedText)
	}},
	{Reasoning, "without earlier reasoning", func(e *model.Error, p *Prompt) bool { return rejects(e, reasoningText) && p.hasOpaque() }},
	{Vision, "with notes in place of images", func(e *model.Error, p *Prompt) bool { return blamesImages(e, p) && textOnlyText.MatchString(e.Message) }},
	{PropertyNames, "with plain names for tools' arguments", func(e *model.Error, p *Prompt) bool { return len(p.Tools) > 0 && rejects(e, propertyText) }},
	{Schemas, "with every tool's schema simplified", blamesSchemas},
	{OldImages, "with notes in place of older images", func(e *model.Error, p *Prompt) bool { return blamesImages(e, p) && p.turnsWithImages() > 1 }},
	{SeveralImages, "with notes in place of all images but the last", func(e *model.Error, p *Prompt) bool { return blamesImages(e, p) && p.imageCount() > 1 }},
	{AllImages, "with notes in place of images", blamesImages},
}

var (
	missingModelText   = regexp.MustCompile(`model .* not found`)
	responsesText      = regexp.MustCompile(`(?i)v1/responses|responses API`)
	maxTokensText      = regexp.MustCompile(`max_completion_tokens`)
	toolChoiceText     = regexp.MustCompile(`(?i)tool.choice`)
	samplingText       = regexp.MustCompile(`(?i)temperature|top_[pk]`)
	unsupportedText    = regexp.MustCompile(`(?i)unsupported|not support|not permitted|not allowed|deprecated|\bonly\b|cannot both`)
	outputText         = regexp.MustCompile(`(?i)response.?format|json.?schema|text\.format|output_(config|format)|response.?schema|invalid format|grammar`)
	reasoningFieldText = regexp.MustCompile(`reasoning_content`)
	reasoningText      = regexp.MustCompile(`(?i)signature|encrypted|thinking|reasoning`)
	propertyText       = regexp.MustCompile(`(?i)property keys`)
	schemaText         = regexp.MustCompile(`(?i)schema|grammar|tools[.\[]\d|function.?declarations|(function|tools?)\W+parameters|\.tools\.`)
	toolIndexText      = regexp.MustCompile(`(?i)function.?declarations\[(\d+)|tools[.\[](\d+)`)
	imageText          = regexp.MustCompile(`(?i)image|vision|\bVLM\b|multi-?modal`)
	textOnlyText       = regexp.MustCompile(`(?i)not a (VLM|multi-?modal|vision)|text-only|unknown variant .image_url|image_url is only supported|` +
		`(not|n't|that) support (vision|multi-?modal|images|image input)|(image inputs?|vision) (is|are) not (supported|enabled)|required for image input`)
)

// rejects reports whether e is a rejection whose message matches.
func rejects(e *model.Error, text *regexp.Regexp) bool {
	return errors.Is(e, model.ErrBadRequest) && text.MatchString(e.Message)
}

// aboutTheRequest reports whether e may be the request's fault. Local servers
// answer 500 to an image or a schema that they cannot read.
func aboutTheRequest(e *model.Error) bool {
	return errors.Is(e, model.ErrBadRequest) || errors.Is(e, model.ErrUnavailable) && e.Status == http.StatusInternalServerError
}

func blamesSchemas(e *model.Error, p *Prompt) bool {
	return len(p.Tools) > 0 && aboutTheRequest(e) && schemaText.MatchString(e.Message)
}

// blamesImages reports whether the prompt's images may have caused e. Some
// servers do not say what they dislike, so any rejection counts.
func blamesImages(e *model.Error, p *Prompt) bool {
	named := imageText.MatchString(e.Message) && (aboutTheRequest(e) || errors.Is(e, model.ErrRefusal))
	suspect := errors.Is(e, model.ErrBadRequest) || e.Status == http.StatusRequestEntityTooLarge
	return (named || suspect) && p.turnsWithImages() > 0
}

// A shape is what a request gives up to be accepted.
type shape struct {
	refused Feature
	loose   map[string]bool // tools whose schemas are simplified; never changed in place
}

// loosen returns s with the schemas of more tools simplified.
func (s shape) loosen(tools ...model.ToolSpec) shape {
	loose := map[string]bool{}
	maps.Copy(loose, s.loose)
	for _, t := range tools {
		loose[t.Name] = true
	}
	return shape{s.refused, loose}
}

// A negotiation looks for a shape that the server accepts, during one call of
// Generate. It ends because each feature and each tool is tried only once.
type negotiation struct {
	shape
	untried    Feature
	triedTools []string

	// before is the shape that the server last refused, and complaint is what it said.
	before    shape
	complaint string
}

// negotiate starts from what earlier calls have learned.
func (c *Client) negotiate() *negotiation {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := shape{c.learned.refused | c.Refused, c.learned.loose}
	return &negotiation{shape: s, untried: (alwaysOptional | c.Optional) &^ s.refused}
}

// learn keeps the lasting part of a shape that the server has accepted.
func (c *Client) learn(n *negotiation) {
	if n.complaint == "" {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.learned = c.learned.loosen()
	c.learned.refused |= n.refused & lasting
	maps.Copy(c.learned.loose, n.loose)
}

// concede changes the shape in answer to a failure of the prompt, and says
// how. It returns "" if no change is likely to help.
func (n *negotiation) concede(failure *model.Error, p *Prompt) (change string) {
	current := n.shape
	if failure.Error() == n.complaint {
		current = n.before // The last concession made no difference, so it is taken back.
	}
	next, change := n.next(current, failure, p)
	if change != "" {
		n.shape, n.before, n.complaint = next, current, failure.Error()
	}
	return change
}

// next returns s with the first untried concession that may help, and describes
// the change. A single tool's schema is simplified before all of them are.
func (n *negotiation) next(s shape, failure *model.Error, p *Prompt) (shape, string) {
	for _, c := range concessions {
		if !n.untried.Has(c.feature) || !c.helps(failure, p) {
			continue
		}
		if c.feature == Schemas {
			t, ok := blamedTool(failure.Message, p.Tools)
			if ok && !slices.Contains(n.triedTools, t.Name) {
				n.triedTools = append(n.triedTools, t.Name)
				return s.loosen(t), fmt.Sprintf("with the schema of the tool %q simplified", t.Name)
			}
			s = s.loosen(p.Tools...)
		}
		n.untried &^= c.feature
		s.refused |= c.feature
		return s, c.change
	}
	return s, ""
}

// blamedTool returns the tool that an error message points to, by its name in
// quotes or by its place in the list.
func blamedTool(message string, tools []model.ToolSpec) (model.ToolSpec, bool) {
	for _, t := range tools {
		if strings.Contains(message, "'"+t.Name+"'") || strings.Contains(message, `"`+t.Name+`"`) {
			return t, true
		}
	}
	// Gemini's path has both forms, and the innermost counts the tools.
	matches := toolIndexText.FindAllStringSubmatch(message, 2)
	if len(matches) == 0 {
		return model.ToolSpec{}, false
	}
	last := matches[len(matches)-1]
	i, err := strconv.Atoi(last[1] + last[2])
	if err != nil || i >= len(tools) {
		return model.ToolSpec{}, false
	}
	return tools[i], true
}
