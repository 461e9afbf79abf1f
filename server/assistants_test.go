package server_test

import "testing"

func TestAssistants(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		type assistant struct{ Name string }
		search := func(query string) []assistant { return as[[]assistant](s.ok("POST /assistants/search", query)) }
		equal(t, "all", search(""), "[{agent} {flow}]")
		equal(t, "by graph", search(`{"graph_id":"flow"}`), "[{flow}]")
		equal(t, "by name", search(`{"name":"AG","metadata":{"created_by":"system"}}`), "[{agent}]")
		equal(t, "past the end", s.ok("POST /assistants/search", `{"offset":9}`).text(), "[]")
		equal(t, "the next page", s.ok("POST /assistants/search", `{"limit":1}`).header.Get("X-Pagination-Next"), "1")
		equal(t, "the last page", search(`{"limit":1,"offset":1}`), "[{flow}]")
		equal(t, "count", s.ok("POST /assistants/count", "").text(), "2")

		// This is uuid5 of "agent" in LangGraph's namespace.
		const id = "fe096781-5601-53d2-b2f6-0d3403f7e9ca"
		contains(t, s.ok("GET /assistants/agent", "").text(), id)
		equal(t, "by id", as[assistant](s.ok("GET /assistants/"+id, "")), "{agent}")
		s.refuses(404, "GET /assistants/nobody", "", `"agent" "flow"`)
		contains(t, s.ok("GET /assistants/flow/schemas", "").text(), `"graph_id":"flow"`, `"state_schema":null`)
		equal(t, "drawing", as[struct {
			Nodes []struct{ ID string }
			Edges []struct{ Source, Target string }
		}](s.ok("GET /assistants/flow/graph", "")), "{[{__start__} {first} {second} {__end__}] [{__start__ first} {first second} {second __end__}]}")
	})
}
