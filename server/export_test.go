package server

// Routes returns the pattern of each of the server's routes.
func (s *Server) Routes() []string { return s.mux.Patterns }
