package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cloudwego/eino/compose"
)

// speedup compares ours with the fastest of eino's ways to do the same work,
// and reports the times for one of its units, such as a step or a turn.
func speedup(units float64, unit string, ours func(), einos ...func()) []figure {
	samplers := []func() float64{repeated(ours)}
	for _, run := range einos {
		samplers = append(samplers, repeated(run))
	}
	times := interleave(15, samplers...)
	our := times[0]
	their := slices.Min(times[1:])
	return []figure{{their / our, fmt.Sprintf("%s a %s; eino %s", duration(our/units), unit, duration(their/units))}}
}

func stepSpeedup() []figure { return speedup(loopSteps, "step", ourLoop(), einoLoop()) }

func fanoutSpeedup() []figure {
	return speedup(1, "run", ourFanout(), einoFanout(compose.AnyPredecessor), einoFanout(compose.AllPredecessor))
}

func turnSpeedup() []figure { return speedup(agentTurns, "turn", ourTurns(), einoTurns()) }

func delegateSpeedup() []figure { return speedup(1, "run", ourDelegation(), einoDelegation()) }

// parkEnv makes the program measure one library's blocked runs and exit. Each
// sample needs a new process, or it would reuse the stacks of the one before.
const parkEnv = "DEEPGRAPH_BENCH_PARK"

func parkedMemory() []figure {
	sampler := func(library string) func() float64 {
		return func() float64 {
			cmd := exec.Command(must(os.Executable()))
			cmd.Env = append(os.Environ(), parkEnv+"="+library)
			cmd.Stderr = os.Stderr
			output := string(must(cmd.Output()))
			return must(strconv.ParseFloat(strings.TrimSpace(output), 64))
		}
	}
	bytes := interleave(5, sampler("deepgraph"), sampler("eino"))
	return []figure{{bytes[0] / bytes[1], fmt.Sprintf("%.1f KB a run; eino %.1f KB", bytes[0]/1000, bytes[1]/1000)}}
}

// park returns the bytes of heap and stack that a run blocked in its model holds.
func park(library string) float64 {
	const runs = 1000
	var parked, finished sync.WaitGroup
	release := make(chan struct{})
	blocked := map[string]func(wait func()) func() string{"deepgraph": ourBlocked, "eino": einoBlocked}[library]
	run := blocked(func() {
		parked.Done()
		<-release
	})
	inUse := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc + m.StackInuse)
	}
	before := inUse()
	parked.Add(runs)
	for range runs {
		finished.Go(func() { expect("the answer", run(), "done") })
	}
	parked.Wait()
	after := inUse()
	close(release)
	finished.Wait()
	return (after - before) / runs
}
