// Package display shows runs and approvals to a person.
//
// What it shows comes from models, tools and files, and the person decides by
// it. So such text is escaped, and is always indented, even where it wraps:
// only the program itself can move the cursor or start a line.
package display

import (
	"bytes"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// visible reports whether r leaves a mark of its own, or is a plain space.
func visible(r rune) bool {
	return r < utf8.RuneSelf && unicode.IsPrint(r) ||
		unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// harmless reports whether r cannot move the cursor or reorder a line. Unlike
// visible, it allows the joiners and spaces that some scripts and emoji need.
func harmless(r rune) bool {
	return !unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// escape writes as Go would each rune that keep refuses, and each invalid byte.
func escape(s string, keep func(rune) bool) string {
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if keep(r) && (r != utf8.RuneError || n > 1) {
			b.WriteString(s[:n])
		} else {
			quoted := strconv.QuoteToASCII(s[:n])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[n:]
	}
	return b.String()
}

// Line returns s on one line, with every character in it to be seen.
func Line(s string) string { return escape(s, visible) }

// Prose returns s for reading: lines and tabs stay, and controls are escaped.
func Prose(s string) string {
	return escape(strings.ReplaceAll(s, "\r\n", "\n"), func(r rune) bool { return r == '\n' || r == '\t' || harmless(r) })
}

// JSON returns the same value as the compact JSON in data, in a form that is
// safe to print.
func JSON(data []byte) []byte {
	var b bytes.Buffer
	for _, r := range string(data) {
		if visible(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.Bytes()
}

// Command returns a line that a shell reads as args.
func Command(args ...string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = shellWord(arg, runtime.GOOS == "windows")
	}
	return strings.Join(quoted, " ")
}

func shellWord(s string, powerShell bool) string {
	plain := "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:"
	if powerShell {
		plain += `\`
	}
	switch {
	case s != "" && strings.Trim(s, plain) == "":
		return s
	case powerShell:
		return "'" + strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛").Replace(Line(s)) + "'"
	case Line(s) == s:
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	var b strings.Builder
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '\'' || c == '\\' {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return "$'" + b.String() + "'"
}

func runeColumns(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case r < utf8.RuneSelf:
		return 1
	case r == '\ufe0f': // widens what it follows
		return 1
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}

func columns(s string) (n int) {
	for _, r := range s {
		n += runeColumns(r)
	}
	return n
}

// fit returns how many bytes of s fit in n columns. At least one rune does.
func fit(s string, n int) int {
	for i, r := range s {
		if n -= runeColumns(r); n < 0 && i > 0 {
			return i
		}
	}
	return len(s)
}

// Clip shortens an escaped line to n columns.
func Clip(s string, n int) string {
	if fit(s, n) == len(s) {
		return s
	}
	return s[:fit(s, n-1)] + "…"
}

// wrap cuts an escaped line into rows of n columns, between words if asked to.
func wrap(s string, n int, words bool) (rows []string) {
	for {
		i := fit(s, n)
		if i == len(s) {
			return append(rows, s)
		}
		if space := strings.LastIndexByte(s[:i], ' '); words && space > 0 {
			i = space + 1
		}
		rows, s = append(rows, s[:i]), s[i:]
	}
}
