package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/internal/wire"
)

// Err returns the error that [New] would give for these settings. A program
// can call it before it makes its queue, which starts on unfinished runs.
func (c Config) Err() error { return c.normalize() }

// normalize checks the settings, and writes them as requests will.
func (c *Config) normalize() error {
	if !wire.ValidToken(c.Token) {
		return errors.New("the token must be printable ASCII without spaces or line breaks, since it travels in a header")
	}
	c.Hosts, c.Origins = slices.Clone(c.Hosts), slices.Clone(c.Origins)
	for i, host := range c.Hosts {
		if host == "" || strings.ContainsAny(host, ":/* ") {
			return fmt.Errorf("host %q must be a name alone, like agents.example.com", host)
		}
		c.Hosts[i] = hostname(host)
	}
	for i, origin := range c.Origins {
		u, err := url.Parse(strings.ToLower(strings.TrimSuffix(origin, "/")))
		if err != nil || u.Host == "" || u.String() != u.Scheme+"://"+u.Host || strings.Contains(u.Host, "*") {
			return fmt.Errorf("origin %q must be one site, like https://app.example.com or http://localhost:3000", origin)
		}
		// Browsers leave the default port out.
		c.Origins[i] = strings.TrimSuffix(u.String(), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	}
	return nil
}

// guard returns why a request may not be served.
func (s *Server) guard(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("X-Frame-Options", "DENY")
	if err := s.checkHost(r); err != nil {
		return err
	}
	if err := s.checkOrigin(w, r); err != nil || isPublic(r) || isPreflight(r) {
		return err
	}
	if s.config.Token != "" && !s.hasToken(r) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return refuse(http.StatusUnauthorized, "the token is missing or wrong: send it as a bearer token, or in x-api-key")
	}
	if s.config.Authorize != nil {
		if err := s.config.Authorize(r); err != nil {
			return refuse(http.StatusForbidden, "%w", err)
		}
	}
	if r.ContentLength > maxBody {
		return errTooLarge
	}
	return nil
}

// isPublic reports whether a request is for something that holds no data.
func isPublic(r *http.Request) bool {
	// The mux matches the escaped path, and redirects one that is not clean.
	p := path.Clean(r.URL.EscapedPath())
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) && (p == "/" || p == "/ok" || strings.HasPrefix(p, "/assets/"))
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

func hostname(hostport string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostport}).Hostname()), ".")
}

// checkHost stops DNS rebinding, in which a site has its own name resolve to
// this server and so passes for the same origin.
func (s *Server) checkHost(r *http.Request) error {
	if s.config.Token == "" && s.config.Authorize == nil {
		if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil && !peer.Addr().IsLoopback() {
			return refuse(http.StatusForbidden, "this server has no token, so it serves only its own machine")
		}
	}
	name := hostname(r.Host)
	_, notIP := netip.ParseAddr(name)
	if notIP == nil || name == "localhost" || slices.Contains(s.config.Hosts, name) || s.config.Token != "" && len(s.config.Hosts) == 0 {
		return nil
	}
	return refuse(http.StatusForbidden, "this server does not answer to the name %.100q: use its address, or add the name to its hosts", name)
}

// checkOrigin refuses what a browser sends for another site, unless that site is listed.
func (s *Server) checkOrigin(w http.ResponseWriter, r *http.Request) error {
	origin, site, h := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site"), w.Header()
	h.Add("Vary", "Origin")
	switch _, host, _ := strings.Cut(origin, "://"); {
	case slices.Contains(s.config.Origins, origin):
		h.Set("Access-Control-Allow-Origin", origin)
		h.Set("Access-Control-Allow-Credentials", "true")
		h.Set("Access-Control-Expose-Headers", "Content-Location, Location, Retry-After, X-Pagination-Next")
		if isPreflight(r) {
			h.Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
			h.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
			h.Set("Access-Control-Max-Age", "600")
		}
		return nil
	case site == "same-origin" || site == "none":
		return nil
	case site == "" && (origin == "" || strings.EqualFold(host, r.Host)):
		return nil // not a browser, or one that does not say more over plain HTTP
	case origin == "" && isPublic(r):
		return nil // a link to the page
	}
	return refuse(http.StatusForbidden, "pages of another site (%.100q) may not call this server: add the site to its origins", origin)
}

// hasToken tries both headers, since clients fill in x-api-key from their environment.
func (s *Server) hasToken(r *http.Request) bool {
	want := sha256.Sum256([]byte(s.config.Token))
	is := func(given string) bool {
		got := sha256.Sum256([]byte(given))
		return subtle.ConstantTimeCompare(got[:], want[:]) == 1
	}
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return is(r.Header.Get("X-Api-Key")) || strings.EqualFold(scheme, "Bearer") && is(strings.TrimSpace(bearer))
}
