package cli

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
)

//go:embed starter.yaml
var starter []byte

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "init",
		Short:             "Write a starter agent file",
		Args:              noFile,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			err := writeStarter(a.file)
			switch {
			case errors.Is(err, fs.ErrExist):
				return refusef("%s already exists: name another file with -f", a.file)
			case err != nil:
				return err
			case a.json:
				return a.replyText("file", a.file)
			}
			next := []string{a.Args[0], "check"}
			if a.file != defaultFile {
				next = append(next, "-f", a.file)
			}
			a.out.Printf("Wrote %s. Choose a model in it, then see what a run needs:\n  %s", display.Line(a.file), display.Command(next...))
			return nil
		},
	}
}

func writeStarter(path string) error {
	content := starter
	if strings.EqualFold(filepath.Ext(path), ".json") {
		line, err := agentfile.ToJSON(string(starter))
		if err != nil {
			return err
		}
		var b bytes.Buffer
		if err := json.Indent(&b, line, "", "  "); err != nil {
			return err
		}
		content = append(b.Bytes(), '\n')
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return cmp.Or(err, f.Close())
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print the version",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			if a.json {
				return a.replyText("version", version())
			}
			return a.replyText("", "deepgraph version "+version())
		},
	}
}
