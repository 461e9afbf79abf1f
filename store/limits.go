package store

import (
	"strings"
	"time"
	"unicode/utf8"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// MaxValue is the size of the largest value, as JSON.
const MaxValue = 1 << 20

const (
	maxLabels  = 16
	maxAddress = 1024 // This counts the bytes of all the labels and the key.
	maxTTL     = 100 * 365 * 24 * time.Hour

	maxPage       = 1000
	maxPageBytes  = 32 << 20
	maxConditions = 100
	maxKeywords   = 100
)

func checkName(what, name string) error {
	switch {
	case name == "":
		return invalid("a %s is empty", what)
	case strings.Contains(name, "\x00") || !utf8.ValidString(name):
		return invalid("the %s %.64q must be UTF-8 with no NUL", what, name)
	}
	return nil
}

func checkLabels(labels []string) error {
	if len(labels) > maxLabels {
		return overLimit("a namespace has %d labels, and may have %d", len(labels), maxLabels)
	}
	for _, label := range labels {
		if err := checkName("label", label); err != nil {
			return err
		}
	}
	return checkSize(checkpoint.Address{Namespace: labels})
}

// checkAddress takes the labels as checked.
func checkAddress(at checkpoint.Address) error {
	if len(at.Namespace) == 0 {
		return invalid("an item's namespace needs a label")
	}
	if err := checkName("key", at.Key); err != nil {
		return err
	}
	return checkSize(at)
}

func checkSize(at checkpoint.Address) error {
	size := len(at.Key)
	for _, label := range at.Namespace {
		size += len(label)
	}
	if size > maxAddress {
		return overLimit("the labels and the key have %d bytes, and may have %d", size, maxAddress)
	}
	return nil
}

func checkPage(limit, offset int) error {
	switch {
	case limit < 0 || offset < 0:
		return invalid("the limit and the offset may not be negative")
	case limit > maxPage:
		return overLimit("the limit is %d, and may be %d: use an offset for more", limit, maxPage)
	}
	return nil
}
