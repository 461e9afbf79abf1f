package cron

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// A choice is a field's text and, worked out apart from the parser, its values.
type choice struct {
	text   string
	values map[int]bool
}

func (c choice) starred() bool {
	return c.text[0] == '*'
}

// choose returns a random field. Its ranges often start near the given value.
func choose(r *rand.Rand, first, last, near int) choice {
	c := choice{values: map[int]bool{}}
	add := func(low, high, step int) {
		for value := low; value <= high; value += step {
			c.values[value] = true
		}
	}
	switch r.IntN(5) {
	case 0, 1:
		c.text = "*"
		add(first, last, 1)
	case 2:
		step := 1 + r.IntN(last/2)
		c.text = fmt.Sprint("*/", step)
		add(first, last, step)
	default:
		var items []string
		for range 1 + r.IntN(2) {
			low := min(max(near-1+r.IntN(3), first), last)
			high := low + r.IntN(2)*r.IntN(last-low+1)
			step := 1 + r.IntN(3)
			items = append(items, fmt.Sprintf("%d-%d/%d", low, high, step))
			add(low, high, step)
		}
		c.text = strings.Join(items, ",")
	}
	return c
}

// An oracle finds firings by watching a clock, one minute at a time.
type oracle struct {
	minute, hour, day, month, weekday choice
}

func (o oracle) matches(wall time.Time) bool {
	byDate := o.day.values[wall.Day()]
	byWeekday := o.weekday.values[int(wall.Weekday())] || wall.Weekday() == time.Sunday && o.weekday.values[7]
	day := byDate || byWeekday
	if o.day.starred() || o.weekday.starred() {
		day = byDate && byWeekday
	}
	return day && o.minute.values[wall.Minute()] && o.hour.values[wall.Hour()] && o.month.values[int(wall.Month())]
}

func (o oracle) firings(from, to time.Time) []time.Time {
	var firings []time.Time
	hourly := len(o.hour.values) == 24
	unseen := shown(from)
	for at := from; !at.After(to); at = at.Add(time.Minute) {
		wall := shown(at)
		fires := (hourly || o.minute.starred()) && o.matches(wall)
		for ; !unseen.After(wall); unseen = unseen.Add(time.Minute) {
			fires = fires || !hourly && o.matches(unseen)
		}
		if fires {
			firings = append(firings, at)
		}
	}
	return firings
}

func shown(at time.Time) time.Time {
	return time.Date(at.Year(), at.Month(), at.Day(), at.Hour(), at.Minute(), 0, 0, time.UTC)
}

// occasions are moments at which a zone's clocks, or the calendar, do something odd.
var occasions = []struct{ zone, at string }{
	{"UTC", "2028-02-29 00:00 +0000"},
	{"Asia/Kathmandu", "2027-01-01 00:00 +0545"},
	{newYork, "2027-03-14 02:00 -0500"},
	{newYork, "2027-11-07 01:00 -0500"},
	{newYork, "2040-12-31 00:00 +0000"},
	{newYork, "2050-11-06 01:00 -0500"},
	{saoPaulo, "2018-11-04 00:00 -0300"},
	{saoPaulo, "2019-02-16 23:00 -0300"},
	{lordHowe, "2027-10-03 02:00 +1030"},
	{lordHowe, "2027-04-04 01:30 +1030"},
	{apia, "2011-12-30 00:00 -1000"},
	{"Pacific/Kwajalein", "1969-09-30 01:00 -1200"},
	{"America/St_Johns", "2006-10-28 23:01 -0330"},
	{"Antarctica/Troll", "2027-10-31 01:00 +0000"},
}

func TestSchedulesAgreeWithTheOracle(t *testing.T) {
	for seed := range 700 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			occasion := occasions[seed%len(occasions)]
			checkAround(t, rand.New(rand.NewPCG(uint64(seed), 0)), occasion.zone, mustTime(t, occasion.at))
		})
	}
}

// checkAround compares a random schedule with the oracle, for two days either side of a moment.
func checkAround(t *testing.T, r *rand.Rand, zone string, moment time.Time) {
	o := oracle{
		minute:  choose(r, 0, 59, r.IntN(60)),
		hour:    choose(r, 0, 23, moment.Hour()),
		day:     choose(r, 1, 31, min(moment.Day(), 28)),
		month:   choose(r, 1, 12, int(moment.Month())),
		weekday: choose(r, 0, 7, r.IntN(8)),
	}
	spec := strings.Join([]string{o.minute.text, o.hour.text, o.day.text, o.month.text, o.weekday.text}, " ")
	s := mustParse(t, spec, zone)
	start := moment.Add(-48 * time.Hour).In(s.zone)
	end := moment.Add(48 * time.Hour)
	want := o.firings(start, end)

	var got []time.Time
	for at := s.Next(start.Add(-time.Second)); !at.After(end); at = s.Next(at) {
		got = append(got, at)
	}
	if !slices.EqualFunc(got, want, time.Time.Equal) {
		t.Fatalf("%q in %s fires at\n%v, want\n%v", spec, zone, got, want)
	}

	for range 20 {
		from := moment.Add(time.Duration(r.Int64N(int64(6*time.Hour))) - 3*time.Hour)
		to := from.Add(time.Duration(r.Int64N(int64(24*time.Hour))) >> r.IntN(8))
		var latest time.Time
		for _, at := range want {
			if !at.Before(from) && !at.After(to) {
				latest = at
			}
		}
		if !s.Latest(from, to).Equal(latest) {
			t.Fatalf("%q in %s: Latest(%v, %v) = %v, want %v", spec, zone, from, to, s.Latest(from, to), latest)
		}
		next := slices.IndexFunc(want, from.Before)
		if next >= 0 && !s.Next(from).Equal(want[next]) {
			t.Fatalf("%q in %s: Next(%v) = %v, want %v", spec, zone, from, s.Next(from), want[next])
		}
	}
}
