// Package layout turns an agent's file rules into access to the host's paths, which is all
// that a kernel can enforce. Where the two cannot agree, commands get less than the rules allow.
package layout

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/rules"
)

// Access is what a command may do with a path. Each level includes those before it.
type Access int

// The levels of access.
const (
	None Access = iota
	Read
	Write
)

// A Dir is a directory of the agent's backend that is in the host's file system.
type Dir struct {
	Path string // Path is the backend's name for it.
	Host string // Host is absolute, and has no links.

	// Access is the most that the rules can allow in it.
	Access Access

	// Policy has the rules that concern it.
	Policy *rules.Policy
}

// A Request says what commands should reach.
type Request struct {
	Dirs []Dir

	// Read and Hide are absolute paths of the host. Those that do not exist are passed over.
	Read, Hide []string

	// Databases are hidden too. A rule for one that is missing does not close its directory.
	Databases []string
}

// A Place is a path of the host with no links in it. Its access holds for all that is
// inside it, down to the next place.
type Place struct {
	Path   string
	Dir    bool
	Access Access
}

// A Layout is all that commands can reach, as the files are now.
type Layout struct {
	// Places are in order of path, so each comes before those inside it. Every directory between
	// a writable place and one inside it is a place too, so that it can be kept from moving.
	Places []Place

	// Links has the target of each path to read that has a link in it.
	Links map[string]string

	// Exceptions names whatever takes access away inside a directory that has it, or might later.
	Exceptions []string

	// Closed says, for the model, in which directories the rules keep commands from making names.
	Closed []string

	// Caveats say where commands get less than the rules allow, or might get more.
	Caveats []string
}

// maxPlaces bounds a layout, since each place costs a mount and an open file.
const maxPlaces = 1000

// A planner builds one layout.
type planner struct {
	Layout
	places map[string]Place

	// databases are those of the request, with links resolved.
	databases []string

	// ceilings has the most access for paths that rules reach through a link.
	ceilings map[string]Access
}

// Plan returns the layout for a request, or an error that names a rule which no layout can keep.
func Plan(r Request) (Layout, error) {
	p := &planner{places: map[string]Place{}, ceilings: map[string]Access{}}
	p.Links = map[string]string{}
	for _, name := range r.Databases {
		p.databases = append(p.databases, Resolve(name))
	}
	for _, name := range r.Read {
		p.addReadable(name, r.Dirs)
	}
	for _, dir := range r.Dirs {
		if err := p.addDir(dir); err != nil {
			return Layout{}, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.ceilings)) {
		p.lower(name, p.ceilings[name])
	}
	for _, name := range slices.Concat(r.Hide, p.databases) {
		name = Resolve(name)
		if p.around(name).Access == Write {
			note(&p.Exceptions, "the hiding of "+paths.Show(name))
		}
		p.lower(name, None)
	}
	p.pin()
	maps.DeleteFunc(p.Links, func(name, _ string) bool { return p.around(name).Path != "" })
	for _, name := range slices.Sorted(maps.Keys(p.places)) {
		p.Places = append(p.Places, p.places[name])
	}
	return p.Layout, nil
}

// Resolve follows the links in as much of a path as exists.
func Resolve(name string) string {
	resolved, err := filepath.EvalSymlinks(name)
	if err == nil {
		return resolved
	}
	if filepath.Dir(name) == name {
		return name
	}
	return filepath.Join(Resolve(filepath.Dir(name)), filepath.Base(name))
}

// note adds text to a list, once.
func note(list *[]string, text string) {
	if !slices.Contains(*list, text) {
		*list = append(*list, text)
	}
}

// LeadsThrough reports whether a path is in dir, or gets to its target by way of dir.
func LeadsThrough(name, dir string) bool {
	for !paths.Within(filepath.ToSlash(Resolve(name)), filepath.ToSlash(dir)) {
		if filepath.Dir(name) == name {
			return false
		}
		name = filepath.Dir(name)
	}
	return true
}

// addReadable adds a path to read, unless it is in one of dirs. There the rules decide, and a
// command could turn the path into a link to anywhere.
func (p *planner) addReadable(name string, dirs []Dir) {
	target := Resolve(name)
	info, err := os.Stat(target)
	if err != nil || slices.ContainsFunc(dirs, func(d Dir) bool { return LeadsThrough(name, d.Host) }) {
		return
	}
	if p.around(target).Access != Read {
		p.add(Place{target, info.IsDir(), Read})
	}
	if target != name {
		p.Links[name] = target
	}
}

// add records a place. If two directories of the backend share it, the lesser access holds.
func (p *planner) add(place Place) {
	if old, ok := p.places[place.Path]; ok {
		place.Access = min(place.Access, old.Access)
	}
	p.places[place.Path] = place
}

// around returns the nearest place that is name or holds it, or the zero Place.
func (p *planner) around(name string) Place {
	for {
		place, ok := p.places[name]
		if ok || path.Dir(name) == name {
			return place
		}
		name = path.Dir(name)
	}
}

// lower takes away any more than the given access to name. Places that are inside it keep
// theirs, so a workspace may lie in a hidden directory.
func (p *planner) lower(name string, most Access) {
	info, err := os.Stat(name)
	if err == nil && p.around(name).Access > most {
		p.add(Place{name, info.IsDir(), most})
	}
}

// pin adds the directories that lead from a writable place to one inside it. If a command could
// rename them, the next command would find the inner place under a name that no rule covers.
func (p *planner) pin() {
	for _, name := range slices.Sorted(maps.Keys(p.places)) {
		outer := p.around(path.Dir(name))
		for dir := path.Dir(name); outer.Access == Write && dir != outer.Path; dir = path.Dir(dir) {
			p.add(Place{dir, true, Write})
		}
	}
}

// Outer returns the nearest place that holds name and is not name itself, or the zero Place.
func (l Layout) Outer(name string) Place {
	for _, place := range slices.Backward(l.Places) {
		if place.Path != name && paths.Within(name, place.Path) {
			return place
		}
	}
	return Place{}
}

// At returns a command's access to a path of the host.
func (l Layout) At(name string) Access {
	name = Resolve(name)
	for _, place := range slices.Backward(l.Places) {
		if paths.Within(name, place.Path) {
			return place.Access
		}
	}
	return None
}

// Writable returns the paths of the places that commands may write.
func (l Layout) Writable() []string {
	var names []string
	for _, place := range l.Places {
		if place.Access == Write {
			names = append(names, place.Path)
		}
	}
	return names
}

// HidesIn reports whether something inside dir is hidden.
func (l Layout) HidesIn(dir string) bool {
	return slices.ContainsFunc(l.Places, func(p Place) bool { return p.Access == None && paths.Within(p.Path, dir) })
}

func errTooMany(limits []rules.Limit) error {
	return fmt.Errorf("%v cannot be enforced on commands, since the rules single out over %d paths: write them for whole directories", limits[0], maxPlaces)
}
