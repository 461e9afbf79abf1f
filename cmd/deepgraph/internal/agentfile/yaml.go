package agentfile

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxBytes    = 1 << 20
	maxExpanded = 8 << 20 // with each alias written out

	// The parser's cost grows faster than its input with either of these.
	maxTokens = 50_000
	maxDepth  = 100
)

type kind string // as a message names it

const (
	kindNull   kind = "empty"
	kindText   kind = "text"
	kindNumber kind = "a number"
	kindBool   kind = "true or false"
	kindList   kind = "a list"
	kindMap    kind = "a mapping"
)

// A node is a YAML value with its aliases and merges resolved.
type node struct {
	kind  kind
	text  string  // of a scalar, as it was written
	json  []byte  // of a number or a boolean
	items []entry // of a list or a mapping
	size  int     // roughly, in bytes
}

// An entry is a node in its place.
type entry struct {
	*node
	key  string
	line int
	bare bool // the key has no colon, as b in {a: 1, b}
}

// parse returns the file's one document, or reports why not.
func parse(r *report) (root entry) {
	text := readText(r)
	if r.err() != nil {
		return root
	}
	tokens := slices.DeleteFunc(lexer.Tokenize(text), func(t *token.Token) bool { return t.Type == token.CommentType })
	tokens = rejoinColons(tokens)
	checkCost(r, tokens)
	if checkQuoted(r, tokens); r.err() != nil {
		return root
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		reportSyntax(r, text, err)
		return root
	}
	c := converter{r, map[string]*node{}}
	for _, doc := range file.Docs {
		switch {
		case doc.Body == nil || doc.Body.Type() == ast.DirectiveType:
		case root.node != nil:
			r.addf(lineOf(doc.Body), "a second YAML document starts here: an agent file has one")
		default:
			root = entry{node: c.convert(doc.Body), key: "the file", line: lineOf(doc.Body)}
		}
	}
	if !root.given() && r.err() == nil {
		r.addf(1, `the file is empty: it needs at least a "model"`)
	}
	return root
}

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
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(data)) // damage decodes as U+FFFD
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if i := strings.IndexAny(text, "\x00"+string(utf8.RuneError)); i >= 0 && r.err() == nil {
		r.addf(1+strings.Count(text[:i], "\n"), "this is not UTF-8 text: save the file as UTF-8")
	}
	return text
}

func readUpTo(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // it was only read
	return io.ReadAll(io.LimitReader(f, limit))
}

// rejoinColons mends a list inside braces, as in {a: [openai:gpt]}. The lexer
// splits such an item at its colon, although no space follows it.
func rejoinColons(tokens token.Tokens) (mended token.Tokens) {
	var open []token.Type // the brackets and braces around the token
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		mended = append(mended, t)
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			open = append(open, t.Type)
		case token.SequenceEndType, token.MappingEndType:
			open = open[:max(len(open)-1, 0)]
		case token.StringType:
			inList := len(open) > 0 && open[len(open)-1] == token.SequenceStartType
			if !inList || i+2 >= len(tokens) || tokens[i+1].Type != token.MappingValueType {
				continue
			}
			rest := tokens[i+2]
			if rest.Indicator == token.NotIndicator && strings.HasPrefix(rest.Origin, rest.Value) {
				t.Value += ":" + rest.Value
				i += 2
			}
		}
	}
	return mended
}

func checkCost(r *report, tokens token.Tokens) {
	if len(tokens) > maxTokens {
		r.addf(0, "an agent file may have at most %d YAML tokens", maxTokens)
		return
	}
	flow, block, line := 0, 0, 0
	for _, t := range tokens {
		if t.Position.Line != line {
			block, line = 0, t.Position.Line
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			flow++
		case token.SequenceEndType, token.MappingEndType:
			flow = max(flow-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			block++
		}
		if flow+block > maxDepth {
			r.addf(line, "values may be nested at most %d deep", maxDepth)
			return
		}
	}
}

const tabInText = `this text has a tab in it: use a space, or write the text below a "|"`

// checkQuoted reports the first text in double quotes that the lexer has
// garbled. After one with a tab, it also drops characters of what follows.
func checkQuoted(r *report, tokens token.Tokens) {
	for _, t := range tokens {
		switch {
		case t.Type != token.DoubleQuoteType:
		case strings.ContainsRune(t.Value, utf8.RuneError): // as for "C:\Users\me"
			r.addf(t.Position.Line, "this is not valid YAML: put text that has a backslash in single quotes")
			return
		case strings.Contains(strings.TrimSpace(t.Origin), "\t"):
			r.addf(t.Position.Line, tabInText)
			return
		}
	}
}

var (
	leadingStar = regexp.MustCompile(`([:-] +|[\[,{] *)\*[*./]|(^|[,{]) *\*\S*:( |$)`)
	blockStart  = regexp.MustCompile(`: +[|>][+-]? *$`)
)

// reportSyntax leaves out the parser's excerpt, which could hold a secret.
func reportSyntax(r *report, text string, err error) {
	located, ok := errors.AsType[yaml.Error](err)
	if !ok || located.GetToken() == nil {
		r.addf(0, "this is not valid YAML: %v", err)
		return
	}
	line, hint := located.GetToken().Position.Line, ""
	if lines := strings.Split(text, "\n"); 0 < line && line <= len(lines) {
		switch l := lines[line-1]; {
		case strings.HasPrefix(strings.TrimLeft(l, " "), "\t"):
			hint = "; indent with spaces"
		case strings.HasPrefix(l, "```"):
			hint = "; remove the Markdown fence"
		case strings.HasPrefix(strings.TrimSpace(l), "//"):
			hint = "; a comment starts with #"
		case slices.ContainsFunc(lines[max(line-2, 0):line], func(l string) bool { return strings.Contains(l, "\u00a0") }):
			hint = "; replace the no-break space on this line or the one before with a plain one"
		case strings.Contains(l, "${"):
			hint = `; inside brackets or braces, write "${VAR}" in quotes`
		case strings.Contains(l, `"`) && strings.Contains(l, `\`):
			hint = "; put text that has a backslash in single quotes"
		case strings.Count(l, ": ") > 1 && !strings.Contains(l, "{"):
			hint = "; put text that has a colon in quotes"
		case strings.HasPrefix(located.GetMessage(), "'@'"):
			hint = `; put text that starts with @ in quotes, as in "@writes"`
		case leadingStar.MatchString(l):
			hint = "; put text that starts with * in quotes"
		case strings.HasPrefix(located.GetMessage(), "',' or"):
			hint = "; inside brackets or braces, put a comma between values, and text of several lines in quotes"
		case line > 1 && blockStart.MatchString(lines[line-2]):
			hint = "; indent the text under its key"
		}
	}
	r.addf(line, "this is not valid YAML: %s%s", located.GetMessage(), hint)
}

func lineOf(n ast.Node) int {
	if m, ok := n.(*ast.MappingNode); ok && !m.IsFlowStyle && len(m.Values) > 0 {
		n = m.Values[0].Key
	}
	return n.GetToken().Position.Line
}

// A converter makes nodes. Aliases share theirs, so converting is linear, and
// size tells what walking the result would cost.
type converter struct {
	*report
	anchors map[string]*node
}

func (c converter) convert(from ast.Node) *node {
	n := &node{kind: kindNull}
	switch from := from.(type) {
	case nil, *ast.NullNode:
	case *ast.AnchorNode:
		n = c.convert(from.Value)
		c.anchors[from.Name.GetToken().Value] = n
		return n
	case *ast.AliasNode:
		name := from.Value.GetToken().Value
		if n := c.anchors[name]; n != nil {
			return n
		}
		c.addf(lineOf(from), "the alias *%s has no finished anchor before it; put text that starts with * in quotes", name)
	case *ast.TagNode:
		if from.Start.Value != "!!str" {
			c.addf(lineOf(from), "the YAML tag %s is not supported", from.Start.Value)
		} else if n = c.convert(from.Value); n.json != nil {
			n = &node{kind: kindText, text: n.text}
		} else {
			return n
		}
	case *ast.MappingKeyNode:
		return c.convert(from.Value)
	case *ast.LiteralNode:
		n.kind, n.text = kindText, from.Value.Value
	case *ast.StringNode:
		n.kind, n.text = kindText, from.Value
		switch t := from.Token; {
		case t.Type != token.StringType: // it is in quotes
		case jsonNumber.MatchString(n.text): // the parser misses 1e3
			n.kind, n.json = kindNumber, []byte(n.text)
		case innerTab.MatchString(t.Origin): // which the parser drops
			c.addf(t.Position.Line, tabInText)
		}
	case *ast.BoolNode, *ast.IntegerNode, *ast.FloatNode:
		if n.kind, n.text = kindNumber, from.GetToken().Value; from.Type() == ast.BoolType {
			n.kind = kindBool
		}
		n.json, _ = json.Marshal(from.(ast.ScalarNode).GetValue()) // it is finite
	case *ast.SequenceNode:
		n.kind = kindList
		for _, item := range from.Values {
			n.items = append(n.items, entry{node: c.convert(item), line: lineOf(item)})
		}
	case *ast.MappingNode:
		n.kind, n.items = kindMap, c.mapping(from.Values)
	default: // such as .inf
		n.kind, n.text = kindText, from.GetToken().Value
	}
	n.size = 16 + len(n.text)
	for _, item := range n.items {
		n.size += len(item.key) + item.size
	}
	if n.size > maxExpanded {
		c.addf(lineOf(from), "YAML aliases expand the file to over %d MiB", maxExpanded>>20)
		return &node{kind: kindNull}
	}
	return n
}

var (
	innerTab   = regexp.MustCompile(`\S *\t[ \t]*\S`)
	jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)
)

func (c converter) mapping(pairs []*ast.MappingValueNode) (entries []entry) {
	var merged []entry
	seen := map[string]bool{}
	for _, pair := range pairs {
		line := lineOf(pair.Key)
		if pair.Key.IsMergeKey() {
			if merged = []entry{{node: c.convert(pair.Value), line: line}}; merged[0].kind == kindList {
				merged = merged[0].items
			}
			continue
		}
		key := c.convert(pair.Key).text
		if seen[key] {
			c.addf(line, "the key %.60q is given twice", key)
		}
		seen[key] = true
		entries = append(entries, entry{c.convert(pair.Value), key, line, pair.Start.Type != token.MappingValueType})
	}
	for _, m := range merged {
		if m.kind != kindMap {
			c.addf(m.line, "<< can merge only mappings")
			continue
		}
		for _, e := range m.items {
			if !seen[e.key] {
				seen[e.key], entries = true, append(entries, e)
			}
		}
	}
	return entries
}

// appendJSON keeps the order of keys, which a model follows in a schema.
func (n *node) appendJSON(b []byte) []byte {
	switch n.kind {
	case kindNull:
		return append(b, "null"...)
	case kindText:
		return appendString(b, n.text)
	case kindNumber, kindBool:
		return append(b, n.json...)
	}
	brackets := "[]"
	if n.kind == kindMap {
		brackets = "{}"
	}
	b = append(b, brackets[0])
	for i, item := range n.items {
		if i > 0 {
			b = append(b, ',')
		}
		if n.kind == kindMap {
			b = append(appendString(b, item.key), ':')
		}
		b = item.appendJSON(b)
	}
	return append(b, brackets[1])
}

func appendString(b []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // any string encodes
	return append(b, quoted...)
}

// get returns the value of a key. Its node is nil if the key is not there.
func (e entry) get(key string) entry {
	if e.node != nil {
		if i := slices.IndexFunc(e.items, func(item entry) bool { return item.key == key }); i >= 0 {
			return e.items[i]
		}
	}
	return entry{key: key, line: e.line}
}

// given reports whether the entry is there and has a value.
func (e entry) given() bool { return e.node != nil && e.kind != kindNull }
