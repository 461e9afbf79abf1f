package recorder

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"github.com/deepgraph-go/deepgraph/graph/internal/planner"
	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// Digest identifies a child's input, given as sealed writes, across restarts and
// deploys. It leaves out what differs between two calls that mean the same: the
// ids of messages, the order of a map's keys, and struct fields that are zero.
func Digest(schema *channel.Schema, input []channel.Op, targets []planner.Target) ([]byte, error) {
	hash := sha256.New()
	if err := digestWrites(hash, schema, input); err != nil {
		return nil, err
	}
	for _, to := range targets {
		fmt.Fprintf(hash, "%q %t\n", to.Node.Name, to.Send)
		if err := digestWrites(hash, schema, to.Args); err != nil {
			return nil, err
		}
	}
	return hash.Sum(nil)[:16], nil
}

func digestWrites(hash io.Writer, schema *channel.Schema, writes []channel.Op) (err error) {
	changes := schema.Changes(writes)
	for i := range changes {
		c := &changes[i]
		if c.Kind == channel.Messages {
			c.Key = ""
			_, c.Data, _ = bytes.Cut(c.Data, []byte(`,"role":`))
			continue
		}
		c.Data, err = channel.EncodeSparse(writes[i].Val)
		if err != nil {
			return err
		}
	}
	slices.SortStableFunc(changes, func(a, b channel.Change) int {
		return cmp.Or(cmp.Compare(a.Channel, b.Channel), cmp.Compare(a.Key, b.Key))
	})
	for _, c := range changes {
		fmt.Fprintf(hash, "%q %d %q %d\n", c.Channel, c.Verb, c.Key, len(c.Data))
		_, _ = hash.Write(c.Data) // A hash never fails.
	}
	return nil
}
