package record

import "slices"

// listedTag marks the note of a child that goes by its graph's name, and whose node
// listed that graph. If the node no longer does, a deploy has renamed or removed it.
const listedTag = 32

// MarkListed marks the note of such a child.
func (n *Note) MarkListed() { n.Fields = append(n.Fields, Field{Tag: listedTag}) }

// Listed reports whether [Note.MarkListed] was called.
func (n *Note) Listed() bool {
	return slices.ContainsFunc(n.Fields, func(f Field) bool { return f.Tag == listedTag })
}
