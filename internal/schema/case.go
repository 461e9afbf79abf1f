package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/message"
)

// exactCase refuses "AMOUNT" in an open object that declares "amount". To the
// schema it is an extra property, free of amount's constraints, but
// encoding/json would store it in the same field.
var exactCase = &jsonschema.Vocabulary{
	URL: base + "exact-case",
	Compile: func(_ *jsonschema.CompilerContext, obj map[string]any) (jsonschema.SchemaExt, error) {
		props, _ := obj["properties"].(map[string]any)
		if len(props) == 0 || obj["additionalProperties"] == false && obj["patternProperties"] == nil {
			return nil, nil
		}
		return declared(slices.Sorted(maps.Keys(props))), nil
	},
}

// declared holds an object's property names, sorted.
type declared []string

func (d declared) Validate(ctx *jsonschema.ValidatorContext, v any) {
	obj, _ := v.(map[string]any)
	for key := range obj {
		if _, ok := slices.BinarySearch(d, key); ok {
			continue
		}
		i := slices.IndexFunc(d, func(name string) bool { return strings.EqualFold(name, key) })
		if i >= 0 {
			ctx.AddError(wrongCase{got: key, want: d[i]})
		}
	}
}

// wrongCase is the validator's kind of error for such a key.
type wrongCase struct{ got, want string }

func (wrongCase) KeywordPath() []string { return []string{"properties"} }

func (w wrongCase) LocalizedString(*message.Printer) string {
	return fmt.Sprintf("property %s must be spelled %s", show(w.got), show(w.want))
}
