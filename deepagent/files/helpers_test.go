package files_test

import (
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
)

// tree is file contents by absolute path.
type tree map[string]string

// A store is a backend that starts with some files.
type store struct {
	files.Backend
	seed []state.Update
	dir  string // if it is on disk
	all  func(*graph.Snapshot) tree
}

type opener func(testing.TB, tree) store

func inChannel(snap *graph.Snapshot) tree {
	all := tree{}
	for p, content := range files.Channel.All(snap) {
		if !strings.HasPrefix(p, "/conflicting_versions/") && !strings.HasPrefix(p, "/large_tool_results/") {
			all[p] = string(content)
		}
	}
	return all
}

func inState(_ testing.TB, seed tree) store {
	s := store{Backend: files.State(), all: inChannel}
	for p, content := range seed {
		s.seed = append(s.seed, files.Channel.Of(p, files.Content(content)))
	}
	return s
}

func onDisk(t testing.TB, seed tree) store {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, mapFS(seed)))
	return store{Backend: files.Disk(dir), dir: dir, all: func(*graph.Snapshot) tree { return contents(t, os.DirFS(dir)) }}
}

// mixed keeps /d in state, and the rest on disk.
func mixed(t testing.TB, seed tree) store {
	under, rest := tree{}, tree{}
	for p, content := range seed {
		if strings.HasPrefix(p, "/d/") {
			under[p] = content
		} else {
			rest[p] = content
		}
	}
	s, disk := inState(t, under), onDisk(t, rest)
	s.Backend = files.Composite(disk, map[string]files.Backend{"/d/": files.State()})
	s.all = func(snap *graph.Snapshot) tree {
		all := disk.all(snap)
		for p, content := range inChannel(snap) {
			all[p] = content
		}
		return all
	}
	return s
}

func readOnly(_ testing.TB, seed tree) store { return store{Backend: files.FS(mapFS(seed))} }

func custom(t testing.TB, seed tree) store {
	m := &memory{fsys: mapFS(seed)}
	return store{Backend: m, all: func(*graph.Snapshot) tree { return contents(t, m.fsys) }}
}

var writable = map[string]opener{"state": inState, "disk": onDisk, "composite": mixed, "custom": custom, "store": inStore}

func eachWritable(t *testing.T, test func(*testing.T, opener)) {
	for name, open := range writable {
		t.Run(name, func(t *testing.T) { test(t, open) })
	}
}

func eachBackend(t *testing.T, test func(*testing.T, opener)) {
	eachWritable(t, test)
	t.Run("fs", func(t *testing.T) { test(t, readOnly) })
}

// memory is a backend as a user might write one.
type memory struct {
	mu   sync.Mutex
	fsys fstest.MapFS
}

func (m *memory) Stat(ctx context.Context, p string) (files.Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return files.FS(m.fsys).Stat(ctx, p)
}

func (m *memory) Open(ctx context.Context, p string) (io.ReadCloser, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return files.FS(m.fsys).Open(ctx, p)
}

func (m *memory) ReadDir(ctx context.Context, p string) ([]files.Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	entries, err := files.FS(m.fsys).ReadDir(ctx, p)
	slices.Reverse(entries)
	return entries, err
}

func (m *memory) WriteFile(_ context.Context, p string, data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name := range m.fsys {
		if strings.HasPrefix("/"+name, p+"/") || strings.HasPrefix(p, "/"+name+"/") {
			return fs.ErrExist
		}
	}
	m.fsys[p[1:]] = &fstest.MapFile{Data: data}
	return nil
}

func (m *memory) RemoveAll(_ context.Context, p string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := fs.ErrNotExist
	for name := range m.fsys {
		if strings.HasPrefix("/"+name+"/", p+"/") {
			delete(m.fsys, name)
			err = nil
		}
	}
	return err
}

func (m *memory) Resolve(_ context.Context, p string) (string, error) { return p, nil }

func mapFS(seed tree) fstest.MapFS {
	fsys := fstest.MapFS{}
	for p, content := range seed {
		fsys[p[1:]] = &fstest.MapFile{Data: []byte(content)}
	}
	return fsys
}

func contents(t testing.TB, fsys fs.FS) tree {
	all := tree{}
	must(t, fs.WalkDir(fsys, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		data, err := fs.ReadFile(fsys, name)
		all[path.Join("/", name)] = string(data)
		return err
	}))
	return all
}

func (s store) link(t testing.TB, name, target string) {
	t.Helper()
	if err := os.Symlink(target, filepath.Join(s.dir, name)); err != nil {
		t.Skipf("no symbolic links here: %v", err)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// call takes names and values in turn.
func call(name string, args ...any) model.Call {
	object := map[string]any{}
	for pair := range slices.Chunk(args, 2) {
		object[pair[0].(string)] = pair[1]
	}
	data, _ := json.Marshal(object)
	return modeltest.Call(name, string(data))
}

func ls(p string) model.Call  { return call("ls", "path", p) }
func del(p string) model.Call { return call("delete", "file_path", p) }
func write(p, content string) model.Call {
	return call("write_file", "file_path", p, "content", content)
}
func read(p string, more ...any) model.Call {
	return call("read_file", append(more, "file_path", p)...)
}
func glob(p string, more ...any) model.Call { return call("glob", append(more, "pattern", p)...) }
func grep(p string, more ...any) model.Call { return call("grep", append(more, "pattern", p)...) }

func edit(p, from, to string, more ...any) model.Call {
	return call("edit_file", append(more, "file_path", p, "old_string", from, "new_string", to)...)
}

func together(calls ...model.Call) model.Message { return model.Assistant("", calls...) }

func inTurn(calls ...model.Call) (replies []model.Message) {
	for _, c := range calls {
		replies = append(replies, together(c))
	}
	return replies
}

func script(replies ...model.Message) *modeltest.Model {
	return modeltest.Script(append(replies, model.Assistant("done"))...)
}

var thread = graph.Options{Thread: "t"}

// build returns an agent that saves its runs.
func build(t testing.TB, m model.Model, middleware ...agent.Middleware) *graph.Graph {
	t.Helper()
	g, err := agent.New(agent.Config{Model: m, Middleware: middleware, Checkpointer: newSaver()})
	must(t, err)
	return g
}

func (s store) tools() agent.Middleware { return files.New(files.Config{Backend: s.Backend}) }

func (s store) start(t testing.TB, g *graph.Graph) *graph.Snapshot {
	t.Helper()
	snap, err := g.Invoke(t.Context(), agent.Ask("go").With(s.seed...), thread)
	must(t, err)
	return snap
}

func (s store) play(t testing.TB, rules []files.Rule, replies ...model.Message) *graph.Snapshot {
	t.Helper()
	return s.start(t, build(t, script(replies...), files.Permissions(rules...), s.tools()))
}

func resume(t testing.TB, g *graph.Graph, answers ...graph.Answer) *graph.Snapshot {
	t.Helper()
	snap, err := g.Invoke(t.Context(), graph.Resume(answers...), thread)
	must(t, err)
	return snap
}

func results(r state.Reader) []model.Message {
	return slices.DeleteFunc(slices.Clone(state.Messages.Get(r)), func(m model.Message) bool { return m.Role != model.RoleTool })
}

// A step is a call and its result: the whole text, or "!" and part of an error.
type step struct {
	call model.Call
	want string
}

func check(t testing.TB, got model.Message, want string) {
	t.Helper()
	part, fails := strings.CutPrefix(want, "!")
	if got.IsError != fails || fails && !strings.Contains(got.Text(), part) || !fails && got.Text() != want {
		t.Errorf("%s gave %.400q (error: %v), want %.400q", got.Name, got.Text(), got.IsError, want)
	}
}

func checkAll(t testing.TB, snap *graph.Snapshot, want ...string) {
	t.Helper()
	got := results(snap)
	if len(got) != len(want) {
		t.Fatalf("got %d results, want %d: %+v", len(got), len(want), got)
	}
	for i := range want {
		check(t, got[i], want[i])
	}
}

// run makes the calls one reply after another.
func (s store) run(t testing.TB, rules []files.Rule, steps ...step) *graph.Snapshot {
	t.Helper()
	var calls []model.Call
	var want []string
	for _, step := range steps {
		calls, want = append(calls, step.call), append(want, step.want)
	}
	snap := s.play(t, rules, inTurn(calls...)...)
	checkAll(t, snap, want...)
	return snap
}

func (s store) holds(t testing.TB, snap *graph.Snapshot, want tree) {
	t.Helper()
	got := s.all(snap)
	for p, content := range want {
		if have, ok := got[p]; !ok || have != content {
			t.Errorf("%s holds %.200q (exists: %v), want %.200q", p, have, ok, content)
		}
		delete(got, p)
	}
	if len(got) > 0 {
		t.Errorf("unexpected files: %.200q", got)
	}
}

var (
	keptPath   = regexp.MustCompile(`/conflicting_versions/\S*[^\s.]`)
	resultPath = regexp.MustCompile(`/large_tool_results/\S+`)
)

// kept returns the versions that the results say were set aside.
func kept(snap *graph.Snapshot) (versions []string) {
	for _, m := range results(snap) {
		for _, p := range keptPath.FindAllString(m.Text(), -1) {
			content, _ := files.Channel.Get(snap, p)
			versions = append(versions, string(content))
		}
	}
	return versions
}
