package deepagent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

// A Profile adapts the harness to a model. Each agent gets the profile of its
// model's provider, then that of the model, then [Config.Profile]. A later
// one's text replaces an earlier one's, and their exclusions add up.
type Profile struct {
	// PromptSuffix follows the agent's own system prompt.
	PromptSuffix string

	// ToolDescriptions replaces descriptions, by tool name. In that of "task",
	// {available_agents} stands for the list of subagents.
	ToolDescriptions map[string]string

	// ExcludedTools are neither offered to the model nor run if it names them.
	ExcludedTools []string

	// ExcludedMiddleware is removed by name.
	ExcludedMiddleware []string

	// Middleware goes last, except that one with the name of a default takes
	// its place. An agent's own of the same name wins.
	Middleware []agent.Middleware

	// GeneralPurpose gives way, text by text, to [Config.GeneralPurpose].
	GeneralPurpose GeneralPurpose
}

var profiles = struct {
	sync.RWMutex
	byKey map[string]Profile
}{byKey: map[string]Profile{}}

// RegisterProfile sets the profile of a "provider" or a "provider:model", for
// agents built afterwards. A model's name may hold slashes and colons.
// Registering a key again applies p on top of what it had.
func RegisterProfile(key string, p Profile) error {
	provider, name, hasName := strings.Cut(key, ":")
	if provider == "" || hasName && name == "" || strings.TrimSpace(provider) != provider || strings.TrimSpace(name) != name {
		return fmt.Errorf(`profile key %q is not of the form "provider" or "provider:model"`, key)
	}
	if err := p.check(); err != nil {
		return fmt.Errorf("profile %q: %w", key, err)
	}
	profiles.Lock()
	defer profiles.Unlock()
	profiles.byKey[key] = p.over(profiles.byKey[key])
	return nil
}

func (p Profile) check() error {
	var errs []error
	names := slices.Clone(p.ExcludedMiddleware)
	for _, m := range p.Middleware {
		if m.Name != "" {
			names = append(names, m.Name)
		}
	}
	for _, name := range names {
		switch name {
		case "":
			errs = append(errs, errors.New("ExcludedMiddleware has an empty name"))
		case subagentsName:
			errs = append(errs, fmt.Errorf("middleware %q cannot be excluded or replaced: to have no task tool, set GeneralPurpose.Disabled and declare no subagents", name))
		case files.PermissionsName:
			errs = append(errs, fmt.Errorf("middleware %q cannot be excluded or replaced: change the agent's Permissions", name))
		}
	}
	return errors.Join(errs...)
}

// over returns p applied on top of under. It shares no slice or map with either.
func (p Profile) over(under Profile) Profile {
	descriptions := map[string]string{}
	maps.Copy(descriptions, under.ToolDescriptions)
	maps.Copy(descriptions, p.ToolDescriptions)
	return Profile{
		PromptSuffix:       cmp.Or(p.PromptSuffix, under.PromptSuffix),
		ToolDescriptions:   descriptions,
		ExcludedTools:      slices.Concat(under.ExcludedTools, p.ExcludedTools),
		ExcludedMiddleware: slices.Concat(under.ExcludedMiddleware, p.ExcludedMiddleware),
		Middleware:         merge(slices.Clone(under.Middleware), p.Middleware),
		GeneralPurpose:     p.GeneralPurpose.over(under.GeneralPurpose),
	}
}

// adjust returns the tools that the profile does not exclude, with its descriptions.
func (p Profile) adjust(tools []tool.Tool) []tool.Tool {
	var adjusted []tool.Tool
	for _, t := range tools {
		if slices.Contains(p.ExcludedTools, t.Name) {
			continue
		}
		if text, ok := p.ToolDescriptions[t.Name]; ok && t.Name != TaskTool {
			t.Description = text
		}
		adjusted = append(adjusted, t)
	}
	return adjusted
}

// profileOf returns the profile of an agent that has the model m.
func (b *builder) profileOf(m model.Model) Profile {
	info := m.Info()
	profiles.RLock()
	defer profiles.RUnlock()
	return b.Profile.over(profiles.byKey[info.String()].over(profiles.byKey[info.Provider]))
}
