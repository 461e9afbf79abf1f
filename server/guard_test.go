package server_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server"
)

// userHeader takes a request to be from whoever its header X-User names.
func userHeader(r *http.Request) (server.Principal, error) {
	name := r.Header.Get("X-User")
	if name == "" {
		return server.Principal{}, errors.New("who are you?")
	}
	return server.Principal{Name: name, Role: agent.RoleAdmin}, nil
}

func TestGuard(t *testing.T) {
	var (
		none   = server.Config{}
		token  = server.Config{Token: "s3cret"}
		named  = server.Config{Token: "s3cret", Hosts: []string{"Agents.Example.com"}}
		shared = server.Config{Token: "s3cret", Origins: []string{"https://App.example.com:443/"}}
		byName = server.Config{Authenticate: userHeader}
		own    = server.Config{Authorize: func(r *http.Request) error {
			if r.Header.Get("X-User") != "ada" {
				return errors.New("who are you?")
			}
			return nil
		}}
	)
	type headers = map[string]string
	const far, key = "192.0.2.7:4000", "X-Api-Key"
	for name, c := range map[string]struct {
		config            server.Config
		route, host, peer string
		headers           headers
		status            int
	}{
		"this machine":                     {config: none, status: 200},
		"this machine by IPv6":             {config: none, host: "[::1]:2024", peer: "[::1]:4000", status: 200},
		"localhost":                        {config: none, host: "LocalHost.:2024", status: 200},
		"another machine":                  {config: none, peer: far, status: 403},
		"a proxy on this machine":          {config: none, headers: headers{"X-Forwarded-For": "192.0.2.7"}, status: 403},
		"a proxy that names only the host": {config: none, headers: headers{"X-Forwarded-Host": "agents.example.com"}, status: 403},
		"a proxy with the standard header": {config: none, route: "GET /", headers: headers{"Forwarded": "for=192.0.2.7"}, status: 403},
		"a proxy with an empty header":     {config: none, headers: headers{"X-Real-IP": ""}, status: 403},
		"a proxy, and a token":             {config: token, headers: headers{"Via": "1.1 proxy", key: "s3cret"}, status: 200},
		"a proxy, and the program's check": {config: own, headers: headers{"Via": "1.1 proxy", "X-User": "ada"}, status: 200},
		"a principal":                      {config: byName, peer: far, headers: headers{"X-User": "ada"}, status: 200},
		"no principal":                     {config: byName, status: 401},
		"a rebound name":                   {config: none, host: "evil.example:2024", headers: headers{"Origin": "http://evil.example:2024", "Sec-Fetch-Site": "same-origin"}, status: 403},
		"a rebound name, on the page":      {config: none, route: "GET /", host: "localhost.evil.example", status: 403},
		"the server's own page":            {config: none, headers: headers{"Origin": "http://127.0.0.1:2024"}, status: 200},
		"its page behind a proxy":          {config: none, headers: headers{"Origin": "https://agents.example.com", "Sec-Fetch-Site": "same-origin"}, status: 200},
		"another site":                     {config: none, headers: headers{"Origin": "https://evil.example"}, status: 403},
		"another port":                     {config: none, headers: headers{"Origin": "http://127.0.0.1:3000", "Sec-Fetch-Site": "same-site"}, status: 403},
		"a sandboxed frame":                {config: none, headers: headers{"Origin": "null"}, status: 403},
		"another site's script tag":        {config: none, route: "GET /assistants/agent", headers: headers{"Sec-Fetch-Site": "cross-site"}, status: 403},
		"a link to the page":               {config: none, route: "GET /", headers: headers{"Sec-Fetch-Site": "cross-site"}, status: 200},
		"another site's preflight":         {config: shared, route: "OPTIONS /threads", headers: headers{"Origin": "https://evil.example", "Access-Control-Request-Method": "POST"}, status: 403},
		"a listed site's preflight":        {config: shared, route: "OPTIONS /threads", headers: headers{"Origin": "https://app.example.com", "Access-Control-Request-Method": "POST"}, status: 204},
		"a listed site":                    {config: shared, headers: headers{"Origin": "https://app.example.com", "Sec-Fetch-Site": "cross-site", key: "s3cret"}, status: 200},
		"a listed site, no token":          {config: shared, headers: headers{"Origin": "https://app.example.com"}, status: 401},
		"no token":                         {config: token, status: 401},
		"a wrong token":                    {config: token, headers: headers{key: "s3cre"}, status: 401},
		"another scheme":                   {config: token, headers: headers{"Authorization": "Basic s3cret"}, status: 401},
		"an API key":                       {config: token, host: "any.example", peer: far, headers: headers{key: "s3cret"}, status: 200},
		"a bearer, and a stray key":        {config: token, headers: headers{"Authorization": "bearer s3cret", key: "unrelated"}, status: 200},
		"health needs no token":            {config: token, route: "GET /ok", status: 200},
		"nor does the page":                {config: token, route: "GET /", status: 200},
		"but its data does":                {config: token, route: "GET /page/threads", status: 401},
		"and so does info":                 {config: token, route: "GET /info", status: 401},
		"a way out of the assets":          {config: token, route: "GET /assets/../info", status: 401},
		"an escaped way into them":         {config: token, route: "GET /threads/..%2Fassets%2Fx", status: 401},
		"a listed host":                    {config: named, host: "agents.example.com", headers: headers{key: "s3cret"}, status: 200},
		"an unlisted host":                 {config: named, host: "any.example", headers: headers{key: "s3cret"}, status: 403},
		"the program allows":               {config: own, peer: far, headers: headers{"X-User": "ada"}, status: 200},
		"the program refuses":              {config: own, status: 403},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newShop(t).serve(queue.Config{}, c.config)
				method, path, _ := strings.Cut(cmp.Or(c.route, "POST /threads"), " ")
				r, w := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
				r.Host, r.RemoteAddr = cmp.Or(c.host, "127.0.0.1:2024"), cmp.Or(c.peer, "127.0.0.1:4000")
				for name, value := range c.headers {
					r.Header.Set(name, value)
				}
				if s.server.ServeHTTP(w, r); w.Code != c.status {
					t.Errorf("status %d, want %d: %s", w.Code, c.status, w.Body)
				}
				listed := c.headers["Origin"] == "https://app.example.com"
				if allowed := w.Header().Get("Access-Control-Allow-Origin"); (allowed != "") != listed {
					t.Errorf("Access-Control-Allow-Origin is %q", allowed)
				}
				if listed {
					contains(t, w.Header().Get("Access-Control-Expose-Headers"), "Content-Location", "X-Pagination-Next")
				}
				if c.status >= 400 {
					equal(t, "threads", s.ok("POST /threads/count", "", key, "s3cret", "X-User", "ada").text(), "0")
				}
			})
		})
	}
}

func TestAProxyThatAddsNoHeader(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		guarded := s.serve(queue.Config{}, server.Config{Token: "s3cret"})
		for at, want := range map[*site]int{s: 403, guarded: 200} {
			r, w := httptest.NewRequest(http.MethodPost, "http://127.0.0.1:2024/threads/count", nil), httptest.NewRecorder()
			r.RemoteAddr, r.Proto, r.ProtoMinor = "127.0.0.1:4000", "HTTP/1.0", 0
			r.Header.Set("X-Api-Key", "s3cret")
			at.server.ServeHTTP(w, r)
			equal(t, "status", w.Code, fmt.Sprint(want))
		}
	})
}

func TestBadSettings(t *testing.T) {
	for want, c := range map[string]server.Config{
		"token":              {Token: "s3cret\n"},
		`host "a.example:1"`: {Hosts: []string{"a.example:1"}},
		`origin "*"`:         {Origins: []string{"*"}},
		`origin ""`:          {Origins: []string{""}},
		`origin "null"`:      {Origins: []string{"null"}},
		"one site":           {Origins: []string{"https://a.example/app"}},
	} {
		if err := c.Err(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%+v gave %v, want an error about %s", c, err, want)
		}
	}
}

// blanks is a body with no end, which counts what is read of it.
type blanks struct{ read int }

func (b *blanks) Read(p []byte) (int, error) {
	b.read += copy(p, strings.Repeat(" ", len(p)))
	return len(p), nil
}

func TestLargeBodies(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		post := func(body io.Reader, length int64) int {
			r, w := httptest.NewRequest(http.MethodPost, "http://localhost/threads", body), httptest.NewRecorder()
			r.RemoteAddr, r.ContentLength = "127.0.0.1:4000", length
			s.server.ServeHTTP(w, r)
			return w.Code
		}
		var declared, endless blanks
		equal(t, "a declared excess, and bytes read", []int{post(&declared, 32<<20+1), declared.read}, "[413 0]")
		equal(t, "an endless body", post(&endless, -1), "413")
		equal(t, "the limit itself", post(io.LimitReader(new(blanks), 32<<20), 32<<20), "200")
	})
}

func TestBodiesAsPeopleSendThem(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		for _, body := range []string{"", "null", "{}", "\uFEFF{\r\n}\r\n", `{"thread_id":null,"metadata":null,"novel":1}`} {
			s.ok("POST /threads", body)
		}
		s.refuses(422, "POST /threads", `{"thread_id":`, "not valid")
		s.refuses(422, "POST /threads", `{} {}`, "not valid")
		s.refuses(422, "POST /threads", `[]`, "must be an object")
		s.refuses(422, "POST /threads", `{"thread_id":7}`, "thread_id must be a string")
		s.refuses(422, "POST /threads", "{\"thread_id\":\"caf\xe9\"}", "UTF-8")
		equal(t, "threads", s.ok("POST /threads/count", "").text(), "5")
	})
}

func TestRoutesLeftOut(t *testing.T) {
	served(t, func(t *testing.T, s *site) {
		for _, route := range []string{"PATCH /threads/t/state", "GET /threads/t/stream/events"} {
			s.refuses(405, route, "", "not supported")
		}
		s.refuses(404, "GET /agents", "", "no route GET /agents")
		equal(t, "health", s.ok("GET /ok", "").text(), `{"ok":true}`)
		contains(t, s.ok("GET /info", "").text(), `"crons":true`, `"version":"`)
	})
}
