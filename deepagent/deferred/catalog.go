package deferred

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/tool"
)

// A catalog is the searchable list of one agent's deferred tools. It does not
// change once it is made.
type catalog struct {
	entries []*entry
	byName  map[string]*entry
	renamed map[string]string // renamed has today's name for each former one.

	// holders counts, for each term, the entries that have it.
	holders    map[string]int
	meanLength float64
}

// An entry is one tool, with the terms of its name, description and arguments.
type entry struct {
	name, description string

	// size is how many bytes the tool adds to a request.
	size int

	// counts says how often each term occurs, and length is their sum.
	counts map[string]float64
	length float64
}

// nameWeight is how many words of a description one word of a name is worth.
const nameWeight = 3

// newCatalog indexes the words of each tool for search.
func newCatalog(tools []tool.Tool) *catalog {
	c := &catalog{byName: map[string]*entry{}, renamed: map[string]string{}, holders: map[string]int{}}
	for _, t := range tools {
		e := &entry{name: t.Name, description: t.Description, counts: map[string]float64{}}
		e.size = len(t.Name) + len(t.Description) + len(t.Spec().Schema)
		e.add(t.Name, nameWeight)
		e.add(t.Description, 1)

		var schema struct{ Properties map[string]json.RawMessage }
		_ = json.Unmarshal(t.Spec().Schema, &schema) // Building the agent reports a broken tool.
		for argument := range schema.Properties {
			e.add(argument, 1)
		}

		c.entries = append(c.entries, e)
		c.byName[t.Name] = e
		for _, former := range t.Formerly {
			c.renamed[former] = t.Name
		}
		c.meanLength += e.length / float64(len(tools))
		for term := range e.counts {
			c.holders[term]++
		}
	}
	return c
}

func (e *entry) add(text string, weight float64) {
	for _, term := range terms(text) {
		e.counts[term] += weight
		e.length += weight
	}
}

var (
	// toolName matches what could be a tool's name in a query.
	toolName = regexp.MustCompile(`[\w-]+`)

	// hump matches the place between two words of a camelCase name.
	hump = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)

	// word matches a word, or one character of a script that has no spaces.
	word = regexp.MustCompile(`[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[^\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{P}\p{S}\p{Z}\p{C}]+`)
)

// words splits text into words in lower case.
func words(text string) []string {
	return word.FindAllString(strings.ToLower(hump.ReplaceAllString(text, "$1 $2")), -1)
}

// terms returns the stems of the words of text. A word such as GitHub counts
// both whole and in parts, since people write it either way.
func terms(text string) []string {
	all := words(text)
	for _, w := range word.FindAllString(text, -1) {
		if hump.MatchString(w) {
			all = append(all, strings.ToLower(w))
		}
	}
	for i, w := range all {
		all[i] = stem(w)
	}
	return all
}

// stem cuts the commonest English endings, so that "creates", "created" and
// "create" are one term.
func stem(w string) string {
	for _, ending := range []string{"ies", "ing", "es", "ed", "s", "e", "y"} {
		rest, ok := strings.CutSuffix(w, ending)
		if ok && len(rest) >= 3 && !strings.HasSuffix(w, "ss") {
			return rest
		}
	}
	return w
}

// rank returns the names of up to limit tools that match a query, best first.
// Exact names come first, and a query that only lists several gets just those.
func (c *catalog) rank(query string, limit int) []string {
	var named []string
	onlyNames := true
	for _, name := range toolName.FindAllString(query, -1) {
		switch {
		case c.byName[name] == nil:
			onlyNames = false
		case !slices.Contains(named, name):
			named = append(named, name)
		}
	}
	if onlyNames && len(named) > 1 {
		return named[:min(len(named), maxOffered/2)]
	}

	queryTerms := slices.Compact(slices.Sorted(slices.Values(terms(query))))
	scores := map[string]float64{}
	for _, e := range c.entries {
		score := c.score(e, queryTerms)
		if score > 0 && !slices.Contains(named, e.name) {
			scores[e.name] = score
		}
	}
	ranked := slices.Concat(named, byDescending(scores))
	return ranked[:min(len(ranked), limit)]
}

// score rates an entry for a query by Okapi BM25, with its usual parameters.
func (c *catalog) score(e *entry, query []string) float64 {
	const k1, b = 1.2, 0.75
	var score float64
	for _, term := range query {
		count := e.counts[term]
		if count == 0 {
			continue
		}
		holders := float64(c.holders[term])
		rarity := math.Log(1 + (float64(len(c.entries))-holders+0.5)/(holders+0.5))
		score += rarity * count * (k1 + 1) / (count + k1*(1-b+b*e.length/c.meanLength))
	}
	return score
}

// overview tells the model what there is to find: the tools' names if they are
// few, and otherwise the commonest words in them.
func (c *catalog) overview() string {
	const most = 60
	if len(c.entries) <= most {
		return "The tools are " + strings.Join(slices.Sorted(maps.Keys(c.byName)), ", ") + "."
	}
	// A first word is mostly a server's prefix. Those go first, so that a small
	// server is not crowded out by the words of a large one.
	firsts, others := map[string]float64{}, map[string]float64{}
	for _, e := range c.entries {
		counts := firsts
		for _, w := range words(e.name) {
			counts[w]++
			counts = others
		}
	}
	common := byDescending(firsts)
	common = common[:min(len(common), most/2)]
	for _, w := range byDescending(others) {
		if len(common) < most && !slices.Contains(common, w) {
			common = append(common, w)
		}
	}
	return fmt.Sprintf("There are %d tools, with these words in their names: %s.", len(c.entries), strings.Join(common, ", "))
}

// byDescending returns the keys, with the highest value first and ties in order.
func byDescending(values map[string]float64) []string {
	return slices.SortedFunc(maps.Keys(values), func(a, b string) int {
		return cmp.Or(cmp.Compare(values[b], values[a]), cmp.Compare(a, b))
	})
}
