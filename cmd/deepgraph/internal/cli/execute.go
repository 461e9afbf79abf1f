package cli

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// fileKey is the thread metadata that holds the agent file's absolute path.
const fileKey = "agent_file"

var errInterrupted = errors.New("interrupted")

// A start is how a call of the graph begins.
type start struct {
	input    graph.Input
	abandon  bool
	headline string           // headline is that of the prompt, if it is the thread's first.
	before   *graph.Snapshot  // before has what waited before the call. It may be nil.
	answers  []graph.Answer   // answers has those that input gives.
	always   []agent.Approval // always has the approvals that flags allow always.
}

// interruptible returns a context that a signal ends. Until stop is called no
// signal ends the process, so that servers are never left behind.
func interruptible(ctx context.Context) (_ context.Context, stop func()) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

// interruptible is the function of that name for a command that may open the person's
// editor, to which Ctrl-C then belongs.
func (a *app) interruptible(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		for received := range signals {
			if received != os.Interrupt || !a.prompter.Editing() {
				cancel()
			}
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}
}

func (a *app) openAgent(ctx context.Context, purpose agentfile.Purpose) (*agentfile.Agent, error) {
	file, err := agentfile.Load(a.file)
	if err != nil {
		return nil, err
	}
	if a.model != "" {
		if err := file.SetModel(a.model, a.Providers); err != nil {
			return nil, refusal{err}
		}
	}
	private := slices.Clone(a.private)
	history, err := historyFile()
	if err == nil {
		private = append(private, history)
	}
	tokenFile, err := ownTokenFile()
	if err == nil {
		private = append(private, tokenFile)
	}
	opened, err := file.Open(ctx, agentfile.Options{Purpose: purpose, Providers: a.Providers, Private: private, Databases: a.storeFiles()})
	if err != nil && ctx.Err() != nil {
		err = errInterrupted
	}
	return opened, err
}

// execute runs the file's agent on a thread, from where plan says, and reports
// how that ended.
func (a *app) execute(ctx context.Context, thread string, how access, plan func(context.Context, *store) (start, error)) error {
	snap, err := a.advance(ctx, thread, how, plan)
	if snap == nil {
		return err
	}
	return a.report(snap, err)
}

// advance returns a snapshot if the run began. By then it has let go of the
// database, the servers and the signals.
func (a *app) advance(ctx context.Context, thread string, how access, plan func(context.Context, *store) (start, error)) (*graph.Snapshot, error) {
	ctx, stop := a.interruptible(ctx)
	defer stop()
	log.SetOutput(a.log) // The library logs its warnings there.
	log.SetFlags(0)

	opened, err := a.openAgent(ctx, agentfile.Run)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	s, err := a.openStore(how)
	if err != nil {
		return nil, err
	}
	r := runner{app: a, agent: opened, store: s, thread: thread, later: map[string]bool{}}
	defer func() { r.store.close() }()
	next, err := plan(ctx, s)
	if err != nil {
		return nil, err
	}
	if err := a.checkPending(opened, answerable(next.before)); err != nil {
		return nil, err
	}

	if how == toCreate {
		a.noteSchedules(opened)
	}
	a.log.Printf("Thread %s", display.Line(thread))
	snap, err := r.converse(ctx, next)
	switch {
	case err != nil && ctx.Err() != nil && errors.Is(err, ctx.Err()):
		err = errInterrupted
	case snap != nil:
	case errors.Is(err, graph.ErrAnswer):
		err = refusal{err}
	case errors.Is(err, graph.ErrChanged):
		err = refusef("%s does not describe the agent that this thread needs: %w", a.file, err)
	}
	return snap, err
}

// checkPending keeps a decision from being spent on an agent that could not
// carry it out, as when the thread was started with another file.
func (a *app) checkPending(opened *agentfile.Agent, pending []agent.Approval) error {
	for _, p := range pending {
		// A remote subagent's tools are not in the file, and the engine checks the way to it.
		mayBeRemote := len(opened.Remotes) > 0 && len(p.Chain) > 0
		if !mayBeRemote && !opened.Has(p.Agent, p.Tool) {
			return refusef("an approval is waiting for the tool %q of the agent %q, which %s does not have: "+
				"name the thread's own file with -f, declare the rename, or drop the work with run --abandon", p.Tool, p.Agent, a.file)
		}
	}
	return nil
}

// A runner takes a thread as far as it can go.
type runner struct {
	*app
	agent  *agentfile.Agent
	store  *store // store is opened again after each round of questions.
	thread string
	later  map[string]bool // later has the interrupts not to ask about again.

	// mutes is set if keys are not echoed while the graph runs. Only a chat does that, since
	// a change to the terminal stops a command that runs in the background.
	mutes bool

	// onAnswer, if set, is given the state after each of the agent's own runs under a queue.
	onAnswer func(*graph.Snapshot)
}

// converse runs the graph, and on a terminal answers its pauses.
func (r *runner) converse(ctx context.Context, next start) (*graph.Snapshot, error) {
	snap, err := r.stream(ctx, next)
	if snap != nil {
		r.announceAlways(next.always)
	}
	for r.prompter != nil && !r.json && err == nil && snap.Status == checkpoint.Paused {
		r.prompted = true
		var decided *start
		decided, err = r.decide(ctx, r.prompter, snap)
		if decided == nil {
			break
		}
		var after *graph.Snapshot
		after, err = r.stream(ctx, *decided)
		if after != nil {
			snap = after
		}
	}
	return snap, err
}

func (r *runner) stream(ctx context.Context, from start) (snap *graph.Snapshot, err error) {
	file, err := filepath.Abs(r.file)
	if err != nil {
		return nil, err
	}
	g, err := r.agent.Graph(r.store.Saver)
	if err != nil {
		return nil, err
	}
	opts := graph.Options{
		Thread: r.thread, Principal: systemUser(), Abandon: from.abandon,
		Events: display.Events, Metadata: map[string]string{fileKey: file},
	}
	if from.headline != "" {
		opts.Metadata[threads.PromptKey] = from.headline
	}
	if r.model != "" {
		opts.Labels = map[string]string{agentfile.ModelLabel: r.model}
	}
	if r.mutes {
		unmute := r.prompter.Mute()
		defer unmute()
	}
	if len(g.Background()) > 0 {
		return r.streamQueued(ctx, g, from, opts)
	}
	progress := r.log.Progress(from.before, from.answers)
	defer progress.Close()
	for e, runErr := range g.Stream(ctx, from.input, opts) {
		progress.Event(e)
		if e.Kind == graph.EventEnd {
			snap, err = e.State, runErr
		}
	}
	return snap, err
}

// systemUser returns the principal of the command's runs and decisions.
func systemUser() string {
	u, err := user.Current()
	if err != nil {
		return "uid " + strconv.Itoa(os.Getuid()) // A container's user may have no name.
	}
	return u.Username
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
