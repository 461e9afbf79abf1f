package backend

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Content is the bytes of a file in [Channel]. As JSON, text is a string, and
// anything else is {"content": "...", "encoding": "base64"}.
type Content string

// encodedContent is the object form of [Content].
type encodedContent struct {
	Content  *string `json:"content"`
	Encoding string  `json:"encoding"`
}

// MarshalJSON implements [json.Marshaler].
func (c Content) MarshalJSON() ([]byte, error) {
	if c.isText() {
		return json.Marshal(string(c))
	}
	return json.Marshal(c.object())
}

func (c Content) isText() bool {
	return utf8.ValidString(string(c)) && !strings.Contains(string(c), "\x00")
}

func (c Content) object() encodedContent {
	if c.isText() {
		return encodedContent{Content: new(string(c)), Encoding: "utf-8"}
	}
	return encodedContent{Content: new(base64.StdEncoding.EncodeToString([]byte(c))), Encoding: "base64"}
}

// UnmarshalJSON implements [json.Unmarshaler]. It also takes the object form
// with the encoding "utf-8" or none, which is what Deep Agents clients send.
func (c *Content) UnmarshalJSON(data []byte) error {
	if len(data) == 0 || data[0] != '{' {
		return json.Unmarshal(data, (*string)(c))
	}
	var e encodedContent
	if err := json.Unmarshal(data, &e); err != nil {
		return err
	}
	if e.Content == nil {
		return errors.New(`a file must be a string, or an object with "content"`)
	}
	switch e.Encoding {
	case "", "utf-8":
		*c = Content(*e.Content)
		return nil
	case "base64":
		raw, err := base64.StdEncoding.DecodeString(*e.Content)
		*c = Content(raw)
		return err
	}
	return fmt.Errorf(`a file's encoding must be "utf-8" or "base64", not %q`, e.Encoding)
}
