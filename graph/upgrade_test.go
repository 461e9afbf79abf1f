package graph_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

type money struct{ Cents int }

func toMoney(cents int) (money, error) { return money{cents}, nil }

// A purse has a channel of each kind, whose items are Ts that stand for numbers.
type purse[T any] struct {
	value state.ValueChannel[T]
	list  state.ListChannel[T]
	byKey state.MapChannel[T]
	sum   state.ReduceChannel[T]
	of    func(int) T
}

var oldPurse = purse[int]{
	value: state.Value[int]("value"),
	list:  state.List[int]("list"),
	byKey: state.Map[int]("by_key"),
	sum:   state.Reduce("sum", func(cur, in int) int { return cur + in }),
	of:    func(n int) int { return n },
}

// convertedPurse retypes every channel, and renames two of them.
func convertedPurse(convert func(int) (money, error)) purse[money] {
	from := state.From(1, convert)
	return purse[money]{
		value: state.Value[money]("value").Version(2, from),
		list:  state.List[money]("items").Formerly("list").Version(2, from),
		byKey: state.Map[money]("prices").Version(2, from).Formerly("by_key"),
		sum:   state.Reduce("sum", func(cur, in money) money { return money{cur.Cents + in.Cents} }).Version(2, from),
		of:    func(n int) money { return money{n} },
	}
}

var newPurse = convertedPurse(toMoney)

func (p purse[T]) channels() []state.Channel { return []state.Channel{p.value, p.list, p.byKey, p.sum} }

// add writes n to the channels that parallel tasks can share.
func (p purse[T]) add(n int) state.Update {
	return func(w state.Writer) {
		p.list.Append(w, p.of(n))
		p.byKey.Put(w, fmt.Sprint("k", n), p.of(n))
		p.sum.Add(w, p.of(n))
	}
}

func (p purse[T]) input(n int) graph.Input { return graph.With(p.value.Of(p.of(n)), p.add(n)) }

func (p purse[T]) show(r state.Reader) string {
	var keyed []T
	for _, v := range p.byKey.All(r) {
		keyed = append(keyed, v)
	}
	return fmt.Sprint(p.value.Get(r), p.list.Get(r), keyed, p.sum.Get(r))
}

// A naming gives the nodes of one build their names.
type naming struct{ suffix string }

var oldNames, newNames = naming{}, naming{"2"}

func (n naming) of(name string) string { return name + n.suffix }

func (n naming) options(name string) graph.NodeOptions {
	if n.suffix == "" {
		return graph.NodeOptions{}
	}
	return graph.NodeOptions{Formerly: []string{name}}
}

// shop returns a graph that pauses two subgraphs down, in a Send with an argument. By
// then it has finished siblings at both ends, a join that is part-way, a Send that waits
// for the step to end, a deferred node, and writes to hand back.
func shop[T any](base plan, db checkpoint.Saver, p purse[T], names naming) *graph.Graph {
	adds := func(to plan, name string, n int) {
		to.does(names.of(name), func(t *graph.Task) { p.add(n)(t) }, names.options(name))
	}
	inner := base.child("inner", p.channels()...)
	adds(inner, "first", 3)
	adds(inner, "beside", 4)
	inner.node(names.of("ask"), func(_ context.Context, t *graph.Task) error {
		_, err := query.Ask(t, "go on?")
		p.list.Append(t, p.value.Get(t))
		return err
	}, names.options("ask"))
	inner.chain(names.of("first"), names.of("beside"))
	inner.Fanout(names.of("first"), func(state.Reader) []graph.Target {
		return []graph.Target{graph.Send(names.of("ask"), p.value.Of(p.of(5)))}
	}, names.of("ask"))

	middle := base.child("middle") // It only carries the channels.
	middle.Subgraph(names.of("down"), inner.bare(), names.options("down"))
	middle.chain(names.of("down"))

	top := base.child("top", p.channels()...)
	top.does(names.of("early"), func(*graph.Task) {}, names.options("early"))
	top.does(names.of("sibling"), func(t *graph.Task) {
		p.add(2)(t)
		t.Send(names.of("sent"), p.value.Of(p.of(6)))
	}, names.options("sibling"))
	top.Subgraph(names.of("sub"), middle.bare(), names.options("sub"))
	top.does(names.of("sent"), func(t *graph.Task) { p.list.Append(t, p.value.Get(t)) }, names.options("sent"))
	adds(top, "joined", 7)
	last := names.options("last")
	last.Defer = true
	top.does(names.of("last"), func(t *graph.Task) { p.add(8)(t) }, last)
	top.chain(names.of("early"))
	top.fork(names.of("early"), names.of("sibling"), names.of("sub"), names.of("last"))
	top.Join([]string{names.of("early"), names.of("sub")}, names.of("joined"))
	return top.on(db)
}

const shopResult = "{1} [{1} {2} {3} {4} {5} {7} {6} {8}] [{1} {2} {3} {4} {7} {8}] {25}"

// pausedShop returns a saver whose thread the old build has paused.
func pausedShop(t *testing.T) (plan, checkpoint.Saver, *graph.Snapshot) {
	base, db := newPlan(t), new(checkpoint.Memory)
	return base, db, invoke(t, shop(base, db, oldPurse, oldNames), oldPurse.input(1))
}

func headOf(t *testing.T, db checkpoint.Saver) checkpoint.Thread {
	t.Helper()
	head, err := db.Thread(t.Context(), "t")
	noError(t, err)
	return head
}

func TestAPausedThreadResumesUnderRenamesAndConversions(t *testing.T) {
	inEachMode(t, func(t *testing.T, opts graph.Options) {
		base, db, paused := pausedShop(t)
		g := shop(base, db, newPurse, newNames)
		head := headOf(t, db)
		noError(t, g.CheckThread(t.Context(), "t"))
		seen := stateOf(t, g)
		equal(t, newPurse.show(seen), "{1} [{1} {2}] [{1} {2}] {3}")
		equal(t, seen.Next(), []string{"sub2"})
		want := paused.Interrupts[0]
		want.Node = "ask2"
		equal(t, seen.Interrupts, []graph.Interrupt{want})
		equal(t, headOf(t, db), head)

		done := invoke(t, g, answering(paused, "yes"), opts)
		equal(t, newPurse.show(done), shopResult)
		base.wantRan("ask:1 ask2:1 beside:1 early:1 first:1 joined2:1 last2:1 sent2:1 sibling:1")
		equal(t, dump(t, archived(t, db)), dump(t, done))
		equal(t, done.Channels(), []string{"items", "prices", "sum", "value"})
	})
}

func TestAThreadThatHasSavedNeedsNoConversionAgain(t *testing.T) {
	base, db, paused := pausedShop(t)
	invoke(t, shop(base, db, newPurse, newNames), answering(paused, "yes"))
	broken := convertedPurse(func(int) (money, error) { return money{}, errBoom })
	equal(t, broken.show(stateOf(t, shop(base, db, broken, newNames))), shopResult)
}

func TestAFailedConversionChangesNothing(t *testing.T) {
	for bad := 1; bad <= 6; bad++ { // Each number is stored in another kind of place.
		for name, fail := range map[string]func() error{"error": func() error { return errBoom }, "panic": func() error { panic(errBoom) }} {
			t.Run(fmt.Sprint(name, bad), func(t *testing.T) {
				base, db, paused := pausedShop(t)
				head := headOf(t, db)
				g := shop(base, db, convertedPurse(func(n int) (money, error) {
					if n == bad {
						return money{}, fail()
					}
					return money{n}, nil
				}), newNames)
				fails(t, g, answering(paused, "yes"), graph.ErrChanged, "cannot be converted from version 1 to 2", "boom")
				wantError(t, g.CheckThread(t.Context(), "t"), graph.ErrChanged, "cannot be converted")
				equal(t, headOf(t, db), head)
				equal(t, newPurse.show(invoke(t, shop(base, db, newPurse, newNames), answering(paused, "yes"))), shopResult)
			})
		}
	}
}

func TestReadersWithNoGraphSpanAnUpgrade(t *testing.T) {
	base, db, paused := pausedShop(t)
	g := shop(base, db, newPurse, newNames)
	invoke(t, g, answering(paused, "yes"))

	history := historyOf(t, g)
	equal(t, history[0].Channels(), []string{"by_key", "list", "sum", "value"})
	equal(t, oldPurse.show(history[0]), "1 [1] [1] 1")
	equal(t, newPurse.show(history[0]), "{1} [{1}] [{1}] {1}")
	for _, child := range childrenOf(t, g) {
		for _, snap := range historyOf(t, g, graph.Options{Thread: "t", Namespace: child.Namespace}) {
			newPurse.show(snap)
			noError(t, snap.Err())
		}
	}
	equal(t, string(state.Value[json.RawMessage]("value").Get(archived(t, db))), `{"Cents":1}`)
	equal(t, string(state.Value[json.RawMessage]("value").Get(stateOf(t, g))), `{"Cents":1}`)
	stale := archived(t, db)
	oldPurse.value.Get(stale)
	wantError(t, stale.Err(), graph.ErrNewerBuild)

	noError(t, graph.Archive{Saver: db}.Prune(t.Context(), "t", 1))
	equal(t, newPurse.show(archived(t, db)), shopResult)
}

func TestAPrunedThreadIsUpgraded(t *testing.T) {
	base, db, paused := pausedShop(t)
	noError(t, graph.Archive{Saver: db}.Prune(t.Context(), "t", 1))
	equal(t, newPurse.show(invoke(t, shop(base, db, newPurse, newNames), answering(paused, "yes"))), shopResult)
}

func TestAForkOfAnOldCheckpointIsUpgraded(t *testing.T) {
	for _, node := range []string{"early", "sub", "ask"} {
		t.Run(node, func(t *testing.T) {
			base, db, paused := pausedShop(t)
			invoke(t, shop(base, db, oldPurse, oldNames), answering(paused, "yes"))
			g := shop(base, db, newPurse, newNames)
			run := onThread
			if node == "ask" {
				run = innermost(t, g)
			}
			again := invoke(t, g, graph.Replay(), before(t, g, node, run))
			equal(t, newPurse.show(invoke(t, g, answering(again, "yes"))), shopResult)
			equal(t, newPurse.show(archived(t, db)), shopResult)
		})
	}
}

func TestAnEditUpgradesAPausedThread(t *testing.T) {
	base, db, paused := pausedShop(t)
	g := shop(base, db, newPurse, newNames)
	for _, at := range []graph.Options{innermost(t, g), onThread} {
		_, err := g.Update(t.Context(), at, trail.Of("edit"))
		noError(t, err)
	}
	equal(t, newPurse.list.Get(archived(t, db)), []money{{1}, {2}})
	done := invoke(t, g, answering(paused, "yes"))
	equal(t, newPurse.show(done), shopResult)
	wantTrail(t, done, "edit edit")
}

// trio returns a graph whose three parallel nodes each wait for an answer. The second
// then starts a child, which adds what it has inherited.
func trio[T any](base plan, db checkpoint.Saver, p purse[T]) *graph.Graph {
	inner := base.child("inner", p.channels()...)
	inner.node("copy", func(_ context.Context, t *graph.Task) error {
		_, err := query.Ask(t, "copy")
		p.list.Append(t, p.list.Get(t)[0])
		return err
	})
	inner.chain("copy")
	child := inner.bare()

	top := base.child("top", p.channels()...)
	for i, name := range []string{"a", "b", "c"} {
		top.node(name, func(ctx context.Context, t *graph.Task) error {
			_, err := query.Ask(t, name)
			p.add(2 + i)(t)
			if err == nil && name == "b" {
				_, err = child.Invoke(ctx, graph.Input{}, graph.Options{})
			}
			return err
		})
		top.Edge(graph.Start, name)
	}
	return top.on(db)
}

// answeringOnly answers the question that shows the given text.
func answeringOnly(t *testing.T, snap *graph.Snapshot, shown string) graph.Input {
	t.Helper()
	for _, in := range snap.Interrupts {
		if text, _ := query.Read(in); text == shown {
			return graph.Resume(query.Answer(in.ID, "yes"))
		}
	}
	t.Fatalf("no question shows %q", shown)
	return graph.Input{}
}

func TestOneStepCanHoldTheWritesOfTwoBuilds(t *testing.T) {
	for _, order := range [][2]string{{"a", "c"}, {"c", "a"}} {
		t.Run(order[0], func(t *testing.T) {
			base, db := newPlan(t), new(checkpoint.Memory)
			old := trio(base, db, oldPurse)
			snap := invoke(t, old, oldPurse.input(1))
			snap = invoke(t, old, answeringOnly(t, snap, order[0]))
			snap = invoke(t, trio(base, db, newPurse), answeringOnly(t, snap, order[1]))

			mixed := archived(t, db)
			equal(t, mixed.Channels(), []string{"items", "prices", "sum", "value"})
			equal(t, newPurse.show(mixed), "{1} [{1} {2} {4}] [{1} {2} {4}] {1}")
			fails(t, old, graph.Resume(), graph.ErrNewerBuild, `channel "list"`)

			snap = invoke(t, trio(base, db, newPurse), answeringOnly(t, snap, "b"))
			noError(t, graph.Archive{Saver: db}.Prune(t.Context(), "t", 1))
			snap = invoke(t, trio(base, db, newPurse), answeringOnly(t, snap, "copy"))
			want := "{1} [{1} {2} {3} {1} {4}] [{1} {2} {3} {4}] {10}"
			equal(t, newPurse.show(snap), want)
			equal(t, newPurse.show(archived(t, db)), want)
		})
	}
}

func TestAChannelThatOnlyAPendingWriteHoldsIsUpgraded(t *testing.T) {
	base, db := newPlan(t), new(checkpoint.Memory)
	old := trio(base, db, oldPurse)
	snap := invoke(t, old, answeringOnly(t, invoke(t, old, graph.Input{}), "a"))
	g := trio(base, db, newPurse)
	invoke(t, g, answering(invoke(t, g, answering(snap, "yes")), "yes"))
	equal(t, newPurse.show(archived(t, db)), "{0} [{2} {3} {3} {4}] [{2} {3} {4}] {9}")
}

// keeper returns a graph that only keeps a channel, and waits for one answer.
func keeper(t *testing.T, db checkpoint.Saver, channels ...state.Channel) *graph.Graph {
	p := newPlan(t, channels...)
	p.node("ask", ask)
	p.chain("ask")
	return p.on(db)
}

func TestAnOlderBuildRefusesAnUpgradedChannelByName(t *testing.T) {
	old := state.Value[int]("total")
	for name, upgraded := range map[string]state.ValueChannel[int]{
		"renamed":   state.Value[int]("amount").Formerly("total"),
		"converted": state.Value[int]("total").Version(2, state.From(1, func(dollars int) (int, error) { return 100 * dollars, nil })),
	} {
		t.Run(name, func(t *testing.T) {
			db := new(checkpoint.Memory)
			paused := invoke(t, keeper(t, db, old), graph.With(old.Of(3)))
			invoke(t, keeper(t, db, upgraded), answering(paused, "yes"))
			head := headOf(t, db)
			fails(t, keeper(t, db, old), graph.Input{}, graph.ErrNewerBuild, `channel "total"`)
			equal(t, headOf(t, db), head)

			begunLater := new(checkpoint.Memory)
			invoke(t, keeper(t, begunLater, upgraded), graph.With(upgraded.Of(3)))
			fails(t, keeper(t, begunLater, old), graph.Resume(), graph.ErrChanged, `channel "total"`)
		})
	}
}

func TestEachOldVersionHasItsOwnConversion(t *testing.T) {
	first := state.Value[int]("a")
	second := state.Value[string]("b").Formerly("a").Version(2)
	fromText := state.From(2, func(text string) (money, error) { return money{len(text)}, nil })
	third := state.Value[money]("c").Formerly("b", "a").Version(3, state.From(1, toMoney), fromText)

	db := new(checkpoint.Memory)
	invoke(t, keeper(t, db, first), graph.With(first.Of(7)))
	equal(t, third.Get(stateOf(t, keeper(t, db, third))), money{7})
	fails(t, keeper(t, db, second), graph.Resume(), graph.ErrChanged, `channel "b" was saved at version 1`, "state.From")

	db = new(checkpoint.Memory)
	invoke(t, keeper(t, db, second), graph.With(second.Of("four")))
	equal(t, third.Get(stateOf(t, keeper(t, db, third))), money{4})
}

func TestAFormerNameCanBeUsedAgain(t *testing.T) {
	old, reused := state.Value[int]("a"), state.Value[string]("a")
	renamed, settled := state.Value[int]("b").Formerly("a"), state.Value[int]("b")
	db := new(checkpoint.Memory)
	paused := invoke(t, keeper(t, db, old), graph.With(old.Of(7)))
	invoke(t, keeper(t, db, renamed), answering(paused, "yes"))
	invoke(t, keeper(t, db, settled, reused), graph.With(reused.Of("new")))
	snap := stateOf(t, keeper(t, db, settled, reused))
	equal(t, fmt.Sprint(settled.Get(snap), reused.Get(snap)), "7new")
}

func TestALargeCachedStateIsUpgradedWhenItSaves(t *testing.T) {
	old := state.Map[string]("notes")
	upper := state.Map[string]("pages").Formerly("notes").Version(2, state.From(1, func(s string) (string, error) { return strings.ToUpper(s), nil }))
	text := strings.Repeat("long ", 10_000)
	db := new(checkpoint.Memory)
	paused := invoke(t, keeper(t, db, old), graph.With(old.Of("k", text)))
	g := keeper(t, db, upper)
	invoke(t, g, graph.Resume())
	invoke(t, g, answering(paused, "yes"))
	invoke(t, g, graph.With(upper.Of("k", strings.ToUpper(text)+"more")))
	snap := archived(t, db)
	got, _ := upper.Get(snap, "k")
	equal(t, got, strings.ToUpper(text)+"more")
	equal(t, snap.Channels(), []string{"pages", "trail"})
}

func TestTheChangesOfEventsKeepTheirVersion(t *testing.T) {
	p := newPlan(t, newPurse.value)
	p.does("set", func(t *graph.Task) { newPurse.value.Set(t, money{3}) })
	p.chain("set")
	events := eventsOf(t, p.saved(), graph.Input{}, graph.EventUpdate)
	data, err := json.Marshal(events[0].Update)
	noError(t, err)
	var changes graph.Changes
	noError(t, json.Unmarshal(data, &changes))
	equal(t, newPurse.value.Get(&changes), money{3})
	noError(t, changes.Err())
}

func TestAnEncodedInputIsUpgraded(t *testing.T) {
	base, db := newPlan(t), new(checkpoint.Memory)
	old, g := shop(base, db, oldPurse, oldNames), shop(base, db, newPurse, newNames)
	data, err := old.EncodeInput(oldPurse.input(1).And(graph.Send("sent", oldPurse.value.Of(9))))
	noError(t, err)
	in, err := g.DecodeInput(data)
	noError(t, err)
	equal(t, newPurse.show(invoke(t, g, in)), "{1} [{1} {9} {2}] [{1} {2}] {3}")

	for _, update := range []state.Update{newPurse.value.Of(money{}), newPurse.list.Of(money{})} {
		data, err = g.EncodeInput(graph.With(update))
		noError(t, err)
		_, err = old.DecodeInput(data)
		wantError(t, err, graph.ErrNewerBuild)
	}
}

func TestAStoredBreakpointFollowsItsNode(t *testing.T) {
	base, db := newPlan(t), new(checkpoint.Memory)
	opts := graph.Options{Thread: "t", PauseBefore: []string{"joined"}}
	paused := invoke(t, shop(base, db, oldPurse, oldNames), oldPurse.input(1), opts)
	g := shop(base, db, newPurse, newNames)
	wantNext(t, invoke(t, g, answering(paused, "yes")), checkpoint.Paused, "joined2 sent2")
}

// caller returns a graph that runs a child with some input. It lists the child's graph.
func caller(base plan, db checkpoint.Saver, child plan, config graph.Config, in graph.Input, opts graph.Options) *graph.Graph {
	callee := child.compile(config)
	top := base.child("top")
	top.node("call", func(ctx context.Context, t *graph.Task) error {
		snap, err := callee.Invoke(ctx, in, opts)
		if err == nil {
			trail.Append(t, newPurse.show(snap))
		}
		return err
	}, graph.NodeOptions{Calls: []*graph.Graph{callee}})
	top.chain("call")
	return top.on(db)
}

func worker[T any](base plan, name string, p purse[T], names naming) plan {
	child := base.child(name, p.channels()...)
	child.does(names.of("work"), func(t *graph.Task) { p.list.Append(t, p.value.Get(t)) }, names.options("work"))
	child.node("ask", func(_ context.Context, t *graph.Task) error {
		_, err := query.Ask(t, "go on?")
		return err
	})
	child.chain(names.of("work"), "ask")
	return child
}

func TestAChildIsFoundUnderFormerNamesAndWithConvertedInput(t *testing.T) {
	for name, test := range map[string]struct {
		config   graph.Config
		old, now graph.Options
	}{
		"graph": {config: graph.Config{Formerly: []string{"old"}}},
		"key":   {old: graph.Options{Key: "k", Name: "n"}, now: graph.Options{Key: "k2", Name: "n", Formerly: []string{"k"}}},
		"name":  {old: graph.Options{Key: "k", Name: "n"}, now: graph.Options{Key: "k", Name: "n2", Formerly: []string{"n"}}},
	} {
		t.Run(name, func(t *testing.T) {
			base, db := newPlan(t), new(checkpoint.Memory)
			oldInput := oldPurse.input(1).And(graph.Send("work", oldPurse.value.Of(2)))
			paused := invoke(t, caller(base, db, worker(base, "old", oldPurse, oldNames), graph.Config{}, oldInput, test.old), graph.Input{})
			upgraded := func(value, argument int) *graph.Graph {
				in := newPurse.input(value).And(graph.Send("work2", newPurse.value.Of(money{argument})))
				return caller(base, db, worker(base, "new", newPurse, newNames), test.config, in, test.now)
			}

			fails(t, upgraded(9, 2), answering(paused, "yes"), graph.ErrChanged, "other input")
			fails(t, upgraded(1, 9), answering(paused, "yes"), graph.ErrChanged, "other input")
			noError(t, upgraded(1, 2).CheckThread(t.Context(), "t"))
			wantTrail(t, invoke(t, upgraded(1, 2), answering(paused, "yes")), "{1} [{1} {1} {2}] [{1}] {1}")
			base.wantRan("ask:2 call:4 work:2")
		})
	}
}

func TestAnUndeclaredKeyIsNoticedThoughTheInputWasConverted(t *testing.T) {
	base, db := newPlan(t), new(checkpoint.Memory)
	old := caller(base, db, worker(base, "child", oldPurse, oldNames), graph.Config{}, oldPurse.input(1), graph.Options{Key: "k"})
	paused := invoke(t, old, graph.Input{})
	g := caller(base, db, worker(base, "child", newPurse, oldNames), graph.Config{}, newPurse.input(1), graph.Options{Key: "k2"})
	fails(t, g, answering(paused, "yes"), graph.ErrChanged, `child "k"`)
	base.wantRan("ask:1 call:2 work:1")
}

func TestAnUpgradeStoresOnlyItsChannelsAgain(t *testing.T) {
	size := func(upgrade bool) (bytes int) {
		base, db := newPlan(t), new(checkpoint.Memory)
		g := shop(base, db, oldPurse, oldNames)
		paused := invoke(t, g, oldPurse.input(1).With(trail.Of(strings.Repeat("long ", 20_000))))
		if upgrade {
			g = shop(base, db, newPurse, newNames)
		}
		invoke(t, g, answering(paused, "yes"))
		logs, err := db.Logs(t.Context(), "t")
		noError(t, err)
		for _, log := range logs {
			for rec, err := range db.Read(t.Context(), "t", log, 0) {
				noError(t, err)
				bytes += len(rec.Data)
			}
		}
		return bytes
	}
	if extra := size(true) - size(false); extra > 2000 {
		t.Errorf("the upgrade stored %d more bytes", extra)
	}
}

func TestAnOlderBuildDoesNotReplaceAChildWithUpgradedInput(t *testing.T) {
	base, db := newPlan(t), new(checkpoint.Memory)
	build := func(child plan, in graph.Input) *graph.Graph {
		child.node("fail", func(context.Context, *graph.Task) error { return errBoom })
		child.chain("fail")
		callee := child.bare()
		top := base.child("top")
		top.node("call", func(ctx context.Context, _ *graph.Task) error {
			_, err := callee.Invoke(ctx, in, graph.Options{})
			return err
		})
		top.chain("call")
		return top.on(db)
	}
	fails(t, build(base.child("child", newPurse.list), graph.With(newPurse.list.Of(money{1}))), graph.Input{}, errBoom)
	fails(t, build(base.child("child", oldPurse.list), graph.With(oldPurse.list.Of(1))), graph.Resume(), graph.ErrNewerBuild, `channel "list"`)
	base.wantRan("call:2 fail:1")
}

func TestChildrenOfARenamedTaskKeepOneNamespace(t *testing.T) {
	base, db := newPlan(t), new(checkpoint.Memory)
	var live string
	build := func(names naming) *graph.Graph {
		inner := base.child("inner")
		inner.node("ask", func(ctx context.Context, t *graph.Task) error {
			live = t.Namespace()
			return ask(ctx, t)
		})
		inner.chain("ask")
		top := base.child("top")
		top.Subgraph(names.of("sub"), inner.bare(), names.options("sub"))
		top.does("send", func(t *graph.Task) { t.Send(names.of("sub")) })
		top.node("wait", ask)
		top.fork(graph.Start, "send", "wait", names.of("sub"))
		return top.on(db)
	}
	snap := invoke(t, build(oldNames), graph.Input{})
	first := live
	snap = invoke(t, build(newNames), answeringOnly(t, snap, "ask"))
	equal(t, live, first)
	snap = invoke(t, build(newNames), answering(snap, "yes"))
	equal(t, snap.Interrupts[0].Namespace, live)
	_, err := build(newNames).Update(t.Context(), graph.Options{Thread: "t", Namespace: live}, level.Of(1))
	noError(t, err)
}

func TestARunKeepsItsVersionAndOlderBuildsRefuseItsThread(t *testing.T) {
	db := new(checkpoint.Memory)
	build := func(name string, version int, formerly ...string) *graph.Graph {
		p := newPlan(t).child(name)
		p.node("ask", ask)
		p.node("again", ask)
		p.does("tell", func(t *graph.Task) { level.Set(t, t.Version()) })
		p.chain("ask", "again", "tell")
		return p.compile(graph.Config{Checkpointer: db, Version: version, Formerly: formerly})
	}
	first, second := build("a", 1), build("b", 2, "a")
	snap := invoke(t, first, graph.Input{})
	noError(t, second.CheckThread(t.Context(), "t"))
	noError(t, first.CheckThread(t.Context(), "t"))
	snap = invoke(t, second, answering(snap, "yes"))

	head := headOf(t, db)
	for _, older := range []*graph.Graph{first, build("a", 0), build("b", 1)} {
		fails(t, older, answering(snap, "yes"), graph.ErrNewerBuild, "version 2")
		_, err := older.Update(t.Context(), onThread, level.Of(9))
		wantError(t, err, graph.ErrNewerBuild)
		wantError(t, older.CheckThread(t.Context(), "t"), graph.ErrChanged)
	}
	equal(t, headOf(t, db), head)
	equal(t, level.Get(invoke(t, second, answering(snap, "yes"))), 1)
	equal(t, invoke(t, build("a", 3), graph.Input{}).Run.Version, 3)

	data, err := second.EncodeInput(graph.Input{})
	noError(t, err)
	_, err = first.DecodeInput(data)
	wantError(t, err, graph.ErrNewerBuild)
}

func TestCompileReportsMistakenUpgrades(t *testing.T) {
	number := state.Value[int]("n")
	same := func(n int) (int, error) { return n, nil }
	for want, channels := range map[string][]state.Channel{
		`formerly "level", which is still declared`: {number.Formerly("level")},
		`were both formerly "x"`:                    {number.Formerly("x"), state.List[int]("m").Formerly("x")},
		"versions start at 1":                       {number.Version(0)},
		"cannot convert from version 2":             {number.Version(2, state.From(2, same))},
		"two conversions from version 1":            {number.Version(2, state.From(1, same), state.From(1, same))},
		"conversion with no function":               {number.Version(2, state.Conversion[int]{})},
		"declared at version 1 and at version 2":    {number, number.Version(2)},
	} {
		p := newPlan(t, channels...)
		p.signs("a")
		p.chain("a")
		_, err := p.Compile(graph.Config{})
		wantError(t, err, nil, want)
	}

	for want, shared := range map[string]state.Channel{"declare the same channel in both": number.Version(2), "rename it in both": state.Value[int]("m").Formerly("n")} {
		p := newPlan(t, shared)
		p.Subgraph("sub", keeper(t, nil, number))
		p.chain("sub")
		_, err := p.Compile(graph.Config{})
		wantError(t, err, nil, want)
	}

	p := newPlan(t)
	p.does("a", sign, graph.NodeOptions{Formerly: []string{"b", "x", graph.End}})
	p.does("b", sign, graph.NodeOptions{Formerly: []string{"x"}})
	p.chain("a", "x")
	_, err := p.Compile(graph.Config{Version: -1})
	wantError(t, err, nil, "which is still a node", `both formerly "x"`, "cannot formerly have been", `unknown node "x"`, "Version must not be negative")
}

func TestPreflightListsTheThreadsThatCouldNotResume(t *testing.T) {
	base, db := newPlan(t), new(checkpoint.Memory)
	old := shop(base, db, oldPurse, oldNames)
	for thread, n := range map[string]int{"fits": 1, "odd": 13, "finished": 13} {
		paused := invoke(t, old, oldPurse.input(n), graph.Options{Thread: thread})
		if thread == "finished" {
			invoke(t, old, answering(paused, "yes"), graph.Options{Thread: thread})
		}
	}
	claim, err := db.Claim(t.Context(), "odd", checkpoint.Token{}) // A preflight needs none.
	noError(t, err)
	defer func() { noError(t, claim.Release(t.Context())) }()

	g := shop(base, db, convertedPurse(func(n int) (money, error) {
		if n == 13 {
			return money{}, errBoom
		}
		return money{n}, nil
	}), newNames)
	for thread, q := range map[string]checkpoint.Query{"odd": {}, "finished": {Status: checkpoint.Done}} {
		stranded, err := g.Preflight(t.Context(), q)
		noError(t, err)
		equal(t, len(stranded), 1)
		equal(t, stranded[0].Thread, thread)
		wantError(t, stranded[0].Err, errBoom, thread, "cannot be converted")
	}
	wantError(t, g.CheckThread(t.Context(), "missing"), checkpoint.ErrNotFound)
}

func TestCheckThreadFindsARenamedChildAndAsksTheNodes(t *testing.T) {
	base, db := newPlan(t), new(checkpoint.Memory)
	build := func(name string) *graph.Graph {
		return caller(base, db, worker(base, name, newPurse, oldNames), graph.Config{}, graph.Input{}, graph.Options{})
	}
	paused := invoke(t, build("old"), graph.Input{})
	noError(t, build("old").CheckThread(t.Context(), "t"))
	wantError(t, build("new").CheckThread(t.Context(), "t"), graph.ErrChanged, `node "call"`, `child "old"`)
	fails(t, build("new"), answering(paused, "yes"), graph.ErrChanged, `child "old"`)

	head := headOf(t, db)
	p := base.child("top")
	p.does("call", sign, graph.NodeOptions{Check: func(ctx context.Context, t *graph.Task) error {
		effect, err := t.Effect(ctx, "pay")
		return errors.Join(err, effect.Start("too soon"))
	}})
	p.chain("call")
	wantError(t, p.on(db).CheckThread(t.Context(), "t"), nil, "cannot start any work")
	equal(t, headOf(t, db), head)
}

func TestAnAnswerIsWithdrawnInTheWriteThatPausesItsThread(t *testing.T) {
	for nth := int64(1); nth <= 5; nth++ {
		base, db := newPlan(t), new(spy)
		build := func(key string) *graph.Graph {
			return caller(base, db, worker(base, "child", newPurse, oldNames), graph.Config{}, newPurse.input(1), graph.Options{Key: key})
		}
		paused := invoke(t, build("k"), graph.Input{})
		db.failAt("write", nth)
		fails(t, build("k2"), answering(paused, "yes"), nil)
		db.hook = nil
		// A queue would resume a thread that is running, and report no error.
		if snap := stateOf(t, build("k")); len(snap.Interrupts) > 0 {
			equal(t, snap.Status, checkpoint.Paused)
		}
	}
}

func TestAnUpgradeCanBeTakenBack(t *testing.T) {
	old := state.List[int]("list")
	back := state.List[int]("list").Formerly("items").Version(3,
		state.From(1, func(n int) (int, error) { return n, nil }),
		state.From(2, func(m money) (int, error) { return m.Cents, nil }))
	db := new(checkpoint.Memory)
	paused := invoke(t, keeper(t, db, old), graph.With(old.Of(1)))
	invoke(t, keeper(t, db, newPurse.list), answering(paused, "yes"))
	paused = invoke(t, keeper(t, db, newPurse.list), graph.With(newPurse.list.Of(money{2})))
	invoke(t, keeper(t, db, back), answering(paused, "yes").With(back.Of(3)))
	snap := archived(t, db)
	equal(t, back.Get(snap), []int{1, 2, 3})
	equal(t, snap.Channels(), []string{"list", "trail"})
}
