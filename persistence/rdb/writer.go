package rdb

import (
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"math"
)

// A File frames an RDB file: it adds the header and the trailer to the sections that are
// written to it.
type File struct {
	dst     io.Writer
	crc     uint64
	started bool
}

// NewFile returns a file that is written to dst.
func NewFile(dst io.Writer) *File { return &File{dst: dst} }

// Write adds bytes that a Writer made. One Writer's must not come amid another's.
func (f *File) Write(b []byte) (int, error) {
	if !f.started {
		f.started = true
		if _, err := fmt.Fprintf(f, "REDIS%04d", Version); err != nil {
			return 0, err
		}
	}
	f.crc = Checksum(f.crc, b)
	return f.dst.Write(b)
}

// Close ends the file. It does not close dst.
func (f *File) Close() error {
	_, err := f.Write([]byte{opEOF})
	if err == nil {
		_, err = f.dst.Write(binary.LittleEndian.AppendUint64(nil, f.crc))
	}
	return err
}

// A Writer writes a section of a file: records that depend on nothing before them, so that
// sections can be joined in any order. After dst's first error it writes nothing more.
type Writer struct {
	dst  io.Writer
	buf  []byte
	pack packer
	err  error

	bare     bool // It writes a payload, which has no key.
	selected int
	key      []byte
	expireAt int64
}

// NewWriter returns a writer of one section, which must be flushed at its end.
func NewWriter(dst io.Writer) *Writer { return &Writer{dst: dst, selected: -1} }

// WritePayload writes what DUMP returns for the one value that write gives to the Writer.
func WritePayload(dst io.Writer, write func(*Writer)) error {
	summed := &File{dst: dst, started: true}
	w := Writer{dst: summed, bare: true}
	write(&w)
	w.buf = binary.LittleEndian.AppendUint16(w.buf, Version)
	w.fixed64(Checksum(summed.crc, w.buf))
	return w.Flush()
}

// Err returns dst's first error.
func (w *Writer) Err() error { return w.err }

// Flush writes what is buffered, and returns dst's first error.
func (w *Writer) Flush() error {
	if w.err == nil && len(w.buf) > 0 {
		_, w.err = w.dst.Write(w.buf)
	}
	w.buf = w.buf[:0]
	return w.err
}

// raw writes b, and is what keeps the buffer bounded.
func (w *Writer) raw(b []byte) {
	for len(w.buf)+len(b) > segmentBytes {
		n := max(segmentBytes-len(w.buf), 0)
		w.buf, b = append(w.buf, b[:n]...), b[n:]
		_ = w.Flush() // It is kept in w.err.
	}
	w.buf = append(w.buf, b...)
}

func (w *Writer) number(n uint64)  { w.buf = appendNumber(w.buf, n) }
func (w *Writer) count(n int)      { w.number(uint64(n)) }
func (w *Writer) fixed64(n uint64) { w.buf = binary.LittleEndian.AppendUint64(w.buf, n) }

func (w *Writer) string(b []byte) {
	w.count(len(b))
	w.raw(b)
}

// Aux writes a named field. Redis ignores those that it does not know.
func (w *Writer) Aux(name string, value []byte) {
	w.buf = append(w.buf, opAux)
	w.string([]byte(name))
	w.string(value)
}

// Function writes the source of a library.
func (w *Writer) Function(source []byte) {
	w.buf = append(w.buf, opFunction)
	w.string(source)
}

// Key names the key whose value the next call writes. ExpireAt is in Unix milliseconds, or zero.
func (w *Writer) Key(db int, key []byte, expireAt int64) {
	if db != w.selected {
		w.buf = append(w.buf, opSelectDB)
		w.count(db)
	}
	w.selected, w.key, w.expireAt = db, key, expireAt
}

// begin writes all that precedes a value.
func (w *Writer) begin(stored byte) {
	switch {
	case w.bare:
		w.buf = append(w.buf, stored)
	case stored == typeBloom:
		w.Aux(auxBloom, append(binary.LittleEndian.AppendUint64(nil, uint64(w.expireAt)), w.key...))
	default:
		if w.expireAt != 0 {
			w.buf = append(w.buf, opExpireMs)
			w.fixed64(uint64(w.expireAt))
		}
		w.buf = append(w.buf, stored)
		w.string(w.key)
	}
}

// Counted is a sequence whose length is known beforehand.
type Counted[T any] struct {
	Len int
	All iter.Seq[T]
}

// each writes the number of items, and then lets write write each.
func each[T any](w *Writer, items Counted[T], write func(T)) {
	w.count(items.Len)
	for item := range items.All {
		write(item)
		if w.raw(nil); w.err != nil {
			return
		}
	}
}

// String writes the value of the key.
func (w *Writer) String(b []byte) {
	w.begin(typeString)
	w.string(b)
}

// LongString is String for length bytes that are not contiguous.
func (w *Writer) LongString(length int, segments iter.Seq[[]byte]) {
	w.begin(typeString)
	each(w, Counted[[]byte]{length, segments}, w.raw)
}

// List writes the value of the key.
func (w *Writer) List(elements Counted[[]byte]) {
	w.begin(typeList)
	each(w, elements, w.string)
}

// Set writes the value of the key.
func (w *Writer) Set(members Counted[[]byte]) {
	w.begin(typeSet)
	each(w, members, w.string)
}

// PackedSet is Set for one that is to be a listpack, even if it has only integers.
func (w *Writer) PackedSet(members iter.Seq[[]byte]) {
	w.begin(typeSetListpack)
	w.pack.reset()
	for member := range members {
		w.pack.text(member)
	}
	w.string(w.pack.finish())
}

// A ScoredMember is an element of a sorted set.
type ScoredMember struct {
	Member []byte
	Score  float64
}

// SortedSet writes the value of the key. Redis loads it fastest from the highest score down.
func (w *Writer) SortedSet(members Counted[ScoredMember]) {
	w.begin(typeZSet)
	each(w, members, func(m ScoredMember) {
		w.string(m.Member)
		w.fixed64(math.Float64bits(m.Score))
	})
}

// A HashField is an element of a hash.
type HashField struct {
	Name, Value []byte
	Deadline    int64 // In Unix milliseconds, or zero.
}

// Hash writes the value of the key. No field may have a deadline.
func (w *Writer) Hash(fields Counted[HashField]) {
	w.begin(typeHash)
	each(w, fields, func(f HashField) {
		w.string(f.Name)
		w.string(f.Value)
	})
}

// TimedHash is Hash for fields that may have deadlines, of which none is before earliest.
func (w *Writer) TimedHash(fields Counted[HashField], earliest int64) {
	w.begin(typeTimedHash)
	w.fixed64(uint64(earliest))
	each(w, fields, func(f HashField) {
		if f.Deadline != 0 {
			f.Deadline -= earliest - 1
		}
		w.number(uint64(f.Deadline))
		w.string(f.Name)
		w.string(f.Value)
	})
}

// Bloom writes the value of the key, as the chunks that encode passes to emit. None may be empty.
func (w *Writer) Bloom(encode func(emit func(chunk []byte))) {
	w.begin(typeBloom)
	encode(func(chunk []byte) { w.Aux(auxBloomChunk, chunk) })
	w.Aux(auxBloomChunk, nil)
}
