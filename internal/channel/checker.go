package channel

import "reflect"

// A Checker finds out whether stored states would load, without building them.
// States that share memory, as children do with what they inherit, have each
// shared item decoded once. The zero Checker is ready to use.
type Checker struct {
	fitting map[checkedItem]bool
}

// A checkedItem is JSON, known by its place in memory, and a type that it fits.
type checkedItem struct {
	typ     reflect.Type
	edition *Edition
	start   *byte
	size    int
}

// Check returns the error that [Schema.Load] would.
func (c *Checker) Check(s *Schema, stored Stored) error {
	if c.fitting == nil {
		c.fitting = map[checkedItem]bool{}
	}
	for name, raw := range stored {
		slot, ok, err := s.place(stored, name)
		if err != nil {
			return err
		}
		if !ok {
			continue
		}
		if err := c.checkChannel(s.Defs[slot], raw); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checker) checkChannel(d *Def, raw *Raw) error {
	if raw.kind != d.Kind || d.checkNotNewer(raw.edition) != nil {
		_, err := d.load(raw)
		return err
	}
	for _, item := range raw.items {
		if len(item.data) == 0 {
			continue
		}
		key := checkedItem{d.Type, d.Edition, &item.data[0], len(item.data)}
		if c.fitting[key] {
			continue
		}
		if _, err := d.op(Change{Kind: raw.kind, Verb: Set, Data: item.data, Edition: item.edition}); err != nil {
			return err
		}
		c.fitting[key] = true
	}
	return nil
}
