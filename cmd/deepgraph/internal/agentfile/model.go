package agentfile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
)

// A Provider makes its models. A missing key is [model.ErrAuth].
type Provider func(ModelSettings) (model.Model, error)

// ModelSettings are what a file can say of a model.
type ModelSettings struct {
	Name          string // Name does not include the provider.
	BaseURL       string
	APIKeyEnv     string
	MaxTokens     int
	Temperature   *float64
	ContextWindow int
	API           string // API is only for "openai" and "ollama".
}

// A modelSpec is one model as the file has it. Unset lists the variables that it lacks.
type modelSpec struct {
	ModelSettings
	provider string
	line     int
	unset    []Problem
}

var variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$|^[a-zA-Z_]\w{0,29}$`)

func (d *decoder) model(e entry) *modelSpec {
	if !e.given() {
		return nil
	}
	s, name := new(modelSpec), e
	switch e.kind {
	case kindText:
	case kindMap:
		d.object(e, "name", "base_url", "api_key_env", "max_tokens", "temperature", "context_window", "api")
		d.require(e, "name")
		name = e.get("name")
		d.modelSettings(s, e)
	default:
		d.addf(e.line, `%s must be "provider:model" or a mapping with a name, not %s`, e.key, e.kind)
		return nil
	}
	before, full := len(d.problems), d.expand(name)
	s.provider, s.Name, _ = strings.Cut(full, ":")
	s.line, s.unset = name.line, d.takeUnset()
	if name.given() && len(d.problems) == before && s.unset == nil && (s.provider == "" || s.Name == "") {
		d.addf(s.line, `the model %.60q must be written "provider:model", such as "openai:gpt-5.4"`, full)
	}
	if s.API != "" && (s.provider == "anthropic" || s.provider == "google_genai") {
		d.addf(e.get("api").line, "api is only for the providers openai and ollama: leave it out for %s", s.provider)
	}
	return s
}

// fallbacks reads fallback_models. The result is nil only if the key is omitted.
func (d *decoder) fallbacks(e entry) []*modelSpec {
	d.notBlank(e, "write [] for none")
	items := d.list(e, "a fallback model")
	if items == nil {
		return nil
	}
	specs := make([]*modelSpec, len(items))
	for i, item := range items {
		specs[i] = d.model(item)
	}
	return specs
}

func (d *decoder) modelSettings(s *modelSpec, e entry) {
	url := e.get("base_url")
	s.BaseURL = d.expand(url)
	// An empty one would send the conversation to the provider's own service.
	if url.node != nil && len(url.items()) == 0 && s.BaseURL == "" {
		d.addf(url.line, "base_url is empty: give a URL, or leave the key out")
	}

	key := e.get("api_key_env")
	s.APIKeyEnv = d.expand(key)
	// The value is not shown: it may be the key itself.
	if s.APIKeyEnv != "" && d.unset.problems == nil && !variableName.MatchString(s.APIKeyEnv) {
		d.addf(key.line, "api_key_env must be the name of a variable, such as MY_API_KEY, and not its value")
	}

	api := e.get("api")
	s.API = d.expand(api)
	if s.API != "" && d.unset.problems == nil && s.API != "chat_completions" && s.API != "responses" {
		d.addf(api.line, "api must be chat_completions or responses, not %.60q", s.API)
	}

	s.MaxTokens = d.tokens(e.get("max_tokens"))
	s.ContextWindow = d.tokens(e.get("context_window"))

	temperature := e.get("temperature")
	n, ok := d.number(temperature)
	if ok {
		s.Temperature = &n
		if n < 0 {
			d.addf(temperature.line, "temperature cannot be negative")
		}
	}
}

// tokens reads a count of tokens, which is 0 if it is omitted.
func (d *decoder) tokens(e entry) int {
	n, ok := d.number(e)
	if ok && (n < 1 || n > math.MaxInt32 || n != math.Trunc(n)) {
		d.addf(e.line, "%s must be a whole number from 1 to %d", e.key, math.MaxInt32)
		return 0
	}
	return int(n)
}

// number reads a number, which may come from a variable.
func (d *decoder) number(e entry) (float64, bool) {
	if !e.given() {
		return 0, false
	}
	text := string(e.json)
	if e.kind == kindText {
		text = d.expand(e)
		if strings.Contains(text, "${") {
			return 0, false // The unset variable has been noted.
		}
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		d.addf(e.line, "%s must be a number", e.key)
		return 0, false
	}
	return n, true
}

// model makes the model of s, or nil if s is nil.
func (o *opener) model(s *modelSpec) model.Model {
	if s == nil {
		return nil
	}
	m := o.makeModel(s)
	if strings.Contains(s.provider+s.Name, "${") && s.unset != nil {
		// The model's name is not known, so neither is its price. An agent that
		// lacks a variable is only described, and needs no limit.
		o.agent.Config.Budget.Cost = 0
		return m
	}
	o.checkPriced(m, s.line)
	return m
}

// makeModel returns an [absentModel] if the real one cannot be made.
func (o *opener) makeModel(s *modelSpec) model.Model {
	absent := absentModel{Provider: s.provider, Name: s.Name}
	if s.unset != nil {
		o.lack(s.unset...)
		return absent
	}
	open := o.Providers[s.provider]
	if open == nil {
		known := strings.Join(slices.Sorted(maps.Keys(o.Providers)), ", ")
		o.addf(s.line, `unknown provider %.60q: use one of %s; for a compatible server, use "openai:" with a base_url`, s.provider, known)
		return absent
	}
	m, err := open(s.ModelSettings)
	switch {
	case errors.Is(err, model.ErrAuth):
		o.lack(Problem{o.path, s.line, err.Error()})
	case err != nil:
		o.addf(s.line, "%v", err)
	default:
		return m
	}
	return absent
}

// withFallbacks returns first, followed by the models of specs.
func (o *opener) withFallbacks(first model.Model, specs []*modelSpec) model.Model {
	var rest []model.Model
	for _, s := range specs {
		rest = append(rest, o.model(s))
	}
	return model.Fallback(first, rest...)
}

// subagentModel returns a subagent's model, or nil if it inherits its parent's with
// its fallbacks. A model of its own does not get those fallbacks, since it may have been
// chosen to keep data away from their providers. Bare is its own or its parent's, without any.
func (o *opener) subagentModel(s *agentSpec, bare model.Model) model.Model {
	if s.model == nil && s.fallbacks == nil {
		return nil
	}
	return o.withFallbacks(bare, s.fallbacks)
}

// An absentModel takes the place of one that cannot be made, in an agent that
// is only described.
type absentModel model.Info

func (m absentModel) Info() model.Info { return model.Info(m) }

func (m absentModel) Generate(context.Context, model.Request, func(model.Delta)) (model.Message, error) {
	return model.Message{}, fmt.Errorf("the model %s is not set up", m.Info())
}
