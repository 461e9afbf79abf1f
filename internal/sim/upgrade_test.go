package sim

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/state"
)

// This file has the deploys that declare their changes, and so must disturb nothing.

// An edition counts those deploys. Each renames every node, workflow, child, subagent
// and tool, and converts the channels.
type edition int

// today returns what this edition calls a thing.
func (e edition) today(name string) string {
	if e == 0 {
		return name
	}
	return fmt.Sprint(name, "_e", int(e))
}

// formerly returns what earlier editions called a thing, the latest first.
func (e edition) formerly(name string) (names []string) {
	for earlier := e - 1; earlier >= 0; earlier-- {
		names = append(names, earlier.today(name))
	}
	return names
}

var editionSuffix = regexp.MustCompile(`_e\d+`)

// original returns a text with the names that the first edition had.
func original(text string) string { return editionSuffix.ReplaceAllString(text, "") }

// stamp returns a text as this edition's channels hold it.
func (e edition) stamp(text string) string { return strings.Repeat("~", int(e)) + text }

// unstamp is the inverse of stamp. A text that was converted too seldom or too often
// comes out wrong.
func (e edition) unstamp(held string) string {
	text, stamped := strings.CutPrefix(held, e.stamp(""))
	if !stamped && held != "" {
		return "unconverted " + held
	}
	return text
}

// A layout is the channels that differ between editions.
type layout struct {
	edition
	job     state.ValueChannel[string]
	trail   state.ListChannel[string] // the receipts of nodes and tools
	minutes state.ReduceChannel[string]
	pages   state.MapChannel[string]
}

// layout returns the edition's channels. The job is only renamed in the first upgrade,
// and the minutes are never renamed.
func (e edition) layout() *layout {
	l := &layout{
		edition: e,
		job:     state.Value[string](e.today("job")),
		trail:   state.List[string](e.today("trail")),
		minutes: state.Reduce("minutes", e.addMinutes),
		pages:   state.Map[string](e.today("pages")),
	}
	if e == 0 {
		return l
	}
	version := int(e) + 1
	l.job = l.job.Formerly(e.formerly("job")...).Version(version-1, (e - 1).conversions()...)
	l.trail = l.trail.Formerly(e.formerly("trail")...).Version(version, e.conversions()...)
	l.minutes = l.minutes.Version(version, e.conversions()...)
	l.pages = l.pages.Formerly(e.formerly("pages")...).Version(version, e.conversions()...)
	return l
}

// conversions returns one from each earlier edition's texts.
func (e edition) conversions() (all []state.Conversion[string]) {
	for earlier := range e {
		all = append(all, state.From(int(earlier)+1, func(held string) (string, error) { return e.stamp(earlier.unstamp(held)), nil }))
	}
	return all
}

func (l *layout) channels() []state.Channel {
	return []state.Channel{l.job, inputs, latestInput, l.trail, l.minutes, l.pages}
}

func (l *layout) withJob(job string) state.Update { return l.job.Of(max(l.edition-1, 0).stamp(job)) }

func (l *layout) currentJob(r state.Reader) string {
	return max(l.edition-1, 0).unstamp(l.job.Get(r))
}

func (l *layout) receipts(r state.Reader) (receipts []string) {
	for _, held := range l.trail.Get(r) {
		receipts = append(receipts, l.unstamp(held))
	}
	return receipts
}

// version returns the outermost graph's. Half of the histories have none, so that only
// their channels can tell an older build to keep off.
func (p *process) version() int {
	if p.seed%2 == 0 {
		return 0
	}
	return int(p.code.edition)
}

// upgrade deploys the next edition. Its preflight must find nothing.
func (d *driver) upgrade() {
	d.code.edition++
	d.ledger.note("upgrade to edition %d", d.code.edition)
	d.ledger.count("operator: upgrade")
	if len(d.view.interrupts) > 0 && d.view.interrupts[0].Namespace != "" {
		d.ledger.count("operator: upgrade under a child's question")
	}
	if d.client.waiting() {
		d.ledger.count("operator: upgrade under queued input")
	}
	d.upgradedRuns += d.runsAt("")
	if err := d.preflight(d.code); err != nil {
		d.ledger.fail("the preflight of an upgrade finds: %v", err)
	}
	d.client.close()
	d.ledger.layout = d.code.layout()
	d.process = d.start(d.code)
	d.client.open()
}

// runsAt counts the run in a namespace, and the unfinished children at any depth below it.
func (d *driver) runsAt(namespace string) int {
	snap, err := graph.Archive{Saver: d.storage}.State(context.Background(), graph.Options{Thread: thread, Namespace: namespace})
	if err != nil || namespace != "" && len(snap.Tasks) == 0 {
		return 0
	}
	runs := 1
	for _, task := range snap.Tasks {
		for _, child := range task.Children {
			if !task.Done {
				runs += d.runsAt(child.Namespace)
			}
		}
	}
	return runs
}

// preflight returns why some code could not go on with the thread. It must write nothing.
func (d *driver) preflight(c code) error {
	ctx := context.Background()
	p := d.start(c)
	defer p.kill()
	before, _ := d.storage.Thread(ctx, thread) // The check reports a thread that is missing.
	err := p.graph.CheckThread(ctx, thread)
	after, _ := d.storage.Thread(ctx, thread)
	if after.Seq != before.Seq || !after.Updated.Equal(before.Updated) {
		d.ledger.fail("a preflight writes to the thread")
	}
	if errors.Is(err, checkpoint.ErrNotFound) {
		return nil
	}
	return err
}

// expectForeseen checks that a preflight finds a change that breaks a question. It cannot
// see into a child that a node invokes without listing it.
func (d *driver) expectForeseen(q *question) {
	err := d.preflight(d.code)
	switch {
	case errors.Is(err, graph.ErrChanged):
		d.ledger.count("operator: preflight finds a change")
	case err != nil || !strings.Contains(q.Work, "/"):
		d.ledger.fail("the preflight of %s under %s gives %v", d.code.change, q.Work, err)
	}
}

// checkOlderBuild checks that the edition before refuses a thread that has been upgraded.
func (d *driver) checkOlderBuild() {
	older := d.code
	older.edition--
	if d.view.Snapshot == nil || older.edition < 0 || !slices.Contains(d.view.Channels(), d.code.today("job")) {
		return
	}
	d.ledger.count("operator: an older build is refused")
	if err := d.preflight(older); !errors.Is(err, graph.ErrNewerBuild) {
		d.ledger.fail("an older build finds the upgraded thread: %v", err)
	}
}
