package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxDepth = 200
	// maxDigits bounds a number's length and its exponent. Validation is
	// exact, so 1e999999 would otherwise be written out in full.
	maxDigits = 1000
)

// A document is parsed JSON in the form that the validator takes.
type document struct {
	text     string
	value    any
	decimals [][2]int // where in text the numbers with a point or an exponent are
}

// parse builds the value itself because encoding/json keeps the last of two
// equal keys without a word, and its token stream costs more than validating.
func parse(data []byte) (document, error) {
	if !json.Valid(data) {
		return document{}, syntaxError(data)
	}
	p := parser{text: string(data)}
	v, bad := p.next(0)
	if bad != nil {
		return document{}, errors.New(bad.String())
	}
	return document{text: p.text, value: v, decimals: p.decimals}, nil
}

func syntaxError(data []byte) error {
	err := json.Unmarshal(data, new(json.RawMessage))
	if e, ok := errors.AsType[*json.SyntaxError](err); ok && e.Offset > 0 {
		before := strings.ToValidUTF8(string(data[max(0, e.Offset-30):e.Offset]), "")
		return fmt.Errorf("not valid JSON: %w, at the end of %#q", err, before)
	}
	return fmt.Errorf("not valid JSON: %w", err)
}

// withPlainIntegers returns the text with 3.0 written as 3, and 1e3 as 1000.
func (d document) withPlainIntegers() []byte {
	var out []byte
	done := 0
	for _, at := range d.decimals {
		if r, ok := new(big.Rat).SetString(d.text[at[0]:at[1]]); ok && r.IsInt() {
			out = r.Num().Append(append(out, d.text[done:at[0]]...), 10)
			done = at[1]
		}
	}
	return append(out, d.text[done:]...)
}

// A parser walks text that is known to be valid JSON.
type parser struct {
	text     string
	pos      int
	decimals [][2]int
}

// peek returns the first byte of the next token, passing over separators.
func (p *parser) peek() byte {
	for {
		switch c := p.text[p.pos]; c {
		case ' ', '\t', '\r', '\n', ',', ':':
			p.pos++
		default:
			return c
		}
	}
}

func (p *parser) next(depth int) (any, *violation) {
	if depth > maxDepth {
		return nil, &violation{text: fmt.Sprintf("nested more than %d deep", maxDepth)}
	}
	switch p.peek() {
	case '{':
		return p.object(depth)
	case '[':
		return p.array(depth)
	case '"':
		return p.string(), nil
	case 't', 'f':
		return p.word() == "true", nil
	case 'n':
		p.word()
		return nil, nil
	}
	return p.number()
}

func (p *parser) object(depth int) (any, *violation) {
	obj := map[string]any{}
	for p.pos++; p.peek() != '}'; {
		key := p.string()
		if _, ok := obj[key]; ok {
			return nil, &violation{text: fmt.Sprintf("property %s is given more than once", show(key))}
		}
		v, bad := p.next(depth + 1)
		if bad != nil {
			return nil, bad.under(key)
		}
		obj[key] = v
	}
	p.pos++
	return obj, nil
}

func (p *parser) array(depth int) (any, *violation) {
	arr := []any{}
	for p.pos++; p.peek() != ']'; {
		v, bad := p.next(depth + 1)
		if bad != nil {
			return nil, bad.under(strconv.Itoa(len(arr)))
		}
		arr = append(arr, v)
	}
	p.pos++
	return arr, nil
}

// word reads a number, true, false or null.
func (p *parser) word() string {
	start := p.pos
	for p.pos < len(p.text) && strings.IndexByte(",]} \t\r\n", p.text[p.pos]) < 0 {
		p.pos++
	}
	return p.text[start:p.pos]
}

// quoted reads a string, without decoding it.
func (p *parser) quoted() (quoted string, escaped bool) {
	start := p.pos
	for p.pos++; p.text[p.pos] != '"'; p.pos++ {
		if p.text[p.pos] == '\\' {
			escaped = true
			p.pos++
		}
	}
	p.pos++
	return p.text[start:p.pos], escaped
}

func (p *parser) string() string {
	quoted, escaped := p.quoted()
	if !escaped && utf8.ValidString(quoted) {
		return quoted[1 : len(quoted)-1]
	}
	var s string
	_ = json.Unmarshal([]byte(quoted), &s) // it is a valid string
	return s
}

func (p *parser) number() (any, *violation) {
	n, exp := p.word(), 0
	if i := strings.IndexAny(n, "eE"); i >= 0 {
		exp, _ = strconv.Atoi(n[i+1:]) // saturates on overflow
	}
	if len(n) > maxDigits || exp > maxDigits || exp < -maxDigits {
		return nil, &violation{text: fmt.Sprintf("the number has more than %d digits", maxDigits)}
	}
	if strings.ContainsAny(n, ".eE") {
		p.decimals = append(p.decimals, [2]int{p.pos - len(n), p.pos})
	}
	return json.Number(n), nil
}
