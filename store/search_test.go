package store_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/store"
)

func TestFilters(t *testing.T) {
	onEverySaver(t, func(t *testing.T, saver checkpoint.StoreSaver) {
		s := raw(saver, "a")
		// The latest comes first, and of two that are as late the lowest key.
		fill(t, s,
			`k 7`, `j {"n": {"m": [1, 2]}}`, `i {"n": true}`, `h {}`, `g {"n": null}`, `f {"n": "9"}`, `e {"n": "10"}`,
			`d {"n": 9007199254740993}`, `c {"n": 1e1}`, `b {"n": 9.5}`, `a {"n": 9}`)
		for _, c := range []struct {
			field   string
			op      store.Operator
			operand string
			want    string
		}{
			{"n", store.Equal, `10.0`, "c"},
			{"n", store.AtLeast, `10`, "c d"},
			{"n", store.Above, `9`, "b c d"},
			{"n", store.Below, `9.5`, "a"},
			{"n", store.AtMost, `9.5`, "a b"},
			{"n", store.Equal, `9007199254740992`, ""},
			{"n", store.Equal, `9007199254740993`, "d"},
			{"n", store.Below, `1e999999`, "a b c d"},
			{"n", store.Equal, `"9"`, "f"},
			{"n", store.Below, `"9"`, "e"},
			{"n", store.Equal, `null`, "g h k"},
			{"n", store.NotEqual, `null`, "a b c d e f i j"},
			{"n", store.Equal, `true`, "i"},
			{"n", store.In, `[9, "10", {}]`, "a e"},
			{"n", store.NotIn, `[null, true, 9, 10]`, "b d e f j"},
			{"n", store.Equal, `{"m": [1.0, 2]}`, "j"},
			{"n.m", store.Equal, `[1, 2]`, "j"},
			{"n.m", store.Equal, `[2, 1]`, ""},
			{"", store.Above, `6`, "k"},
		} {
			q := store.Query{Where: []store.Condition{store.Where(c.field, c.op, json.RawMessage(c.operand))}, Limit: 20}
			wantKeys(t, fmt.Sprint(c.field, c.op, c.operand), search(t, s, q), c.want)
		}
		both := []store.Condition{store.Where("n", store.Above, 9), store.Where("n", store.AtMost, 10)}
		wantKeys(t, "two conditions", search(t, s, store.Query{Where: both}), "b c")
		wantKeys(t, "no query", search(t, s, store.Query{}), "a b c d e f g h i j")
		wantKeys(t, "a page", search(t, s, store.Query{Limit: 2, Offset: 8}), "i j")
		wantKeys(t, "a page past the end", search(t, s, store.Query{Offset: 50}), "")
	})
}

func TestKeywords(t *testing.T) {
	onEverySaver(t, func(t *testing.T, saver checkpoint.StoreSaver) {
		s := raw(saver, "a")
		fill(t, s,
			`short {"text": "Black coffee."}`,
			`long {"text": "She takes her coffee at the window, with milk", "room": 12}`,
			`rare {"tags": ["the", {"deep": "ESPRESSO"}]}`,
			`tea {"coffee": "the ΟΔΟΣ"}`,
			`han {"text": "我喜欢咖啡"}`)
		for text, want := range map[string]string{
			"coffee": "short long", "espresso coffee": "rare short long", "COFFEE, milk?": "long short",
			"tea": "tea", "12": "long", "οδος": "tea", "咖啡": "han", "cof": "", "?!": "", " ": "han tea rare long short",
		} {
			wantKeys(t, text, search(t, s, store.Query{Text: text}), want)
		}
		found, err := s.Search(t.Context(), store.Query{Text: "coffee", Where: []store.Condition{store.Where("room", store.Equal, 12)}})
		if err != nil || len(found) != 1 || found[0].Key != "long" || found[0].Score <= 0 {
			t.Fatalf("got %+v and error %v", found, err)
		}
	})
}

func namespaces(t *testing.T, s store.Space[json.RawMessage], q store.NamespaceQuery) (names []string) {
	t.Helper()
	found, err := s.Namespaces(t.Context(), q)
	must(t, err)
	for _, labels := range found {
		names = append(names, strings.Join(labels, "/"))
	}
	return names
}

func TestNamespaces(t *testing.T) {
	onEverySaver(t, func(t *testing.T, saver checkpoint.StoreSaver) {
		for _, name := range strings.Fields("a a/b a/b/c a/d/c a-b b/b") {
			for n := range 18 { // This is enough to make a listing seek.
				fill(t, raw(saver, strings.Split(name, "/")...), fmt.Sprint(n, " 1"))
			}
		}
		type query = store.NamespaceQuery
		for _, c := range []struct {
			q    query
			want string
		}{
			{query{}, "a a/b a/b/c a/d/c a-b b/b"},
			{query{Prefix: []string{"a"}}, "a a/b a/b/c a/d/c"},
			{query{Prefix: []string{"*", "b"}}, "a/b a/b/c b/b"},
			{query{Suffix: []string{"c"}}, "a/b/c a/d/c"},
			{query{Suffix: []string{"b", "*"}}, "a/b/c b/b"},
			{query{MaxDepth: 1}, "a a-b b"},
			{query{MaxDepth: 2}, "a a/b a/d a-b b/b"},
			{query{MaxDepth: 1, Suffix: []string{"c"}}, "a"},
			{query{MaxDepth: 1, Prefix: []string{"*", "d"}}, "a"},
			{query{MaxDepth: 2, Offset: 2, Limit: 2}, "a/d a-b"},
		} {
			wantKeys(t, fmt.Sprintf("%+v", c.q), namespaces(t, raw(saver), c.q), c.want)
		}
		wantKeys(t, "a space", namespaces(t, raw(saver, "a"), query{Prefix: []string{"*", "c"}}), "a/b/c a/d/c")
	})
}

// A listHook is a saver that calls before ahead of each item that it lists, and after at the end.
type listHook struct {
	*checkpoint.Memory
	before, after func()
}

func (s listHook) Items(ctx context.Context, q checkpoint.ItemQuery) iter.Seq2[checkpoint.Item, error] {
	return func(yield func(checkpoint.Item, error) bool) {
		for item, err := range s.Memory.Items(ctx, q) {
			s.before()
			if !yield(item, err) {
				return
			}
		}
		s.after()
	}
}

func TestNamespacesDoNotReadEveryItem(t *testing.T) {
	read := 0
	saver := listHook{new(checkpoint.Memory), func() { read++ }, func() {}}
	for n := range 2000 {
		fill(t, raw(saver, fmt.Sprint(n%2), fmt.Sprint(n%4)), fmt.Sprint(n, " 1"))
	}
	wantKeys(t, "a listing", namespaces(t, raw(saver), store.NamespaceQuery{}), "0/0 0/2 1/1 1/3")
	if read > 100 {
		t.Errorf("listing 4 namespaces read %d items", read)
	}
}

func TestASearchGivesOnlyWhatStillMatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := new(checkpoint.Memory)
		s := raw(memory, "a")
		fill(t, s, "changed 1", "deleted 1", "kept 1")
		meddle := func() {
			time.Sleep(time.Second)
			fill(t, s, "changed 2")
			must(t, s.Delete(t.Context(), "deleted", plain))
		}
		q := store.Query{Where: []store.Condition{store.Where("", store.Equal, 1)}, Limit: 1}
		if got := search(t, s.In(listHook{memory, func() {}, meddle}), q); !slices.Equal(got, []string{"kept"}) {
			t.Fatalf("got %q", got)
		}
	})
}
