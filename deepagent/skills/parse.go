package skills

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/internal/frontmatter"
)

const (
	maxFile = 1 << 20

	// These are in characters, and longer texts are cut.
	maxName        = 128
	maxDescription = 1024
	maxDetail      = 500
)

// A header is the keys that we use. Any other is ignored.
type header struct {
	Name        string `yaml:"name"`
	Description string `yaml:"description"`

	// Published skills give these as text, lists, mappings and booleans.
	Compatibility any `yaml:"compatibility"`
	AllowedTools  any `yaml:"allowed-tools"`
	Manual        any `yaml:"disable-model-invocation"`
}

// parse returns the skill that a file with the given path and text describes.
func parse(file, text string) (Skill, error) {
	front, _, err := frontmatter.Split(text)
	if err != nil {
		return Skill{}, err
	}
	var h header
	if err := frontmatter.Decode(front, &h); err != nil {
		return Skill{}, err
	}
	s := Skill{
		Name:          cmp.Or(frontmatter.OneLine(h.Name, maxName), frontmatter.OneLine(path.Base(path.Dir(file)), maxName)),
		Description:   frontmatter.OneLine(h.Description, maxDescription),
		Path:          file,
		Compatibility: frontmatter.OneLine(strings.Join(texts(h.Compatibility), ", "), maxDetail),
	}
	switch strings.ToLower(fmt.Sprint(h.Manual)) {
	case "true", "yes", "on":
		s.Manual = true
	}
	for _, list := range texts(h.AllowedTools) {
		s.AllowedTools = append(s.AllowedTools, frontmatter.ToolNames(list)...)
	}
	if s.Description == "" {
		return Skill{}, errors.New("there is no description: add one to the front matter, since the model chooses a skill by it")
	}
	return s, nil
}

// texts returns a string, or the strings in a list.
func texts(v any) (all []string) {
	list, ok := v.([]any)
	if !ok {
		list = []any{v}
	}
	for _, item := range list {
		if s, ok := item.(string); ok {
			all = append(all, s)
		}
	}
	return all
}
