package display

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A history keeps this many messages, and its file those that have at most this many bytes.
const (
	maxHistory = 1000
	maxEntry   = 16 << 10
)

// A History holds the messages that a person has typed, oldest first. Its file has a JSON
// string on each line. The zero History has no file.
type History struct {
	path    string
	entries []string
}

// LoadHistory reads the file at path, if there is one. After an error it returns the zero History.
func LoadHistory(path string) (*History, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return new(History), err
	}
	h := &History{path: path}
	for line := range bytes.Lines(data) {
		var entry string
		if json.Unmarshal(line, &entry) == nil { // A kill may have cut a line short.
			h.entries = append(h.entries, entry)
		}
	}
	stored := len(h.entries)
	h.entries = h.entries[max(stored-maxHistory, 0):]
	if stored < 2*maxHistory {
		return h, nil
	}
	// Rewriting is rare, since it could lose what another chat adds at that moment.
	if err := os.WriteFile(path, jsonLines(h.entries...), 0o600); err != nil {
		return new(History), err
	}
	return h, nil
}

// Len returns the number of messages.
func (h *History) Len() int { return len(h.entries) }

// At returns a message as the line editor holds it.
func (h *History) At(i int) string { return editable(h.entries[i]) }

// Add remembers a message. As in a shell, one that starts with a space is not written to
// the file. After an error, the history has no file.
func (h *History) Add(message string) error {
	repeats := len(h.entries) > 0 && h.entries[len(h.entries)-1] == message
	if repeats || strings.TrimSpace(message) == "" {
		return nil
	}
	h.entries = append(h.entries, message)
	if h.path == "" || len(message) > maxEntry || message[0] == ' ' {
		return nil
	}
	err := appendTo(h.path, jsonLines(message))
	if err != nil {
		h.path = ""
	}
	return err
}

func appendTo(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

func jsonLines(entries ...string) []byte {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	for _, entry := range entries {
		_ = e.Encode(entry) // A string always encodes.
	}
	return b.Bytes()
}
