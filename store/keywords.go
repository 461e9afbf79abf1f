package store

import (
	"encoding/json"
	"iter"
	"math"
	"slices"
	"strings"
	"unicode"
)

// words yields the runs of letters and digits in text, in lower case. In scripts
// that are written without spaces, each character counts as a word.
func words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		var word strings.Builder
		flush := func() bool {
			defer word.Reset()
			return word.Len() == 0 || yield(word.String())
		}
		for _, r := range text {
			alone := r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
			inWord := unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r)
			if (alone || !inWord) && !flush() {
				return
			}
			if inWord {
				word.WriteRune(unicode.ToLower(unicode.ToUpper(r))) // Some letters have two lower cases.
			}
			if alone && !flush() {
				return
			}
		}
		flush()
	}
}

// A ranking scores items by BM25, against all those that it has been shown.
type ranking struct {
	keywords []string // keywords are sorted, and distinct.

	items   int
	words   int
	holders []int // holders counts the items that have each keyword.
}

// A tally is what one item has of the keywords.
type tally struct {
	words  int
	counts []int // counts is nil if it has none.
}

func newRanking(text string) (*ranking, error) {
	keywords := slices.Compact(slices.Sorted(words(text)))
	if len(keywords) > maxKeywords {
		return nil, overLimit("a search has %d keywords, and may have %d", len(keywords), maxKeywords)
	}
	return &ranking{keywords: keywords, holders: make([]int, len(keywords))}, nil
}

// add counts the words of an item's key, and of the strings and numbers in its value.
func (r *ranking) add(key string, value tree) tally {
	var t tally
	r.count(&t, key)
	r.count(&t, value)
	r.items++
	r.words += t.words
	for i, n := range t.counts {
		r.holders[i] += min(n, 1)
	}
	return t
}

func (r *ranking) count(t *tally, value tree) {
	switch value := value.(type) {
	case map[string]tree:
		for _, field := range value {
			r.count(t, field)
		}
	case []tree:
		for _, element := range value {
			r.count(t, element)
		}
	case json.Number:
		r.count(t, string(value))
	case string:
		for word := range words(value) {
			t.words++
			i, isKeyword := slices.BinarySearch(r.keywords, word)
			if !isKeyword {
				continue
			}
			if t.counts == nil {
				t.counts = make([]int, len(r.keywords))
			}
			t.counts[i]++
		}
	}
}

// score is final once all the items have been added.
func (r *ranking) score(t tally) (score float64) {
	const saturation, lengthWeight = 1.2, 0.75 // These are BM25's usual k1 and b.
	for i, n := range t.counts {
		length := float64(t.words) * float64(r.items) / float64(r.words)
		holders := float64(r.holders[i])
		rarity := math.Log(1 + (float64(r.items)-holders+0.5)/(holders+0.5))
		frequency := float64(n) * (saturation + 1) / (float64(n) + saturation*(1-lengthWeight+lengthWeight*length))
		score += rarity * frequency
	}
	return score
}
