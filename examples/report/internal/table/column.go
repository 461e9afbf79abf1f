package table

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

// Kind says what a column holds.
type Kind string

// The kinds.
const (
	Text       Kind = "text"
	Number     Kind = "number"
	Date       Kind = "date"
	Identifier Kind = "identifier" // An identifier is never added up, even if it is all digits.
	Empty      Kind = "empty"
)

// A Column has one cell for each row.
type Column struct {
	Name    string
	Kind    Kind
	Unit    string // Unit is that of a Number, such as "€" or "%".
	Missing int
	Cells   []string

	// Values are the cells of a Number, or those of a Date in Unix seconds.
	// A missing one is NaN.
	Values []float64

	places int // places is how many decimal places to show.
}

// A reading is a cell's value under each of two conventions, or NaN where it
// does not fit: with a decimal point or comma, or with the day or month first.
type reading struct {
	as   [2]float64
	unit string
}

var unreadable = reading{as: [2]float64{math.NaN(), math.NaN()}}

func (r reading) fits() bool { return !math.IsNaN(r.as[0]) || !math.IsNaN(r.as[1]) }

var (
	identifier = regexp.MustCompile(`^(id|index|no|nr|number|#)$|\b(id|zip|postcode|phone|sku|isbn|code)$|\w (no|nr|number)$`)
	wordBreak  = regexp.MustCompile(`(\p{Ll})(\p{Lu})|[_\-.()]`)
)

// Words returns the column's name as lower-case words: "order id" for OrderID.
func (c *Column) Words() string {
	return strings.TrimSpace(strings.ToLower(wordBreak.ReplaceAllString(c.Name, "$1 $2")))
}

func zeroPadded(cell string) bool { return len(cell) > 1 && cell[0] == '0' && digits(cell) }

func missing(cell string) bool {
	return len(cell) <= len("null") && slices.ContainsFunc([]string{"", "-", "–", "—", "?", "na", "n/a", "nan", "null", "none"},
		func(s string) bool { return strings.EqualFold(s, cell) })
}

// classify gives each column its kind and values.
func (t *Table) classify(opts Options) error {
	var asText []*Column
	for _, name := range opts.Text {
		c := t.Column(name)
		if c == nil {
			return fmt.Errorf("-text names the column %q, and there is none", name)
		}
		asText = append(asText, c)
	}
	readings := map[*Column][]reading{}
	for _, c := range t.Columns {
		if !slices.Contains(asText, c) {
			readings[c] = c.guess()
		}
		for _, cell := range c.Cells {
			if cell == "" || readings[c] != nil && missing(cell) { // In a column of text, NA may be North America.
				c.Missing++
			}
		}
		if err := t.checkCells(c, readings[c]); err != nil {
			return err
		}
	}
	if err := t.chooseConvention(Number, readings, "-decimal", opts.Decimal, [2]string{"point", "comma"}); err != nil {
		return err
	}
	return t.chooseConvention(Date, readings, "-dates", opts.Dates, [2]string{"dmy", "mdy"})
}

// guess sets the kind that at least half of the cells have, and returns their
// readings if it is Number or Date.
func (c *Column) guess() []reading {
	present := len(c.Cells)
	for _, cell := range c.Cells {
		if missing(cell) {
			present--
		}
	}
	read := func(kind Kind, fn func(string) reading) []reading {
		all := make([]reading, len(c.Cells))
		unfit := 0
		known := map[string]reading{}
		for i, cell := range c.Cells {
			r, ok := known[cell] // Dates and labels recur, and are slow to read.
			if !ok {
				r = fn(cell)
				if len(known) < 10_000 {
					known[cell] = r
				}
			}
			all[i] = r
			if !r.fits() && !missing(cell) {
				unfit++
				if 2*unfit > present {
					return nil
				}
			}
		}
		c.Kind = kind
		return all
	}
	switch {
	case present == 0:
		c.Kind = Empty
		return nil
	case c.Kind == Identifier || identifier.MatchString(c.Words()) || slices.ContainsFunc(c.Cells, zeroPadded):
		c.Kind = Identifier
		return nil
	}
	dates := readDate
	if dateName.MatchString(c.Words()) {
		dates = readDateOrDigits
	}
	all := read(Date, dates)
	if all != nil {
		return all
	}
	return read(Number, readNumber)
}

// checkCells refuses a cell that would be left out of a total, or added to
// values of another unit.
func (t *Table) checkCells(c *Column, readings []reading) error {
	first := -1
	namedDate := dateOnlyName.MatchString(c.Name)
	for i, r := range readings {
		if missing(c.Cells[i]) {
			continue
		}
		if !r.fits() {
			return t.cellError(c, i, "is not a %s like the rest; correct it, empty it, or pass -text %q", c.Kind, c.Name)
		}
		if c.Kind == Number && namedDate && r.as[0] > 9999 {
			return t.cellError(c, i, "is a number and not a date; format the column like 2025-01-31, or pass -text %q", c.Name)
		}
		if r.unit == "" && (c.Unit == "" || isCurrency(c.Unit)) || r.unit == c.Unit {
			if first < 0 {
				first = i
			}
			continue
		}
		if c.Unit != "" || first >= 0 && !isCurrency(r.unit) {
			return t.cellError(c, i, "is not in the unit of %.40q on line %d; use one unit, or pass -text %q", c.Cells[first], t.Lines[first], c.Name)
		}
		c.Unit = r.unit
		first = i
	}
	return nil
}

// chooseConvention picks a convention for each column of a kind. A column's own cells
// decide, or else the other columns', or else the flag must.
func (t *Table) chooseConvention(kind Kind, readings map[*Column][]reading, flag, choice string, names [2]string) error {
	chosen := slices.Index(names[:], choice)
	if chosen < 0 && choice != "" {
		return fmt.Errorf("%s must be %s or %s, not %q", flag, names[0], names[1], choice)
	}
	// against returns a column's first cell that rules each convention out, or -1.
	against := func(c *Column) (first [2]int) {
		for way := range first {
			first[way] = slices.IndexFunc(readings[c], func(r reading) bool { return r.fits() && math.IsNaN(r.as[way]) })
		}
		return first
	}
	var ruledOut [2]bool
	for _, c := range t.Of(kind) {
		for way, i := range against(c) {
			ruledOut[way] = ruledOut[way] || i >= 0
		}
	}
	for _, c := range t.Of(kind) {
		way := 0
		not := against(c)
		differs := slices.IndexFunc(readings[c], func(r reading) bool { return r.fits() && r.as[0] != r.as[1] })
		switch {
		case not[0] >= 0 && not[1] >= 0:
			a := min(not[0], not[1])
			b := max(not[0], not[1])
			return t.cellError(c, b, "is not written like %.40q on line %d; write every %s the same way", c.Cells[a], t.Lines[a], kind)
		case not[0] >= 0:
			way = 1
		case not[1] >= 0 || differs < 0:
		case chosen >= 0:
			way = chosen
		case ruledOut[0] != ruledOut[1]:
			way = slices.Index(ruledOut[:], false)
		case kind == Number && t.separator == ',' && !ruledOut[0] && strings.Contains(c.Cells[differs], "."):
			// Those who write 1.234 for a thousand do not separate cells with commas.
		default:
			as := readings[c][differs].as
			return t.cellError(c, differs, "can be read in two ways; pass %s %s for %s, or %s %s for %s",
				flag, names[0], spell(kind, as[0]), flag, names[1], spell(kind, as[1]))
		}
		for _, r := range readings[c] {
			c.Values = append(c.Values, r.as[way])
		}
		if kind == Number {
			c.places = places(c.Values)
		}
	}
	return nil
}

func spell(kind Kind, v float64) string {
	if kind == Date {
		return Time(v).Format("2 January 2006")
	}
	return fmt.Sprint(v)
}

func (t *Table) cellError(c *Column, row int, format string, args ...any) error {
	return fmt.Errorf("line %d: %.40q in column %q %s", t.Lines[row], c.Cells[row], c.Name, fmt.Sprintf(format, args...))
}
