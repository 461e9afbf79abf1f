// Package duration reads and writes lengths of time as Go does, with the unit
// d too, which is 24 hours.
package duration

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

const day = 24 * time.Hour

// form has a number of days, and then what Go can parse. Either may be empty.
var form = regexp.MustCompile(`^(?:([0-9.]+)d)?([0-9.].*)?$`)

// Parse reads a length above zero, such as 90m, 2d or 1d12h. It reports whether text is one.
func Parse(text string) (time.Duration, bool) {
	parts := form.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	var perHour, rest time.Duration // PerHour is a 24th of the days.
	var badDays, badRest error
	if parts[1] != "" {
		perHour, badDays = time.ParseDuration(parts[1] + "h")
	}
	if parts[2] != "" {
		rest, badRest = time.ParseDuration(parts[2])
	}
	if badDays != nil || badRest != nil || perHour > (math.MaxInt64-rest)/24 {
		return 0, false
	}
	d := 24*perHour + rest
	return d, d > 0
}

// Format writes a length as Parse reads it, without the units that it has none of.
// Zero is thus "".
func Format(d time.Duration) string {
	var b strings.Builder
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d >= unit.length {
			fmt.Fprintf(&b, "%d%s", d/unit.length, unit.name)
			d %= unit.length
		}
	}
	if d > 0 {
		b.WriteString(d.String())
	}
	return b.String()
}
