package threads

import (
	"context"
	"errors"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/internal/id"
)

// A Principal is who makes a request.
type Principal struct {
	// Name owns what they create, and is stored with the answers that they give. Only an
	// admin may have none.
	Name string
	Role agent.Role
}

// Err returns why the service could not act for p.
func (p Principal) Err() error {
	switch {
	case p.Role.Err() != nil:
		return p.Role.Err()
	case p.Name != "":
		return id.Check("a principal's", p.Name)
	case !p.isAdmin():
		return errors.New("only an admin may have no name")
	}
	return nil
}

func (p Principal) isAdmin() bool { return p.Role == agent.RoleAdmin }

// owns reports whether the metadata of a thread or a schedule names p as its owner.
func (p Principal) owns(metadata map[string]string) bool {
	return p.Name != "" && metadata[checkpoint.OwnerKey] == p.Name
}

// controls reports whether p may change what has the given metadata.
func (p Principal) controls(metadata map[string]string) bool { return p.isAdmin() || p.owns(metadata) }

type principalKey struct{}

// WithPrincipal returns a context in which the service acts for p.
func WithPrincipal(ctx context.Context, p Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, p)
}

// PrincipalOf returns who the service acts for. If no one was named, that is an admin
// with no name, as whoever can open the database is.
func PrincipalOf(ctx context.Context) Principal {
	p, named := ctx.Value(principalKey{}).(Principal)
	if !named {
		return Principal{Role: agent.RoleAdmin}
	}
	return p
}
