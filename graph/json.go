package graph

import "encoding/json"

// MarshalJSON returns the object of [Values.JSON].
func (v Values) MarshalJSON() ([]byte, error) {
	if v.frozen == nil {
		return []byte("{}"), nil
	}
	channels, err := v.JSON()
	if err != nil {
		return nil, err
	}
	return json.Marshal(channels)
}

// MarshalJSON returns the snapshot's fields, with [Values.JSON] under "Values".
func (s Snapshot) MarshalJSON() ([]byte, error) {
	type fields Snapshot
	return json.Marshal(struct {
		Values Values
		fields
		MarshalJSON struct{} `json:"-"` // This hides the method that fields gets from Values.
	}{Values: s.Values, fields: fields(s)})
}
