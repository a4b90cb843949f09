// Package value holds the data structures that keys map to.
//
// A value knows nothing of commands or replies. What it returns depends on its content
// and encoding alone, never on how it came to be laid out, because one replica builds it
// command by command and another decodes it from a snapshot.
package value

import "github.com/flotilla-kv/flotilla/fsm/codec"

// A Type is a kind of value. The numbers are stored in snapshots.
type Type uint8

// The types, as TYPE tells them apart.
const (
	TypeNone Type = iota
	TypeString
	TypeList
	TypeSet
	TypeZSet
	TypeHash
	TypeStream
	TypeBloom
)

var typeNames = [...]string{"none", "string", "list", "set", "zset", "hash", "stream", "MBbloom--"}

// String returns the name that TYPE gives.
func (t Type) String() string { return typeNames[t] }

// New returns an empty value to decode into, or nil if t is no type.
func New(t Type) Value {
	switch t {
	case TypeString:
		return &String{}
	case TypeList:
		return &List{}
	case TypeZSet:
		return &ZSet{}
	case TypeSet:
		return &Set{}
	case TypeHash:
		return &Hash{}
	case TypeStream:
		return &Stream{}
	case TypeBloom:
		return &Bloom{}
	default:
		return nil
	}
}

// A Value is what a key holds. Methods that only read never change it, not even a cache:
// they run concurrently with each other and with Clone.
type Value interface {
	Type() Type

	// Encoding returns the name that OBJECT ENCODING gives.
	Encoding() string

	// Empty reports whether the value has lost its last element, so that its key must go.
	Empty() bool

	// Size estimates the bytes in use, in constant time, from content and encoding alone.
	Size() int

	// Clone returns an independent value. A large one shares its chunks with the original
	// until either writes to them, so that cloning never takes long. Clone may mark the
	// original as shared, but only in fields that no reading method looks at.
	Clone() Value

	// Encode writes the value and its encoding. Equal values give equal bytes.
	Encode(e *Encoder)

	// Decode adds one of Encode's chunks, all of r, to a value that has decoded the chunks
	// before it. The value is usable after every chunk. Decode copies what it keeps, and
	// calls r.Fail rather than trust a corrupt field.
	Decode(r *codec.Reader, first bool, cfg *Config)
}

// An Expirer is a value whose elements can have deadlines of their own.
type Expirer interface {
	// Earliest returns a time before which no element's deadline lies, or table.Never.
	Earliest() int64

	// Expire removes up to limit elements whose deadline is before now, and returns how
	// many. If that is less than limit, Earliest is at least now afterwards.
	Expire(now int64, limit int) int
}

// chunkBytes is the size past which an Encoder ends a chunk.
const chunkBytes = 64 << 10

// An Encoder takes a value's fields, and cuts them into chunks of a bounded size.
type Encoder struct {
	codec.Writer
	// Emit receives each chunk. It must not keep it.
	Emit func(chunk []byte)
	// MinChunk makes chunks larger than usual, when each will carry much else.
	MinChunk int
}

// Boundary marks a place where a chunk may end. Call it before each element.
func (e *Encoder) Boundary() {
	if len(e.Buf) >= max(chunkBytes, e.MinChunk) {
		e.flush()
	}
}

// Encode emits v as one chunk or more.
func (e *Encoder) Encode(v Value) {
	v.Encode(e)
	e.flush()
}

func (e *Encoder) flush() {
	e.Emit(e.Buf)
	e.Buf = e.Buf[:0]
}
