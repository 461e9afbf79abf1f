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

var decisionFlags = []struct {
	decision agent.Decision
	usage    string
}{
	{agent.Approve, "run the call of the approval `ID`"},
	{agent.Reject, "do not run the call, and tell the model why: `ID[=REASON]`"},
	{agent.Edit, "run the call with other arguments: `ID=JSON`"},
	{agent.Respond, "do not run the call, and give the model a result: `ID=TEXT`"},
}

func (a *app) resumeCommand() *cobra.Command {
	values := make([][]string, len(decisionFlags))
	cmd := &cobra.Command{
		Use:   "resume THREAD",
		Short: "Answer approvals, or continue a run that stopped",
		Long: "Answer a thread's approvals. Each decision may be repeated, and an ID may be\n" +
			"any prefix that is unique in the thread. If one is wrong, nothing changes.\n\n" +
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
			return a.execute(cmd.Context(), args[0], toWrite, func(ctx context.Context, s *store) (start, error) {
				return a.planResume(ctx, s, args[0], decisions)
			})
		},
	}
	for i, flag := range decisionFlags {
		// Not a StringSlice, which would split values at commas.
		cmd.Flags().StringArrayVar(&values[i], string(flag.decision), nil, flag.usage)
		_ = cmd.RegisterFlagCompletionFunc(string(flag.decision), a.completeApprovals) // The flag exists.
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
		problem = "needs the ID of an approval"
	case !utf8.ValidString(value):
		problem = "is not UTF-8 text"
	case kind == agent.Approve && hasValue:
		problem = "takes only an ID: to change the arguments, use --edit ID=JSON"
	case kind == agent.Respond && strings.TrimSpace(value) == "":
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
	if d.kind == agent.Edit {
		return threads.Reply{ID: id, Decision: d.kind, Value: json.RawMessage(d.value)}
	}
	return threads.Reply{ID: id, Decision: d.kind, Text: d.value}
}

// match returns the one of pending that d is about.
func (d decision) match(pending []agent.Approval) (agent.Approval, error) {
	found := slices.DeleteFunc(slices.Clone(pending), func(a agent.Approval) bool { return !strings.HasPrefix(a.ID, d.prefix) })
	switch {
	case len(pending) == 0:
		return agent.Approval{}, refusef("no approval %.40q is waiting: the thread has none", d.prefix)
	case len(found) == 0:
		return agent.Approval{}, refusef("no approval %.40q is waiting; it may have been answered. These are: %s", d.prefix, idsOf(pending))
	case len(found) > 1:
		return agent.Approval{}, refusef("the prefix %q is ambiguous: it matches %s", d.prefix, idsOf(found))
	}
	return found[0], nil
}

// checkPrefix refuses a prefix that also fits an earlier request of the thread. A
// command that is repeated could otherwise decide a call that no one has seen.
func (d decision) checkPrefix(found agent.Approval, asked []threads.Decision) error {
	for _, other := range asked {
		if other.ID != found.ID && strings.HasPrefix(other.ID, d.prefix) {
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
	return refusef("approval %s (%s) expired at %s, so it takes no decision. To go on without the call: %s",
		late.ID, late.Tool, localTime(late.Deadline), a.commandFor("resume", thread, a.file))
}

func idsOf(approvals []agent.Approval) string {
	var ids []string
	for _, a := range approvals {
		ids = append(ids, fmt.Sprintf("%s (%s)", a.ID, a.Tool))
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
	pending := answerable(snap)
	replies, err := a.repliesFor(id, decisions, pending, asked)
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
	return resumeWith(pending, answers), nil
}

// repliesFor matches decisions with the approvals that wait. Asked has all of the thread's requests.
func (a *app) repliesFor(thread string, decisions []decision, pending []agent.Approval, asked []threads.Decision) ([]threads.Reply, error) {
	var replies []threads.Reply
	for _, d := range decisions {
		if err := a.refuseExpired(thread, d, asked); err != nil {
			return nil, err
		}
		approval, err := d.match(pending)
		if err != nil {
			return nil, err
		}
		if err := d.checkPrefix(approval, asked); err != nil {
			return nil, err
		}
		replies = append(replies, d.reply(approval.ID))
	}
	return replies, nil
}

func resumeWith(pending []agent.Approval, answers []graph.Answer) start {
	return start{input: graph.Resume(answers...), pending: pending, answers: answers}
}
