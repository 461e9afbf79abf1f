package channel

import (
	"iter"
	"reflect"
)

// Items of every kind are boxed as *T, so that a type's pointer-receiver
// MarshalJSON is found and a nil interface or pointer still counts as written.

// NewValue defines a channel that holds the last T written.
func NewValue[T any](name string) *Def {
	return &Def{Name: name, Kind: Value, Type: reflect.TypeFor[T](), merger: &scalar[T]{}}
}

// NewReduce defines a channel that folds each write into its value.
func NewReduce[T any](name string, fold func(cur, in T) T) *Def {
	return &Def{Name: name, Kind: Reduce, Type: reflect.TypeFor[T](), merger: &scalar[T]{fold: fold}}
}

type scalar[T any] struct{ fold func(cur, in T) T }

func (s *scalar[T]) apply(cur any, op *Op) any {
	if op.Verb == Set {
		return op.Val
	}
	acc, _ := Scalar[T](cur)
	if reflect.TypeFor[T]().Kind() == reflect.Map {
		acc = cloneMap(acc) // reducers tend to write to their first argument
	}
	return new(s.fold(acc, *op.Val.(*T)))
}

func (*scalar[T]) items(cur any) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) { yield("", cur) }
}

func (*scalar[T]) decode(data []byte) (any, error) { return decodeItem[T](data) }

func decodeItem[T any](data []byte) (any, error) {
	v, err := Decode[T](data)
	return &v, err
}

// Scalar returns what a value or reducer channel holds.
func Scalar[T any](cur any) (v T, ok bool) {
	p, ok := cur.(*T)
	if !ok {
		return v, false
	}
	if reflect.TypeFor[T]().Kind() == reflect.Slice {
		return clip(*p), true
	}
	return *p, true
}

func clip[T any](slice T) T {
	v := reflect.ValueOf(&slice).Elem()
	v.SetCap(v.Len())
	return slice
}

func cloneMap[T any](m T) T {
	old := reflect.ValueOf(m)
	fresh := reflect.MakeMapWithSize(old.Type(), old.Len())
	for k, v := range old.Seq2() {
		fresh.SetMapIndex(k, v)
	}
	return fresh.Interface().(T)
}
