package display

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// A style is the parameter of an SGR escape sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
	alarm  style = "1;31"
)

// A row is one line of the screen. Its parts are already escaped.
type row struct {
	margin      string
	marginStyle style
	text        string
	style       style
}

// A Screen is an output, which may be a terminal. It is safe for concurrent use.
type Screen struct {
	out       io.Writer
	size      func() (cols, rows int) // nil unless it is a terminal
	canRedraw bool                    // it takes escape sequences that move the cursor
	colour    bool

	mu   sync.Mutex
	live []row // drawn below the cursor, and erased by whatever comes next
}

// NewScreen returns the screen that writes to out.
func NewScreen(out io.Writer) *Screen {
	s := &Screen{out: out}
	f, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return s
	}
	s.size = func() (int, int) {
		cols, rows, err := term.GetSize(int(f.Fd()))
		if err != nil || cols == 0 || rows == 0 {
			return 80, 24
		}
		return cols, rows
	}
	s.canRedraw = os.Getenv("TERM") != "dumb" && enableEscapes(f)
	s.colour = s.canRedraw && os.Getenv("NO_COLOR") == ""
	return s
}

// room returns the columns that are left after a margin. The last stays free,
// since terminals differ on when filling it wraps.
func (s *Screen) room(margin string) int {
	if s.size == nil {
		return math.MaxInt
	}
	cols, _ := s.size()
	return max(cols-1-columns(margin), 2)
}

// Printf prints a line of the program's own. The caller escapes its arguments.
func (s *Screen) Printf(format string, args ...any) {
	s.print(row{text: fmt.Sprintf(format, args...)})
}

// Block prints any text, with margin before each of its lines.
func (s *Screen) Block(margin, text string) { s.print(s.block(margin, text)...) }

// Write prints a log entry.
func (s *Screen) Write(entry []byte) (int, error) {
	s.Block("! ", string(entry))
	return len(entry), nil
}

// block escapes and wraps any text.
func (s *Screen) block(margin, text string) (rows []row) {
	room := s.room(margin)
	text = strings.TrimRight(Prose(text), "\n")
	text = strings.ReplaceAll(text, "\t", "    ")
	for line := range strings.SplitSeq(text, "\n") {
		for _, part := range wrapWords(line, room) {
			rows = append(rows, row{margin, dim, part, plain})
		}
	}
	return rows
}

// hang wraps an escaped line, and indents all but its first row.
func (s *Screen) hang(line string, st style) (rows []row) {
	margin := ""
	for _, part := range wrapWords(line, s.room("  ")) {
		rows = append(rows, row{margin, plain, part, st})
		margin = "  "
	}
	return rows
}

// print adds rows above the live ones.
func (s *Screen) print(rows ...row) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draw(rows, s.live)
}

// update adds rows, and replaces the live ones.
func (s *Screen) update(rows, live []row) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draw(rows, live)
}

// draw leaves the cursor on an empty line above the live rows. Erasing them is
// then one command, however the terminal was resized or what was typed.
func (s *Screen) draw(rows, live []row) {
	var b strings.Builder
	if len(s.live) > 0 {
		// The erasing starts in the second column, because from the window's corner
		// it makes some terminals copy the frame to their history.
		b.WriteString("\r" + ansi.EraseLineRight + ansi.CursorForward(1) + ansi.EraseScreenBelow + "\r")
	}
	for _, r := range rows {
		b.WriteString(s.paint(r) + "\n")
	}
	s.live = live
	if len(live) > 0 {
		b.WriteString(ansi.ResetModeAutoWrap) // A row that wrapped would spoil the count.
		for _, r := range live {
			b.WriteString("\n" + s.paint(r))
		}
		fmt.Fprintf(&b, "%s\r\x1b[%dA", ansi.SetModeAutoWrap, len(live))
	}
	if b.Len() > 0 {
		fmt.Fprint(s.out, b.String())
	}
}

// paint returns a row with its colours.
func (s *Screen) paint(r row) string {
	return s.styled(r.marginStyle, r.margin) + s.styled(r.style, r.text)
}

func (s *Screen) styled(st style, text string) string {
	if !s.colour || st == plain || text == "" {
		return text
	}
	return "\x1b[" + string(st) + "m" + text + "\x1b[0m"
}
