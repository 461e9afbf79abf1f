package server_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/state"
)

type cronID struct {
	ID string `json:"cron_id"`
}

func passHours(n time.Duration) {
	time.Sleep(n * time.Hour)
	synctest.Wait()
}

// cronSaying returns the body of an hourly cron. Further fields must end in a comma.
func cronSaying(text, fields string) string {
	return `{` + fields + `"assistant_id": "agent", "schedule": "0 * * * *", "input": {"messages": [{"role": "user", "content": "` + text + `"}]}}`
}

func TestCronOnAThread(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.refuses(404, "POST /threads/daily/runs/crons", cronSaying("hi", ""), "daily")
		s.ok("POST /threads", `{"thread_id": "daily"}`)
		made := s.ok("POST /threads/daily/runs/crons", cronSaying("hi", `"timezone": "Asia/Kolkata", "metadata": {"a": 1},`)).text()
		id := parse[cronID](t, []byte(made)).ID
		contains(t, made, `"next_run_date":"2000-01-01T00:30:00Z"`, `"on_run_completed":null`, `"configurable":{"cron_id":"`+id)

		passHours(2)
		change := `{"metadata": {"b": 2}, "input": {"messages": [{"role": "user", "content": "bye"}]}}`
		contains(t, s.ok("PATCH /runs/crons/"+id, change).text(), `"metadata":{"a":1,"b":2}`, `"last_run":{"time":"2000-01-01T01:30:00Z"`, `"status":"success"`)
		passHours(1)
		contains(t, s.ok("PATCH /runs/crons/"+id, `{"enabled": false}`).text(), `"next_run_date":"2000-01-01T03:30:00Z"`)
		passHours(1)
		runs := as[[]wire.Run](s.ok("GET /threads/daily/runs", ""))
		equal(t, "runs", len(runs), "3")
		contains(t, string(runs[0].Metadata["cron_id"]), id)
		messages := parse[[]wire.Message](t, as[wire.State](s.ok("GET /threads/daily/state", "")).Values["messages"])
		equal(t, "messages", len(messages), "6")
		contains(t, string(messages[4].Content), "bye")

		s.call(204, "DELETE /threads/daily", "")
		s.refuses(404, "DELETE /runs/crons/"+id, "", id)
	})
}

func TestCronsWithThreadsOfTheirOwn(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		kept := as[cronID](s.ok("POST /runs/crons", cronSaying("hi", `"on_run_completed": "keep", "end_time": "2000-01-01T02:00:00Z",`))).ID
		time.Sleep(30 * time.Minute)
		deleted := as[cronID](s.ok("POST /runs/crons", cronSaying("hi", `"metadata": {"team": "ops"},`))).ID
		passHours(3)
		contains(t, s.ok("POST /threads/count", `{"metadata": {"cron_id": "`+kept+`"}}`).text(), "2")
		contains(t, s.ok("POST /threads/count", `{"metadata": {"cron_id": "`+deleted+`"}}`).text(), "0")
		contains(t, s.ok("POST /runs/crons/search", `{"metadata": {"team": "ops"}}`).text(), `"status":"success"`, `"on_run_completed":"delete"`)

		for query, want := range map[string]string{
			`{"limit": 1}`:                      deleted,
			`{"offset": 1}`:                     kept,
			`{"limit": 1, "sort_order": "asc"}`: kept,
			`{"limit": 1, "sort_order": "asc", "sort_by": "next_run_date"}`: deleted,
			`{"assistant_id": "agent", "metadata": {"team": "ops"}}`:        deleted,
		} {
			equal(t, query, as[[]cronID](s.ok("POST /runs/crons/search", query)), "[{"+want+"}]")
		}
		contains(t, s.ok("POST /runs/crons/search", `{"select": ["enabled"]}`).text(), `[{"enabled":true},{"enabled":true}]`)
		contains(t, s.ok("PATCH /runs/crons/"+kept, `{"end_time": null}`).text(), `"next_run_date":"2000-01-01T04:00:00Z"`)
		s.call(204, "DELETE /runs/crons/"+kept, "")
		contains(t, s.ok("POST /runs/crons/count", `{}`).text(), "1")
	})
}

func TestBadCronsAreRefused(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		id := as[cronID](s.ok("POST /runs/crons", cronSaying("hi", ""))).ID
		for field, why := range map[string]string{
			`"timezone": "Mars/Olympus"`:        "Mars/Olympus",
			`"end_time": "tomorrow"`:            "end_time",
			`"enabled": "no"`:                   "enabled",
			`"on_run_completed": "burn"`:        "on_run_completed",
			`"multitask_strategy": "interrupt"`: "skipped",
			`"command": {"resume": 1}`:          "command",
			`"interrupt_before": ["nowhere"]`:   "nowhere",
			`"metadata": 3`:                     "metadata",
		} {
			s.refuses(422, "POST /runs/crons", cronSaying("hi", field+","), why)
			s.refuses(422, "PATCH /runs/crons/"+id, "{"+field+"}", why)
		}
		s.refuses(422, "POST /runs/crons", `{"assistant_id": "agent"}`, "needs a schedule")
		s.refuses(422, "POST /runs/crons", `{"assistant_id": "agent", "schedule": "0 0 30 2 *"}`, "never comes")
		s.refuses(422, "POST /runs/crons", `{"assistant_id": "agent", "schedule": "@daily", "input": {"stranger": 1}}`, "stranger")
		s.refuses(404, "POST /runs/crons", `{"assistant_id": "nobody", "schedule": "@daily"}`, "nobody")
		s.refuses(404, "PATCH /runs/crons/none", `{}`, "none")
		s.refuses(422, "POST /runs/crons/search", `{"sort_by": "size"}`, "sort_by")
		contains(t, s.ok("POST /runs/crons/count", `{}`).text(), "1")
	})
}

func TestACronActsForItsOwner(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		ana, root := d.by("ana"), d.by("root")
		ana.ok("POST /threads", `{"thread_id":"t"}`)
		own := ana.ok("POST /runs/crons", helloCron)
		onHerThread := root.ok("POST /threads/t/runs/crons", helloCron)
		for _, created := range []*response{own, onHerThread} {
			body := created.text()
			contains(t, body, `"user_id":"ana"`)
			route := "PATCH /runs/crons/" + parse[cronID](t, []byte(body)).ID
			contains(t, root.ok(route, `{"input":{"messages":["bye"]}}`).text(), `"user_id":"ana"`)
			contains(t, d.by("single").ok(route, `{"metadata":{"ticket":"1"}}`).text(), `"user_id":"ana"`)
		}

		route := "PATCH /runs/crons/" + as[cronID](d.by("single").ok("POST /runs/crons", helloCron)).ID
		contains(t, root.ok(route, `{"schedule":"@hourly"}`).text(), `"user_id":null`)
		contains(t, root.ok(route, `{"input":{"messages":["bye"]}}`).text(), `"user_id":"root"`)
	})
}

func TestAPatchKeepsInputWhoseChannelWasRenamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		deploy := func(channel state.Channel) *site {
			b := graph.New("flow", channel)
			b.Node("work", func(context.Context, *graph.Task) error { return nil })
			b.Edge(graph.Start, "work")
			shop.compile(b)
			return shop.another()
		}
		s := deploy(state.Value[int]("total"))
		s.ok("POST /threads", `{"thread_id":"t"}`)
		const cron = `{"assistant_id":"flow","schedule":"@hourly","input":{"total":9},"interrupt_before":["work"]}`
		route := "PATCH /runs/crons/" + as[cronID](s.ok("POST /threads/t/runs/crons", cron)).ID
		s.halt()

		s = deploy(state.Value[int]("amount").Formerly("total"))
		contains(t, s.ok(route, `{"assistant_id":"flow","metadata":{"label":"x"}}`).text(), `"label":"x"`, `"total":9`)
		s.refuses(422, route, `{"input":{"sum":1}}`, "sum")
		passHours(1)
		equal(t, "the firing's input", string(s.state().Values["amount"]), "9")
		equal(t, "its breakpoint", s.state().Next, "[work]")
	})
}
