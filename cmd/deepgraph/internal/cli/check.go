package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/duration"
	"github.com/deepgraph-go/deepgraph/compiled"
	"github.com/deepgraph-go/deepgraph/deepagent"
	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/skills"
	"github.com/deepgraph-go/deepgraph/graph"
)

// A checkView is what check prints, in the shape of its JSON.
type checkView struct {
	File      string             `json:"file"`
	Workspace string             `json:"workspace"`
	Store     []agentfile.Route  `json:"store,omitempty"`
	Budget    graph.Budget       `json:"budget"`
	Agents    []agentView        `json:"agents"`
	Remotes   []agentfile.Remote `json:"remote_subagents,omitempty"`
	Schedules []scheduleView     `json:"schedules,omitempty"`
	Warnings  []string           `json:"warnings"`
	Missing   []string           `json:"missing"`

	// Stranded is nil unless the threads of --db were checked.
	Stranded []strandedView `json:"stranded,omitzero"`
	failure
}

// An agentView is what one agent has after inheritance.
type agentView struct {
	Name        string                      `json:"name"`
	Above       []string                    `json:"above,omitempty"`
	Model       string                      `json:"model"`
	Fallbacks   []string                    `json:"fallback_models,omitempty"`
	Mode        compiled.Mode               `json:"mode,omitempty"`
	Tools       []string                    `json:"tools"`
	Deferred    []string                    `json:"deferred,omitempty"`
	InterruptOn map[string][]agent.Decision `json:"interrupt_on"`
	Expires     map[string]string           `json:"expires,omitempty"` // The keys are those of InterruptOn.
	Roles       map[string]agent.Role       `json:"roles,omitempty"`   // So are these.
	Permissions []ruleView                  `json:"permissions"`
	Shell       *shellView                  `json:"shell,omitempty"`
	Skills      []string                    `json:"skills"`
	Memory      []string                    `json:"memory"`
}

// A ruleView is a permission, with the keys of the agent file.
type ruleView struct {
	Operations []files.Operation `json:"operations"`
	Paths      []string          `json:"paths"`
	Mode       files.Mode        `json:"mode"`
	Expires    string            `json:"expires,omitempty"`
	Role       agent.Role        `json:"role,omitempty"`
}

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check [--db DATABASE]",
		Short: "Check the agent file, and show what each agent really has",
		Long: "Check the agent file, and show each agent's model, tools, gates and permissions\n" +
			"after inheritance. It starts the MCP servers to list their tools. It calls no\n" +
			"model and needs no API key.\n\n" +
			"With --db, also list the unfinished threads there that this file could not go on\n" +
			"with, and exit with 1 if there are any. The database is only read.",
		Args:              noFile,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := interruptible(cmd.Context())
			opened, err := a.openAgent(ctx, agentfile.Check)
			if err == nil {
				opened.Close()
			}
			stop()
			if err != nil {
				return err
			}
			v := a.viewOfAgent(cmd.Context(), opened)
			err = opened.ServerErr
			if cmd.Flags().Changed("db") {
				v.Stranded, err = a.preflight(cmd.Context(), opened)
			}
			v.failure = failureOf(err)
			if len(v.Stranded) > 0 {
				a.status = exitFailed
			}
			if a.json {
				return cmp.Or(a.reply(v), err)
			}
			return cmp.Or(a.printCheck(v), err)
		},
	}
}

func (a *app) viewOfAgent(ctx context.Context, opened *agentfile.Agent) *checkView {
	v := &checkView{
		File: a.file, Workspace: opened.Workspace, Warnings: list(append(opened.Ungated(), opened.Loopholes()...)), Missing: missing(opened),
		Store: opened.Store, Budget: opened.Budget, Schedules: viewOfSchedules(opened),
	}
	v.Remotes = opened.Remotes
	for _, warning := range slices.Concat(opened.Notes, opened.Unpriced) {
		v.warnf("%s", warning)
	}
	if opened.Partial {
		v.warnf("not every MCP server was asked for its tools, so the lists may be short and tool names are unchecked")
	}
	if opened.NoWorkspaceYet {
		v.warnf("the workspace %s does not exist yet: a run will create it", opened.Workspace)
	}
	for i, o := range opened.Outlines {
		view := agentView{
			Name: o.Name, Above: o.Above, Model: o.Model.String(), Tools: list(o.Tools), InterruptOn: map[string][]agent.Decision{},
			Permissions: []ruleView{}, Skills: v.loadSkills(ctx, opened, o), Memory: list(o.Memory), Deferred: o.Deferred,
		}
		if o.Unmatched != nil && !opened.Partial {
			v.warnf("subagent %q goes without %s: it has no such tool, or the tool cannot be limited to some arguments", o.Name, join(o.Unmatched))
		}
		view.Shell = v.viewOfShell(opened, o)
		for _, m := range o.Fallbacks {
			view.Fallbacks = append(view.Fallbacks, m.String())
		}
		if o.Fork {
			view.Mode = compiled.Fork
		} else if i > 0 {
			view.Mode = compiled.Isolated
		}
		view.Expires = map[string]string{}
		view.Roles = map[string]agent.Role{}
		for name, review := range o.InterruptOn {
			if review.Role != "" {
				view.Roles[name] = review.Role
			}
			if review.Expires > 0 {
				view.Expires[name] = duration.Format(review.Expires)
			}
			view.InterruptOn[name] = review.Decisions
			if len(review.Decisions) == 0 {
				view.InterruptOn[name] = []agent.Decision{agent.Approve, agent.Edit, agent.Reject, agent.Respond}
			}
		}
		for _, r := range o.Permissions {
			view.Permissions = append(view.Permissions, ruleView{r.Operations, r.Paths, r.Mode, duration.Format(r.Expires), r.Role})
		}
		v.Agents = append(v.Agents, view)
	}
	return v
}

// missing returns a line for each key or variable that a run would need.
func missing(opened *agentfile.Agent) []string {
	lines := []string{}
	for _, p := range opened.Missing {
		lines = append(lines, p.String())
	}
	return lines
}

// warnf adds a warning, once however many agents share it.
func (v *checkView) warnf(format string, args ...any) {
	w := fmt.Sprintf(format, args...)
	if !slices.Contains(v.Warnings, w) {
		v.Warnings = append(v.Warnings, w)
	}
}

// loadSkills returns the names of an agent's skills, and warns of the skills
// and memory that a run would not find.
func (v *checkView) loadSkills(ctx context.Context, opened *agentfile.Agent, o deepagent.Outline) []string {
	names, backend := []string{}, opened.Disk
	inStore := func(path string) bool {
		_, _, ok := opened.Stored(path)
		return ok
	}
	o.Skills = slices.DeleteFunc(slices.Clone(o.Skills), inStore) // Only a run can read those.
	o.Memory = slices.DeleteFunc(slices.Clone(o.Memory), inStore)
	if backend == nil || opened.NoWorkspaceYet {
		if len(o.Skills)+len(o.Memory) > 0 && opened.Workspace == "" {
			v.warnf("there is no workspace, so skills and memory are read from each thread's own files, which start empty")
		}
		return names
	}
	found, problems, _ := skills.Load(ctx, files.Visible(backend, o.Permissions...), o.Skills...) // Its only error is that of ctx, which does not end.
	for _, s := range found {
		names = append(names, s.Name)
	}
	for _, p := range problems {
		v.warnf("skills: %v", p)
	}
	for _, path := range o.Memory {
		_, err := files.ReadText(ctx, backend, path, 0)
		if errors.Is(err, fs.ErrNotExist) {
			v.warnf("memory: the workspace has no %s yet", path)
		} else if err != nil {
			v.warnf("memory: %v", err)
		}
	}
	return names
}

func (a *app) printCheck(v *checkView) error {
	a.out.Printf("Files: %s", display.Line(cmp.Or(v.Workspace, "in the thread")))
	var routes []string
	for _, r := range v.Store {
		routes = append(routes, fmt.Sprintf("%s (%s)", r.Path, r.Scope))
	}
	if routes != nil {
		a.out.Printf("Store: %s", display.Line(join(routes)))
	}
	a.out.Printf("Budget of each run: %s", describeBudget(v.Budget))
	for _, view := range v.Agents {
		title := view.Name
		if len(view.Above) > 1 {
			title = strings.Join(view.Above[1:], " › ") + " › " + title
		}
		if view.Mode != "" {
			title += " (" + string(view.Mode) + " subagent)"
		}
		a.out.Printf("\n%s", display.Line(title))
		offered := slices.DeleteFunc(slices.Clone(view.Tools), func(name string) bool { return slices.Contains(view.Deferred, name) })
		rows := [][]string{{"model", view.Model}}
		if len(view.Fallbacks) > 0 {
			rows = append(rows, []string{"fallbacks", join(view.Fallbacks)})
		}
		rows = append(rows, []string{"tools", join(offered)})
		if len(view.Deferred) > 0 {
			rows = append(rows, []string{"deferred", join(view.Deferred)})
		}
		add := func(label string, lines []string) {
			if len(lines) == 0 {
				lines = []string{"none"}
			}
			for _, line := range lines {
				rows = append(rows, []string{label, line})
				label = ""
			}
		}
		var gates, rules []string
		for _, name := range slices.Sorted(maps.Keys(view.InterruptOn)) {
			gates = append(gates, fmt.Sprintf("%s (%s)%s", name, join(view.InterruptOn[name]), expiring(view.Expires[name])+decidedBy(view.Roles[name])))
		}
		for _, r := range view.Permissions {
			rules = append(rules, fmt.Sprintf("%s %s: %s%s", r.Mode, join(r.Operations), join(r.Paths), expiring(r.Expires)+decidedBy(r.Role)))
		}
		add("gates", gates)
		add("permissions", rules)
		if view.Shell != nil {
			add("shell", view.Shell.lines())
		}
		if len(view.Skills) > 0 {
			add("skills", []string{join(view.Skills)})
		}
		if len(view.Memory) > 0 {
			add("memory", []string{join(view.Memory)})
		}
		if err := a.table("  ", rows); err != nil {
			return err
		}
	}
	for _, r := range v.Remotes {
		a.out.Printf("\n%s", display.Line(fmt.Sprintf("%s (remote subagent): the graph %q at %s, with its own tools and gates", r.Name, r.Graph, r.Host)))
	}
	if err := a.printSchedules(v.Schedules); err != nil {
		return err
	}
	if len(v.Warnings)+len(v.Missing) > 0 {
		a.out.Printf("")
	}
	for _, line := range v.Warnings {
		a.out.Printf("warning: %s", display.Line(line))
	}
	for _, line := range v.Missing {
		a.out.Printf("missing for a run: %s", display.Line(line))
	}
	a.printStranded(v.Stranded)
	return nil
}

// expiring follows a gate or a rule, whose time may be "" for none.
func expiring(after string) string {
	if after == "" {
		return ""
	}
	return ", expires after " + after
}

func (a *app) graphCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "graph",
		Short:             "Print the agent as a Mermaid flowchart",
		Args:              noFile,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			opened, err := a.openAgent(cmd.Context(), agentfile.Draw)
			if err != nil {
				return err
			}
			defer opened.Close()
			g, err := opened.Graph(nil)
			if err != nil {
				return err
			}
			for _, line := range missing(opened) {
				a.log.Printf("missing for a run: %s", display.Line(line))
			}
			return a.replyText("mermaid", g.Mermaid())
		},
	}
}

func decidedBy(role agent.Role) string {
	if role == "" {
		return ""
	}
	return ", decided by the role " + string(role)
}
