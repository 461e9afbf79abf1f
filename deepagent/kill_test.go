package deepagent_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/checkpoint/bolt"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/modeltest"
	"github.com/deepgraph-go/deepgraph/state"
	"github.com/deepgraph-go/deepgraph/tool"
)

var kills = flag.Int("kills", 20, "how many times TestKill kills its child process")

const victimEnv = "DEEPGRAPH_TEST_VICTIM"

// A job is what the process to be killed works on.
type job struct {
	Path, Thread string
	Paid         []string // so that it can answer a call in doubt truthfully
}

// The victim reports on standard output, a line at a time:
//
//	run NAME        it is making a model call or a tool call
//	ack ID          it has been told that a message is saved
//	approve NAME ID it is about to approve a payment
//	write           it is about to commit
func say(words ...string) { fmt.Println(strings.Join(words, " ")) }

// play is every agent's model. A call's id names it across restarts, and a
// reply's text names the reply.
func play(ctx context.Context, req model.Request) (model.Message, error) {
	me, turn := req.Messages[0].Text(), 0
	var results []string
	for _, m := range req.Messages {
		switch m.Role {
		case model.RoleAssistant:
			turn++
		case model.RoleTool:
			results = append(results, m.Text())
		}
	}
	name := fmt.Sprintf("%s/reply%d", me, turn)
	say("run", name)
	use := func(tool string, n int) model.Call { return call(fmt.Sprintf("%s/%s%d", me, tool, n), tool, `{}`) }
	hand := func(to, sub string) model.Call { return task(me+"/"+sub, to, me+"/"+sub) }
	var turns [][]model.Call
	switch graph.TaskFrom(ctx).Graph() {
	case "lead":
		turns = [][]model.Call{{hand("payer", "a"), use("work", 0), hand("payer", "b"), hand("team", "c")}, {use("pay", 0)}}
	case "team":
		turns = [][]model.Call{{hand("payer", "d"), hand("payer", "e")}}
	default:
		turns = [][]model.Call{{use("work", 0)}, {use("pay", 0), use("work", 1)}, {use("pay", 1)}}
	}
	if turn < len(turns) {
		return model.Assistant(name, turns[turn]...), nil
	}
	return model.Assistant(name + " (" + strings.Join(results, ", ") + ")"), nil
}

const (
	payments    = 9
	payerAnswer = "/reply3 (ok, ok, ok, ok)"
	finalAnswer = "lead/reply2 (lead/a" + payerAnswer + ", ok, lead/b" + payerAnswer +
		", lead/c/reply1 (lead/c/d" + payerAnswer + ", lead/c/e" + payerAnswer + "), ok)"
)

// A talkative saver announces its writes, so that kills land inside them too.
type (
	talkativeSaver struct{ checkpoint.Saver }
	talkativeClaim struct{ checkpoint.Claim }
)

func (s talkativeSaver) Claim(ctx context.Context, thread string, token checkpoint.Token) (checkpoint.Claim, error) {
	c, err := s.Saver.Claim(ctx, thread, token)
	return talkativeClaim{c}, err
}

func (c talkativeClaim) Write(ctx context.Context, b checkpoint.Batch) error {
	say("write")
	return c.Claim.Write(ctx, b)
}

func victimAgent(saver checkpoint.Saver) (*graph.Graph, error) {
	act := func(ctx context.Context, _ struct{}) (string, error) {
		c, _ := agent.CallFrom(ctx)
		say("run", c.ID)
		return "ok", nil
	}
	config := deepagent.Config{
		Model: modeltest.Func(play), Tools: []tool.Tool{tool.New("work", "Works.", act), tool.New("pay", "Pays.", act)},
		InterruptOn: agent.Gate("pay"), SubAgents: []deepagent.SubAgent{worker("payer")},
	}
	team, err := deepagent.New(config)
	if err != nil {
		return nil, err
	}
	config.Name, config.Checkpointer = "lead", talkativeSaver{saver}
	config.CompiledSubAgents = []compiled.SubAgent{{Name: "team", Description: "A team.", Runnable: compiled.Graph(team)}}
	return deepagent.New(config)
}

func victim(encoded string) (status int) {
	var j job
	err := json.Unmarshal([]byte(encoded), &j)
	if err == nil {
		err = j.finish(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// finish takes the thread from wherever it is to its end.
func (j job) finish(ctx context.Context) (err error) {
	db, err := bolt.Open(j.Path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	g, err := victimAgent(db)
	if err != nil {
		return err
	}
	opts, in := graph.Options{Thread: j.Thread, Events: graph.EventUpdate}, graph.Resume()
	if _, err := g.State(ctx, opts); errors.Is(err, checkpoint.ErrNotFound) {
		in = agent.Ask("lead")
	}
	for {
		var snap *graph.Snapshot
		for e, err := range g.Stream(ctx, in, opts) {
			snap = e.State
			if err != nil {
				return err
			}
			if e.MessageID != "" {
				say("ack", e.MessageID)
			}
		}
		if snap.Status == checkpoint.Done {
			return nil
		}
		var answers []graph.Answer
		for _, a := range agent.Approvals(snap)[:min(2, len(snap.Interrupts))] {
			if a.InDoubt && slices.Contains(j.Paid, a.CallID) {
				answers = append(answers, a.Respond("ok"))
				continue
			}
			say("approve", a.CallID, a.ID)
			answers = append(answers, a.Approve())
		}
		in = graph.Resume(answers...)
	}
}

// A witness checks what the victims of one thread report against what is stored.
type witness struct {
	job
	acked     []string
	saved     map[string]bool // names of the calls and replies stored at the last kill
	approvals map[string]int  // by payment; an id that is sent again counts once
	sent      map[string]bool
	repeats   int // of calls that were under way at a kill
	ran       map[string]bool
}

func (w *witness) hear(t *testing.T, line string) {
	switch words := strings.Fields(line); words[0] {
	case "ack":
		w.acked = append(w.acked, words[1])
	case "approve":
		if !w.sent[words[2]] {
			w.approvals[words[1]]++
		}
		w.sent[words[2]] = true
	case "run":
		name := words[1]
		if w.saved[name] {
			t.Errorf("%s ran again after it was saved", name)
		}
		if w.ran[name] {
			w.repeats++
		}
		w.ran[name] = true
		if !strings.Contains(name, "/pay") {
			return
		}
		if w.approvals[name] == 0 || slices.Contains(w.Paid, name) {
			t.Errorf("%s was paid without approval or twice: %d approvals, paid so far %q", name, w.approvals[name], w.Paid)
		}
		w.Paid = append(w.Paid, name)
	}
}

// inspect reads the thread, and returns its answer if it is done.
func (w *witness) inspect(t *testing.T) string {
	db, err := bolt.Open(w.Path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	}()
	archive := graph.Archive{Saver: db}
	root, err := archive.State(t.Context(), graph.Options{Thread: w.Thread})
	if errors.Is(err, checkpoint.ErrNotFound) && len(w.acked) == 0 {
		return ""
	}
	children, listErr := archive.Children(t.Context(), w.Thread)
	if err = errors.Join(err, listErr); err != nil {
		t.Fatal(err)
	}
	messages := state.Messages.Get(root)
	for _, c := range children {
		snap, err := archive.State(t.Context(), graph.Options{Thread: w.Thread, Namespace: c.Namespace})
		if err != nil {
			t.Fatal(err)
		}
		messages = append(messages, state.Messages.Get(snap)...)
	}
	ids := map[string]bool{}
	for _, m := range messages {
		ids[m.ID], w.saved[m.CallID] = true, true
		if m.Role == model.RoleAssistant {
			w.saved[strings.Fields(m.Text())[0]] = true
		}
	}
	for _, id := range w.acked {
		if !ids[id] {
			t.Errorf("message %s was acknowledged and is lost", id)
		}
	}
	if root.Status != checkpoint.Done {
		return ""
	}
	return agent.Answer(root)
}

// watch runs a victim and kills it once it has said so many lines. It reports
// whether the kill came before the victim's end.
func (w *witness) watch(t *testing.T, lines int) (killed bool) {
	encoded, _ := json.Marshal(w.job)
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), victimEnv+"="+string(encoded), "GORACE=atexit_sleep_ms=0"), os.Stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for said := bufio.NewScanner(out); said.Scan(); {
		lines--
		if lines == 0 {
			_ = cmd.Process.Kill() // it may just have ended
		}
		w.hear(t, said.Text())
	}
	if err := cmd.Wait(); err != nil && lines > 0 {
		t.Fatalf("the victim failed: %v", err)
	} else if cmd.ProcessState.Exited() && cmd.ProcessState.ExitCode() != 0 && os.PathSeparator == '/' {
		t.Fatalf("the victim failed before the kill: %v", err)
	}
	return !cmd.ProcessState.Success()
}

func TestKill(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	path := filepath.Join(t.TempDir(), "runs.db")
	var killed, threads, repeats, doubts int
	for ; killed < *kills && !t.Failed(); threads++ {
		w := &witness{
			job:   job{Path: path, Thread: fmt.Sprint("thread-", threads)},
			saved: map[string]bool{}, approvals: map[string]int{}, sent: map[string]bool{}, ran: map[string]bool{},
		}
		answer := ""
		for answer == "" && !t.Failed() {
			lines := 1 + rng.IntN(40)
			if killed >= *kills {
				lines = 1 << 30
			}
			if w.watch(t, lines) {
				killed++
			}
			answer = w.inspect(t)
		}
		if answer != finalAnswer || len(w.Paid) != payments {
			t.Errorf("%s ended with %q after payments %q", w.Thread, answer, w.Paid)
		}
		repeats += w.repeats
		for _, n := range w.approvals {
			doubts += n - 1
		}
	}
	t.Logf("%d kills over %d threads; %d unsaved calls ran again; %d payments had to be approved again", killed, threads, repeats, doubts)
}
