package server

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
)

//go:embed assets
var assets embed.FS

// pagePolicy lets the page load and call only this server, and keeps its
// scripts from parsing any string as markup.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// assetTypes is used instead of package mime, whose answers depend on the
// machine. A browser refuses a module that has the wrong type.
var assetTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// routePage adds the approvals page. The routes under /page/ are not part of
// the API: they change along with the page.
func (s *Server) routePage(mux *http.ServeMux) {
	mux.Handle("GET /{$}", s.handle(func(w http.ResponseWriter, _ *http.Request) error {
		return serveAsset(w, "index.html")
	}))
	mux.Handle("GET /assets/{name}", s.handle(func(w http.ResponseWriter, r *http.Request) error {
		return serveAsset(w, r.PathValue("name"))
	}))

	// Ids are in queries and bodies, since a browser rewrites a path like "..".
	mux.Handle("GET /page/threads", s.handle(s.pageThreads))
	mux.Handle("POST /page/summaries", s.handle(s.pageSummaries))
	mux.Handle("POST /page/thread", s.handle(s.pageThread))
	mux.Handle("GET /page/live", s.handle(s.pageLive))
	mux.Handle("POST /page/answer", s.handle(s.pageAnswer))
	mux.Handle("GET /page/answer", s.handle(s.pageAnswerAgain))
}

func serveAsset(w http.ResponseWriter, name string) error {
	data, err := fs.ReadFile(assets, "assets/"+name)
	if err != nil {
		return refuse(http.StatusNotFound, "the page has no file %.100q", name)
	}
	h := w.Header()
	h.Set("Content-Type", assetTypes[path.Ext(name)])
	h.Set("Content-Security-Policy", pagePolicy)
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-cache")
	_ = write(w, data) // the client has gone, and cannot be told
	return nil
}
