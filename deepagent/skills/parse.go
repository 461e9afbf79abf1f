package skills

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

const (
	maxFile   = 1 << 20
	maxHeader = 32 << 10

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
	front, err := frontMatter(text)
	if err != nil {
		return Skill{}, err
	}
	// Text from a web page has no-break spaces, which YAML does not take for spaces.
	front = strings.ReplaceAll(front, "\u00a0", " ")
	var h header
	if err := yaml.Unmarshal([]byte(quoteProse(front)), &h); err != nil {
		return Skill{}, explain(err)
	}
	s := Skill{
		Name:          cmp.Or(oneLine(h.Name, maxName), oneLine(path.Base(path.Dir(file)), maxName)),
		Description:   oneLine(h.Description, maxDescription),
		Path:          file,
		Compatibility: oneLine(strings.Join(texts(h.Compatibility), ", "), maxDetail),
	}
	switch strings.ToLower(fmt.Sprint(h.Manual)) {
	case "true", "yes", "on":
		s.Manual = true
	}
	for _, list := range texts(h.AllowedTools) {
		s.AllowedTools = append(s.AllowedTools, toolName.FindAllString(oneLine(list, maxHeader), -1)...)
	}
	if s.Description == "" {
		return Skill{}, errors.New("there is no description: add one to the front matter, since the model chooses a skill by it")
	}
	return s, nil
}

var (
	fence    = regexp.MustCompile(`(?m)^---[ \t]*$`)
	toolName = regexp.MustCompile(`(?:\([^)]*\)|[^\s,])+`) // It splits "Read, Bash(git add:*)" in two.
	topKey   = regexp.MustCompile(`^[\w-]+:(?:[ \t]|\n)`)
	alias    = regexp.MustCompile(`\*[\w-]+`)

	// hashInProse matches an unquoted description such as "Close issue #12",
	// which YAML would cut short at a comment.
	hashInProse = regexp.MustCompile(`^description:\s+[^\s"'|>&*#].*[ \t]#[^\s#]`)
)

// frontMatter returns what is between the fences, at the same line numbers.
func frontMatter(text string) (string, error) {
	fences := fence.FindAllStringIndex(text, 2)
	switch {
	case len(fences) == 0 || strings.TrimSpace(text[:fences[0][0]]) != "":
		return "", errors.New("there is no front matter: start the file with a name and a description, between two lines of ---")
	case len(fences) == 1:
		return "", errors.New("the front matter has no end: close it with a line of ---")
	case fences[1][0] > maxHeader:
		return "", fmt.Errorf("the front matter is over %d KiB", maxHeader>>10)
	}
	return strings.Repeat("\n", strings.Count(text[:fences[0][0]], "\n")) + text[fences[0][1]:fences[1][0]], nil
}

// quoteProse quotes each top-level value that is prose rather than YAML, such as
// "description: Use when: asked" or "argument-hint: [file] [format]". Other
// agents accept these, so many published skills have them.
func quoteProse(front string) string {
	var entries []string
	for line := range strings.Lines(front) {
		if len(entries) == 0 || topKey.MatchString(line) || line[0] == '#' {
			entries = append(entries, "")
		}
		entries[len(entries)-1] += line
	}
	for i, entry := range entries {
		key := topKey.FindString(entry)
		value := entry[len(key):]
		if key != "" && isProse(front, entry, value) {
			// The entry keeps its number of lines, so that errors keep theirs.
			lineEnds := strings.Repeat("\n", strings.Count(entry, "\n"))
			entries[i] = strings.TrimSpace(key) + " " + strconv.Quote(oneLine(value, maxHeader)) + lineEnds
		}
	}
	return strings.Join(entries, "")
}

// isProse reports whether the value of a top-level entry is meant as it stands.
func isProse(front, entry, value string) bool {
	value = strings.TrimSpace(value)
	if value == "" {
		return false
	}
	if hashInProse.MatchString(entry) {
		return true
	}
	// A bracket or quote that never closes is a mistake to report.
	i := strings.IndexByte(`[{"'`, value[0])
	if i >= 0 && strings.IndexByte(value[1:], `]}"'`[i]) < 0 {
		return false
	}
	// An entry that is parsed alone cannot see the anchors of the others.
	withoutAliases := alias.ReplaceAllStringFunc(entry, func(name string) string {
		if strings.Contains(front, "&"+name[1:]) {
			return "null"
		}
		return name
	})
	return yaml.Unmarshal([]byte(withoutAliases), new(yaml.Node)) != nil
}

// explain gives a YAML error its line, without the library's excerpt and Go types.
func explain(err error) error {
	located, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fmt.Errorf("the front matter is not valid YAML: %w", err)
	}
	line, cause := located.Mark.Line, located.Message
	if located.ContextMark.Line > 0 {
		line = located.ContextMark.Line // It is where an unclosed bracket or quote began.
	}
	if strings.HasSuffix(cause, "into string") {
		cause = "the name and the description must be text, so put this in quotes"
	}
	return fmt.Errorf("the front matter is not valid at line %d: %s", line, cause)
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

// oneLine collapses white space and control characters, and cuts text to limit characters.
func oneLine(text string, limit int) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	runes := []rune(text)
	if len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}
