package mcp

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const (
	// minSecret keeps values such as "1" and "true" from garbling errors.
	minSecret = 6

	// minCredential keeps a password such as "postgres" from garbling results.
	minCredential = 16
)

// credentialName matches names such as Authorization, GITHUB_TOKEN and
// --api-key, but not SSH_KEY_PATH or TOKEN_URL.
var credentialName = regexp.MustCompile(`(?i)(authorization|cookie|key|token|secret|password|passwd|[_-]pat)$`)

// A redactor removes a server's secrets from text. Servers quote the keys that
// they reject, some tools print their environment, and net/http quotes URLs.
type redactor struct {
	// inErrors removes every setting that might be a secret.
	inErrors *strings.Replacer

	// inResults removes only those that surely are. The others, such as the
	// path of a folder, may be just what the model asked for.
	inResults *strings.Replacer
}

// newRedactor collects the secrets in a server's environment, headers, arguments
// and URL.
func newRedactor(s Server) redactor {
	var v secretValues
	for name, value := range s.Env {
		v.add(name, value)
		v.addPassword(value)
	}
	for name, value := range s.Headers {
		_, afterScheme, _ := strings.Cut(value, " ") // It follows a word such as "Bearer".
		v.add(name, value)
		v.add(name, afterScheme)
	}
	v.addArgs(s.Args)
	v.addURL(s.URL)
	return redactor{
		inErrors:  replacerOf(slices.Concat(v.possible, v.sure), minSecret),
		inResults: replacerOf(v.sure, minCredential),
	}
}

// secretValues sorts the values of settings by how surely they are secrets.
type secretValues struct{ possible, sure []string }

func (v *secretValues) add(name, value string) {
	if credentialName.MatchString(name) {
		v.sure = append(v.sure, value)
	} else {
		v.possible = append(v.possible, value)
	}
}

// addPassword adds the password in a value that is a URL, such as a database's.
func (v *secretValues) addPassword(value string) {
	u, err := url.Parse(value)
	if err != nil {
		return
	}
	password, _ := u.User.Password()
	_, escaped, _ := strings.Cut(u.User.String(), ":")
	v.sure = append(v.sure, password, escaped)
}

// addArgs adds the values of flags that are named as credentials. Other
// arguments stay, since errors need the names of programs and files.
func (v *secretValues) addArgs(args []string) {
	for i, arg := range args {
		v.addPassword(arg)
		name, value, joined := strings.Cut(arg, "=")
		if !joined && strings.HasPrefix(arg, "-") && i+1 < len(args) {
			value = args[i+1]
		}
		if credentialName.MatchString(name) {
			v.sure = append(v.sure, value)
		}
	}
}

// addURL adds all parts of a server's URL but its scheme and host.
func (v *secretValues) addURL(address string) {
	u, err := url.Parse(address)
	if err != nil {
		return
	}
	v.addPassword(address)
	v.possible = append(v.possible, u.User.Username(), u.RawQuery)
	v.possible = append(v.possible, strings.Split(u.EscapedPath(), "/")...)
	for name, values := range u.Query() {
		for _, value := range values {
			v.add(name, value)
		}
	}
}

// replacerOf returns a replacer that removes the values of at least least bytes.
func replacerOf(values []string, least int) *strings.Replacer {
	// The longest go first, since one may start with another.
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, v := range values {
		v = strings.TrimSpace(v)
		if len(v) >= least {
			pairs = append(pairs, v, "[redacted]")
		}
	}
	return strings.NewReplacer(pairs...)
}
