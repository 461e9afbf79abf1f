package sim

import (
	"maps"
	"strings"

	"github.com/deepgraph-go/deepgraph/graph"
)

// This file checks large items that change a little, and so are stored as
// deltas. They repeat what the trail says, whose items are stored whole.

// The minutes are the preamble and then the receipts. Each write has the preamble too,
// so that a reducer's inputs are deltas as well.
var preamble = strings.Repeat("It was resolved. ", 80)

func (e edition) addMinutes(cur, in string) string {
	if cur == "" {
		return in
	}
	return cur + strings.TrimPrefix(in, e.stamp(preamble))
}

// The pages have the latest receipt of each piece of work, whatever its input.
func pageOf(receipt string) string { return preamble[:150] + receipt + preamble[:150] }

func (l *layout) writeLargeItems(t *graph.Task, work, receipt string) {
	l.minutes.Add(t, l.stamp(preamble+receipt))
	l.pages.Put(t, invoiceOf(work), l.stamp(pageOf(receipt)))
}

// checkLargeItems checks a thread at rest.
func (l *ledger) checkLargeItems(v *view) {
	if v.Snapshot == nil {
		return
	}
	want := map[string]string{}
	for _, receipt := range v.trail {
		key := invoiceOf(l.workOf(receipt).id)
		if want[key] != "" {
			l.counts["delta: a map's item"]++
		}
		want[key] = l.layout.stamp(pageOf(receipt))
	}
	if got := maps.Collect(l.layout.pages.All(v)); !maps.Equal(got, want) {
		l.violate("the pages are %q, but the trail is %v", got, v.trail)
	}

	// With no graph, the minutes lack what the tasks of an unfinished step have added.
	got, all := l.layout.unstamp(l.layout.minutes.Get(v)), preamble+strings.Join(v.trail, "")
	if got != all && (!v.unfinished() || !strings.HasPrefix(all, got)) {
		l.violate("the minutes are %q, but the trail is %v", got, v.trail)
	}
	if len(got) > len(preamble) {
		l.counts["delta: a reducer"]++
	}
}

// checkUpdate checks the large items of an update event.
func (l *ledger) checkUpdate(c *graph.Changes) {
	receipts := l.layout.receipts(c)
	if got := l.layout.unstamp(l.layout.minutes.Get(c)); len(receipts) > 0 && got != preamble+strings.Join(receipts, "") {
		l.fail("an update has the minutes %q, but the trail %v", got, receipts)
	}
}
