package record

import "github.com/deepgraph-go/deepgraph/internal/channel"

// Each type lists its fields once, for both directions. The fields of format 1
// come first. A later release adds only tagged fields, which end each list.

func (*Commit) kind() byte { return kindCommit }

func (r *Commit) code(c *codec) {
	number(c, &r.Parent)
	c.check(r.Parent < r.Seq)
	number(c, &r.Step)
	number(c, &r.Source)
	c.check(r.Source <= Fork)
	number(c, &r.Time)
	number(c, &r.Salt)
	c.flag(&r.Break)
	c.flag(&r.Full)
	list(c, &r.Merged, number)
	c.writes(&r.Changes)
	list(c, &r.Next, (*codec).target)
	c.flag(&r.DropSends)
	list(c, &r.Joins, (*codec).join)
	list(c, &r.Deferred, (*codec).text)
	optional(c, &r.Exit, (*codec).exit)
	optional(c, &r.Base, (*codec).base)
	c.check(r.Base == nil || 0 < r.Base.At && r.Base.At < r.Seq)
	c.changes(&r.Handback)
	if c.version >= 2 {
		number(c, &r.Run)
		list(c, &r.Fields, (*codec).field)
	}
}

func (*Task) kind() byte { return kindTask }

func (r *Task) code(c *codec) {
	number(c, &r.At)
	number(c, &r.Index)
	number(c, &r.Status)
	c.check(r.Status <= Unchanged)
	c.text(&r.Error)
	list(c, &r.Open, (*codec).text)
	list(c, &r.Notes, (*codec).note)
	c.writes(&r.Writes)
	list(c, &r.Next, (*codec).target)
	optional(c, &r.Exit, (*codec).exit)
	c.flag(&r.Handled)
	if c.version >= 2 {
		list(c, &r.Fields, (*codec).field)
	}
}

func (*Run) kind() byte { return kindRun }

func (r *Run) code(c *codec) {
	number(c, &r.ID)
	c.blob(&r.Data)
	list(c, &r.Fields, (*codec).field)
}

func (*Decision) kind() byte { return kindDecision }

func (r *Decision) code(c *codec) {
	number(c, &r.Event)
	c.text(&r.ID)
	number(c, &r.Time)
	c.text(&r.Namespace)
	c.text(&r.Node)
	c.text(&r.Key)
	c.text(&r.By)
	c.blob(&r.Data)
	list(c, &r.Fields, (*codec).field)
}

func (*Items) kind() byte { return kindItems }

func (r *Items) code(c *codec) {
	list(c, &r.Items, (*codec).item)
	list(c, &r.Fields, (*codec).field)
}

func (c *codec) item(i *Item) {
	number(c, &i.ID)
	number(c, &i.Base.Seq)
	number(c, &i.Base.ID)
	c.blob(&i.Data)
}

func (c *codec) field(f *Field) {
	number(c, &f.Tag)
	c.flag(&f.Required)
	c.blob(&f.Data)
	c.newer = c.newer || f.Required
}

func (c *codec) note(n *Note) {
	number(c, &n.Kind)
	number(c, &n.Seq)
	c.text(&n.Key)
	number(c, &n.N)
	c.text(&n.ID)
	c.blob(&n.Data)
	c.blob(&n.Schema)
	if c.version >= 2 {
		c.blob(&n.Digest)
		list(c, &n.Fields, (*codec).field)
	}
}

func (c *codec) base(b *Base) {
	c.text(&b.Log)
	number(c, &b.At)
	number(c, &b.Salt)
	number(c, &b.Index)
	c.text(&b.Graph)
	list(c, &b.Arguments, (*codec).text)
	if c.version >= 2 {
		c.flag(&b.Carries)
	}
}

func (c *codec) join(j *Join) {
	c.text(&j.Node)
	number(c, &j.N)
	list(c, &j.Arrived, (*codec).text)
}

func (c *codec) target(t *Target) {
	c.text(&t.Node)
	c.flag(&t.Send)
	c.changes(&t.Args)
}

func (c *codec) exit(e *Exit) { list(c, &e.Targets, (*codec).target) }

// changes is like writes, for a list that may not have deltas.
func (c *codec) changes(changes *[]channel.Change) {
	c.writes(changes)
	c.check(!channel.HasDelta(*changes))
}

// writes leaves out the name and edition of a channel that is the same as the one before.
func (c *codec) writes(changes *[]channel.Change) {
	var last string
	var edition *channel.Edition
	list(c, changes, func(c *codec, change *channel.Change) {
		name := change.Channel
		if name == last && change.Edition.Equal(edition) {
			name = ""
		}
		c.text(&name)
		if name != "" {
			last = name
			edition = change.Edition
		}
		number(c, &change.Kind)
		number(c, &change.Verb)
		hasEdition := name != "" && edition != nil
		c.flags(&change.Up, &change.Delta, &hasEdition)
		if hasEdition {
			c.check(name != "" && c.version >= 2)
			edition = c.edition(edition)
		}
		if c.reading {
			change.Channel = last
			change.Edition = edition
		}
		c.text(&change.Key)
		c.blob(&change.Data)
		c.check(last != "" && change.Valid())
		if c.version >= 2 {
			number(c, &change.Access)
		} else {
			change.Access = Format1Access(last)
			c.check(!change.Delta)
		}
	})
}

// edition writes e, or returns the one that it reads.
func (c *codec) edition(e *channel.Edition) *channel.Edition {
	if c.reading {
		e = new(channel.Edition)
	}
	number(c, &e.Version)
	c.check(e.Version >= 1)
	list(c, &e.Formerly, (*codec).text)
	return e
}
