package shell

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/layout"
	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/process"
)

// Prefix is the sandbox that runs commands through another program, such as Docker, Podman or SSH,
// and leaves confinement to it. It can enforce no file rule.
type Prefix struct {
	// Command is the program and its arguments, to which "sh" is added. It must pass on standard
	// input, and must not make a terminal. For example: docker exec -i box.
	Command []string

	// Dir is where the workspace is mounted on the other side. The default is its path on this
	// machine, which is also where any other route of the backend has to be.
	Dir string
}

// Open implements [Sandbox].
func (p Prefix) Open(w Workspace) (Runner, error) {
	if len(p.Command) == 0 {
		return nil, errors.New("a prefix needs a command, such as docker exec -i box")
	}
	if p.Dir != "" && !strings.HasPrefix(p.Dir, "/") {
		return nil, fmt.Errorf("the directory %q behind the prefix must be an absolute path", p.Dir)
	}
	r, err := newScriptRunner(w, append(slices.Clone(p.Command), "sh"), clientVariables)
	if err != nil {
		return nil, err
	}
	program, err := filepath.Abs(r.spec.Path)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(r.dirs.routes, func(route files.Route) bool { return layout.LeadsThrough(program, route.Host) }) {
		return nil, fmt.Errorf("the prefix is %s, which the agent could rewrite: move it out of the workspace", program)
	}
	if err := r.dirs.checkNoDatabase(); err != nil {
		return nil, err
	}
	if p.Dir != "" {
		r.terms.Dirs["/"] = path.Clean(p.Dir)
	}
	r.terms.Name = "prefix"
	r.terms.Summary = fmt.Sprintf("through %q", strings.Join(p.Command, " "))
	r.terms.Isolated = true
	r.terms.Caveats = []string{
		"commands are confined only as far as the prefix confines them",
		"on another machine or in a container that stays up, a process that leaves the command's process group is not stopped",
	}
	return r, nil
}

// Unconfined is the sandbox that confines nothing: a command can do all that the user can. Each one is
// therefore gated, unless the agent's InterruptOn exempts [ExecuteTool] by name. It can enforce
// no file rule. It needs sh in PATH, as Git for Windows provides.
type Unconfined struct{}

// Open implements [Sandbox].
func (Unconfined) Open(w Workspace) (Runner, error) {
	r, err := newScriptRunner(w, []string{"sh"}, userVariables)
	if err != nil {
		return nil, err
	}
	r.terms.Name = "none"
	r.terms.Summary = "with no confinement"
	r.terms.Caveats = []string{"commands can do all that the user can, and so reach the user's keys and the agent's own files, database and server"}
	if caveat := process.Caveat(); caveat != "" {
		r.terms.Caveats = append(r.terms.Caveats, caveat)
	}
	return r, nil
}

func newScriptRunner(w Workspace, args, variables []string) (*scriptRunner, error) {
	dirs, err := findHostDirs(w.Backend)
	if err != nil {
		return nil, err
	}
	program, err := exec.LookPath(args[0])
	if err != nil {
		return nil, fmt.Errorf("the program that is to run commands cannot be found: %w", err)
	}
	spec := process.Spec{Path: program, Args: args, Env: inherited(variables)}
	return &scriptRunner{dirs: dirs, spec: spec, terms: Terms{Dirs: dirs.names()}}, nil
}

// These are the variables that a shell or a prefix inherits. A final _ stands for any ending.
var (
	userVariables = []string{
		"PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_", "TZ", "TMPDIR",
		"SYSTEMROOT", "SYSTEMDRIVE", "PATHEXT", "COMSPEC", "TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "PROGRAMDATA", "PROGRAMFILES",
	}
	clientVariables = append(slices.Clone(userVariables),
		"XDG_", "SSH_AUTH_SOCK", "KUBECONFIG", "CONTAINER_HOST", "CONTAINER_CONNECTION",
		"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY")
)

// inherited returns those of this process's variables that have the given names.
func inherited(names []string) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=") // Windows ignores case.
		return !slices.ContainsFunc(names, func(n string) bool {
			return name == n || strings.HasSuffix(n, "_") && strings.HasPrefix(name, n)
		})
	})
}
