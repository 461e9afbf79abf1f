package agent

import (
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A new channel must be either documented for users or listed.
func TestEveryChannelIsPublicOrListed(t *testing.T) {
	declaration := regexp.MustCompile(`state\.(?:Value|List|Map|Reduce)\b[^("\n]*\("(\w+)"`)
	declared, module := map[string]bool{}, os.DirFS("..")
	for _, dir := range []string{"agent", "compiled", "deepagent", "remote"} {
		err := fs.WalkDir(module, dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := fs.ReadFile(module, path)
			for _, m := range declaration.FindAllSubmatch(source, -1) {
				declared[string(m[1])] = true
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	for name := range bookkeeping {
		if !declared[name] {
			t.Errorf("%s is listed, and nothing declares it", name)
		}
	}
	maps.DeleteFunc(declared, func(name string, _ bool) bool { return IsBookkeeping(name) })
	want := []string{"async_tasks", "conversation_summary", "files", "structured_response", "todos"}
	if got := slices.Sorted(maps.Keys(declared)); !slices.Equal(got, want) {
		t.Errorf("the public channels are %q, want %q", got, want)
	}
}
