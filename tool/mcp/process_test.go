package mcp

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestEnvironment(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "sk-ours")
	t.Setenv("LANG", "C")
	t.Setenv("TZ", "UTC")
	s := program("well")
	s.Env["SHOP_KEY"], s.Env["TZ"], s.Dir = "theirs", "Asia/Tokyo", t.TempDir()
	env := mustRun(t, connect(t, s), "env", "")
	for text, want := range map[string]bool{
		"sk-ours": false, "TZ=UTC": false,
		"LANG=C": true, "SHOP_KEY=theirs": true, "TZ=Asia/Tokyo": true, filepath.Base(filepath.Dir(s.Dir)): true,
	} {
		if strings.Contains(env, text) != want {
			t.Errorf("presence of %q is not %v in:\n%s", text, want, env)
		}
	}
}

func TestCredentialsStayOutOfResults(t *testing.T) {
	s := program("well")
	s.Env["SHOP_TOKEN"] = "hidden-0123456789"
	s.Env["DATABASE_URL"] = "postgres://shop:hidden-9876543210@db/orders"
	s.Env["DB_PASSWORD"] = "postgres"
	s.Env["KEY_FILE"] = "/etc/shop/keys/current.pem"
	env := mustRun(t, connect(t, s), "env", "")
	for _, want := range []string{"SHOP_TOKEN=[redacted]", "postgres://shop:[redacted]@db/orders", "/etc/shop/keys/current.pem"} {
		if !strings.Contains(env, want) {
			t.Errorf("%q is not in:\n%s", want, env)
		}
	}
}

func TestCredentialsInArgumentsStayOutOfErrors(t *testing.T) {
	args := []string{"server.js", "--api-key", "hidden-1", "--token=hidden-2", "-e", "GH_PAT=hidden-3", "redis://:hidden-4@db", "--root", "/srv/data"}
	got := newRedactor(Server{Args: args}).inErrors.Replace(strings.Join(args, " "))
	if strings.Contains(got, "hidden") || !strings.HasPrefix(got, "server.js") || !strings.HasSuffix(got, "/srv/data") {
		t.Errorf("got %s", got)
	}
}

func TestProgramDiesMidCall(t *testing.T) {
	s, log := program("well"), make(lines, 100)
	s.Stderr = log
	c := connect(t, s)
	pid := mustRun(t, c, "pid", "")
	bystander := begin(t.Context(), c, "wait", "")
	log.await("waiting")

	_, err := run(t.Context(), c, "crash", "")
	wantError(t, err, `mcp server "shop"`, "may or may not have taken effect", "exit status 3", "out of memory")
	wantNotRun(t, err, false)
	wantError(t, <-bystander, "exit status 3")
	if mustRun(t, c, "pid", "") == pid {
		t.Error("the server was not restarted")
	}
	log.await("out of memory")
	for len(log) > 0 {
		if line := <-log; line == "waiting" || line == "out of memory" {
			t.Errorf("a call was sent again: %s", line)
		}
	}
}

func TestProgramFailsToStart(t *testing.T) {
	refuse, mute := program("refuse"), program("mute")
	refuse.Env["SHOP_KEY"] = "sk-12345678"
	mute.Timeout = 10 * time.Millisecond
	_, err := Connect(t.Context(), map[string]Server{"refuse": refuse, "flood": program("flood"), "mute": mute})
	wantError(t, err, "exit status 2", "the key [redacted] has expired", "limit of 16 MiB", `"mute": no answer within`)
}

func TestProgramsOfEveryAge(t *testing.T) {
	mustRun(t, connect(t, program("old, exits")), "pay", "")
	mustRun(t, connect(t, program("old, hangs")), "pay", "")
	mustRun(t, connect(t, program("new")), "echo", "")
}

func TestProgramLogsOnItsOutput(t *testing.T) {
	s, log := program("chatty"), make(lines, 100)
	s.Stderr = log
	if got := mustRun(t, connect(t, s), "pay", ""); got != "paid" {
		t.Errorf("got %q", got)
	}
	log.await(`{"level":30,"id":1}`)
}

func TestCallThatAProgramNeverSawIsSentAgain(t *testing.T) {
	c := connect(t, program("closes its input"))
	mustRun(t, c, "pay", "")
	mustRun(t, c, "pay", "")
}

func TestProgramStopsReading(t *testing.T) {
	s, log := program("deaf"), make(lines, 100)
	s.Stderr = log
	c := connect(t, s)
	ctx, cancel := context.WithCancel(t.Context())
	done := begin(ctx, c, "echo", `{"s":"`+strings.Repeat("x", 1<<20)+`"}`)
	log.await("stalled")
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}

func TestTailKeepsWholeLines(t *testing.T) {
	var log tail
	for _, s := range []string{"first\n", strings.Repeat("x", 3000) + "sk-123", "45678", "9\nlast", " words\n"} {
		_, _ = log.Write([]byte(s))
	}
	if got := string(log.lines); got != "last words\n" {
		t.Errorf("got %q", got)
	}
}

func TestBusyServerIsNotRestarted(t *testing.T) {
	c := connect(t, program("busy"))
	pid := mustRun(t, c, "pid", "")
	_, err := run(t.Context(), c, "later", "")
	wantError(t, err, "retries")
	if now := mustRun(t, c, "pid", ""); now != pid {
		t.Errorf("process %s was replaced by %s", pid, now)
	}
}
