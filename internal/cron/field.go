package cron

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A set has a bit for each value of a field.
type set uint64

const everyHour set = 1<<24 - 1

func (s set) has(value int) bool {
	return s&(1<<value) != 0
}

// A field describes one of the five parts of a spec.
type field struct {
	name        string
	first, last int
	names       []string // names stand for the values from first on.

	// wraps is set if the number after last also means first, as 7 means Sunday.
	wraps bool
}

var fields = []field{
	{name: "minute", first: 0, last: 59},
	{name: "hour", first: 0, last: 23},
	{name: "day of month", first: 1, last: 31},
	{name: "month", first: 1, last: 12, names: strings.Fields("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")},
	{name: "day of week", first: 0, last: 6, names: strings.Fields("SUN MON TUE WED THU FRI SAT"), wraps: true},
}

// size returns the number of different values that the field has.
func (f field) size() int {
	return f.last - f.first + 1
}

// parse returns the values in a list, each of whose items is a range with an optional step.
func (f field) parse(list string) (set, error) {
	var values set
	for item := range strings.SplitSeq(list, ",") {
		rangeText, stepText, hasStep := strings.Cut(item, "/")
		low, high, err := f.parseRange(rangeText, hasStep)
		if err != nil {
			return 0, err
		}
		step := 1
		if hasStep {
			step, err = f.parseStep(stepText)
		}
		if err != nil {
			return 0, err
		}
		for value := low; value <= high; value += step {
			values |= 1 << value
		}
	}
	if f.wraps && values.has(f.last+1) {
		values |= 1 << f.first
	}
	return values, nil
}

// parseRange returns the bounds of *, a range or a value. Before a step, a value
// runs to the end of the field.
func (f field) parseRange(text string, hasStep bool) (low, high int, err error) {
	if text == "*" {
		return f.first, f.last, nil
	}
	lowText, highText, isRange := strings.Cut(text, "-")
	low, err = f.parseValue(lowText)
	switch {
	case err != nil:
		return 0, 0, err
	case !isRange && hasStep:
		return low, max(low, f.last), nil
	case !isRange:
		return low, low, nil
	}
	high, err = f.parseValue(highText)
	if err != nil {
		return 0, 0, err
	}
	if f.wraps && high == f.first && low > high {
		high = f.last + 1
	}
	if f.wraps && low == f.last+1 && low > high {
		low = f.first
	}
	if low > high {
		return 0, 0, fmt.Errorf("the range %q runs backwards: to wrap around, write %d-%d,%d-%d", text, low, f.last, f.first, high)
	}
	return low, high, nil
}

func (f field) parseValue(text string) (int, error) {
	index := slices.Index(f.names, strings.ToUpper(text))
	if index >= 0 {
		return f.first + index, nil
	}
	highest := f.last
	if f.wraps {
		highest++
	}
	value, ok := parseNumber(text, f.first, highest)
	if ok {
		return value, nil
	}
	allowed := fmt.Sprintf("a number from %d to %d", f.first, highest)
	if f.names != nil {
		allowed += fmt.Sprintf(", a name from %s to %s", f.names[0], f.names[len(f.names)-1])
	}
	return 0, fmt.Errorf("%q is not a value: use %s, or * for any", text, allowed)
}

func (f field) parseStep(text string) (int, error) {
	step, ok := parseNumber(text, 1, f.size())
	if !ok {
		return 0, fmt.Errorf("%q is not a step: use a number from 1 to %d, since a step counts only within its field", text, f.size())
	}
	return step, nil
}

// parseNumber returns the number that text spells, and whether that is within the bounds.
func parseNumber(text string, low, high int) (int, bool) {
	number, err := strconv.ParseUint(text, 10, 8)
	return int(number), err == nil && low <= int(number) && int(number) <= high
}
