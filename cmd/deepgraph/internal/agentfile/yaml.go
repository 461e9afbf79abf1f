package agentfile

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxBytes = 1 << 20

	// These bound the file with each alias written out.
	maxExpanded = 8 << 20
	maxValues   = 50_000
	maxDepth    = 100
)

// ToJSON returns the text of an agent file as JSON, with its keys in order.
func ToJSON(text string) ([]byte, error) {
	var r report
	root := parse(&r, text)
	if err := r.err(); err != nil {
		return nil, err
	}
	return root.appendJSON(nil), nil
}

// readText returns the text of the file that r is about, with LF line ends.
func readText(r *report) string {
	data, err := readUpTo(r.path, maxBytes+1)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		r.addf(0, `there is no such agent file: name one with -f, or make one with "deepgraph init"`)
	case err != nil:
		r.addf(0, "%v", err)
	case len(data) > maxBytes:
		r.addf(0, "an agent file may be at most 1 MiB")
	}
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(data)) // Damage decodes as U+FFFD.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	damage := strings.IndexAny(text, "\x00"+string(utf8.RuneError))
	if damage >= 0 && r.err() == nil {
		r.addf(1+strings.Count(text[:damage], "\n"), "this is not UTF-8 text: save the file as UTF-8")
	}
	return text
}

func readUpTo(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // It was only read.
	return io.ReadAll(io.LimitReader(f, limit))
}

// parse returns the one document in text, or reports why it cannot.
func parse(r *report, text string) (root entry) {
	documents := yaml.NewDecoder(strings.NewReader(forParser(text)))
	for r.err() == nil {
		var document yaml.Node
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			reportSyntax(r, text, err)
			break
		}
		body := newEntry(document.Content[0], "the file")
		switch {
		case !body.given():
		case root.given():
			r.addf(body.line, "a second YAML document starts here: an agent file has one")
		default:
			root = body
			c := checker{report: r}
			c.check(body.node, 0)
		}
	}
	if !root.given() && r.err() == nil {
		r.addf(1, `the file is empty: it needs at least a "model"`)
	}
	return root
}

var (
	versionDirective = regexp.MustCompile(`(?m)^%YAML +1\.2`)
	escapeOrPair     = regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\.`)
)

// forParser rewrites the two valid things that the parser refuses: a directive
// for YAML 1.2, and the surrogate pairs in which JSON may write an emoji.
func forParser(text string) string {
	if !json.Valid([]byte(text)) {
		return versionDirective.ReplaceAllString(text, "%YAML 1.1")
	}
	return escapeOrPair.ReplaceAllStringFunc(text, func(escape string) string {
		if len(escape) == 2 {
			return escape
		}
		var character string
		_ = json.Unmarshal([]byte(`"`+escape+`"`), &character) // It is part of valid JSON.
		return character
	})
}

// A checker walks a document with its aliases written out. Once it has found
// nothing, entries can follow aliases and merges without care.
type checker struct {
	*report
	values, bytes int
}

// check reports what is wrong in n, and returns false once a limit is passed.
func (c *checker) check(n *yaml.Node, depth int) bool {
	line := n.Line
	n = dealias(n)
	c.values++
	c.bytes += len(n.Value)
	switch {
	case depth > maxDepth:
		c.addf(line, "values may be nested at most %d deep, and an alias may not be inside its own anchor", maxDepth)
		return false
	case c.values > maxValues, c.bytes > maxExpanded:
		c.addf(line, "the file may have %d values and %d MiB of text, counting what its aliases expand to", maxValues, maxExpanded>>20)
		return false
	case n.Style&yaml.TaggedStyle != 0 && n.ShortTag() != "!!str":
		c.addf(line, "the YAML tag %s is not supported", n.Tag)
	}
	for _, child := range n.Content {
		if !c.check(child, depth+1) {
			return false
		}
	}
	if n.Kind == yaml.MappingNode {
		c.checkKeys(n)
	}
	return true
}

func (c *checker) checkKeys(mapping *yaml.Node) {
	seen := map[string]bool{}
	for key, value := range pairs(mapping) {
		if seen[key.Value] {
			c.addf(key.Line, "the key %.60q is given twice", key.Value)
		}
		seen[key.Value] = true
		for _, source := range mergeSources(key, value) {
			if source.Kind != yaml.MappingNode {
				c.addf(key.Line, "<< can merge only mappings")
			}
		}
	}
}
