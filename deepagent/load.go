package deepagent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/internal/frontmatter"
	"github.com/deepgraph-go/deepgraph/model"
)

// These limit one call of [LoadSubAgents].
const (
	maxSubAgentFile = 1 << 20
	maxWalked       = 10_000
)

// LoadSubAgents reads subagents from Markdown: from the named file of fsys, or from every .md
// file in the named folder, at any depth. A file's front matter gives its name, description,
// model and tools, and its body is the prompt.
//
// Models, which may be nil, gives the model for a name such as "sonnet". A name for which it
// gives nil is "provider:model", or else leaves the subagent its parent's model. Tools become
// [SubAgent.AllowedTools], and so pick among the parent's unless you set [SubAgent.Tools].
//
// The notes say what was passed over, each starting with its file's path. The error lists each
// file that cannot be read, or that restricts its subagent in a way that cannot be upheld. The
// other files' subagents come with it.
func LoadSubAgents(fsys fs.FS, name string, models func(name string) model.Model) (subagents []SubAgent, notes []string, err error) {
	l := &loader{fsys: fsys, root: path.Clean(name), models: models, fileOf: map[string]string{}}
	err = fs.WalkDir(fsys, l.root, l.visit)
	if err == nil && len(l.subagents)+len(l.errs)+len(l.notes) == 0 {
		l.notes = append(l.notes, l.root+": there are no subagents here")
	}
	return l.subagents, l.notes, errors.Join(append(l.errs, err)...)
}

// A loader collects what the files of one folder give.
type loader struct {
	fsys   fs.FS
	root   string
	models func(string) model.Model

	walked    int
	fileOf    map[string]string // fileOf has the path of each subagent's file, by its name.
	subagents []SubAgent
	notes     []string
	errs      []error
}

func (l *loader) visit(file string, entry fs.DirEntry, err error) error {
	if err != nil {
		return err
	}
	l.walked++
	hidden := strings.HasPrefix(entry.Name(), ".") && file != l.root
	switch {
	case l.walked > maxWalked:
		return fmt.Errorf("%s has over %d files: name the folder that has only the subagents", l.root, maxWalked)
	case hidden && entry.IsDir():
		return fs.SkipDir
	case hidden, entry.IsDir():
	case file == l.root, strings.EqualFold(path.Ext(file), ".md"):
		l.load(file)
	case entry.Type() == fs.ModeSymlink:
		l.note(file, "it is passed over, since a link is followed only to a .md file")
	}
	return nil
}

func (l *loader) note(file, text string) { l.notes = append(l.notes, file+": "+text) }

func (l *loader) load(file string) {
	def, err := l.read(file)
	// A folder may also have pages about its subagents.
	isPage := file != l.root && (errors.Is(err, frontmatter.ErrMissing) || errors.Is(err, errNoDescription) && isReadme(file))
	switch {
	case isPage && isReadme(file):
	case isPage:
		l.note(file, "it is passed over, since it does not start with front matter")
	case err != nil:
		l.errs = append(l.errs, fmt.Errorf("%s: %w", file, err))
	case def.offBy != "":
		l.note(file, "it is passed over, because of its "+def.offBy)
	case l.fileOf[def.Name] != "":
		l.errs = append(l.errs, fmt.Errorf("%s: %s also has the name %q: rename one", file, l.fileOf[def.Name], def.Name))
	default:
		l.fileOf[def.Name] = file
		l.subagents = append(l.subagents, def.SubAgent)
		for _, text := range def.notes {
			l.note(file, text)
		}
	}
}

func (l *loader) read(file string) (*definition, error) {
	text, err := files.ReadText(context.Background(), files.FS(l.fsys), "/"+file, maxSubAgentFile)
	if err != nil {
		return nil, err
	}
	return parseDefinition(strings.TrimSuffix(path.Base(file), path.Ext(file)), text, l.models)
}

func isReadme(file string) bool { return strings.HasPrefix(strings.ToLower(path.Base(file)), "readme") }
