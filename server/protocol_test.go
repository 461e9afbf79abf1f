package server_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

// These tests are of the thread protocol, and of the stream of a thread's runs.

func starting(text string) string { return `{"id":1,"method":"run.start","params":` + say(text) + "}}" }

func responding(id, answer string) string {
	return fmt.Sprintf(`{"id":2,"method":"input.respond","params":{"namespace":[],"interrupt_id":%q,"response":%s}}`, id, answer)
}

type commandReply struct {
	Type, Error, Message string
	Meta                 struct {
		Through uint64 `json:"applied_through_seq"`
	}
}

// command sends one to the thread "t", and lets its run get as far as it can.
func (s *site) command(body string) commandReply {
	s.t.Helper()
	reply := as[commandReply](s.ok("POST /threads/t/commands", body))
	synctest.Wait()
	return reply
}

type threadEvent struct {
	ID     string `json:"event_id"`
	Seq    uint64
	Method string
	Params struct {
		Namespace []string
		Node      string
		Data      json.RawMessage
	}
}

// String gives the event's depth as dots, and its kind.
func (e threadEvent) String() string {
	var data struct{ Event string }
	_ = json.Unmarshal(e.Params.Data, &data)
	if data.Event == "" {
		data.Event = e.Method
	}
	return strings.Repeat(".", len(e.Params.Namespace)) + data.Event
}

const everyChannel = `{"channels":["values","checkpoints","lifecycle","input","messages","tools","updates","custom"]`

// subscribe takes a filter without its last brace.
func (s *site) subscribe(filter string) *response {
	s.t.Helper()
	return s.ok("POST /threads/t/stream/events", filter+"}")
}

// soFar reads a stream up to its next heartbeat.
func (r *response) soFar() (events []sse) {
	r.t.Helper()
	for e := r.next(); e.name != ":" && e.name != ""; e = r.next() {
		events = append(events, e)
	}
	return events
}

func (r *response) threadEvents() (events []threadEvent) {
	r.t.Helper()
	for _, e := range r.soFar() {
		events = append(events, parse[threadEvent](r.t, []byte(e.data)))
	}
	return events
}

// replayed returns what a new stream gets.
func (s *site) replayed(filter string) []threadEvent {
	s.t.Helper()
	stream := s.subscribe(filter)
	defer stream.hangUp()
	return stream.threadEvents()
}

// rejoined returns what the stream of a thread's runs has after an event.
func (s *site) rejoined(route, id string) []sse {
	s.t.Helper()
	stream := s.ok(route, "", "Last-Event-ID", id)
	defer stream.hangUp()
	return stream.soFar()
}

func identities(events []threadEvent) (all []string) {
	for _, e := range events {
		all = append(all, fmt.Sprint(e.Seq, e.ID, e.Params.Namespace, string(e.Params.Data)))
	}
	return all
}

func TestAThreadsEventsTellItsRuns(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		const channels = `{"channels":["lifecycle","input","tools"]`
		stream := s.another().subscribe(channels) // The thread does not exist yet.
		s.command(starting("refund 7"))
		first := stream.threadEvents()
		equal(t, "up to the pause", first, "[running .tool-started .started ..tool-started .interrupted .input.requested interrupted]")
		equal(t, "the subagent's namespace", first[2].Params.Namespace, "[tools:"+s.state().Tasks[0].ID+"]")
		contains(t, string(first[2].Params.Data), `"graph_name":"billing"`, `"type":"toolCall"`)

		id := s.state().Interrupts[0].ID
		contains(t, string(first[5].Params.Data), id, "action_requests")
		reply := s.command(responding(id, approve))
		second := stream.threadEvents()
		second = slices.DeleteFunc(second, func(e threadEvent) bool {
			return e.Method == "input.answered" && strings.Contains(string(e.Params.Data), id)
		})
		equal(t, "after the answer", second, "[running .tool-started .started ..tool-started ..tool-finished .completed .tool-finished completed]")
		if through := reply.Meta.Through; through < first[6].Seq || through >= second[0].Seq {
			t.Errorf("applied_through_seq is %d, which is not between %d and %d", through, first[6].Seq, second[0].Seq)
		}
		equal(t, "again", s.command(responding(id, approve)).Error+s.refunded(), "no_such_interrupt[7]")
	})
}

func TestEventsAreTheSameOnEveryConnection(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		stream := s.subscribe(everyChannel)
		s.command(starting("write /a"))
		first := stream.threadEvents()
		s.command(starting("hi"))
		second := stream.threadEvents()
		equal(t, "a reply", second, "[running checkpoints values message-start content-block-start content-block-delta content-block-delta "+
			"content-block-delta content-block-finish message-finish updates checkpoints values completed]")
		all := slices.Concat(first, second)
		for i := 1; i < len(all); i++ {
			if all[i].Seq <= all[i-1].Seq || slices.ContainsFunc(all[:i], func(e threadEvent) bool { return e.ID == all[i].ID }) {
				t.Errorf("event %d has the seq %d and the id %s", i, all[i].Seq, all[i].ID)
			}
		}

		other := s.another()
		equal(t, "with no cursor", identities(other.replayed(everyChannel)), fmt.Sprint(identities(second)))
		for _, i := range []int{0, 5, len(first) - 1, len(first) + 3, len(all) - 1} {
			equal(t, "after a cursor", identities(other.replayed(fmt.Sprintf(`%s,"since":%d`, everyChannel, all[i].Seq))), fmt.Sprint(identities(all[i+1:])))
		}
		endings := []threadEvent{second[0], second[len(second)-1]}
		equal(t, "filtered", identities(other.replayed(`{"channels":["lifecycle"]`)), fmt.Sprint(identities(endings)))
	})
}

func TestFilters(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.command(starting("refund 7"))
		const tools = `{"channels":["tools","lifecycle"],"namespaces":`
		equal(t, "the root", s.replayed(tools+`[[]],"depth":0`), "[running interrupted]")
		equal(t, "any task of a node", s.replayed(tools+`[["tools"]],"depth":0`), "[.tool-started .started .interrupted]")
		equal(t, "another task", s.replayed(tools+`[["tools:other"]]`), "[]")
		s.refuses(422, "POST /threads/t/stream/events", `{"channels":["tokens"]}`, "messages")
		s.refuses(422, "POST /threads/t/stream/events", `{}`, "channels")

		s.finish(do("fail"))
		events := s.replayed(`{"channels":["custom","lifecycle"]`)
		equal(t, "a workflow", events, "[running custom failed]")
		contains(t, string(events[1].Params.Data)+string(events[2].Params.Data), `{"payload":{"percent":50}}`, "out of ink")
		equal(t, "by another name", s.replayed(`{"channels":["custom:other"]`), "[]")
	})
}

func TestAPauseIsToldWhateverBecameOfItsEvents(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.command(starting("refund 7"))
		subagent := `{"channels":["values"],"namespaces":[["tools:` + s.state().Tasks[0].ID + `"]]`
		const channels = `{"channels":["values","input","lifecycle"]`
		time.Sleep(time.Hour)
		equal(t, "once they have expired", s.replayed(channels), "[running values input.requested interrupted]")
		equal(t, "the subagent", texts(t, parse[wire.Object](t, s.replayed(subagent)[0].Params.Data)), "7 | ")
		s.ok("POST /threads/t/state", `{"values":{"files":{"/a":"text"}}}`)
		equal(t, "after an edit", s.replayed(channels), "[input.requested]")
	})
}

func TestAReplayLeavesAChildWithItsNewestValues(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.command(starting("refund 7"))
		earlier := s.replayed(`{"channels":["values"]`)
		named := s.replayed(`{"channels":["values"],"namespaces":[["tools:` + s.state().Tasks[0].ID + `"]]`)
		for seen := range len(earlier) + 1 {
			// A client has had the end of an earlier replay, and skips those ids.
			fresh := slices.DeleteFunc(slices.Clone(named), func(e threadEvent) bool {
				return slices.ContainsFunc(earlier[seen:], func(old threadEvent) bool { return old.ID == e.ID })
			})
			equal(t, "the last values", texts(t, parse[wire.Object](t, fresh[len(fresh)-1].Params.Data)), "7 | ")
		}
	})
}

func TestAStreamFollowsRunsInTheOrderThatTheyExecute(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.finish(say("zero"))
		stream := s.subscribe(`{"channels":["lifecycle"]`)
		stream.soFar()
		var order []string
		read := func() {
			for _, e := range stream.threadEvents() {
				order = append(order, strings.Split(e.ID, ":")[1]+" "+e.String())
			}
		}
		for _, request := range []string{
			say("late") + `,"run_id":"late","after_seconds":60`,
			say("hold") + `,"run_id":"held"`,
			say("hold") + `,"run_id":"undone","multitask_strategy":"interrupt"`,
			say("next") + `,"run_id":"next","multitask_strategy":"rollback"`,
		} {
			s.start(request)
			read()
		}
		for !slices.Contains(order, "late completed") {
			read()
		}
		order = slices.DeleteFunc(order, func(e string) bool { return strings.HasSuffix(e, "interrupted") })
		equal(t, "events", order, "[held running undone running next running next completed late running late completed]")
	})
}

func TestAReplyThatStartsAgainIsNotDoubled(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.command(starting("stumble"))
		const messages = `{"channels":["messages"]`
		equal(t, "withdrawn", s.replayed(messages)[:5], "[message-start content-block-start content-block-delta error message-start]")

		s.command(starting("hold"))
		time.Sleep(2 * time.Second) // Its tokens are stored by then.
		s.halt()
		other := s.another()
		close(s.release)
		synctest.Wait()
		kinds := slices.DeleteFunc(other.replayed(messages), func(e threadEvent) bool { return strings.HasPrefix(e.String(), "content") })
		equal(t, "after a restart", kinds, "[message-start error message-start message-finish]")
	})
}

// dictating is a model that writes a long call in small pieces, and waits before it ends.
type dictating struct {
	model.Model
	shop *shop
}

func (m dictating) Generate(ctx context.Context, _ model.Request, emit func(model.Delta)) (model.Message, error) {
	call := modeltest.Call("write", `{"text":"`+strings.Repeat("x", 10_000)+`"}`)
	for piece := range slices.Chunk([]byte(call.Args), 10) {
		emit(model.Delta{Kind: model.PartCall, CallID: "c", Name: call.Name, Text: string(piece)})
	}
	return model.Assistant("", call), m.shop.hold(ctx)
}

func TestRepliesSideBySideStayApartAndSmall(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shop := newShop(t)
		b := graph.New("flow", state.Messages)
		b.Node("write", func(ctx context.Context, t *graph.Task) error {
			reply, err := t.Generate(ctx, dictating{modeltest.Script(), shop}, model.Request{Messages: state.Messages.Get(t)})
			state.Messages.Add(t, reply)
			return err
		})
		b.Fanout(graph.Start, func(state.Reader) []graph.Target { return []graph.Target{graph.Send("write"), graph.Send("write")} }, "write")
		var err error
		shop.graphs["agent"], err = b.Compile(graph.Config{Checkpointer: shop.saver})
		must(t, err)
		s := shop.another()
		s.command(starting("Go."))
		close(s.release)

		size, finished := 0, map[string]bool{}
		for _, e := range s.replayed(`{"channels":["messages"]`) {
			size += len(e.Params.Data)
			if e.String() == "message-finish" {
				finished[e.Params.Node] = true
			}
		}
		if len(finished) != 2 || size > 300_000 {
			t.Errorf("two replies of 10 KB took %d bytes, under the nodes %v", size, finished)
		}
	})
}

func TestBadCommandsChangeNothing(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		equal(t, "with no thread", s.command(responding(strings.Repeat("0", 32), approve)).Error, "invalid_argument")
		id := s.pause("7")[0]
		twice := fmt.Sprintf(`{"interrupt_id":%q,"response":%s}`, id, approve)
		for body, code := range map[string]string{
			`{"id":1,"method":"state.get"}`:                      "unknown_command",
			`{"id":1,"method":"run.start"}`:                      "invalid_argument",
			`{"id":1,"method":"run.start","params":{"input":7}}`: "invalid_argument",
			`{"id":1,"method":"input.respond"}`:                  "no_such_interrupt",
			responding("x", approve):                             "no_such_interrupt",
			responding(id, `"yes"`):                              "invalid_argument",
			`{"id":1,"method":"input.respond","params":{"responses":[` + twice + "," + twice + `]}}`: "invalid_argument",
		} {
			reply := s.command(body)
			equal(t, body, reply.Type+" "+reply.Error, "error "+code)
		}
		equal(t, "runs and refunds", fmt.Sprint(len(as[[]wire.Run](s.ok("GET /threads/t/runs", ""))), s.refunded()), "1[]")
	})
}

func TestCommandsObeyRoles(t *testing.T) {
	atDesk(t, func(t *testing.T, d *desk) {
		ana, bo, rev := d.by("ana"), d.by("bo"), d.by("rev")
		early := bo.subscribe(everyChannel)
		ana.command(strings.Replace(starting("refund 7"), `"input"`, `"principal":"root","input"`, 1))
		answer := responding(ana.state().Interrupts[0].ID, approve)
		equal(t, "refusals", []string{ana.command(answer).Error, bo.command(answer).Error, rev.command(starting("hi")).Error},
			"[permission_denied invalid_argument permission_denied]")
		equal(t, "the reviewer's answer", rev.command(answer).Type+d.refunded(), "success[7]")
		contains(t, ana.ok("GET /threads/t/decisions", "").text(), `"by":"rev"`)
		contains(t, ana.ok("GET /command/show?thread=t", "").text(), `"principal":"ana"`)
		equal(t, "what bo saw, having asked before the thread was made", early.threadEvents(), "[]")

		// A stream does not follow the id to its next owner.
		late := ana.subscribe(everyChannel)
		late.soFar()
		ana.call(204, "DELETE /threads/t", "")
		bo.command(starting("mine"))
		equal(t, "what ana saw of bo's", late.threadEvents(), "[]")
		contains(t, fmt.Sprint(early.until("completed")), "Heard: mine")
	})
}

func TestJoiningAThread(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.finish(say("zero"))
		names := func(events []sse) (all []string) {
			for _, e := range events {
				all = append(all, e.name)
			}
			return all
		}
		const route = "GET /threads/t/stream"
		stream := s.ok(route, "")
		s.start(say("one") + `,"stream_mode":"updates"`)
		s.start(do("fail") + `,"stream_mode":"custom"`)
		events := stream.soFar()
		equal(t, "from now", names(events), "[metadata updates metadata metadata custom error metadata]")
		contains(t, events[2].data, `"status":"run_done"`)
		for _, i := range []int{0, 1, 2, 3, 6} {
			equal(t, "after "+events[i].id, s.rejoined(route, events[i].id), fmt.Sprint(events[i+1:]))
		}
		equal(t, "lifecycles from the start", len(s.rejoined(route+"?stream_modes=lifecycle", "-")), "6")
		states := s.rejoined(route+"?stream_mode=state_update", "-")
		equal(t, "states", names(states), "[state_update state_update state_update]")
		contains(t, states[1].data, "You said one")
		s.refuses(422, route+"?stream_modes=values", "", "run_modes")
		s.call(422, route, "", "Last-Event-ID", "17")
	})
}

// overtaken leaves the thread "t" with runs that executed in another order than they were sent.
var overtaken = map[string]func(*site){
	"a delayed run": func(s *site) {
		s.start(say("last") + `,"run_id":"last","after_seconds":60`)
		s.finish(say("one"))
		s.finish(say("two"))
		time.Sleep(time.Minute)
	},
	"input behind a pause": func(s *site) {
		s.start(say("hold"))
		s.start(say("refund 7 8"))
		s.start(say("last") + `,"run_id":"last"`)
		s.release <- struct{}{}
		synctest.Wait()
		for _, in := range s.state().Interrupts {
			s.command(responding(in.ID, approve))
		}
	},
}

func TestAStreamThatComesBackMissesNoRunThatWasOvertaken(t *testing.T) {
	for name, prepare := range overtaken {
		t.Run(name, func(t *testing.T) {
			served(t, func(t *testing.T, s *site) {
				prepare(s)
				synctest.Wait()
				const channels = `{"channels":["lifecycle"],"namespaces":[[]],"depth":0`
				all := s.replayed(channels + `,"since":0`)
				last := all[len(all)-2:]
				contains(t, last[0].ID, "synth:last:")
				equal(t, "with no cursor", identities(s.replayed(channels)), fmt.Sprint(identities(last)))
				for i, e := range all {
					rest := s.replayed(fmt.Sprintf(`%s,"since":%d`, channels, e.Seq))
					equal(t, "after a cursor", identities(rest), fmt.Sprint(identities(all[i+1:])))
				}

				const route = "GET /threads/t/stream?stream_modes=lifecycle"
				frames := s.rejoined(route, "-")
				for i, f := range frames {
					equal(t, "after "+f.id, s.rejoined(route, f.id), fmt.Sprint(frames[i+1:]))
				}
			})
		})
	}
}

func TestTheLastRunIsTheOneThatExecutedLast(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.start(do("ask") + `,"after_seconds":60`)
		s.finish(say("hi"))
		time.Sleep(time.Minute)
		synctest.Wait()
		for _, answer := range []string{`"red"`, `"blue"`} {
			s.command(responding(s.state().Interrupts[0].ID, answer))
		}
		contains(t, string(s.state().Values["trail"]), `"red","blue"`)
	})
}

func TestARunThatWasSteeredIsReplayed(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.command(starting("hold"))
		s.start(say("next"))
		steering := s.start(say("more") + steer)
		close(s.release)
		synctest.Wait()
		contains(t, s.ok("GET "+steering, "").text(), "joined_run_id")
		equal(t, "with no cursor", s.replayed(`{"channels":["lifecycle"]`), "[running completed]")
	})
}

// conversations gives the messages of each values event, with "-" for one that is removed.
func conversations(t *testing.T, events []threadEvent) (all []string) {
	for _, e := range events {
		var shown []string
		for _, m := range parse[struct {
			Messages []struct{ Type, Content string }
		}](t, e.Params.Data).Messages {
			shown = append(shown, cmp.Or(m.Content, strings.Replace(m.Type, "remove", "-", 1)))
		}
		all = append(all, strings.Join(shown, ","))
	}
	return all
}

func TestAReplyThatBreaksOffIsTakenOutOfTheValues(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		const values = `{"channels":["values"]`
		stream := s.subscribe(values)
		run := s.start(say("hold"))
		synctest.Wait()
		s.call(204, "POST "+run+"/cancel?wait=1", "")
		events := stream.threadEvents()
		equal(t, "a stop", conversations(t, events), "[hold hold,- hold]")
		equal(t, "its replay", identities(s.replayed(values)), fmt.Sprint(identities(events)))

		s.start(`{"assistant_id":"agent"`)
		time.Sleep(2 * time.Second) // Its tokens are stored by then.
		s.halt()
		other := s.another()
		close(s.release)
		synctest.Wait()
		contains(t, fmt.Sprint(conversations(t, other.replayed(values))), "hold,- hold ", "hold,You said hold]")
	})
}

func TestStreamsHaveTheStateThatARollbackLeaves(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.finish(say("one"))
		stream := s.subscribe(`{"channels":["values"]`)
		joined := s.ok("GET /threads/t/stream?stream_modes=state_update", "")
		run := s.start(say("hold"))
		stream.soFar()
		joined.soFar()
		s.call(204, "POST "+run+"/cancel?wait=1&action=rollback", "")
		contains(t, fmt.Sprint(conversations(t, stream.threadEvents())), " one,You said one]")
		states := named(joined.soFar(), "state_update")
		if len(states) != 1 || !strings.Contains(states[0], "You said one") || strings.Contains(states[0], "hold") {
			t.Errorf("the states are %q", states)
		}
	})
}

func TestAWrongTypeIsNamedAsItWasSent(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.refuses(422, "POST /assistants", `{"graph_id":"agent","context":"x"}`, "the body: context must be an object")
		s.refuses(422, "POST /runs/batch", `[{"assistant_id":7}]`, "its body: assistant_id must be a string")
		s.refuses(422, "POST /threads/t/stream/events", `{"since":-1}`, "since must be a whole number from 0")
	})
}
