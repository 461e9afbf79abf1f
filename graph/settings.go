package graph

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph/internal/record"
	"github.com/deepgraph-go/deepgraph/internal/channel"
	"github.com/deepgraph-go/deepgraph/model"
)

// A Run is what a thread stores about a run besides its state. A run lasts from
// an input to its end, across any number of calls, and every call that continues
// it restores these. They are the fields of [Options] that were set; the rest
// come from the graph's [Config] at each call.
type Run struct {
	Principal string          `json:"principal,omitempty"`
	Context   json.RawMessage `json:"context,omitempty"`
	// Version is the [Config.Version] that the run began with.
	Version int `json:"version,omitempty"`

	Name        string            `json:"name,omitempty"`
	StepLimit   int               `json:"step_limit,omitempty"`
	Concurrency int               `json:"concurrency,omitempty"`
	Budget      Budget            `json:"budget,omitzero"`
	PauseBefore []string          `json:"pause_before,omitzero"`
	PauseAfter  []string          `json:"pause_after,omitzero"`
	Labels      map[string]string `json:"labels,omitempty"`
}

// checkLimits checks the fields that Config and Options have in common.
func (g *Graph) checkLimits(o *Options) error {
	var errs []error
	if o.StepLimit < 0 || o.Concurrency < 0 || !o.Budget.valid() {
		errs = append(errs, errors.New("StepLimit, Concurrency and Budget must not be negative"))
	}
	for _, name := range slices.Concat(o.PauseBefore, o.PauseAfter) {
		if name != "*" && g.program.Node(name) == nil {
			errs = append(errs, fmt.Errorf("breakpoint: unknown node %q", name))
		}
	}
	return errors.Join(errs...)
}

// with returns r with the limits and labels that opts sets.
func (r Run) with(opts *Options) Run {
	r.Name = cmp.Or(opts.Name, r.Name)
	r.StepLimit = cmp.Or(opts.StepLimit, r.StepLimit)
	r.Concurrency = cmp.Or(opts.Concurrency, r.Concurrency)
	r.Budget = opts.Budget.or(r.Budget)
	r.PauseBefore = unlessNil(opts.PauseBefore, r.PauseBefore)
	r.PauseAfter = unlessNil(opts.PauseAfter, r.PauseAfter)
	r.Labels = overlay(r.Labels, opts.Labels)
	return r
}

// unlessNil returns list, even if it is empty, or else fallback.
func unlessNil(list, fallback []string) []string {
	if list == nil {
		return fallback
	}
	return list
}

// overlay returns under with over on top, changing neither.
func overlay[V any](under, over map[string]V) map[string]V {
	if len(over) == 0 {
		return under
	}
	if len(under) == 0 {
		return over
	}
	merged := maps.Clone(under)
	maps.Copy(merged, over)
	return merged
}

// loadSettings returns what is stored for a run. Values is a state of that run.
func loadSettings(ctx context.Context, thread *record.Thread, runID uint64, values channel.Stored) (Run, error) {
	var settings Run
	data, err := thread.Run(ctx, runID)
	switch {
	case err != nil:
	case data != nil:
		if err := json.Unmarshal(data, &settings); err != nil {
			return settings, fmt.Errorf("%w: the run's settings: %w", checkpoint.ErrCorrupt, err)
		}
	case runID == 0:
		settings.Context, err = record.Format1Context(values)
	}
	return settings, err
}

// restoreSettings configures r, which continues a stored run, and returns the
// settings that the run had. A run is unowned if an edit or a fork began it,
// instead of an input. Unless it has a principal, the caller then becomes that.
func (s *session) restoreSettings(ctx context.Context, r *run, runID uint64, values channel.Stored, opts *Options, unowned bool) (Run, error) {
	stored, err := loadSettings(ctx, &s.thread.Thread, runID, values)
	if err != nil {
		return stored, err
	}
	if err := opts.Context.checkSame(stored.Context); err != nil {
		return stored, err
	}
	s.settings = stored.with(opts)
	if stored.Context == nil {
		s.settings.Context = opts.Context.data
	}
	if unowned {
		s.settings.Principal = cmp.Or(stored.Principal, opts.Principal)
		s.settings.Version = cmp.Or(stored.Version, s.graph.config.Version)
	}
	if runID == 0 {
		stored = Run{} // A run of format 1 may have no record yet.
	}
	return stored, r.configure(&s.settings)
}

// saveSettings queues the session's settings, unless they are those stored.
func (s *session) saveSettings(runID uint64, stored *Run) {
	if reflect.DeepEqual(&s.settings, stored) {
		return
	}
	data, _ := json.Marshal(&s.settings) // The budget and the context have been checked.
	s.thread.SaveRun(runID, data)
}

// limits are what holds for one run in this call. The outermost run's come from
// its stored [Run]. A child has none stored: its node gives it options each time.
type limits struct {
	name                    string
	stepLimit, concurrency  int
	budget                  Budget
	prices                  map[string]model.Price
	pauseBefore, pauseAfter []string
	labels                  map[string]string
}

const defaultStepLimit = 10_000

// configure works out the run's limits: from its settings, then its graph's
// config, and then what it inherits from its caller.
func (r *run) configure(settings *Run) error {
	inherited := limits{stepLimit: defaultStepLimit}
	if r.caller != nil {
		inherited = r.caller.run.limits
		inherited.labels, _ = r.caller.currentLabels()
	}
	c := &r.graph.config
	r.limits = limits{
		name:        cmp.Or(settings.Name, r.graph.Name()),
		stepLimit:   cmp.Or(settings.StepLimit, c.StepLimit, inherited.stepLimit),
		concurrency: cmp.Or(settings.Concurrency, c.Concurrency),
		budget:      settings.Budget.or(c.Budget),
		prices:      overlay(inherited.prices, c.Prices),
		pauseBefore: unlessNil(settings.PauseBefore, c.PauseBefore),
		pauseAfter:  unlessNil(settings.PauseAfter, c.PauseAfter),
		labels:      overlay(overlay(inherited.labels, c.Labels), settings.Labels),
	}
	r.events.setLabels(r.labels)

	saved := r.session.thread.Saved()
	switch {
	case saved && r.graph.program.Unstorable != nil:
		return fmt.Errorf("graph %q: %w", r.name, r.graph.program.Unstorable)
	case !saved && (c.NeedsCheckpointer || r.hasBreakpoints()):
		return fmt.Errorf("graph %q can pause, and a pause must be saved: %w", r.name, ErrNoCheckpointer)
	case r.budget.Cost > 0:
		return checkPriced(r.graph.unpriced, r.prices)
	}
	return nil
}

func (l *limits) hasBreakpoints() bool { return len(l.pauseBefore)+len(l.pauseAfter) > 0 }
