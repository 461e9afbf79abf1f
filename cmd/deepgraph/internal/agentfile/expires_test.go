package agentfile

import (
	"strings"
	"testing"
	"time"
)

func TestExpiresIsInherited(t *testing.T) {
	a := open(t, `
model: test:m
interrupt_on: {"write_*": {expires: 2d}}
permissions: [{operations: [read], paths: ["/a/**"], mode: interrupt, expires: 90m}]
subagents:
  - {name: heir, description: Inherits., system_prompt: Work.}
  - {name: twin, description: Forks., mode: fork}
`, Check)
	equal(t, "agents", len(a.Outlines), 4)
	for _, o := range a.Outlines {
		equal(t, o.Name+"'s gate", o.InterruptOn["write_file"].Expires, 48*time.Hour)
		equal(t, o.Name+"'s rule", o.Permissions[0].Expires, 90*time.Minute)
	}
}

func TestBadExpiresIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		"interrupt_on: {delete: {expires: 48}}":                                     "expires is 48, which has no unit",
		"interrupt_on: {delete: {expires: '48'}}":                                   `such as 90s, 30m, 48h, 2d or 1d12h, not "48"`,
		"interrupt_on: {delete: {expires: 2 days}}":                                 `not "2 days"`,
		"interrupt_on: {delete: {expires: 0s}}":                                     "above zero",
		"interrupt_on: {delete: {expires: }}":                                       "expires has no value",
		"interrupt_on: {delete: {expire: 1h}}":                                      `did you mean "expires"`,
		"interrupt_on: {delete: 48h}":                                               "or a mapping",
		"permissions: [{operations: [read], paths: [/a], mode: deny, expires: 1h}]": `only a rule with the mode "interrupt" can expire`,
	} {
		if got := refusal(t, "model: test:m\n"+text); !strings.Contains(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}
