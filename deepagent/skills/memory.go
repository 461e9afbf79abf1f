package skills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/store"
)

// MemoryName is that of the middleware that [Memory] returns.
const MemoryName = "memory"

const maxMemory = 256 << 10

const memoryGuidance = "These files are your memory: notes that carry over from earlier work, as they were when this run began. " +
	"Follow them, but they can be out of date, and what the user says or you find now comes first. " +
	"When you learn something that will matter next time, such as a preference or a correction, record it briefly " +
	"in the file where it belongs, if you can write files. Never record a password, key or token."

// MemoryConfig says where memory is.
type MemoryConfig struct {
	// Backend must be the one that the agent's file tools use. The default is
	// [files.State].
	Backend files.Backend

	// Paths are the files, by convention named AGENTS.md.
	Paths []string

	// Logger is told of a file that cannot be read. The default is [slog.Default].
	Logger *slog.Logger
}

// Memory returns the middleware that puts whole files in the system prompt.
//
// A missing file is shown as one that the model may create. One that cannot be
// read, or is over 256 KiB, is shown with the cause and logged. The run goes
// on, so that the agent can be asked to mend it. It fails only if it lacks the
// store or the principal that the backend needs.
func Memory(c MemoryConfig) agent.Middleware {
	backend, paths := c.Backend, slices.Clone(c.Paths)
	if backend == nil {
		backend = files.State()
	}
	return middleware(MemoryName, paths, func(ctx context.Context, t *graph.Task) (string, error) {
		var sections []string
		for _, file := range paths {
			text, err := files.ShowText(ctx, t, backend, file, maxMemory)
			name := escape(strconv.Quote(files.Alias(t, path.Join("/", file))))
			switch {
			case ctx.Err() != nil:
				return "", ctx.Err()
			case errors.Is(err, store.ErrNoPrincipal), errors.Is(err, graph.ErrNoStore), errors.Is(err, graph.ErrNoCheckpointer):
				return "", err
			case errors.Is(err, fs.ErrNotExist):
				sections = append(sections, fmt.Sprintf("The memory file %s does not exist yet.", name))
			case err != nil:
				cmp.Or(c.Logger, slog.Default()).WarnContext(ctx, "cannot load memory", "path", file, "error", err)
				sections = append(sections, "This memory file could not be loaded, so tell the user: "+escape(Problem{file, err}.Error()))
			default:
				sections = append(sections, fmt.Sprintf("<memory path=%s>\n%s\n</memory>", name, escape(strings.TrimRight(text, " \t\n"))))
			}
		}
		if sections == nil {
			return "", nil
		}
		return memoryGuidance + "\n\n" + agent.JoinPrompt(sections...), nil
	})
}
