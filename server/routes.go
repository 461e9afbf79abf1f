package server

import "net/http"

func (s *Server) routeAPI(mux *http.ServeMux) {
	mux.Handle("GET /ok", s.handle(func(w http.ResponseWriter, _ *http.Request) error {
		return writeJSON(w, map[string]bool{"ok": true})
	}))
}
