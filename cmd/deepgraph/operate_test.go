package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestCommandsPrintTheSameThroughAServer(t *testing.T) {
	p, _, pending := pausedRefunds(t, "1 2")
	p.run(3, "resume", "t", "--reject", pending[0].ID+"=<late> & é")
	p.run(3, "run", "--thread", "../a b/?", "3")
	shown := decode[struct {
		Checkpoint int
		Subagents  []struct{ Call string }
	}](p.run(0, "show", "t", "--json"))
	commands := map[int][][]string{
		0: {
			{"threads"}, {"threads", "--status", "done"}, {"show", "t"}, {"show", "../a b/?"}, {"history", "t"}, {"history", "t", "--limit", "1"},
			{"show", "t", "--checkpoint", fmt.Sprint(shown.Checkpoint)}, {"show", "t", "--call", shown.Subagents[0].Call},
		},
		2: {{"show", "t", "--checkpoint", "999"}, {"show", "t", "--call", "none"}, {"history", "none"}, {"resume", "t", "--approve", "zz"}},
	}
	each := func(flags ...string) map[string]string {
		outputs := map[string]string{}
		for status, lines := range commands {
			for _, args := range lines {
				for _, format := range []string{"--json=false", "--json"} {
					o := p.run(status, append(append([]string{format}, args...), flags...)...)
					outputs[fmt.Sprint(args, format)] = o.stdout + o.stderr
				}
			}
		}
		return outputs
	}
	direct := each()
	s := p.serve()
	for command, got := range each("--server", s.url) {
		got = strings.NewReplacer(" --server "+s.url, "", s.url, "deepgraph.db").Replace(got)
		equal(t, command, got, direct[command])
	}
}

func TestResumeAndBackupThroughAServer(t *testing.T) {
	p, shop, pending := pausedRefunds(t, "1 2")
	p.setenv("DEEPGRAPH_TOKEN", "s3cret")
	s := p.serve()
	p.run(1, "backup", "--to", "early.db").logs("--server")
	p.run(0, "backup", "--server", s.url, "--to", "before.db").prints("Backed up", "before.db")
	p.run(2, "backup", "--server", s.url, "--to", "before.db").logs("never replaced")

	p.run(3, "resume", "t", "--server", s.url).logs("2 approvals waiting", "resume t --server "+s.url+" --approve "+pending[0].ID)
	r := p.result(3, "resume", "t", "--server", s.url, "--approve", pending[0].ID[:8])
	equal(t, "still waiting", r.Approvals, pending[1:])
	p.run(2, "resume", "t", "--server", s.url, "--approve", pending[0].ID)
	p.run(0, "resume", "t", "--server", s.url, "--edit", pending[1].ID+`={"order": 20}`).prints("refunded 1", "refunded 20").logs("Done: ")
	equal(t, "refunds", shop.refunds(), []int{1, 20})

	// The copy knows nothing of what ran after it, and asks again.
	equal(t, "approvals in the copy", p.result(3, "resume", "t", "--db", "before.db").Approvals, pending)
	p.run(0, "backup", "--db", "before.db", "--to", "again.db", "--json").prints(`"file":"again.db"`)
	equal(t, "the copy's copy", p.contents("again.db"), p.contents("before.db"))

	p.setenv("DEEPGRAPH_TOKEN", "wrong")
	p.run(2, "backup", "--server", s.url, "--to", "stolen.db").logs("DEEPGRAPH_TOKEN")
	p.run(2, "threads", "--server", s.url, "--db", "before.db").logs("not both")
	p.run(2, "threads", "--server", "127.0.0.1").logs("must be a URL")
	p.run(2, "backup", "--db", "postgres://127.0.0.1/none", "--to", "x.db").logs("pg_dump")
	s.kill()
	p.run(1, "threads", "--server", s.url).logs("did not answer")
	equal(t, "files left by failures", p.exists("early.db") || p.exists("stolen.db"), false)
}

func TestBackupKeepsNoPartOfADownload(t *testing.T) {
	p, _, _ := pausedRefunds(t, "1")
	file := p.read("deepgraph.db")
	cut := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(file)))
		fmt.Fprint(w, file[:len(file)-1])
	}))
	defer cut.Close()
	p.run(1, "backup", "--server", cut.URL, "--to", "copy.db").logs("unexpected EOF")
	equal(t, "a copy", p.exists("copy.db"), false)
}

func TestRepair(t *testing.T) {
	p, shop, pending := pausedRefunds(t, "1")
	p.run(3, "run", "--thread", "harmed", "424242")
	p.run(0, "repair", "--to", "sound.db").prints("Saved 2 threads", "Nothing was lost")
	equal(t, "the contents", p.contents("sound.db"), p.contents("deepgraph.db"))

	damaged := bytes.ReplaceAll([]byte(p.read("deepgraph.db")), []byte(`{"order":424242}`), []byte(`{"order":424243}`))
	p.write("deepgraph.db", string(damaged))
	p.run(1, "backup", "--to", "copy.db").logs("deepgraph repair")
	p.run(2, "repair", "--to", "sound.db").logs("never replaced")
	p.run(2, "repair", "--db", "none.db", "--to", "new.db").logs("no database")
	p.run(1, "repair", "--to", "new.db").prints("Saved 2 threads", "harmed", "records of its log").logs("not all could be saved")
	equal(t, "the source has changed", p.read("deepgraph.db") != string(damaged), false)

	p.run(0, "show", "harmed", "--db", "new.db")
	contains(t, string(p.result(3, "resume", "harmed", "--db", "new.db").Approvals[0].Args), "424242")
	p.run(0, "resume", "t", "--db", "new.db", "--approve", pending[0].ID)
	equal(t, "refunds", shop.refunds(), []int{1})
}
