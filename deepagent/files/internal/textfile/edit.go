package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// An Edit replaces text in a file. It is both the arguments of edit_file and
// part of a stored thread, so its JSON names cannot change.
type Edit struct {
	FilePath   string `json:"file_path"`
	OldString  string `json:"old_string"`
	NewString  string `json:"new_string"`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"description=Replace every match instead of requiring exactly one"`
}

// ErrDependent refuses an edit whose outcome depends on another in its reply.
var ErrDependent = errors.New("an earlier call in this reply edits the same text, so this one changed nothing: read the file and make it again")

// Apply returns the edited file, of at most limit bytes, and how many places
// changed. The earlier edits of the same reply may run before or after this
// one, so it is refused unless either order gives the same file.
func (e Edit) Apply(file []byte, earlier []Edit, limit int) ([]byte, int, error) {
	text, err := Decode(file)
	if err != nil {
		return nil, 0, err
	}
	same, err := encodeLike(file, text)
	if err != nil || !bytes.Equal(same, file) {
		return nil, 0, errors.New("it is not valid UTF-16, and an edit would change its damaged parts")
	}
	if len(earlier) > 0 && !e.commutes(text, earlier, limit) {
		return nil, 0, ErrDependent
	}
	text, n, err := e.replace(text, limit)
	if err != nil {
		return nil, 0, err
	}
	edited, err := encodeLike(file, text)
	if len(edited) > limit {
		return nil, 0, tooLarge(limit)
	}
	return edited, n, err
}

func tooLarge(limit int) error { return fmt.Errorf("it would be over the limit of %d bytes", limit) }

// Matches returns how often the old and the new text occur in a file. It tells
// whether the edit has been made to a file that has since changed elsewhere.
func (e Edit) Matches(file []byte) [2]int {
	text, _ := Decode(file) // What is not text has no matches.
	text = WithLF(text)
	var counts [2]int
	for i, s := range []string{e.OldString, e.NewString} {
		if s != "" {
			counts[i] = strings.Count(text, WithLF(s))
		}
	}
	return counts
}

// commutes reports whether making e before the others, or after them, is the same.
func (e Edit) commutes(text string, others []Edit, limit int) bool {
	afterOthers, counts := replaceEach(text, others, limit)
	madeLast, placesIfLast, _ := e.replace(afterOthers, limit)

	afterThis, placesIfFirst, _ := e.replace(text, limit)
	if placesIfFirst == 0 {
		return placesIfLast == 0
	}
	madeFirst, recounts := replaceEach(afterThis, others, limit)
	return placesIfFirst == placesIfLast && madeFirst == madeLast && slices.Equal(counts, recounts)
}

// replaceEach makes those of edits that apply, and counts the places of each.
func replaceEach(text string, edits []Edit, limit int) (string, []int) {
	counts := make([]int, len(edits))
	for i, e := range edits {
		text, counts[i], _ = e.replace(text, limit)
	}
	return text, counts
}

// replace matches as read_file shows the text, with LF line ends, and leaves
// every line end that it does not replace as it was. On an error it returns
// text unchanged.
func (e Edit) replace(text string, limit int) (string, int, error) {
	shown, from, to := WithLF(text), WithLF(e.OldString), WithLF(e.NewString)
	n := strings.Count(shown, from)
	var err error
	switch {
	case from == to:
		err = errors.New("old_string and new_string are the same")
	case from == "" && text != "":
		err = errors.New("old_string is empty: give the text to replace, or use write_file")
	case n == 0:
		err = explainMiss(shown, from)
	case !e.ReplaceAll && strings.Index(shown, from) != strings.LastIndex(shown, from):
		// Matches that overlap are counted as one.
		err = fmt.Errorf("old_string matches %d places: add text around it to pick one, or set replace_all", max(n, 2))
	case int64(len(shown))+int64(n)*int64(len(to)-len(from)) > int64(limit):
		err = tooLarge(limit)
	}
	if err != nil {
		return text, 0, err
	}

	// What the old and the new text share at their ends is copied from the
	// file, so that its line ends stay.
	lead, trail := sameEnds(from, to)
	s := splicer{text: text, lineEndAt: -1}
	for range n {
		i := strings.Index(shown, from)
		s.keep(i + lead)
		s.insert(to[lead : len(to)-trail])
		s.skip(len(from) - lead - trail)
		s.keep(trail)
		shown = shown[i+len(from):]
	}
	return s.out.String() + text[s.pos:], n, nil
}

// explainMiss says why from is not in shown, as helpfully as it can.
func explainMiss(shown, from string) error {
	switch {
	case strings.HasSuffix(from, "\n") && strings.HasSuffix(shown+"\n", from):
		return errors.New("old_string ends in a newline and the file does not: leave it off")
	case strings.Contains(loosely(shown), loosely(from)):
		return errors.New("old_string is not in it as written: the file differs in spaces, tabs, line breaks or how accents are encoded, so copy the text from read_file")
	}
	return errors.New("old_string is not in it: read it again and copy the text exactly, without line numbers")
}

// loosely drops the differences that are hard to see.
func loosely(text string) string { return norm.NFC.String(strings.Join(strings.Fields(text), " ")) }

// sameEnds returns how many bytes a and b share at the start and at the end.
func sameEnds(a, b string) (lead, trail int) {
	n := min(len(a), len(b))
	for lead < n && a[lead] == b[lead] {
		lead++
	}
	for lead+trail < n && a[len(a)-1-trail] == b[len(b)-1-trail] {
		trail++
	}
	return lead, trail
}

// A splicer copies a text from start to end, with changes. Its methods count
// bytes as the text is shown, where a CRLF is one.
type splicer struct {
	text string
	pos  int // how much of text has been kept or skipped
	out  strings.Builder

	// lineEnd ends the line that runs up to lineEndAt. It is remembered so that
	// many changes to one long line do not each search for its end.
	lineEnd   string
	lineEndAt int
}

func (s *splicer) skip(n int) {
	for range n {
		if strings.HasPrefix(s.text[s.pos:], "\r\n") {
			s.pos++
		}
		s.pos++
	}
}

func (s *splicer) keep(n int) {
	start := s.pos
	s.skip(n)
	s.out.WriteString(s.text[start:s.pos])
}

// insert adds text, with the line end of the line that it is put in.
func (s *splicer) insert(text string) {
	if s.pos > s.lineEndAt {
		s.findLineEnd()
	}
	s.out.WriteString(strings.ReplaceAll(text, "\n", s.lineEnd))
}

// findLineEnd notes where the line at pos ends, and whether with LF, CRLF or CR.
func (s *splicer) findLineEnd() {
	lf := strings.IndexByte(s.text[s.pos:], '\n')
	if lf >= 0 {
		lf += s.pos
		s.lineEndAt = lf
	} else {
		// The last line has no end of its own, and takes that of the one before.
		lf = strings.LastIndexByte(s.text, '\n')
		s.lineEndAt = len(s.text)
	}
	switch {
	case lf > 0 && s.text[lf-1] == '\r':
		s.lineEnd = "\r\n"
	case lf < 0 && strings.Contains(s.text, "\r"):
		s.lineEnd = "\r"
	default:
		s.lineEnd = "\n"
	}
}
