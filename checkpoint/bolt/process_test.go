package bolt

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// childFile is set in a process that runs one test, as the child of that test.
var childFile = os.Getenv("BOLT_TEST_CHILD_FILE")

func child(t *testing.T, path string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "BOLT_TEST_CHILD_FILE="+path)
	return cmd
}

// start runs the child, and returns its output and a way to kill it.
func start(t *testing.T, path string) (out *bufio.Reader, kill func()) {
	cmd := child(t, path)
	_, err := cmd.StdinPipe() // which it can wait on, for as long as we live
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it was killed
	return bufio.NewReader(stdout), func() { check(t, cmd.Process.Kill()) }
}

func TestLocked(t *testing.T) {
	if childFile != "" {
		hold(t, open(t, childFile), "t")
		fmt.Println("open")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	t.Parallel()
	path := tempPath(t)
	out, kill := start(t, path)
	_, err := fmt.Fscanf(out, "open\n")
	check(t, err)

	_, err = Open(path)
	wantErr(t, err, ErrLocked)
	_, err = OpenReadOnly(path)
	wantErr(t, err, ErrLocked)
	wantErr(t, Compact(path), ErrLocked)

	// The lock and the claim die with their process.
	kill()
	_, _ = io.Copy(io.Discard, out)
	hold(t, open(t, path), "t")
}

func TestKilledWhileWriting(t *testing.T) {
	const threads = 4
	if childFile != "" {
		db := open(t, childFile)
		var wg sync.WaitGroup
		for i := range threads {
			c := hold(t, db, fmt.Sprint(i))
			head, _ := db.Thread(ctx, fmt.Sprint(i)) // missing at first
			wg.Go(func() {
				for seq := head.Seq + 1; c.Write(ctx, appending(seq, 2, 700)) == nil; seq += 2 {
					fmt.Println(i, seq+1)
				}
			})
		}
		wg.Wait()
		return
	}
	t.Parallel()
	path := tempPath(t)
	var acked [threads]int
	for round := range 5 {
		out, kill := start(t, path)
		for lines := 0; ; lines++ {
			var i, seq int
			if _, err := fmt.Fscanln(out, &i, &seq); err != nil {
				if lines <= round*17 {
					t.Fatalf("the child stopped by itself: %v", err)
				}
				break
			}
			acked[i] = seq
			if lines == round*17 {
				kill()
			}
		}
		db := open(t, path)
		check(t, db.checkPages())
		for i, want := range acked {
			head, _ := db.Thread(ctx, fmt.Sprint(i))
			if head.Seq < uint64(want) || head.Seq%2 != 0 {
				t.Fatalf("thread %d is at %d, after %d was acknowledged", i, head.Seq, want)
			}
			wantRecords(t, db, fmt.Sprint(i), int(head.Seq))
		}
		_, err := listAll(db, checkpoint.Query{})
		check(t, err)
		check(t, db.Close())
	}
}
