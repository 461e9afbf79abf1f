// Package frontmatter reads the YAML at the top of a Markdown file, as people write it for
// skills and subagents.
package frontmatter

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

const maxHeader = 32 << 10

var (
	fence    = regexp.MustCompile(`(?m)^---[ \t]*$`)
	toolName = regexp.MustCompile(`(?:\([^)]*\)|[^\s,])+`)
	topKey   = regexp.MustCompile(`^[\w-]+:(?:[ \t]|\n)`)
	speaker  = regexp.MustCompile(`^(?i:context|user|assistant):`)
	dialogue = regexp.MustCompile(`\n(?i:context|user|assistant):`)
	alias    = regexp.MustCompile(`\*[\w-]+`)

	// hashInProse matches an unquoted description such as "Close issue #12",
	// which YAML would cut short at a comment.
	hashInProse = regexp.MustCompile(`^description:\s+[^\s"'|>&*#].*[ \t]#[^\s#]`)
)

// ErrMissing means that a file does not start with front matter.
var ErrMissing = errors.New("there is no front matter: start the file with a name and a description, between two lines of ---")

// Split returns what is between the fences, at the same line numbers, and what follows
// them. The text must have LF line ends.
func Split(text string) (front, body string, err error) {
	fences := fence.FindAllStringIndex(text, 2)
	switch {
	case len(fences) == 0 || strings.TrimSpace(text[:fences[0][0]]) != "":
		return "", "", ErrMissing
	case len(fences) == 1:
		return "", "", errors.New("the front matter has no end: close it with a line of ---")
	case fences[1][0] > maxHeader:
		return "", "", fmt.Errorf("the front matter is over %d KiB", maxHeader>>10)
	}
	front = strings.Repeat("\n", strings.Count(text[:fences[0][0]], "\n")) + text[fences[0][1]:fences[1][0]]
	// Text from a web page has no-break spaces, which YAML does not take for spaces.
	return strings.ReplaceAll(front, "\u00a0", " "), text[fences[1][1]:], nil
}

// Decode reads front matter into what header points to.
func Decode[T any](front string, header *T) error {
	err := yaml.Unmarshal([]byte(quoteProse(front)), header)
	if err != nil {
		return explain(err)
	}
	return nil
}

// ToolNames splits a list such as "Read, Bash(git add:*)" at its commas and spaces.
func ToolNames(list string) []string { return toolName.FindAllString(OneLine(list, maxHeader), -1) }

// quoteProse quotes each top-level value that is prose rather than YAML, such as
// "description: Use when: asked" or "argument-hint: [file] [format]". Other
// agents accept these, so many published skills have them.
func quoteProse(front string) string {
	var entries []string
	for line := range strings.Lines(front) {
		if len(entries) == 0 || startsEntry(line, entries[len(entries)-1]) {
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
			entries[i] = strings.TrimSpace(key) + " " + strconv.Quote(OneLine(value, maxHeader)) + lineEnds
		}
	}
	return strings.Join(entries, "")
}

// startsEntry reports whether a line ends the entry before it. The dialogue of an example
// in a description does not, though it is often written without an indent.
func startsEntry(line, before string) bool {
	if speaker.MatchString(line) && strings.Count(before, "<example") > strings.Count(before, "</example") {
		return false
	}
	return topKey.MatchString(line) || line[0] == '#'
}

// isProse reports whether the value of a top-level entry is meant as it stands.
func isProse(front, entry, value string) bool {
	value = strings.TrimSpace(value)
	if value == "" {
		return false
	}
	if hashInProse.MatchString(entry) || dialogue.MatchString(entry) && !strings.ContainsAny(value[:1], `"'`) {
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

// OneLine collapses white space and control characters, and cuts text to limit characters.
func OneLine(text string, limit int) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	runes := []rune(text)
	if len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}
