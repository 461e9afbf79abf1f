package program

import "slices"

// This file finds nodes and programs by the names that they used to have.

// addFormerNames indexes the nodes by their former names. It must come after addNodes.
func (c *compiler) addFormerNames() {
	for _, n := range c.Nodes {
		for _, name := range n.Formerly {
			c.addFormerName(n, name)
		}
		c.RenamesNodes = c.RenamesNodes || slices.ContainsFunc(n.Calls, func(p *Program) bool { return p.RenamesNodes })
	}
}

func (c *compiler) addFormerName(n *Node, name string) {
	switch other := c.byFormerName[name]; {
	case name == "" || name == Start || name == End || name == "*":
		c.errorf("node %q cannot formerly have been %q", n.Name, name)
	case c.byName[name] != nil:
		c.errorf("node %q was formerly %q, which is still a node: remove one of the two", n.Name, name)
	case other != nil:
		c.errorf("nodes %q and %q were both formerly %q: remove one of the two", other.Name, n.Name, name)
	}
	if c.byFormerName == nil {
		c.byFormerName = map[string]*Node{}
	}
	c.byFormerName[name] = n
	c.RenamesNodes = true
}

// Called reports whether the node has or had the given name.
func (n *Node) Called(name string) bool { return n.Name == name || slices.Contains(n.Formerly, name) }

// Called reports whether the program has or had the given name.
func (p *Program) Called(name string) bool {
	return p.Name == name || slices.Contains(p.Formerly, name)
}

// CurrentName returns today's name for a stored node's, which stays as it is if the
// program has no such node.
func (p *Program) CurrentName(stored string) string {
	if n := p.byFormerName[stored]; n != nil {
		return n.Name
	}
	return stored
}
