package shell_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/internal/sandboxtest"
)

// These tests aim only at processes that they start.

// bystander returns the id of a process that must outlive the test's commands. Like a command it
// has no capabilities, or else the kernel would protect it by itself when the test runs as root.
func bystander(t *testing.T) string {
	t.Helper()
	words := []string{"cat"}
	if os.Geteuid() == 0 {
		words = []string{"setpriv", "--bounding-set=-all", "--inh-caps=-all", "cat"}
	}
	other := exec.Command(words[0], words[1:]...) //nolint:noctx // it ends with its input
	input, err := other.StdinPipe()
	must(t, err)
	output, err := other.StdoutPipe()
	must(t, err)
	must(t, other.Start())
	t.Cleanup(func() {
		must(t, input.Close())
		must(t, other.Wait())
	})
	// Its echo shows that it has become cat.
	_, err = input.Write([]byte{0})
	must(t, err)
	_, err = output.Read(make([]byte, 1))
	must(t, err)
	return strconv.Itoa(other.Process.Pid)
}

// scheduleDirectly makes each call that sets how a process is scheduled, and prints those that work.
func scheduleDirectly(id string) {
	pid, _ := strconv.Atoi(id)
	var cpus unix.CPUSet
	_ = unix.SchedGetaffinity(0, &cpus)
	var priority int32
	const ioProcess, ioIdle = 1, 3 << 13
	_, _, ioErr := unix.Syscall(unix.SYS_IOPRIO_SET, ioProcess, uintptr(pid), ioIdle)
	_, _, paramErr := unix.Syscall(unix.SYS_SCHED_SETPARAM, uintptr(pid), uintptr(unsafe.Pointer(&priority)), 0)
	_, _, policyErr := unix.Syscall(unix.SYS_SCHED_SETSCHEDULER, uintptr(pid), unix.SCHED_BATCH, uintptr(unsafe.Pointer(&priority)))
	attrErr := unix.SchedSetAttr(pid, &unix.SchedAttr{Policy: unix.SCHED_BATCH, Nice: 19}, 0)
	niceErr := unix.Setpriority(unix.PRIO_PROCESS, pid, 19)
	affinityErr := unix.SchedSetaffinity(pid, &cpus)
	fmt.Println("ioprio", ioErr == 0, "param", paramErr == 0, "policy", policyErr == 0, "attr", attrErr == nil, "nice", niceErr == nil, "affinity", affinityErr == nil)

	// Besides a process, these two can name a group or a user. This kind names nothing, so that
	// no process is reached: the kernel would call it invalid, and only the filter forbids it.
	const noKind = 99
	_, _, ioErr = unix.Syscall(unix.SYS_IOPRIO_SET, noKind, 0, ioIdle)
	niceErr = unix.Setpriority(noKind, 0, 19)
	fmt.Printf("other kinds: %v, %v\n", ioErr, niceErr)
}

func TestACommandSetsOnlyItsOwnLimits(t *testing.T) {
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		b := openBox(t, shell.Confined{By: by}, tree(t, "a"))
		b.can("ulimit -n 64", "prlimit --nofile=64 true")
		b.cannot("prlimit --nofile=64 --pid " + bystander(t))
	})
}

func TestACommandSetsItsOwnPriorities(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		b := openBox(t, shell.Confined{By: by, Read: []string{self}}, tree(t))
		b.can(`test "$(nice -n 40 nice)" = 19`, `test "$(ionice -c idle ionice)" = idle`, "chrt --batch 0 true", "taskset ffffffffffffffff true")
		output, _ := b.run(self + " schedule 0")
		contains(t, output, "ioprio true param true policy true attr true nice true affinity true\n")
	})
}

// Under bubblewrap no other process has an id.
func TestUnderLandlockACommandSetsNoOtherPriorities(t *testing.T) {
	sandboxtest.Need(t, shell.Landlock)
	self, err := os.Executable()
	must(t, err)
	b := openBox(t, shell.Confined{By: shell.Landlock, Read: []string{self}}, tree(t))
	output, _ := b.run(self + " schedule " + bystander(t))
	equal(t, "the calls", output, "ioprio false param false policy false attr false nice false affinity false\n"+
		"other kinds: operation not permitted, operation not permitted\n")
}

func TestUnderLandlockACommandSignalsOnlyItsOwnProcesses(t *testing.T) {
	sandboxtest.Need(t, shell.Landlock)
	b := openBox(t, shell.Confined{By: shell.Landlock}, tree(t))
	b.can("sleep 100 & kill -s KILL $!; wait $!; test $? = 137", "timeout --foreground 0.01 sleep 100; test $? = 124")
	b.cannot("kill -s TERM " + bystander(t))
}
