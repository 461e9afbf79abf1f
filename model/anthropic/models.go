package anthropic

import "regexp"

// A version is a Claude model's, in tenths: 45 is Claude 4.5. It is 0 for a
// name that gives none.
type version int

var versionInName = regexp.MustCompile(`claude-[a-z]+-(\d)(?:[-.](\d))?(?:\D|$)`)

func versionOf(name string) version {
	m := versionInName.FindStringSubmatch(name)
	if m == nil {
		return 0
	}
	v := 10 * version(m[1][0]-'0')
	if m[2] != "" {
		v += version(m[2][0] - '0')
	}
	return v
}

func (v version) contextWindow() int {
	switch {
	case v >= 46:
		return 1_000_000
	case v > 0:
		return 200_000
	}
	return 0
}

func (v version) maxTokens() int {
	if v >= 45 {
		return 64_000
	}
	return 32_000
}

func (v version) takesSchema() bool { return v >= 45 }

func (v version) canAdapt() bool { return v >= 46 }

func (v version) thinksUnasked() bool { return v >= 50 }

// bindsThinking reports whether the model refuses thinking that was written
// after a different prompt or history, unless it is told to drop it.
func (v version) bindsThinking() bool { return v >= 51 }
