package shell_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell"
	"github.com/deepgraph-go/deepgraph/deepagent/shell/shelltest"
	"github.com/deepgraph-go/deepgraph/internal/sandboxtest"
)

func TestSuite(t *testing.T) {
	eachSandbox(t, func(t *testing.T, _ string, s shell.Sandbox) {
		shelltest.Run(t, func(t *testing.T) (shell.Sandbox, files.Backend) { return s, files.Disk(tree(t)) })
	})
}

func TestACommandReachesOnlyTheWorkspace(t *testing.T) {
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		home := tree(t, ".ssh/key", "project/agent.yaml", "project/threads.db", "project/work/notes", "project/work/out -> ../../.ssh/key")
		t.Setenv("HOME", home)
		b := openBox(t, shell.Confined{By: by}, home+"/project/work")
		before := listing(t, home)

		b.can("cat notes", "touch new && rm new", `echo x >"$TMPDIR/t" && echo x >~/t && mktemp`, "echo x >/dev/null", "echo x >/dev/stderr")
		b.cannot("cat "+home+"/.ssh/key", "cat ~/.ssh/key", "ls "+home+"/.ssh", "cat ../agent.yaml", "cat ../threads.db", "cat out", "rm ../threads.db")
		b.run("touch ../new " + home + "/new; echo x >../agent.yaml")
		equal(t, "the home directory", listing(t, home), before)
	})
}

func TestGitWorks(t *testing.T) {
	if _, err := os.Stat("/usr/bin/git"); err != nil {
		t.Skip("this test needs the system's git")
	}
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		openBox(t, shell.Confined{By: by}, tree(t, "a")).can("git init -q && git add a && git status")
	})
}

func TestTheTemporaryDirectoryLastsForOneCommand(t *testing.T) {
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		dir, temp := tree(t), tree(t)
		t.Setenv("TMPDIR", temp)
		b := openBox(t, shell.Confined{By: by}, dir)
		b.can(`cd "$TMPDIR" && mkdir locked && touch t locked/t && chmod 500 locked`)
		b.cannot(`cat "$TMPDIR/t"`)
		equal(t, "what is left", listing(t, temp), "")
	})
}

func TestKeysAreNotInherited(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "made-up-key")
	eachSandbox(t, func(t *testing.T, _ string, s shell.Sandbox) {
		c := ungated(tree(t), s, calls(execute("env")))
		c.Middleware[0] = shell.New(shell.Config{Sandbox: s, Env: map[string]string{"CI": "it's on", "LANG": "C"}})
		env := results(invoke(t, c))[0]
		contains(t, env, "CI=it's on\n", "LANG=C\n", "PATH=")
		if strings.Contains(env, "made-up-key") {
			t.Errorf("the key is in:\n%s", env)
		}
	})
}

func TestACommandInheritsNoOpenFile(t *testing.T) {
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		b := openBox(t, shell.Confined{By: by}, tree(t))
		output, _ := b.run(`for n in $(seq 3 80); do if test -e /proc/$$/fd/$n; then echo $n; fi; done; test -e /proc/$$/fd/1 && echo looked`)
		equal(t, "open descriptors", output, "looked\n")
	})
}

func TestReadAndHide(t *testing.T) {
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		app := tree(t, "tools/bin/lint", "tools/data/threads.db", "tools/data/other", "tools/private/key", "alias -> tools", "work/")
		s := shell.Confined{By: by, Read: []string{app + "/alias"}, Hide: []string{app + "/tools/data/threads.db", app + "/alias/private", app + "/missing"}}
		b := openBox(t, s, app+"/work")
		b.can("cat ../tools/bin/lint", "cat ../alias/bin/lint", "cat ../tools/data/other")
		b.cannot("cat ../tools/data/threads.db", "cat ../alias/data/threads.db", "cat ../tools/private/key", "ls ../tools/private", "touch ../tools/bin/new")
	})
}

func TestAPathToReadCannotBeRedirected(t *testing.T) {
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		root := tree(t, "work/vendor/", "home/key")
		b := openBox(t, shell.Confined{By: by, Read: []string{root + "/work/vendor"}}, root+"/work")
		b.can("rmdir vendor && ln -s ../home vendor")
		b.cannot("cat vendor/key")
	})
}

func TestTheNetwork(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		dir := tree(t)
		t.Chdir(dir) // A socket's path must be short.
		server, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer server.Close() //nolint:errcheck // it accepted nothing
		socket, err := net.Listen("unix", "socket")
		must(t, err)
		defer socket.Close() //nolint:errcheck // it accepted nothing
		packets, err := net.ListenPacket("udp", "127.0.0.1:0")
		must(t, err)
		defer packets.Close() //nolint:errcheck // it was only read

		for network, want := range map[bool]string{false: "refused", true: "connected"} {
			b := openBox(t, shell.Confined{By: by, Network: network, Read: []string{self}}, dir)
			output, _ := b.run(fmt.Sprint(self, " dial tcp ", server.Addr()))
			equal(t, "the server's port", output, want)
			output, _ = b.run(self + " dial unix socket")
			equal(t, "a Unix socket", output, "refused")
			output, _ = b.run(self + " serve")
			equal(t, "it reaches its own port", output == "connected", network || by == shell.Bubblewrap)

			b.run(fmt.Sprint(self, " dial udp ", packets.LocalAddr()))
			_, err = packets.WriteTo([]byte("from the test"), packets.LocalAddr())
			must(t, err)
			first := make([]byte, 100)
			n, _, err := packets.ReadFrom(first)
			must(t, err)
			equal(t, "a datagram arrived", string(first[:n]) == "from the command", network)
			if network {
				_, _, err = packets.ReadFrom(first)
				must(t, err)
			}
		}
	})
}

// These are the cases of rules. Those with exceptions need bubblewrap.
var ruleCases = map[string]struct {
	entries, rules, can, cannot []string
	exceptions                  bool
	caveat                      string
}{
	"read-only": {
		entries: []string{"a", "d/b"},
		rules:   []string{"deny write /**"},
		can:     []string{"cat a d/b", `touch "$TMPDIR/t"`},
		cannot:  []string{"echo x >a", "touch new", "rm d/b", "mv d e", "truncate -s 0 a", `ln a "$TMPDIR/l"`},
	},
	"approval counts as denial": {
		entries: []string{"a"},
		rules:   []string{"interrupt write /**"},
		can:     []string{"cat a"},
		cannot:  []string{"echo x >a"},
	},
	"a list of what may be written": {
		entries: []string{"a", "build/out/old", "build/b", "x.log"},
		rules:   []string{"allow write /build/out/** /*.log", "deny write /**"},
		can:     []string{"touch build/out/new", "echo x >>x.log", "cat a"},
		cannot:  []string{"echo x >a", "echo x >build/b", "touch build/new", "rm a"},
	},
	"a list of what may be read": {
		entries: []string{"a", "d/b", "d/public/c"},
		rules:   []string{"allow read,write /d/public/**", "deny read,write /**"},
		can:     []string{"cat d/public/c", "touch d/public/new"},
		cannot:  []string{"cat a", "cat d/b", "touch new", "touch d/new"},
	},
	"a denied directory": {
		entries:    []string{"a", "conf/secrets/key", "link -> conf/secrets/key"},
		rules:      []string{"deny read,write /conf/secrets/**"},
		can:        []string{"touch new conf/new", "mv a b"},
		cannot:     []string{"cat conf/secrets/key", "ls conf/secrets", "cat link", "touch conf/secrets/new", "rm -r conf/secrets", "mv conf other", "mv conf/secrets conf/s", "chmod 777 conf/secrets"},
		exceptions: true,
	},
	"a denied file": {
		entries:    []string{"a/b/key", "[x]"},
		rules:      []string{"deny read /a/b/key", `deny write /\[x\]`},
		can:        []string{"touch new a/b/new", "cat '[x]'"},
		cannot:     []string{"cat a/b/key", "cp a/b/key k", "ln a/b/key k", "mv a/b a/c", "mv a c", "echo x >'[x]'", "rm '[x]'", "ln '[x]' k"},
		exceptions: true,
	},
	"a name at any depth": {
		entries:    []string{".env", "a/b/.ENV", "a/c", "prod", "d/.env -> ../prod"},
		rules:      []string{"deny read /**/.env"},
		can:        []string{"cat a/c", "touch new a/b/new"},
		cannot:     []string{"cat .env", "cat a/b/.ENV", "cat d/.env"},
		exceptions: true,
		caveat:     "a denied file that appears",
	},
	"an exception to a denial": {
		entries:    []string{"s/key", "s/readme"},
		rules:      []string{"allow read /s/readme", "deny read /s/**"},
		can:        []string{"cat s/readme"},
		cannot:     []string{"cat s/key"},
		exceptions: true,
	},
	"a missing path": {
		entries:    []string{"conf/a", "conf/d/", "src/"},
		rules:      []string{"deny write /conf/locked/**"},
		can:        []string{"touch new src/new conf/d/new", "echo x >conf/a"},
		cannot:     []string{"mkdir conf/locked", "mv conf other"},
		exceptions: true,
		caveat:     `directly in /conf, to keep the rule "deny write /conf/locked/**": /conf/locked is missing`,
	},
	"a wildcard in one directory": {
		entries:    []string{"keys/a.pem", "keys/notes"},
		rules:      []string{"deny write /keys/*.pem"},
		can:        []string{"echo x >keys/notes", "touch new"},
		cannot:     []string{"echo x >keys/a.pem", "touch keys/b.pem"},
		exceptions: true,
		caveat:     "a new name might match",
	},
	"a link on the way": {
		entries:    []string{"real/key", "real/other", "conf -> real"},
		rules:      []string{"deny read,write /conf/key"},
		can:        []string{"cat conf/other"},
		cannot:     []string{"cat conf/key", "rm conf", "echo x >conf/key"},
		exceptions: true,
	},
	"a file where a directory is expected": {
		entries:    []string{"conf"},
		rules:      []string{"deny write /conf/key"},
		cannot:     []string{"rm conf"},
		exceptions: true,
	},
}

func TestRulesBindCommands(t *testing.T) {
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		for name, c := range ruleCases {
			t.Run(name, func(t *testing.T) {
				dir := tree(t, c.entries...)
				if c.exceptions && by == shell.Landlock {
					config := ungated(dir, shell.Confined{By: by}, calls())
					config.Permissions = rules(c.rules...)
					contains(t, refusal(t, config), `the rule "deny `, "cannot be enforced by Landlock")
					return
				}
				b := openBox(t, shell.Confined{By: by}, dir, c.rules...)
				contains(t, strings.Join(b.Terms().Caveats, "\n"), c.caveat)
				before := listing(t, dir)
				b.can("true")
				b.cannot(c.cannot...)
				equal(t, "the workspace", listing(t, dir), before)
				b.can(c.can...)
			})
		}
	})
}

func TestRulesFollowTheFilesFromCommandToCommand(t *testing.T) {
	sandboxtest.Need(t, shell.Bubblewrap)
	dir := tree(t)
	b := openBox(t, shell.Confined{By: shell.Bubblewrap, Databases: []string{dir + "/threads.db"}}, dir, "deny read /**/.env", "deny read,write /threads.db")
	b.can("mkdir app")
	must(t, os.WriteFile(dir+"/app/.env", nil, 0o644))
	must(t, os.WriteFile(dir+"/threads.db", nil, 0o644))
	b.cannot("cat app/.env", "cat threads.db", "rm threads.db")
}

func TestARuleThatCannotBeEnforcedFailsTheBuildByName(t *testing.T) {
	eachSandbox(t, func(t *testing.T, _ string, s shell.Sandbox) {
		c := ungated(tree(t), s, calls())
		c.SubAgents = []deepagent.SubAgent{{Name: "careful", Description: "d", SystemPrompt: "p", Permissions: rules("deny write /**/.env")}}
		contains(t, refusal(t, c), `agent "careful"`, `the rule "deny write /**/.env" cannot be enforced`)
	})
}

func TestRulesOnTooManyPathsAreRefused(t *testing.T) {
	var entries []string
	for i := range 1001 {
		entries = append(entries, fmt.Sprint(i, ".key"))
	}
	_, err := shell.Confined{}.Open(shell.Workspace{Backend: files.Disk(tree(t, entries...)), Rules: rules("deny read /*.key")})
	contains(t, fmt.Sprint(err), `"deny read /*.key"`, "over 1000 paths")
}

func TestRulesOnAnotherRouteDoNotConcernCommands(t *testing.T) {
	eachSandbox(t, func(t *testing.T, _ string, s shell.Sandbox) {
		dir := tree(t)
		m := calls(execute("touch new"), call("write_file", "file_path", "/notes/a", "content", "x"))
		c := ungated(dir, s, m)
		c.Backend = files.Composite(c.Backend, map[string]files.Backend{"/notes": files.State()})
		c.Permissions = rules("deny read,write /notes/private/**")
		equal(t, "results", strings.Join(results(invoke(t, c)), " "), "[Exit code 0.] Wrote /notes/a.")
		contains(t, fmt.Sprint(m.Requests()[0].Tools), `Only the file tools can reach "/notes"`)
	})
}

func TestEachRouteOnDiskHasItsOwnRules(t *testing.T) {
	eachMechanism(t, func(t *testing.T, by shell.Mechanism) {
		dir, data := tree(t), tree(t, "rows.csv")
		backend := files.Composite(files.Disk(dir), map[string]files.Backend{"/data": files.Disk(data)})
		runner, err := shell.Confined{By: by}.Open(shell.Workspace{Backend: backend, Rules: rules("deny write /data/**")})
		must(t, err)
		equal(t, "its name", runner.Terms().Dirs["/data"], data)
		box{t, runner}.can("cp " + data + "/rows.csv .")
		box{t, runner}.cannot("touch " + data + "/new")
	})
}

// brokenBubblewrap puts first in PATH a bwrap that fails as it does where namespaces are forbidden.
func brokenBubblewrap(t *testing.T, dir string) {
	script := "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n"
	must(t, os.WriteFile(filepath.Join(dir, "bwrap"), []byte(script), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func TestABrokenBubblewrapIsExplained(t *testing.T) {
	brokenBubblewrap(t, tree(t))
	_, err := deepagent.New(ungated(tree(t), shell.Confined{By: shell.Bubblewrap}, calls()))
	equal(t, "it is ErrNoConfinement", errors.Is(err, shell.ErrNoConfinement), true)
	contains(t, fmt.Sprint(err), "setting up uid map: Permission denied", "AppArmor", "choose a command prefix or no confinement")
}

func TestLandlockTakesOverFromABrokenBubblewrap(t *testing.T) {
	sandboxtest.Need(t, shell.Landlock)
	brokenBubblewrap(t, tree(t))
	root := tree(t, "key", "work/secret")
	b := openBox(t, shell.Confined{}, root+"/work")
	equal(t, "the mechanism", b.Terms().Name, "Landlock")
	contains(t, b.Terms().Caveats[0], "setting up uid map: Permission denied", "AppArmor")
	b.cannot("cat ../key")

	c := ungated(root+"/work", shell.Confined{}, calls())
	c.Permissions = rules("deny read /secret")
	contains(t, refusal(t, c), `"deny read /secret" cannot be enforced by Landlock`, "AppArmor")
}

func TestAProgramInTheWorkspaceIsNotTrustedToConfine(t *testing.T) {
	dir := tree(t)
	brokenBubblewrap(t, dir)
	contains(t, refusal(t, ungated(dir, shell.Confined{By: shell.Bubblewrap}, calls())), "which the agent could have written")
	contains(t, refusal(t, ungated(dir, shell.Prefix{Command: []string{"bwrap"}}, calls())), "which the agent could rewrite")
}

func TestMistakesInTheSettings(t *testing.T) {
	dir := tree(t)
	for want, c := range map[string]shell.Config{
		"must not be negative":           {Timeout: -1},
		`the variable "A=B"`:             {Env: map[string]string{"A=B": ""}},
		`"ls | wc" could never be`:       {Allow: []string{"ls | wc"}},
		`"*" could never be`:             {Allow: []string{"*"}},
		"unknown mechanism":              {Sandbox: shell.Confined{By: "jail"}},
		"to read is not there":           {Sandbox: shell.Confined{Read: []string{dir + "/missing"}}},
		"~ is not expanded":              {Sandbox: shell.Confined{Hide: []string{"~/.ssh"}}},
		"can reach / are not confined":   {Sandbox: shell.Confined{Read: []string{"/"}}},
		"a prefix needs a command":       {Sandbox: shell.Prefix{}},
		"to run commands cannot be foun": {Sandbox: shell.Prefix{Command: []string{dir + "/missing"}}},
	} {
		contains(t, refusal(t, withShell(dir, c, calls())), want)
	}
	eachSandbox(t, func(t *testing.T, _ string, s shell.Sandbox) {
		c := ungated(dir, s, calls())
		c.Backend = nil
		contains(t, refusal(t, c), "needs a workspace on disk")
	})
}

func BenchmarkStart(b *testing.B) {
	for _, name := range []string{"bubblewrap", "landlock", "unconfined"} {
		b.Run(name, func(b *testing.B) {
			runner, err := sandboxes[name].Open(shell.Workspace{Backend: files.Disk(tree(b))})
			if err != nil {
				b.Skip(err)
			}
			for b.Loop() {
				_, err := runner.Run(b.Context(), shell.Command{Text: "true", Output: io.Discard})
				must(b, err)
			}
		})
	}
}
