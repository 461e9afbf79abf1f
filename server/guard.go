package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// A guard decides which requests are served, and for whom.
type guard struct {
	config  Config
	tokens  tokenTable
	hosts   []string // These are in the form that hostname returns.
	origins []string // These are in the form that browsers send.
	sites   *http.CrossOriginProtection
}

// newGuard checks a server's settings.
func newGuard(c Config) (*guard, error) {
	tokens, err := newTokenTable(c)
	if err != nil {
		return nil, err
	}
	g := &guard{config: c, tokens: tokens, sites: http.NewCrossOriginProtection()}
	for _, host := range c.Hosts {
		if host == "" || strings.ContainsAny(host, ":/* ") {
			return nil, fmt.Errorf("host %q must be a name alone, like agents.example.com", host)
		}
		g.hosts = append(g.hosts, hostname(host))
	}
	for _, given := range c.Origins {
		origin := browserOrigin(given)
		err := g.sites.AddTrustedOrigin(origin)
		if err != nil || strings.ContainsAny(origin, "*@?#") {
			return nil, fmt.Errorf("origin %q must be one site, like https://app.example.com or http://localhost:3000", given)
		}
		g.origins = append(g.origins, origin)
	}
	return g, nil
}

// browserOrigin writes an origin as browsers do: in lower case, with no slash or default port.
func browserOrigin(origin string) string {
	origin = strings.ToLower(strings.TrimSuffix(origin, "/"))
	scheme, _, _ := strings.Cut(origin, "://")
	return strings.TrimSuffix(origin, map[string]string{"http": ":80", "https": ":443"}[scheme])
}

// admit returns the request with its principal, or why it may not be served.
func (g *guard) admit(w http.ResponseWriter, r *http.Request) (*http.Request, error) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("X-Frame-Options", "DENY")
	if err := cmp.Or(g.checkPeer(r), g.checkHost(r), g.checkOrigin(r)); err != nil {
		return nil, err
	}
	g.addCORS(w.Header(), r)
	if isPublic(r) || isPreflight(r) {
		return r, nil
	}
	who, err := g.authenticate(r)
	if err != nil {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return nil, web.Refuse(http.StatusUnauthorized, "%w", err)
	}
	if err := threads.Principal(who).Err(); err != nil {
		return nil, fmt.Errorf("the server's Authenticate gave a principal that cannot be served: %w", err)
	}
	if g.config.Authorize != nil {
		if err := g.config.Authorize(r); err != nil {
			return nil, web.Refuse(http.StatusForbidden, "%w", err)
		}
	}
	if r.ContentLength > web.MaxBody {
		return nil, web.ErrTooLarge
	}
	return r.WithContext(threads.WithPrincipal(r.Context(), threads.Principal(who))), nil
}

func (g *guard) authenticate(r *http.Request) (Principal, error) {
	who, known := g.tokens.find(r)
	switch {
	case len(g.tokens) > 0 && !known:
		return Principal{}, errors.New("the token is missing or wrong: send it as a bearer token, or in x-api-key")
	case g.config.Authenticate != nil:
		return g.config.Authenticate(r)
	case !known:
		return Principal{Role: agent.RoleAdmin}, nil // The server does not tell its clients apart.
	}
	return who, nil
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

// checkPeer keeps a server that asks nothing of its clients to its own machine.
func (g *guard) checkPeer(r *http.Request) error {
	if len(g.tokens) > 0 || g.config.Authenticate != nil || g.config.Authorize != nil {
		return nil
	}
	// A peer with no IP address, as on a Unix socket, is on this machine.
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	if err == nil && !peer.Addr().IsLoopback() {
		return web.Refuse(http.StatusForbidden, "this server has no token, so it serves only its own machine")
	}
	// By default nginx adds no header, but it forwards in HTTP/1.0, which clients do not use.
	if !r.ProtoAtLeast(1, 1) {
		return web.Refuse(http.StatusForbidden,
			"this server has no token, so it serves only its own machine, and HTTP/1.0 suggests that a proxy forwarded this request: give the server a token")
	}
	for name := range r.Header {
		if isProxyHeader(name) {
			return web.Refuse(http.StatusForbidden,
				"this server has no token, so it serves only its own machine, and the header %.64s shows that a proxy forwarded this request: give the server a token", name)
		}
	}
	return nil
}

// proxyHeaders are what proxies, tunnels and CDNs add, besides the X-Forwarded family.
var proxyHeaders = []string{
	"forwarded", "forwarded-for", "via", "cdn-loop",
	"x-real-ip", "x-client-ip", "true-client-ip", "x-cluster-client-ip", "x-original-forwarded-for",
	"cf-connecting-ip", "fastly-client-ip", "fly-client-ip", "x-envoy-external-address",
}

func isProxyHeader(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, "x-forwarded") || slices.Contains(proxyHeaders, name)
}

// checkHost stops DNS rebinding, in which a site has its own name resolve to
// this server and so passes for the same origin.
func (g *guard) checkHost(r *http.Request) error {
	name := hostname(r.Host)
	_, notIP := netip.ParseAddr(name)
	anyName := len(g.tokens) > 0 && len(g.hosts) == 0
	if anyName || notIP == nil || name == "localhost" || slices.Contains(g.hosts, name) {
		return nil
	}
	return web.Refuse(http.StatusForbidden, "this server does not answer to the name %.100q: use its address, or add the name to its hosts", name)
}

// checkOrigin refuses what a browser sends for another site, unless that site is listed.
func (g *guard) checkOrigin(r *http.Request) error {
	if isPublic(r) {
		return nil // Another site may link to the page.
	}
	// The library passes every GET. Ours return data, and one can cancel a run
	// by disconnecting, so each request is checked as a POST would be.
	asPost := *r
	asPost.Method = http.MethodPost
	if err := g.sites.Check(&asPost); err != nil {
		// A browser hides the refusal from the page, so the log is the only place that says why.
		cmp.Or(g.config.Logger, slog.Default()).Warn("refused a request from another site's page: if it is yours, allow it with serve --origin, or Config.Origins",
			"origin", fmt.Sprintf("%.100s", r.Header.Get("Origin")))
		return web.Refuse(http.StatusForbidden, "pages of another site (%.100q) may not call this server: add the site to its origins", r.Header.Get("Origin"))
	}
	return nil
}

// addCORS lets the pages of a listed site read the response.
func (g *guard) addCORS(h http.Header, r *http.Request) {
	h.Add("Vary", "Origin")
	origin := r.Header.Get("Origin")
	if !slices.Contains(g.origins, origin) {
		return
	}
	h.Set("Access-Control-Allow-Origin", origin)
	h.Set("Access-Control-Allow-Credentials", "true")
	h.Set("Access-Control-Expose-Headers", "Content-Location, Location, Retry-After, X-Pagination-Next")
	if isPreflight(r) {
		h.Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
		h.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		h.Set("Access-Control-Max-Age", "600")
	}
}
