package server_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/internal/wire"
)

func (s *site) history(query string) []wire.State {
	s.t.Helper()
	return as[[]wire.State](s.ok("POST /threads/t/history", query))
}

// source returns what made a checkpoint, and its step.
func source(at wire.State) string {
	return fmt.Sprintf("{%s %s}", bytes.Trim(at.Metadata["source"], `"`), at.Metadata["step"])
}

func TestHistory(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.finish(do(""))
		s.finish(do("ask"))
		all := s.history("")
		var outline []string
		for i, at := range all {
			outline = append(outline, fmt.Sprint(source(at), " ", at.Next, len(at.Interrupts)))
			if i > 0 && (all[i-1].Parent.ID != at.Checkpoint.ID || all[i-1].Checkpoint.ID <= at.Checkpoint.ID) {
				t.Errorf("%+v, whose parent is %+v, follows %+v", all[i-1].Checkpoint, all[i-1].Parent, at.Checkpoint)
			}
		}
		equal(t, "history", outline, "[{loop 4} [second] 1 {input 3} [first] 0 {loop 2} [] 0 {loop 1} [second] 0 {input 0} [first] 0]")

		id := all[1].Checkpoint.ID
		for _, before := range []string{`"%s"`, `{"checkpoint_id":"%s"}`, `{"configurable":{"checkpoint_id":"%s"}}`} {
			page := s.history(fmt.Sprintf(`{"limit":2,"before":`+before+`}`, id))
			equal(t, before, fmt.Sprint(len(page), " ", source(page[0])), "2 {loop 2}")
		}
		equal(t, "before the first", len(s.history(`{"before":"`+all[4].Checkpoint.ID+`"}`)), "0")
		equal(t, "inputs", len(s.history(`{"metadata":{"source":"input"}}`)), "2")

		equal(t, "by id", source(as[wire.State](s.ok("GET /threads/t/state/"+id, ""))), "{input 3}")
		newest := as[wire.State](s.ok("POST /threads/t/state/checkpoint", `{"checkpoint":{"checkpoint_id":"`+all[0].Checkpoint.ID+`"}}`))
		equal(t, "the newest by id", newest.Tasks[0].Interrupts[0].Value, `"door?"`)
		s.refuses(404, "GET /threads/t/state/7", "", "checkpoint")
		s.refuses(404, "GET /threads/t/state/"+wire.CheckpointID(999), "", "not found")
	})
}

func TestEditing(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.finish(do(""))
		edit := as[wire.State](s.ok("POST /threads/t/state", `{"values":{"count":3,"stock":{"pens":2}},"as_node":"first"}`))
		now := s.state()
		equal(t, "the edit's checkpoint", edit.Checkpoint.ID, now.Checkpoint.ID)
		equal(t, "next", fmt.Sprint(now.Next, s.thread().Status), "[second]interrupted")
		equal(t, "continued", s.finish(`{"assistant_id":"flow"`), `{"count":3,"script":[""],"stock":{"pens":2},"trail":["first","second","second"]}`)

		before := s.state().Checkpoint.ID
		s.refuses(422, "POST /threads/t/state", `{"values":{"count":"three"}}`, `"count"`)
		s.refuses(422, "POST /threads/t/state", `{"values":{"cuont":3}}`, `no channel "cuont"`)
		s.refuses(422, "POST /threads/t/state", `{"values":7}`, "must be an object")
		s.refuses(422, "POST /threads/t/state", `{"as_node":"third"}`, `no node "third"`)
		s.refuses(404, "POST /threads/t/state", `{"checkpoint_id":"`+wire.CheckpointID(999)+`"}`, "not found")
		equal(t, "after refusals", s.state().Checkpoint.ID, before)

		s.start(do("hold"))
		s.refuses(409, "POST /threads/t/state", `{"values":{"count":4}}`, "busy")
	})
}

func TestEditingMessages(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		const run = `{"assistant_id":"agent","if_not_exists":"create","input":{"messages":`
		equal(t, "a client's ids", texts(t, s.finish(run+`["one",{"type":"human","id":"m","content":"two"}],"context":null}`)), "one | two | You said two")
		s.ok("POST /threads/t/state", `{"values":{"messages":{"role":"user","id":"m","content":"2"}}}`)
		equal(t, "replaced", texts(t, s.state().Values), "one | 2 | You said two")
		s.refuses(422, "POST /threads/t/state", `{"values":{"messages":[{"type":"remove","id":"x"}]}}`, `"x"`)
		s.refuses(422, "POST /threads/t/runs", run+`[{"role":"robot","content":"x"}]}}`, "message 1", "robot")
		equal(t, "removed by a run", texts(t, s.finish(run+`[{"type":"remove","id":"m"},"three"]}`)), "one | You said two | three | You said three")
		equal(t, "all removed", texts(t, s.finish(run+`[{"type":"remove","id":"__remove_all__"},"four"]}`)), "four | You said four")
	})
}

func TestBranching(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.finish(say("one"))
		fork := s.state().Checkpoint.ID
		s.finish(say("two"))
		asked := s.state().Parent.ID

		equal(t, "an edited prompt", texts(t, s.finish(say("2")+`,"checkpoint":{"checkpoint_ns":"","checkpoint_id":"`+fork+`"}`)), "one | You said one | 2 | You said 2")
		equal(t, "its parent", s.history("")[1].Parent.ID, fork)
		equal(t, "a regenerated reply", texts(t, s.finish(`{"assistant_id":"agent","checkpoint_id":"`+asked+`"`)), "one | You said one | two | You said two")
		equal(t, "through the config", texts(t, s.finish(say("3")+`,"config":{"configurable":{"checkpoint_id":"`+fork+`"}}`)), "one | You said one | 3 | You said 3")
		s.refuses(404, "POST /threads/t/runs", say("x")+`,"checkpoint_id":"`+wire.CheckpointID(999)+`"}`, "not found")
	})
}

func TestASubagentsState(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.finish(say("refund 7"))
		task := as[wire.State](s.ok("GET /threads/t/state?subgraphs=1", "")).Tasks[0]
		equal(t, "its conversation", texts(t, task.State.Values), "7 | ")
		equal(t, "its interrupt", task.State.Tasks[0].Interrupts[0].ID, task.Interrupts[0].ID)
		if s.state().Tasks[0].State != nil {
			t.Error("it came unasked")
		}
		address := fmt.Sprintf(`{"checkpoint":{"checkpoint_ns":%q}}`, task.Checkpoint.Namespace)
		equal(t, "by address", as[wire.State](s.ok("POST /threads/t/state/checkpoint", address)).Next, "[tools]")
		equal(t, "its history", len(s.history(address)), "2")
		s.refuses(404, "POST /threads/t/state/checkpoint", `{"checkpoint":{"checkpoint_ns":"tools:none"}}`, "not found")
	})
}

func TestLongListsAreSentInPieces(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		word := strings.Repeat("x", 400<<10)
		for range 3 {
			s.finish(do(word))
		}
		states := as[[]wire.State](s.ok("POST /threads/t/history", `{"limit":8}`))
		equal(t, "states", len(states), "8")
		equal(t, "the oldest", len(parse[[]string](t, states[7].Values["script"])), "1")
		equal(t, "threads", len(as[[]wire.Thread](s.ok("POST /threads/search", ""))), "1")
	})
}
