package conformance

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"image/gif"
	imagepng "image/png"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/deepgraph-go/deepgraph/model"
)

func init() { maps.Copy(cases, recoveryCases) }

var done = say(reply{text: "Done."})

// picky rejects each request for which complain has something to say.
func picky(complain func(s *seen) string) step {
	return func(w http.ResponseWriter, r *http.Request, format wire, s *seen) {
		next := done
		if complaint := complain(s); complaint != "" {
			next = fail(model.ErrBadRequest, complaint)
		}
		next(w, r, format, s)
	}
}

// complainOf rejects each request whose body holds the text.
func complainOf(text, complaint string) step {
	return picky(func(s *seen) string {
		if strings.Contains(s.raw, text) {
			return complaint
		}
		return ""
	})
}

// idle keeps the connection busy, and says nothing.
func idle(w http.ResponseWriter, r *http.Request, format wire, s *seen) {
	filler := " "
	if s.streamed {
		filler = format.keepAlive()
	}
	ticker := time.NewTicker(time.Millisecond)
	defer ticker.Stop()
	for r.Context().Err() == nil {
		send(w, []string{filler})
		<-ticker.C
	}
}

func picture(mediaType string, data []byte) model.Part {
	return model.Part{Kind: model.PartImage, Image: &model.Image{MediaType: mediaType, Data: data}}
}

func pngOf(img image.Image) model.Part {
	var b bytes.Buffer
	if err := (&imagepng.Encoder{CompressionLevel: imagepng.NoCompression}).Encode(&b, img); err != nil {
		panic(err)
	}
	return picture("image/png", b.Bytes())
}

func blankImage(width, height int) *image.Gray { return image.NewGray(image.Rect(0, 0, width, height)) }

// shown returns a conversation with the image from the user, and another with it from a tool.
func shown(parts ...model.Part) []model.Request {
	return []model.Request{
		conversation(model.Message{Role: model.RoleUser, Parts: parts}),
		conversation(model.User("Hi."), model.Assistant("", twoCalls[0]), result("call_1", "a map", parts...)),
	}
}

// images returns the data of the images that were sent.
func (s *seen) images() (all [][]byte) {
	for _, line := range s.lines {
		if _, encoded, ok := strings.Cut(line, ";base64,"); ok {
			data, _ := base64.StdEncoding.DecodeString(encoded)
			all = append(all, data)
		}
	}
	return all
}

func (s *seen) notes() int { return strings.Count(s.raw, "An image is left out") }

// recovers returns the last request of a call that should succeed after so many.
func (c *check) recovers(req model.Request, requests int, steps ...step) *seen {
	o := c.generate(req, steps...)
	c.equal("the outcome", []any{fmt.Sprint(o.err), o.Text(), len(o.requests)}, []any{"<nil>", "Done.", requests})
	if len(o.requests) == 0 {
		return &seen{}
	}
	return o.requests[len(o.requests)-1]
}

func offering(schemas ...string) model.Request {
	req := hi
	for i, schema := range schemas {
		req.Tools = append(req.Tools, model.ToolSpec{Name: fmt.Sprint("tool_", i), Schema: json.RawMessage(schema)})
	}
	return req
}

var recoveryCases = map[string]func(c *check){
	// Nothing saved or offered may wedge a thread.

	"gives a model that takes no images a note": func(c *check) {
		for _, req := range shown(png) {
			m, srv := c.start(complainOf("iVBOR", "The model is not a VLM."))
			for _, requests := range []int{2, 3} { // The second call knows better.
				_, err := m.Generate(c.t.Context(), req, nil)
				all := srv.requests()
				c.equal("the outcome", []any{fmt.Sprint(err), len(all), all[len(all)-1].notes()}, []any{"<nil>", requests, 1})
			}
		}
	},
	"keeps a new image when an old one is refused": func(c *check) {
		req := conversation(shown(png)[0].Messages[0], model.Assistant("Hm."), shown(pngOf(blankImage(2, 2)))[0].Messages[0])
		s := c.recovers(req, 2, complainOf("iVBORw0KGgo=", "Invalid parameter."))
		c.equal("the images and notes", []int{len(s.images()), s.notes()}, []int{1, 1})
	},
	"keeps the last image when a turn has too many": func(c *check) {
		last := pngOf(blankImage(3, 3))
		s := c.recovers(shown(pngOf(blankImage(2, 2)), last)[1], 2, picky(func(s *seen) string {
			if len(s.images()) > 1 {
				return "At most 1 image(s) may be provided in one request."
			}
			return ""
		}))
		c.equal("the images and notes", []any{s.images(), s.notes()}, []any{[][]byte{last.Image.Data}, 1})
	},
	"does not blame images for ever": func(c *check) {
		m, srv := c.start(fail(model.ErrBadRequest, "Could not process image."), done)
		for range 2 {
			_, err := m.Generate(c.t.Context(), shown(png)[0], nil)
			c.want(err == nil, "Generate: %v", err)
		}
		all := srv.requests()
		c.equal("the images in the last request", len(all[len(all)-1].images()), 1)
	},
	"shrinks and converts images": func(c *check) {
		var animation bytes.Buffer
		if err := gif.Encode(&animation, blankImage(4, 4), nil); err != nil {
			c.t.Fatal(err)
		}
		heavy := pngOf(blankImage(2, 2))
		heavy.Image.Data = append(heavy.Image.Data, make([]byte, 4<<20)...) // as with large metadata
		for _, part := range []model.Part{pngOf(blankImage(8, 8500)), picture("image/gif", animation.Bytes()), heavy} {
			images := c.recovers(shown(part)[1], 1, done).images()
			if !c.want(len(images) == 1, "%d images were sent", len(images)) {
				return
			}
			config, format, err := image.DecodeConfig(bytes.NewReader(images[0]))
			c.want(err == nil && format != "gif" && config.Height <= 8000 && len(images[0]) <= 3_750_000,
				"sent a %s of %d bytes and %+v: %v", format, len(images[0]), config, err)
		}
	},
	"sends fewer and smaller images when there are many": func(c *check) {
		s := c.recovers(shown(slices.Repeat([]model.Part{pngOf(blankImage(2, 2500))}, 103)...)[1], 1, done)
		c.equal("the images and notes", []int{len(s.images()), s.notes()}, []int{100, 3})
		for _, data := range s.images() {
			config, _, _ := image.DecodeConfig(bytes.NewReader(data))
			c.equal("the height", config.Height, 2000)
		}
	},
	"sends a note for an image that is none": func(c *check) {
		for _, broken := range []model.Image{{}, {URL: "data:image/png;base64,!"}} {
			for _, req := range shown(model.Part{Kind: model.PartImage, Image: &broken}) {
				c.equal("the notes", c.recovers(req, 1, done).notes(), 1)
			}
		}
	},
	"sends an image in a failed result": func(c *check) {
		req := shown(png)[1]
		req.Messages[2].IsError = true
		c.equal("the images", len(c.recovers(req, 1, done).images()), 1)
	},
	"takes calls with invented names": func(c *check) {
		for _, name := range []string{"functions.read_file", "", "读", strings.Repeat("x", 300)} {
			call := model.Call{ID: "call_1", Name: name}
			c.recovers(conversation(model.User("Hi."), model.Assistant("", call), result("call_1", "no such tool")), 1, done)
		}
	},
	"repairs a loose schema": func(c *check) {
		s := c.recovers(offering(`{"properties":{"z":{"type":"array"},"a":true},"required":null}`), 1, done)
		c.equal("the schema", decoded(s.tools["tool_0"]), decoded(`{"type":"object","properties":{"z":{"type":"array","items":{}},"a":{}}}`))
	},
	"simplifies the one schema that is refused": func(c *check) {
		const odd = `{"type":"object","properties":{"a":{"type":"string","pattern":"(?<=x)"}},"required":["a"]}`
		for complaint, full := range map[string]bool{
			"Invalid schema for function 'tool_1'.":                   true,
			"tools.1.custom.input_schema: JSON schema is invalid.":    true,
			"tools[0].function_declarations[1].parameters is wrong.":  true,
			"JSON schema conversion failed: the pattern is not valid": false, // It names no tool.
		} {
			m, srv := c.start(picky(func(s *seen) string {
				if strings.Contains(s.tools["tool_1"], "pattern") {
					return complaint
				}
				return ""
			}))
			for range 2 {
				_, err := m.Generate(c.t.Context(), offering(weatherSchema, odd), nil)
				c.want(err == nil, "Generate: %v", err)
			}
			all := srv.requests()
			last := all[len(all)-1]
			c.equal(complaint, []any{len(all), strings.Contains(last.tools["tool_0"], "Oslo")}, []any{3, full})
			c.want(strings.Contains(last.raw, "pattern"), "the model was not told the whole schema: %s", last.raw)
		}
	},
	"renames arguments that are refused": func(c *check) {
		req := offering(`{"type":"object","properties":{"$top":{"type":"integer"},"城市":{"type":"string"}},"required":["$top"]}`)
		server := func(w http.ResponseWriter, r *http.Request, format wire, s *seen) {
			name := gjson.Get(s.tools["tool_0"], "required.0")
			if name.Str == "$top" {
				fail(model.ErrBadRequest, "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'")(w, r, format, s)
				return
			}
			c.want(len(s.lines) == 1 || slices.Contains(s.lines, "call tool_0: {"+name.Raw+":5}"), "the history has other names: %q", s.lines)
			say(reply{calls: []model.Call{{ID: "call_1", Name: "tool_0", Args: "{" + name.Raw + ":5}"}}})(w, r, format, s)
		}
		o := c.generate(req, server)
		args, _ := o.joined(model.PartCall, 0)
		c.equal("the call", []any{o.Calls(), args}, []any{[]model.Call{{ID: "call_1", Name: "tool_0", Args: `{"$top":5}`}}, `{"$top":5}`})
		req.Messages = []model.Message{model.User("Hi."), o.Message, result("call_1", "ok")}
		c.want(c.generate(req, server).err == nil, "the call could not be sent back")
	},
	"drops reasoning that is refused": func(c *check) {
		s := c.generate(c.toolLoop(), picky(func(s *seen) string {
			if strings.Contains(s.raw, signature) || strings.Contains(s.raw, "Two lookups.") {
				return "Invalid signature in a thinking block."
			}
			return ""
		}))
		c.want(s.err == nil, "Generate: %v", s.err)
	},
	"asks in the prompt for an output schema that is refused": func(c *check) {
		o := c.generate(model.Request{Messages: hi.Messages, Output: json.RawMessage(plainSchema)}, picky(func(s *seen) string {
			if s.output != "" {
				return "This response_format type is unavailable now."
			}
			return ""
		}))
		c.want(o.err == nil && strings.Contains(o.requests[len(o.requests)-1].system, plainSchema), "got the error %v, or no schema", o.err)
	},
	"gives up on a rejection that stands": func(c *check) {
		req := shown(png)[1]
		req.Tools, req.RequireTool = withTools.Tools, true
		o := c.generate(req, fail(model.ErrBadRequest, "The tool_choice, schema or image of 'clock' is wrong."))
		c.fails(o, model.ErrBadRequest)
		c.want(len(o.requests) <= 5, "%d requests were made", len(o.requests))
	},

	// A broken reply is never a success.

	"fails a reply with an unknown finish reason": func(c *check) {
		c.fails(c.generate(hi, say(reply{text: "The refund is", broken: true})), model.ErrUnavailable)
	},
	"fails an empty reply, and leaves asking again to the agent": func(c *check) {
		c.settings.retries = 2
		for _, empty := range []reply{{}, {thought: "Hm.", text: "\n"}} {
			o := c.generate(withTools, say(empty), done)
			c.fails(o, model.ErrEmptyReply)
			thought, _ := o.joined(model.PartReasoning, 0)
			c.equal("the requests, and the thought left showing", []any{len(o.requests), thought}, []any{1, ""})
		}
		c.equal("the tokens of a blank reply", c.generate(hi, say(reply{text: " "})).reported.Total(), 130)
	},
	"does not take a reply that lost its call for a whole one": func(c *check) {
		o := c.generate(withTools, say(reply{text: "Let me see.", lost: true}))
		switch c.wire.(type) {
		case responsesWire:
			c.equal("the calls", o.Calls(), twoCalls[:1])
		case geminiWire:
			c.fails(o, model.ErrUnavailable)
		default:
			c.equal("the outcome", []any{o.err, o.Stop, o.Text()}, []any{nil, model.StopMissingCall, "Let me see."})
			c.equal("the stop with no tools offered", c.receive(hi, reply{text: "Hello.", lost: true}).Stop, model.StopEnd)
			c.fails(c.generate(withTools, say(reply{lost: true})), model.ErrEmptyReply)
		}
	},
	"withdraws a reply that breaks, and asks again": func(c *check) {
		c.settings.retries = 1
		for _, broken := range []step{halfway(reply{text: story}, nil), say(reply{text: "The refund is", broken: true})} {
			o := c.generate(hi, broken, say(reply{text: story}))
			text, _ := o.joined(model.PartText, 0)
			c.equal("the outcome", []any{o.err, o.Text(), text}, []any{nil, story, story})
		}
	},
	"reports what discarded replies cost": func(c *check) {
		c.settings.retries = 2
		steps := []step{say(reply{text: "The", broken: true}), say(reply{text: "A", broken: true}), done}
		o := c.generate(hi, steps...)
		c.equal("the reply's tokens and the others", []int64{o.Usage.Total(), o.reported.Total()}, []int64{130, 260})
		c.equal("the tokens of a refusal", c.generate(hi, say(reply{text: "No.", refused: true})).reported.Total(), 130)
	},
	"counts discarded replies in the reply if there is no meter": func(c *check) {
		c.settings.retries = 1
		m, _ := c.start(say(reply{text: "A", broken: true}), done)
		message, err := m.Generate(c.t.Context(), hi, nil)
		c.equal("the outcome", []any{err, message.Usage.Total()}, []any{nil, 260})
	},
	"times out a stall that is kept alive": func(c *check) {
		c.settings.stall = 50 * time.Millisecond
		e := c.fails(c.generate(hi, halfway(reply{text: story}, idle)), model.ErrUnavailable)
		c.want(strings.Contains(e.Message, "nothing for 50ms"), "the stall is not named: %v", &e)
	},
	"takes null for no arguments": func(c *check) {
		o := c.receive(withTools, reply{calls: []model.Call{{ID: "call_1", Name: "clock", Args: "null"}}})
		args, _ := o.joined(model.PartCall, 0)
		c.equal("the calls", []any{o.Calls(), args}, []any{[]model.Call{{ID: "call_1", Name: "clock", Args: "{}"}}, "{}"})
	},
	"finds an overflow inside a gateway's error": func(c *check) {
		o := c.generate(hi, func(w http.ResponseWriter, _ *http.Request, format wire, _ *seen) {
			_, cause, _ := format.failure(model.ErrOverflow, "It had 9000 tokens.")
			wrapped := object{"message": "Provider returned error", "code": 400, "metadata": object{"raw": encode(cause)}}
			http.Error(w, encode(object{"error": wrapped}), http.StatusBadRequest)
		})
		e := c.fails(o, model.ErrOverflow)
		c.want(strings.Contains(e.Message, "9000 tokens"), "the cause was lost: %v", &e)
	},
}
