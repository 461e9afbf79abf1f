package server_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

type storedItem struct {
	Key     string
	Version int64
}

func (s *site) put(namespace, key, value, fields string) {
	s.t.Helper()
	s.call(204, "PUT /store/items", fmt.Sprintf(`{%s "namespace": %s, "key": %q, "value": %s}`, fields, namespace, key, value))
}

func (s *site) found(query string) string {
	s.t.Helper()
	var keys []string
	for _, item := range as[struct{ Items []storedItem }](s.ok("POST /store/items/search", query)).Items {
		keys = append(keys, item.Key)
	}
	return strings.Join(keys, " ")
}

func TestStoreItems(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		const get = "GET /store/items?namespace=users.ana&key=a/b"
		equal(t, "a missing item", s.ok(get, "").text(), "null")
		s.put(`["users", "ana"]`, "a/b", `{"id": 9007199254740993}`, `"if_version": 0, "index": ["id"],`)
		contains(t, s.ok(get, "").text(), `{"namespace":["users","ana"],"key":"a/b","value":{"id":9007199254740993},"created_at":"2000-01-01T00:00:00Z"`)

		first := fmt.Sprintf(`"if_version": %d,`, as[storedItem](s.ok(get, "")).Version)
		time.Sleep(time.Second)
		s.put(`["users", "ana"]`, "a/b", `{}`, first)
		contains(t, s.ok(get, "").text(), `"created_at":"2000-01-01T00:00:00Z","updated_at":"2000-01-01T00:00:01Z"`)
		address := `"namespace": ["users", "ana"], "key": "a/b"`
		s.refuses(409, "PUT /store/items", `{`+first+address+`, "value": {}}`, "expected version")
		s.refuses(409, "DELETE /store/items", `{`+first+address+`}`, "expected version")
		for range 2 {
			s.call(204, "DELETE /store/items", `{`+address+`}`)
		}
		equal(t, "a deleted item", s.ok(get, "").text(), "null")
	})
}

func TestStoreExpiry(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		for _, key := range []string{"got", "read", "sought"} {
			s.put(`["a"]`, key, `{}`, `"ttl": 1.5,`)
		}
		time.Sleep(time.Minute)
		contains(t, s.ok("GET /store/items?namespace=a&key=read", "").text(), `"expires_at":"2000-01-01T00:01:30Z"`)
		contains(t, s.ok("GET /store/items?namespace=a&key=got&refresh_ttl=true", "").text(), `"expires_at":"2000-01-01T00:02:30Z"`)
		equal(t, "renewed", s.found(`{"query": "sought", "refresh_ttl": true}`), "sought")
		time.Sleep(time.Minute)
		equal(t, "after two minutes", s.found(`{}`), "got sought")
		time.Sleep(time.Minute)
		equal(t, "after three", s.ok("POST /store/items/search", `{}`).text(), `{"items":[]}`)
		equal(t, "namespaces", s.ok("POST /store/namespaces", `{}`).text(), `{"namespaces":[]}`)
	})
}

func TestStoreSearch(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.put(`["acme"]`, "a", `{"n": 9, "o": {"x": 1, "y": 2}, "text": "black coffee"}`, "")
		s.put(`["acme", "docs"]`, "b", `{"n": 10, "o": {}, "x.y": true}`, "")
		s.put(`["acme-corp", "docs"]`, "c", `{"n": 11, "o": null}`, "")
		for query, want := range map[string]string{
			`{"namespace_prefix": [], "filter": null, "query": null}`: "a b c",
			`{"namespace_prefix": ["acme"]}`:                          "a b",
			`{"limit": 1, "offset": 1}`:                               "b",
			`{"filter": {"n": {"$gte": 10, "$ne": 11}}}`:              "b",
			`{"filter": {"n": {"$in": [9, 11]}}}`:                     "a c",
			`{"filter": {"o": {"x": {"$lt": 2}}}}`:                    "a",
			`{"filter": {"o": {}}}`:                                   "b",
			`{"filter": {"o": null}}`:                                 "c",
			`{"filter": {"x.y": true}}`:                               "b",
			`{"query": "Coffee"}`:                                     "a",
		} {
			equal(t, query, s.found(query), want)
		}
		contains(t, s.ok("POST /store/items/search", `{}`).text(), `"score":null`)
		equal(t, "namespaces", s.ok("POST /store/namespaces", `{"prefix": ["*"], "suffix": ["docs"], "max_depth": 1}`).text(), `{"namespaces":[["acme"],["acme-corp"]]}`)
	})
}

func TestStoreRefusals(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		s.refuses(400, "PUT /store/items", `{"namespace": [], "key": "k", "value": {}}`, "namespace")
		s.refuses(400, "GET /store/items?key=k", "", "namespace")
		s.refuses(422, "GET /store/items?namespace=a..b&key=k", "", "label is empty")
		s.refuses(422, "DELETE /store/items", `{"namespace": ["a"]}`, "key is empty")
		for fields, why := range map[string]string{
			`"namespace": ["a.b"]`: "dot",
			`"namespace": [""]`:    "label is empty",
			`"namespace": "a"`:     "must be a list",
			`"key": "\u0000"`:      "NUL",
			`"value": [1]`:         "must be an object",
			`"value": null`:        "must be an object",
			`"ttl": 0`:             "above 0",
			`"ttl": 1e300`:         "100 years",
			`"value": {"a": "` + strings.Repeat("x", 1<<20) + `"}`: "may have 1048576",
		} {
			s.refuses(422, "PUT /store/items", `{"namespace": ["a"], "key": "k", "value": {}, `+fields+`}`, why)
		}
		s.refuses(422, "POST /store/items/search", `{"filter": {"n": {"$like": 1}}}`, `unknown operator "$like"`)
		s.refuses(422, "POST /store/items/search", `{"filter": `+strings.Repeat(`{"a":`, 30)+`1`+strings.Repeat(`}`, 31), "nested")
		s.refuses(422, "POST /store/items/search", `{"limit": 1001}`, "may be 1000")
		s.refuses(422, "POST /store/namespaces", `{"max_depth": -1}`, "negative")
		equal(t, "items", s.found(`{}`), "")
	})
}
