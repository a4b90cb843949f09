package rdb

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A RecordKind says what a Record is.
type RecordKind uint8

// The kinds of records, and the fields that each sets.
const (
	KeyRecord      RecordKind = iota + 1 // All but Value.
	AuxRecord                            // Name and Value, such as "repl-offset" and its digits.
	FunctionRecord                       // Value: a library's source.
	ModuleRecord                         // Name: a module's, whose data outside of keys was passed over.
)

// A Record is one item of a file. It and its slices are valid until the next one is read.
type Record struct {
	Kind        RecordKind
	Name, Value []byte

	DB       int // It may be any number.
	Form     Form
	ExpireAt int64 // In Unix milliseconds, or zero. It may have passed.
	Idle     int64 // Seconds since the key was used, or -1.
	Freq     int   // Its LFU counter, or -1.
	Small    bool  // Whether Reader.AppendPayload can give the value.
}

// An Extent measures a value, as it is once decompressed.
type Extent struct{ Parts, Bytes int }

// A Reader reads an RDB file. Its memory is bounded by SmallBytes, and by the longest key,
// element or packed node. A string value of any length comes in segments.
//
// All errors but io.EOF are an *Error, and final.
type Reader struct {
	// SmallBytes is the size of the largest value that counts as small, both as it is stored
	// and as it is once decompressed. It is 1 MiB unless changed.
	SmallBytes int

	decoder
	started, ended bool
	record         Record
	key            []byte
	inKey          bool // Whether errors belong to key.
	stored         byte // The key's type.
	unread         bool // Whether its value is still ahead.
	extent         Extent
	measurer       func(*Part) error
}

// NewReader returns a reader of the RDB that src starts with. When Next has returned io.EOF,
// src is at the first byte after it, and has not been asked for more.
func NewReader(src *bufio.Reader) *Reader {
	r := &Reader{SmallBytes: 1 << 20}
	r.src, r.measurer = src, r.measure
	return r
}

// Offset returns how many bytes have been read.
func (r *Reader) Offset() int64 { return r.offset() }

// Next returns the next record, or io.EOF once it has verified the checksum. It checks any
// value that it passes over, so calling nothing else checks a file. Like Redis, it leaves
// out a collection that is empty.
func (r *Reader) Next() (*Record, error) {
	if !r.started {
		r.started = true
		r.header()
	}
	if r.unread {
		_, _ = r.Measure() // A failure stays in r.err.
	}
	for r.err == nil && !r.ended {
		r.holding, r.inKey = false, false
		r.record = Record{DB: r.record.DB, Idle: -1, Freq: -1}
		for r.err == nil && !r.ended && r.record.Kind == 0 {
			r.step()
		}
		if r.err == nil && !r.ended && !r.emptyKey() {
			return &r.record, nil
		}
	}
	if r.err == nil {
		return nil, io.EOF
	}
	return nil, r.failure()
}

func (r *Reader) emptyKey() bool {
	return r.record.Small && r.extent.Parts == 0 && !r.record.Form.mayBeEmpty()
}

func (r *Reader) failure() error {
	if r.err == nil {
		return nil
	}
	err := &Error{Cause: r.err, Offset: r.errAt}
	if r.inKey {
		err.Key = append([]byte{}, r.key...)
	}
	return err
}

func (r *Reader) header() {
	magic := string(r.take(len("REDIS0012")))
	digits, known := strings.CutPrefix(magic, "REDIS")
	valkey := false
	if !known {
		digits, valkey = strings.CutPrefix(magic, "VALKEY")
	}
	version, err := strconv.ParseUint(digits, 10, 16)
	switch r.version = int(version); {
	case err != nil || !known && !valkey:
		r.corrupt("this is not an RDB file")
	case version == 0 || !knownVersion(r.version) || valkey != (version == valkeyVersion):
		r.fail(fmt.Errorf("%w %d: the newest known are Redis's %d and Valkey's %d", ErrVersion, version, newestRedisVersion, valkeyVersion))
	}
}

// step reads an opcode and its operands, or a key.
func (r *Reader) step() {
	switch op := r.byte(); op {
	case opEOF:
		r.trailer()
	case opSelectDB:
		r.record.DB = r.count()
	case opExpireSeconds:
		r.record.ExpireAt = max(1000*int64(int32(binary.LittleEndian.Uint32(r.take(4)))), 1)
	case opExpireMs:
		r.record.ExpireAt = max(int64(r.fixed64()), 1)
	case opIdle:
		r.record.Idle = int64(r.count())
	case opFreq:
		r.record.Freq = int(r.byte())
	case opSlotInfo:
		r.number() // The slot, whose sizes follow as a database's do.
		fallthrough
	case opResizeDB:
		r.number()
		r.number()
	case opAux:
		r.aux()
	case opFunction:
		r.record.Kind, r.record.Value = FunctionRecord, r.readValue()
	case opModuleAux:
		r.record.Kind, r.record.Name = ModuleRecord, moduleName(r.number())
		r.skipModuleData()
	case opFunctionDraft:
		r.fail(fmt.Errorf("%w: a function saved by a release candidate of Redis 7.0", ErrUnsupported))
	case opKeyMeta:
		if r.version == valkeyVersion {
			r.fail(fmt.Errorf("%w: the file was saved while slots were being imported", ErrUnsupported))
		}
		r.fail(fmt.Errorf("%w: a module's metadata on a key", ErrUnsupported))
	default:
		r.key = r.string(r.key)
		r.beginKey(op)
	}
}

func (r *Reader) aux() {
	name, value := r.readName(), r.readValue()
	switch {
	case string(name) == auxBloom && len(value) >= 8:
		r.record.ExpireAt, r.key = int64(binary.LittleEndian.Uint64(value)), append(r.key[:0], value[8:]...)
		r.beginKey(typeBloom)
	case string(name) == auxBloom || string(name) == auxBloomChunk:
		r.corrupt("a Bloom filter has no key")
	default:
		r.record.Kind, r.record.Name, r.record.Value = AuxRecord, name, value
	}
}

// skipModuleData passes over a module's fields, each of which is tagged with its type.
func (r *Reader) skipModuleData() {
	const end, signed, unsigned, float, double, text = 0, 1, 2, 3, 4, 5
	for tag := r.number(); tag != end; tag = r.number() {
		switch tag {
		case signed, unsigned:
			r.number()
		case float:
			r.take(4)
		case double:
			r.take(8)
		case text:
			r.skipString()
		default:
			r.corrupt("a module's data is malformed")
		}
	}
}

func (r *Reader) trailer() {
	const firstWithChecksum = 5
	if r.version >= firstWithChecksum {
		computed := Checksum(r.crc, r.buf[:r.pos])
		if stored := r.fixed64(); stored != 0 && stored != computed {
			r.fail(ErrChecksum)
		}
	}
	if r.ended = true; r.err == nil {
		_, _ = r.src.Discard(r.peeked - (len(r.buf) - r.pos)) // They are buffered.
	}
}

// beginKey reads on through the value of r.key while holding its bytes. If it proves not to be
// small, the reader goes back to its start.
func (r *Reader) beginKey(stored byte) {
	if r.err != nil {
		return
	}
	r.record.Kind, r.record.Name, r.record.Form = KeyRecord, r.key, forms[stored]
	r.inKey, r.stored, r.extent = true, stored, Extent{}
	r.holding, r.mark, r.holdBytes = true, r.pos, r.SmallBytes
	r.decode(stored, r.measurer)
	if r.err == nil && r.pos-r.mark > r.SmallBytes || errors.Is(r.err, errTooLong) {
		r.err, r.pos, r.holding, r.unread = nil, r.mark, false, true
	}
	r.record.Small = !r.unread
}

func (r *Reader) measure(p *Part) error {
	const partBytes = 16
	r.extent.Parts++
	r.extent.Bytes += p.Bytes()
	if r.holding && r.extent.Bytes+partBytes*r.extent.Parts > r.SmallBytes {
		return errTooLong
	}
	return nil
}

// Measure checks the value of the key that Next returned, and returns its extent. Unless it is
// small, that consumes it.
func (r *Reader) Measure() (Extent, error) {
	if r.unread {
		r.extent, r.unread = Extent{}, false
		r.decode(r.stored, r.measurer)
	}
	return r.extent, r.failure()
}

// AppendPayload appends the value of the small key that Next returned, as DUMP would give it.
func (r *Reader) AppendPayload(dst []byte) []byte {
	return seal(append(append(dst, r.stored), r.buf[r.mark:r.pos]...), len(dst), r.version)
}

// Parts passes the value of the key that Next returned to visit, and stops at its first error.
// Unless the value is small, that consumes it.
func (r *Reader) Parts(visit func(*Part) error) error {
	switch {
	case r.record.Small:
		r.pos = r.mark
	case !r.unread:
		r.fail(errors.New("rdb: there is no value to read"))
	}
	r.unread = false
	r.decode(r.stored, visit)
	return r.failure()
}
