package rdb

import (
	"fmt"
	"math"
	"strconv"
)

// The types of values, as they are stored.
const (
	typeString          = 0
	typeList            = 1
	typeSet             = 2
	typeZSetText        = 3
	typeHash            = 4
	typeZSet            = 5
	typeModuleDraft     = 6
	typeModule          = 7
	typeHashZipmap      = 9
	typeListZiplist     = 10
	typeIntset          = 11
	typeZSetZiplist     = 12
	typeHashZiplist     = 13
	typeQuicklist       = 14
	typeStream1         = 15
	typeHashListpack    = 16
	typeZSetListpack    = 17
	typeQuicklist2      = 18
	typeStream2         = 19 // Adds the counters of Redis 7.0.
	typeSetListpack     = 20
	typeStream3         = 21 // Adds when a consumer was last active.
	typeTimedHashDraft  = 22 // Of Redis 7.4's release candidates. Valkey uses the number for its own.
	typeTimedPackDraft  = 23
	typeTimedHash       = 24
	typeTimedPack       = 25
	typeStream4         = 26 // Adds idempotent producers.
	typeStream5         = 27 // Adds pending entries without an owner.
	typeArray           = 28
	typeBloom           = 177 // Flotilla's own, in payloads only.
	quicklistPlainNode  = 1
	quicklistPackedNode = 2
)

// forms is zero for the types that cannot be read.
var forms = [256]Form{
	typeString: String, typeBloom: Bloom,
	typeList: List, typeListZiplist: List, typeQuicklist: List, typeQuicklist2: List,
	typeSet: Set, typeIntset: Set, typeSetListpack: PackedSet,
	typeZSetText: SortedSet, typeZSet: SortedSet, typeZSetZiplist: SortedSet, typeZSetListpack: SortedSet,
	typeHash: Hash, typeHashZipmap: Hash, typeHashZiplist: Hash, typeHashListpack: Hash,
	typeTimedHashDraft: TimedHash, typeTimedPackDraft: TimedHash, typeTimedHash: TimedHash, typeTimedPack: TimedHash,
	typeStream1: Stream, typeStream2: Stream, typeStream3: Stream, typeStream4: Stream, typeStream5: Stream,
}

// A decoder turns a stored value into parts.
type decoder struct {
	input
	version int
	visit   func(*Part) error

	// Room that is used again for every part.
	part        Part
	name, value []byte
	pack        cursor
	pairs       [][]byte
	names       [][]byte
}

// emit passes on d.part.
func (d *decoder) emit() {
	if d.err == nil {
		d.fail(d.visit(&d.part))
	}
}

func (d *decoder) emitValue(kind Kind, value []byte) {
	d.part = Part{Kind: kind, Value: value}
	d.emit()
}

func (d *decoder) readName() []byte {
	d.name = d.string(d.name)
	return d.name
}

func (d *decoder) readValue() []byte {
	d.value = d.string(d.value)
	return d.value
}

// decode reads a value of a stored type.
func (d *decoder) decode(stored byte, visit func(*Part) error) {
	switch d.visit = visit; stored {
	case typeString:
		d.segments(func(segment []byte) { d.emitValue(Segment, segment) })
	case typeList, typeSet:
		for range d.times(d.count()) {
			d.emitValue(Element, d.readValue())
		}
	case typeZSetText, typeZSet:
		d.sortedSet(stored)
	case typeHash, typeTimedHashDraft, typeTimedHash:
		d.hash(stored)
	case typeQuicklist, typeQuicklist2:
		d.quicklist(stored)
	case typeIntset:
		d.packed(intset, Set)
	case typeHashZipmap:
		d.packed(zipmap, Hash)
	case typeListZiplist, typeZSetZiplist, typeHashZiplist:
		d.packed(ziplist, forms[stored])
	case typeTimedPack:
		d.fixed64() // The earliest deadline.
		fallthrough
	case typeSetListpack, typeZSetListpack, typeHashListpack, typeTimedPackDraft:
		d.packed(listpack, forms[stored])
	case typeStream1, typeStream2, typeStream3, typeStream4, typeStream5:
		d.stream(stored)
	case typeBloom:
		d.bloom()
	case typeModuleDraft, typeModule:
		d.fail(fmt.Errorf("%w: a value of the module type %s", ErrUnsupported, moduleName(d.number())))
	case typeArray:
		d.fail(fmt.Errorf("%w: an array", ErrUnsupported))
	default:
		d.fail(fmt.Errorf("%w: a value of the unknown type %d", ErrUnsupported, stored))
	}
}

// moduleName returns the nine characters of a module type's id.
func moduleName(id uint64) []byte {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	name := make([]byte, 9)
	for i := range name {
		name[i] = alphabet[id<<(6*i)>>58]
	}
	return name
}

func (d *decoder) sortedSet(stored byte) {
	for range d.times(d.count()) {
		d.part = Part{Kind: Scored, Value: d.readValue()}
		if stored == typeZSet {
			d.part.Score = math.Float64frombits(d.fixed64())
		} else {
			d.part.Score = d.textScore()
		}
		d.emit()
	}
}

func (d *decoder) textScore() float64 {
	switch length := int(d.byte()); length {
	case 253:
		return math.NaN()
	case 254:
		return math.Inf(1)
	case 255:
		return math.Inf(-1)
	default:
		return d.parseScore(d.take(length))
	}
}

func (d *decoder) parseScore(text []byte) float64 {
	score, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		d.corrupt("a score is not a number")
	}
	return score
}

func (d *decoder) hash(stored byte) {
	valkey := stored == typeTimedHashDraft && d.version == valkeyVersion
	var base int64 // What deadlines are counted from.
	if stored == typeTimedHash {
		base = int64(d.fixed64()) - 1
	}
	for range d.times(d.count()) {
		var deadline int64
		if stored != typeHash && !valkey {
			if deadline = int64(d.count()); deadline != 0 {
				deadline += base
			}
		}
		d.part = Part{Kind: Field, Name: d.readName(), Value: d.readValue(), Time: deadline}
		if valkey {
			if deadline = int64(d.fixed64()); deadline != -1 {
				d.part.Time = max(deadline, 1)
			}
		}
		d.emit()
	}
}

func (d *decoder) quicklist(stored byte) {
	for range d.times(d.count()) {
		if stored == typeQuicklist {
			d.packed(ziplist, List)
			continue
		}
		switch d.number() {
		case quicklistPlainNode:
			d.emitValue(Element, d.readValue())
		case quicklistPackedNode:
			d.packed(listpack, List)
		default:
			d.corrupt("a list has a node of an unknown kind")
		}
	}
}

// packed reads a string that holds elements of a value of the form.
func (d *decoder) packed(p packing, form Form) {
	c := &d.pack
	for c.open(&d.input, p, d.readValue()); c.more(); c.digits = c.digits[:0] {
		switch form {
		case SortedSet:
			d.part = Part{Kind: Scored, Value: c.text()}
			if text, n := c.next(); text != nil {
				d.part.Score = d.parseScore(text)
			} else {
				d.part.Score = float64(n)
			}
		case Hash:
			d.part = Part{Kind: Field, Name: c.text(), Value: c.text()}
		case TimedHash:
			d.part = Part{Kind: Field, Name: c.text(), Value: c.text(), Time: c.integer()}
		default:
			d.part = Part{Kind: Element, Value: c.text()}
		}
		d.emit()
	}
}

// A Bloom filter is stored as auxiliary fields, which Redis passes over:
//
//	auxBloom: fixed64(deadline) key    (auxBloomChunk: chunk)...    auxBloomChunk: nothing
//
// It belongs to the selected database. A payload has only the chunks.
const (
	auxBloom      = "flotilla-bloom"
	auxBloomChunk = "flotilla-bloom-chunk"
)

func (d *decoder) bloom() {
	for d.err == nil {
		if d.byte() != opAux || string(d.readName()) != auxBloomChunk {
			d.corrupt("a Bloom filter is incomplete")
		}
		if len(d.readValue()) == 0 {
			return
		}
		d.emitValue(Chunk, d.value)
	}
}
