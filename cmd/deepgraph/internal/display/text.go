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
)

// visible reports whether r leaves a mark of its own, or is a plain space.
func visible(r rune) bool {
	if !unicode.IsPrint(r) {
		return false
	}
	return r < utf8.RuneSelf || !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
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
		valid := r != utf8.RuneError || n > 1
		if valid && keep(r) {
			b.WriteString(s[:n])
		} else {
			b.WriteString(quoteASCII(s[:n]))
		}
		s = s[n:]
	}
	return b.String()
}

// quoteASCII returns the inside of a Go string literal for s.
func quoteASCII(s string) string {
	quoted := strconv.QuoteToASCII(s)
	return quoted[1 : len(quoted)-1]
}

// Line returns s on one line, with every character in it to be seen.
func Line(s string) string { return escape(s, visible) }

// Prose returns s for reading: lines and tabs stay, and controls are escaped.
func Prose(s string) string {
	s = strings.ReplaceAll(s, "\r\n", "\n")
	return escape(s, func(r rune) bool { return r == '\n' || r == '\t' || harmless(r) })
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

// shellWord quotes s for bash or PowerShell, using only visible characters.
func shellWord(s string, powerShell bool) string {
	safe := "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:"
	if powerShell {
		safe += `\`
	}
	switch {
	case s != "" && strings.Trim(s, safe) == "":
		return s
	case powerShell:
		// PowerShell ends a string at a typographic quote too.
		doubleQuotes := strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛")
		return "'" + doubleQuotes.Replace(Line(s)) + "'"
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
