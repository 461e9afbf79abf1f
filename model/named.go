package model

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

var providers = struct {
	sync.RWMutex
	open map[string]func(name string) (Model, error)
}{open: map[string]func(string) (Model, error){}}

// adapters maps the providers that ship with this module to their packages.
var adapters = map[string]string{
	"openai":       "openai",
	"ollama":       "openai",
	"anthropic":    "anthropic",
	"google_genai": "gemini",
}

// Register makes a provider's models available to [Named]. Adapters call it
// from init. It panics if the provider is already registered.
func Register(provider string, open func(name string) (Model, error)) {
	providers.Lock()
	defer providers.Unlock()
	if providers.open[provider] != nil {
		panic(fmt.Sprintf("model: provider %q is registered twice", provider))
	}
	providers.open[provider] = open
}

// Named returns the model called "provider:name". The name may hold colons
// and slashes of its own. The provider is looked up on first use; building an
// agent, or [Resolve], reports a mistake early.
func Named(name string) Model {
	return &named{name: name, open: sync.OnceValues(func() (Model, error) { return open(name) })}
}

// Resolve returns the model that a [Named] one stands for, or why there is
// none. It resolves each member of a [Fallback], and returns any other model
// as it is.
func Resolve(m Model) (Model, error) {
	switch m := m.(type) {
	case *named:
		return m.open()
	case *fallback:
		return m.resolve()
	}
	return m, nil
}

// open returns the model with a name of the form "provider:model".
func open(full string) (Model, error) {
	provider, name, _ := strings.Cut(full, ":")
	if provider == "" || name == "" {
		return nil, fmt.Errorf(`model name %q is not of the form "provider:model"`, full)
	}
	providers.RLock()
	fn, known := providers.open[provider], slices.Collect(maps.Keys(providers.open))
	providers.RUnlock()
	if fn != nil {
		return fn(name)
	}
	if pkg, ok := adapters[provider]; ok {
		return nil, fmt.Errorf(`model %q: provider %q is not registered: add import _ "github.com/deepgraph-go/deepgraph/model/%s"`, full, provider, pkg)
	}
	known = slices.AppendSeq(known, maps.Keys(adapters))
	slices.Sort(known)
	return nil, fmt.Errorf("model %q: unknown provider %q: import the package that registers it, or use one of %q", full, provider, slices.Compact(known))
}

// A named is a model that is opened once, when it is first used.
type named struct {
	name string
	open func() (Model, error)
}

func (n *named) Info() Info {
	m, err := n.open()
	if err == nil {
		return m.Info()
	}
	provider, name, _ := strings.Cut(n.name, ":")
	return Info{Provider: provider, Name: name}
}

func (n *named) Generate(ctx context.Context, req Request, emit func(Delta)) (Message, error) {
	m, err := n.open()
	if err != nil {
		return Message{}, err
	}
	return m.Generate(ctx, req, emit)
}
