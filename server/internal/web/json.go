package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// MaxBody is the size of the largest request body.
const MaxBody = 32 << 20

// ErrTooLarge refuses a body over [MaxBody].
var ErrTooLarge = Refuse(http.StatusRequestEntityTooLarge, "a request's body may be 32 MiB")

// A client that takes longer than stallTimeout to read one piece of a response is dropped.
const (
	stallTimeout = 30 * time.Second
	piece        = 64 << 10
)

// WriteJSON answers with v. It fails only if v cannot be encoded.
func WriteJSON(w http.ResponseWriter, v any) error { return writeStatus(w, http.StatusOK, v) }

func writeStatus(w http.ResponseWriter, status int, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)+1))
	w.WriteHeader(status)
	_ = Write(w, append(data, '\n')) // The client has gone, and cannot be told.
	return nil
}

// maxBuffered is how much of a list is encoded before any is sent.
const maxBuffered = 1 << 20

// WriteList answers with a list whose items each hold a whole state, and so may
// not fit in memory together. Once some has been sent, an error can only hang up.
func WriteList[T any](m *Mux, w http.ResponseWriter, r *http.Request, items iter.Seq2[T, error]) error {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	unsent, separator, begun := []byte("["), "", false
	for item, err := range items {
		var data []byte
		if err == nil {
			data, err = json.Marshal(item)
		}
		if err != nil && begun {
			m.logFailure(r, err)
			panic(http.ErrAbortHandler)
		}
		if err != nil {
			return err
		}
		unsent = append(unsent, separator...)
		unsent = append(unsent, data...)
		separator = ","
		if len(unsent) > maxBuffered {
			if err := Write(w, unsent); err != nil {
				panic(http.ErrAbortHandler)
			}
			unsent, begun = unsent[:0], true
		}
	}
	_ = Write(w, append(unsent, "]\n"...)) // The client has gone, and cannot be told.
	return nil
}

// Write fails if the client stops reading. It flushes, since a deadline that
// was left set would cut off the next write however much later that came.
func Write(w http.ResponseWriter, data []byte) error {
	// Not every ResponseWriter has deadlines or can flush.
	rc := http.NewResponseController(w)
	defer func() { _ = rc.SetWriteDeadline(time.Time{}) }()
	for part := range slices.Chunk(data, piece) {
		_ = rc.SetWriteDeadline(time.Now().Add(stallTimeout))
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	err := rc.Flush()
	if errors.Is(err, http.ErrNotSupported) {
		return nil
	}
	return err
}

// ReadJSON decodes a request's body, which may be empty, into v.
func ReadJSON(w http.ResponseWriter, r *http.Request, v any) error {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return ErrTooLarge
	}
	if err != nil {
		return Refuse(http.StatusBadRequest, "the body did not arrive whole: %w", err)
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if len(data) == 0 {
		return nil
	}
	if !utf8.Valid(data) {
		return Invalid("the body must be JSON in UTF-8")
	}
	return Decode("the body", data, v)
}

// Decode is [json.Unmarshal] with errors for whoever wrote the JSON.
func Decode(what string, data []byte, v any) error {
	err := json.Unmarshal(data, v)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if e.Field != "" {
			what += ": " + sentPath(reflect.TypeOf(v), e.Field)
		}
		return Invalid("%s must be %s, and is a JSON %s", what, kindName(e.Type), e.Value)
	}
	if err != nil {
		return Invalid("%s is not valid: %w", what, err)
	}
	return nil
}

// sentPath takes the name of a struct that is embedded in t off a field's path, since JSON has no such key.
func sentPath(t reflect.Type, path string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name, rest, nested := strings.Cut(path, ".")
	if t.Kind() != reflect.Struct || !nested {
		return path
	}
	field, found := t.FieldByName(name)
	if !found || !field.Anonymous {
		return path
	}
	return sentPath(field.Type, rest)
}

func kindName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Slice:
		return "a list"
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Uint64:
		return "a whole number from 0"
	}
	return "a number"
}
