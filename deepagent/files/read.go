package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"net/http"

	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/backend"
	"github.com/deepgraph-go/deepgraph/deepagent/files/internal/textfile"
	"github.com/deepgraph-go/deepgraph/graph"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/tool"
)

type readArgs struct {
	FilePath  string `json:"file_path"`
	Offset    int    `json:"offset,omitempty" jsonschema:"description=How many lines to skip,minimum=0"`
	Limit     int    `json:"limit,omitempty" jsonschema:"description=How many lines to read (default 100),minimum=1"`
	SkipBytes int    `json:"skip_bytes,omitempty" jsonschema:"description=Only to continue a very long line: the value that the last page gave,minimum=0"`
}

const (
	defaultLines = 100
	maxImage     = 5 << 20
	sniffLength  = 512
)

func (w *workspace) read(ctx context.Context, args readArgs) (tool.Result, error) {
	t := graph.TaskFrom(ctx)
	if t == nil {
		return tool.Result{}, errNoCall
	}
	at, err := locate(ctx, w.backend, toolRead, args.FilePath)
	if err != nil {
		return tool.Result{}, err
	}
	var res tool.Result
	var showErr error
	err = w.changes.Read(ctx, t, at, func(file io.Reader) {
		res, showErr = w.show(ctx, file, args)
	})
	return res, backend.Failed("read", at.Path, cmp.Or(err, showErr))
}

// show returns a file as an image if it is one, and otherwise a page of its text.
func (w *workspace) show(ctx context.Context, file io.Reader, args readArgs) (tool.Result, error) {
	r := bufio.NewReaderSize(file, sniffLength)
	start, err := r.Peek(sniffLength)
	if err != nil && !errors.Is(err, io.EOF) {
		return tool.Result{}, err
	}
	// Some signatures are plain letters, but every such image soon has a NUL.
	mediaType := http.DetectContentType(start)
	if _, ok := imageHeaders[mediaType]; ok && bytes.IndexByte(start, 0) >= 0 {
		return showImage(r, mediaType)
	}
	page := textfile.Page{
		Offset:    args.Offset,
		SkipBytes: args.SkipBytes,
		Lines:     cmp.Or(args.Limit, defaultLines),
		Size:      w.maxResult - footerRoom,
	}
	text, err := page.Read(ctx, r)
	return tool.Text(text), err
}

// imageHeaders has the types of image that providers take, each with the
// function that checks its header. The standard library has none for WebP.
var imageHeaders = map[string]func(io.Reader) (image.Config, error){
	"image/png":  png.DecodeConfig,
	"image/jpeg": jpeg.DecodeConfig,
	"image/gif":  gif.DecodeConfig,
	"image/webp": nil,
}

// showImage returns a file as an image part. It refuses one that is too large or
// damaged, which would otherwise be stored and sent with every later request.
func showImage(file io.Reader, mediaType string) (tool.Result, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxImage+1))
	if err != nil {
		return tool.Result{}, err
	}
	if len(data) > maxImage {
		return tool.Result{}, fmt.Errorf("it is an image, and over the limit of %d bytes for those", maxImage)
	}
	decodeHeader := imageHeaders[mediaType]
	if decodeHeader != nil {
		if _, err := decodeHeader(bytes.NewReader(data)); err != nil {
			return tool.Result{}, fmt.Errorf("it is binary, and starts as %s but is damaged: %w", mediaType, err)
		}
	}
	return tool.Result{Parts: []model.Part{
		model.Text(fmt.Sprintf("[The file is an image: %s, %d bytes.]", mediaType, len(data))),
		{Kind: model.PartImage, Image: &model.Image{MediaType: mediaType, Data: data}},
	}}, nil
}
