package agentfile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/model"
)

// This file lets a run have another main model than the file's.

// ModelLabel is the label of a run that names that model, as "provider:model".
const ModelLabel = "deepgraph.model"

// SetModel replaces the main model and drops its fallbacks, which were chosen for another.
func (f *File) SetModel(name string, providers map[string]Provider) error {
	spec, err := f.main.model.replacedBy(name, providers)
	if err != nil {
		return err
	}
	f.main.model = spec
	f.main.fallbacks = nil
	return nil
}

// replacedBy returns the named model. One of the same provider is reached in the same way,
// so that a conversation never leaves for the provider's own service unasked.
func (s *modelSpec) replacedBy(name string, providers map[string]Provider) (*modelSpec, error) {
	provider, short, _ := strings.Cut(name, ":")
	switch {
	case short == "" || providers[provider] == nil:
		known := strings.Join(slices.Sorted(maps.Keys(providers)), ", ")
		return nil, fmt.Errorf(`the model %.60q must be written "provider:model", with one of the providers %s`, name, known)
	case provider != s.provider:
		return &modelSpec{ModelSettings: ModelSettings{Name: short}, provider: provider}, nil
	case short == s.Name:
		return s, nil
	}
	settings := ModelSettings{Name: short, BaseURL: s.BaseURL, APIKeyEnv: s.APIKeyEnv, API: s.API}
	return &modelSpec{ModelSettings: settings, provider: provider, unset: s.unset}, nil
}

// followLabel returns middleware that puts the model of a run's [ModelLabel] in place of the
// main one. A server, which opens its file once, thus continues a run as it began.
func (o *opener) followLabel(main model.Model) agent.Middleware {
	var made sync.Map // It has the models by their labels.
	modelOf := func(label string) (model.Model, error) {
		if m, ok := made.Load(label); ok {
			return m.(model.Model), nil
		}
		spec, err := o.file.main.model.replacedBy(label, o.Providers)
		if err != nil {
			return nil, err
		}
		m, err := o.Providers[spec.provider](spec.ModelSettings)
		if err == nil {
			made.Store(label, m)
		}
		return m, err
	}
	hook := func(ctx context.Context, call agent.ModelCall, next agent.ModelFunc) (_ model.Message, err error) {
		label, name := call.Task.Settings().Labels[ModelLabel], call.Model.Info().String()
		if label != "" && label != name && name == main.Info().String() {
			call.Model, err = modelOf(label)
		}
		if err != nil {
			return model.Message{}, err
		}
		return next(ctx, call)
	}
	return agent.Middleware{Name: "run_model", Inherit: true, Model: hook}
}
