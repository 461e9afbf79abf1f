package cli

import (
	"fmt"
	"maps"
	"slices"

	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
)

// A shellView is what holds for one agent's commands.
type shellView struct {
	shell.Terms
	Allow []string `json:"allow,omitempty"`
}

// viewOfShell returns nil if the agent has no shell. It adds the shell's caveats to the warnings.
func (v *checkView) viewOfShell(opened *agentfile.Agent, o deepagent.Outline) *shellView {
	terms, ok := shell.TermsOf(o.Middleware)
	if !ok {
		return nil
	}
	for _, caveat := range terms.Caveats {
		v.warnf("shell: %s", caveat)
	}
	return &shellView{terms, opened.Allowed(o)}
}

// lines returns the rows of check.
func (s *shellView) lines() []string {
	lines := []string{fmt.Sprintf("%s: a command runs in %s, %s", s.Name, s.Dirs["/"], s.Summary)}
	for _, dir := range slices.Sorted(maps.Keys(s.Dirs))[1:] {
		lines = append(lines, fmt.Sprintf("it has %s at %s", dir, s.Dirs[dir]))
	}
	for _, limit := range s.Enforced {
		lines = append(lines, "it "+limit)
	}
	if len(s.Allow) > 0 {
		lines = append(lines, fmt.Sprintf("it skips the gate if it is one of %q", s.Allow))
	}
	return lines
}

// checkShellCannotReach refuses to serve, to anyone on this machine, an agent whose commands would be among them.
func checkShellCannotReach(opened *agentfile.Agent, hasTokens bool) error {
	if opened.Networked() && !hasTokens {
		return refusef("the shell has the network, so a command could reach this server and approve its own calls: set %s or --tokens", tokenVar)
	}
	return nil
}
