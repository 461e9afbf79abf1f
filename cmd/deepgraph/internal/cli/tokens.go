package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/deepgraph-go/deepgraph/agent"
	"github.com/deepgraph-go/deepgraph/internal/threads"
	"github.com/deepgraph-go/deepgraph/server"
)

// minToken is the least length of a token in a file. It also catches a line whose
// fields are out of order.
const minToken = 16

// readTokens reads a file whose lines are "name role token". Its errors show no field,
// since any may be a token in the wrong place.
func readTokens(path string) (map[string]server.Principal, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, refusef("--tokens: %w", err)
	}
	text, _, err := transform.String(textunicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return nil, refusef("%s: %w", path, err)
	}
	tokens := map[string]server.Principal{}
	lineOf := map[string]int{}
	for i, line := range strings.Split(lineEnds.Replace(text), "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		p, token, err := parseTokenLine(fields)
		if err == nil && lineOf[token] != 0 {
			err = fmt.Errorf("line %d has the same token: give each line its own", lineOf[token])
		}
		if err != nil {
			return nil, refusef("%s:%d: %w", path, i+1, err)
		}
		tokens[token] = p
		lineOf[token] = i + 1
	}
	if len(tokens) == 0 {
		return nil, refusef("%s has no tokens: write a line \"name role token\" for each person", path)
	}
	return tokens, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func parseTokenLine(fields []string) (p server.Principal, token string, err error) {
	if len(fields) > 3 && strings.HasPrefix(fields[3], "#") {
		fields = fields[:3]
	}
	if len(fields) != 3 {
		return p, "", fmt.Errorf("a line is \"name role token\", separated by spaces and with none inside, and this has %d fields", len(fields))
	}
	p = server.Principal{Name: fields[0], Role: agent.Role(strings.ToLower(fields[1]))}
	token = fields[2]
	hidden := func(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }
	switch {
	case p.Role.Err() != nil:
		err = errors.New("the role, which comes second, must be user, reviewer or admin")
	case threads.Principal(p).Err() != nil || strings.ContainsFunc(p.Name, hidden):
		err = errors.New("the name must be at most 256 bytes of visible characters, in a file that is saved as UTF-8")
	case strings.ContainsAny(p.Name[:1]+token[:1], `"'`):
		err = errors.New("write the name and the token without quotes")
	case len(token) < minToken || server.Config{Token: token}.Err() != nil:
		err = fmt.Errorf("the token must be at least %d characters of ASCII: make one with openssl rand -hex 24", minToken)
	}
	return p, token, err
}
