package agentfile

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// reportSyntax reports the parser's error, with advice if the cause is a common
// one. It does not quote the line, which could hold a secret.
func reportSyntax(r *report, text string, err error) {
	located, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		r.addf(0, "this is not valid YAML: %v", err)
		return
	}
	line := located.Mark.Line
	if strings.Contains(located.Message, "expected ':'") || strings.Contains(located.Message, "end of stream") {
		// The parser has read on, looking for the end of what began earlier.
		line = located.ContextMark.Line
	}
	message := "this is not valid YAML: " + located.Message
	lines := strings.Split("\n"+text, "\n")
	if 0 < line && line < len(lines) {
		advice := adviceFor(lines[:line+1], located.Message)
		if advice != "" {
			message += "; " + advice
		}
	}
	r.addf(line, "%s", message)
}

var (
	slashComment = regexp.MustCompile(`^\s*/[/*] `)
	leadingAt    = regexp.MustCompile(`(^|[:,\[{-]) *@`)
	leadingStar  = regexp.MustCompile(`: +\*[ /]`)
	blockStart   = regexp.MustCompile(`: +[|>][+-]? *$`)
)

// adviceFor guesses why the parser refused the last of two or more lines, and
// says how to mend it, or returns "".
func adviceFor(lines []string, message string) string {
	previous, line := lines[len(lines)-2], lines[len(lines)-1]
	switch {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "indent with spaces"
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence"
	case slices.ContainsFunc(lines, slashComment.MatchString):
		return "a comment starts with #, not with a slash"
	case strings.Contains(previous+line, "\u00a0"):
		return "replace the no-break space on this line or the one before with a plain one"
	case strings.Contains(message, "unknown anchor") || leadingStar.MatchString(line):
		return "unless it is an alias, put text that starts with * in quotes"
	case strings.Contains(line, "${"):
		return `inside brackets or braces, write "${VAR}" in quotes`
	case strings.Contains(line, `"`) && strings.Contains(line, `\`):
		return "put text that has a backslash in single quotes"
	case strings.Count(line, ": ") > 1 && !strings.Contains(line, "{"):
		return "put text that has a colon in quotes"
	case leadingAt.MatchString(line):
		return `put text that starts with @ in quotes, as in "@writes"`
	case blockStart.MatchString(previous):
		return "indent the text under its key"
	}
	return ""
}
