package main

import (
	_ "embed"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/deepgraph-go/deepgraph/examples/report/internal/table"
)

//go:embed sales.csv
var sample []byte

// A job is all that a run needs from outside. It is saved with the run, so a
// later process needs neither the flags nor the file.
type job struct {
	Name  string
	CSV   []byte
	Read  table.Options
	Out   string // Out is an absolute path.
	Model string
}

func (j job) table() (*table.Table, error) { return table.Parse(j.CSV, j.Read) }

// newJob checks all that it can, so that a mistake costs no model call.
func (c command) newJob() (j job, err error) {
	j = job{Name: "sales.csv", CSV: sample, Read: c.read, Model: c.model}
	if c.file != "" {
		j.Name = filepath.Base(c.file)
		j.CSV, err = readAtMost(c.file, table.MaxBytes+1)
		if err != nil {
			return j, err
		}
	}
	if _, err := j.table(); err != nil {
		return j, fmt.Errorf("%s: %w", j.Name, err)
	}
	if _, err := chooseModel(j.Model); err != nil {
		return j, err
	}
	j.Out, err = filepath.Abs(c.out)
	if err != nil {
		return j, err
	}
	if db, err := filepath.Abs(c.db); err == nil && db == j.Out {
		return j, fmt.Errorf("-db and -out both name %s", c.out)
	}
	if err := checkTarget(j.Out); err != nil {
		return j, fmt.Errorf("%w, or choose another file with -out", err)
	}
	return j, nil
}

func readAtMost(path string, n int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, n))
}
