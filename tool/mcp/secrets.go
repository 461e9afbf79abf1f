package mcp

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// minSecret keeps values such as "1" and "true" from garbling errors.
const minSecret = 6

// secrets returns a replacer that removes what s may hold of credentials.
// Servers quote the keys they reject, and net/http quotes URLs.
func secrets(s Server) *strings.Replacer {
	values := slices.Collect(maps.Values(s.Env))
	for _, v := range s.Headers {
		_, credential, _ := strings.Cut(v, " ") // It follows a word such as "Bearer".
		values = append(values, v, credential)
	}
	u, err := url.Parse(s.URL)
	if err == nil {
		password, _ := u.User.Password()
		values = append(values, u.User.Username(), password, u.RawQuery)
		values = append(values, strings.Split(u.EscapedPath(), "/")...)
		for _, vs := range u.Query() {
			values = append(values, vs...)
		}
	}
	// The longest go first, since one may start with another.
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, v := range values {
		v = strings.TrimSpace(v)
		if len(v) >= minSecret {
			pairs = append(pairs, v, "[redacted]")
		}
	}
	return strings.NewReplacer(pairs...)
}
