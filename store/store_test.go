package store_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/store"
)

func TestVersions(t *testing.T) {
	onEverySaver(t, func(t *testing.T, saver checkpoint.StoreSaver) {
		ctx := t.Context()
		s := store.At[string]("notes").In(saver)
		missing, err := s.Get(ctx, "k")
		wantErr(t, err, checkpoint.ErrNotFound)
		must(t, s.Put(ctx, "k", "one", store.Options{IfVersion: &missing.Version}))
		wantErr(t, s.Put(ctx, "k", "lost", store.Options{IfVersion: &missing.Version}), checkpoint.ErrVersion)

		first, err := s.Get(ctx, "k")
		must(t, err)
		fromFirst := store.Options{IfVersion: &first.Version}
		must(t, s.Put(ctx, "k", "two", fromFirst))
		wantErr(t, s.Delete(ctx, "k", fromFirst), checkpoint.ErrVersion)
		second, err := s.Get(ctx, "k")
		must(t, err)
		if second.Value != "two" || !second.Created.Equal(first.Created) || second.Updated.Before(first.Updated) {
			t.Fatalf("after %+v comes %+v", first, second)
		}

		must(t, s.Delete(ctx, "k", store.Options{IfVersion: &second.Version}))
		must(t, s.Delete(ctx, "k", plain))
		must(t, s.Put(ctx, "k", "one", plain))
		wantErr(t, s.Put(ctx, "k", "lost", fromFirst), checkpoint.ErrVersion)
	})
}

func TestNoUpdateIsLost(t *testing.T) {
	onEverySaver(t, func(t *testing.T, saver checkpoint.StoreSaver) {
		counts := store.At[int]("counts").In(saver)
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() {
				if err := counts.Update(t.Context(), "n", increment, plain); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		refusal := errors.New("no")
		wantErr(t, counts.Update(t.Context(), "n", func(*int) error { return refusal }, plain), refusal)
		wantValue(t, counts, "n", 20)
	})
}

func TestExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		s := store.At[int]("a").In(new(checkpoint.Memory))
		for _, key := range []string{"left", "read", "renewed", "updated", "replaced"} {
			must(t, s.Put(ctx, key, 1, store.Options{TTL: time.Hour}))
		}
		time.Sleep(time.Hour - time.Microsecond)
		wantValue(t, s, "read", 1)
		expires, err := s.Renew(ctx, "renewed")
		must(t, err)
		if time.Until(expires) != time.Hour {
			t.Errorf("the renewed item expires at %v", expires)
		}
		must(t, s.Update(ctx, "updated", increment, plain))
		must(t, s.Put(ctx, "replaced", 2, plain))

		time.Sleep(time.Microsecond)
		wantKeys(t, "a search after an hour", search(t, s, store.Query{}), "replaced updated renewed")
		_, err = s.Renew(ctx, "left")
		wantErr(t, err, checkpoint.ErrNotFound)
		time.Sleep(time.Hour)
		wantKeys(t, "a search after two hours", search(t, s, store.Query{}), "replaced")
	})
}

func TestUsersAreApart(t *testing.T) {
	onEverySaver(t, func(t *testing.T, saver checkpoint.StoreSaver) {
		ctx := t.Context()
		notes := store.User[string]("notes").In(saver)
		users := []string{"ana", "ana-b", "ana.b", "ana%2Eb", "ana\x00", "*"}
		for _, user := range users {
			must(t, notes.For(user).Sub("work").Put(ctx, "k", user, plain))
		}
		for i, user := range users {
			wantValue(t, notes.For(user).Sub("work"), "k", user)
			wantKeys(t, user, search(t, notes.For(user), store.Query{}), "k")
			own, err := notes.For(user).Namespaces(ctx, store.NamespaceQuery{})
			if err != nil || len(own) != 1 || strings.Contains(own[0][1], ".") {
				t.Fatalf("%q has the namespaces %q and error %v", user, own, err)
			}
			must(t, store.User[string]().In(saver).For(user).Erase(ctx))
			if left := search(t, raw(saver), store.Query{}); len(left) != len(users)-i-1 {
				t.Fatalf("erasing %q leaves %d items", user, len(left))
			}
		}
		wantErr(t, notes.Put(ctx, "k", "", plain), store.ErrNoPrincipal)
		wantErr(t, notes.For("").Erase(ctx), store.ErrNoPrincipal)
	})
}

func TestList(t *testing.T) {
	onEverySaver(t, func(t *testing.T, saver checkpoint.StoreSaver) {
		fill(t, raw(saver, "a"), "/b/2 2", "/b/1 1", `/b/1x "text"`, "/c 3", "/a 4")
		fill(t, raw(saver, "a", "below"), "/b/3 5")
		for prefix, want := range map[string]string{"": "/a /b/1 /b/1x! /b/2 /c", "/b/": "/b/1 /b/1x! /b/2", "/d": ""} {
			var got []string
			for item, err := range store.At[int]("a").In(saver).List(t.Context(), prefix) {
				if err != nil {
					item.Key += "!"
				}
				got = append(got, item.Key)
			}
			wantKeys(t, "listing "+prefix, got, want)
		}
	})
}

func TestADamagedItemIsReportedAndCanBeReplaced(t *testing.T) {
	ctx := t.Context()
	saver := new(checkpoint.Memory)
	at := checkpoint.Address{Namespace: []string{"a"}, Key: "k"}
	must(t, saver.SwapItem(ctx, checkpoint.Swap{Item: checkpoint.Item{Address: at, Version: 1, Data: []byte("{")}}))
	s := store.At[int]("a").In(saver)
	_, err := s.Search(ctx, store.Query{})
	wantErr(t, err, checkpoint.ErrCorrupt)
	wantErr(t, s.Update(ctx, "k", increment, plain), checkpoint.ErrCorrupt)
	must(t, s.Put(ctx, "k", 5, plain))
	wantValue(t, s, "k", 5)
}

func TestRefusals(t *testing.T) {
	ctx := t.Context()
	saver := new(checkpoint.Memory)
	s := store.At[string]("a").In(saver)
	put := func(s store.Space[string], key string) error { return s.Put(ctx, key, "", plain) }
	find := func(q store.Query) error {
		_, err := s.Search(ctx, q)
		return err
	}
	where := func(c store.Condition) error { return find(store.Query{Where: []store.Condition{c}}) }
	for want, errs := range map[error][]error{
		store.ErrInvalid: {
			put(s, ""), put(s, "a\x00"), put(s, "\xff"), put(s.Sub(""), "k"), put(s.Sub("a\x00"), "k"),
			put(store.At[string]().In(saver), "k"), put(store.At[string]("a"), "k"), raw(saver).Erase(ctx),
			s.Put(ctx, "k", "", store.Options{TTL: -1}), raw(saver, "a").Put(ctx, "k", json.RawMessage("{"), plain),
			find(store.Query{Offset: -1}), where(store.Where("n", "$like", 1)), where(store.Where("n", store.Above, true)),
			where(store.Where("n", store.In, 1)), where(store.Where("n", store.Equal, func() {})), where(store.Condition{Operator: store.Equal}),
		},
		graph.ErrLimit: {
			put(s, strings.Repeat("k", 1024)), put(s.Sub(slices.Repeat([]string{"a"}, 16)...), "k"),
			s.Put(ctx, "k", strings.Repeat("x", store.MaxValue-1), plain), s.Put(ctx, "k", "", store.Options{TTL: 1 << 62}),
			find(store.Query{Limit: 1001}), find(store.Query{Where: make([]store.Condition, 101)}),
		},
		graph.ErrNoStore: {put(s.In(struct{ checkpoint.Saver }{saver}), "k"), put(s.In(nil), "k")},
	} {
		for i, err := range errs {
			if !errors.Is(err, want) {
				t.Errorf("case %d of %q gives %v", i, want, err)
			}
		}
	}
	wantKeys(t, "the store", search(t, raw(saver), store.Query{}), "")

	largest := strings.Repeat("<", store.MaxValue-2)
	for n := range 33 {
		must(t, s.Put(ctx, strings.Repeat("k", 1023-n), largest, plain))
	}
	wantErr(t, find(store.Query{Limit: 33}), graph.ErrLimit)
}
