package files_test

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/skills"
	"github.com/deepgraph-go/deepgraph/graph"
)

// inNode calls fn in a graph that has only files.Channel.
func (s store) inNode(t *testing.T, fn func(context.Context)) *graph.Snapshot {
	b := graph.New("g", files.Channel)
	b.Node("n", func(ctx context.Context, _ *graph.Task) error { fn(ctx); return nil })
	b.Edge(graph.Start, "n")
	g, err := b.Compile(graph.Config{Checkpointer: newSaver()})
	must(t, err)
	snap, err := g.Invoke(t.Context(), graph.With(s.seed...), thread)
	must(t, err)
	return snap
}

func TestReadTextAndList(t *testing.T) {
	eachBackend(t, func(t *testing.T, open opener) {
		s := open(t, tree{"/d/a.b": utf16(unicode.LittleEndian, unicode.UseBOM)("é\r\nb\r"), "/d/a/x": "\xff"})
		s.inNode(t, func(ctx context.Context) {
			if text, err := files.ReadText(ctx, s, "d/a.b", 12); text != "é\nb\n" || err != nil {
				t.Errorf("got %q, %v", text, err)
			}
			for p, want := range map[string]string{"/d/a.b": "limit of 11 bytes", "/d/a/x": "UTF-8", "/d/a": "directory"} {
				if _, err := files.ReadText(ctx, s, p, 11); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%s: %v", p, err)
				}
			}
			_, noFile := files.ReadText(ctx, s, "/none/x", 0)
			_, noDir := files.List(ctx, s, "/none")
			if !errors.Is(noFile, fs.ErrNotExist) || !errors.Is(noDir, fs.ErrNotExist) {
				t.Errorf("got %v and %v", noFile, noDir)
			}
			if got, err := files.List(ctx, s, "/d/"); !slices.Equal(got, []files.Entry{{Name: "a", Dir: true}, {Name: "a.b", Size: 12}}) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	})
}

func TestWrite(t *testing.T) {
	eachWritable(t, func(t *testing.T, open opener) {
		s := open(t, nil)
		s.holds(t, s.inNode(t, func(ctx context.Context) {
			if err := files.Write(ctx, s, "d/x/y", []byte("\x00\xff")); err != nil {
				t.Error(err)
			}
		}), tree{"/d/x/y": "\x00\xff"})
	})
	if err := files.Write(t.Context(), files.State(), "/a", nil); err == nil || !strings.Contains(err.Error(), "files.Channel") {
		t.Errorf("outside a node: %v", err)
	}
}

func TestContentAsJSON(t *testing.T) {
	for text, content := range map[string]files.Content{`"é\r\n"`: "é\r\n", `{"content":"/wA=","encoding":"base64"}`: "\xff\x00"} {
		var back files.Content
		data, err := json.Marshal(content)
		must(t, errors.Join(err, json.Unmarshal(data, &back)))
		if string(data) != text || back != content {
			t.Errorf("%q is %s, and comes back as %q", content, data, back)
		}
	}
	var c files.Content
	if err := json.Unmarshal([]byte(`{"content":"a","created_at":"2026"}`), &c); c != "a" || err != nil {
		t.Errorf("got %q, %v", c, err)
	}
	for _, bad := range []string{`1`, `{}`, `{"content":"a","encoding":"hex"}`, `{"content":"!","encoding":"base64"}`} {
		if json.Unmarshal([]byte(bad), &c) == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func TestSeededPathsAreCleaned(t *testing.T) {
	s := inState(t, tree{"a.md": "a", "./d//b": "b", `e\c`: "c"})
	s.holds(t, s.run(t, nil, step{glob("*"), "/a.md\n/d/b\n/e/c"}), tree{"/a.md": "a", "/d/b": "b", "/e/c": "c"})
}

func TestComposite(t *testing.T) {
	inner := onDisk(t, tree{"/x": "inner"})
	s := store{all: inChannel, Backend: files.Composite(nil, map[string]files.Backend{
		"/m/skills":      files.FS(mapFS(tree{"/x": "outer", "/deep/x": "hidden"})),
		"/m/skills/deep": inner.Backend,
		"/s":             files.Composite(nil, map[string]files.Backend{"/t": files.State()}),
	})}
	snap := s.run(t, nil,
		step{write("/x", "1"), "Wrote /x."}, step{write("/s/x", "2"), "Wrote /s/x."}, step{write("/s/t/x", "3"), "Wrote /s/t/x."},
		step{write("/m/skills2", "4"), "Wrote /m/skills2."},
		step{write("/m/skills/y", ""), "!cannot write /m/skills/y: permission denied: it is read-only"},
		step{write("/m", ""), "!it is a directory"},
		step{del("/m"), "!the root of a backend"},
		step{edit("/m/skills/deep/x", "inner", "edited"), "Edited /m/skills/deep/x."},
		step{ls("/"), "/m/\n/s/\n/x (1 byte)"},
		step{grep("e", "output_mode", "content"), "/m/skills/deep/x:1: edited\n/m/skills/x:1: outer"})
	s.holds(t, snap, tree{"/x": "1", "/s/x": "2", "/s/t/x": "3", "/m/skills2": "4"})
	inner.holds(t, snap, tree{"/x": "edited"})
}

func TestDiskIsConfined(t *testing.T) {
	outside, s := onDisk(t, tree{"/k": "key"}), onDisk(t, tree{"/d/a": "a"})
	relative, err := filepath.Rel(s.dir, outside.dir)
	must(t, err)
	s.link(t, "abs", outside.dir)
	s.link(t, "rel", relative)
	s.link(t, "loop", "loop")
	s.link(t, "in", "d")
	s.link(t, "d/cycle", "..")
	s.link(t, "alias", "d/a")
	const out = "!leads outside the root"
	snap := s.run(t, nil,
		step{read("/abs/k"), out}, step{read("/rel/k"), out}, step{write("/rel/new", "x"), out}, step{del("/abs/k"), out}, step{ls("/abs"), out},
		step{read("/loop"), "!too many symbolic links"},
		step{del("/abs"), "Deleted /abs."}, step{del("/rel"), "Deleted /rel."}, step{del("/loop"), "Deleted /loop."},
		step{edit("/alias", "a", "b"), "Edited /alias."},
		step{grep("b"), "/alias\n/d/a"})
	outside.holds(t, snap, tree{"/k": "key"})
	s.holds(t, snap, tree{"/d/a": "b"})
	want := []files.Entry{{Name: "alias", Size: 1, Link: true}, {Name: "d", Dir: true}, {Name: "in", Dir: true, Link: true}}
	if got, err := files.List(t.Context(), s, "/"); !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestDiskKeepsModes(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no file modes")
	}
	s := onDisk(t, tree{"/run": "a", "/locked": "a"})
	must(t, errors.Join(os.Chmod(s.dir+"/run", 0o772), os.Chmod(s.dir+"/locked", 0o444)))
	s.holds(t, s.run(t, nil, step{edit("/run", "a", "b"), "Edited /run."}, step{write("/locked", "b"), "!read-only"}), tree{"/run": "b", "/locked": "a"})
	if info, err := os.Stat(s.dir + "/run"); err != nil || info.Mode() != 0o772 {
		t.Errorf("got %v, %v", info.Mode(), err)
	}
}

func TestDiskWritesAreAtomic(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows may refuse to replace a file that is open")
	}
	const size = 64 << 10
	s, done := onDisk(t, tree{"/a": strings.Repeat("a", size)}), make(chan struct{})
	var reader sync.WaitGroup
	reader.Go(func() {
		for {
			if text, err := files.ReadText(t.Context(), s, "/a", 0); len(text) != size || text[0] != text[size-1] {
				t.Errorf("read %d bytes: %v", len(text), err)
				return
			}
			select {
			case <-done:
				return
			default:
			}
		}
	})
	for _, c := range "bcdefghijklmnopqrstu" {
		if err := files.Write(t.Context(), s, "/a", []byte(strings.Repeat(string(c), size))); err != nil {
			t.Error(err)
		}
	}
	close(done)
	reader.Wait()
}

func TestAKeyThatIsNoPathIsLeftOut(t *testing.T) {
	s := inState(t, tree{"/d/../b": "b", "/d/a": "a"})
	s.run(t, nil, step{glob("*"), "/d/a"}, step{ls("/d"), "/d/a (1 byte)"})
}

// prefixed is a wrapper as a user might write one.
type prefixed struct{ files.Backend }

func (w prefixed) Unwrap(p string) (files.Backend, string) { return w.Backend, "/tenant" + p }

func TestAbilitiesShowThroughWrappers(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	b := files.Composite(nil, map[string]files.Backend{"/work": prefixed{files.Disk(dir)}})
	local, inner, ok := files.As[files.Local](b, "work/a")
	if !ok || local.HostPath(inner) != filepath.Join(dir, "tenant", "a") {
		t.Errorf("got %v, %q, %v", local, inner, ok)
	}
	if _, _, ok := files.As[files.Local](b, "/a"); ok {
		t.Error("a file in state is local")
	}
}

func TestOnlyToolsThatCanChangeTheOutsideAreWrites(t *testing.T) {
	route := func(b files.Backend) files.Backend { return files.Composite(nil, map[string]files.Backend{"/r": b}) }
	const all = "write_file edit_file delete"
	for name, c := range map[string]struct {
		backend files.Backend
		want    string
	}{
		"default":         {nil, ""},
		"state and FS":    {route(files.FS(mapFS(nil))), ""},
		"disk":            {onDisk(t, nil).Backend, all},
		"a route to disk": {route(onDisk(t, nil).Backend), all},
		"custom":          {custom(t, nil).Backend, all},
	} {
		var writing []string
		for _, tool := range files.New(files.Config{Backend: c.backend}).Tools {
			if !tool.ReadOnly {
				writing = append(writing, tool.Name)
			}
		}
		if got := strings.Join(writing, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestBookkeepingIsNotListed(t *testing.T) {
	s := mixed(t, tree{"/d/a": "1", "/AGENTS.md": "Be brief."})
	memory := skills.Memory(skills.MemoryConfig{Backend: s.Backend, Paths: []string{"/AGENTS.md"}})
	snap := s.start(t, build(t, script(inTurn(read("/AGENTS.md"), write("/d/b", "2"))...), s.tools(), memory))
	listed := slices.DeleteFunc(snap.Channels(), func(name string) bool { return strings.HasPrefix(name, "agent_") })
	if !slices.Equal(listed, []string{"files", "messages"}) {
		t.Errorf("the state lists %q", listed)
	}
}
