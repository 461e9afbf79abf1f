package shell

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/rules"
	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/confine"
	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/layout"
)

// A confinedRunner is the runner of [Confined].
type confinedRunner struct {
	dirs    hostDirs
	request layout.Request
	network bool
	run     func(context.Context, confine.Job) (int, error)
	terms   Terms
}

// Open implements [Sandbox]. It tries the mechanism with a real command.
func (c Confined) Open(w Workspace) (Runner, error) {
	dirs, err := findHostDirs(w.Backend)
	if err != nil {
		return nil, err
	}
	request, err := c.request(w, dirs)
	if err != nil {
		return nil, err
	}
	planned, err := plan(request)
	if err != nil {
		return nil, err
	}
	m, err := c.mechanism(planned, request.Dirs)
	if err != nil {
		return nil, err
	}
	r := &confinedRunner{dirs: dirs, request: request, network: c.Network, run: m.run}
	r.terms = c.terms(request, planned)
	r.terms.Name = string(m.name)
	r.terms.Dirs = dirs.names()
	r.terms.Caveats = append(m.caveats, r.terms.Caveats...)
	return r, nil
}

// plan returns the layout for the files as they are, and the databases that are open now.
func plan(r layout.Request) (layout.Layout, error) {
	r.Databases = slices.Concat(r.Databases, checkpoint.OpenFiles())
	return layout.Plan(r)
}

// request returns all that commands are to reach.
func (c Confined) request(w Workspace, dirs hostDirs) (layout.Request, error) {
	read, readErr := absolute(c.Read)
	hide, hideErr := absolute(c.Hide)
	databases, databasesErr := absolute(c.Databases)
	policy, err := rules.Compile(append(hidingRules(hide, dirs), w.Rules...))
	if err != nil {
		return layout.Request{}, errors.New("its rules have a mistake") // Their own middleware says which.
	}
	errs := []error{readErr, hideErr, databasesErr}
	for _, name := range read {
		if _, err := os.Stat(name); err != nil {
			errs = append(errs, fmt.Errorf("a path for commands to read is not there: %w", err))
		}
		errs = append(errs, checkMountable(name))
	}

	r := layout.Request{Read: append(confine.System(), read...), Hide: hide, Databases: databases}
	home, _ := os.UserHomeDir()
	if isHomeInUsr(home) {
		r.Hide = append(r.Hide, home)
	}
	for _, route := range dirs.routes {
		dir := layout.Dir{Path: route.Path, Host: layout.Resolve(route.Host), Access: layout.Write, Policy: policyFor(route.Path, policy, w.Backend)}
		if route.ReadOnly {
			dir.Access = layout.Read
		}
		r.Dirs = append(r.Dirs, dir)
		errs = append(errs, checkMountable(dir.Host))
	}
	return r, errors.Join(errs...)
}

// hidingRules returns a rule for each hidden path in the workspace, since only a rule also holds
// for a path that is missing, and for the links that lead to one.
func hidingRules(hide []string, dirs hostDirs) []files.Rule {
	var all []files.Rule
	for _, route := range dirs.routes {
		root := layout.Resolve(route.Host)
		for _, name := range hide {
			for _, spelling := range slices.Compact([]string{name, layout.Resolve(name)}) {
				inner, isInside := strings.CutPrefix(spelling, paths.Inside(root))
				if isInside {
					pattern := paths.Escape(path.Join(route.Path, inner))
					all = append(all, files.Rule{Operations: []files.Operation{files.OpRead, files.OpWrite}, Paths: []string{pattern}, Mode: files.Deny})
				}
			}
		}
	}
	return all
}

func absolute(names []string) ([]string, error) {
	var all []string
	for _, name := range names {
		if name == "" || name[0] == '~' {
			return nil, fmt.Errorf("%q is not a path: ~ is not expanded, and an empty one means nothing", name)
		}
		full, err := filepath.Abs(name)
		if err != nil {
			return nil, err
		}
		all = append(all, full)
	}
	return all, nil
}

// checkMountable refuses a path that would give commands the host's processes or devices.
func checkMountable(name string) error {
	resolved := layout.Resolve(name)
	if paths.Overlap(resolved, "/proc") || paths.Within("/dev", resolved) {
		return fmt.Errorf("commands that can reach %s are not confined: name a directory of ordinary files", name)
	}
	return nil
}

// isHomeInUsr reports whether a home directory is among the system's files, as /usr/home/ana is.
// That of a system account, such as /usr/sbin, is no one's home.
func isHomeInUsr(home string) bool {
	home = layout.Resolve(home)
	return strings.HasPrefix(home, "/usr/") && strings.Count(home, "/") > 2
}

// maxClosedShown bounds the closed directories that the model is told of.
const maxClosedShown = 5

// terms returns what holds under either mechanism.
func (c Confined) terms(r layout.Request, planned layout.Layout) Terms {
	t := Terms{Isolated: true, KeepsRules: true, Summary: "confined and without the network", Caveats: planned.Caveats}
	writes := "can write only the workspace and $TMPDIR, which lasts for that command"
	if !slices.ContainsFunc(r.Dirs, mayWrite) {
		writes = "can write only $TMPDIR, which lasts for that command"
	}
	reads := "can read only the workspace and the system's programs"
	if len(c.Read) > 0 {
		reads = "can read only the workspace, the system's programs and " + strings.Join(c.Read, ", ")
	}
	t.Enforced = []string{writes, reads, "gets none of the agent's environment variables but PATH"}
	if slices.ContainsFunc(r.Dirs, hasLimits) {
		t.Enforced = append(t.Enforced, "cannot do what the file rules deny or hold for approval")
	}
	t.Enforced = append(t.Enforced, planned.Closed[:min(len(planned.Closed), maxClosedShown)]...)

	if c.Network {
		t.Summary = "confined but with the network"
		t.Enforced = append(t.Enforced, "has the network, but no Unix sockets")
		t.Caveats = append(t.Caveats, "commands can reach this machine's ports, such as those of the agent's server and database")
	} else {
		t.Enforced = append(t.Enforced, "has no network and no Unix sockets")
	}
	home, err := os.UserHomeDir()
	if err == nil && planned.At(home) != layout.None && !paths.Within(layout.Resolve(home), "/usr") {
		t.Caveats = append(t.Caveats, "commands can reach the home directory, since it is in the workspace or among the paths to read")
	}
	return t
}

func mayWrite(d layout.Dir) bool {
	return d.Access == layout.Write && d.Policy.MayAllow(rules.Write, d.Path)
}

func hasLimits(d layout.Dir) bool {
	return len(d.Policy.Limits(rules.Read, d.Path))+len(d.Policy.Limits(rules.Write, d.Path)) > 0
}

func (r *confinedRunner) Terms() Terms { return r.terms }

func (r *confinedRunner) Run(ctx context.Context, c Command) (int, error) {
	if err := r.dirs.refresh(ctx); err != nil {
		return 0, err
	}
	planned, err := plan(r.request)
	if err != nil {
		return 0, fmt.Errorf("nothing ran, since %w", err)
	}
	return r.run(ctx, confine.Job{Command: c.Text, Dir: r.request.Dirs[0].Host, Env: c.Env, Layout: planned, Network: r.network, Output: c.Output})
}
