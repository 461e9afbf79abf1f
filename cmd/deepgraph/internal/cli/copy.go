package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
)

func (a *app) copyCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "copy --to DATABASE [THREAD...]",
		Short: "Copy threads to another database",
		Long: "Copy the named threads, or all of them, from --db to another database, where they\n" +
			"can be resumed. Each is a file or a postgres:// URL. A thread brings its background\n" +
			"tasks and schedules. The store goes with all of them.\n\n" +
			"A thread arrives whole or not at all, and never replaces one that is there, so it\n" +
			"is safe to run copy again. The originals stay: resume each thread in one place only.",
		Example:           "  deepgraph copy --db deepgraph.db --to postgres://app@db.internal/agents",
		ValidArgsFunction: a.completeThreads,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.copyThreads(cmd.Context(), to, args)
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the `database` to copy to, which is created if need be")
	return cmd
}

// A copyReport is what copy prints with --json.
type copyReport struct {
	Copied  []string        `json:"copied"`
	Present []string        `json:"present"` // These were at the target already, and identical.
	Skipped []skippedThread `json:"skipped"`

	// Messages counts those that were copied without a thread, such as schedules.
	Messages int `json:"messages,omitzero"`

	// Items counts those of the store that were copied, and SkippedItems says why others were not.
	Items        int      `json:"items,omitzero"`
	SkippedItems []string `json:"skipped_items,omitzero"`
	failure
}

// A skippedThread is one that could not be copied, with the reason.
type skippedThread struct {
	Thread string `json:"thread"` // It is empty if the thread is too damaged to tell.
	Error  string `json:"error"`
}

func (a *app) copyThreads(ctx context.Context, to string, prefixes []string) error {
	switch {
	case to == "":
		return refusef("copy needs --to, with a file or a postgres:// URL")
	case to == a.db || sameFile(to, a.db):
		return refusef("--db and --to are the same database")
	}
	// A file's lock shows that no thread is in use. On a server, it takes a claim.
	how := toRead
	if isURL(a.db) {
		how = toWrite
	}
	source, err := a.openStore(how)
	if err != nil {
		return err
	}
	defer source.close()
	ids, err := a.findAll(ctx, source, prefixes)
	if err != nil {
		return err
	}
	ids, err = withTasks(ctx, source, ids)
	if err != nil {
		return err
	}
	target, err := openDatabase(to, toCreate)
	if err != nil {
		return err
	}
	defer target.close()

	r := copyReport{Copied: []string{}, Present: []string{}, Skipped: []skippedThread{}}
	err = r.copyAll(ctx, source, target, ids)
	for _, s := range r.Skipped {
		a.log.Printf("Skipped: %s", display.Line(s.Error))
	}
	if err == nil && len(r.Skipped) > 0 {
		err = fmt.Errorf("%s could not be copied", count(len(r.Skipped), "thread"))
	}
	for _, why := range r.SkippedItems {
		a.log.Printf("Skipped: %s", display.Line(why))
	}
	if err == nil && len(r.SkippedItems) > 0 {
		err = fmt.Errorf("%s could not be copied", count(len(r.SkippedItems), "item"))
	}
	r.failure = failureOf(err)
	if a.json {
		return cmp.Or(a.reply(r), err)
	}
	a.out.Printf("Copied %s to %s.", count(len(r.Copied), "thread"), display.Line(target.name))
	if r.Messages > 0 {
		a.out.Printf("Also copied %s, for schedules or for threads that have yet to start.", count(r.Messages, "message"))
	}
	if r.Items > 0 {
		a.out.Printf("Also copied %s of the store.", count(r.Items, "item"))
	}
	if len(r.Present) > 0 {
		a.out.Printf("It already had %s.", count(len(r.Present), "identical thread"))
	}
	return err
}

// copyAll returns an error only if the threads that are left would meet it too.
func (r *copyReport) copyAll(ctx context.Context, source, target *store, ids []string) error {
	all := len(ids) == 0
	if all {
		for t, err := range source.Saver.Threads(ctx, checkpoint.Query{}) {
			switch {
			case err == nil:
				ids = append(ids, t.ID)
			case errors.Is(err, checkpoint.ErrCorrupt):
				r.Skipped = append(r.Skipped, skippedThread{t.ID, err.Error()})
			default:
				return err
			}
		}
		slices.Reverse(ids) // The queued runs of older threads then stay ahead.
	}
	for _, id := range ids {
		copied, err := copyThread(ctx, source, target, id)
		switch {
		case copied:
			r.Copied = append(r.Copied, id)
		case err == nil:
			r.Present = append(r.Present, id)
		case endsCopy(err):
			return err
		default:
			r.Skipped = append(r.Skipped, skippedThread{id, err.Error()})
		}
	}
	if !all {
		return r.copySchedules(ctx, source, target)
	}
	if err := r.copyLoneInboxes(ctx, source, target, ids); err != nil {
		return err
	}
	return r.copyItems(ctx, source, target)
}

// endsCopy reports whether err is a fault of a whole database.
func endsCopy(err error) bool {
	return errors.Is(err, checkpoint.ErrUnavailable) || errors.Is(err, checkpoint.ErrFull) || errors.Is(err, checkpoint.ErrReadOnly)
}

// copyThread reports false with no error if the target has the same thread.
func copyThread(ctx context.Context, source, target *store, id string) (copied bool, _ error) {
	// A source that cannot be claimed is read as it is. Load notices a change.
	sourceClaim, err := source.Saver.Claim(ctx, id, checkpoint.Token{})
	switch {
	case err == nil:
		defer release(ctx, sourceClaim)
	case !errors.Is(err, checkpoint.ErrReadOnly):
		return false, err
	}
	want, err := load(ctx, source, id)
	if err != nil {
		return false, err
	}
	// Records carry checksums that only the graph can check.
	_, err = source.State(ctx, graph.Options{Thread: id})
	if errors.Is(err, checkpoint.ErrCorrupt) {
		return false, fmt.Errorf("%s: %w", source.name, err)
	}

	conflict := threadConflict(target, id)
	got, err := load(ctx, target, id)
	switch {
	case err == nil && got.equal(want):
		return false, nil
	case err == nil:
		return false, conflict
	case !errors.Is(err, checkpoint.ErrNotFound):
		return false, err
	}
	if err := checkParentCopied(ctx, source, target, id); err != nil {
		return false, err
	}
	if err := checkMessagesFit(ctx, target, want.messages); err != nil {
		return false, err
	}
	claim, err := target.Saver.Claim(ctx, id, checkpoint.Token{})
	if err != nil {
		return false, err
	}
	defer release(ctx, claim)
	err = target.inboxSaver().Amend(ctx, id, claim, func(agenda checkpoint.Agenda) (checkpoint.Amendment, error) {
		if agenda.Exists() {
			return checkpoint.Amendment{}, conflict
		}
		return want.amendment(), nil
	})
	return err == nil, err
}

func threadConflict(target *store, id string) error {
	return fmt.Errorf("%s already has a different thread %q; to replace it, first delete it there with prune --delete", target.name, id)
}

func release(ctx context.Context, claim checkpoint.Claim) {
	_ = claim.Release(ctx) // At worst the claim ends with the process.
}

// inboxSaver cannot fail: both kinds of database keep runs and inboxes.
func (s *store) inboxSaver() checkpoint.InboxSaver { return s.Saver.(checkpoint.InboxSaver) }

// A replica is all of a thread. Its records and runs are oldest first.
type replica struct {
	head     checkpoint.Thread
	records  []checkpoint.Record
	runs     []checkpoint.Run
	messages []checkpoint.Message
}

// load reads a thread as it was at one moment.
func load(ctx context.Context, s *store, id string) (replica, error) {
	r, err := loadOutline(ctx, s, id)
	if err != nil {
		return r, err
	}
	logs, err := s.Saver.Logs(ctx, id)
	if err != nil {
		return r, err
	}
	var records []checkpoint.Record
	for _, log := range logs {
		part, err := oldestFirst(s.Saver.Read(ctx, id, log, 0))
		if err != nil {
			return r, err
		}
		records = append(records, part...)
	}
	// Even under our claim, a run can be submitted or cancelled, and a message sent.
	after, err := loadOutline(ctx, s, id)
	if err == nil && !after.equal(r) {
		err = fmt.Errorf("%s: thread %q is in use: it changed while it was being read", s.name, id)
	}
	r.records = records
	return r, err
}

// loadOutline reads all but the records.
func loadOutline(ctx context.Context, s *store, id string) (replica, error) {
	head, err := s.Saver.Thread(ctx, id)
	if err != nil {
		return replica{}, err
	}
	runs, err := oldestFirst(s.inboxSaver().Runs(ctx, checkpoint.RunQuery{Thread: id}))
	if err != nil {
		return replica{}, err
	}
	messages, err := collect(s.inboxSaver().Messages(ctx, id, ""))
	return replica{head: head, runs: runs, messages: messages}, err
}

func oldestFirst[T any](newestFirst iter.Seq2[T, error]) ([]T, error) {
	items, err := collect(newestFirst)
	slices.Reverse(items)
	return items, err
}

func collect[T any](listing iter.Seq2[T, error]) (items []T, _ error) {
	for item, err := range listing {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// equal ignores the Seq of runs, which each database gives out for itself.
func (r replica) equal(other replica) bool {
	a, b := r.head, other.head
	return a.Status == b.Status && a.Asleep == b.Asleep && a.Seq == b.Seq && a.Created.Equal(b.Created) && a.Updated.Equal(b.Updated) &&
		maps.Equal(a.Metadata, b.Metadata) && bytes.Equal(a.Data, b.Data) &&
		slices.EqualFunc(r.records, other.records, func(a, b checkpoint.Record) bool {
			return a.Log == b.Log && a.Seq == b.Seq && bytes.Equal(a.Data, b.Data)
		}) &&
		slices.EqualFunc(r.runs, other.runs, func(a, b checkpoint.Run) bool {
			return a.ID == b.ID && a.Stage == b.Stage && a.Parked == b.Parked && bytes.Equal(a.Data, b.Data)
		}) &&
		slices.EqualFunc(r.messages, other.messages, sameMessage)
}

func (r replica) amendment() checkpoint.Amendment {
	h := r.head
	a := checkpoint.Amendment{Batch: checkpoint.Batch{
		Append: r.records, Status: h.Status, Metadata: h.Metadata, Data: h.Data, Time: h.Updated, Created: h.Created, Seq: h.Seq,
		Asleep: h.Asleep, Post: r.messages,
	}}
	for _, run := range r.runs {
		run.Seq = 0
		a.Put = append(a.Put, run)
	}
	return a
}
