package main

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// A document is a report as plain text. Only the program writes Markdown, so
// neither a model nor a cell of the table can add a link, an image or a tag.
type document struct {
	Title    string    `json:"title"`
	Sections []section `json:"sections" jsonschema:"minItems=1"`
}

type section struct {
	Heading string     `json:"heading"`
	Text    string     `json:"text"`
	Columns []string   `json:"columns,omitempty" jsonschema:"description=The headings of the section's table if it has one"`
	Rows    [][]string `json:"rows,omitempty"`
}

func (d document) markdown() string {
	blocks := []string{"# " + escape(d.Title)}
	for _, s := range d.Sections {
		blocks = append(blocks, "## "+escape(s.Heading))
		for line := range strings.Lines(s.Text) {
			if text := escape(line); text != "" {
				blocks = append(blocks, listMarker.ReplaceAllString(text, `$1\$2$3`))
			}
		}
		if len(s.Rows) > 0 {
			blocks = append(blocks, markdownTable(append([][]string{s.Columns}, s.Rows...)))
		}
	}
	return strings.Join(blocks, "\n\n") + "\n"
}

// markdownTable pads its cells, so that it also reads well in a terminal.
func markdownTable(rows [][]string) string {
	n := max(1, len(slices.MaxFunc(rows, func(a, b []string) int { return len(a) - len(b) })))
	lines := slices.Repeat([]string{"|"}, len(rows)+1)
	for col := range n {
		cells := make([]string, len(rows))
		wide := 3
		right := true
		for i, row := range rows {
			if col < len(row) {
				cells[i] = escape(row[col])
			}
			wide = max(wide, displayWidth(cells[i]))
			right = right && (i == 0 || figure.MatchString(cells[i]))
		}
		rule := strings.Repeat("-", wide)
		if right {
			rule = rule[1:] + ":"
		}
		for i, cell := range slices.Insert(cells, 1, rule) {
			pad := strings.Repeat(" ", wide-displayWidth(cell))
			if right {
				lines[i] += " " + pad + cell + " |"
			} else {
				lines[i] += " " + cell + pad + " |"
			}
		}
	}
	return strings.Join(lines, "\n")
}

var (
	figure     = regexp.MustCompile(`^-?[\d,.]*%?$`)
	listMarker = regexp.MustCompile(`^(?:(\d+)([.)])|([-+=]))`)
	autolink   = regexp.MustCompile(`(?i)://|www\.`)
)

// escape returns s as one line that Markdown shows as it is.
func escape(s string) string {
	var b strings.Builder
	runes := []rune(visible(strings.Join(strings.Fields(s), " ")))
	inWord := func(i int) bool {
		return i >= 0 && i < len(runes) && (unicode.IsLetter(runes[i]) || unicode.IsDigit(runes[i]))
	}
	for i, r := range runes {
		if strings.ContainsRune("\\`*[]<>|#&~$", r) || r == '_' && (!inWord(i-1) || !inWord(i+1)) {
			b.WriteByte('\\')
		}
		b.WriteRune(r)
	}
	return autolink.ReplaceAllStringFunc(b.String(), strings.NewReplacer(":", `\:`, ".", `\.`).Replace)
}

func displayWidth(s string) (n int) {
	for _, r := range s {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n += 2
		} else if !unicode.In(r, unicode.Mn, unicode.Cf) {
			n++
		}
	}
	return n
}
