//go:build !linux

package shell

import "fmt"

// Open implements [Sandbox].
func (Confined) Open(w Workspace) (Runner, error) {
	if _, err := findHostDirs(w.Backend); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("%w: confinement needs Linux", ErrNoConfinement)
}
