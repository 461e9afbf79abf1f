package page

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestDiffOf(t *testing.T) {
	for args, want := range map[string]string{
		`{"old_string":"a\nb\n","new_string":"a\nc\n"}`: `[[" " "a"] ["-" "b"] ["+" "c"]]`,
		`{"old_string":"a","new_string":"a\n"}`:         `[[" " "a"] ["+" ""]]`,
		`{"old_string":"a","new_string":""}`:            `[["-" "a"]]`,
		`{"old_string":"a","NEW_STRING":"b"}`:           `[]`,
		`{"old_string":"a","new_string":7}`:             `[]`,
		`not JSON`:                                      `[]`,
	} {
		if got := fmt.Sprintf("%q", diffOf(args)); got != want {
			t.Errorf("%s gave %s, want %s", args, got, want)
		}
	}
}

func TestADiffLosesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string {
		var b strings.Builder
		for range random.IntN(8) {
			b.WriteString([]string{"a\n", "b\n", "c\r\n", "\n"}[random.IntN(4)])
		}
		return b.String() + "end"
	}
	for range 300 {
		before, after := text(), text()
		without := func(sign string) string {
			var kept []string
			for _, line := range diff(before, after) {
				if line[0] != sign {
					kept = append(kept, line[1])
				}
			}
			return strings.Join(kept, "\n")
		}
		if without("+") != before || without("-") != after {
			t.Errorf("%q to %q gave %q", before, after, diff(before, after))
		}
	}
}
