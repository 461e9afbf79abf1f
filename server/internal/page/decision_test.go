package page

import (
	"encoding/json"
	"testing"
)

func TestAnEditsGistNamesWhatChanged(t *testing.T) {
	const proposed = `{"order": 7, "amount": 48.5, "note": "late"}`
	for edited, want := range map[string]string{
		`{"amount":48.5,"note":"late","order":7}`:              "",
		`{"order":9007199254740993,"amount":20,"note":"late"}`: "amount: 20, order: 9007199254740993",
		`{"order":7,"amount":48.5,"to":null}`:                  "note removed, to: null",
	} {
		got := changedArguments(json.RawMessage(proposed), json.RawMessage(edited))
		if got != want {
			t.Errorf("the gist of %s is %q, want %q", edited, got, want)
		}
	}
}
