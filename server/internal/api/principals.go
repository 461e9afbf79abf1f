package api

import (
	"context"
	"net/http"
)

func (s *server) erasePrincipal(w http.ResponseWriter, r *http.Request) error {
	erase := func(ctx context.Context) error { return s.threads.Erase(ctx, r.PathValue("principal")) }
	if err := s.untilClose(r, erase); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
