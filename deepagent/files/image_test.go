package files_test

import (
	"bytes"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"strings"
	"testing"
)

func TestImagesAreShownAsImages(t *testing.T) {
	picture := image.NewGray(image.Rect(0, 0, 3, 2))
	var asPNG, asJPEG, asGIF bytes.Buffer
	must(t, png.Encode(&asPNG, picture))
	must(t, jpeg.Encode(&asJPEG, picture, nil))
	must(t, gif.Encode(&asGIF, picture, nil))
	eachBackend(t, func(t *testing.T, open opener) {
		for mediaType, data := range map[string]string{
			"image/png":  asPNG.String(),
			"image/jpeg": asJPEG.String(),
			"image/gif":  asGIF.String(),
			"image/webp": "RIFF\x1a\x00\x00\x00WEBPVP8L\x0d\x00\x00\x00\x2f\x00\x00\x00\x10\x07\x10\x11\x11\x88\x88\xfe\x07\x00",
		} {
			got := results(open(t, tree{"/d/any.txt": data}).play(t, nil, together(read("/d/any.txt"))))[0]
			shown := got.Parts[len(got.Parts)-1].Image
			if got.IsError || shown == nil || shown.MediaType != mediaType || string(shown.Data) != data {
				t.Errorf("%s: got %q and %v", mediaType, got.Text(), shown)
			}
		}
	})

	s := inState(t, tree{"/big.png": asPNG.String() + strings.Repeat("\x00", 5<<20), "/text.gif": "GIF89a is a format"})
	s.run(t, nil, step{read("/big.png"), "!over the limit of 5242880 bytes"}, step{read("/text.gif"), "     1\tGIF89a is a format"})
}
