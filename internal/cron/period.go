package cron

import "time"

// A period is a stretch of time in which a zone's clocks do not change. A wall
// time is what they show, held as a time in UTC so that arithmetic on it is plain.
type period struct {
	start  time.Time
	end    time.Time // end is zero if the clocks never change again.
	offset time.Duration
}

// periodFrom returns the period that begins at start.
func periodFrom(start time.Time, zone *time.Location) period {
	start = start.In(zone)
	_, offset := start.Zone()
	_, end := start.ZoneBounds()
	// Where a rule gives the changes, ZoneBounds ends a leap year one day early.
	if !end.IsZero() && !end.After(start) {
		end = end.Add(24 * time.Hour)
	}
	return period{start: start, end: end, offset: time.Duration(offset) * time.Second}
}

// wall returns what the period's clocks show at an instant.
func (p period) wall(instant time.Time) time.Time {
	return instant.UTC().Add(p.offset)
}

// instant is the inverse of wall.
func (p period) instant(wall time.Time) time.Time {
	return wall.Add(-p.offset).In(p.start.Location())
}
