package state_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/state"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var seeds = flag.Int("seeds", 3, "how many seeds each property test tries")

// A subject is a channel beside a plain model of it, of type M.
type subject[M any] struct {
	channel state.Channel
	// write makes one random write to w, and returns what a copy of m becomes.
	write func(rng *rand.Rand, w state.Writer, m M) M
	// differs returns what r holds, if that is not m.
	differs func(r state.Reader, m M) string
}

type version[M any] struct {
	values []any
	model  M
	log    []channel.Change
}

func frozen(schema *channel.Schema, values []any) *channel.Frozen {
	f := new(channel.Frozen)
	f.Init(schema, values, nil)
	return f
}

// test grows a tree of versions, and checks each as it is written, once
// committed, after all its successors, and as its stored changes load.
func (s subject[M]) test(t *testing.T) {
	schema, _ := channel.NewSchema([]channel.Channel{s.channel})
	for seed := range uint64(*seeds) {
		rng := rand.New(rand.NewPCG(seed, 0))
		check := func(what string, r state.Reader, m M) {
			if got := s.differs(r, m); got != "" {
				t.Fatalf("seed %d, %s:\ngot  %s\nwant %v", seed, what, got, m)
			}
		}
		versions := []version[M]{{values: schema.Empty()}}
		for range 80 {
			old := versions[len(versions)-1]
			if rng.IntN(4) == 0 {
				old = versions[max(0, len(versions)-1-rng.IntN(5))]
			}
			next, view := version[M]{slices.Clone(old.values), old.model, slices.Clip(old.log)}, new(channel.View)
			view.Init(schema, old.values, nil, true)
			for range rng.IntN(8) {
				next.model = s.write(rng, view, next.model)
				if rng.IntN(4) == 0 {
					check("own writes", view, next.model)
				}
			}
			ops, err := view.Ops(), view.Err()
			if err != nil {
				t.Fatal(err)
			}
			view.Commit(next.values)
			next.log = append(next.log, schema.Changes(schema.Compact(slices.Clone(ops)))...)
			versions = append(versions, next)
		}
		for i, v := range versions {
			check("an old version", frozen(schema, v.values), v.model)
			if i%8 != 0 {
				continue
			}
			whole, err := schema.Snapshot(v.values)
			if err != nil {
				t.Fatal(err)
			}
			check("stored whole", load(t, schema, whole), v.model)
			if channel.DefOf(s.channel).Kind != channel.Reduce { // whose log holds results
				check("stored change by change", load(t, schema, v.log), v.model)
			}
		}
	}
}

func load(t *testing.T, schema *channel.Schema, changes []channel.Change) state.Reader {
	stored := channel.Stored{}
	for i := range changes {
		if err := stored.Apply(&changes[i], nil); err != nil {
			t.Fatal(err)
		}
	}
	values, _, err := schema.Load(stored)
	if err != nil {
		t.Fatal(err)
	}
	return frozen(schema, values)
}

func unless(same bool, got ...any) string {
	if same {
		return ""
	}
	return fmt.Sprintln(got...)
}

func TestValue(t *testing.T) {
	c := state.Value[int]("c")
	subject[*int]{c,
		func(rng *rand.Rand, w state.Writer, _ *int) *int { n := rng.IntN(3); c.Of(n)(w); return &n },
		func(r state.Reader, m *int) string {
			got, ok := c.Lookup(r)
			return unless(got == c.Get(r) && (m == nil && !ok && got == 0 || m != nil && ok && got == *m), got, ok)
		},
	}.test(t)
}

func TestReduce(t *testing.T) {
	c := state.Reduce("c", func(cur, in []int) []int { return append(cur, in...) })
	subject[[]int]{c,
		func(rng *rand.Rand, w state.Writer, m []int) []int {
			in := []int{rng.Int()}
			if rng.IntN(30) == 0 {
				c.Overwrite(w, in)
				return in
			}
			c.Of(in)(w)
			return slices.Concat(m, in)
		},
		func(r state.Reader, m []int) string {
			got := c.Get(r)
			return unless(slices.Equal(got, m) && cap(got) == len(got), got)
		},
	}.test(t)
}

func TestList(t *testing.T) {
	c := state.List[int]("c")
	subject[[]int]{c,
		func(rng *rand.Rand, w state.Writer, m []int) []int {
			items := rng.Perm(rng.IntN(4))
			if rng.IntN(50) == 0 {
				c.Overwrite(w, items...)
				return items
			}
			c.Of(items...)(w)
			return slices.Concat(m, items)
		},
		func(r state.Reader, m []int) string {
			got := c.Get(r)
			return unless(slices.Equal(got, m) && cap(got) == len(got), got)
		},
	}.test(t)
}

func TestMap(t *testing.T) {
	c := state.Map[int]("c")
	subject[map[string]int]{c,
		func(rng *rand.Rand, w state.Writer, old map[string]int) map[string]int {
			m, key, n := map[string]int{}, fmt.Sprint(rng.IntN(400))[1:], rng.IntN(100)
			maps.Copy(m, old)
			switch {
			case n == 0:
				m = map[string]int{key: 1, "x": 2}
				c.Overwrite(w, m)
			case n < 30:
				c.Delete(w, key)
				delete(m, key)
			default:
				c.Of(key, n)(w)
				m[key] = n
			}
			return m
		},
		func(r state.Reader, m map[string]int) string {
			var keys, prefixed []string
			same := c.Len(r) == len(m)
			for key, v := range c.All(r) {
				found, ok := c.Get(r, key)
				keys, same = append(keys, key), same && ok && found == v && v == m[key]
			}
			for key := range c.Prefix(r, "3") {
				prefixed = append(prefixed, key)
			}
			for range c.All(r) {
				break
			}
			_, stray := c.Get(r, "never")
			want := slices.Sorted(maps.Keys(m))
			same = same && !stray && slices.Equal(keys, want)
			want = slices.DeleteFunc(want, func(key string) bool { return !strings.HasPrefix(key, "3") })
			return unless(same && slices.Equal(prefixed, want), maps.Collect(c.All(r)), prefixed)
		},
	}.test(t)
}

func TestMessages(t *testing.T) {
	c := state.Messages
	subject[[]model.Message]{c,
		func(rng *rand.Rand, w state.Writer, m []model.Message) []model.Message {
			// Call ids overlap with message ids, which must not confuse the two.
			in := model.Message{ID: fmt.Sprint(rng.IntN(150)), CallID: fmt.Sprint(rng.IntN(150))}
			at := slices.IndexFunc(m, func(held model.Message) bool { return held.ID == in.ID })
			m = slices.Clone(m)
			switch {
			case rng.IntN(200) == 0:
				c.Overwrite(w, in)
				return []model.Message{in}
			case at >= 0 && rng.IntN(2) == 0:
				c.Remove(w, in.ID)
				return slices.Delete(m, at, at+1)
			case at >= 0:
				c.Add(w, in)
				m[at] = in
				return m
			}
			c.Of(in)(w)
			return append(m, in)
		},
		func(r state.Reader, m []model.Message) string {
			got := c.Get(r)
			same := slices.EqualFunc(got, m, func(a, b model.Message) bool { return a.ID == b.ID && a.CallID == b.CallID })
			for _, id := range []string{"", "1", "20", "77", "149", "never"} {
				same = same && c.Answered(r, id) == slices.ContainsFunc(m, func(held model.Message) bool { return held.CallID == id })
			}
			return unless(same && cap(got) == len(got), got)
		},
	}.test(t)
}

func TestMessagesAreGivenIDs(t *testing.T) {
	schema, _ := channel.NewSchema([]channel.Channel{state.Messages})
	view, mine := new(channel.View), []model.Message{model.User("hi"), model.User("hi")}
	view.Init(schema, schema.Empty(), nil, false)
	state.Messages.Add(view, mine...)
	if got := state.Messages.Get(view); len(got) != 2 || got[0].ID == "" || got[1].ID == "" || mine[0].ID != "" {
		t.Fatalf("adding %v gave %v", mine, got)
	}
}

func TestPrivateKeepsTheName(t *testing.T) {
	for _, c := range []state.Channel{
		state.Value[int]("messages").Private(), state.List[int]("messages").Private(), state.Map[int]("messages").Private(),
		state.Reduce("messages", func(a, _ int) int { return a }).Private(), state.Messages.Private(),
	} {
		if c.Name() != "messages" || channel.DefOf(c).Access != channel.Private {
			t.Errorf("got %s, a %s", c.Name(), channel.DefOf(c))
		}
	}
	if channel.DefOf(state.Messages).Access != 0 {
		t.Error("Private changed the original")
	}
}
