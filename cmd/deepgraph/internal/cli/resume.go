package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/text"
	"github.com/deepgraph-go/deepgraph/internal/threads"
)

// answerQuestion is the kind of decision that is about an agent's question, and not an approval.
const answerQuestion agent.Decision = "answer"

// allowAlways is the kind of decision that approves a call, and later ones like it.
const allowAlways agent.Decision = "always"

var decisionFlags = []struct {
	decision agent.Decision
	usage    string
}{
	{agent.Approve, "run the call of the approval `ID`"},
	{allowAlways, "run the call of the approval `ID`, and its agent's later calls of that tool in this thread"},
	{agent.Reject, "do not run the call, and tell the model why: `ID[=REASON]`"},
	{agent.Edit, "run the call with other arguments: `ID=JSON`"},
	{agent.Respond, "do not run the call, and give the model a result: `ID=TEXT`"},
	{answerQuestion, "answer an agent's question with a choice or other text: `ID=TEXT`"},
}

func (a *app) resumeCommand() *cobra.Command {
	values := make([][]string, len(decisionFlags))
	cmd := &cobra.Command{
		Use:   "resume THREAD",
		Short: "Answer approvals and questions, or continue a run that stopped",
		Long: "Answer a thread's approvals and questions. Each flag may be repeated, and an ID\n" +
			"may be any prefix that is unique in the thread. If one is wrong, nothing changes.\n\n" +
			"With no decision, continue a run that crashed, failed or was cancelled.",
		Args:              one("THREAD"),
		ValidArgsFunction: a.completeThread,
		RunE: func(cmd *cobra.Command, args []string) error {
			var decisions []decision
			for i, flag := range decisionFlags {
				for _, value := range values[i] {
					d, err := parseDecision(flag.decision, value)
					if err != nil {
						return err
					}
					decisions = append(decisions, d)
				}
			}
			if a.server != "" {
				return a.resumeOnServer(cmd.Context(), args[0], decisions)
			}
			id, err := a.findToResume(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.execute(cmd.Context(), id, toWrite, func(ctx context.Context, s *store) (start, error) {
				return a.planResume(ctx, s, id, decisions)
			})
		},
	}
	a.addModelFlag(cmd)
	for i, flag := range decisionFlags {
		// Not a StringSlice, which would split values at commas.
		cmd.Flags().StringArrayVar(&values[i], string(flag.decision), nil, flag.usage)
		_ = cmd.RegisterFlagCompletionFunc(string(flag.decision), a.completeIDs(flag.decision)) // The flag exists.
	}
	return cmd
}

// A decision is the value of one flag.
type decision struct {
	kind          agent.Decision
	prefix, value string
}

func parseDecision(kind agent.Decision, flag string) (decision, error) {
	prefix, value, hasValue := strings.Cut(flag, "=")
	var problem string
	switch {
	case prefix == "":
		problem = "needs the ID of the " + subjectOf(kind)
	case !utf8.ValidString(value):
		problem = "is not UTF-8 text"
	case (kind == agent.Approve || kind == allowAlways) && hasValue:
		problem = "takes only an ID: to change the arguments, use --edit ID=JSON"
	case (kind == agent.Respond || kind == answerQuestion) && strings.TrimSpace(value) == "":
		problem = "takes ID=TEXT, and the text cannot be empty"
	case kind == agent.Edit:
		var object map[string]json.RawMessage
		err := json.Unmarshal([]byte(value), &object)
		if err != nil || object == nil {
			problem = `takes ID=JSON, with all the arguments as one object, such as 3f2a='{"amount": 5}'`
		}
	}
	if problem != "" {
		return decision{}, refusef("--%s %s", kind, problem)
	}
	return decision{kind, prefix, value}, nil
}

// reply returns the decision as a reply to the interrupt with the given id.
func (d decision) reply(id string) threads.Reply {
	switch d.kind {
	case agent.Edit:
		return threads.Reply{ID: id, Decision: d.kind, Value: json.RawMessage(d.value)}
	case allowAlways:
		return threads.Reply{ID: id, Decision: agent.Approve, Always: true}
	case answerQuestion:
		return threads.Reply{ID: id, Text: d.value}
	}
	return threads.Reply{ID: id, Decision: d.kind, Text: d.value}
}

// subjectOf names what a kind of decision is about.
func subjectOf(kind agent.Decision) string {
	if kind == answerQuestion {
		return "question"
	}
	return "approval"
}

// A candidate is an interrupt that a decision could be about.
type candidate struct{ id, about string }

// candidatesFor returns what waits for a kind of decision in a snapshot, which may be nil.
func candidatesFor(kind agent.Decision, snap *graph.Snapshot) (all []candidate) {
	if kind == answerQuestion {
		for _, q := range openQuestions(snap) {
			all = append(all, candidate{q.ID, text.Truncate(q.Text, 40)})
		}
		return all
	}
	for _, a := range answerable(snap) {
		all = append(all, candidate{a.ID, a.Tool})
	}
	return all
}

// match returns the id of the interrupt that d is about.
func (d decision) match(snap *graph.Snapshot) (string, error) {
	meant := func(c candidate) bool { return strings.HasPrefix(c.id, d.prefix) }
	pending := candidatesFor(d.kind, snap)
	found := slices.DeleteFunc(slices.Clone(pending), func(c candidate) bool { return !meant(c) })
	switch {
	case len(found) == 1:
		return found[0].id, nil
	case len(found) > 1:
		return "", refusef("the prefix %q is ambiguous: it matches %s", d.prefix, idsOf(found))
	case slices.ContainsFunc(candidatesFor(answerQuestion, snap), meant):
		return "", refusef("%q is a question and not an approval: use --answer ID=TEXT", d.prefix)
	case len(pending) == 0:
		return "", refusef("no %s %.40q is waiting: the thread has none", subjectOf(d.kind), d.prefix)
	}
	return "", refusef("no %s %.40q is waiting; it may have been answered. These are: %s", subjectOf(d.kind), d.prefix, idsOf(pending))
}

// checkPrefix refuses a prefix that also fits an earlier request of the thread. A
// command that is repeated could otherwise decide a call that no one has seen.
func (d decision) checkPrefix(found string, asked []threads.Decision) error {
	for _, other := range asked {
		if other.ID != found && strings.HasPrefix(other.ID, d.prefix) {
			return refusef("the prefix %q is ambiguous: it also matches %s, which is no longer waiting. Give the whole id", d.prefix, other.ID)
		}
	}
	return nil
}

// refuseExpired refuses a decision if all the requests that it could be about have expired.
func (a *app) refuseExpired(thread string, d decision, asked []threads.Decision) error {
	meant := slices.DeleteFunc(slices.Clone(asked), func(other threads.Decision) bool { return !strings.HasPrefix(other.ID, d.prefix) })
	if len(meant) == 0 || slices.ContainsFunc(meant, func(other threads.Decision) bool { return other.Stage != threads.StageExpired }) {
		return nil
	}
	late := meant[len(meant)-1]
	if late.Tool == "" {
		return refusef("question %s expired at %s, so it takes no answer. To go on without one: %s",
			late.ID, localTime(late.Deadline), a.commandFor("resume", thread, a.file))
	}
	return refusef("approval %s (%s) expired at %s, so it takes no decision. To go on without the call: %s",
		late.ID, late.Tool, localTime(late.Deadline), a.commandFor("resume", thread, a.file))
}

func idsOf(candidates []candidate) string {
	var ids []string
	for _, c := range candidates {
		ids = append(ids, fmt.Sprintf("%s (%s)", c.id, c.about))
	}
	return text.Some(ids)
}

func join[S ~string](words []S) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = string(w)
	}
	return strings.Join(texts, ", ")
}

// planResume checks the decisions against what waits in a thread.
func (a *app) planResume(ctx context.Context, s *store, id string, decisions []decision) (start, error) {
	t, err := s.thread(ctx, id)
	if err != nil {
		return start{}, err
	}
	snap, err := t.State(ctx, "")
	if err != nil {
		return start{}, err
	}
	if snap == nil {
		return start{}, refusef("thread %q has never run, so there is nothing to continue", id)
	}
	asked, err := t.Decisions(ctx, snap)
	if err != nil {
		return start{}, err
	}
	replies, err := a.repliesFor(id, decisions, snap, asked)
	if err != nil {
		return start{}, err
	}
	answers, err := threads.Answers(snap, replies...)
	if err != nil {
		return start{}, asRefusal(err)
	}
	last := t.Head.Metadata[fileKey]
	if last != "" && !sameFile(last, a.file) {
		a.log.Block("! ", fmt.Sprintf("The thread last ran with the agent file %s, not %s.", last, a.file))
	}
	next := resumeWith(snap, answers)
	next.always = allowedAlways(snap, replies)
	return next, nil
}

// repliesFor matches decisions with what waits in a snapshot. Asked has all of the thread's requests.
func (a *app) repliesFor(thread string, decisions []decision, snap *graph.Snapshot, asked []threads.Decision) ([]threads.Reply, error) {
	var replies []threads.Reply
	for _, d := range decisions {
		if err := a.refuseExpired(thread, d, asked); err != nil {
			return nil, err
		}
		id, err := d.match(snap)
		if err != nil {
			return nil, err
		}
		if err := d.checkPrefix(id, asked); err != nil {
			return nil, err
		}
		replies = append(replies, d.reply(id))
	}
	return replies, nil
}

// allowedAlways returns the approvals of a snapshot that the replies allow always.
func allowedAlways(snap *graph.Snapshot, replies []threads.Reply) []agent.Approval {
	return slices.DeleteFunc(agent.Approvals(snap), func(approval agent.Approval) bool {
		return !slices.ContainsFunc(replies, func(r threads.Reply) bool { return r.ID == approval.ID && r.Always })
	})
}

// announceAlways says what has been allowed, once the thread has taken the decisions.
func (a *app) announceAlways(allowed []agent.Approval) {
	for _, approval := range allowed {
		a.log.Always(approval)
	}
}

func resumeWith(before *graph.Snapshot, answers []graph.Answer) start {
	return start{input: graph.Resume(answers...), before: before, answers: answers}
}
