package skills_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode"

	xunicode "golang.org/x/text/encoding/unicode"

	"github.com/deepgraph-go/deepgraph/deepagent/files"
	"github.com/deepgraph-go/deepgraph/deepagent/skills"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func front(yaml string) string { return "---\n" + yaml + "\n---\n\n# Steps\n\n---\nSECRET BODY\n" }

func backendOf(texts map[string]string) files.Backend {
	fsys := fstest.MapFS{}
	for name, text := range texts {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return files.FS(fsys)
}

func load(t *testing.T, backend files.Backend, sources ...string) ([]skills.Skill, []skills.Problem) {
	all, problems, err := skills.Load(t.Context(), backend, sources...)
	if err != nil {
		t.Fatal(err)
	}
	return all, problems
}

func TestFormsThatLoad(t *testing.T) {
	plain, tools := front("name: pdf\ndescription: Fill forms."), []string{"Read", "Bash(git add:*, git push)", "Grep"}
	for name, c := range map[string]struct {
		text string
		want skills.Skill // by default, that of plain
	}{
		"plain":             {text: plain},
		"BOM and CRLF":      {text: "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n")},
		"UTF-16":            {text: must(xunicode.UTF16(xunicode.LittleEndian, xunicode.UseBOM).NewEncoder().String(plain))},
		"no body":           {text: "---\nname: pdf\ndescription: Fill forms.\n---"},
		"stray white space": {text: "\n--- \nname:\tpdf  \n\ndescription: Fill forms. \n---\t\n"},
		"no-break spaces":   {text: front("name: pdf\ndescription:\u00a0Fill\u00a0forms.")},
		"no name":           {text: front("description: Fill forms.")},
		"quoted":            {text: front("name: 'pdf'\n# a comment\ndescription: \"Fill\n  forms.\" # another")},
		"folded":            {text: front("description: >-\n  Fill\n  forms.\nname: pdf")},
		"literal":           {text: front("description: |\n  Fill\n\n  forms.")},
		"on the next line":  {text: front("description:\n  Fill\n  forms.")},
		"alias":             {text: front("summary: &s Fill forms.\ndescription: *s")},
		"unknown keys":      {text: front("description: Fill forms.\nversion: 1.0\nlicense: MIT\nhooks:\n  Stop:\n    - command: \"x\"\ntags:\n- a\n- b")},
		"nested metadata":   {text: front("description: Fill forms.\nmetadata:\n  name: other\n  needs: {\"bins\": [\"qpdf\"]}")},
		"JSON metadata":     {text: front("metadata:\n  {\n    \"needs\": { \"bins\": [\"qpdf\",], },\n  }\ndescription: Fill forms.")},
		"argument hints":    {text: front("argument-hint: [file] [page] or --all\ndescription: Fill forms.")},
		"deep nesting":      {text: front("description: Fill forms.\nmetadata: " + strings.Repeat("[", 15_000) + strings.Repeat("]", 15_000))},
		"not manual":        {text: front("description: Fill forms.\ndisable-model-invocation: false")},

		"other name":    {front("name: PDF Tools\ndescription: Fill forms."), skills.Skill{Name: "PDF Tools"}},
		"numeric name":  {front("name: 2048\ndescription: Fill forms."), skills.Skill{Name: "2048"}},
		"manual":        {front("description: Fill forms.\ndisable-model-invocation: true"), skills.Skill{Manual: true}},
		"compatibility": {front("description: Fill forms.\ncompatibility: [git, jq]"), skills.Skill{Compatibility: "git, jq"}},

		"colon":             {front(`description: Use when: "forms", C:\docs`), skills.Skill{Description: `Use when: "forms", C:\docs`}},
		"tab":               {text: front("description: Fill\tforms.")},
		"hash":              {front("description: Close issue #12 in #ops."), skills.Skill{Description: "Close issue #12 in #ops."}},
		"comment":           {text: front("description: Fill forms. # Keep this short.")},
		"colon at the end":  {front("description: Use for:\nname: pdf"), skills.Skill{Description: "Use for:"}},
		"colon, two lines":  {front("description: Forms.\n  Keywords: pdf\nname: pdf"), skills.Skill{Description: "Forms. Keywords: pdf"}},
		"colon and a list":  {front("description: Use for:\n  - forms\n  - scans"), skills.Skill{Description: "Use for: - forms - scans"}},
		"colon, next line":  {front("description:\n  Fill forms.\n  Keywords: pdf"), skills.Skill{Description: "Fill forms. Keywords: pdf"}},
		"leading bracket":   {front("description: [Beta] Fill forms."), skills.Skill{Description: "[Beta] Fill forms."}},
		"leading quotation": {front(`description: "Forms" of any kind`), skills.Skill{Description: `"Forms" of any kind`}},
		"leading bold":      {front("description: **Always** fill forms."), skills.Skill{Description: "**Always** fill forms."}},
		"leading backtick":  {front("description: `qpdf` fills forms."), skills.Skill{Description: "`qpdf` fills forms."}},
		"not Latin":         {front("description: 填写表单: 合并"), skills.Skill{Description: "填写表单: 合并"}},
		"control codes":     {front(`description: "Fill\e[2J\nforms."`), skills.Skill{Description: "Fill [2J forms."}},
		"long":              {front("description: " + strings.Repeat("é", 2000)), skills.Skill{Description: strings.Repeat("é", 1023) + "…"}},

		"tools with commas": {front("description: Fill forms.\nallowed-tools: Read, Bash(git add:*, git push),Grep"), skills.Skill{AllowedTools: tools}},
		"tools with spaces": {front("description: Fill forms.\nallowed-tools: Read Bash(git add:*, git push) Grep"), skills.Skill{AllowedTools: tools}},
		"tools as a list":   {front("description: Fill forms.\nallowed-tools:\n  - Read\n  - Bash(git add:*, git push)\n  - Grep"), skills.Skill{AllowedTools: tools}},
		"tools in brackets": {front("description: Fill forms.\nallowed-tools: [Read, \"Bash(git add:*, git push)\", Grep]"), skills.Skill{AllowedTools: tools}},
	} {
		want := c.want
		want.Path = "/s/pdf/SKILL.md"
		if want.Name == "" {
			want.Name = "pdf"
		}
		if want.Description == "" {
			want.Description = "Fill forms."
		}
		all, problems := load(t, backendOf(map[string]string{"s/pdf/SKILL.md": c.text}), "/s")
		if len(problems) > 0 || !reflect.DeepEqual(all, []skills.Skill{want}) {
			t.Errorf("%s: got %+v and %v, want %+v", name, all, problems, want)
		}
	}
}

func TestBrokenSkillIsReportedAndOthersLoad(t *testing.T) {
	bomb := "description: x\na0: &a0 [x, x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for name, c := range map[string]struct{ text, want string }{
		"empty":           {"", "no front matter"},
		"only a body":     {"# PDF\n\n---\nx\n---\n", "no front matter"},
		"not closed":      {"---\ndescription: x\n", "no end"},
		"nothing inside":  {"---\n---\n", "no description"},
		"no description":  {front("name: pdf\ndescription:"), "no description"},
		"open bracket":    {front("name: pdf\ndescription: [Fill forms"), "line 3"},
		"open quote":      {"\n" + front("name: pdf\ndescription: \"Fill forms"), "line 4"},
		"a list":          {front("name: Use: this\ndescription: [a, b]"), "line 3: the name and the description must be text"},
		"a key twice":     {front("description: a\ndescription: b"), "line 3"},
		"not keys":        {front("Fill forms."), "line 2"},
		"Latin-1":         {front("description: caf\xe9"), "UTF-8"},
		"binary":          {"\x00\x01", "binary"},
		"huge":            {front("description: x") + strings.Repeat("x", 1<<20), "limit"},
		"huge front":      {front("description: " + strings.Repeat("x", 40_000)), "over 32 KiB"},
		"runaway aliases": {front(bomb + "allowed-tools: *a30"), "alias"},
	} {
		all, problems := load(t, backendOf(map[string]string{"s/bad/SKILL.md": c.text, "s/good/SKILL.md": front("description: Good.")}), "/s")
		if len(all) != 1 || all[0].Name != "good" || len(problems) != 1 || problems[0].Path != "/s/bad/SKILL.md" || !strings.Contains(problems[0].Error(), c.want) {
			t.Errorf("%s: got %+v and %v, want a problem with %q", name, all, problems, c.want)
		}
	}
}

func TestSources(t *testing.T) {
	all, problems := load(t, backendOf(map[string]string{
		"base/a/SKILL.md":        front("description: Replaced."),
		"base/b/skill.md":        front("description: Lower case."),
		"base/b-copy/SKILL.md":   front("name: b\ndescription: Same name, same source."),
		"base/README.md":         "Not a skill.",
		"base/assets/logo.txt":   "Nor this.",
		"team/a/SKILL.md":        front("description: Later."),
		"single/SKILL.md":        front("description: A source of its own."),
		"single/sample/SKILL.md": front("description: One of its files."),
	}), "/base/", "team", "/typo", "/single", "~/skills")
	var paths []string
	for _, s := range all {
		paths = append(paths, s.Path)
	}
	if want := []string{"/base/b/skill.md", "/base/b-copy/SKILL.md", "/team/a/SKILL.md", "/single/SKILL.md"}; !slices.Equal(paths, want) {
		t.Errorf("loaded %q, want %q", paths, want)
	}
	if len(problems) != 2 || problems[0].Path != "/typo" || !errors.Is(problems[0], fs.ErrNotExist) || !strings.Contains(problems[1].Error(), "from the root") {
		t.Errorf("the problems are %v", problems)
	}
}

func TestCollections(t *testing.T) {
	skill := front("description: Some work.")
	all, problems := load(t, backendOf(map[string]string{
		"s/.curated/pdf/Skill.MD":          skill,
		"s/games/SKILL.md":                 skill,
		"s/games/2d/SKILL.md":              skill,
		"s/games/2d/skill.md":              skill,
		"s/games/assets/demo/SKILL.md":     skill,
		"s/games/games.md":                 skill,
		"s/office/templates/memo/SKILL.md": skill,
		"s/node_modules/x/SKILL.md":        skill,
		"s/agents/reviewer.md":             skill,
		"s/README.md":                      "About these skills.",
		"s/loose.md":                       skill,
		"s/notepad/SKILL.md.txt":           skill,
		"s/own/own.md":                     skill,
		"s/packed.skill":                   "PK",
		"s/z/1/2/3/4/5/6/7/8/9/10/x":       "",
	}), "/s")
	var loaded, reported []string
	for _, s := range all {
		loaded = append(loaded, s.Path)
	}
	for _, p := range problems {
		reported = append(reported, p.Path)
	}
	want := []string{"/s/.curated/pdf/Skill.MD", "/s/games/SKILL.md", "/s/games/2d/SKILL.md", "/s/office/templates/memo/SKILL.md"}
	if !slices.Equal(loaded, want) {
		t.Errorf("loaded %q, want %q", loaded, want)
	}
	want = []string{"/s/games/2d/skill.md", "/s/loose.md", "/s/notepad/SKILL.md.txt", "/s/own/own.md", "/s/packed.skill", "/s/z/1/2/3/4/5/6/7/8/9"}
	if !slices.Equal(reported, want) {
		t.Errorf("reported %v, want %q", problems, want)
	}
}

func TestLinks(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"root/store/inside", "outside"} {
		write(t, dir, name+"/SKILL.md", front("description: Linked."))
	}
	write(t, dir, "root/s/README.md", "")
	for name, target := range map[string]string{"inside": "../store/inside", "outside": "../../outside", "loop": "."} {
		if err := os.Symlink(filepath.FromSlash(target), filepath.Join(dir, "root", "s", name)); err != nil {
			t.Skip(err)
		}
	}
	all, problems := load(t, files.Disk(filepath.Join(dir, "root")), "/s")
	if len(all) != 1 || all[0].Path != "/s/inside/SKILL.md" || len(problems) != 1 || problems[0].Path != "/s/outside" {
		t.Errorf("got %+v and %v", all, problems)
	}
}

func write(t *testing.T, dir, name, text string) {
	name = filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestCancelledLoadIsAnError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, problems, err := skills.Load(ctx, backendOf(nil), "/s"); !errors.Is(err, context.Canceled) || problems != nil {
		t.Errorf("got %v and %v", problems, err)
	}
}

func FuzzLoad(f *testing.F) {
	for _, yaml := range []string{"description: a: b", "description: &a [*a]", "<<: &m {description: x}\nname: !!str\nallowed-tools: [a, {b: c}]", "description: >\n x\n? a\n: b"} {
		f.Add(yaml)
	}
	f.Fuzz(func(t *testing.T, yaml string) {
		all, problems := load(t, backendOf(map[string]string{"s/SKILL.md": front(yaml)}), "/s")
		if text := fmt.Sprint(all, problems); len(all)+len(problems) != 1 || strings.ContainsFunc(text, unicode.IsControl) {
			t.Errorf("got %q", text)
		}
	})
}
