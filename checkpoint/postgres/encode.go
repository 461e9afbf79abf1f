package postgres

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

const (
	maxName    = 1024      // Two names must fit an index entry, of about 2,700 bytes.
	maxAddress = 256       // An address must fit beside them.
	maxBatch   = 512 << 20 // A message to the server must be under 1 GiB.
)

func checkName(what, name string) error {
	if len(name) > maxName {
		return fmt.Errorf("%s has %d bytes, and the limit is %d", what, len(name), maxName)
	}
	return nil
}

func batchSize(b checkpoint.Batch) int {
	size := len(b.Data)
	for _, r := range b.Append {
		size += len(r.Log) + len(r.Data)
	}
	for _, key := range b.Drop {
		size += len(key)
	}
	for _, m := range b.Post {
		size += len(m.Key) + len(m.To) + len(m.Data)
	}
	return size
}

func amendmentSize(a *checkpoint.Amendment) int {
	size := batchSize(a.Batch)
	for _, r := range a.Put {
		size += len(r.ID) + len(r.Data)
	}
	return size
}

// checkAmendment refuses what the server cannot store, or would not check.
func checkAmendment(a *checkpoint.Amendment) error {
	if size := batchSize(a.Batch); size > maxBatch {
		return fmt.Errorf("the batch has %d bytes, and the limit is %d MiB", size, maxBatch>>20)
	}
	tails := map[string]uint64{}
	for _, r := range a.Batch.Append {
		if err := checkName("a log's name", r.Log); err != nil {
			return err
		}
		if r.Seq <= tails[r.Log] {
			return fmt.Errorf("log %q: %w: %d after %d", r.Log, checkpoint.ErrOutOfOrder, r.Seq, tails[r.Log])
		}
		tails[r.Log] = r.Seq
	}
	for _, m := range a.Batch.Post {
		if err := checkName("a message's key", m.Key); err != nil {
			return err
		}
		if len(m.To) > maxAddress {
			return fmt.Errorf("message %q: its address has %d bytes, and the limit is %d", m.Key, len(m.To), maxAddress)
		}
	}
	for _, r := range a.Put {
		if err := checkName("a run's id", r.ID); err != nil {
			return err
		}
		if r.Stage < checkpoint.Open || r.Stage > checkpoint.Closed {
			return fmt.Errorf("run %q: there is no stage %d", r.ID, r.Stage)
		}
	}
	return nil
}

// escaped starts a string that is stored in hexadecimal.
const escaped = "\uFFFD"

// escape makes s fit text and jsonb, which hold only UTF-8 without NUL.
func escape(s string) string {
	if utf8.ValidString(s) && !strings.Contains(s, "\x00") && !strings.HasPrefix(s, escaped) {
		return s
	}
	return escaped + hex.EncodeToString([]byte(s))
}

func unescape(s string) string {
	if digits, ok := strings.CutPrefix(s, escaped); ok {
		if b, err := hex.DecodeString(digits); err == nil {
			return string(b)
		}
	}
	return s
}

func mapPairs(m map[string]string, fn func(string) string) map[string]string {
	out := make(map[string]string, len(m))
	for k, v := range m {
		out[fn(k)] = fn(v)
	}
	return out
}

func encodeMetadata(m map[string]string) []byte {
	b, _ := json.Marshal(mapPairs(m, escape)) // Strings always encode.
	return b
}

// encodeMetadataChange returns a batch's metadata with null for each key that it
// removes, or nil if there is none.
func encodeMetadataChange(m map[string]string) []byte {
	if len(m) == 0 {
		return nil
	}
	change := map[string]*string{}
	for k, v := range mapPairs(m, escape) {
		change[k] = nil
		if v != "" {
			change[k] = &v
		}
	}
	b, _ := json.Marshal(change) // Strings always encode.
	return b
}

func decodeMetadata(b []byte) (map[string]string, error) {
	var m map[string]string
	if err := json.Unmarshal(b, &m); err != nil {
		return nil, fmt.Errorf("%w: its metadata is not an object of strings", checkpoint.ErrCorrupt)
	}
	if len(m) == 0 {
		return nil, nil
	}
	return mapPairs(m, unescape), nil
}
