package keyspace

import (
	"bytes"
	"slices"
	"sync"

	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/table"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
)

// Keys travel as records, which are grouped in batches. A big object is cut into a first
// record and any number that continue it, so that no batch is much larger than batchBytes,
// or than the largest single element.
//
//	record = kind  db  bytes(key)  body
//	body   = packed:    uvarint(version)  varint(ExpireAt)  Textual  Raw  bytes(string)
//	         object:    uvarint(version)  varint(ExpireAt)  type     bytes(chunk)
//	         continued:                                              bytes(chunk)
const (
	recordPacked = iota + 1
	recordObject
	recordContinued
)

// batchBytes takes about a millisecond to import, which is how long a step of a move holds its shard.
const batchBytes = 64 << 10

// Export passes the keys of some slots to emit, as batches of records in a fixed order.
// Emit must not keep a batch. Export stops at emit's first error and returns it.
func (ks *Keyspace) Export(ranges slots.Ranges, emit func(batch []byte) error) error {
	x := exporter{emit: emit}
	x.chunks.Emit = x.chunk
	ks.Walk(ranges, func(db uint8, key []byte, it *Item) bool {
		x.key(place{key: key, db: db}, *it)
		return x.err == nil
	})
	x.flushAbove(0)
	return x.err
}

type exporter struct {
	batch  codec.Writer
	chunks value.Encoder
	emit   func([]byte) error
	err    error

	at      place // The key being written.
	started bool  // Whether its first chunk has been written.
}

func (x *exporter) key(at place, it Item) {
	x.at, x.started = at, false
	if it.Object == nil {
		x.header(recordPacked)
	} else {
		x.header(recordObject)
	}
	x.batch.Uint(it.version)
	x.batch.Int(it.ExpireAt)
	if it.Object == nil {
		x.batch.Bool(it.Textual)
		x.batch.Bool(it.Raw)
		x.chunk(it.Packed)
	} else {
		x.batch.Byte(byte(it.Object.Type()))
		x.chunks.MinChunk = len(at.key) / 8 // Every record repeats the key, which may be huge.
		x.chunks.Encode(it.Object)
	}
}

func (x *exporter) header(kind byte) {
	x.batch.Byte(kind)
	x.batch.Byte(x.at.db)
	x.batch.Bytes(x.at.key)
}

func (x *exporter) chunk(chunk []byte) {
	if x.started {
		x.header(recordContinued)
	}
	x.started = true
	x.batch.Bytes(chunk)
	x.flushAbove(batchBytes)
}

func (x *exporter) flushAbove(size int) {
	if len(x.batch.Buf) > size {
		if x.err == nil {
			x.err = x.emit(x.batch.Buf)
		}
		x.batch.Buf = x.batch.Buf[:0]
	}
}

// Import adds a batch that Export wrote, after all those before it.
func (ks *Keyspace) Import(batch []byte) error {
	r, run := codec.NewReader(batch), importRuns.Get().(*importRun)
	defer importRuns.Put(run)
	defer run.storeIn(ks)
	for r.More() {
		kind, at := r.Byte(), place{db: uint8(r.Below(Databases)), key: r.Bytes()}
		at.slot = slots.Of(at.key)
		var it Item
		switch kind {
		case recordPacked:
			it = Item{version: r.Uint(), ExpireAt: r.Int(), Textual: r.Bool(), Raw: r.Bool(), Packed: r.Bytes()}
		case recordObject:
			it = Item{version: r.Uint(), ExpireAt: r.Int(), Object: value.New(value.Type(r.Byte()))}
			ks.decodeChunk(r, it.Object, true)
		case recordContinued:
			run.storeIn(ks)
			if e, _ := ks.get(at); e.Object == nil {
				return codec.ErrCorrupt
			}
			it = ks.own(at)
			size := it.Object.Size()
			ks.decodeChunk(r, it.Object, false)
			ks.account(at, Stats{Bytes: it.Object.Size() - size})
		default:
			r.Fail()
		}
		if r.Err() != nil {
			break
		} else if len(run.keys) > 0 && (run.keys[0].at.slot != at.slot || run.keys[0].at.db != at.db) {
			run.storeIn(ks)
		}
		run.keys = append(run.keys, importedKey{at, it})
	}
	return r.Err()
}

// An importRun is keys of one slot that are stored together, so that their room is made at once.
type importRun struct {
	keys []importedKey
	room []table.Reservation
}

type importedKey struct {
	at place
	it Item
}

var importRuns = sync.Pool{New: func() any { return new(importRun) }}

func (run *importRun) storeIn(ks *Keyspace) {
	if len(run.keys) == 0 {
		return
	}
	keys := ks.tableFor(run.keys[0].at)
	for i := range run.keys {
		run.room = append(run.room, keys.ReservationFor(run.keys[i].it.pack(run.keys[i].at.key, &ks.scratch)))
	}
	keys.Reserve(run.room)
	for i := range run.keys {
		ks.store(run.keys[i].at, &run.keys[i].it)
	}
	clear(run.keys)
	run.keys, run.room = run.keys[:0], run.room[:0]
}

func (ks *Keyspace) decodeChunk(r *codec.Reader, object value.Value, first bool) {
	chunk := codec.NewReader(r.Bytes())
	if object != nil {
		object.Decode(chunk, first, &ks.Config)
	}
	if object == nil || chunk.Err() != nil || chunk.More() {
		r.Fail()
	}
}

// EncodeVersions writes what WATCH needs to know beyond the records.
func (ks *Keyspace) EncodeVersions(w *codec.Writer) {
	for _, version := range slices.Concat([]uint64{ks.version}, ks.flushed[:], ks.tombstones[:]) {
		w.Uint(version)
	}
}

// DecodeVersions reads what EncodeVersions wrote.
func (ks *Keyspace) DecodeVersions(r *codec.Reader) {
	ks.version = r.Uint()
	for _, versions := range [][]uint64{ks.flushed[:], ks.tombstones[:]} {
		for i := range versions {
			versions[i] = r.Uint()
		}
	}
}

// Content returns the encoding of what a key holds, even if it is due to expire, or nil.
// Two keys hold the same exactly when their contents are equal.
func (ks *Keyspace) Content(db uint8, key []byte) []byte {
	at := place{key: key, slot: slots.Of(key), db: db}
	e, found := ks.get(at)
	if !found {
		return nil
	}
	var content bytes.Buffer
	x := exporter{emit: func(batch []byte) error { _, err := content.Write(batch); return err }}
	x.chunks.Emit = x.chunk
	it := unpack(&e)
	it.version = 0
	x.key(place{}, it)
	x.flushAbove(0)
	return content.Bytes()
}
