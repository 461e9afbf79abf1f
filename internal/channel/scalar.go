package channel

import (
	"iter"
	"reflect"
)

// Items of every kind are boxed as *T, so that a type's pointer-receiver
// MarshalJSON is found and a nil interface or pointer still counts as written.

// NewValue defines a channel that holds the last T written.
func NewValue[T any](name string) *Def {
	return newDef[T](name, Value, &scalar[T]{})
}

// NewReduce defines a channel that folds each write into its value.
func NewReduce[T any](name string, fold func(cur, in T) T) *Def {
	return newDef[T](name, Reduce, &scalar[T]{fold: fold})
}

// A scalar is the merger of a value channel or, with fold, of a reducer.
type scalar[T any] struct{ fold func(cur, in T) T }

func (s *scalar[T]) apply(cur any, op *Op) any {
	if op.Verb == Set || op.Verb == Clear { // A Clear has no value.
		return op.Val
	}
	acc, _ := Scalar[T](cur)
	if reflect.TypeFor[T]().Kind() == reflect.Map {
		acc = cloneMap(acc) // A reducer may write to its first argument.
	}
	return clip(new(s.fold(acc, *op.Val.(*T))))
}

func (*scalar[T]) items(cur any) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) { yield("", cur) }
}

func (*scalar[T]) decode(data []byte) (any, error) { return decodeItem[T](data) }

func decodeItem[T any](data []byte) (any, error) {
	v, err := Decode[T](data)
	return clip(&v), err
}

// Scalar returns what a value or reducer channel holds.
func Scalar[T any](cur any) (v T, ok bool) {
	if p, ok := cur.(*T); ok {
		return *p, true
	}
	return v, false
}

// clip takes the spare capacity from an item that is a slice, so that no
// reader can append into memory that others share.
func clip(item any) any {
	if v := reflect.ValueOf(item).Elem(); v.Kind() == reflect.Slice {
		v.SetCap(v.Len())
	}
	return item
}

func cloneMap[T any](m T) T {
	old := reflect.ValueOf(m)
	fresh := reflect.MakeMapWithSize(old.Type(), old.Len())
	for k, v := range old.Seq2() {
		fresh.SetMapIndex(k, v)
	}
	return fresh.Interface().(T)
}
