package layout

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/rules"
)

// A walker adds the places of one directory of the backend. It takes the backend's paths, and
// enters only those directories in which the rules make a difference.
type walker struct {
	*planner
	root Dir
}

// unset is the access around a root, which differs from any real one.
const unset Access = -1

func (p *planner) addDir(dir Dir) error {
	w := walker{p, dir}
	for _, limit := range w.limits(dir.Path) {
		w.followLinks(limit.Stem())
	}
	return w.visitDir(dir.Path, unset)
}

func (w walker) host(name string) string {
	return path.Join(w.root.Host, strings.TrimPrefix(name, w.root.Path))
}

func (w walker) limits(dir string) []rules.Limit {
	return slices.Concat(w.root.Policy.Limits(rules.Read, dir), w.root.Policy.Limits(rules.Write, dir))
}

// access returns what the rules allow on a path itself. A command cannot wait for approval
// halfway, so what needs one is denied.
func (w walker) access(name string) Access {
	at := paths.Place{Path: name, Real: name}
	switch {
	case w.root.Policy.At(rules.Read, at) != rules.Allow:
		return None
	case w.root.Policy.At(rules.Write, at) != rules.Allow:
		return Read
	}
	return w.root.Access
}

// followLinks passes the limits on a path to where its links lead, which is what a command opens.
func (w walker) followLinks(name string) {
	if !paths.Within(name, w.root.Path) {
		return
	}
	target := Resolve(w.host(name))
	access := w.access(name)
	// Outside the root, a link that a command has made could hide the system's files.
	if target == w.host(name) || access == w.root.Access || !paths.Within(target, w.root.Host) {
		return
	}
	if old, ok := w.ceilings[target]; !ok || access < old {
		w.ceilings[target] = access
	}
}

// visitDir adds the places at and inside a directory, around which there is the access outer.
func (w walker) visitDir(dir string, outer Access) error {
	access := w.access(dir)
	w.noteExceptions(dir, access)
	if access == Write {
		open, err := w.mayCreateIn(dir)
		if err != nil {
			return err
		}
		if !open {
			access = Read
		}
	}
	if access != outer {
		w.add(Place{w.host(dir), true, access})
	}
	if w.isUniform(dir, access) {
		return nil
	}

	entries, err := os.ReadDir(w.host(dir))
	if errors.Is(err, fs.ErrPermission) {
		w.add(Place{w.host(dir), true, None}) // There is no telling what it holds.
		return nil
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range entries {
		if err := w.visit(path.Join(dir, e.Name()), e, access); err != nil {
			return err
		}
		if len(w.places) > maxPlaces {
			return errTooMany(w.limits(w.root.Path))
		}
	}
	return nil
}

func (w walker) visit(name string, e fs.DirEntry, outer Access) error {
	if e.IsDir() {
		return w.visitDir(name, outer)
	}
	access := w.access(name)
	switch {
	case access == outer:
	case e.Type()&fs.ModeSymlink != 0:
		w.followLinks(name)
	default:
		w.add(Place{w.host(name), false, access})
	}
	return nil
}

// isUniform reports whether all that might be inside dir is to have the given access.
func (w walker) isUniform(dir string, access Access) bool {
	policy := w.root.Policy
	switch access {
	case None:
		return !policy.MayAllow(rules.Read, dir)
	case Read:
		writable := w.root.Access == Write && policy.MayAllow(rules.Write, dir)
		return !writable && len(policy.Limits(rules.Read, dir)) == 0
	}
	return len(w.limits(dir)) == 0
}

// noteExceptions records the rules that may allow less inside dir than on dir itself.
func (w walker) noteExceptions(dir string, access Access) {
	if access == None {
		return
	}
	for _, limit := range w.root.Policy.Limits(rules.Read, dir) {
		note(&w.Exceptions, limit.String())
		note(&w.Caveats, "a command that is running can read a denied file that appears, or is replaced, meanwhile")
	}
	if access == Write {
		for _, limit := range w.root.Policy.Limits(rules.Write, dir) {
			note(&w.Exceptions, limit.String())
		}
	}
}

// mayCreateIn reports whether the rules allow every name that a command could make in dir. Only what
// exists can be protected, and a placeholder would be left behind by a crash, so otherwise
// the directory has to be closed to new names.
func (w walker) mayCreateIn(dir string) (bool, error) {
	open := true
	for _, limit := range w.root.Policy.Limits(rules.Write, dir) {
		stem := limit.Stem()
		next := childToward(dir, stem)
		var cause, while string
		switch {
		case next == "" && limit.AnyDepth():
			return false, fmt.Errorf("%v cannot be enforced on commands, which could make such a path in any directory: "+
				"name the paths without a ** in the middle, or limit only reading", limit)
		case next == "":
			cause = "a new name might match"
		case w.isProtectable(next, stem):
			continue
		default:
			cause = paths.Show(next) + " is missing or is a link"
			while = " while " + cause
		}
		open = false
		note(&w.Closed, "cannot add, rename or remove anything directly in "+w.host(dir)+while+", though the file tools can")
		note(&w.Caveats, fmt.Sprintf("commands cannot add, rename or remove anything directly in %s, to keep %v: %s", paths.Show(dir), limit, cause))
	}
	return open, nil
}

// childToward returns the entry of dir that leads to stem, or "" if stem is no deeper than dir.
func childToward(dir, stem string) string {
	depth := strings.Count(paths.Inside(dir), "/")
	names := strings.Split(stem, "/")
	if stem == "/" || len(names) <= depth {
		return ""
	}
	return path.Join(dir, names[depth])
}

// isProtectable reports whether name, which is stem or leads to it, needs no closed parent.
func (w walker) isProtectable(name, stem string) bool {
	if len(w.root.Policy.Limits(rules.Write, name)) == 0 {
		return true // An earlier rule allows it.
	}
	info, err := os.Lstat(w.host(name))
	if err != nil {
		// A database is made after the agent is built and before any command, and its copy only now and then.
		return slices.Contains(w.databases, w.host(name))
	}
	// A file that stands where the rule expects a directory could be replaced by one.
	return info.IsDir() || info.Mode().IsRegular() && name == stem && w.access(name) < Write
}
