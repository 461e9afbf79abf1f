package record

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
)

// stampTag is the tag of a task record's stamp: four random bytes, which format 1
// lacks. Whoever finds a stamp again at the same Seq knows that the thread still has
// the same history up to there, even if it may have been deleted or restored since.
const stampTag = 1

// A mark identifies a task record. Its stamp is 0 if the record has none.
type mark struct {
	seq   uint64
	stamp uint32
}

func (t *Task) mark() mark {
	m := mark{seq: t.Seq}
	for _, f := range t.Fields {
		if f.Tag == stampTag && len(f.Data) == 4 {
			m.stamp = binary.LittleEndian.Uint32(f.Data)
		}
	}
	return m
}

// ends reports whether the record says how an attempt has ended. Only those are
// stamped, since a step that is at rest ends with one.
func (t *Task) ends() bool { return t.Status == Paused || t.Status == Failed || t.Status == Done }

// restamp gives the record a new stamp. It may be a copy of one that has been read.
func (t *Task) restamp() {
	stamp := Field{Tag: stampTag, Data: binary.LittleEndian.AppendUint32(nil, rand.Uint32())}
	t.Fields = slices.DeleteFunc(slices.Clone(t.Fields), func(f Field) bool { return f.Tag == stampTag })
	t.Fields = append(t.Fields, stamp)
}
