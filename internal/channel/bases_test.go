package channel_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/internal/channel"
)

// randomChanges returns writes to a few items of each kind of channel. Their
// JSON is alike, and on both sides of the size from which it can be a base.
func randomChanges(r *rand.Rand, n int) (changes []channel.Change) {
	for len(changes) < n {
		c := channel.Change{Kind: channel.Value + channel.Kind(r.IntN(5))}
		c.Channel = c.Kind.String()
		c.Verb = []channel.Verb{channel.Set, channel.Put, channel.Put, channel.Put, channel.Delete, channel.Clear, channel.Fold}[r.IntN(7)]
		if c.Kind == channel.Map || c.Kind == channel.Messages {
			c.Key = fmt.Sprint(r.IntN(3))
		}
		if c.Verb != channel.Delete && c.Verb != channel.Clear {
			c.Data = fmt.Appendf(nil, `"%d%s%d"`, r.Int(), strings.Repeat("x", 150+r.IntN(300)), r.Int())
		}
		if c.Valid() {
			changes = append(changes, c)
		}
	}
	return changes
}

func apply(t *testing.T, s channel.Stored, changes []channel.Change) channel.Stored {
	t.Helper()
	for i := range changes {
		if err := s.Apply(&changes[i], nil); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func jsonOf(t *testing.T, s channel.Stored) string {
	t.Helper()
	data, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestDeltasReplayAsTheirChanges(t *testing.T) {
	deltas := 0
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		var bases channel.Bases
		want, got := channel.Stored{}, channel.Stored{}
		for range 20 {
			if r.IntN(5) == 0 {
				bases = want.Bases() // The writer has restarted.
			}
			changes := randomChanges(r, 1+r.IntN(8))
			shrunk := bases.Shrink(changes)
			if channel.HasDelta(shrunk) {
				deltas++
			}
			expanded, err := channel.Expand(shrunk, bases)
			if err != nil || !reflect.DeepEqual(expanded, changes) {
				t.Fatalf("seed %d: got %v and error %v, want %v", seed, expanded, err, changes)
			}
			linked, err := channel.Link(nil, shrunk, got)
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			apply(t, got, linked)
			apply(t, want, changes)
			bases = bases.With(changes, channel.Bases{})
		}
		err := got.Expand()
		if err != nil || jsonOf(t, got) != jsonOf(t, want) {
			t.Fatalf("seed %d: the states differ, with error %v", seed, err)
		}
	}
	if deltas < 1000 {
		t.Errorf("only %d lists had a delta", deltas)
	}
}

func TestCompactKeepsTheResult(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		earlier, changes := randomChanges(r, 30), randomChanges(r, 40)
		compacted := channel.Compact(slices.Clone(changes))
		want := apply(t, channel.Stored{}, slices.Concat(earlier, changes))
		got := apply(t, channel.Stored{}, slices.Concat(earlier, compacted))
		if jsonOf(t, got) != jsonOf(t, want) {
			t.Fatalf("seed %d: the states differ", seed)
		}
		versions := map[string]int{}
		for _, c := range compacted {
			if c.Kind != channel.List && (c.Verb == channel.Set || c.Verb == channel.Put) {
				versions[c.Channel+c.Key]++
			}
			if versions[c.Channel+c.Key] > 1 {
				t.Fatalf("seed %d: item %q of the %s is kept twice", seed, c.Key, c.Channel)
			}
		}
	}
}
