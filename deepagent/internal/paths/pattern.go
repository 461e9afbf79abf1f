package paths

import (
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A Pattern is a glob in which brackets and braces also stand for themselves.
// People and models write real names such as /app/[shop] into patterns, and
// mean the folder of that name.
type Pattern struct{ glob string }

// ValidPattern reports whether the brackets and braces of glob are well formed.
func ValidPattern(glob string) bool { return doublestar.ValidatePattern(glob) }

// Compile returns the pattern for glob. If that is not valid, its brackets and
// braces stand only for themselves.
func Compile(glob string) Pattern {
	if !ValidPattern(glob) {
		return Pattern{literally.Replace(glob)}
	}
	return Pattern{addLiterals(glob)}
}

// literally escapes all but the wildcards, which match themselves anyway.
var literally = strings.NewReplacer(`\`, `\\`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`, `,`, `\,`)

// special matches the characters that mean something in a glob.
var special = regexp.MustCompile(`[\\*?\[\]{}]`)

// Escape returns the glob that matches a name alone.
func Escape(name string) string { return special.ReplaceAllString(name, `\$0`) }

// classStart matches a class whose first member is "]". Inside braces, the
// matcher would take that for the end of the class unless it is escaped.
var classStart = regexp.MustCompile(`^(\[[!^]?)\]`)

// addLiterals turns each class, list and needless escape of a valid glob into a
// choice between its meaning and its own text.
func addLiterals(glob string) string {
	var b strings.Builder
	for glob != "" {
		token := glob[:tokenLength(glob)]
		glob = glob[len(token):]

		var meaning string
		switch {
		case token[0] == '[':
			meaning = classStart.ReplaceAllString(token, `$1\]`)
		case token[0] == '{':
			meaning = addLiterals(token[1 : len(token)-1])
		case token[0] == '\\' && !strings.ContainsAny(token[1:], `*?[]{},/`):
			// Only the backslash is in question, and what follows it stays outside.
			b.WriteString(`{,\\}` + literally.Replace(token[1:]))
			continue
		default:
			b.WriteString(token)
			continue
		}
		b.WriteString("{" + meaning + "," + literally.Replace(token) + "}")
	}
	return b.String()
}

// tokenLength returns the length of the escape, class, list or plain byte that
// a valid glob starts with.
func tokenLength(glob string) int {
	n := 1
	switch glob[0] {
	case '\\':
		return 2
	case '[':
		n = max(n, len(classStart.FindString(glob)))
		for glob[n] != ']' {
			if glob[n] == '\\' {
				n++
			}
			n++
		}
		return n + 1
	case '{':
		for glob[n] != '}' {
			n += tokenLength(glob[n:])
		}
		return n + 1
	}
	return n
}

// Matches reports whether the pattern matches all of name.
func (p Pattern) Matches(name string) bool { return doublestar.MatchUnvalidated(p.glob, name) }

// Covers reports whether the pattern is sure to match dir and all inside it.
func (p Pattern) Covers(dir string) bool {
	return strings.HasSuffix(p.glob, "/**") && p.Matches(dir)
}

// Reaches reports whether the pattern might match dir or something inside it.
func (p Pattern) Reaches(dir string) bool {
	parts := strings.Split(p.glob, "/")
	for i, name := range strings.Split(strings.TrimSuffix(dir, "/"), "/") {
		if i == len(parts) {
			return false
		}
		// A part is not valid by itself if the split fell inside braces.
		if strings.Contains(parts[i], "**") || !ValidPattern(parts[i]) {
			return true
		}
		if !doublestar.MatchUnvalidated(parts[i], name) {
			return false
		}
	}
	return true
}
