package cron

import (
	"fmt"
	"strings"
	"time"
)

// shorthands has the fields that each shorthand stands for.
var shorthands = map[string]string{
	"@hourly":  "0 * * * *",
	"@daily":   "0 0 * * *",
	"@weekly":  "0 0 * * 0",
	"@monthly": "0 0 1 * *",
	"@yearly":  "0 0 1 1 *",
}

// Parse returns the schedule that spec gives in a time zone. The spec is five
// fields (minute, hour, day of month, month, day of week), or one of @hourly,
// @daily, @weekly, @monthly and @yearly. The zone is an IANA name, or "" for UTC.
//
// If neither day field starts with *, a day need only match one of them.
// A schedule that can never fire is refused.
func Parse(spec, zone string) (*Schedule, error) {
	s, err := parseSpec(spec)
	if err != nil {
		return nil, fmt.Errorf("schedule %q: %w", spec, err)
	}
	s.zone, err = loadZone(zone)
	if err != nil {
		return nil, fmt.Errorf("schedule %q: %w", spec, err)
	}
	return s, nil
}

func parseSpec(spec string) (*Schedule, error) {
	texts, err := splitFields(spec)
	if err != nil {
		return nil, err
	}
	minute, day, month, weekday := texts[0], texts[2], texts[3], texts[4]

	sets := make([]set, len(fields))
	for i, f := range fields {
		sets[i], err = f.parse(texts[i])
		if err != nil {
			return nil, fmt.Errorf("%s %q: %w", f.name, texts[i], err)
		}
	}
	s := &Schedule{minutes: sets[0], hours: sets[1], days: sets[2], months: sets[3], weekdays: sets[4]}
	s.eitherDay = !strings.HasPrefix(day, "*") && !strings.HasPrefix(weekday, "*")
	s.makesUp = s.hours != everyHour
	s.repeats = s.hours == everyHour || strings.HasPrefix(minute, "*")
	if !s.eitherDay && !s.hasDate() {
		return nil, fmt.Errorf("day of month %q never comes in month %q: choose an earlier day or another month", day, month)
	}
	return s, nil
}

// splitFields returns the text of each of a spec's five fields.
func splitFields(spec string) ([]string, error) {
	spec = strings.TrimSpace(spec)
	if strings.HasPrefix(spec, "TZ=") || strings.HasPrefix(spec, "CRON_TZ=") {
		return nil, fmt.Errorf("it starts with a time zone: remove %q, and give the zone separately", strings.Fields(spec)[0])
	}
	if strings.HasPrefix(spec, "@") {
		expanded, found := shorthands[strings.ToLower(spec)]
		if !found {
			return nil, fmt.Errorf("%q is not a shorthand: use @hourly, @daily, @weekly, @monthly, @yearly or five fields", spec)
		}
		spec = expanded
	}
	texts := strings.Fields(spec)
	const want = "want 5 fields (minute, hour, day of month, month, day of week)"
	switch {
	case len(texts) > len(fields):
		return nil, fmt.Errorf("%s, not %d: leave out seconds and years", want, len(texts))
	case len(texts) < len(fields):
		return nil, fmt.Errorf(`%s, not %d: write * for any value, as in "0 9 * * *"`, want, len(texts))
	}
	return texts, nil
}

// hasDate reports whether one of the schedule's months has one of its days. Every
// date falls on every day of the week in some year, so that is enough for it to fire.
func (s *Schedule) hasDate() bool {
	const leapYear = 2000
	for day := date(leapYear, time.January, 1); day.Year() == leapYear; day = day.AddDate(0, 0, 1) {
		if s.months.has(int(day.Month())) && s.days.has(day.Day()) {
			return true
		}
	}
	return false
}

func loadZone(name string) (*time.Location, error) {
	const fix = `give an IANA name such as "America/New_York", or none for UTC`
	// Many systems list their own zone as "localtime".
	if strings.EqualFold(name, "Local") || strings.EqualFold(name, "localtime") {
		return nil, fmt.Errorf("time zone %q may differ from one worker to the next: %s", name, fix)
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("time zone %q is unknown: %s (on a system with no zone database, import time/tzdata)", name, fix)
	}
	return zone, nil
}
