package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/internal/wire"
)

func (s *site) stream(request string) *response {
	s.t.Helper()
	return s.ok("POST /threads/t/runs/stream", request+"}")
}

func names(events []sse) (all []string) {
	for _, e := range events {
		all = append(all, e.name)
	}
	return all
}

// spoken joins up messages by id, as clients do, each after its agent's name.
func spoken(t *testing.T, events []sse) (all []string) {
	t.Helper()
	var ids []string
	for _, e := range events {
		if e.name != "messages" && !strings.HasPrefix(e.name, "messages|") {
			continue
		}
		pair := parse[[2]json.RawMessage](t, []byte(e.data))
		m := parse[wire.Message](t, pair[0])
		if !slices.Contains(ids, m.ID) {
			ids, all = append(ids, m.ID), append(all, parse[string](t, parse[wire.Object](t, pair[1])["lc_agent_name"])+":")
		}
		i := slices.Index(ids, m.ID)
		all[i] += parse[string](t, m.Content)
		for _, c := range m.CallChunks {
			all[i] += c.Name
		}
	}
	return all
}

func TestStreamModes(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		r := s.stream(do("sell") + `,"input":{"stock":{"pens":1}},"stream_mode":[]`)
		run := r.header.Get("Content-Location")
		equal(t, "headers", r.header.Get("Content-Type")+" "+r.header.Get("Location"), "text/event-stream "+run+"/stream")
		equal(t, "the default", names(r.events()), "[metadata values values values end]")

		join := func(query string) []sse { return s.ok("GET "+run+"/stream?"+query, "").events() }
		events := join("stream_mode=updates&stream_mode=custom&stream_mode=events")
		equal(t, "custom", named(events, "custom"), `[{"percent":50}]`)
		equal(t, "updates", named(events, "updates"), `[{"first":{"stock":{"pens":null},"trail":["first"]}} {"second":{"trail":["second"]}}]`)
		events = join(`stream_mode=["tasks","checkpoints"]`)
		equal(t, "tasks and checkpoints", names(events), "[metadata checkpoints tasks tasks checkpoints tasks tasks checkpoints end]")
		contains(t, events[2].data, `"name":"first","input":{}`)
		contains(t, events[6].data, `"result":{"trail":["second"]}`)
		contains(t, events[7].data, `"config":{"configurable":{"thread_id":"t","checkpoint_ns":"","checkpoint_id":"`+s.state().Checkpoint.ID)
		contains(t, strings.Join(named(join("stream_mode=debug"), "debug"), ""), `"type":"checkpoint"`, `"type":"task"`, `"type":"task_result"`)
		equal(t, "an empty mode", len(join("stream_mode=")), "5")
		s.refuses(422, "GET "+run+"/stream?stream_mode=vibes", "", "values")
		s.call(422, "GET "+run+"/stream", "", "Last-Event-ID", "soon")

		events = s.stream(do("fail")).events()
		equal(t, "a failure", names(events), "[metadata values values error end]")
		contains(t, events[3].data+events[4].data, "out of ink", `"status":"error"`)
		contains(t, strings.Join(named(s.stream(do("give up")).events(), "error"), ""), `"error":"error"`, "canceled")

		time.Sleep(time.Hour)
		equal(t, "once events have expired", names(join("")), "[metadata values end]")
	})
}

func TestStreamingADelegation(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		const modes = `,"stream_mode":["messages-tuple","values","updates"],"stream_subgraphs":true`
		r := s.stream(say("refund 7") + modes)
		events := r.events()
		equal(t, "messages", spoken(t, events), "[desk:On it.task billing:refund]")
		task := s.state().Tasks[0]
		call := parse[[]wire.Message](t, s.state().Values["messages"])[1].Calls[0].ID
		contains(t, named(events, "messages|"+task.Checkpoint.Namespace)[0], `"lc_subagent_tool_call_id":"`+call, `"langgraph_node":"model"`)
		contains(t, named(events, "messages")[3], `"id":"`+call, `"total_tokens":12`)
		equal(t, "the ending", names(events[len(events)-3:]), "[values updates end]")
		for _, e := range events[len(events)-3 : len(events)-1] {
			contains(t, e.data, `"__interrupt__":[{"id":"`+task.Interrupts[0].ID+`","value":{"action_requests"`)
		}

		outermost := s.ok("GET "+r.header.Get("Location")+"?stream_subgraphs=false", "").events()
		equal(t, "without subgraphs", spoken(t, outermost), "[desk:On it.task]")
		equal(t, "resumed", spoken(t, s.stream(resume(approve)+modes).events()),
			"[billing:refunded 7 billing:Done: refunded 7 desk:Done: refunded 7 desk:Done: Done: refunded 7]")
	})
}

func TestWhatASiblingWroteComesBeforeTheInterrupt(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		values := named(s.stream(keyed(s.pause("1 2")[0], approve)).events(), "values")
		last := parse[wire.Object](t, []byte(values[len(values)-2]))
		contains(t, texts(t, last), "refunded 1")
		equal(t, "its interrupts", last[wire.InterruptKey], "null")
	})
}

// The withdrawal also has to survive the queue's stored events.
func TestWithdrawnTokensAreTakenBack(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		r := s.stream(say("stumble") + `,"stream_mode":["messages-tuple","messages"]`)
		live := r.events()
		stored := s.another().ok("GET "+r.header.Get("Location"), "", "Last-Event-ID", "-1").events()
		for _, events := range [][]sse{live, stored} {
			tuples := named(events, "messages")
			id := parse[[]wire.Object](t, []byte(tuples[0]))[0]["id"]
			contains(t, tuples[0], "A false start")
			contains(t, tuples[1], `"type":"remove"`, string(id))
			partials := named(events, "messages/partial")
			contains(t, partials[1], `"content":""`)
			contains(t, partials[len(partials)-1], `"content":"You said stumble"`)
		}
	})
}

func TestTheOlderMessagesMode(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		events := s.stream(say("hi") + `,"stream_mode":"messages"`).events()
		var got []string
		for _, e := range events[2 : len(events)-1] {
			got = append(got, e.name+string(parse[[]wire.Message](t, []byte(e.data))[0].Content))
		}
		contains(t, events[1].name+events[1].data, "messages/metadata", `{"metadata":{`)
		equal(t, "events", got, `[messages/partial"You " messages/partial"You said " messages/partial"You said hi" messages/complete"You said hi"]`)
	})
}

// Wherever a stream breaks, the client gets exactly the rest, from any server.
func TestRejoiningAtEveryEvent(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.pause("7")
		r := s.stream(resume(approve) + `,"stream_mode":["messages-tuple","messages","updates","tasks","checkpoints"],"stream_subgraphs":true`)
		all, other := r.events(), s.another()
		rejoin := func(id string) []sse {
			return other.ok("GET "+r.header.Get("Location"), "", "Last-Event-ID", id).events()
		}
		equal(t, "from the start", rejoin("-1"), fmt.Sprint(all))
		for i, e := range all[:len(all)-1] {
			equal(t, "after "+e.id, rejoin(e.id), fmt.Sprint(all[i+1:]))
		}
		equal(t, "after the end", names(rejoin(all[len(all)-1].id)), "[end]")
		equal(t, "past it", names(rejoin("99999")), "[end]")
	})
}

func TestAnotherAttemptIsAnnounced(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		r := s.stream(say("hold") + `,"stream_mode":"messages-tuple"`)
		first := r.until(`"hold"`)
		s.halt()
		other := s.another()
		second := r.until(`"hold"`)
		s.release <- struct{}{}
		contains(t, first[0].data, `"attempt":1`)
		contains(t, second[0].name+second[0].data, "metadata", `"attempt":2`)
		equal(t, "the second attempt", spoken(t, append(second, r.events()...)), "[desk:You said hold]")

		for id, want := range map[string]string{first[len(first)-1].id: "1", second[1].id: "0"} {
			events := other.ok("GET "+r.header.Get("Location"), "", "Last-Event-ID", id).events()
			equal(t, "announcements after "+id, len(named(events, "metadata")), want)
		}
	})
}

func TestLeaving(t *testing.T) {
	for name, c := range map[string]struct{ route, body, want string }{
		"a stream":           {"POST /threads/t/runs/stream", ``, "running"},
		"a tied stream":      {"POST /threads/t/runs/stream", `,"on_disconnect":"cancel"`, "interrupted"},
		"a tied wait":        {"POST /threads/t/runs/wait", `,"on_disconnect":"cancel"`, "interrupted"},
		"a joined stream":    {"GET /threads/t/runs/r/stream?cancel_on_disconnect=0", ``, "running"},
		"a tied join":        {"GET /threads/t/runs/r/join?cancel_on_disconnect=1", ``, "interrupted"},
		"a tied join stream": {"GET /threads/t/runs/r/stream?cancel_on_disconnect=true", ``, "interrupted"},
	} {
		t.Run(name, func(t *testing.T) {
			served(t, func(t *testing.T, s *site) {
				request := do("hold") + `,"run_id":"r"`
				s.start(request)
				s.ok(c.route, request+c.body+"}").hangUp()
				time.Sleep(time.Second)
				equal(t, "the run", s.status("/threads/t/runs/r"), c.want)
			})
		})
	}
}

func TestCloseHangsUpAndCancelsNothing(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		streaming := s.stream(do("hold") + `,"on_disconnect":"cancel"`)
		run := streaming.header.Get("Content-Location")
		waiting := s.ok("GET "+run+"/join?cancel_on_disconnect=1", "")
		streaming.until(`"first"`)
		s.server.Close()
		for _, r := range []*response{streaming, waiting} {
			if rest, err := io.ReadAll(r.lines); err == nil {
				t.Errorf("a response ended as if the run had: %q", rest)
			}
		}
		time.Sleep(time.Second)
		equal(t, "the run", s.status(run), "running")
	})
}

func TestHeartbeats(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		r := s.stream(do("hold"))
		r.until(`"first"`)
		r.next()
		for range 20 { // for longer than a stalled reader would be given
			start := time.Now()
			equal(t, "an idle stream", r.next().name+time.Since(start).String(), ":5s")
		}
	})
}

func TestAStalledReaderHoldsUpNothingAndIsDropped(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		// A pipe holds nothing, so the server's writes block once the client's buffer is full.
		stalled := s.stream(say(strings.Repeat("word ", 2000)) + `,"stream_mode":"messages-tuple"`)
		run := stalled.header.Get("Content-Location")
		synctest.Wait()
		equal(t, "the run, with nothing read", s.status(run), "success")
		equal(t, "another reader's events", len(s.ok("GET "+run+"/stream", "").events()), "2005")

		time.Sleep(time.Minute)
		if read, err := io.ReadAll(stalled.lines); err == nil || len(read) > 64<<10 {
			t.Errorf("the stalled reader was kept: it read %d bytes, and then %v", len(read), err)
		}
	})
}
