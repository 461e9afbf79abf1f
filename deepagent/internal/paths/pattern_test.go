package paths

import (
	"math/rand/v2"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		glob, name string
		want       bool
	}{
		{"/app/[shop]/**", "/app/[shop]/a/b", true},
		{"/app/[shop]/**", "/app/[shop]", true},
		{"/app/[shop]/**", "/app/s/a", true},
		{"/app/[shop]/**", "/app/shop/a", false},
		{`/app/\[shop\]/**`, "/app/[shop]/a", true},
		{`/app/\[shop\]/**`, "/app/s/a", false},
		{"/**/[[...slug]].*", "/a/[[...slug]].tsx", true},
		{"/[id]/*.{ts,tsx}", "/[id]/page.ts", true},
		{"/{[id],b}/x", "/[id]/x", true},
		{"/{{name}}/**", "/{{name}}/a", true},
		{"/[a,b]", "/,", true},
		{`/a\b`, `/a\b`, true},
	} {
		got := Compile(c.glob).Matches(c.name)
		if got != c.want {
			t.Errorf("%s on %s: got %v", c.glob, c.name, got)
		}
	}
}

func TestAnyNameIsAPatternForItself(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string) string {
		runes := []rune(letters)
		w := make([]rune, 1+random.IntN(7))
		for i := range w {
			w[i] = runes[random.IntN(len(runes))]
		}
		return string(w)
	}
	for range 20_000 {
		dir := "/" + word("aé[]{},!^-*? ")
		p := Compile(dir + "/**")
		if !p.Matches(dir+"/x") || !p.Reaches(dir) {
			t.Fatalf("%s/** misses its own folder, as %s", dir, p.glob)
		}

		glob, name := word("ab[]{},!-?"), word("ab")
		matched, err := doublestar.Match(glob, name)
		if err == nil && ValidPattern(glob) && matched && !Compile(glob).Matches(name) {
			t.Fatalf("%s no longer matches %s", glob, name)
		}
	}
}
