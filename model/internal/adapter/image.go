package adapter

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // Providers that take no GIF, BMP or TIFF get a PNG.
	"image/jpeg"
	"image/png"
	"math"
	"slices"
	"sync"

	_ "golang.org/x/image/bmp" // It is converted before it is sent.
	"golang.org/x/image/draw"
	_ "golang.org/x/image/tiff" // It is converted before it is sent.
	_ "golang.org/x/image/webp" // It is sent as it is, unless it is too large.

	"github.com/deepgraph-go/deepgraph/model"
)

// These are the limits of the strictest provider, so that a thread can change model.
const (
	maxImageBytes = 3_750_000 // 5 MB in base64
	maxSide       = 8000
	maxImages     = 100
	maxAllImages  = 14_000_000 // bytes in one request, which may have 20 MB in base64

	// With more than fewImages in a request, no side may exceed crowdedSide.
	fewImages   = 20
	crowdedSide = 2000
)

const (
	maxPixels     = 64 << 20 // A larger image is not decoded, since it would take too much memory.
	shrunkPixels  = 4 << 20  // No provider looks at more.
	maxCacheBytes = 32 << 20
)

// imageNote stands in for an image that is not sent.
func imageNote(why string) model.Part {
	return model.Text("[An image is left out here, because " + why + ".]")
}

// images returns the turn's parts that are images, in order.
func (t *Turn) images() []*model.Part {
	var found []*model.Part
	collect := func(parts []model.Part) {
		for i := range parts {
			if parts[i].Image != nil {
				found = append(found, &parts[i])
			}
		}
	}
	for _, r := range t.Results {
		collect(r.Parts)
	}
	collect(t.Parts)
	return found
}

func (p *Prompt) turnsWithImages() (n int) {
	for i := range p.Turns {
		if len(p.Turns[i].images()) > 0 {
			n++
		}
	}
	return n
}

func (p *Prompt) imageCount() (n int) {
	for i := range p.Turns {
		n += len(p.Turns[i].images())
	}
	return n
}

// fitImages brings the images within the limits, and puts a note in place of
// each that cannot be sent. The newest have first claim.
func (p *Prompt) fitImages(cache *imageCache) {
	var all []*model.Part
	// latest counts the images of the last turn that has any.
	latest := 0
	for i := range p.Turns {
		images := p.Turns[i].images()
		if len(images) > 0 {
			all = append(all, images...)
			latest = len(images)
		}
	}
	slices.Reverse(all)
	side := maxSide
	if len(all) > fewImages {
		side = crowdedSide
	}
	size := 0
	for i, part := range all {
		var why string
		switch {
		case p.Refused.Has(Vision):
			why = "this model takes no images"
		case p.Refused.Has(AllImages), p.Refused.Has(SeveralImages) && i > 0, p.Refused.Has(OldImages) && i >= latest:
			why = "the provider refused it or another in this conversation"
		case i >= maxImages || size > maxAllImages:
			why = "the request has too many"
		default:
			why = p.fitImage(part, side, cache)
			size += len(part.Image.Data)
			if size > maxAllImages {
				why = "the request has too many"
			}
		}
		if why != "" {
			*part = imageNote(why)
			p.changes = append(p.changes, "leaving out an image, because "+why)
		}
	}
}

// fitImage replaces the part's image if providers would refuse it, or returns
// why it cannot be sent. An image that cannot be read is left to the provider.
func (p *Prompt) fitImage(part *model.Part, side int, cache *imageCache) (why string) {
	data := part.Image.Data
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return ""
	}
	common := format == "png" || format == "jpeg" || format == "webp"
	if common && len(data) <= maxImageBytes && max(config.Width, config.Height) <= side {
		part.Image.MediaType = "image/" + format // Claude refuses a label that is wrong.
		return ""
	}
	if int64(config.Width)*int64(config.Height) > maxPixels {
		return fmt.Sprintf("it has over %d million pixels", maxPixels>>20)
	}
	converted, err := cache.convert(data, side)
	if err != nil {
		return "it is damaged"
	}
	part.Image = &converted
	p.changes = append(p.changes, "sending an image at a size and in a format that providers take")
	return ""
}

// An imageCache holds converted images, because each request of a conversation
// sends the same ones. It is emptied when it is full.
type imageCache struct {
	mu     sync.Mutex
	images map[imageKey]model.Image
	size   int
}

// An imageKey names an original image and the longest side that it may have.
type imageKey struct {
	sum  [sha256.Size]byte
	side int
}

// convert holds the lock throughout, so that one image at a time is in memory.
func (c *imageCache) convert(data []byte, side int) (model.Image, error) {
	key := imageKey{sha256.Sum256(data), side}
	c.mu.Lock()
	defer c.mu.Unlock()
	if converted, ok := c.images[key]; ok {
		return converted, nil
	}
	converted, err := convertImage(data, side)
	if err != nil {
		return model.Image{}, err
	}
	if c.images == nil || c.size > maxCacheBytes {
		c.images, c.size = map[imageKey]model.Image{}, 0
	}
	c.images[key] = converted
	c.size += len(converted.Data)
	return converted, nil
}

// convertImage returns an image as a PNG within the limits, or as a JPEG if it
// is a photograph or would be too large otherwise.
func convertImage(data []byte, side int) (model.Image, error) {
	source, format, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return model.Image{}, err
	}
	if source.Bounds().Empty() {
		return model.Image{}, errors.New("the image has no pixels")
	}
	width, height := float64(source.Bounds().Dx()), float64(source.Bounds().Dy())
	scale := min(1, float64(side)/max(width, height), math.Sqrt(shrunkPixels/(width*height)))
	for lossless := format != "jpeg"; ; lossless = false {
		canvas := image.NewRGBA(image.Rect(0, 0, max(int(width*scale), 1), max(int(height*scale), 1)))
		draw.Draw(canvas, canvas.Bounds(), image.White, image.Point{}, draw.Src)
		draw.ApproxBiLinear.Scale(canvas, canvas.Bounds(), source, source.Bounds(), draw.Over, nil)
		var out bytes.Buffer
		mediaType := "image/png"
		if lossless {
			err = png.Encode(&out, canvas)
		} else {
			mediaType = "image/jpeg"
			err = jpeg.Encode(&out, canvas, &jpeg.Options{Quality: 85})
			// If this is still too large, the next round is smaller.
			scale *= 0.7
		}
		if err != nil || out.Len() <= maxImageBytes {
			return model.Image{MediaType: mediaType, Data: out.Bytes()}, err
		}
	}
}
