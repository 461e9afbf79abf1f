package project

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// given declares what the manual's snippets take for granted.
const given = "testdata/given.go"

// foreignImports are the packages, besides ours, that a snippet need not import.
var foreignImports = []string{
	"context", "encoding/json", "errors", "fmt", "log", "log/slog", "net", "net/http", "os", "os/signal", "strings", "syscall", "testing", "testing/synctest", "time",
	"go.temporal.io/sdk/client", mcpSDK,
}

// Snippets call this package sdk, since one of ours has its name.
const mcpSDK = "github.com/modelcontextprotocol/go-sdk/mcp"

// A compiler type-checks snippets against the module as it is now.
type compiler struct {
	fset     *token.FileSet
	importer types.Importer
	imports  string
}

func newCompiler(t *testing.T) *compiler {
	t.Helper()
	args := append([]string{"list", "-export", "-f", `{{if ne .Name "main"}}{{.ImportPath}} {{.Export}}{{end}}`, "./..."}, foreignImports...)
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = root, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		if pkg, file, _ := strings.Cut(strings.TrimSpace(line), " "); file != "" && !isInternal(pkg) && !strings.Contains(pkg, "/e2e/") {
			exports[pkg] = file
		}
	}
	c := &compiler{fset: token.NewFileSet()}
	c.importer = importer.ForCompiler(c.fset, "gc", func(pkg string) (io.ReadCloser, error) { return os.Open(exports[pkg]) })
	for _, pkg := range slices.Sorted(maps.Keys(exports)) {
		name := path.Base(pkg)
		if pkg == mcpSDK {
			name = "sdk"
		}
		c.imports += fmt.Sprintf("import %s %q; ", name, pkg)
	}
	return c
}

var (
	importLine = regexp.MustCompile(`(?ms)^import (\(.*?^\)|[^\n]*)$`)
	funcDecl   = regexp.MustCompile(`(?ms)^func (?:[^\n]*\}|.*?^\})$`)
	unused     = regexp.MustCompile(`(declared|imported( as \w+)?) and not used`)
)

// compile takes a whole file, or any mix of imports, functions and statements.
// It allows nothing that the compiler would not but unused names.
func (c *compiler) compile(snippet, context string) error {
	sources := []string{snippet}
	if !strings.HasPrefix(snippet, "package ") {
		var blank string // the only imports that c.imports does not repeat
		for _, line := range importLine.FindAllString(snippet, -1) {
			if strings.HasPrefix(line, "import _") {
				blank += line + "; "
			}
		}
		snippet = importLine.ReplaceAllString(snippet, "")
		head := "package main; " + c.imports
		sources = []string{
			head + blank + "func _() error { {\n" + funcDecl.ReplaceAllString(snippet, "") + "}; return nil }\n" + strings.Join(funcDecl.FindAllString(snippet, -1), "\n"),
			strings.Replace(context, "package main", head, 1),
		}
	}
	var files []*ast.File
	for i, source := range sources {
		file, err := parser.ParseFile(c.fset, []string{"snippet", given}[i], source, 0)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	var errs []error
	config := types.Config{Importer: c.importer, Error: func(err error) {
		if !unused.MatchString(err.Error()) {
			errs = append(errs, err)
		}
	}}
	_, _ = config.Check("main", c.fset, files, nil) // errs has them all
	return errors.Join(errs...)
}

func TestSnippetsCompile(t *testing.T) {
	c, context := newCompiler(t), read(t, given)
	if c.compile("x := g.Invoke(ctx)\n", context) == nil {
		t.Fatal("a wrong snippet compiles")
	}
	pages, _ := filepath.Glob(root + "/docs/*.md")
	block, count := regexp.MustCompile("(?ms)^```go\n(.*?)^```"), 0
	for _, page := range append(pages, root+"/README.md", root+"/CONTRIBUTING.md") {
		text := read(t, page)
		for _, at := range block.FindAllStringSubmatchIndex(text, -1) {
			count++
			if err := c.compile(text[at[2]:at[3]], context); err != nil {
				t.Errorf("%s:%d (declare what it assumes in %s):\n%v", filepath.Base(page), strings.Count(text[:at[0]], "\n")+1, given, err)
			}
		}
	}
	if count == 0 {
		t.Error("the manual has no snippets")
	}
}
