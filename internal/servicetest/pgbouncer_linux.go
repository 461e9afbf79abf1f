package servicetest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// StartPgBouncer starts one for t alone, in front of the shared PostgreSQL, with some
// lines of settings. It returns a function that turns the URL of a [Database] into one
// that goes through it.
func StartPgBouncer(t testing.TB, settings string) (through func(database string) string) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, err := url.Parse(variable(t, "DEEPGRAPH_TEST_POSTGRES"))
	check(err)
	program := variable(t, "DEEPGRAPH_TEST_PGBOUNCER")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	addr := listener.Addr().String()
	check(listener.Close())

	_, port, _ := net.SplitHostPort(addr)
	password, _ := server.User.Password()
	config := filepath.Join(t.TempDir(), "pgbouncer.ini")
	check(os.WriteFile(config, fmt.Appendf(nil,
		"[databases]\n* = host=%s port=%s user=%s password=%s\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\nunix_socket_dir =\nauth_type = any\n%s\n",
		server.Hostname(), server.Port(), server.User.Username(), password, port, settings), 0o600))

	cmd := exec.CommandContext(t.Context(), program, config)
	cmd.SysProcAttr = unprivileged()
	log, err := cmd.StderrPipe()
	check(err)
	check(cmd.Start())
	drained := make(chan struct{})
	t.Cleanup(func() {
		<-drained
		_ = cmd.Wait() // It was killed.
	})
	up, start := awaitLine(log, "process up")
	go func() {
		defer close(drained)
		_, _ = io.Copy(io.Discard, log)
	}()
	if !up {
		t.Fatalf("PgBouncer did not start:\n%s", start)
	}
	return func(database string) string { return strings.Replace(database, server.Host, addr, 1) }
}

// unprivileged gives a process another id in a namespace of its own if this one is root,
// as which PgBouncer refuses to run. Either way the process ends with the test binary.
func unprivileged() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() == 0 {
		nobody := []syscall.SysProcIDMap{{ContainerID: 65534, HostID: 0, Size: 1}}
		attr.Cloneflags = syscall.CLONE_NEWUSER
		attr.UidMappings = nobody
		attr.GidMappings = nobody
	}
	return attr
}

// awaitLine reads until a line has the given text, and returns the lines before it.
func awaitLine(r io.Reader, text string) (found bool, before string) {
	for lines := bufio.NewScanner(r); lines.Scan(); before += lines.Text() + "\n" {
		if strings.Contains(lines.Text(), text) {
			return true, before
		}
	}
	return false, before
}
