// Bench measures deepgraph beside eino, DBOS and bare bbolt, on the same work
// in one run. docs/performance.md gives the method and the current figures.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"text/tabwriter"
)

var ctx = context.Background()

// A figure is one result, with the measurements behind it.
type figure struct {
	value  float64
	detail string
}

// A target is the figure to reach.
type target struct {
	key    string
	bound  float64
	atMost bool
}

// An experiment gives one figure for each of its targets, or none if it needs
// PostgreSQL and has no server.
type experiment struct {
	run     func() []figure
	targets []target
}

var experiments = []experiment{
	{stepSpeedup, []target{{"step_speedup", 10, false}}},
	{fanoutSpeedup, []target{{"fanout_speedup", 8, false}}},
	{turnSpeedup, []target{{"turn_speedup", 5, false}}},
	{delegateSpeedup, []target{{"delegate_speedup", 4, false}}},
	{parkedMemory, []target{{"parked_memory_ratio", 0.25, true}}},
	{durableTurnCommits, []target{{"durable_turn_commits", 2.8, true}}},
	{durableScaling, []target{{"durable_scaling", 10, false}}},
	{durableGrowth, []target{{"bytes_per_turn", 5000, true}, {"time_growth", 1.2, true}, {"bytes_growth", 1.2, true}}},
	{reopenGrowth, []target{{"reopen_growth", 2, true}}},
	{pendingListGrowth, []target{{"pending_list_growth", 2, true}}},
	{sleepers, []target{{"sleeper_goroutines", 0, true}, {"sleeper_megabytes", 20, true}, {"idle_growth", 2, true}}},
	{timerRate, []target{{"timer_rate", 0.5, false}}},
	{versusDBOSOnFiles, []target{{"file_short_1", 0.8, false}, {"file_long_1", 0.9, false}, {"file_short_64", 6, false}, {"file_long_64", 6, false}}},
	{versusDBOSOnPostgres, []target{{"pg_short_1", 1.1, false}, {"pg_long_1", 1.4, false}, {"pg_short_64", 2, false}, {"pg_long_64", 3, false}}},
	{queuedCommits, []target{{"queued_commits", 5, true}}},
}

func main() {
	asJSON := flag.Bool("json", false, "print one JSON object instead of a table")
	only := flag.String("only", "", "run only the keys that match this `regexp`")
	flag.Parse()
	if library := os.Getenv(parkEnv); library != "" {
		fmt.Println(park(library))
		return
	}
	selected, err := regexp.Compile(*only)
	if err != nil || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	values := map[string]float64{}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if !*asJSON {
		fmt.Fprintln(table, "key\tvalue\ttarget\tmedians")
	}
	for _, e := range experiments {
		if !slices.ContainsFunc(e.targets, func(t target) bool { return selected.MatchString(t.key) }) {
			continue
		}
		fmt.Fprintln(os.Stderr, "measuring", e.targets[0].key)
		figures := e.run()
		if figures == nil {
			for _, t := range e.targets {
				fmt.Fprintln(os.Stderr, t.key, "is skipped: it needs PostgreSQL, so run this under ../scripts/services")
			}
		}
		for i, f := range figures {
			t := e.targets[i]
			values[t.key] = f.value
			if !*asJSON {
				fmt.Fprintf(table, "%s\t%.4g\t%s\t%s\n", t.key, f.value, t.verdict(f.value), f.detail)
			}
		}
	}
	if *asJSON {
		check(json.NewEncoder(os.Stdout).Encode(values))
	}
	check(table.Flush())
}

func (t target) verdict(value float64) string {
	s := fmt.Sprint(">= ", t.bound)
	met := value >= t.bound
	if t.atMost {
		s = fmt.Sprint("<= ", t.bound)
		met = value <= t.bound
	}
	if !met {
		s += " MISSED"
	}
	return s
}

// A wrong result makes its timing meaningless, so any failure ends the program.

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func expect[T comparable](what string, got, want T) {
	if got != want {
		panic(fmt.Sprintf("%s is %v, want %v", what, got, want))
	}
}
