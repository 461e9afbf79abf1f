package page

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/deepagent/todo"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/queue"
	"github.com/deepgraph-go/deepgraph/server/internal/web"
)

// A threadRequest says which parts of a thread are on screen.
type threadRequest struct {
	Thread  string
	Version string // Version is that of what the page already has.

	Conversations map[string]int // This says how many messages to send, by namespace.

	// Steps is how many checkpoints to send of the run in Namespace.
	Namespace string
	Steps     int

	State     bool
	Files     bool
	File      string // File is the path of the one that is open.
	Decisions int
}

// A detail is what the thread view shows.
type detail struct {
	summary
	Rights     threads.Rights        `json:"rights"`
	Run        string                `json:"run,omitempty"` // Run is the id of the run to follow.
	Cancelable bool                  `json:"cancelable"`
	Unfinished bool                  `json:"unfinished"` // Unfinished is set if a resume would have work.
	Queued     []threads.QueuedInput `json:"queued,omitempty"`
	Todos      []todo.Item           `json:"todos,omitempty"`
	Tasks      []backgroundTask      `json:"tasks,omitempty"`
	FileCount  int                   `json:"file_count"`
	Usage      threads.Usage         `json:"usage"`
	RunUsage   threads.Usage         `json:"run_usage"`

	// These are set if the request asks for them.
	History   *history       `json:"history,omitempty"`
	Channels  []channelValue `json:"channels,omitzero"`
	Files     []file         `json:"files,omitzero"`
	Record    []decision     `json:"record,omitzero"` // Record has the latest decisions, oldest first.
	OlderOnes bool           `json:"record_has_more,omitempty"`

	Children      []childRun              `json:"children"`
	Conversations map[string]conversation `json:"conversations"` // The keys are namespaces.
}

type backgroundTask struct {
	Thread   string `json:"thread"`
	SubAgent string `json:"subagent"`
}

type childRun struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Key       string `json:"key"` // For a subagent, Key is the id of the call.
}

func (s *server) showThread(w http.ResponseWriter, r *http.Request) error {
	var req threadRequest
	if err := web.ReadJSON(w, r, &req); err != nil {
		return err
	}
	t, err := s.read(r.Context(), req.Thread)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return web.Refuse(http.StatusNotFound, "there is no thread %q", req.Thread)
	}
	if err != nil {
		return err
	}
	version, err := t.version(r.Context())
	if err != nil {
		return err
	}
	if req.Version == version {
		return web.WriteJSON(w, map[string]bool{"unchanged": true})
	}
	d, err := t.detail(r.Context(), req.Conversations)
	if err != nil {
		return err
	}
	if err := t.addParts(r.Context(), d, &req); err != nil {
		return err
	}
	d.Tasks, err = s.backgroundTasks(r.Context(), req.Thread)
	if err != nil {
		return err
	}
	d.Version = version
	return web.WriteJSON(w, d)
}

func (s *server) backgroundTasks(ctx context.Context, thread string) ([]backgroundTask, error) {
	found, err := s.threads.BackgroundTasks(ctx, thread)
	var tasks []backgroundTask
	for _, t := range found {
		_, subagent := t.Parent()
		tasks = append(tasks, backgroundTask{t.Head.ID, subagent})
	}
	return tasks, err
}

// version covers the thread's runs too, which can come and go with no change to its head.
func (t *reading) version(ctx context.Context) (string, error) {
	last, err := t.LastRun(ctx)
	digest := sha256.New()
	fmt.Fprintln(digest, headOf(&t.Head).Version, t.Status, last.ID)
	for _, run := range t.Open {
		fmt.Fprintln(digest, run.ID, run.Status, threads.Delay(run))
	}
	return hex.EncodeToString(digest.Sum(nil)), err
}

func (t *reading) detail(ctx context.Context, wanted map[string]int) (*detail, error) {
	windows, children, err := t.windows(ctx, wanted)
	if err != nil {
		return nil, err
	}
	// An unfolded child may belong to no call that is shown, and its decisions may then be of any age.
	outer := windows[""]
	unbounded := slices.ContainsFunc(children, func(c childRun) bool {
		direct := !strings.Contains(c.Namespace, "|")
		return direct && windows[c.Namespace] != nil && !outer.calls[c.Key]
	})
	decisions, err := t.decisions(ctx, func(d *threads.Decision) bool { return !unbounded && outer.follows(d.OuterCallID) })
	if err != nil {
		return nil, err
	}
	brief, err := t.summaryWith(ctx, decisions)
	if err != nil {
		return nil, err
	}

	root := t.states[""]
	current, _ := t.Current()
	d := &detail{
		summary: brief, Run: current.ID, Unfinished: len(root.Tasks) > 0,
		Cancelable: slices.ContainsFunc(t.Open, func(run queue.Run) bool { return run.ID == current.ID || threads.Sleeps(run) }),
		Todos:      todosOf(root), FileCount: countFiles(root),
		Usage: threads.ThreadUsage(root), RunUsage: threads.RunUsage(root),
		Children: children, Conversations: map[string]conversation{},
	}
	d.Rights, err = t.Rights(ctx)
	if err != nil {
		return nil, err
	}
	d.Queued, err = t.QueuedInputs(ctx)
	if err != nil {
		return nil, err
	}
	for namespace, w := range windows {
		if wanted[namespace] > 0 {
			d.Conversations[namespace], err = t.conversation(ctx, namespace, w, decisions)
		}
		if err != nil {
			return nil, err
		}
	}
	return d, nil
}

// addParts gives a detail those that are read only while they are on screen.
func (t *reading) addParts(ctx context.Context, d *detail, req *threadRequest) (err error) {
	root := t.states[""]
	if req.Files {
		d.Files = listFiles(root, req.File)
	}
	if req.Steps > 0 {
		d.History, err = t.history(ctx, req.Namespace, req.Steps)
	}
	if err == nil && req.State {
		d.Channels, err = channelsOf(root)
	}
	if err == nil && req.Decisions > 0 {
		d.Record, d.OlderOnes, err = t.record(ctx, req.Decisions)
	}
	return err
}

// windows returns one on the outermost conversation and on each wanted one below
// it, by namespace, with the children that they show.
func (t *reading) windows(ctx context.Context, wanted map[string]int) (map[string]*window, []childRun, error) {
	windows := map[string]*window{}
	runs := []childRun{}
	for open := []string{""}; len(open) > 0; open = open[1:] {
		namespace := open[0]
		messages, err := t.messages(ctx, namespace)
		if err != nil {
			return nil, nil, err
		}
		windows[namespace] = newWindow(messages, wanted[namespace])
		children, err := t.children(ctx, namespace, windows[namespace])
		if err != nil {
			return nil, nil, err
		}
		for _, c := range children {
			runs = append(runs, childRun(c))
			if wanted[c.Namespace] > 0 {
				open = append(open, c.Namespace)
			}
		}
	}
	return windows, runs, nil
}
