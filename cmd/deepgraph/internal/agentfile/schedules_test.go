package agentfile

import (
	"strings"
	"testing"
)

func TestSchedules(t *testing.T) {
	got := open(t, head+`schedules:
  digest: {cron: "0  9 * * mon-fri", timezone: Europe/Paris, prompt: Sum up., thread: news}
  tidy: {cron: "@daily", prompt: Tidy., enabled: false}
`, Check).Schedules
	equal(t, "schedules", len(got), 2)
	equal(t, "digest", got[0], Schedule{"digest", "0 9 * * mon-fri", "Europe/Paris", "Sum up.", "news", true})
	equal(t, "tidy", got[1], Schedule{"tidy", "@daily", "UTC", "Tidy.", "", false})
}

func TestBadSchedules(t *testing.T) {
	const start = "\n  a:\n    prompt: p\n    "
	for text, want := range map[string]string{
		start + "cron: 0 0 30 2 *":                              `:5: schedule "0 0 30 2 *": day of month "30" never comes`,
		start + "cron: */5 * * * *":                             "in quotes",
		start + "cron: * * * * *":                               "in quotes",
		start + "cron: @daily":                                  "in quotes",
		start + "cron: 0 9 * * *\n    timezone: Paris":          `:6: time zone "Paris" is unknown`,
		start + "cron: 0 9 * * *\n    timezone:":                "timezone has no value",
		start + "cron: 0 9 * * *\n    thread: ''":               "thread id",
		start + "timezone: UTC":                                 `has no "cron"`,
		"\n  - {name: a, cron: 0 9 * * *, prompt: p}":           "not a list",
		"\n  a/b: {cron: 0 9 * * *, prompt: p}":                 "another name",
		"\n  a: {cron: 0 9 * * *, prompt: p, time_zone: Japan}": `"timezone"`,
	} {
		got := refusal(t, head+"schedules:"+text+"\n")
		if !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}
