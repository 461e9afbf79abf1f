package agentfile

import (
	"regexp"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
)

// A Schedule is one member of schedules, with the file's keys.
type Schedule struct {
	Name     string `json:"name"`
	Cron     string `json:"cron"`
	Timezone string `json:"timezone"`
	Prompt   string `json:"prompt"`
	Thread   string `json:"thread,omitempty"` // Thread is empty if each firing has its own.
	Enabled  bool   `json:"enabled"`
}

// scheduleName matches what can begin the id of a thread, in a URL or a command.
var scheduleName = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN_.-]{0,47}$`)

// maxScheduledPrompt leaves room for a prompt to be encoded in a schedule's 1 MiB.
const maxScheduledPrompt = 128 << 10

func (d *decoder) schedules(e entry) (all []Schedule) {
	if e.kind == kindList && len(e.items()) > 0 {
		d.addf(e.line, `schedules must be a mapping from names to schedules, not a list: write "digest:" in place of "- name: digest"`)
		return nil
	}
	if e.kind == kindList {
		return nil
	}
	for _, member := range d.members(e) {
		if d.object(member, "cron", "timezone", "prompt", "thread", "enabled") {
			all = append(all, d.schedule(member))
		}
	}
	return all
}

func (d *decoder) schedule(e entry) Schedule {
	d.require(e, "cron", "prompt")
	spec, zone, prompt, thread, enabled := e.get("cron"), e.get("timezone"), e.get("prompt"), e.get("thread"), e.get("enabled")
	d.notBlank(zone, "name one, such as Europe/Paris")
	d.notBlank(thread, "name one")
	d.notBlank(enabled, "write true or false")
	s := Schedule{
		Name:     e.key,
		Cron:     strings.Join(strings.Fields(d.text(spec)), " "),
		Timezone: strings.TrimSpace(d.text(zone)),
		Prompt:   d.text(prompt),
		Thread:   d.text(thread),
		Enabled:  !enabled.given() || d.boolean(enabled),
	}
	if s.Timezone == "" {
		s.Timezone = "UTC"
	}

	if !scheduleName.MatchString(s.Name) {
		d.addf(e.line, "the schedule %.60q needs another name: use up to 48 letters, digits, dots, - and _", s.Name)
	}
	_, err := queue.Schedule{Cron: s.Cron}.NextAfter(time.Now())
	if err != nil && s.Cron != "" {
		d.addf(spec.line, "%v", err)
	}
	_, err = queue.Schedule{Cron: "@daily", Zone: s.Timezone}.NextAfter(time.Now())
	if err != nil {
		d.addf(zone.line, "time zone %.60q is unknown: give an IANA name with its capitals, such as Europe/Paris", s.Timezone)
	}
	if err := threads.CheckID("thread", s.Thread); err != nil && thread.kind == kindText {
		d.addf(thread.line, "%v", err)
	}
	if len(s.Prompt) > maxScheduledPrompt {
		d.addf(prompt.line, "a schedule's prompt may be %d KiB: put the rest in a file that the agent reads", maxScheduledPrompt>>10)
	}
	return s
}
