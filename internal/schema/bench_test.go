package schema

import "testing"

// BenchmarkDecode measures what each call of a tool pays for its arguments.
func BenchmarkDecode(b *testing.B) {
	type args struct {
		Path  string   `json:"path" jsonschema:"description=Where"`
		Mode  string   `json:"mode,omitempty" jsonschema:"enum=r,enum=w"`
		Lines []uint16 `json:"lines,omitempty" jsonschema:"minimum=1"`
	}
	s, err := ForModel[args]()
	if err != nil {
		b.Fatal(err)
	}
	for name, text := range map[string]string{"one": `{"path":"a"}`, "three": `{"path":"a\nb","mode":"w","lines":[1,20]}`} {
		data := []byte(text)
		b.Run("validate/"+name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := s.Validate(data); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run("decode/"+name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Decode[args](s, data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
