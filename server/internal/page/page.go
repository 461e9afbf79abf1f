// Package page serves the page: its files, and the routes under /page/
// through which they reach the thread service.
package page

import (
	"embed"
	"io/fs"
	"net/http"
	"path"

	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

//go:embed assets
var assets embed.FS

// policy lets the page load and call only this server, and keeps its
// scripts from parsing any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// assetTypes is used instead of package mime, whose answers depend on the
// machine. A browser refuses a module that has the wrong type.
var assetTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// A server holds what the page's handlers share.
type server struct {
	mux     *web.Mux
	threads *threads.Service
	backlog *threads.Backlog
}

// Route adds the page to a mux. The routes under /page/ are not part of the API:
// they change along with the page.
func Route(mux *web.Mux, service *threads.Service) {
	s := &server{mux: mux, threads: service, backlog: service.NewBacklog()}
	mux.Handle("GET /{$}", func(w http.ResponseWriter, _ *http.Request) error {
		return serveAsset(w, "index.html")
	})
	mux.Handle("GET /assets/{name}", func(w http.ResponseWriter, r *http.Request) error {
		return serveAsset(w, r.PathValue("name"))
	})

	// Ids are in queries and bodies, since a browser rewrites a path like "..".
	handle := func(pattern string, handler web.Handler) { mux.Handle(pattern, inPlainWords(handler)) }
	handle("GET /page/session", s.showSession)
	handle("GET /page/graph", s.describeGraph)
	handle("GET /page/waiting", s.listWaiting)
	handle("GET /page/threads", s.listThreads)
	handle("POST /page/summaries", s.summarize)
	handle("POST /page/thread", s.showThread)
	handle("GET /page/changes", s.showChanges)
	handle("GET /page/live", s.streamRun)

	handle("POST /page/answer", s.answer)
	handle("GET /page/answer", s.checkAnswer)
	handle("POST /page/input", s.submits(s.planInput))
	handle("POST /page/fork", s.submits(s.planFork))
	handle("POST /page/resume", s.submits(planResume))
	handle("POST /page/cancel", s.cancel)
	handle("POST /page/signal", s.sendSignal)
}

func serveAsset(w http.ResponseWriter, name string) error {
	data, err := fs.ReadFile(assets, "assets/"+name)
	if err != nil {
		return web.Refuse(http.StatusNotFound, "the page has no file %.100q", name)
	}
	h := w.Header()
	h.Set("Content-Type", assetTypes[path.Ext(name)])
	h.Set("Content-Security-Policy", policy)
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-cache")
	_ = web.Write(w, data) // The client has gone, and cannot be told.
	return nil
}
