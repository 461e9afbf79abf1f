package agent

import (
	"fmt"
	"slices"
)

// A Role says what a person may do on a server. Each may do all that the one before may.
type Role string

// The roles. The zero Role is RoleUser.
const (
	RoleUser     Role = "user"     // A user reaches only what they own.
	RoleReviewer Role = "reviewer" // A reviewer also sees and answers everyone's approvals.
	RoleAdmin    Role = "admin"    // An admin may do everything.
)

var allRoles = []Role{RoleUser, RoleReviewer, RoleAdmin}

// Err returns an error unless r is one of the roles.
func (r Role) Err() error {
	if r != "" && !slices.Contains(allRoles, r) {
		return fmt.Errorf("unknown role %.32q: use one of %q", r, allRoles)
	}
	return nil
}

// Includes reports whether r may do all that other may. Only an admin includes a role
// that is unknown, such as one that a later release has stored.
func (r Role) Includes(other Role) bool {
	if r == RoleAdmin || r == other {
		return true
	}
	return (other == "" || other == RoleUser) && r.Err() == nil
}

// stricter returns the role that includes the other.
func stricter(a, b Role) Role {
	if a.Includes(b) {
		return a
	}
	return b
}
