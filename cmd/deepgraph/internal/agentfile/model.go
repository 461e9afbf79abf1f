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
	Name        string // without the provider
	BaseURL     string
	APIKeyEnv   string
	MaxTokens   int
	Temperature *float64
}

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
		d.object(e, "name", "base_url", "api_key_env", "max_tokens", "temperature")
		d.require(e, "name")
		name = e.get("name")
		d.modelSettings(s, e)
	default:
		d.addf(e.line, `model must be "provider:model" or a mapping with a name, not %s`, e.kind)
		return nil
	}
	before, full := len(d.problems), d.expand(name)
	s.provider, s.Name, _ = strings.Cut(full, ":")
	s.line, s.unset = name.line, d.takeUnset()
	if name.given() && len(d.problems) == before && s.unset == nil && (s.provider == "" || s.Name == "") {
		d.addf(s.line, `the model %.60q must be written "provider:model", such as "openai:gpt-5.4"`, full)
	}
	return s
}

func (d *decoder) modelSettings(s *modelSpec, e entry) {
	url, key := e.get("base_url"), e.get("api_key_env")
	// An empty one would send the conversation to the provider's own service.
	if s.BaseURL = d.expand(url); url.node != nil && url.items == nil && s.BaseURL == "" {
		d.addf(url.line, "base_url is empty: give a URL, or leave the key out")
	}
	// The value is not shown: it may be the key itself.
	if s.APIKeyEnv = d.expand(key); s.APIKeyEnv != "" && d.unset.problems == nil && !variableName.MatchString(s.APIKeyEnv) {
		d.addf(key.line, "api_key_env must be the name of a variable, such as MY_API_KEY, and not its value")
	}
	limit := e.get("max_tokens")
	if n, ok := d.number(limit); ok {
		if s.MaxTokens = int(n); n < 1 || n > math.MaxInt32 || n != math.Trunc(n) {
			d.addf(limit.line, "max_tokens must be a whole number from 1 to %d", math.MaxInt32)
		}
	}
	temperature := e.get("temperature")
	if n, ok := d.number(temperature); ok {
		if s.Temperature = &n; n < 0 {
			d.addf(temperature.line, "temperature cannot be negative")
		}
	}
}

// number reads a number, which may come from a variable.
func (d *decoder) number(e entry) (float64, bool) {
	if !e.given() {
		return 0, false
	}
	text := string(e.json)
	if e.kind == kindText {
		if text = d.expand(e); strings.Contains(text, "${") {
			return 0, false // expand has noted it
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

// An absentModel takes the place of one that cannot be made, in an agent that
// is only described.
type absentModel model.Info

func (m absentModel) Info() model.Info { return model.Info(m) }

func (m absentModel) Generate(context.Context, model.Request, func(model.Delta)) (model.Message, error) {
	return model.Message{}, fmt.Errorf("the model %s is not set up", m.Info())
}
