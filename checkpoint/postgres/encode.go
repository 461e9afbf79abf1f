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
	maxName  = 1024      // Two names must fit an index entry, of about 2,700 bytes.
	maxBatch = 512 << 20 // A message to the server must be under 1 GiB.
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
	return size
}

const callWrite = `deepgraph_write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)`

// writeArgs returns the arguments of callWrite.
func writeArgs(thread string, c *claim, b checkpoint.Batch) ([]any, error) {
	var cutLogs, logs, records [][]byte
	var cutSeqs, seqs []uint64
	for log, seq := range b.Truncate {
		cutLogs = append(cutLogs, []byte(log))
		cutSeqs = append(cutSeqs, seq)
	}
	for _, r := range b.Append {
		if err := checkName("a log's name", r.Log); err != nil {
			return nil, err
		}
		logs = append(logs, []byte(r.Log))
		seqs = append(seqs, r.Seq)
		records = append(records, r.Data)
	}
	if size := batchSize(b); size > maxBatch {
		return nil, fmt.Errorf("the batch has %d bytes, and the limit is %d MiB", size, maxBatch>>20)
	}

	var status *string
	if b.Status != "" {
		status = new(escape(string(b.Status)))
	}
	var unset []string
	for k, v := range b.Metadata {
		if v == "" {
			unset = append(unset, escape(k))
		}
	}
	var head checkpoint.Thread // This becomes the head that a new thread would have.
	head.Apply(b)
	return append(holderArgs(thread, c), b.Delete, b.Stores(), cutLogs, cutSeqs, logs, seqs, records,
		status, head.Created, head.Updated, head.Seq, encodeMetadata(head.Metadata), unset, b.Data), nil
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
