package files

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

type editArgs struct {
	FilePath   string `json:"file_path"`
	OldString  string `json:"old_string"`
	NewString  string `json:"new_string"`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"description=Replace every match instead of requiring exactly one"`
}

var errDependent = errors.New("an earlier call in this reply edits the same text, so this one changed nothing: read the file and make it again")

// apply returns the edited file and how many places changed. The earlier edits
// of the same reply may run before or after this one, so it is refused unless
// either order gives the same file.
func (e editArgs) apply(file []byte, earlier []editArgs) ([]byte, int, error) {
	text, err := decode(file)
	if err != nil {
		return nil, 0, err
	}
	if same, err := encodeLike(file, text); err != nil || !bytes.Equal(same, file) {
		return nil, 0, errors.New("it is not valid UTF-16, and an edit would change its damaged parts")
	}
	edited, n, err := e.replace(text)
	if len(earlier) > 0 {
		before, counts := replaceEach(text, earlier)
		inOrder, m, _ := e.replace(before)
		if reversed, recounts := replaceEach(edited, earlier); m != n || n > 0 && (reversed != inOrder || !slices.Equal(counts, recounts)) {
			err = errDependent
		}
	}
	if err != nil {
		return nil, 0, err
	}
	if file, err = encodeLike(file, edited); len(file) > maxFile {
		return nil, 0, tooLarge(maxFile)
	}
	return file, n, err
}

// replaceEach makes those of edits that apply.
func replaceEach(text string, edits []editArgs) (_ string, counts []int) {
	for _, e := range edits {
		var n int
		text, n, _ = e.replace(text)
		counts = append(counts, n)
	}
	return text, counts
}

// replace matches as read_file shows the text, with LF line ends, and leaves
// every line end that it does not replace as it was. On an error it returns
// text unchanged.
func (e editArgs) replace(text string) (string, int, error) {
	shown, from, to := withLF(text), withLF(e.OldString), withLF(e.NewString)
	n := strings.Count(shown, from)
	var err error
	switch {
	case from == to:
		err = errors.New("old_string and new_string are the same")
	case from == "" && text != "":
		err = errors.New("old_string is empty: give the text to replace, or use write_file")
	case n == 0 && strings.HasSuffix(from, "\n") && strings.HasSuffix(shown+"\n", from):
		err = errors.New("old_string ends in a newline and the file does not: leave it off")
	case n == 0 && strings.Contains(loosely(shown), loosely(from)):
		err = errors.New("old_string is not in it as written: the file differs in spaces, tabs, line breaks or how accents are encoded, so copy the text from read_file")
	case n == 0:
		err = errors.New("old_string is not in it: read it again and copy the text exactly, without line numbers")
	case !e.ReplaceAll && strings.Index(shown, from) != strings.LastIndex(shown, from):
		err = fmt.Errorf("old_string matches %d places: add text around it to pick one, or set replace_all", max(n, 2))
	case int64(len(shown))+int64(n)*int64(len(to)-len(from)) > maxFile:
		err = tooLarge(maxFile)
	}
	if err != nil {
		return text, 0, err
	}

	lead, trail := sameEnds(from, to)
	to = to[lead : len(to)-trail]
	var out strings.Builder
	ends := lineEnds{text: text, next: -1}
	rest := text
	for range n {
		i := strings.Index(shown, from)
		kept := span(rest, i+lead)
		out.WriteString(rest[:kept])
		out.WriteString(strings.ReplaceAll(to, "\n", ends.at(len(text)-len(rest)+kept)))
		rest = rest[kept:]
		rest = rest[span(rest, len(from)-lead-trail):]
		kept = span(rest, trail)
		out.WriteString(rest[:kept])
		rest, shown = rest[kept:], shown[i+len(from):]
	}
	return out.String() + rest, n, nil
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

// span returns how many bytes of text make up the first n of withLF(text).
func span(text string, n int) (i int) {
	for range n {
		if strings.HasPrefix(text[i:], "\r\n") {
			i++
		}
		i++
	}
	return i
}

// lineEnds finds the line end in use at positions that only increase.
type lineEnds struct {
	text string
	next int // the LF that ends the line last asked about
	end  string
}

func (l *lineEnds) at(pos int) string {
	if pos <= l.next {
		return l.end
	}
	lf := strings.IndexByte(l.text[pos:], '\n')
	if lf >= 0 {
		lf += pos
		l.next = lf
	} else {
		lf, l.next = strings.LastIndexByte(l.text, '\n'), len(l.text)
	}
	switch {
	case lf > 0 && l.text[lf-1] == '\r':
		l.end = "\r\n"
	case lf < 0 && strings.Contains(l.text, "\r"):
		l.end = "\r"
	default:
		l.end = "\n"
	}
	return l.end
}
