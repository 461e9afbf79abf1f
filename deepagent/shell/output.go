package shell

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// keptAtEachEnd is how many bytes of a long output's start, and of its end, the model gets.
const keptAtEachEnd = 12_000

// A transcript keeps both ends of what is written to it.
type transcript struct {
	head []byte
	tail window
}

func (t *transcript) Write(p []byte) (int, error) {
	room := min(keptAtEachEnd-len(t.head), len(p))
	t.head = append(t.head, p[:room]...)
	t.tail.add(p[room:], keptAtEachEnd)
	return len(p), nil
}

func (t *transcript) String() string {
	if t.tail.dropped == 0 {
		return asText(string(t.head) + string(t.tail.data))
	}
	head := t.head[:wholeCharacters(t.head)]
	omitted := t.tail.dropped + int64(len(t.head)-len(head))
	return fmt.Sprintf("%s\n[... %d bytes left out ...]\n%s", asText(string(head)), omitted, asText(string(t.tail.data)))
}

// A window keeps the end of a stream.
type window struct {
	data    []byte
	dropped int64
}

// add appends p, and drops whole characters from the start until at most size bytes are left.
func (w *window) add(p []byte, size int) {
	if len(p) > size {
		w.dropped += int64(len(w.data) + len(p) - size - 1)
		w.data = w.data[:0]
		p = p[len(p)-size-1:]
	}
	w.data = append(w.data, p...)
	excess := len(w.data) - size
	if excess <= 0 {
		return
	}
	for range utf8.UTFMax - 1 {
		if !utf8.RuneStart(w.data[excess]) {
			excess++
		}
	}
	w.dropped += int64(excess)
	w.data = w.data[:copy(w.data, w.data[excess:])]
}

// wholeCharacters returns the length of p without a last character that is cut short.
func wholeCharacters(p []byte) int {
	for i := len(p) - 1; i >= max(len(p)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(p[i]) && !utf8.FullRune(p[i:]) {
			return i
		}
	}
	return len(p)
}

// asText makes any bytes fit to store and to send to a model.
func asText(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\ufffd"), "\x00", "\u2400")
}
