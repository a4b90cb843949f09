package value

import (
	"bytes"
	"crypto/sha256"

	"github.com/flotilla-kv/flotilla/fsm/table"
)

// zsetShortBytes is the longest member that is packed into both the index and the tree.
const zsetShortBytes = 64

// zsetBlob copies a long member, and returns nil for a short one.
func zsetBlob(member []byte) *blob {
	if len(member) <= zsetShortBytes {
		return nil
	}
	return &blob{bytes.Clone(member)}
}

// A zsetIndex maps the members of a large sorted set to their scores.
type zsetIndex struct {
	table *table.Table[*blob]
	// What is put in a table escapes, so a writer builds it here rather than on its stack.
	key   zsetKey
	value [scoreBytes]byte
}

// A zsetKey is room for a member's key: a tag, and the member or, if that is long, its digest.
type zsetKey [1 + zsetShortBytes]byte

func (k *zsetKey) of(member []byte) []byte {
	if len(member) <= zsetShortBytes {
		return append(append(k[:0], 0), member...)
	}
	digest := sha256.Sum224(member)
	return append(append(k[:0], 1), digest[:]...)
}

func newZSetIndex(seed table.Seed) zsetIndex { return zsetIndex{table: table.New[*blob](seed)} }

func (x *zsetIndex) clone() zsetIndex { return zsetIndex{table: x.table.Clone()} }

func (x *zsetIndex) score(member []byte) (float64, bool) {
	var key zsetKey
	e, found := x.table.Get(key.of(member))
	if !found {
		return 0, false
	}
	return unpackScore(e.Value), true
}

func (x *zsetIndex) put(e ZEntry, long *blob) {
	x.table.Put(table.Entry[*blob]{Key: x.key.of(e.Member), Value: appendFullScore(x.value[:0], e.Score), Object: long})
}

func (x *zsetIndex) delete(member []byte) { x.table.Delete(x.key.of(member)) }

func (x *zsetIndex) scan(cursor uint32, count int, visit func(ZEntry)) uint32 {
	return x.table.Scan(cursor, count, func(e table.Entry[*blob]) {
		member := e.Key[1:]
		if e.Object != nil {
			member = e.Object.bytes
		}
		visit(ZEntry{member, unpackScore(e.Value)})
	})
}
