package bolt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

// An inbox is one thread's messages, within a transaction. Each has an entry under
// its key. It also has a key in the thread's list of addresses if it has an address,
// a key in the index of due times if it has one, and chunks if its data is large.
type inbox struct {
	tx     *bbolt.Tx
	thread string
}

func messageError(key string, err error) error {
	return fmt.Errorf("message %q: %w", key, err)
}

func (in inbox) prefix(kind byte) []byte { return threadKey(in.thread, kind, "") }
func (in inbox) key(key string) []byte   { return threadKey(in.thread, kindMessage, key) }

func (in inbox) addressPrefix(to string) []byte  { return appendField(in.prefix(kindAddress), to) }
func (in inbox) payloadPrefix(key string) []byte { return appendField(in.prefix(kindPayload), key) }

// addressKey returns a key that sorts by address, time of sending and key.
func (in inbox) addressKey(m checkpoint.Message) []byte {
	key := appendTime(in.addressPrefix(m.To), m.Sent)
	return append(key, m.Key...)
}

// parseAddressKey returns what a key in a list of addresses says of its message.
func parseAddressKey(key []byte) checkpoint.Message {
	d := decoder{rest: key}
	d.field()  // Skip the thread.
	d.number() // Skip the kind, which is below 128.
	d.field()  // Skip the address.
	sent := d.time()
	return checkpoint.Message{Key: string(d.rest), Sent: sent}
}

// In the index of due times, threads sort as their bytes do, so a length cannot
// lead the id. It ends with idEnd instead, and its own zero bytes are escaped.
const (
	idEnd       = "\x00\x00"
	escapedZero = "\x00\x01"
)

// dueKey returns a key that sorts by due time, thread and key.
func (in inbox) dueKey(m checkpoint.Message) []byte {
	key := appendTime(nil, m.Due)
	key = append(key, strings.ReplaceAll(in.thread, "\x00", escapedZero)...)
	key = append(key, idEnd...)
	return append(key, m.Key...)
}

// parseDueKey returns what a key in the index of due times says of its message.
func parseDueKey(key []byte) checkpoint.Message {
	d := decoder{rest: key}
	due := d.time()
	thread, name, _ := strings.Cut(string(d.rest), idEnd)
	return checkpoint.Message{Thread: strings.ReplaceAll(thread, escapedZero, "\x00"), Key: name, Due: due}
}

// A storedMessage is a message's entry. Its Data is valid only in the transaction,
// and is empty if the data is in chunks.
type storedMessage struct {
	checkpoint.Message
	chunks uint64
}

// decode returns the entry with the given key and sealed value, if it is intact.
func (in inbox) decode(key string, v []byte) (storedMessage, bool) {
	body, ok := unseal(in.key(key), v)
	d := decoder{rest: body}
	m := storedMessage{
		Message: checkpoint.Message{Thread: in.thread, Key: key, To: string(d.field()), Sent: d.time(), Due: d.time()},
		chunks:  d.number(),
	}
	m.Data = d.rest
	return m, ok && !d.bad
}

// find returns the sealed value of a message, or nil if there surely is none.
func (in inbox) find(key string) ([]byte, error) {
	b := in.tx.Bucket(bucketInbox)
	if b == nil {
		return nil, nil
	}
	v := b.Get(in.key(key))
	if v == nil && !findable(b, in.key(key)) {
		return nil, corrupt("it cannot be looked up")
	}
	return v, nil
}

// load returns a message that stays valid after the transaction.
func (in inbox) load(key string) (checkpoint.Message, error) {
	v, err := in.find(key)
	switch {
	case err != nil:
		return checkpoint.Message{}, err
	case v == nil:
		return checkpoint.Message{}, checkpoint.ErrNotFound
	}
	m, ok := in.decode(key, v)
	if !ok {
		return checkpoint.Message{}, corrupt("it fails its checksum")
	}
	parts := [][]byte{m.Data}
	for i := range m.chunks {
		name := in.payloadKey(key, i)
		chunk, ok := unseal(name, in.tx.Bucket(bucketPayloads).Get(name))
		if !ok {
			return checkpoint.Message{}, corrupt("its data is missing or fails its checksum")
		}
		parts = append(parts, chunk)
	}
	m.Data = slices.Concat(parts...)
	return m.Message, nil
}

func (in inbox) payloadKey(key string, chunk uint64) []byte {
	return binary.BigEndian.AppendUint32(in.payloadPrefix(key), uint32(chunk))
}

// show returns what a plan is shown. It reads only the messages with the given keys.
func (in inbox) show(keys []string) (checkpoint.Inbox, error) {
	shown := checkpoint.Inbox{Found: map[string]checkpoint.Message{}}
	if !hasFormat2(in.tx) {
		return shown, nil
	}
	addressed, intact := scan(in.tx.Bucket(bucketInbox), in.prefix(kindAddress))
	if !intact {
		return shown, corrupt("its messages cannot be counted")
	}
	shown.Addressed = len(addressed)
	for _, e := range addressed {
		sent := parseAddressKey(e.key).Sent
		if sent.After(shown.LastSent) {
			shown.LastSent = sent
		}
	}
	for _, key := range keys {
		m, err := in.load(key)
		switch {
		case err == nil:
			shown.Found[key] = m
		case !errors.Is(err, checkpoint.ErrNotFound):
			return shown, messageError(key, err)
		}
	}
	return shown, nil
}

// change drops messages, and then posts others.
func (in inbox) change(drop []string, post []checkpoint.Message) error {
	for _, key := range drop {
		if err := in.remove(key); err != nil {
			return messageError(key, err)
		}
	}
	for _, m := range post {
		if err := in.put(m); err != nil {
			return messageError(m.Key, err)
		}
	}
	return nil
}

// put stores m, in place of any message with its key.
func (in inbox) put(m checkpoint.Message) error {
	if err := upgradeFormat(in.tx); err != nil {
		return err
	}
	if err := in.remove(m.Key); err != nil {
		return err
	}
	b := in.tx.Bucket(bucketInbox)
	if m.To != "" {
		if err := put(b, in.addressKey(m), nil); err != nil {
			return err
		}
	}
	if !m.Due.IsZero() {
		if err := put(in.tx.Bucket(bucketDue), in.dueKey(m), nil); err != nil {
			return err
		}
	}
	var chunks uint64
	if len(m.Data) > chunkSize {
		payloads := in.tx.Bucket(bucketPayloads)
		for chunk := range slices.Chunk(m.Data, sealedChunkSize(in.payloadKey(m.Key, 0))) {
			if err := put(payloads, in.payloadKey(m.Key, chunks), chunk); err != nil {
				return err
			}
			chunks++
		}
		m.Data = nil
	}
	v := newValue(32 + len(m.To) + len(m.Data))
	v = appendField(v, m.To)
	v = appendTime(v, m.Sent)
	v = appendTime(v, m.Due)
	v = binary.AppendUvarint(v, chunks)
	v = append(v, m.Data...)
	return putValue(b, in.key(m.Key), v)
}

// sealedChunkSize returns the size at which a chunk with the given key and a seal
// takes no more room than a record's.
func sealedChunkSize(key []byte) int {
	extra := len(key) + sealSize - len(chunkKey(0, 0))
	return max(chunkSize-extra, chunkSize/2)
}

// remove deletes a message if it is there, even if its value is damaged.
func (in inbox) remove(key string) error {
	v, err := in.find(key)
	if v == nil {
		return err
	}
	m, intact := in.decode(key, v)
	if intact {
		err = in.unindex(m.Message)
	} else {
		err = in.unindexBySearch(func(other string) bool { return other == key })
	}
	if err != nil {
		return err
	}
	if !intact || m.chunks > 0 {
		if err := deletePrefix(in.tx.Bucket(bucketPayloads), in.payloadPrefix(key)); err != nil {
			return err
		}
	}
	return in.tx.Bucket(bucketInbox).Delete(in.key(key))
}

// removeAll deletes the thread's messages, even if they are damaged.
func (in inbox) removeAll() error {
	if !hasFormat2(in.tx) {
		return nil
	}
	b := in.tx.Bucket(bucketInbox)
	prefix := in.prefix(kindMessage)
	entries, sure := scan(b, prefix)
	for _, e := range entries {
		m, intact := in.decode(string(e.key[len(prefix):]), e.value)
		if !intact {
			sure = false
			continue
		}
		if err := in.unindex(m.Message); err != nil {
			return err
		}
	}
	if !sure {
		if err := in.unindexBySearch(func(string) bool { return true }); err != nil {
			return err
		}
	}
	return errors.Join(
		deleteEntries(b, entries),
		deletePrefix(b, in.prefix(kindAddress)),
		deletePrefix(in.tx.Bucket(bucketPayloads), in.prefix(kindPayload)),
	)
}

// unindex deletes the keys that list m by address and by due time.
func (in inbox) unindex(m checkpoint.Message) error {
	if m.To != "" {
		if err := in.tx.Bucket(bucketInbox).Delete(in.addressKey(m)); err != nil {
			return err
		}
	}
	if m.Due.IsZero() {
		return nil
	}
	return in.tx.Bucket(bucketDue).Delete(in.dueKey(m))
}

// unindexBySearch is like unindex for the messages whose keys match. It searches the
// whole index of due times, and is for when their entries are damaged.
func (in inbox) unindexBySearch(match func(key string) bool) error {
	addresses := in.tx.Bucket(bucketInbox)
	addressed, _ := scan(addresses, in.prefix(kindAddress))
	addressed = slices.DeleteFunc(addressed, func(e entry) bool { return !match(parseAddressKey(e.key).Key) })

	times := in.tx.Bucket(bucketDue)
	due, _ := scan(times, nil)
	due = slices.DeleteFunc(due, func(e entry) bool {
		m := parseDueKey(e.key)
		return m.Thread != in.thread || !match(m.Key)
	})
	return errors.Join(deleteEntries(addresses, addressed), deleteEntries(times, due))
}

// deletePrefix deletes the entries whose keys start with prefix, damaged or not.
func deletePrefix(b *bbolt.Bucket, prefix []byte) error {
	entries, _ := scan(b, prefix)
	return deleteEntries(b, entries)
}
