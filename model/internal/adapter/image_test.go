package adapter

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/png"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/deepgraph-go/deepgraph/model"
)

func encodePNG(t *testing.T, img image.Image) []byte {
	var b bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&b, img); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

// fitted returns what is sent for an image that is labelled a GIF.
func fitted(t *testing.T, data []byte) model.Part {
	part := model.Part{Kind: model.PartImage, Image: &model.Image{MediaType: "image/gif", Data: data}}
	req := model.Request{Messages: []model.Message{{Role: model.RoleUser, Parts: []model.Part{part}}}}
	p, err := Wrap("test:m", "test", 0, 0).newPrompt(t.Context(), req, shape{})
	if err != nil {
		t.Fatal(err)
	}
	return p.Turns[0].Parts[0]
}

func TestAnImageThatDoesNotCompressBecomesAJPEG(t *testing.T) {
	noise := image.NewNRGBA(image.Rect(0, 0, 1200, 1200))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	if got := fitted(t, encodePNG(t, noise)).Image; got.MediaType != "image/jpeg" || len(got.Data) > maxImageBytes {
		t.Errorf("got %d bytes of %s", len(got.Data), got.MediaType)
	}
}

func TestAWrongLabelIsCorrected(t *testing.T) {
	data := encodePNG(t, image.NewGray(image.Rect(0, 0, 1, 1)))
	if got := fitted(t, data).Image; got.MediaType != "image/png" || !bytes.Equal(got.Data, data) {
		t.Errorf("got %d bytes of %s", len(got.Data), got.MediaType)
	}
}

func TestAnImageThatCannotBeShrunkBecomesANote(t *testing.T) {
	for side, want := range map[uint32]string{100_000: "million pixels", 8001: "damaged"} {
		// The header claims more pixels than follow it.
		data := encodePNG(t, image.NewGray(image.Rect(0, 0, 1, 1)))
		binary.BigEndian.PutUint32(data[16:], side)
		binary.BigEndian.PutUint32(data[20:], min(side, 1000))
		binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
		if got := fitted(t, data); got.Image != nil || !strings.Contains(got.Text, want) {
			t.Errorf("with a side of %d, got %q", side, got.Text)
		}
	}
}
