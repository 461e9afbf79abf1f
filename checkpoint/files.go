package checkpoint

import (
	"maps"
	"slices"
	"sync"
)

// openFiles counts the savers that hold each path.
var openFiles = struct {
	sync.Mutex
	holders map[string]int
}{holders: map[string]int{}}

// RegisterFile adds an absolute path to [OpenFiles] until release is called. A saver
// that keeps threads in a file calls it on opening that.
func RegisterFile(path string) (release func()) {
	openFiles.Lock()
	defer openFiles.Unlock()
	openFiles.holders[path]++
	return sync.OnceFunc(func() {
		openFiles.Lock()
		defer openFiles.Unlock()
		openFiles.holders[path]--
		if openFiles.holders[path] == 0 {
			delete(openFiles.holders, path)
		}
	})
}

// OpenFiles returns the paths of the files in which this process's savers keep threads.
// A confined shell hides them from commands, whichever graph the saver belongs to.
func OpenFiles() []string {
	openFiles.Lock()
	defer openFiles.Unlock()
	return slices.Sorted(maps.Keys(openFiles.holders))
}
