package table

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

const currency = `[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD`

var (
	isCurrency = regexp.MustCompile(`^(` + currency + `)$`).MatchString

	// number captures a sign, a currency, a sign, digits, an exponent, a sign and a unit.
	number = regexp.MustCompile(`^([-+]?)(?:(` + currency + `) ?)?([-+]?)([.,]?\d(?:[\d.,' ]*\d)?)([eE][-+]?\d+)?(-?)( ?(?:` + currency + `|%|°[CF]?)| [\pL/]{1,12})?$`)

	// grouped matches digits in groups, with a decimal point and with a decimal comma.
	grouped = [2]*regexp.Regexp{
		regexp.MustCompile(`^(\d*|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?$`),
		regexp.MustCompile(`^(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?$`),
	}
	ungroup = [2]*strings.Replacer{
		strings.NewReplacer(",", "", "'", "", " ", ""),
		strings.NewReplacer(".", "", "'", "", " ", "", ",", "."),
	}
	typography = strings.NewReplacer("−", "-", "–", "-", "’", "'")
)

// readNumber reads a cell such as 1,234.50, "1.234,50 €", ($12) or 12-.
func readNumber(cell string) reading {
	if r, ok := readPlain(cell); ok {
		return r
	}
	return readStyled(cell)
}

// readPlain reads the commonest numbers, such as -12 and 3.50, without the cost
// of a regular expression. It leaves 1.234, which may be a thousand.
func readPlain(cell string) (r reading, ok bool) {
	whole, fraction, point := strings.Cut(strings.TrimPrefix(cell, "-"), ".")
	if !digits(whole) || len(whole) > 18 || point && (!digits(fraction) || len(fraction) == 3) {
		return r, false
	}
	v, err := strconv.ParseFloat(cell, 64)
	if point {
		return reading{as: [2]float64{v, math.NaN()}}, err == nil
	}
	return reading{as: [2]float64{v, v}}, err == nil
}

func digits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

func readStyled(cell string) reading {
	if strings.ContainsAny(cell, "¹²³") { // Normalising would turn a footnote's mark into a digit.
		return unreadable
	}
	cell = typography.Replace(norm.NFKC.String(cell))
	if inner, ok := strings.CutPrefix(cell, "("); ok && strings.HasSuffix(inner, ")") {
		cell = "-" + strings.TrimSuffix(inner, ")")
	}
	m := number.FindStringSubmatch(cell)
	if m == nil {
		return unreadable
	}
	sign := m[1] + m[3] + m[6]
	figures := m[4]
	exponent := m[5]
	r := reading{as: unreadable.as, unit: strings.TrimSpace(m[2] + m[7])}
	for way := range r.as {
		if !grouped[way].MatchString(figures) || exponent != "" && way == 1 && strings.Contains(figures, ".") {
			continue
		}
		// The bound leaves room to add up any number of rows.
		v, err := strconv.ParseFloat(sign+ungroup[way].Replace(figures)+exponent, 64)
		if err == nil && math.Abs(v) < 1e300 {
			r.as[way] = v
		}
	}
	return r
}

// Sum adds the values that are not missing, carrying the rounding error along
// so that a million prices still add up to the cent.
func Sum(values []float64) float64 {
	var sum, lost float64
	for _, v := range values {
		if math.IsNaN(v) {
			continue
		}
		next := sum + v
		if math.Abs(sum) >= math.Abs(v) {
			lost += sum - next + v
		} else {
			lost += v - next + sum
		}
		sum = next
	}
	return sum + lost
}

// places returns the most decimal places of any value, short of the noise in
// one like 0.30000000000000004.
func places(values []float64) (n int) {
	for _, v := range values {
		v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 15, 64), 64)
		_, fraction, _ := strings.Cut(strconv.FormatFloat(v, 'f', -1, 64), ".")
		n = max(n, len(fraction))
	}
	return n
}

// Format writes a value or a total of the column, as 1,234.50.
func (c *Column) Format(v float64) string { return format(v, c.places) }

// FormatMean is like Format, with at least two decimal places.
func (c *Column) FormatMean(v float64) string { return format(v, max(c.places, 2)) }

// Count writes n as 1,234.
func Count(n int) string { return format(float64(n), 0) }

// format never shows more than the 15 digits that a float64 is sure of.
func format(v float64, places int) string {
	size := int(math.Floor(math.Log10(cmp.Or(math.Abs(v), 1)))) + 1
	switch {
	case math.IsNaN(v):
		return ""
	case size > 15 || size < -9 && size > -places:
		return strconv.FormatFloat(v, 'g', 6, 64)
	case places > 6:
		places = min(places, max(6, 6-size))
	}
	whole, fraction, _ := strings.Cut(strconv.FormatFloat(math.Abs(v), 'f', min(places, 15-size), 64), ".")
	for i := len(whole) - 3; i > 0; i -= 3 {
		whole = whole[:i] + "," + whole[i:]
	}
	s := strings.TrimSuffix(whole+"."+fraction, ".")
	if v < 0 && strings.Trim(s, "0.") != "" {
		return "-" + s
	}
	return s
}
