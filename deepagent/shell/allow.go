package shell

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// An allowList holds the commands that skip a gate.
type allowList []allowed

// An allowed command is its words, and whether more may follow them.
type allowed struct {
	words []string
	more  bool
}

func parseAllowList(commands []string) (allowList, error) {
	var list allowList
	var errs []error
	for _, command := range commands {
		literal, more := strings.CutSuffix(command, " *")
		words, ok := literalWords(literal)
		if !ok {
			errs = append(errs, fmt.Errorf("%.100q could never be allowed: write one command in plain words, with an optional * at its end", command))
		}
		list = append(list, allowed{words, more})
	}
	return list, errors.Join(errs...)
}

func (list allowList) matches(command string) bool {
	if len(list) == 0 {
		return false
	}
	words, ok := literalWords(command)
	return ok && slices.ContainsFunc(list, func(a allowed) bool {
		if a.more && len(words) > len(a.words) {
			return slices.Equal(words[:len(a.words)], a.words)
		}
		return slices.Equal(words, a.words)
	})
}

// literalWords returns the arguments that a shell would pass to the one program that command runs. It
// reports false if the shell would do anything else, or if shells might differ.
func literalWords(command string) ([]string, bool) {
	command = strings.Trim(command, " \t\n")
	if strings.ContainsFunc(command, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		return nil, false
	}
	parser := syntax.NewParser(syntax.Variant(syntax.LangPOSIX), syntax.KeepComments(true))
	file, err := parser.Parse(strings.NewReader(command), "")
	if err != nil || len(file.Stmts) != 1 || len(file.Last) > 0 {
		return nil, false
	}
	statement := file.Stmts[0]
	call, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok || statement.Negated || statement.Background || len(statement.Redirs)+len(statement.Comments)+len(call.Assigns) > 0 {
		return nil, false
	}
	var words []string
	for _, word := range call.Args {
		text, ok := literalText(word.Parts, unquotedSpecials)
		if !ok {
			return nil, false
		}
		words = append(words, text)
	}
	return words, true
}

// These are the characters that some shell expands, outside quotes and inside double quotes.
const (
	unquotedSpecials = "\\$`*?[]{}~"
	quotedSpecials   = "\\$`"
)

// literalText joins the parts of a word, and reports false if any of them is expanded.
func literalText(parts []syntax.WordPart, specials string) (string, bool) {
	var joined strings.Builder
	for _, part := range parts {
		var text string
		var ok bool
		switch part := part.(type) {
		case *syntax.Lit:
			text = part.Value
			ok = !strings.ContainsAny(text, specials)
		case *syntax.SglQuoted:
			text = part.Value
			ok = !part.Dollar
		case *syntax.DblQuoted:
			text, ok = literalText(part.Parts, quotedSpecials)
			ok = ok && !part.Dollar
		}
		if !ok {
			return "", false
		}
		joined.WriteString(text)
	}
	return joined.String(), true
}
