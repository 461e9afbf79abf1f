package server

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/internal/wire"
)

// A tokenTable holds principals by the digests of their tokens, so that the time which
// a lookup takes says nothing of any token.
type tokenTable map[[sha256.Size]byte]Principal

const tokenForm = "must be printable ASCII without spaces or line breaks, since it travels in a header"

// newTokenTable checks a server's tokens. Its errors never show one.
func newTokenTable(c Config) (tokenTable, error) {
	switch {
	case !wire.ValidToken(c.Token):
		return nil, errors.New("the token " + tokenForm)
	case c.Tokens != nil && len(c.Tokens) == 0 && c.Token == "":
		return nil, errors.New("Config.Tokens is empty, so no one could call the server")
	case c.Tokens != nil && c.Authenticate != nil:
		return nil, errors.New("Config.Tokens and Config.Authenticate both say who is calling: set only one")
	}
	table := tokenTable{}
	for token, p := range c.Tokens {
		err := threads.Principal(p).Err()
		switch {
		case err != nil:
			return nil, fmt.Errorf("Config.Tokens has the principal %.64q: %w", p.Name, err)
		case token == "" || !wire.ValidToken(token):
			return nil, fmt.Errorf("the token of %.64q %s", p.Name, tokenForm)
		case token == c.Token:
			return nil, fmt.Errorf("the token of %.64q is also the server's single token, which means an admin: give them another", p.Name)
		}
		table[sha256.Sum256([]byte(token))] = p
	}
	if c.Token != "" {
		table[sha256.Sum256([]byte(c.Token))] = Principal{Role: agent.RoleAdmin}
	}
	return table, nil
}

// find tries both headers. The bearer token comes first, since clients fill in x-api-key
// from their environment.
func (t tokenTable) find(r *http.Request) (Principal, bool) {
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	p, ok := t[sha256.Sum256([]byte(strings.TrimSpace(bearer)))]
	if ok && strings.EqualFold(scheme, "Bearer") {
		return p, true
	}
	p, ok = t[sha256.Sum256([]byte(r.Header.Get("X-Api-Key")))]
	return p, ok
}
