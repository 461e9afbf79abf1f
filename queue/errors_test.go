package queue_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/checkpoint"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/queue"
)

func TestErrorsKeepTheirIdentity(t *testing.T) {
	all := []error{errBoom, io.EOF, graph.ErrTimeout, model.ErrAuth, checkpoint.ErrFull, context.DeadlineExceeded, fs.ErrNotExist, syscall.ENOENT}
	failures := []error{errors.Join(errBoom, model.ErrAuth, io.EOF)}
	for _, err := range all {
		failures = append(failures, fmt.Errorf("while working: %w", err))
	}
	for _, failure := range failures {
		inShop(t, func(t *testing.T, s *shop) {
			s.setTrouble(failure)
			run := s.submit(request("flaky"))
			time.Sleep(time.Hour) // Its events expire.
			_, got := s.Wait(t.Context(), "t", run.ID)

			// A node may return the error of another run.
			s.setTrouble(got)
			_, again := s.Wait(t.Context(), "t", s.submit(request("flaky")).ID)
			for _, target := range all {
				want := errors.Is(failure, target)
				if errors.Is(got, target) != want || errors.Is(again, target) != want {
					t.Errorf("errors.Is(%q, %q) is no longer %v", failure, target, want)
				}
			}
		})
	}
}

func TestStoredErrorTextIsCapped(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.setTrouble(fmt.Errorf("%s: %w", strings.Repeat("é", 1<<20), errBoom))
		run := s.submit(request("flaky"))
		errs := []error{s.look(run).Err}
		for e, err := range s.Stream(t.Context(), "t", run.ID, queue.StreamOptions{}) {
			if e.Kind == 0 {
				t.Fatal(err)
			}
			if e.Err != nil {
				errs = append(errs, e.Err)
			}
		}
		equal(t, len(errs) > 1, true)
		for _, err := range errs {
			wantError(t, err, errBoom)
			equal(t, len(err.Error()) <= 8<<10 && utf8.ValidString(err.Error()), true)
		}
	})
}
