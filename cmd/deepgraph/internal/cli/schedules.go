package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
)

// declaredSchedules returns the file's schedules as a queue takes them. It is never
// nil, so that the last to leave the file is deleted too.
func declaredSchedules(opened *agentfile.Agent) []queue.Schedule {
	declared := []queue.Schedule{}
	for _, s := range opened.Schedules {
		metadata := map[string]string{threads.GraphKey: servedName, threads.ScheduleKey: s.Name}
		declared = append(declared, queue.Schedule{
			ID: s.Name, Cron: s.Cron, Zone: s.Timezone, Disabled: !s.Enabled,
			Request: queue.Request{Graph: servedName, Input: agent.Ask(s.Prompt), Options: graph.Options{Thread: s.Thread, Metadata: metadata}},
		})
	}
	return declared
}

// announceSchedules says how each of the file's schedules stands.
func (a *app) announceSchedules(ctx context.Context, q *queue.Queue, opened *agentfile.Agent) {
	for _, declared := range opened.Schedules {
		s, err := q.Schedule(ctx, declared.Name)
		if err != nil {
			a.log.Printf("Warning: %s", display.Line(err.Error()))
			continue
		}
		line := "Schedule " + s.ID + ": " + describeNext(s.Next, s.Zone)
		if s.Last != nil && s.Last.Status != "" {
			line += "; last on thread " + s.Last.Thread + ", " + string(s.Last.Status)
		}
		a.log.Printf("%s", display.Line(line))
	}
}

// describeNext gives a next firing, which may be zero, on the clocks of its schedule's zone.
func describeNext(next time.Time, zone string) string {
	if next.IsZero() {
		return "disabled"
	}
	location, err := time.LoadLocation(zone)
	if err == nil {
		next = next.In(location)
	}
	return "next at " + next.Format("Mon 2006-01-02 15:04 MST")
}

// noteSchedules is for a command that could be taken to fire the file's schedules.
func (a *app) noteSchedules(opened *agentfile.Agent) {
	if len(opened.Schedules) > 0 {
		a.log.Printf("Note: the schedules in %s take effect through the serve command, not this one.", display.Line(a.file))
	}
}

// A scheduleView is a schedule as check shows it.
type scheduleView struct {
	agentfile.Schedule
	Next time.Time `json:"next,omitzero"`
}

func viewOfSchedules(opened *agentfile.Agent) (views []scheduleView) {
	for _, s := range opened.Schedules {
		view := scheduleView{Schedule: s}
		next, err := queue.Schedule{Cron: s.Cron, Zone: s.Timezone}.NextAfter(time.Now())
		if err == nil && s.Enabled {
			view.Next = next
		}
		views = append(views, view)
	}
	return views
}

func (a *app) printSchedules(views []scheduleView) error {
	for _, v := range views {
		a.out.Printf("\n%s (schedule, fired by serve)", display.Line(v.Name))
		rows := [][]string{
			{"cron", v.Cron + " in " + v.Timezone + ", " + describeNext(v.Next, v.Timezone)},
			{"thread", cmp.Or(v.Thread, "a new one each time")},
			{"prompt", text.Truncate(v.Prompt, 80)},
		}
		if err := a.table("  ", rows); err != nil {
			return err
		}
	}
	return nil
}
