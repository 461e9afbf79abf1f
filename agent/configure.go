package agent

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Configured returns the config as the Configure hooks of its middleware leave it, with
// those hooks removed. [New] calls it, so only code that describes an agent needs to.
func (c Config) Configured() (Config, error) {
	hooks := c.Middleware
	c.Middleware = slices.Clone(hooks)
	for i := range c.Middleware {
		c.Middleware[i].Configure = nil
	}
	c.InterruptOn = maps.Clone(c.InterruptOn)

	var errs []error
	for _, m := range hooks {
		if m.Configure == nil {
			continue
		}
		if err := m.Configure(&c); err != nil {
			errs = append(errs, fmt.Errorf("middleware %q: %w", m.Name, err))
		}
	}
	return c, errors.Join(errs...)
}
