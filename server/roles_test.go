package server_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// A row is a request to one route, about something of ana's, and the status that each caller gets.
type row struct {
	pattern, path, body string
	statuses

	// lists is set if the answer to those who may see ana's things has her secret.
	lists bool
}

type statuses struct{ owner, other, reviewer, admin int }

func everyone(status int) statuses { return statuses{status, status, status, status} }

// A reviewer reads a thread that asks for an approval, and changes nothing else.
var reads = statuses{200, 404, 200, 200}

func changes(status int) statuses { return statuses{status, 404, 403, status} }

func private(status int) statuses { return statuses{status, 404, 404, status} }

const (
	hello     = `{"assistant_id":"agent","input":{"messages":["hello"]}}`
	helloCron = `{"assistant_id":"agent","schedule":"@daily","input":{"messages":["hello"]}}`
	anasItem  = `{"namespace":["users","ana"],"key":"k","value":{"a":1}}`
)

var publicRoutes = []string{"GET /ok", "GET /{$}", "GET /assets/{name}"}

// In paths and bodies, the words in capitals stand for ids; see [desk.furnish].
var routeRows = []row{
	{"GET /ok", "/ok", "", everyone(200), false},
	{"GET /{$}", "/", "", everyone(200), false},
	{"GET /assets/{name}", "/assets/main.js", "", everyone(200), false},
	{"GET /info", "/info", "", everyone(200), false},
	{"/", "/nowhere", "", everyone(404), false},

	{"POST /assistants/search", "/assistants/search", "{}", everyone(200), true},
	{"POST /assistants/count", "/assistants/count", "{}", everyone(200), false},
	{"GET /assistants/{assistant}", "/assistants/agent", "", everyone(200), false},
	{"GET /assistants/{assistant}/graph", "/assistants/agent/graph", "", everyone(200), false},
	{"GET /assistants/{assistant}/schemas", "/assistants/agent/schemas", "", everyone(200), false},
	{"GET /assistants/{assistant}/subgraphs", "/assistants/agent/subgraphs", "", everyone(200), false},
	{"POST /assistants", "/assistants", `{"graph_id":"agent"}`, everyone(200), false},
	{"POST /assistants", "/assistants", `{"graph_id":"agent","assistant_id":"saved","if_exists":"do_nothing"}`, private(200), true},
	{"GET /assistants/{assistant}", "/assistants/saved", "", private(200), true},
	{"GET /assistants/{assistant}/graph", "/assistants/saved/graph", "", private(200), false},
	{"GET /assistants/{assistant}/schemas", "/assistants/saved/schemas", "", private(200), false},
	{"GET /assistants/{assistant}/subgraphs/{namespace}", "/assistants/saved/subgraphs/tools", "", private(200), false},
	{"PATCH /assistants/{assistant}", "/assistants/saved", `{"name":"Other"}`, private(200), true},
	{"DELETE /assistants/{assistant}", "/assistants/saved", "", private(204), false},
	{"POST /assistants/{assistant}/versions", "/assistants/saved/versions", "{}", private(200), true},
	{"POST /assistants/{assistant}/latest", "/assistants/saved/latest", `{"version":1}`, private(200), true},

	{"POST /threads", "/threads", `{"thread_id":"t","if_exists":"do_nothing"}`, private(200), true},
	{"POST /threads/search", "/threads/search", "{}", everyone(200), true},
	{"POST /threads/search", "/threads/search", `{"ids":["t"]}`, everyone(200), true},
	{"POST /threads/search", "/threads/search", `{"status":"interrupted","metadata":{"deepgraph.owner":"ana"}}`, everyone(200), true},
	{"POST /threads/count", "/threads/count", "{}", everyone(200), false},
	{"GET /threads/{thread}", "/threads/t", "", reads, true},
	{"PATCH /threads/{thread}", "/threads/t", `{"metadata":{"a":"b"}}`, changes(200), true},
	{"DELETE /threads/{thread}", "/threads/t", "", changes(204), false},
	{"POST /threads/{thread}/copy", "/threads/t/copy", "", changes(200), true},
	{"POST /threads/prune", "/threads/prune", `{"thread_ids":["idle","t"]}`, statuses{200, 200, 403, 200}, false},
	{"POST /threads/prune", "/threads/prune", `{"thread_ids":["idle"],"strategy":"keep_latest"}`, everyone(200), false},
	{"GET /threads/{thread}/decisions", "/threads/t/decisions", "", reads, false},
	{"POST /threads/{thread}/signals/{signal}", "/threads/t/signals/paid", `{"value":{"amount":1}}`, changes(202), false},
	{"POST /threads/{thread}/signals/{signal}", "/threads/t/signals/cleared", `{"value":1}`, statuses{403, 404, 403, 202}, false},

	{"GET /threads/{thread}/state", "/threads/t/state?subgraphs=true", "", reads, true},
	{"GET /threads/{thread}/state/{checkpoint}", "/threads/t/state/CHECKPOINT", "", reads, true},
	{"POST /threads/{thread}/state/checkpoint", "/threads/t/state/checkpoint", "{}", reads, true},
	{"POST /threads/{thread}/state", "/threads/t/state", `{"values":{"messages":["hello"]}}`, statuses{403, 404, 403, 200}, false},
	{"POST /threads/{thread}/state", "/threads/idle/state", `{"values":{"messages":["hello"]}}`, private(200), false},
	{"POST /threads/{thread}/history", "/threads/t/history", "{}", reads, true},

	{"POST /threads/{thread}/runs", "/threads/t/runs", hello, changes(200), false},
	{"POST /threads/{thread}/runs", "/threads/idle/runs", hello, private(200), false},
	{"POST /threads/{thread}/runs", "/threads/idle/runs", say("hello") + "}", private(200), false},
	{"POST /threads/{thread}/runs", "/threads/idle/runs", say("hello") + `,"run_id":"r"}`, private(200), false},
	{"POST /threads/{thread}/runs", "/threads/t/runs", say("hello") + `,"multitask_strategy":"steer"}`, changes(200), false},
	{"POST /threads/{thread}/runs", "/threads/t/runs", say("hello") + `,"after_seconds":60}`, changes(200), false},
	{"POST /threads/{thread}/runs", "/threads/t/runs", `{"assistant_id":"agent"}`, changes(200), false},
	{"POST /threads/{thread}/runs", "/threads/t/runs", approving("INTERRUPT") + "}", statuses{403, 404, 200, 200}, false},
	{"POST /threads/{thread}/runs/wait", "/threads/t/runs/wait", hello, changes(200), true},
	{"POST /threads/{thread}/runs/stream", "/threads/t/runs/stream", hello, changes(200), true},
	{"GET /threads/{thread}/runs", "/threads/t/runs", "", reads, false},
	{"GET /threads/{thread}/runs/{run}", "/threads/t/runs/r", "", reads, false},
	{"DELETE /threads/{thread}/runs/{run}", "/threads/t/runs/r", "", changes(204), false},
	{"GET /threads/{thread}/runs/{run}/join", "/threads/t/runs/r/join", "", reads, true},
	{"GET /threads/{thread}/runs/{run}/stream", "/threads/t/runs/r/stream", "", reads, true},
	{"POST /threads/{thread}/runs/{run}/cancel", "/threads/t/runs/later/cancel", "", changes(202), false},

	// A command is refused in its body, and a stream waits for a thread that is missing; see TestCommandsObeyRoles.
	{"POST /threads/{thread}/commands", "/threads/t/commands", starting("hello"), everyone(200), false},
	{"POST /threads/{thread}/commands", "/threads/t/commands", responding("INTERRUPT", approve), everyone(200), false},
	{"POST /threads/{thread}/stream/events", "/threads/t/stream/events", `{"channels":["values"]}`, everyone(200), true},
	{"POST /threads/{thread}/stream/events", "/threads/t/stream/events", `{"channels":["values"],"since":0}`, everyone(200), true},
	{"GET /threads/{thread}/stream", "/threads/t/stream", "", reads, false},
	{"GET /threads/{thread}/stream/events", "/threads/t/stream/events", "", everyone(405), false},
	{"PATCH /threads/{thread}/state", "/threads/t/state", "{}", everyone(405), false},

	{"POST /runs", "/runs", hello, everyone(200), false},
	{"POST /runs", "/runs", under(hello), private(200), false},
	{"POST /runs/batch", "/runs/batch", "[" + hello + "]", everyone(200), false},
	{"POST /runs/batch", "/runs/batch", "[" + under(hello) + "]", private(200), false},
	{"POST /runs/batch", "/runs/batch", `[{"thread_id":"t",` + hello[1:] + "]", changes(200), false},
	{"POST /runs/batch", "/runs/batch", "[" + say("hello") + `,"run_id":"alone"}]`, private(200), true},
	{"POST /runs", "/runs", say("hello") + `,"run_id":"alone"}`, private(200), false},
	{"POST /runs/wait", "/runs/wait", say("hello") + `,"run_id":"alone"}`, private(200), true},
	{"POST /runs/stream", "/runs/stream", say("hello") + `,"run_id":"alone"}`, private(200), true},
	{"GET /runs/{run}/stream", "/runs/alone/stream", "", private(200), true},
	{"POST /runs/cancel", "/runs/cancel", `{"thread_id":"t"}`, changes(202), false},
	{"POST /runs/cancel", "/runs/cancel", `{"status":"all"}`, everyone(202), false},

	{"POST /runs/crons", "/runs/crons", helloCron, everyone(200), false},
	{"POST /runs/crons", "/runs/crons", under(helloCron), private(200), false},
	{"POST /threads/{thread}/runs/crons", "/threads/t/runs/crons", helloCron, changes(200), false},
	{"POST /runs/crons/search", "/runs/crons/search", "{}", everyone(200), true},
	{"POST /runs/crons/count", "/runs/crons/count", "{}", everyone(200), false},
	{"PATCH /runs/crons/{cron}", "/runs/crons/CRON", `{"enabled":false}`, private(200), true},
	{"DELETE /runs/crons/{cron}", "/runs/crons/CRON", "", private(204), false},

	{"PUT /store/items", "/store/items", anasItem, statuses{204, 403, 403, 204}, false},
	{"PUT /store/items", "/store/items", `{"namespace":["users"],"key":"k","value":{}}`, statuses{403, 403, 403, 204}, false},
	{"DELETE /store/items", "/store/items", anasItem, statuses{204, 403, 403, 204}, false},
	{"GET /store/items", "/store/items?namespace=users.ana&key=k", "", everyone(200), true},
	{"POST /store/items/search", "/store/items/search", `{"namespace_prefix":[]}`, everyone(200), true},
	{"POST /store/items/search", "/store/items/search", `{"namespace_prefix":["users","ana"]}`, everyone(200), true},
	{"POST /store/namespaces", "/store/namespaces", "{}", everyone(200), true},
	{"POST /store/namespaces", "/store/namespaces", `{"prefix":["*","ana","secret"]}`, everyone(200), true},

	{"DELETE /principals/{principal}", "/principals/ana", "", statuses{403, 403, 403, 204}, false},

	// The desk's saver is memory, which has no file to copy.
	{"GET /backup", "/backup", "", statuses{403, 403, 403, 422}, false},
	{"GET /command/threads", "/command/threads", "", everyone(200), false},
	{"GET /command/find", "/command/find?thread=t", "", reads, false},
	{"GET /command/show", "/command/show?thread=t", "", reads, true},
	{"GET /command/transcript", "/command/transcript?thread=t&call=none", "", statuses{422, 404, 422, 422}, false},
	{"GET /command/history", "/command/history?thread=t", "", reads, false},
	{"POST /command/resume", "/command/resume", `{"thread":"t"}`, changes(200), false},
	{"POST /command/resume", "/command/resume", `{"thread":"t","replies":[{"id":"INTERRUPT","decision":"approve"}]}`, statuses{403, 404, 200, 200}, false},
	{"POST /command/resume", "/command/resume", `{"thread":"t","replies":[{"id":"INTERRUPT","decision":"approve","always":true}]}`, statuses{403, 404, 200, 200}, false},
	{"GET /command/outcome", "/command/outcome?thread=t&run=r", "", reads, false},

	{"GET /page/session", "/page/session", "", everyone(200), false},
	{"GET /page/graph", "/page/graph?name=agent", "", everyone(200), false},
	{"GET /page/waiting", "/page/waiting?limit=9", "", everyone(200), false},
	{"GET /page/threads", "/page/threads", "", everyone(200), false},
	{"GET /page/threads", "/page/threads?text=refund&owner=ana&status=waiting", "", everyone(200), true},
	{"GET /page/threads", "/page/threads?text=idle", "", everyone(200), false},
	{"GET /page/changes", "/page/changes?thread=t&checkpoint=FIRST", "", reads, true},
	{"POST /page/thread", "/page/thread", `{"thread":"t","steps":9,"state":true,"files":true,"decisions":9}`, reads, true},
	{"POST /page/input", "/page/input", `{"thread":"t","run":"new","text":"hello"}`, changes(200), false},
	{"POST /page/input", "/page/input", `{"thread":"t","run":"new","text":"hello","replace":true}`, changes(200), false},
	{"POST /page/input", "/page/input", `{"thread":"t","run":"r","text":"hello","graph":"agent"}`, reads, false},
	{"POST /page/input", "/page/input", `{"thread":"t","run":"new","text":"hello","graph":"agent"}`, changes(200), false},
	{"POST /page/input", "/page/input", `{"thread":"idle","run":"new","text":"hello","graph":"agent"}`, private(200), false},
	{"POST /page/input", "/page/input", `{"thread":"fresh","run":"new","text":"hello","graph":"agent"}`, everyone(200), false},
	{"POST /page/fork", "/page/fork", `{"thread":"t","run":"new","checkpoint":FIRST}`, changes(200), false},
	{"POST /page/resume", "/page/resume", `{"thread":"t","run":"new"}`, changes(200), false},
	{"POST /page/cancel", "/page/cancel", `{"thread":"t","run":"later"}`, changes(200), false},
	{"POST /page/signal", "/page/signal", `{"thread":"t","signal":"paid","json":"{\"amount\":1}"}`, changes(200), false},
	{"POST /page/signal", "/page/signal", `{"thread":"t","signal":"cleared","json":"1"}`, statuses{403, 404, 403, 200}, false},
	{"POST /page/summaries", "/page/summaries", `{"threads":["t"]}`, everyone(200), true},
	{"POST /page/thread", "/page/thread", `{"thread":"t","conversations":{"":9}}`, reads, true},
	{"GET /page/live", "/page/live?thread=t&run=r", "", reads, false},
	{"POST /page/answer", "/page/answer", ruling("new", "INTERRUPT", `"decision":"approve"`), statuses{403, 404, 200, 200}, false},
	{"GET /page/answer", "/page/answer?thread=t&run=r&interrupt=INTERRUPT", "", statuses{422, 404, 422, 422}, false},
}

func TestEveryRouteHasARow(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		for _, pattern := range d.server.Routes() {
			if !slices.ContainsFunc(routeRows, func(r row) bool { return r.pattern == pattern }) {
				t.Errorf("the route %q has no row in routeRows: say there what each role gets from it", pattern)
			}
		}
	})
}

func TestEveryRouteAgainstEveryRole(t *testing.T) {
	t.Parallel()
	for _, r := range routeRows {
		callers := map[string]int{"ana": r.owner, "bo": r.other, "rev": r.reviewer, "root": r.admin, "single": r.admin, "stranger": 401}
		if slices.Contains(publicRoutes, r.pattern) {
			callers["stranger"] = 200
		}
		for caller, want := range callers {
			t.Run(r.pattern+" as "+caller, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { r.check(t, caller, want) })
			})
		}
	}
}

func (r row) check(t *testing.T, caller string, want int) {
	d := newDesk(t)
	ids := d.furnish()
	before := d.holdings("ana")
	status, body := r.send(d.by(caller), ids)
	if status != want {
		t.Fatalf("%s %s: status %d, want %d: %.300s", r.path, r.body, status, want, body)
	}
	hasSecret := strings.Contains(body, "secret")
	reviews := caller == "rev" && status == 200 && !strings.Contains(r.path, "/store") && !strings.Contains(r.path, "/crons") && !strings.HasPrefix(r.path, "/assistants")
	sees := reviews || caller == "ana" || caller == "root" || caller == "single"
	if r.lists && sees && !hasSecret || !sees && hasSecret {
		t.Errorf("%s %s: the answer is %.300s", r.path, r.body, body)
	}
	answers := caller == "rev" && strings.Contains(r.body, "INTERRUPT")
	isStranger := caller == "bo" || caller == "stranger" || caller == "rev" && !answers
	if after := d.holdings("ana"); (isStranger || status >= 400) && after != before {
		t.Errorf("%s %s changed what ana has, from\n%s\nto\n%s", r.path, r.body, before, after)
	}

	// Unless it would make something, bo's request is answered as if ana had nothing.
	if caller != "bo" {
		return
	}
	emptyStatus, emptyBody := r.send(newDesk(t).by(caller), ids)
	makes := emptyStatus == 200 && (strings.Contains(r.body, "hello") || r.pattern == "POST /threads")
	if !makes && !strings.HasPrefix(r.path, "/assistants") && (emptyStatus != status || emptyBody != body) {
		t.Errorf("%s %s: got %d %.300s, and with nothing there %d %.300s", r.path, r.body, status, body, emptyStatus, emptyBody)
	}
}

func (r row) send(s *site, ids *strings.Replacer) (status int, body string) {
	method, _, hasMethod := strings.Cut(r.pattern, " ")
	if !hasMethod {
		method = http.MethodPost
	}
	req, err := http.NewRequest(method, "http://localhost"+ids.Replace(r.path), strings.NewReader(ids.Replace(r.body)))
	must(s.t, err)
	req.Header = s.header
	resp, err := s.client.Do(req)
	must(s.t, err)
	defer func() { _ = resp.Body.Close() }()
	endless := strings.Contains(r.pattern, "/threads/{thread}/stream")
	if endless {
		time.AfterFunc(time.Second, s.server.Close)
	}
	data, err := io.ReadAll(resp.Body)
	if !endless {
		must(s.t, err)
	}
	synctest.Wait()
	return resp.StatusCode, string(data)
}

// furnish gives ana one of everything, and returns the ids that the rows need. The
// thread "t" waits for a reviewer, and has a delayed run.
func (d *desk) furnish() *strings.Replacer {
	ana := d.by("ana")
	ana.finish(say("secret refund 7") + `,"run_id":"r"`)
	ana.start(say("secret") + `,"run_id":"later","after_seconds":3600`)
	ana.ok("POST /threads/idle/runs/wait", say("secret")+`,"run_id":"r"}`).text()
	ana.ok("POST /runs/wait", say("secret")+`,"run_id":"alone"}`).text()
	cron := as[cronID](ana.ok("POST /runs/crons", strings.Replace(helloCron, "hello", "secret", 1)))
	ana.ok("POST /assistants", `{"assistant_id":"saved","graph_id":"agent","context":{"a":"secret"}}`)
	ana.call(204, "PUT /store/items", `{"namespace":["users","ana"],"key":"k","value":{"a":"secret"}}`)
	ana.call(204, "PUT /store/items", `{"namespace":["users","ana","secret"],"key":"k","value":{}}`)
	synctest.Wait()
	state := ana.state()
	steps := ana.steps("")
	first := fmt.Sprint(steps[len(steps)-1].Checkpoint)
	return strings.NewReplacer("FIRST", first, "INTERRUPT", state.Interrupts[0].ID, "CHECKPOINT", state.Checkpoint.ID, "CRON", cron.ID)
}

// holdings describes all that is stored for an owner, as the saver has it.
func (d *desk) holdings(owner string) string {
	var all strings.Builder
	ctx, saver := d.t.Context(), d.saver.(*checkpoint.Memory)
	for head, err := range saver.Threads(ctx, checkpoint.Query{Metadata: map[string]string{checkpoint.OwnerKey: owner}}) {
		must(d.t, err)
		fmt.Fprintln(&all, head.ID, head.Status, head.Seq, head.Metadata)
		for run, err := range saver.Runs(ctx, checkpoint.RunQuery{Thread: head.ID}) {
			fmt.Fprintln(&all, run.ID, run.Stage, err)
		}
		for m, err := range saver.Messages(ctx, head.ID, "") {
			fmt.Fprintln(&all, m.Key, err)
		}
	}
	for schedule, err := range d.queue.Schedules(ctx) {
		if schedule.Request.Options.Metadata[checkpoint.OwnerKey] == owner {
			fmt.Fprintln(&all, schedule.ID, schedule.Disabled, err)
		}
	}
	for item, err := range saver.Items(ctx, checkpoint.ItemQuery{Prefix: []string{"users", owner}}) {
		fmt.Fprintln(&all, item.Address, item.Version, err)
	}
	for item, err := range saver.Items(ctx, checkpoint.ItemQuery{Prefix: []string{"deepgraph.assistants"}}) {
		if strings.Contains(string(item.Data), fmt.Sprintf(`"owner":%q`, owner)) {
			fmt.Fprintln(&all, item.Address, item.Version, err)
		}
	}
	return all.String()
}
