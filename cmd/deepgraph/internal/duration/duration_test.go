package duration

import "testing"

func TestParseAndFormat(t *testing.T) {
	for text, want := range map[string]string{
		"48h": "2d", "2d": "2d", "1d12h": "1d12h", "1.5d": "1d12h", "90m": "1h30m", "61.5s": "1m1.5s", "0d5ms": "5ms",
	} {
		d, ok := Parse(text)
		if !ok || Format(d) != want {
			t.Errorf("%q is %q (%t), want %q", text, Format(d), ok, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"", "48", "0", "0d", "-1h", "-1d", "2d-1h", "2d12", "d", "2 days", "1M", "1w", "1,5d", "1..5d", "12h1d", "213504d", "106751d24h"} {
		if d, ok := Parse(text); ok {
			t.Errorf("%q was taken for %v", text, d)
		}
	}
}
