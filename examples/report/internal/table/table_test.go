package table

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const clean = "date,region,revenue\n2025-01-06,Köln,1478.80\n2025-02-13,South,244.65\n2025-03-20,Köln,-39.10\n"

func edit(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }

func utf16(order unicode.Endianness, s string) string {
	s, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
	return s
}

func parse(t *testing.T, text string, opts Options) *Table {
	t.Helper()
	table, err := Parse([]byte(text), opts)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestSameTableHoweverItIsSaved(t *testing.T) {
	for name, text := range map[string]string{
		"clean":               clean,
		"BOM":                 "\ufeff" + clean,
		"UTF-16 with tabs":    utf16(unicode.LittleEndian, edit(",", "\t", "\n", "\r\n")),
		"UTF-16 big-endian":   utf16(unicode.BigEndian, clean),
		"old Mac line ends":   edit("\n", "\r"),
		"no final newline":    strings.TrimSpace(clean),
		"decomposed accent":   edit("20,Köln", "20,Ko\u0308ln"),
		"semicolons":          edit(",", ";"),
		"bars":                edit(",", "|"),
		"spaces":              edit(",", " , "),
		"trailing separator":  edit("\n", ",\n"),
		"same, not in header": edit("revenue\n", "revenue\n", "\n", ",\n"),
		"blank rows":          edit("80\n", "80\n\n  \n,,\n"),
		"title":               "Sales\n\n" + clean,
		"padded title":        "Sales,,\n,,\n" + clean,
		"sep line":            "sep=;\n" + edit(",", ";"),
		"totals":              clean + "Total,,1684.35\n",
		"thousands commas":    edit("1478.80", `"1,478.80"`),
		"decimal commas":      edit(",", ";", ".", ","),
		"thousands points":    edit("1478.80", "1.478,80", ",", ";", ".", ","),
		"thousands spaces":    edit("1478.80", "1\u202f478,80", ",", ";", ".", ","),
		"apostrophes":         edit("1478.80", "1’478.80"),
		"currency before":     edit("1478.80", `"$1,478.80"`, "244", "$ 244", "-39.10", "($39.10)"),
		"currency after":      edit(".80", ",80 €", ".65", ",65€", ".10", ",10 €", ",", ";"),
		"currency on some":    edit("244", "£244"),
		"units":               edit(".80", ".80 kg", ".65", ".65 kg", ".10", ".10 kg"),
		"minus sign":          edit("-39", "−39"),
		"trailing minus":      edit("-39.10", "39.10-"),
		"exponent":            edit("1478.80", "1.4788E+03"),
		"full-width digits":   edit("244", "２４４"),
		"day first":           edit("2025-01-06", "06/01/2025", "2025-02-13", "13.02.2025", "2025-03-20", "20/3/25"),
		"month first":         edit("2025-01-06", "1/6/2025", "2025-02-13", "2/13/2025 9:30 AM", "2025-03-20", "3/20/2025"),
		"month names":         edit("2025-01-06", "6 Jan 2025", "2025-02-13", `"February 13, 2025"`, "2025-03-20", "20-Mar-25"),
		"times and digits":    edit("2025-01-06", "2025-01-06T23:59:00-08:00", "2025-02-13", "20250213"),
	} {
		t.Run(name, func(t *testing.T) {
			table := parse(t, text, Options{})
			var got []string
			for _, c := range table.Columns {
				got = append(got, c.Name, string(c.Kind))
				for i, cell := range c.Cells {
					if c.Values != nil {
						cell = spell(c.Kind, c.Values[i])
					}
					got = append(got, cell)
				}
			}
			const want = "date|date|6 January 2025|13 February 2025|20 March 2025|region|text|Köln|South|Köln|revenue|number|1478.8|244.65|-39.1"
			if got := strings.Join(got, "|"); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
			leavesOut := slices.Contains([]string{"title", "padded title", "sep line", "totals"}, name)
			if leavesOut != (len(table.Notes) > 0) {
				t.Errorf("notes %q", table.Notes)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", "the file is empty"},
		{",,\n,,\n", "only empty cells"},
		{"a,b\n", "no rows below the header on line 1"},
		{"PK\x03\x04\x00\x00", "not a text file"},
		{edit("ö", "\xf6"), `line 2 is not UTF-8: "2025-01-06,K\xf6ln`},
		{strings.Repeat("a", MaxBytes+1), "over the limit of 8 MiB"},
		{strings.Repeat("a,", MaxColumns+1) + "\n", "over the limit of 200"},
		{edit("South", `"South`), "line 3 has a stray or unclosed quote"},
		{edit("1478", "1,478"), `line 2 ("2025-01-06,Köln,1,478.80") does not fit the 3 columns`},
		{"a,b,note\nx,1,234,\ny,5,\n", "line 2"},
		{edit(",-39.10", ""), "line 4"},
		{edit("244.65", "#DIV/0!"), `line 3: "#DIV/0!" in column "revenue" is not a number like the rest; correct it, empty it, or pass -text "revenue"`},
		{edit("244.65", "inf"), `line 3: "inf"`},
		{edit("244.65", "1e999"), `line 3: "1e999"`},
		{edit("244.65", "244¹"), `line 3: "244¹"`},
		{edit("244.65", "-244-"), `line 3: "-244-"`},
		{edit("244.65", `"244,65"`), `line 3: "244,65" in column "revenue" is not written like "1478.80" on line 2`},
		{edit("1478", "$1478", "244", "€244"), `line 3: "€244.65" in column "revenue" is not in the unit of "$1478.80"`},
		{edit("244.65", "2 million"), `line 3: "2 million"`},
		{edit("1478.80", "15%"), `line 3: "244.65"`},
		{edit("2025-02-13", "2025-02-30"), `line 3: "2025-02-30" in column "date" is not a date`},
		{"date,n\n45663,1\n45664,2\n", "format the column like 2025-01-31"},
		{"a;n\nx;1.234\ny;5\n", `line 2: "1.234" in column "n" can be read in two ways; pass -decimal point for 1.234, or -decimal comma for 1234`},
		{"a,n\nx,\"1,234\"\ny,5\n", "-decimal point for 1234, or -decimal comma for 1.234"},
		{"d,n\n01/02/2025,1\n", "-dates dmy for 1 February 2025, or -dates mdy for 2 January 2025"},
		{edit("date,region,revenue\n", ""), `line 1 has the value "2025-01-06" where a column's name should be`},
		{clean + "Total,,99\n", "line 5 is labelled \"Total\", but is not the sum"},
		{"a,n\nx,1\nSubtotal,1\ny,2\n", `line 3 is labelled "Subtotal"`},
		{"a,b,n\nx,p,1\nx Total,,1\ny,q,5\n", `line 3 is labelled "x Total"`},
		{"a;n\nx;1\ny;20\nz;4\nGesamt;25\n", `line 5 ("Gesamt;25") is the sum of the rows above`},
	} {
		if _, err := Parse([]byte(c.text), Options{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestWhatSettlesANumber(t *testing.T) {
	for _, c := range []struct {
		text string
		opts Options
		want float64
	}{
		{"a;n\nx;1.234\ny;5\n", Options{Decimal: "comma"}, 1239},
		{"a;n\nx;1.234\ny;5\n", Options{Decimal: "point"}, 6.234},
		{"p;n\n0,5;1.234\n2;5\n", Options{}, 1239},  // another column
		{"a,n\nx,1.234\ny,5\n", Options{}, 6.234},   // the separator
		{"a;n\nx;1,234\ny;0,5\n", Options{}, 1.734}, // its own column
		{"a;n\nx;1,23,456\ny;n/a\nz;\n", Options{}, 123456},
		{"film,n\nTotal Recall,2\nUp,3\n", Options{}, 5},
		{"n\n1\n2\n", Options{}, 3},
	} {
		if got := Sum(parse(t, c.text, c.opts).Column("n").Values); math.Abs(got-c.want) > 1e-12 {
			t.Errorf("%q sums to %v, want %v", c.text, got, c.want)
		}
	}
}

func TestKinds(t *testing.T) {
	table := parse(t, ",OrderID,branch,year,2024,version,ticket,area,blank,n,N\n"+
		"0,17,007,2020,5,1.2.10,12,NA,,1,2\n"+
		"1,18,120,2021,,1.3.11,A/5,EU,,n/a,4\n", Options{Text: []string{"Ticket"}})
	var got []string
	for _, c := range table.Columns {
		got = append(got, fmt.Sprintf("%s:%s:%d", c.Name, c.Kind, c.Missing))
	}
	want := []string{
		"column 1:identifier:0", "OrderID:identifier:0", "branch:identifier:0", "year:date:0", "2024:number:1",
		"version:text:0", "ticket:text:0", "area:text:0", "blank:empty:2", "n:number:1", "N (2):number:0",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestFigures(t *testing.T) {
	if got := format(Sum(slices.Repeat([]float64{99999.99}, 1e6)), 2); got != "99,999,990,000.00" {
		t.Errorf("a million prices add up to %s", got)
	}
	for v, want := range map[float64]string{
		-1234.5: "-1,234.5", 0.30000000000000004: "0.3", 1.5e-7: "0.00000015", 2e20: "2e+20", 1.0 / 3: "0.333333", 0: "0",
	} {
		if got := format(v, places([]float64{v})); got != want {
			t.Errorf("%v is written %s, want %s", v, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(clean + "Total,,1684.35\n")
	f.Add("Title\nyear;n\n2020;\"1.234,5 €\"\n")
	f.Fuzz(func(t *testing.T, text string) {
		table, err := Parse([]byte(text), Options{})
		if err != nil {
			return
		}
		for _, c := range append(table.Of(Number), table.Of(Date)...) {
			if present := slices.DeleteFunc(slices.Clone(c.Values), math.IsNaN); len(present) == 0 || len(present)+c.Missing != len(table.Lines) {
				t.Errorf("column %q has %d values and %d missing in %d rows", c.Name, len(present), c.Missing, len(table.Lines))
			}
		}
	})
}

func TestPlainNumbersReadAsAnyOther(t *testing.T) {
	for _, whole := range []string{"", "0", "7", "007", "12", "1234", "9007199254740993", strings.Repeat("9", 19), strings.Repeat("9", 400)} {
		for _, rest := range []string{"", ".", ".5", ".50", ".500", ".5000", ".5.5", ",5", "e3", ".5e3"} {
			for _, sign := range []string{"", "-", "+", "--"} {
				cell := sign + whole + rest
				if got, want := fmt.Sprint(readNumber(cell)), fmt.Sprint(readStyled(cell)); got != want {
					t.Errorf("%q is %s, want %s", cell, got, want)
				}
			}
		}
	}
}
