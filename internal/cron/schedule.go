// Package cron parses five-field cron schedules, and finds when they fire.
package cron

import "time"

// A Schedule is a set of times on the clocks of one zone. It is immutable.
//
// When the clocks change, a job for a time of day still fires once. If its time is
// skipped it fires at the change, and if its time is repeated it fires the first time.
// A job for every hour keeps its rhythm instead, and fires whenever the clocks show
// one of its times. One whose minutes start with * also goes on through a repeated hour.
type Schedule struct {
	minutes, hours, days, months, weekdays set

	zone *time.Location

	eitherDay bool // eitherDay is set if a day need only be in days or in weekdays.
	makesUp   bool // makesUp is set if a time that the clocks skip fires at the change.
	repeats   bool // repeats is set if a time that the clocks repeat fires again.
}

// maxChange is more than any zone has put its clocks back by.
const maxChange = 48 * time.Hour

// Next returns the first firing strictly after the given time, in the schedule's zone.
func (s *Schedule) Next(after time.Time) time.Time {
	// The walk starts early, to learn which times the clocks have already shown.
	p := periodFrom(after.Add(-maxChange), s.zone)
	reached := p.wall(p.start)
	for {
		opening := p.wall(p.start)
		if s.makesUp && p.start.After(after) && s.firstMatch(reached).Before(opening) {
			return p.start
		}
		from := later(opening, p.wall(after).Add(time.Nanosecond))
		if !s.repeats {
			from = later(from, reached)
		}
		firing := p.instant(s.firstMatch(from))
		if p.end.IsZero() || firing.Before(p.end) {
			return firing
		}
		reached = later(reached, p.wall(p.end))
		p = periodFrom(p.end, s.zone)
	}
}

// Latest returns the latest firing in [from, to], in the schedule's zone, or the
// zero time if there is none. It bisects, so the firings between cost nothing.
func (s *Schedule) Latest(from, to time.Time) time.Time {
	latest := s.Next(from.Add(-time.Nanosecond))
	if latest.After(to) {
		return time.Time{}
	}
	// Firings are on whole seconds, and none that is wanted comes after limit.
	limit := to.Unix()
	for latest.Unix() < limit {
		middle := latest.Unix() + (limit-latest.Unix())/2
		next := s.Next(time.Unix(middle, 0))
		if next.After(to) {
			limit = middle
		} else {
			latest = next
		}
	}
	return latest
}

// firstMatch returns the first wall time that the fields match, at or after from.
// Parse has made sure that there is one.
func (s *Schedule) firstMatch(from time.Time) time.Time {
	wall := from.Add(time.Minute - time.Nanosecond).Truncate(time.Minute)
	for {
		year, month, day := wall.Date()
		switch {
		case !s.months.has(int(month)):
			wall = date(year, month+1, 1)
		case !s.matchesDay(day, wall.Weekday()):
			wall = date(year, month, day+1)
		case !s.hours.has(wall.Hour()):
			wall = wall.Truncate(time.Hour).Add(time.Hour)
		case !s.minutes.has(wall.Minute()):
			wall = wall.Add(time.Minute)
		default:
			return wall
		}
	}
}

func (s *Schedule) matchesDay(day int, weekday time.Weekday) bool {
	if s.eitherDay {
		return s.days.has(day) || s.weekdays.has(int(weekday))
	}
	return s.days.has(day) && s.weekdays.has(int(weekday))
}

// date returns the wall time at which a day starts.
func date(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
