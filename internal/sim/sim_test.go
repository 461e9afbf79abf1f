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

// A simulation is a kind of history.
type simulation struct {
	test       string
	play       func(*testing.T, *ledger)
	mustHappen []string
}

var (
	oneThread = simulation{"TestSimulation", playOneThread, mustHappen}
	crowded   = simulation{"TestCrowd", playCrowd, mustHappenInACrowd}
)

func playOneThread(t *testing.T, l *ledger) {
	inBubble(t, l, func() { newDriver(l.seed, l).drive() })
}

func playCrowd(t *testing.T, l *ledger) { newCrowd(l.seed, l).play(t) }

func TestSimulation(t *testing.T) { oneThread.run(t) }

func TestCrowd(t *testing.T) { crowded.run(t) }

func (sim simulation) run(t *testing.T) {
	if *onlySeed != 0 {
		l := sim.simulate(t, *onlySeed)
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
					s.add(sim.simulate(t, *firstSeed+n-1))
				}
			})
		}
	})
	t.Log(s.table())
	for _, failure := range s.failures() {
		t.Error(failure)
	}
	if missing := s.missing(sim.mustHappen); *histories >= defaultHistories && len(missing) > 0 {
		t.Errorf("no history has any of %q", missing)
	}
}

func TestASeedGivesOneHistory(t *testing.T) {
	for n := range *histories / 10 {
		seed := *firstSeed + n
		first := oneThread.simulate(t, seed).report()
		second := oneThread.simulate(t, seed).report()
		if first != second {
			t.Errorf("seed %d gave two histories:\n%s\n\n%s", seed, first, second)
		}
	}
}

// simulate runs one history, and returns its ledger.
func (sim simulation) simulate(t *testing.T, seed uint64) *ledger {
	l := newLedger(sim.test, seed)
	defer l.nameSeed()
	// This timer is on the real clock, which goes on when the fake one is stuck.
	watchdog := time.AfterFunc(time.Minute, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("a history spins or hangs:\n%s\n%s", l.report(), l.reproduce()))
	})
	defer watchdog.Stop()
	sim.play(t, l)
	return l
}

// inBubble calls fn on a fake clock, which starts afresh.
func inBubble(t *testing.T, l *ledger, fn func()) {
	synctest.Test(t, func(*testing.T) {
		defer l.nameSeed()
		fn()
	})
}

// nameSeed adds the history to a panic, which is how synctest reports a deadlock or
// a goroutine left behind. It must be deferred.
func (l *ledger) nameSeed() {
	if v := recover(); v != nil {
		panic(fmt.Sprintf("%v\n%s\n%s", v, l.report(), l.reproduce()))
	}
}

func (l *ledger) reproduce() string {
	return fmt.Sprintf("To reproduce: go test ./internal/sim -run %s -v -seed %d", l.test, l.seed)
}
