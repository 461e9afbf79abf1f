// Package servicetest gives tests a real PostgreSQL and a real Temporal.
//
// They come from scripts/services. Without it a test is skipped, or fails if
// DEEPGRAPH_TEST_REQUIRE_SERVICES is set.
//
// [Database] and [Temporal] use the servers that all packages share. A test
// that stops a server takes its own, from [StartPostgres] or [StartTemporal].
package servicetest

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// variable returns an environment variable that scripts/services sets. If it is
// missing, the test is skipped or fails.
func variable(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		const how = "this test needs PostgreSQL, Temporal or PgBouncer; run it with: scripts/services go test ./..."
		if os.Getenv("DEEPGRAPH_TEST_REQUIRE_SERVICES") != "" {
			t.Fatal(how)
		}
		t.Skip(how)
	}
	return value
}

// Database returns the URL of an empty database, which is dropped after t. The
// URL has a query, so more parameters can be appended after an "&".
func Database(t testing.TB) string {
	t.Helper()
	server := variable(t, "DEEPGRAPH_TEST_POSTGRES")
	u, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	name := "test_" + strings.ToLower(rand.Text())
	Exec(t, server, "CREATE DATABASE "+name)
	t.Cleanup(func() { Exec(t, server, "DROP DATABASE "+name+" WITH (FORCE)") })
	u.Path = "/" + name
	return u.String()
}

// Exec runs SQL on a connection of its own.
func Exec(t testing.TB, url, sql string, args ...any) {
	t.Helper()
	ctx := context.Background() // The test's context has ended by the time that a cleanup runs.
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err := conn.Exec(ctx, sql, args...); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}

// Temporal returns the shared server's host:port. Other tests use its default
// namespace too, so choose task queues and workflow ids that they will not.
func Temporal(t testing.TB) string {
	t.Helper()
	return variable(t, "DEEPGRAPH_TEST_TEMPORAL")
}

// A Server belongs to one test, and is removed after it.
type Server struct {
	// Addr is the URL of an empty PostgreSQL database, or Temporal's
	// host:port. It stays the same over restarts.
	Addr string

	t        testing.TB
	commands io.Writer
	replies  *bufio.Scanner
}

// StartPostgres starts a PostgreSQL for t alone.
func StartPostgres(t testing.TB) *Server {
	t.Helper()
	return start(t, "postgres")
}

// StartTemporal starts a Temporal for t alone.
func StartTemporal(t testing.TB) *Server {
	t.Helper()
	return start(t, "temporal")
}

func start(t testing.TB, service string) *Server {
	t.Helper()
	cmd := exec.Command(variable(t, "DEEPGRAPH_TEST_SERVICES"), "--control", service)
	cmd.Stderr = os.Stderr
	// The script cleans up when its input ends, so also if this process dies.
	commands, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = commands.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("%s: %v", cmd, err)
		}
	})
	s := &Server{t: t, commands: commands, replies: bufio.NewScanner(replies)}
	s.Addr = s.reply()
	return s
}

// Stop ends the server as a crash would, and returns once it is gone.
func (s *Server) Stop() {
	s.t.Helper()
	fmt.Fprintln(s.commands, "stop")
	s.reply()
}

// Start brings a stopped server back with its data, and returns once it is ready.
func (s *Server) Start() {
	s.t.Helper()
	fmt.Fprintln(s.commands, "start")
	s.reply()
}

// Restart is Stop and then Start.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.Start()
}

// reply waits for the line that the script prints when it has started, or has
// carried out a command.
func (s *Server) reply() string {
	s.t.Helper()
	if !s.replies.Scan() {
		s.t.Fatal("scripts/services ended early; its message is on standard error")
	}
	return s.replies.Text()
}
