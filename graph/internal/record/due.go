package record

import (
	"encoding/binary"
	"time"
)

// dueTag is the tag of the time at which a wait ends by itself, in Unix microseconds.
// A note that a task awaits may have one, and so may the event [Asked].
const dueTag = 2

// DueFields returns the fields that hold a due time, of which the zero time has none.
func DueFields(due time.Time) []Field {
	if due.IsZero() {
		return nil
	}
	return []Field{{Tag: dueTag, Data: binary.AppendVarint(nil, due.UnixMicro())}}
}

// Due returns the due time among fields, or the zero time.
func Due(fields []Field) time.Time {
	for _, f := range fields {
		if f.Tag == dueTag {
			micros, _ := binary.Varint(f.Data)
			return time.UnixMicro(micros).UTC()
		}
	}
	return time.Time{}
}

// Due returns the time at which what the note awaits ends by itself, or the zero time.
func (n *Note) Due() time.Time { return Due(n.Fields) }

// DueBy reports whether the note has a due time, and that has come by now.
func (n *Note) DueBy(now time.Time) bool {
	due := n.Due()
	return !due.IsZero() && !due.After(now)
}
