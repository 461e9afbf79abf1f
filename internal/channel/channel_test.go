package channel_test

import (
	"encoding/json"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/model"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	tree     struct{ Children []*tree }
	hidden   struct{ n int }
	promoted struct{ N int }
	rival    struct{ N int }
	Looped   struct{ *Looped }
)

func TestStorable(t *testing.T) {
	for _, c := range []struct {
		value any
		why   string
	}{
		{tree{}, ""},
		{model.Message{}, ""},
		{struct{ promoted }{}, ""},
		{Looped{}, ""},
		{map[netip.Addr][]time.Time{}, ""},
		{map[string]time.Time{}, ""},
		{map[string]json.RawMessage{}, ""},
		{map[string]*big.Int{}, ""},
		{[]big.Int{}, ""},
		{struct {
			Skipped func() `json:"-"`
		}{}, ""},

		{hidden{n: 1}, "hidden.n is unexported"},
		{struct{ Items []*hidden }{}, "Items.n is unexported"},
		{struct{ *promoted }{}, "unexported"},
		{struct {
			promoted
			rival
		}{}, `.rival.N are both "N"`},
		{struct {
			promoted
			Count int `json:"N"`
		}{}, `.Count are both "N"`},
		{map[string]any{}, "interface"},
		{struct{ Err error }{}, "Err is an interface"},
		{[1]chan int{}, "chan"},
		{1i, "complex128"},
		{map[string]big.Int{}, "use pointers"},
		{map[string]struct{ Sum [1]big.Int }{}, "use pointers"},
	} {
		err := channel.Storable(reflect.TypeOf(c.value))
		if (err == nil) != (c.why == "") || err != nil && !strings.Contains(err.Error(), c.why) {
			t.Errorf("%T: got %v, want %q", c.value, err, c.why)
		}
	}
}

func push(d *channel.Def, cur any, n int) any {
	return d.Apply(cur, &channel.Op{Verb: channel.Put, Val: &n})
}

func TestVersionsOfAListGrowApartAtOnce(t *testing.T) {
	d := channel.NewList[int]("c")
	base := push(d, push(d, push(d, nil, 0), 0), 0) // with room for a fourth
	var wg sync.WaitGroup
	for n := range 16 {
		wg.Go(func() {
			if got := channel.Items[int](push(d, push(d, base, n), n)); !slices.Equal(got, []int{0, 0, 0, n, n}) {
				t.Errorf("version %d is %v", n, got)
			}
		})
	}
	wg.Wait()
}

func TestAppendingDoesNotCopy(t *testing.T) {
	d := channel.NewList[int]("c")
	var cur any
	var first *int
	copies := 0
	for n := range 10_000 {
		cur = push(d, cur, n)
		if now := &channel.Items[int](cur)[0]; now != first {
			first, copies = now, copies+1
		}
	}
	if copies > 30 {
		t.Fatalf("the list was copied %d times", copies)
	}
}

func TestStoredRefusesWhatDoesNotAddUp(t *testing.T) {
	put := channel.Change{Channel: "c", Kind: channel.List, Verb: channel.Put, Data: []byte("1")}
	inherit := func(name string, kind channel.Kind, span string) channel.Change {
		return channel.Change{Channel: name, Kind: kind, Verb: channel.Inherit, Data: []byte(span)}
	}
	parent := channel.Stored{}
	if err := parent.Apply(&put, nil); err != nil {
		t.Fatal(err)
	}
	if parent.Apply(&channel.Change{Channel: "c", Kind: channel.Value, Verb: channel.Set}, nil) == nil {
		t.Error("a list took a value's write")
	}
	for _, c := range []channel.Change{
		inherit("other", channel.List, ""), inherit("c", channel.Map, ""), inherit("c", channel.List, "["),
		inherit("c", channel.List, "[0,2]"), inherit("c", channel.List, "[-1,1]"), inherit("c", channel.List, "[1,0]"),
	} {
		if (channel.Stored{}).Apply(&c, parent) == nil {
			t.Errorf("%q was inherited from %s %q", c.Data, c.Kind, c.Channel)
		}
	}
}
