package sim

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	onlySeed  = flag.Uint64("seed", 0, "run only the history with this seed, and print its trace")
	histories = flag.Uint64("histories", defaultHistories, "how many histories to run")
	firstSeed = flag.Uint64("from", 1, "the seed of the first history")
)

const defaultHistories = 300

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // Every fault would be logged.
	debug.SetGCPercent(800)                        // The heap is small, and all of it is garbage.
	os.Exit(m.Run())
}

func TestSimulation(t *testing.T) {
	if *onlySeed != 0 {
		l := simulate(t, *onlySeed)
		t.Log(l.report())
		if l.failed() {
			t.Fail()
		}
		return
	}
	s := newSurvey()
	t.Run("workers", func(t *testing.T) {
		var started atomic.Uint64
		for worker := range runtime.GOMAXPROCS(0) {
			t.Run(strconv.Itoa(worker), func(t *testing.T) {
				t.Parallel()
				for n := started.Add(1); n <= *histories; n = started.Add(1) {
					s.add(simulate(t, *firstSeed+n-1))
				}
			})
		}
	})
	t.Log(s.table())
	for _, failure := range s.failures() {
		t.Error(failure)
	}
	if missing := s.missing(); *histories >= defaultHistories && len(missing) > 0 {
		t.Errorf("no history has any of %q", missing)
	}
}

func TestASeedGivesOneHistory(t *testing.T) {
	for n := range *histories / 10 {
		seed := *firstSeed + n
		first := simulate(t, seed).report()
		second := simulate(t, seed).report()
		if first != second {
			t.Errorf("seed %d gave two histories:\n%s\n\n%s", seed, first, second)
		}
	}
}

// simulate runs one history, and returns its ledger.
func simulate(t *testing.T, seed uint64) *ledger {
	l := newLedger(seed)
	// A panic is how synctest reports a deadlock, or a goroutine left behind.
	nameSeed := func() {
		if v := recover(); v != nil {
			panic(fmt.Sprintf("%v\n%s\n%s", v, l.report(), reproduce(seed)))
		}
	}
	defer nameSeed()
	// This timer is on the real clock, which goes on when the fake one is stuck.
	watchdog := time.AfterFunc(time.Minute, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("a history spins or hangs:\n%s\n%s", l.report(), reproduce(seed)))
	})
	defer watchdog.Stop()
	synctest.Test(t, func(*testing.T) {
		defer nameSeed()
		newDriver(seed, l).drive()
	})
	return l
}

func reproduce(seed uint64) string {
	return fmt.Sprintf("To reproduce: go test ./internal/sim -run TestSimulation -v -seed %d", seed)
}
