package adapter

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/deepgraph-go/deepgraph/model"
)

// A Reply assembles a message from a stream and reports each piece.
type Reply struct {
	// Stop is set when the provider says that the reply is over. A stream
	// that ends without it ended early.
	Stop  model.Stop
	Usage model.Usage

	// Overhead is what further requests for this reply cost beyond its Usage.
	Overhead model.Usage

	origin string
	// aliases holds the renamed arguments of each tool.
	aliases map[string]aliases
	watch   *watch
	emit    func(model.Delta)
	emitted bool
	blocks  []*Block
	calls   int

	// offersTools is set if the request did, and announcedCall if a finish reason
	// says that the reply calls one.
	offersTools, announcedCall bool
}

// A Block is a part that is still being written.
type Block struct {
	reply *Reply
	// delta has the part's kind, and for a call its index, id and name.
	delta  model.Delta
	text   strings.Builder
	sent   int // how much of text has been reported
	opaque any
}

// Start begins a text or reasoning part.
func (r *Reply) Start(kind model.PartKind) *Block {
	b := &Block{reply: r, delta: model.Delta{Kind: kind}}
	r.blocks = append(r.blocks, b)
	r.watch.restart(kind == model.PartReasoning)
	return b
}

// Lead puts a reasoning part with no text before all others, to carry opaque
// data that belongs to the whole reply.
func (r *Reply) Lead(opaque any) {
	r.blocks = slices.Insert(r.blocks, 0, &Block{reply: r, delta: model.Delta{Kind: model.PartReasoning}, opaque: opaque})
}

// Progress notes that the model has written something that is in no part.
func (r *Reply) Progress() { r.watch.restart(false) }

// Continue returns the last part if it is of the given kind, or starts one.
func (r *Reply) Continue(kind model.PartKind) *Block {
	n := len(r.blocks)
	if n > 0 && r.blocks[n-1].delta.Kind == kind {
		return r.blocks[n-1]
	}
	return r.Start(kind)
}

// StartCall begins a call.
func (r *Reply) StartCall(id, name string) *Block {
	b := r.Start(model.PartCall)
	b.delta.Index, b.delta.CallID, b.delta.Name = r.calls, id, name
	r.calls++
	r.send(b.delta)
	return b
}

// send reports a piece. The time that the consumer takes is not a stall.
func (r *Reply) send(d model.Delta) {
	if r.emit != nil {
		r.watch.pause()
		r.emitted = true
		r.emit(d)
	}
	r.Progress()
}

// withdraw takes back the pieces that were reported.
func (r *Reply) withdraw() {
	if r.emitted {
		r.emit(model.Delta{Withdraw: true})
	}
}

// Write adds to the part's text, or to a call's arguments.
func (b *Block) Write(text string) {
	if text == "" {
		return
	}
	b.text.WriteString(text)
	if b.held() {
		b.reply.Progress()
		return
	}
	unsent := b.String()[b.sent:]
	b.sent = b.text.Len()
	b.reply.send(model.Delta{Kind: b.delta.Kind, Index: b.delta.Index, Text: unsent})
}

// held reports whether a call's arguments cannot be reported yet, because
// [Block.call] may still change them.
func (b *Block) held() bool {
	if b.delta.Kind != model.PartCall || b.sent > 0 {
		return false
	}
	mayBeNull := strings.HasPrefix("null", b.String()) //nolint:gocritic // the text may be the start of null
	return mayBeNull || b.reply.aliases[b.delta.Name] != nil
}

// SetOpaque sets the data that the provider wants back with this part. It is
// stored as JSON, and [Opaque] reads it.
func (b *Block) SetOpaque(v any) { b.opaque = v }

// Opaque returns a part's opaque data, or the zero T if it has none of that shape.
func Opaque[T any](p model.Part) T {
	var v, zero T
	if p.Opaque == nil {
		return zero
	}
	if err := json.Unmarshal(p.Opaque.Data, &v); err != nil {
		return zero
	}
	return v
}

// String returns what has been written.
func (b *Block) String() string { return b.text.String() }

// Identify supplies the id or name that a call began without. The message gets
// it; the pieces already reported do not.
func (b *Block) Identify(id, name string) {
	b.delta.CallID, b.delta.Name = cmp.Or(b.delta.CallID, id), cmp.Or(b.delta.Name, name)
}

// Named reports whether a call has its name yet.
func (b *Block) Named() bool { return b.delta.Name != "" }

// CallID returns a call's id.
func (b *Block) CallID() string { return b.delta.CallID }

// call returns the finished call, and reports arguments that were held.
func (b *Block) call() *model.Call {
	args := b.reply.aliases[b.delta.Name].undo(b.String())
	// Providers send nothing or null for a tool with no parameters. In a reply
	// that was cut off, nothing means that the arguments never came.
	if args == "null" || args == "" && b.reply.Stop == model.StopEnd {
		args = "{}"
	}
	if b.sent == 0 && args != "" {
		b.reply.send(model.Delta{Kind: model.PartCall, Index: b.delta.Index, Text: args})
	}
	return &model.Call{ID: b.delta.CallID, Name: b.delta.Name, Args: args}
}

// HasCalls reports whether any call has begun.
func (r *Reply) HasCalls() bool { return r.calls > 0 }

// CallsAreWhole reports whether every call's arguments are absent or JSON.
func (r *Reply) CallsAreWhole() bool {
	return !slices.ContainsFunc(r.blocks, func(b *Block) bool {
		return b.delta.Kind == model.PartCall && b.String() != "" && !json.Valid([]byte(b.String()))
	})
}

// message returns the finished reply. One that ended by itself with neither
// text nor a call is an error.
func (r *Reply) message() (model.Message, error) {
	m := model.Message{Role: model.RoleAssistant, Stop: r.Stop}
	for _, b := range r.blocks {
		p := model.Part{Kind: b.delta.Kind}
		if b.opaque != nil {
			data, err := json.Marshal(b.opaque)
			if err != nil {
				return model.Message{}, err
			}
			p.Opaque = &model.Opaque{Provider: r.origin, Data: data}
		}
		switch {
		case p.Kind == model.PartCall:
			p.Call = b.call()
		case b.String() == "" && p.Opaque == nil:
			continue
		default:
			p.Text = b.String()
		}
		m.Parts = append(m.Parts, p)
	}
	switch {
	case r.Stop != model.StopEnd || r.HasCalls():
	case blank(m.Text()):
		return model.Message{}, &model.Error{Kind: model.ErrEmptyReply}
	case r.announcedCall && r.offersTools:
		m.Stop = model.StopMissingCall
	}
	return m, nil
}
