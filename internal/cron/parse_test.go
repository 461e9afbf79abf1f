package cron

import (
	"strings"
	"testing"
	_ "time/tzdata"
)

func mustParse(t testing.TB, spec, zone string) *Schedule {
	t.Helper()
	s, err := Parse(spec, zone)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestSpellingsOfOneScheduleFireTogether(t *testing.T) {
	for spec, plain := range map[string]string{
		"@hourly":                  "0 * * * *",
		" @DAILY ":                 "0 0 * * *",
		"@weekly":                  "0 0 * * 0",
		"@monthly":                 "0 0 1 * *",
		"@yearly":                  "0 0 1 1 *",
		"*/20\t09  * * *":          "0,20,40 9 * * *",
		"5/25 1-7/3,23 * * *":      "5,30,55 1,4,7,23 * * *",
		"*/60 */24 */10 */5 *":     "0 0 1,11,21,31 1,6,11 *",
		"0 0 * jan-Mar,DEC MON/2":  "0 0 * 1,2,3,12 1,3,5",
		"0 0 * * 7":                "0 0 * * 0",
		"0 0 * * 5-7":              "0 0 * * 0,5,6",
		"0 0 * * FRI-SUN":          "0 0 * * 0,5,6",
		"0 0 * * 7-2":              "0 0 * * 0,1,2",
		"0 0 * * SUN-SUN":          "0 0 * * 0",
		"0 0 30 2 MON":             "0 0 * 2 1",
		"0 0 31 FEB,APR,AUG,SEP *": "0 0 31 8 *",
	} {
		got := mustParse(t, spec, "")
		want := mustParse(t, plain, "UTC")
		at := date(2027, 1, 1)
		for range 100 {
			next := got.Next(at)
			at = want.Next(at)
			if !next.Equal(at) {
				t.Fatalf("%q fires at %v, and %q at %v", spec, next, plain, at)
			}
		}
	}
}

func TestErrorsNameTheFieldTheTextAndTheFix(t *testing.T) {
	for _, c := range []struct{ spec, zone, want string }{
		{"", "", "not 0: write * for any value"},
		{"0 9 * *", "", "not 4: write * for any value"},
		{"0 0 9 * * *", "", "want 5 fields (minute, hour, day of month, month, day of week), not 6: leave out seconds"},
		{"CRON_TZ=UTC 0 9 * * *", "", `remove "CRON_TZ=UTC", and give the zone separately`},
		{"@every 5m", "", `"@every 5m" is not a shorthand: use @hourly`},
		{"60 * * * *", "", `minute "60": "60" is not a value: use a number from 0 to 59`},
		{"1,,2 * * * *", "", `minute "1,,2": "" is not a value`},
		{"+1 * * * *", "", `minute "+1": "+1" is not a value`},
		{"1-2-3 * * * *", "", `minute "1-2-3": "2-3" is not a value`},
		{"*/0 * * * *", "", `minute "*/0": "0" is not a step: use a number from 1 to 60`},
		{"*/90 * * * *", "", `minute "*/90": "90" is not a step: use a number from 1 to 60`},
		{"0 24 * * *", "", `hour "24": "24" is not a value: use a number from 0 to 23`},
		{"0 22-2 * * *", "", `hour "22-2": the range "22-2" runs backwards: to wrap around, write 22-23,0-2`},
		{"0 0 0 * *", "", `day of month "0": "0" is not a value: use a number from 1 to 31`},
		{"0 0 ? * MON", "", `day of month "?": "?" is not a value: use a number from 1 to 31, or * for any`},
		{"0 0 1 MON *", "", `month "MON": "MON" is not a value: use a number from 1 to 12, a name from JAN to DEC`},
		{"0 0 * * 1,8", "", `day of week "1,8": "8" is not a value: use a number from 0 to 7, a name from SUN to SAT`},
		{"0 0 30 2 *", "", `day of month "30" never comes in month "2": choose an earlier day`},
		{"0 0 31 2,APR,6 */2", "", `day of month "31" never comes in month "2,APR,6"`},
		{"@daily", "Mars/Olympus", `time zone "Mars/Olympus" is unknown: give an IANA name`},
		{"@daily", "Local", `time zone "Local" may differ from one worker to the next: give an IANA name`},
		{"@daily", "localtime", `time zone "localtime" may differ`},
	} {
		s, err := Parse(c.spec, c.zone)
		if s != nil || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Parse(%q, %q) = %v, %v; want an error with %q", c.spec, c.zone, s, err, c.want)
		}
	}
}
