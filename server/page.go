package server

import "net/http"

func (s *Server) routePage(*http.ServeMux) {}
