package shell

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/rules"
)

// checkRules returns an error for each rule that commands could break under the given terms.
func checkRules(w Workspace, terms Terms) error {
	if terms.KeepsRules {
		return nil
	}
	policy, err := rules.Compile(w.Rules)
	if err != nil {
		return nil // The rules' own middleware reports it.
	}
	var broken []rules.Limit
	for _, dir := range slices.Sorted(maps.Keys(terms.Dirs)) {
		own := policyFor(dir, policy, w.Backend)
		for _, limit := range slices.Concat(own.Limits(files.OpRead, dir), own.Limits(files.OpWrite, dir)) {
			if !slices.Contains(broken, limit) {
				broken = append(broken, limit)
			}
		}
	}
	var errs []error
	for _, limit := range broken {
		errs = append(errs, fmt.Errorf("%v cannot be enforced on commands that run %s: drop the rule, or this agent's shell", limit, terms.Summary))
	}
	return errors.Join(errs...)
}

// policyFor returns the rules that concern one route, without those that are all about another inside it.
func policyFor(dir string, policy *rules.Policy, b files.Backend) *rules.Policy {
	routes := files.Routes(b)
	var host string
	for _, r := range routes {
		if r.Path == dir {
			host = r.Host
		}
	}
	elsewhere := func(limit rules.Limit) bool {
		return slices.ContainsFunc(routes, func(r files.Route) bool {
			if r.Path == dir || !paths.Within(r.Path, dir) || !paths.Within(limit.Stem(), r.Path) {
				return false
			}
			// A directory that the route covers up would still be there for commands.
			return host == "" || !exists(filepath.Join(host, strings.TrimPrefix(r.Path, dir)))
		})
	}
	return policy.Without(elsewhere)
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
