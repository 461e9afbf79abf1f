package cli

import (
	"errors"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/display"
)

// This file keeps the passwords in a command line out of what the command prints. A URL
// that has one is refused wherever it cannot belong, and errors are masked besides.

// Each of these matches what leads up to a password, and then the password.
var (
	urlPassword   = regexp.MustCompile(`:/+([^/@:\s]*:)(.+)@`)
	namedPassword = regexp.MustCompile(`(?i)(password\s*=\s*|[?&]\w*(?:secret|token|key)=)([^&\s]+)`)

	// With no scheme, this could also be a thread's id, so it is only masked.
	barePassword = regexp.MustCompile(`(?:^|=)([\w.-]+:)([^/].*)@[\w.-]+[:/]`)
)

// hasPassword reports whether a value is a URL or a connection string that has one.
func hasPassword(value string) bool {
	if namedPassword.MatchString(value) {
		return true
	}
	// A port, and an @ further on, only look like a password.
	web, err := url.Parse(value)
	if err == nil && strings.HasPrefix(web.Scheme, "http") && web.Host != "" && web.User == nil {
		return false
	}
	return urlPassword.MatchString(value)
}

var errStrayURL = errors.New("an argument has a password, so it is not shown: a database's URL goes after --db, or after copy's --to")

// These flags take text or a URL, and check it themselves.
var freeFlags = []string{"server", "notify", "description"}

// refuseStrayURL returns an error if a value with a password would be taken for a name, such
// as a thread's or a file's. Those are printed and stored.
func refuseStrayURL(cmd *cobra.Command, args []string) error {
	if cmd.Name() == cobra.ShellCompRequestCmd {
		return nil // Its arguments are a whole command line, flags and all.
	}
	var names []string
	if cmd.Name() != "run" {
		names = slices.Clone(args)
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(pflag.SliceValue); ok {
			values = repeated.GetSlice()
		}
		takesDatabase := flag.Name == "db" || flag.Name == "to" && cmd.Name() == "copy"
		for _, value := range values {
			if cmd.Name() == "resume" && flag.Value.Type() == "stringArray" {
				value, _, _ = strings.Cut(value, "=") // After a decision's id comes text.
			}
			if !slices.Contains(freeFlags, flag.Name) && (!takesDatabase || !isURL(value)) {
				names = append(names, value)
			}
		}
	})
	if slices.ContainsFunc(names, hasPassword) {
		return errStrayURL
	}
	return nil
}

// maskPasswords returns a text without the passwords of args. It knows one by what leads up
// to it and by its start, since the text may have it quoted, escaped or cut short.
func maskPasswords(text string, args []string) string {
	for _, arg := range args {
		for _, pattern := range []*regexp.Regexp{urlPassword, namedPassword, barePassword} {
			for _, match := range pattern.FindAllStringSubmatch(strings.ToValidUTF8(arg, "?"), -1) {
				text = mask(text, match[1], match[2])
			}
		}
	}
	return text
}

func mask(text, lead, password string) string {
	first := string([]rune(password)[0])
	start := regexp.QuoteMeta(first)
	if display.Line(first) != first || first == `"` {
		start += `|\\`
	}
	shown := regexp.MustCompile(regexp.QuoteMeta(lead) + `(?:` + regexp.QuoteMeta(password) + `|(?:` + start + `)\S*)`)
	return shown.ReplaceAllLiteralString(text, lead+"xxxxx")
}

// hide returns a text without the passwords of the command line.
func (a *app) hide(text string) string { return maskPasswords(text, a.Args[1:]) }

// A maskedWriter is standard error for the command line's parser, which quotes what it does not know.
type maskedWriter struct{ app *app }

func (w maskedWriter) Write(text []byte) (int, error) {
	_, err := io.WriteString(w.app.Stderr, display.Prose(w.app.hide(string(text))))
	return len(text), err
}
