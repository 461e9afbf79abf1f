package table

import (
	"regexp"
	"strings"
	"time"
)

var (
	dateName     = regexp.MustCompile(`\b(date|day|month|year)$`)
	dateOnlyName = regexp.MustCompile(`(?i)(^|[ _])date$`)
	year         = regexp.MustCompile(`^(1[5-9]|2[01])\d\d$`)
	dateShape    = regexp.MustCompile(`^(\d{4}[-/]\d\d|\pL{3,9}[- ]\d{4}|\w{1,9}[-/. ]\w{1,9},?[-/. ]\d{1,4})(?:[T ]\d\d?:\d\d.*)?$`)
	dashes       = strings.NewReplacer("/", "-", ".", "-", " ", "-", ",", "")
)

// readDate reads the day of a cell, as it is written, whatever time follows.
func readDate(cell string) reading {
	m := dateShape.FindStringSubmatch(cell)
	if m == nil {
		return unreadable
	}
	day := dashes.Replace(m[1])
	r := parseDate(day, "2006-1-2", "2006-01", "2-Jan-2006", "2-Jan-06", "2-January-2006", "Jan-2-2006", "January-2-2006", "Jan-2006", "January-2006")
	if r.fits() {
		return r
	}
	dmy := []string{"2-1-2006", "2-1-06"}
	mdy := []string{"1-2-2006", "1-2-06"}
	if strings.Contains(m[1], ".") { // With dots, 1.2.10 is more often a version than a date.
		dmy[1] = "02-01-06"
		mdy[1] = "01-02-06"
	}
	return reading{as: [2]float64{parseDate(day, dmy...).as[0], parseDate(day, mdy...).as[0]}}
}

// readDateOrDigits also reads 2025 and 20250131, for a column whose name says
// that it holds dates.
func readDateOrDigits(cell string) reading {
	if r := parseDate(cell, "2006", "20060102"); r.fits() && year.MatchString(cell[:4]) {
		return r
	}
	return readDate(cell)
}

func parseDate(s string, layouts ...string) reading {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, s); err == nil {
			return reading{as: [2]float64{float64(t.Unix()), float64(t.Unix())}}
		}
	}
	return unreadable
}

// Time returns a value of a Date column as a time.
func Time(v float64) time.Time { return time.Unix(int64(v), 0).UTC() }
