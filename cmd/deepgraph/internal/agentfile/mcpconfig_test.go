package agentfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const withConfig = head + "mcp_config: .mcp.json\n"

// serversOf describes the servers of a .mcp.json, which it does not start.
func serversOf(t *testing.T, config string) string {
	t.Helper()
	path := write(t, withConfig)
	dir := filepath.Dir(path)
	if err := os.WriteFile(filepath.Join(dir, ".mcp.json"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := Load(path)
	if err != nil {
		t.Fatalf("%q: %v", config, err)
	}
	var all []string
	for _, s := range f.servers {
		all = append(all, fmt.Sprintf("%s: %s%s %q in %s %v%v %v", s.name, s.Command, s.URL, s.Args, s.Dir, s.Env, s.Headers, s.Timeout))
	}
	return filepath.ToSlash(strings.ReplaceAll(strings.Join(all, "\n"), dir, "DIR"))
}

func TestAnMCPConfigAsPeopleSaveIt(t *testing.T) {
	const server = `"shop": {"command": "npx", "args": ["-y", "http://a/*b*/,]"]}`
	const plain = "{\n\t\"mcpServers\": {\n\t\t" + server + "\n\t}\n}\n"
	windows := strings.ReplaceAll(plain, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, config := range []string{
		plain, windows, "\ufeff" + windows, utf16,
		"{" + server + "}",
		`{"inputs": [{"id": "x"}], "servers": {` + server + `}}`,
		"// Ours.\n{\"$schema\": \"x\", /* all\nof them */ \"mcpServers\": {\"_comment\": \"Hi\", " + server + ",},}",
		`{"mcpServers": {"old": {"type": "sse", "disabled": true}, "off": {"enabled": false}, ` + server + `}}`,
		strings.Replace(plain, `"command"`, `"type": "stdio", "description": "A shop.", "disabled": false, "env": {}, "autoApprove": [], "command"`, 1),
	} {
		equal(t, config, serversOf(t, config), `shop: npx ["-y" "http://a/*b*/,]"] in DIR map[]map[] 0s`)
	}
}

func TestSettingsOfAnMCPConfig(t *testing.T) {
	t.Setenv("SET", "yes")
	t.Setenv("EMPTY", "")
	equal(t, "servers", serversOf(t, `{"mcpServers": {
		"a": {"command": "./run", "cwd": "${CLAUDE_PLUGIN_ROOT}/a", "timeout": 60, "env": {"N": 1},
			"args": ["${SET:-no}", "${EMPTY:-no}", "${UNSET:-}", "${UNSET:-${env:SET}!}", "${workspaceFolder}"]},
		"b": {"type": "streamable-http", "serverUrl": "${UNSET:-http://h:1/mcp}", "headers": {"K": "${SET}"}, "timeout": 30000}
	}}`), `a: DIR/a/run ["yes" "no" "" "yes!" "DIR"] in DIR/a map[N:1]map[] 1m0s`+"\n"+`b: http://h:1/mcp [] in  map[]map[K:yes] 30s`)
}

func TestAnMCPConfigSaysWhyItIsRefused(t *testing.T) {
	for keys, want := range map[string]string{
		`"type": "sse"`:                  `.mcp.json:2: the transport "sse" is not supported`,
		`"readOnly": true`:               `.mcp.json:2: "readOnly" may restrict a server`,
		`"sandboxEnabled": true`:         "may restrict a server",
		`"disabled": "true"`:             "must be true or false",
		`"disabledTools": "refund"`:      "must be a list",
		`"oauth": {"clientId": "x"}`:     "oauth is not supported",
		`"args": ["${input:sesame}"]`:    "not of the form ${NAME}",
		`"args": ["${UNSET_VARIABLE}"]`:  ".mcp.json:2: the environment variable UNSET_VARIABLE is not set",
		`"args": ["sesame" "x"]`:         ".mcp.json:2: this is not valid JSON",
		`"args": [], "args": ["sesame"]`: "given twice",
	} {
		_, problem := project(t, Run, withConfig, map[string]string{".mcp.json": "{\"mcpServers\": {\n\"a\": {\"command\": \"absent\", " + keys + "}}}"})
		contains(t, problem, want)
		equal(t, "a value is shown for "+keys, strings.Contains(problem, "sesame"), false)
	}
	for config, want := range map[string]string{
		"": "not valid JSON", "[]": "must be a JSON object", "null": "must be a JSON object",
		`{"mcpServers": {}, "disabledServers": ["a"]}`: "may restrict a server",
	} {
		_, problem := project(t, Run, withConfig, map[string]string{".mcp.json": config})
		contains(t, problem, want)
	}
	contains(t, refusal(t, withConfig), `agent.yaml:2: there is no file ".mcp.json"`)
}

func TestAnMCPConfigChoosesTools(t *testing.T) {
	_, url, _ := strings.Cut(strings.TrimSuffix(serve(t, "lookup", "order.list", "refund"), "}}\n"), "url: ")
	for keys, want := range map[string]string{
		`"tools": ["*"]`:                      "[lookup order_list refund] []",
		`"tools": []`:                         "[] []",
		`"includeTools": ["lookup"]`:          "[lookup] []",
		`"disabledTools": ["order.list"]`:     "[lookup refund] []",
		`"excludeTools": ["refund", "erase"]`: `[lookup order_list] [the server "shop" has no tool erase, which its lists of tools name]`,
		`"alwaysAllow": ["refund"], "x": 1`: "[lookup order_list refund] [.mcp.json:1: alwaysAllow has no effect here: " +
			`interrupt_on says which calls need approval .mcp.json:1: "x" has no effect here]`,
	} {
		a, problem := project(t, Run, withConfig, map[string]string{".mcp.json": `{"shop": {"url": ` + url + ", " + keys + "}}"})
		if problem != "" {
			t.Fatal(problem)
		}
		equal(t, keys, fmt.Sprint(names(a.Config.Tools), a.Notes), want)
	}
}

func TestLeavingOutAServerOfAnMCPConfig(t *testing.T) {
	others := map[string]string{".mcp.json": `{"shop": {"type": "sse", "url": "http://127.0.0.1:1"}}`}
	_, problem := project(t, Run, head+"mcp_config: {file: .mcp.json, only: []}", others)
	equal(t, "with none taken", problem, "")
	_, problem = project(t, Run, head+"mcp_config: {file: .mcp.json, only: [shpo]}", others)
	contains(t, problem, `did you mean "shop"`)

	a, problem := project(t, Run, withConfig+serve(t, "lookup"), others)
	if problem != "" {
		t.Fatal(problem)
	}
	contains(t, a.Notes[0], "is replaced by the one in mcp_servers")
}
