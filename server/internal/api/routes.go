// Package api serves the HTTP routes that the official LangGraph clients call.
// It translates between their JSON and the thread service.
package api

import (
	"cmp"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// Options are the API's settings. Package server documents them.
type Options struct {
	BlindApprovals bool
}

// A server holds what the API's handlers share.
type server struct {
	mux     *web.Mux
	threads *threads.Service
	options Options
	started time.Time
}

// Route adds the API's routes to a mux.
func Route(mux *web.Mux, service *threads.Service, options Options) {
	s := &server{mux: mux, threads: service, options: options, started: time.Now().UTC()}
	for pattern, handler := range map[string]web.Handler{
		"GET /ok":   health,
		"GET /info": s.info,

		"POST /assistants/search":             s.searchAssistants,
		"POST /assistants/count":              s.countAssistants,
		"GET /assistants/{assistant}":         s.getAssistant,
		"GET /assistants/{assistant}/graph":   s.drawAssistant,
		"GET /assistants/{assistant}/schemas": s.assistantSchemas,

		"GET /assistants/{assistant}/subgraphs":             s.listSubgraphs,
		"GET /assistants/{assistant}/subgraphs/{namespace}": s.listSubgraphs,

		"POST /assistants":                      s.createAssistant,
		"PATCH /assistants/{assistant}":         s.patchAssistant,
		"DELETE /assistants/{assistant}":        s.deleteAssistant,
		"POST /assistants/{assistant}/versions": s.listVersions,
		"POST /assistants/{assistant}/latest":   s.setLatest,

		"POST /threads":            s.createThread,
		"POST /threads/search":     s.searchThreads,
		"POST /threads/count":      s.countThreads,
		"GET /threads/{thread}":    s.getThread,
		"PATCH /threads/{thread}":  s.patchThread,
		"DELETE /threads/{thread}": s.deleteThread,

		"POST /threads/{thread}/copy": s.copyThread,
		"POST /threads/prune":         s.pruneThreads,

		"GET /threads/{thread}/decisions":         s.listDecisions,
		"POST /threads/{thread}/signals/{signal}": s.sendSignal,

		"GET /threads/{thread}/state":              s.getState,
		"GET /threads/{thread}/state/{checkpoint}": s.getState,
		"POST /threads/{thread}/state/checkpoint":  s.findState,
		"POST /threads/{thread}/state":             s.updateState,
		"POST /threads/{thread}/history":           s.history,

		"POST /threads/{thread}/runs":              s.createRun,
		"POST /threads/{thread}/runs/wait":         s.createAndWait,
		"POST /threads/{thread}/runs/stream":       s.createAndStream,
		"GET /threads/{thread}/runs":               s.listRuns,
		"GET /threads/{thread}/runs/{run}":         s.getRun,
		"DELETE /threads/{thread}/runs/{run}":      s.deleteRun,
		"GET /threads/{thread}/runs/{run}/join":    s.joinRun,
		"GET /threads/{thread}/runs/{run}/stream":  s.joinStream,
		"POST /threads/{thread}/runs/{run}/cancel": s.cancelRun,

		"GET /threads/{thread}/stream":         s.joinThread,
		"POST /threads/{thread}/commands":      s.obey,
		"POST /threads/{thread}/stream/events": s.subscribe,

		"POST /runs":             s.createRun,
		"POST /runs/wait":        s.createAndWait,
		"POST /runs/stream":      s.createAndStream,
		"GET /runs/{run}/stream": s.joinStream,
		"POST /runs/batch":       s.createBatch,
		"POST /runs/cancel":      s.cancelRuns,

		"POST /runs/crons":                  s.createCron,
		"POST /threads/{thread}/runs/crons": s.createCron,
		"POST /runs/crons/search":           s.searchCrons,
		"POST /runs/crons/count":            s.countCrons,
		"PATCH /runs/crons/{cron}":          s.patchCron,
		"DELETE /runs/crons/{cron}":         s.deleteCron,

		"PUT /store/items":         s.putItem,
		"GET /store/items":         s.getItem,
		"DELETE /store/items":      s.deleteItem,
		"POST /store/items/search": s.searchItems,
		"POST /store/namespaces":   s.listNamespaces,

		"DELETE /principals/{principal}": s.erasePrincipal,

		"PATCH /threads/{thread}/state":       leftOut("changing a checkpoint's metadata; give it to the run, or to the thread"),
		"GET /threads/{thread}/stream/events": leftOut("the thread protocol over a WebSocket; use the transport sse"),

		"/": noRoute,
	} {
		mux.Handle(pattern, handler)
	}
}

// leftOut refuses a route that clients know and the server does not have.
func leftOut(what string) web.Handler {
	return func(w http.ResponseWriter, _ *http.Request) error {
		// Clients would retry a 501, and take a 404 for a missing item.
		w.Header().Set("Allow", "")
		return web.Refuse(http.StatusMethodNotAllowed, "not supported by this server: %s", what)
	}
}

func noRoute(_ http.ResponseWriter, r *http.Request) error {
	return web.Refuse(http.StatusNotFound, "there is no route %.16s %.200s", r.Method, r.URL.EscapedPath())
}

func health(w http.ResponseWriter, _ *http.Request) error {
	return web.WriteJSON(w, map[string]bool{"ok": true})
}

func (s *server) info(w http.ResponseWriter, _ *http.Request) error {
	return web.WriteJSON(w, struct {
		Version string          `json:"version"`
		Flags   map[string]bool `json:"flags"`
	}{cmp.Or(version(), "(devel)"), map[string]bool{"assistants": true, "crons": s.threads.CanSchedule(), "langsmith": false}})
}

// version returns this module's, if the build recorded it.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(build.Deps, &build.Main) {
			if m.Path == "github.com/deepgraph-go/deepgraph" {
				return m.Version
			}
		}
	}
	return ""
}
