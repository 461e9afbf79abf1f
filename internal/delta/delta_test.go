package delta_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/internal/delta"
)

const limit = 4 << 20

func noise(r *rand.Rand, n int) []byte {
	text := make([]byte, n)
	for i := range text {
		text[i] = byte('a' + r.IntN(26))
	}
	return text
}

// texts returns about n bytes of each kind. All but the first are repetitive.
func texts(r *rand.Rand, n int) map[string][]byte {
	var records []byte
	for i := 0; len(records) < n; i++ {
		records = fmt.Appendf(records, `{"id":%d,"text":"%s"},`, i, strings.Repeat("the same words ", 5))
	}
	return map[string][]byte{
		"noise":         noise(r, n),
		"one byte":      bytes.Repeat([]byte("x"), n),
		"lines":         bytes.Repeat([]byte(strings.Repeat("y", 199)+`\n`), n/201),
		"aligned lines": bytes.Repeat([]byte(strings.Repeat("y", 254)+`\n`), n/256),
		"records":       records,
	}
}

// edit replaces up to 20 bytes of text with up to 20 others.
func edit(r *rand.Rand, text []byte) []byte {
	from := r.IntN(len(text) + 1)
	to := min(from+r.IntN(21), len(text))
	return slices.Concat(text[:from], noise(r, r.IntN(21)), text[to:])
}

func wantResult(t *testing.T, base []byte, deltas [][]byte, want []byte) {
	t.Helper()
	got, err := delta.Apply(base, deltas, limit)
	if err != nil || !bytes.Equal(got, want) {
		t.Fatalf("got %.80q and error %v, want %.80q", got, err, want)
	}
}

func TestSizeFollowsTheEdits(t *testing.T) {
	for name, base := range texts(rand.New(rand.NewPCG(1, 1)), 200_000) {
		for _, edits := range []int{0, 1, 2, 10, 100} {
			r := rand.New(rand.NewPCG(2, uint64(edits)))
			for range 5 {
				target := base
				for range edits {
					target = edit(r, target)
				}
				d := delta.Make(base, target)
				wantResult(t, base, [][]byte{d}, target)
				if most := 10 + 80*edits; len(d) > most {
					t.Errorf("%d edits to %s take %d bytes, want at most %d", edits, name, len(d), most)
				}
			}
		}
	}
}

func TestEditToEveryLine(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, lines := range []int{8, 64, 1000, 1024} {
		var base []byte
		for range lines {
			base = fmt.Appendf(base, "%s NAME %s\n", noise(r, 100), noise(r, 93))
		}
		target := bytes.ReplaceAll(base, []byte("NAME"), []byte("OTHER"))
		d := delta.Make(base, target)
		wantResult(t, base, [][]byte{d}, target)
		if len(d) > 15*lines {
			t.Errorf("an edit to each of %d lines takes %d bytes", lines, len(d))
		}
	}
}

func TestMovedTextIsCopied(t *testing.T) {
	base := noise(rand.New(rand.NewPCG(1, 1)), 100_000)
	target := slices.Concat(base[70_000:], base[30_000:70_000], base[:30_000])
	d := delta.Make(base, target)
	wantResult(t, base, [][]byte{d}, target)
	if len(d) > 30 {
		t.Errorf("the delta takes %d bytes", len(d))
	}
}

func TestChain(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, base := range texts(r, 2000) {
		var deltas [][]byte
		text := base
		for range 200 {
			cut := r.IntN(len(text) + 1)
			next := edit(r, edit(r, slices.Concat(text[cut:], text[:cut])))
			deltas = append(deltas, delta.Make(text, next))
			text = next
			wantResult(t, base, deltas, text)
		}
	}
}

func TestChainBuildsOnlyItsLastResult(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	base := noise(r, 1<<20)
	var deltas [][]byte
	text := base
	for range 300 {
		next := edit(r, text)
		deltas = append(deltas, delta.Make(text, next))
		text = next
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	wantResult(t, base, deltas, text)
	runtime.ReadMemStats(&after)
	if got := after.TotalAlloc - before.TotalAlloc; got > 2<<20 {
		t.Errorf("%d bytes were allocated", got)
	}
}

func TestDamageNeverGivesAWrongResult(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	base := noise(r, 1000)
	middle := edit(r, edit(r, base))
	want := edit(r, edit(r, middle))
	parts := [][]byte{base, delta.Make(base, middle), delta.Make(middle, want)}
	for n, part := range parts {
		for i := range 8 * len(part) {
			flipped := slices.Clone(part)
			flipped[i/8] ^= 1 << (i % 8)
			for _, damaged := range [][]byte{flipped, part[:i/8]} {
				all := slices.Clone(parts)
				all[n] = damaged
				got, err := delta.Apply(all[0], all[1:], limit)
				if err == nil && !bytes.Equal(got, want) {
					t.Fatalf("part %d as %q gives %q", n, damaged, got)
				}
			}
		}
	}
}

func TestLimit(t *testing.T) {
	base := []byte("0123456789")
	deltas := [][]byte{delta.Make(base, []byte("0123456789x"))}
	if _, err := delta.Apply(base, deltas, 11); err != nil {
		t.Error(err)
	}
	if _, err := delta.Apply(base, deltas, 10); err == nil {
		t.Error("a result over the limit is accepted")
	}
}

// Fuzz makes a delta between any two texts, and applies any bytes as a delta.
func Fuzz(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, base := range texts(r, 600) {
		target := edit(r, edit(r, base))
		f.Add(base, target)
		f.Add(base, delta.Make(base, target))
	}
	f.Fuzz(func(t *testing.T, base, other []byte) {
		wantResult(t, base, [][]byte{delta.Make(base, other)}, other)
		wantResult(t, base, [][]byte{delta.Make(base, other), delta.Make(other, base)}, base)
		_, _ = delta.Apply(base, [][]byte{other, other}, 1<<16) // It must not panic.
	})
}

func BenchmarkMake(b *testing.B) {
	for _, size := range []int{1 << 10, 200 << 10} {
		r := rand.New(rand.NewPCG(1, 1))
		base := noise(r, size)
		for name, target := range map[string][]byte{"one edit": edit(r, base), "two edits": edit(r, edit(r, base)), "unrelated": noise(r, size)} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					delta.Make(base, target)
				}
			})
		}
	}
}
