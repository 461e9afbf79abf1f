package servicetest

import (
	"crypto/rand"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.temporal.io/sdk/client"
)

func TestWithoutServices(t *testing.T) {
	if os.Getenv("SERVICETEST_CHILD") != "" {
		Database(t)
		return
	}
	for require, want := range map[string]string{"": "--- SKIP", "1": "--- FAIL"} {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "SERVICETEST_CHILD=1", "DEEPGRAPH_TEST_POSTGRES=", "DEEPGRAPH_TEST_REQUIRE_SERVICES="+require)
		out, _ := child.CombinedOutput() // it is meant to fail once
		if !strings.Contains(string(out), want) || !strings.Contains(string(out), "scripts/services go test") {
			t.Errorf("want %s and how to run it, got:\n%s", want, out)
		}
	}
}

func TestScriptCleansUp(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := exec.Command(variable(t, "DEEPGRAPH_TEST_SERVICES"), "sh", "-c", `echo $DEEPGRAPH_TEST_POSTGRES $DEEPGRAPH_TEST_TEMPORAL; exit 7`)
	script.Env = append(os.Environ(), "TMPDIR="+dir)
	out, err := script.Output()
	addresses := strings.Fields(string(out))
	if script.ProcessState.ExitCode() != 7 || len(addresses) != 2 {
		t.Fatalf("got %q and %v, want two addresses and status 7", out, err)
	}
	u, err := url.Parse(addresses[0])
	if err != nil {
		t.Fatal(err)
	}
	for _, address := range []string{u.Host, addresses[1]} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatalf("a service is still running: %v", err)
		}
		_ = listener.Close()
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("%v is left (%v)", left, err)
	}
}

func TestTemporalKeepsWorkflowsOverARestart(t *testing.T) {
	t.Parallel()
	server := StartTemporal(t)
	dial := func() client.Client {
		c, err := client.DialContext(t.Context(), client.Options{HostPort: server.Addr})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(c.Close)
		return c
	}
	id := rand.Text()
	if _, err := dial().ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: id, TaskQueue: "none"}, "idle"); err != nil {
		t.Fatal(err)
	}
	server.Restart()
	if err := dial().SignalWorkflow(t.Context(), id, "", "hello", nil); err != nil {
		t.Fatal(err)
	}
}
