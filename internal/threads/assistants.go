package threads

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/internal/wire"
	"github.com/deepgraph-go/deepgraph/store"
)

// An Assistant is a graph with settings that someone has saved. It is one item of the
// store, so that each change of it is atomic.
type Assistant struct {
	ID    string `json:"id"`
	Owner string `json:"owner,omitempty"`

	// Current is the number of the version in use. Versions has the oldest first.
	Current  int       `json:"current"`
	Versions []Version `json:"versions"`

	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
}

// A Version is an assistant's settings at one time.
type Version struct {
	Number  int       `json:"number"`
	Created time.Time `json:"created"`

	Graph       string      `json:"graph"`
	Name        string      `json:"name"`
	Description *string     `json:"description,omitempty"`
	Config      wire.Config `json:"config,omitzero"`
	Context     wire.Object `json:"context,omitempty"`
	Metadata    wire.Object `json:"metadata,omitempty"`
}

// Version returns the one with the given number, if it is kept.
func (a *Assistant) Version(number int) (Version, bool) {
	i := slices.IndexFunc(a.Versions, func(v Version) bool { return v.Number == number })
	if i < 0 {
		return Version{}, false
	}
	return a.Versions[i], true
}

// An assistant keeps its newest versions, as many as fit these limits.
const (
	maxVersion     = 256 << 10
	maxVersions    = 100
	maxAllVersions = store.MaxValue - 8<<10
)

// Add makes v the assistant's next version, and its current one.
func (a *Assistant) Add(v Version) error {
	v.Number, v.Created = 1, time.Now().UTC()
	if n := len(a.Versions); n > 0 {
		v.Number = a.Versions[n-1].Number + 1
	}
	size := v.size()
	if size > maxVersion {
		return invalid("an assistant's settings may be 256 KiB, and these are %d bytes", size)
	}
	oldest := len(a.Versions)
	for oldest > 0 && len(a.Versions)-oldest+1 < maxVersions {
		size += a.Versions[oldest-1].size()
		if size > maxAllVersions {
			break
		}
		oldest--
	}
	a.Versions = append(a.Versions[oldest:], v)
	a.Current = v.Number
	return nil
}

func (v Version) size() int {
	data, _ := json.Marshal(v) // It was decoded from JSON.
	return len(data)
}

// assistants returns where they are stored. That is outside every user's items, and no
// client can put an item under a label that has a dot.
func (s *Service) assistants() store.Space[Assistant] {
	return store.At[Assistant]("deepgraph.assistants").In(s.archive.Saver)
}

func (p Principal) reaches(a *Assistant) bool { return p.controls(withOwner(nil, a.Owner)) }

func errNoAssistant(id string) error {
	return fmt.Errorf("assistant %.64q: %w", id, checkpoint.ErrNotFound)
}

// Assistant returns a saved one that the principal owns, or any for an admin. Any other
// is [checkpoint.ErrNotFound].
func (s *Service) Assistant(ctx context.Context, id string) (Assistant, error) {
	item, err := s.assistantItem(ctx, id)
	return item.Value, err
}

func (s *Service) assistantItem(ctx context.Context, id string) (store.Item[Assistant], error) {
	item, err := s.assistants().Get(ctx, id)
	missing := errors.Is(err, checkpoint.ErrNotFound) || errors.Is(err, graph.ErrNoStore) || CheckID("assistant", id) != nil
	if missing || hidesDamage(ctx, err) || err == nil && !PrincipalOf(ctx).reaches(&item.Value) {
		return store.Item[Assistant]{}, errNoAssistant(id)
	}
	return item, err
}

// Assistants yields, by id, those that [Service.Assistant] would return. One that cannot
// be read is yielded to an admin as an error, and the rest follow.
func (s *Service) Assistants(ctx context.Context) iter.Seq2[Assistant, error] {
	return func(yield func(Assistant, error) bool) {
		for item, err := range s.assistants().List(ctx, "") {
			hidden := errors.Is(err, graph.ErrNoStore) || hidesDamage(ctx, err) || err == nil && !PrincipalOf(ctx).reaches(&item.Value)
			if !hidden && !yield(item.Value, err) {
				return
			}
		}
	}
}

// AddAssistant saves one that the principal owns, or fails with [checkpoint.ErrExists].
// If another's has the id, it fails with [checkpoint.ErrNotFound].
func (s *Service) AddAssistant(ctx context.Context, id string, first Version) (Assistant, error) {
	if err := CheckID("assistant", id); err != nil {
		return Assistant{}, err
	}
	a := Assistant{ID: id, Owner: PrincipalOf(ctx).Name}
	if err := a.Add(first); err != nil {
		return Assistant{}, err
	}
	a.Created = a.Versions[0].Created
	a.Updated = a.Created
	err := s.assistants().Put(ctx, id, a, store.Options{IfVersion: new(int64)})
	if !errors.Is(err, checkpoint.ErrVersion) {
		return a, storeRefusal(err)
	}
	if _, err := s.Assistant(ctx, id); err != nil {
		return Assistant{}, err
	}
	return Assistant{}, fmt.Errorf("assistant %q %w", id, checkpoint.ErrExists)
}

// UpdateAssistant stores what change makes of an assistant. It calls change again if
// another write has come between.
func (s *Service) UpdateAssistant(ctx context.Context, id string, change func(*Assistant) error) (Assistant, error) {
	if _, err := s.Assistant(ctx, id); err != nil {
		return Assistant{}, err
	}
	var changed Assistant
	err := s.assistants().Update(ctx, id, func(a *Assistant) error {
		if a.ID == "" || !PrincipalOf(ctx).reaches(a) {
			return errNoAssistant(id)
		}
		a.Updated = time.Now().UTC()
		err := change(a)
		changed = *a
		return err
	}, store.Options{})
	return changed, storeRefusal(err)
}

// DeleteAssistant removes a saved assistant.
func (s *Service) DeleteAssistant(ctx context.Context, id string) error {
	for {
		item, err := s.assistantItem(ctx, id)
		opts := store.Options{IfVersion: &item.Version}
		if IsDamage(err) {
			opts.IfVersion = nil
		} else if err != nil {
			return err
		}
		err = s.assistants().Delete(ctx, id, opts)
		if !errors.Is(err, checkpoint.ErrVersion) {
			return err
		}
	}
}

func (s *Service) eraseAssistants(ctx context.Context, owner Principal) error {
	var errs []error
	for a, err := range s.Assistants(ctx) {
		if err == nil && a.Owner == owner.Name {
			err = s.DeleteAssistant(ctx, a.ID)
		}
		if !errors.Is(err, checkpoint.ErrNotFound) {
			errs = append(errs, err) // One that cannot be read may be theirs.
		}
	}
	return errors.Join(errs...)
}
