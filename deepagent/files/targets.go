package files

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/deepgraph-go/deepgraph/deepagent/internal/paths"
	"github.com/deepgraph-go/deepgraph/model"
)

// targetsOf returns every clean path that a file tool might take from a call's
// arguments. A decoder may ignore case, or take either of two equal keys, so all
// of them count. Foreign says that the tool is somebody else's.
func targetsOf(c model.Call, foreign bool) ([]string, error) {
	args, err := argumentsOf(c)
	if err != nil {
		return nil, fmt.Errorf("invalid arguments: %w", err)
	}
	var targets []string
	for _, arg := range args {
		var value string
		err := json.Unmarshal(arg.value, &value)
		switch {
		case arg.isPath():
			if err != nil {
				return nil, fmt.Errorf("invalid arguments: %s must be a string", arg.name)
			}
			p, err := paths.Clean(value)
			if err != nil {
				return nil, err
			}
			targets = append(targets, p)
		case arg.isPattern(c.Name):
			// A foreign tool might follow such a pattern out of its path.
			if foreign && (strings.HasPrefix(value, "/") || strings.Contains(value, "..")) {
				targets = append(targets, "/")
			}
		}
	}
	switch {
	case targets != nil:
		return targets, nil
	case searches(c.Name):
		return []string{"/"}, nil
	}
	return nil, errors.New("invalid arguments: file_path is required")
}

// An argument is one member of a call's JSON object.
type argument struct {
	name  string
	value json.RawMessage
}

func (a argument) is(name string) bool { return strings.EqualFold(a.name, name) }

func (a argument) isPath() bool { return a.is("file_path") || a.is("path") }

func (a argument) isPattern(tool string) bool {
	return tool == toolGlob && a.is("pattern") || tool == toolGrep && a.is("glob")
}

// argumentsOf returns all of a call's arguments, even those of one name.
func argumentsOf(c model.Call) ([]argument, error) {
	d := json.NewDecoder(strings.NewReader(cmp.Or(strings.TrimSpace(c.Args), "{}")))
	open, err := d.Token()
	if err != nil || open != json.Delim('{') {
		return nil, errors.New("they must be a JSON object")
	}
	var args []argument
	for d.More() {
		name, err := d.Token()
		if err != nil {
			return nil, err
		}
		var arg argument
		arg.name, _ = name.(string)
		if err := d.Decode(&arg.value); err != nil {
			return nil, err
		}
		args = append(args, arg)
	}
	return args, nil
}
