package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/deepgraph-go/deepgraph/tool"
)

// Gates says which calls wait for a person. Ungated calls in the same reply go
// ahead meanwhile.
//
// A key is a tool's name, a pattern of [path.Match] such as "fs_*", or
// [Writes]. Of the keys that match a tool, one alone applies: its name, or else
// the pattern that spells out the most characters, or else Writes, or else a
// pattern of wildcards only. Between equal patterns a gate beats an exemption,
// and then the first in alphabetical order applies.
type Gates map[string]Review

// Writes is the key of [Gates] for every tool that is not [tool.Tool.ReadOnly].
const Writes = "@writes"

// Gate returns gates on every call of the tools that the keys match.
func Gate(keys ...string) Gates {
	gates := Gates{}
	for _, key := range keys {
		gates[key] = Review{}
	}
	return gates
}

// For returns the review under the key that applies to t, and reports whether
// there is such a key. The review may be an exemption.
func (g Gates) For(t tool.Tool) (Review, bool) {
	if review, ok := g[t.Name]; ok {
		return review, true
	}
	var keys []string
	for key := range g {
		if matches(key, t.Name) || key == Writes && !t.ReadOnly {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return Review{}, false
	}
	return g[slices.MinFunc(keys, g.compare)], true
}

// Unmatched returns, sorted, the keys that match none of the named tools. Those
// fail an agent's build, because a typo would leave the real tool ungated.
// [Writes] and exemptions carry no such risk, and are never returned.
func (g Gates) Unmatched(tools []string) []string {
	var unmatched []string
	for key, review := range g {
		found := slices.ContainsFunc(tools, func(name string) bool { return matches(key, name) })
		if !found && key != Writes && !review.Exempt {
			unmatched = append(unmatched, key)
		}
	}
	slices.Sort(unmatched)
	return unmatched
}

func matches(key, name string) bool {
	ok, _ := path.Match(key, name) // A malformed pattern matches nothing, which Unmatched reports.
	return ok
}

// compare orders keys other than exact names, with the one that applies first.
func (g Gates) compare(a, b string) int {
	if order := cmp.Compare(specificity(b), specificity(a)); order != 0 {
		return order
	}
	switch {
	case g[a].Exempt == g[b].Exempt:
		return cmp.Compare(a, b)
	case g[a].Exempt:
		return 1
	}
	return -1
}

var wildcard = regexp.MustCompile(`[*?]|\[[^\]]*\]`)

// specificity ranks a pattern by its literal characters. Writes ranks between
// one such character and none.
func specificity(key string) int {
	if key == Writes {
		return 1
	}
	return 2 * len(wildcard.ReplaceAllString(key, ""))
}

// setGates gives each of the agent's tools the gate that applies to it.
func (a *agent) setGates(gates Gates) error {
	var errs []error
	for _, key := range gates.Unmatched(a.names) {
		errs = append(errs, fmt.Errorf("InterruptOn names %q, which is not among the tools %q", key, a.names))
	}
	for _, key := range slices.Sorted(maps.Keys(gates)) {
		review := gates[key]
		if err := review.check(); err != nil {
			errs = append(errs, fmt.Errorf("InterruptOn[%q]: %w", key, err))
		}
	}
	for _, t := range a.tools {
		review, ok := gates.For(t.Tool)
		if ok && !review.Exempt {
			review.Decisions = slices.Clone(review.Decisions)
			t.gate = &review
		}
	}
	return errors.Join(errs...)
}

// hasGate reports whether any of the agent's tools is gated.
func (a *agent) hasGate() bool {
	for _, t := range a.tools {
		if t.gate != nil {
			return true
		}
	}
	return false
}

// hasDeadline reports whether the gate of any of the agent's tools expires.
func (a *agent) hasDeadline() bool {
	for _, t := range a.tools {
		if t.gate != nil && t.gate.Expires > 0 {
			return true
		}
	}
	return false
}
