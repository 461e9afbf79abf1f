package shell

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/confine"
	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/layout"
	"github.com/deepgraph-go/deepgraph/deepagent/shell/internal/process"
)

// A mechanism is one that has been seen to work on this machine.
type mechanism struct {
	name    Mechanism
	run     func(context.Context, confine.Job) (int, error)
	caveats []string
}

// mechanism returns the best one that works and can enforce a layout.
func (c Confined) mechanism(planned layout.Layout, dirs []layout.Dir) (mechanism, error) {
	switch c.By {
	case Landlock:
		return c.landlock(planned)
	case Bubblewrap, "":
	default:
		return mechanism{}, fmt.Errorf("unknown mechanism %q: use %q or %q", c.By, Bubblewrap, Landlock)
	}
	m, cause := c.bubblewrap(dirs)
	if cause == nil {
		return m, nil
	}
	if c.By == Bubblewrap {
		return mechanism{}, fmt.Errorf("%w: %w", ErrNoConfinement, cause)
	}
	m, err := c.landlock(planned)
	if err != nil {
		return mechanism{}, fmt.Errorf("%w; and %w", err, cause)
	}
	if _, warned := warnings.LoadOrStore(cause.Error(), true); !warned {
		slog.Warn("commands are confined by Landlock, which enforces less than bubblewrap", "cause", cause)
	}
	m.caveats = slices.Insert(m.caveats, 0, cause.Error())
	return m, nil
}

// warnings holds the causes that have been logged, since every agent's build meets the same.
var warnings sync.Map

func (c Confined) bubblewrap(dirs []layout.Dir) (mechanism, error) {
	found, err := exec.LookPath("bwrap")
	if err != nil {
		return mechanism{}, errors.New("bubblewrap is not installed: install your distribution's package bubblewrap")
	}
	program := layout.Resolve(found)
	if slices.ContainsFunc(dirs, func(d layout.Dir) bool { return layout.LeadsThrough(found, d.Host) }) {
		return mechanism{}, fmt.Errorf("bubblewrap is %s, which the agent could have written: take the workspace out of PATH", found)
	}
	b := confine.Bubblewrap(program)
	if err := tryOnce(trial{program, c.Network}, b.Try); err != nil {
		return mechanism{}, fmt.Errorf("bubblewrap fails here (%w): it must be up to date and be allowed user namespaces, "+
			"which on Ubuntu takes an AppArmor profile for bwrap, and in a container takes the engine's consent", err)
	}
	return mechanism{name: Bubblewrap, run: b.Run}, nil
}

func (c Confined) landlock(planned layout.Layout) (mechanism, error) {
	l, err := confine.FindLandlock()
	if err == nil {
		err = tryOnce(trial{string(Landlock), c.Network}, l.Try)
	}
	if err != nil {
		return mechanism{}, fmt.Errorf("%w: Landlock fails (%w)", ErrNoConfinement, err)
	}
	if err := l.Check(planned); err != nil {
		return mechanism{}, err
	}

	caveats := []string{"under Landlock, commands can tell whether any path exists"}
	if !c.Network {
		caveats = append(caveats, "under Landlock, a command cannot even listen on a port for itself")
	}
	if caveat := process.Caveat(); caveat != "" {
		caveats = append(caveats, caveat)
	}
	return mechanism{name: Landlock, run: l.Run, caveats: caveats}, nil
}

// A trial is a way of running commands that is to be tried.
type trial struct {
	program string
	network bool
}

// passed holds the trials that have succeeded. A failure is tried again, since it may have been mended.
var passed sync.Map

const trialTimeout = 30 * time.Second

func tryOnce(t trial, try func(ctx context.Context, network bool) error) error {
	if _, ok := passed.Load(t); ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
	defer cancel()
	if err := try(ctx, t.network); err != nil {
		return err
	}
	passed.Store(t, true)
	return nil
}
