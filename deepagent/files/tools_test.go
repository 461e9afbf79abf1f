package files_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
)

var project = tree{
	"/a.txt":         "one\ntwo\nthree\n",
	"/d/b.go":        "package b // two two\n",
	"/d/e/c.go":      "package c\n",
	"/d/e/.hidden":   "two",
	"/.git/config":   "two",
	"/заметки/日本.md": "二\n",
	"/empty":         "",
	"/v1..2.txt":     "dots",
}

func TestReading(t *testing.T) {
	eachBackend(t, func(t *testing.T, open opener) {
		open(t, project).run(t, nil,
			step{read("/a.txt"), "     1\tone\n     2\ttwo\n     3\tthree"},
			step{read("a.txt", "limit", 1), "     1\tone\n[Lines 1-1. There is more: continue with offset=1.]"},
			step{read("//./a.txt", "offset", 1, "limit", 2), "     2\ttwo\n     3\tthree\n[Lines 2-3 of 3.]"},
			step{read("/a.txt", "offset", 3), "!it has 3 lines"},
			step{read("/a.txt", "offset", -1), "!offset"},
			step{read("/a.txt", "limit", 0), "!limit"},
			step{read("/empty"), "[The file is empty.]"},
			step{read("/заметки/日本.md"), "     1\t二"},
			step{read("/v1..2.txt"), "     1\tdots"},
			step{read("/d"), "!it is a directory"},
			step{read("/none"), "!cannot read /none: file does not exist"},
			step{read("/a.txt/x"), "!file does not exist"},
			step{read("/d/../a.txt"), `!has a ".."`},
			step{read("~/a.txt"), `!a leading "~"`},
			step{read(`C:\a.txt`), "!a drive letter"},
			step{read(`\d\b.go`), "!a backslash"},
			step{read("/a\x00"), "!a control character"},

			step{call("ls"), "/.git/\n/a.txt (14 bytes)\n/d/\n/empty (0 bytes)\n/v1..2.txt (4 bytes)\n/заметки/"},
			step{ls("/d/"), "/d/b.go (21 bytes)\n/d/e/"},
			step{ls("/none"), "!file does not exist"},
			step{ls("/a.txt"), "!a directory is needed"},

			step{glob("*.go"), "/d/b.go\n/d/e/c.go"},
			step{glob("d/*.go"), "/d/b.go"},
			step{glob("/d/**/*.{go,md}"), "/d/b.go\n/d/e/c.go"},
			step{glob("e/*", "path", "/d"), "/d/e/.hidden\n/d/e/c.go"},
			step{glob("/d/e/?.go", "path", "/d"), "/d/e/c.go"},
			step{glob("config"), "[No files match.]"},
			step{glob("[a"), "!not a valid glob"},
			step{glob("../*"), "!not a valid glob"},
			step{glob("*", "path", "/none"), "!file does not exist"},

			step{grep("two"), "/a.txt\n/d/b.go\n/d/e/.hidden"},
			step{grep("two", "path", "/.git"), "/.git/config"},
			step{grep("two", "output_mode", "content", "glob", "*.{txt,go}"), "/a.txt:2: two\n/d/b.go:1: package b // two two"},
			step{grep("e", "output_mode", "count", "path", "/a.txt"), "/a.txt: 2"},
			step{grep("two", "max_count", 1), "/a.txt\n[Stopped early: there are more matches than max_count, 1. Narrow the search to see the rest.]"},
			step{grep("two", "max_count", 3), "/a.txt\n/d/b.go\n/d/e/.hidden"},
			step{grep("Two"), "[No matches.]"},
			step{grep("one|two"), "[No matches. The pattern is taken literally, not as a regular expression.]"},
			step{grep("one\ntwo"), "!line break"},
			step{grep(""), "!pattern"},
		)
	})
}

func TestWriting(t *testing.T) {
	eachWritable(t, func(t *testing.T, open opener) {
		s := open(t, tree{"/a": "x x aaa", "/old": "old", "/empty": "", "/d/e/1": "1", "/d/e/f/2": "2", "/d/e2": "stays"})
		snap := s.run(t, nil,
			step{write("/new/deep/n", "n\n"), "Wrote /new/deep/n."},
			step{write("/old", "first"), "Wrote /old."},
			step{write("/old", "second"), "Wrote /old."},
			step{write("/new", "x"), "!cannot write /new"},
			step{write("/a/b", "x"), "!cannot write /a/b"},
			step{write("/dir/", "x"), "!name a file"},
			step{write("", "x"), "!name a file"},
			step{write("/large_tool_results/x", "x"), "!only for reading"},
			step{edit("/a", "x", "y"), "!matches 2 places"},
			step{edit("/a", "aa", "b"), "!matches 2 places"},
			step{edit("/a", "z", "y"), "!is not in it"},
			step{edit("/a", "aaa\n", "b\n"), "!ends in a newline"},
			step{edit("/a", "aaa", "aaa"), "!are the same"},
			step{edit("/a", "", "y", "replace_all", true), "!old_string is empty"},
			step{edit("/a", "x", "yy", "replace_all", true), "Edited /a in 2 places."},
			step{edit("/empty", "", "filled"), "Edited /empty."},
			step{edit("/none", "a", "b"), "!file does not exist"},
			step{del("/d/e"), "Deleted /d/e."},
			step{del("/d/e"), "!cannot delete /d/e: file does not exist"},
			step{del("/none"), "!cannot delete /none: file does not exist"},
			step{del("/"), "!name a file"},
		)
		s.holds(t, snap, tree{"/a": "yy yy aaa", "/old": "second", "/empty": "filled", "/new/deep/n": "n\n", "/d/e2": "stays"})
	})
}

func TestReadOnly(t *testing.T) {
	readOnly(t, tree{"/a": "a"}).run(t, nil,
		step{write("/b", "b"), "!read-only"}, step{edit("/a", "a", "b"), "!read-only"}, step{del("/a"), "!read-only"},
		step{read("/a"), "     1\ta"})
}

func utf16(order unicode.Endianness, bom unicode.BOMPolicy) func(string) string {
	return func(s string) string {
		s, _ = unicode.UTF16(order, bom).NewEncoder().String(s)
		return s
	}
}

func crlf(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }

func TestFilesAsPeopleSaveThem(t *testing.T) {
	forms := map[string]func(string) string{
		"crlf":       crlf,
		"cr":         func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"bom":        func(s string) string { return "\ufeff" + s },
		"unfinished": func(s string) string { return strings.TrimSuffix(s, "\n") },
		"utf16be":    utf16(unicode.BigEndian, unicode.UseBOM),
		"notepad":    func(s string) string { return utf16(unicode.LittleEndian, unicode.UseBOM)(crlf(s)) },
	}
	eachWritable(t, func(t *testing.T, open opener) {
		for name, save := range forms {
			p := "/d/" + name
			s := open(t, tree{p: save("café\n\n😀 two\nend\n")})
			snap := s.run(t, nil,
				step{read(p), "     1\tcafé\n     2\t\n     3\t😀 two\n     4\tend"},
				step{grep("😀", "output_mode", "content"), p + ":3: 😀 two"},
				step{edit(p, "café\n\n😀", "thé\nnew\n\n🙂"), "Edited " + p + "."},
				step{edit(p, "end", "last\nline"), "Edited " + p + "."})
			s.holds(t, snap, tree{p: save("thé\nnew\n\n🙂 two\nlast\nline\n")})
		}
	})
}

func TestEditKeepsMixedLineEnds(t *testing.T) {
	s := inState(t, tree{"/a": "a\r\nb\nc\r\nd\n"})
	snap := s.run(t, nil, step{edit("/a", "a\nb\nc\nd", "a\nB\nb\nc\nd"), "Edited /a."}, step{edit("/a", "c", "c\nC"), "Edited /a."})
	s.holds(t, snap, tree{"/a": "a\r\nB\nb\nc\r\nC\r\nd\n"})
}

func TestEditNamesInvisibleDifferences(t *testing.T) {
	const hint = "!differs in spaces"
	inState(t, tree{"/a": "one  \ntwo\u00a0three cafe\u0301"}).run(t, nil,
		step{edit("/a", "one\ntwo", "x"), hint}, step{edit("/a", "two three", "x"), hint}, step{edit("/a", "café", "x"), hint},
		step{edit("/a", "one three", "x"), "!is not in it: read it again"})
}

func TestEditMatchesReplaceAll(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(n int) (s string) {
		for range n {
			s += []string{"a", "é", "è", "\n"}[random.IntN(4)]
		}
		return s
	}
	seed, want := tree{}, tree{}
	var calls []model.Call
	for i := range 300 {
		p, before, from, to := fmt.Sprint("/", i), text(20)+"\n", text(1+random.IntN(3)), text(random.IntN(4))
		seed[p], want[p] = crlf(before), crlf(strings.ReplaceAll(before, from, to))
		calls = append(calls, edit(p, from, to, "replace_all", true))
	}
	s := inState(t, seed)
	s.holds(t, s.play(t, nil, inTurn(calls...)...), want)
}

func TestFilesThatAreNotText(t *testing.T) {
	seed := tree{
		"/d/png":    "\x89PNG\r\n\x1a\n\x00\x00",
		"/d/latin1": "ok\ncaf\xe9\n",
		"/d/nobom":  utf16(unicode.LittleEndian, unicode.IgnoreBOM)("ok"),
		"/d/lone":   "\xff\xfeo\x00k\x00\x00\xd8!\x00",
	}
	eachWritable(t, func(t *testing.T, open opener) {
		s := open(t, seed)
		s.holds(t, s.run(t, nil,
			step{read("/d/png"), "!is damaged"},
			step{read("/d/nobom"), "!byte order mark"},
			step{read("/d/latin1"), "!must first be saved as UTF-8 (line 2)"},
			step{read("/d/latin1", "limit", 1), "     1\tok\n[Lines 1-1. There is more: continue with offset=1.]"},
			step{edit("/d/latin1", "ok", "no"), "!not valid UTF-8"},
			step{edit("/d/lone", "ok", "no"), "!not valid UTF-16"},
			step{grep("x", "path", "/d/png"), "!binary"},
			step{grep("caf", "glob", "l*1"), "[No matches.]\n[Skipped: cannot search /d/latin1: it is not valid UTF-8, so it is binary, or text that must first be saved as UTF-8 (line 2).]"},
		), seed)
	})
}

var (
	continuation = regexp.MustCompile(`\n\[Line.*continue with offset=(\d+)(?: and skip_bytes=(\d+))?\.\]$`)
	lastFooter   = regexp.MustCompile(`\n\[Lines \d+-\d+ of \d+\.\]$`)
	lineNumber   = regexp.MustCompile(`(?m)^ *\d+\t`)
)

// pager reads a file to its end as the footers tell it to, and collects it.
func pager(into *strings.Builder, first func(model.Request) (model.Call, string)) *modeltest.Model {
	return modeltest.Func(func(_ context.Context, req model.Request) (model.Message, error) {
		last := req.Messages[len(req.Messages)-1]
		begin, p := first(req)
		if last.Name != "read_file" {
			return together(begin), nil
		}
		next := continuation.FindStringSubmatch(last.Text())
		page := lastFooter.ReplaceAllString(continuation.ReplaceAllString(last.Text(), ""), "")
		into.WriteString(lineNumber.ReplaceAllString(page, ""))
		if next == nil {
			return model.Assistant("done"), nil
		}
		offset, _ := strconv.Atoi(next[1])
		skip, _ := strconv.Atoi(next[2])
		if skip == 0 {
			into.WriteString("\n")
		}
		return together(read(p, "offset", offset, "skip_bytes", skip)), nil
	})
}

func TestPagesCoverTheFile(t *testing.T) {
	text := "short\n" + strings.Repeat("日本語 ", 1500) + "\n" + strings.Repeat("a line of text\n", 350) + strings.Repeat("x", 4096)
	eachBackend(t, func(t *testing.T, open opener) {
		var got strings.Builder
		s := open(t, tree{"/a": crlf(text)})
		m := pager(&got, func(model.Request) (model.Call, string) { return read("/a"), "/a" })
		snap := s.start(t, build(t, m, files.New(files.Config{Backend: s.Backend, MaxResult: 2000})))
		if got.String() != text {
			t.Errorf("the pages make up %d bytes that differ from the file's %d", got.Len(), len(text))
		}
		for _, r := range results(snap) {
			if len(r.Text()) > 2000 {
				t.Errorf("a page has %d bytes", len(r.Text()))
			}
		}
	})
}

func TestGrepInLongLines(t *testing.T) {
	for at := 4090; at < 4098; at++ {
		s := inState(t, tree{"/a": strings.Repeat("x", at) + "needle" + strings.Repeat("y", 9000) + "needle\nneedle"})
		got := results(s.play(t, nil, together(grep("needle", "output_mode", "content"))))[0].Text()
		if !regexp.MustCompile(`^/a:1: \.\.\.x{200}needley*\.\.\.\n/a:2: needle$`).MatchString(got) {
			t.Errorf("at byte %d: %q", at, got)
		}
	}
}

func TestListingsAreCapped(t *testing.T) {
	seed := tree{}
	for i := range 500 {
		seed[fmt.Sprintf("/file%03d", i)] = "x"
	}
	snap := inState(t, seed).start(t, build(t, script(together(ls("/"), glob("*"), grep("x"))), files.New(files.Config{MaxResult: 2000})))
	for _, r := range results(snap) {
		if text := r.Text(); len(text) > 2000 || !strings.HasPrefix(text, "/file000") || !strings.Contains(text, "Stopped early") {
			t.Errorf("%s gave %d bytes: %q", r.Name, len(text), text)
		}
	}
}

// A generated backend makes up the content of any file as it is read.
type generated struct {
	files.Backend
	unit  string
	size  int
	delay time.Duration // for each Read
	read  int
}

func (g *generated) Open(context.Context, string) (io.ReadCloser, error) { return io.NopCloser(g), nil }

func (g *generated) Read(p []byte) (n int, err error) {
	time.Sleep(g.delay)
	if g.read >= g.size {
		return 0, io.EOF
	}
	for n < len(p) {
		n += copy(p[n:], g.unit[(g.read+n)%len(g.unit):])
	}
	g.read += n
	return n, nil
}

func TestPagingAGigabyteDoesNotLoadIt(t *testing.T) {
	line := strings.Repeat("x", 99) + "\n"
	for _, c := range []struct {
		unit     string
		call     model.Call
		want     string
		mostRead int
	}{
		{line, read("/big"), "continue with offset=100.", 100 << 10},
		{line, read("/big", "offset", 200_000), "continue with offset=200100.", 21 << 20},
		{"x", read("/big"), "continue with offset=0 and skip_bytes=79700.", 200 << 10},
	} {
		big := &generated{Backend: files.FS(mapFS(tree{"/big": ""})), unit: c.unit, size: 1 << 30}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := results(store{Backend: big}.play(t, nil, together(c.call)))[0].Text()
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !strings.Contains(got, c.want) || big.read > c.mostRead || used > 8<<20 {
			t.Errorf("%s read %d bytes, allocated %d and ended in %q", c.call.Args, big.read, used, got[max(len(got)-100, 0):])
		}
	}
}

func TestSizeLimits(t *testing.T) {
	big := &generated{Backend: files.FS(mapFS(tree{"/big": ""})), unit: strings.Repeat("x", 512), size: 1 << 30}
	store{Backend: big}.run(t, nil, step{edit("/big", "x", "y"), "!over the limit of 10485760 bytes"})
	if big.read > 11<<20 {
		t.Errorf("read %d bytes before refusing", big.read)
	}
	inState(t, tree{"/a": strings.Repeat("x", 10_000)}).run(t, nil,
		step{edit("/a", "x", strings.Repeat("y", 10_000), "replace_all", true), "!over the limit"})
}

func TestSlowSearchGivesWhatItFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &generated{Backend: files.FS(mapFS(tree{"/big": ""})), unit: "x", size: 1 << 30, delay: time.Second}
		store{Backend: slow}.run(t, nil,
			step{grep("x", "output_mode", "count"), "/big: 1\n[Stopped early: it took over 15s. Narrow the search to see the rest.]"})
	})
}
