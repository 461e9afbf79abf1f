package cron

import (
	"testing"
	"time"
)

const (
	newYork  = "America/New_York"
	saoPaulo = "America/Sao_Paulo"
	lordHowe = "Australia/Lord_Howe"
	apia     = "Pacific/Apia"

	layout = "2006-01-02 15:04 -0700"
)

func mustTime(t testing.TB, text string) time.Time {
	t.Helper()
	at, err := time.Parse(layout, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestFirings(t *testing.T) {
	for _, c := range []struct {
		name, spec, zone string
		firings          []string
	}{
		{"a skipped time", "30 2 * * *", newYork, []string{"2027-03-13 02:30 -0500", "2027-03-14 03:00 -0400", "2027-03-15 02:30 -0400"}},
		{"before a skipped hour", "30 1 * * *", newYork, []string{"2027-03-13 01:30 -0500", "2027-03-14 01:30 -0500", "2027-03-15 01:30 -0400"}},
		{"a repeated time", "30 1 * * *", newYork, []string{"2027-11-06 01:30 -0400", "2027-11-07 01:30 -0400", "2027-11-08 01:30 -0500"}},
		{"after a repeated hour", "30 2 * * *", newYork, []string{"2027-11-06 02:30 -0400", "2027-11-07 02:30 -0500", "2027-11-08 02:30 -0500"}},
		{"a skipped time and the next", "0 2,3 * * *", newYork, []string{"2027-03-13 03:00 -0500", "2027-03-14 03:00 -0400", "2027-03-15 02:00 -0400"}},
		{"quarters of a repeated hour", "*/15 0-5 * * *", newYork, []string{"2027-11-07 01:45 -0400", "2027-11-07 01:00 -0500"}},
		{"only ever skipped", "* 2 8-14 3 */7", newYork, []string{"2027-03-14 03:00 -0400", "2028-03-12 03:00 -0400"}},
		{"a day with no midnight", "0 1 4 11 *", saoPaulo, []string{"2017-11-04 01:00 -0200", "2018-11-04 01:00 -0200"}},
		{"a skipped midnight", "@daily", saoPaulo, []string{"2018-11-03 00:00 -0300", "2018-11-04 01:00 -0200", "2018-11-05 00:00 -0200"}},
		{"a repeated end of day", "30 23 * * *", saoPaulo, []string{"2019-02-16 23:30 -0200", "2019-02-17 23:30 -0300"}},
		{"a skipped half hour", "15 2 * * *", lordHowe, []string{"2027-10-02 02:15 +1030", "2027-10-03 02:30 +1100", "2027-10-04 02:15 +1100"}},
		{"a repeated half hour", "45 1 * * *", lordHowe, []string{"2027-04-03 01:45 +1100", "2027-04-04 01:45 +1100", "2027-04-05 01:45 +1030"}},
		{"a skipped day", "0 9 * * *", apia, []string{"2011-12-29 09:00 -1000", "2011-12-31 00:00 +1400", "2011-12-31 09:00 +1400"}},
		{"a skipped date", "0 9 30 12 *", apia, []string{"2010-12-30 09:00 -1000", "2011-12-31 00:00 +1400", "2012-12-30 09:00 +1400"}},
		{"the end of a leap year", "0 12 * * *", newYork, []string{"2040-12-30 12:00 -0500", "2040-12-31 12:00 -0500", "2041-01-01 12:00 -0500"}},
		{"leap days", "0 0 29 2 *", newYork, []string{"2096-02-29 00:00 -0500", "2104-02-29 00:00 -0500"}},
		{"leap Sundays", "0 0 29 2 */7", "", []string{"2088-02-29 00:00 +0000", "2128-02-29 00:00 +0000"}},
		{"either day field", "0 0 13 * FRI", "", []string{"2027-01-08 00:00 +0000", "2027-01-13 00:00 +0000", "2027-01-15 00:00 +0000"}},
		{"both day fields", "0 0 */2 * FRI", "", []string{"2027-01-01 00:00 +0000", "2027-01-15 00:00 +0000"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := mustParse(t, c.spec, c.zone)
			for i, want := range c.firings[1:] {
				previous := mustTime(t, c.firings[i])
				next := s.Next(previous)
				if next.Format(layout) != want {
					t.Errorf("Next(%v) = %v, want %s", previous, next, want)
				}
				latest := s.Latest(time.Time{}, next.Add(-time.Nanosecond))
				if !latest.Equal(previous) {
					t.Errorf("the latest before %v is %v, want %v", next, latest, previous)
				}
			}
		})
	}
}

func TestFrequentJobsKeepTheirRhythmAllYear(t *testing.T) {
	for _, c := range []struct {
		spec, zone string
		every      time.Duration
	}{
		{"@hourly", newYork, time.Hour},
		{"30 0-23 * * *", newYork, time.Hour},
		{"*/15 * * * *", newYork, 15 * time.Minute},
		{"30 * * * *", saoPaulo, time.Hour},
		{"5/15 * * * *", lordHowe, 15 * time.Minute},
		{"30 * * * *", apia, time.Hour},
	} {
		s := mustParse(t, c.spec, c.zone)
		at := s.Next(date(2011, time.February, 1))
		for at.Before(date(2012, time.February, 1)) {
			next := s.Next(at)
			if next.Sub(at) != c.every {
				t.Fatalf("%q in %s fires at %v and then at %v", c.spec, c.zone, at, next)
			}
			at = next
		}
	}
}

func TestLatestIncludesBothEnds(t *testing.T) {
	s := mustParse(t, "@daily", "")
	firing := date(2027, time.May, 1)
	before := firing.Add(-time.Nanosecond)
	after := firing.Add(time.Nanosecond)
	for _, c := range []struct{ from, to, want time.Time }{
		{firing, firing, firing},
		{before, firing, firing},
		{firing, after, firing},
		{before, before, time.Time{}},
		{after, after, time.Time{}},
		{after, before, time.Time{}},
	} {
		got := s.Latest(c.from, c.to)
		if !got.Equal(c.want) {
			t.Errorf("Latest(%v, %v) = %v, want %v", c.from, c.to, got, c.want)
		}
	}
}

// A walk through these four billion firings would not end within the test's timeout.
func TestLatestDoesNotVisitEachFiring(t *testing.T) {
	s := mustParse(t, "* * * * *", newYork)
	want := date(9999, time.July, 1)
	got := s.Latest(date(2027, time.January, 1), want.Add(59*time.Second))
	if !got.Equal(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func BenchmarkLatestAfterAYear(b *testing.B) {
	s := mustParse(b, "* * * * *", newYork)
	for b.Loop() {
		s.Latest(date(2027, time.January, 1), date(2028, time.January, 1))
	}
}
