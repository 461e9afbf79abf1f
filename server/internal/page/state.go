package page

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
)

// The page is sent at most so many bytes of a value and of a file, and so many names of files.
const (
	maxValue = 64 << 10
	maxFile  = 1 << 20
	maxFiles = 5000
)

// A value is JSON as a string, since a browser would round its numbers.
type value struct {
	JSON string `json:"json"`
	Cut  int    `json:"cut,omitempty"` // Cut counts the bytes that are left off its end.
}

// valueOf returns nil for nil.
func valueOf(data json.RawMessage) *value {
	if data == nil {
		return nil
	}
	start := text.Head(string(data[:min(len(data), maxValue+utf8.UTFMax)]), maxValue)
	return &value{JSON: start, Cut: len(data) - len(start)}
}

type channelValue struct {
	Name string `json:"name"`
	*value
}

// channelsOf returns those that have no view of their own.
func channelsOf(snap *graph.Snapshot) ([]channelValue, error) {
	all := []channelValue{}
	if snap.Checkpoint == 0 {
		return all, nil
	}
	values, _, err := contentsOf(snap)
	if countFiles(snap) > 0 {
		delete(values, files.Channel.Name())
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		all = append(all, channelValue{name, valueOf(values[name])})
	}
	return all, err
}

func hasChannel(snap *graph.Snapshot, name string) bool {
	return snap.Checkpoint != 0 && slices.Contains(snap.Channels(), name)
}

func todosOf(snap *graph.Snapshot) []todo.Item {
	if !hasChannel(snap, todo.Channel.Name()) {
		return nil
	}
	// A workflow may keep something else under that name.
	return slices.DeleteFunc(slices.Clone(todo.Channel.Get(snap)), func(item todo.Item) bool { return item.Content == "" })
}

func countFiles(snap *graph.Snapshot) int {
	if !hasChannel(snap, files.Channel.Name()) {
		return 0
	}
	return files.Channel.Len(snap)
}

// A file is one that the thread's state holds.
type file struct {
	Path string `json:"path"`
	Size int    `json:"size"`

	// These are set only for the one that is open.
	Text   *string `json:"text,omitempty"`
	Binary bool    `json:"binary,omitempty"`
}

func listFiles(snap *graph.Snapshot, open string) []file {
	list := []file{}
	if countFiles(snap) == 0 {
		return list
	}
	for path, content := range files.Channel.All(snap) {
		f := file{Path: path, Size: len(content)}
		if path == open {
			f.read(string(content))
		}
		list = append(list, f)
		if len(list) == maxFiles {
			break
		}
	}
	return list
}

func (f *file) read(content string) {
	f.Binary = !utf8.ValidString(content) || strings.Contains(content, "\x00")
	if !f.Binary {
		f.Text = new(text.Head(content, maxFile))
	}
}
