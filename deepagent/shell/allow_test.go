package shell

import (
	"strings"
	"testing"
)

func TestOnlyAWhollyLiteralCommandIsAllowed(t *testing.T) {
	list, err := parseAllowList([]string{"git status", "go test *", "ls '*'"})
	if err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{
		"git status", "  git \t status\n", `'git' "sta"tus`, "git status;", "go test", "go test ./... -run 'A|B$' -count=1", `go test "a b*"`, `ls "*"`,
	} {
		if !list.matches(command) {
			t.Errorf("%q is not allowed", command)
		}
	}
	for _, command := range []string{
		"", "git", "git status -s", "git statusx", "./git status", "'git status'", "go tests", "ls *", "ls a",
		"git status; touch x", "git status && git status", "git status || touch x", "git status | cat", "git status &", "git status\ntouch x",
		"go test $(touch x)", "go test `touch x`", `go test "$(touch x)"`, "go test <(touch x)", "go test $((1))", "go test $X", `go test "${X}"`,
		"git status >x", "git status 2>&1", "git status <x", "go test <<E", ">x git status",
		"GIT_DIR=x git status", "env git status", "command git status", "! git status", "(git status)", "{ git status; }", "git() { touch x; }",
		"git status '", "git status )", "git status #", "go test #\rtouch x", "git status\r", "git sta\\\ntus",
		"go test *", "go test a?", "go test [a]", "go test {a,b}", "go test ~", `go test \;`, `go test $'\x41'`, `go test $"a"`, `go test "\"; a"`,
		"git\u00a0status", "go test \xff", strings.Repeat("(", maxCommand), "go test " + strings.Repeat(`"$(`, maxCommand/4),
	} {
		if list.matches(command) {
			t.Errorf("%.60q is allowed", command)
		}
	}
}
