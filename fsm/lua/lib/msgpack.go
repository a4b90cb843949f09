package lib

import (
	"math"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

const (
	maxPackDepth   = 16 // A table below it is packed as nil.
	maxUnpackDepth = 4000
)

// The first bytes of MessagePack's values. Those of wider forms follow each one.
const (
	mpFixMap   = 0x80
	mpFixArray = 0x90
	mpFixStr   = 0xa0
	mpNil      = 0xc0
	mpFalse    = 0xc2
	mpTrue     = 0xc3
	mpFloat32  = 0xca
	mpFloat64  = 0xcb
	mpUint8    = 0xcc
	mpInt8     = 0xd0
	mpStr8     = 0xd9
	mpArray16  = 0xdc
	mpMap16    = 0xde
	mpFixNeg   = 0xe0
)

func openMessagePack(t *vm.Thread) *vm.Table {
	table := Natives{
		"pack":         packMessages,
		"unpack":       func(t *vm.Thread) int { return unpackMessages(t, 0, 0) },
		"unpack_one":   func(t *vm.Thread) int { return unpackMessages(t, 1, t.IntArgOr(2, 0)) },
		"unpack_limit": func(t *vm.Thread) int { return unpackMessages(t, t.IntArg(2), t.IntArgOr(3, 0)) },
	}.Table(t)
	t.SetField(table, "_NAME", vm.String("cmsgpack"))
	t.SetField(table, "_VERSION", vm.String("lua-cmsgpack 0.4.0"))
	return table
}

type packer struct {
	t   *vm.Thread
	out vm.Buffer
}

func packMessages(t *vm.Thread) int {
	t.CheckArg(t.ArgCount() > 0, 0, "MessagePack pack needs input.")
	p := packer{t, t.Buffer()}
	for _, v := range t.Args() {
		p.value(v, 0)
	}
	return t.Return(p.out.Value())
}

func (p *packer) add(first byte, n uint64, size int) {
	p.out.AddByte(first)
	addInteger(&p.out, n, size, true)
}

// unsigned adds n in the narrowest form that holds it, from one of the given size up.
func (p *packer) unsigned(first byte, size int, n uint64) {
	for n>>(8*size) != 0 {
		first, size = first+1, 2*size
	}
	p.add(first, n, size)
}

func (p *packer) value(v vm.Value, depth int) {
	p.t.Charge(8 * vm.NodeSteps)
	switch s := v.Str(); {
	case v.IsNumber():
		p.number(v.Float())
	case v.IsString():
		if len(s) < 32 {
			p.out.AddByte(mpFixStr | byte(len(s)))
		} else {
			p.unsigned(mpStr8, 1, uint64(len(s)))
		}
		p.out.Add(s)
	case v == vm.True:
		p.out.AddByte(mpTrue)
	case v == vm.False:
		p.out.AddByte(mpFalse)
	case v.Table() != nil && depth < maxPackDepth:
		p.table(v.Table(), depth+1)
	default:
		p.out.AddByte(mpNil)
	}
}

func (p *packer) number(f float64) {
	switch n := vm.Truncate(f); {
	case float64(n) != f && float64(float32(f)) == f:
		p.add(mpFloat32, shortFloatBits(f), 4)
	case float64(n) != f:
		p.add(mpFloat64, floatBits(f), 8)
	case n >= -32 && n < 128:
		p.out.AddByte(byte(n))
	case n > 0:
		p.unsigned(mpUint8, 1, uint64(n))
	default:
		first, size := byte(mpInt8), 1
		for extendSign(uint64(n), size) != n {
			first, size = first+1, 2*size
		}
		p.add(first, uint64(n), size)
	}
}

// shape returns the number of a table's keys, and the largest if all are positive integers, or else -1.
func shape(t *vm.Thread, table *vm.Table) (count, largest int) {
	for key := range t.All(table) {
		count++
		if f := key.Float(); !key.IsNumber() || f < 1 || f > math.MaxInt32 || f != math.Trunc(f) {
			largest = -1
		} else if largest >= 0 {
			largest = max(largest, int(f))
		}
	}
	return count, largest
}

func (p *packer) table(table *vm.Table, depth int) {
	count, largest := shape(p.t, table)
	header := func(short, long byte) {
		if count < 16 {
			p.out.AddByte(short | byte(count))
		} else {
			p.unsigned(long, 2, uint64(count))
		}
	}
	if count == largest {
		header(mpFixArray, mpArray16)
		for i := range count {
			p.value(item(p.t, table, i+1), depth)
		}
		return
	}
	header(mpFixMap, mpMap16)
	for key, v := range p.t.All(table) {
		p.value(key, depth)
		p.value(v, depth)
	}
}

type unpacker struct {
	t    *vm.Thread
	rest string
}

// unpackMessages returns all values if limit and offset are zero. Otherwise it returns up to
// limit of them, after the offset of what is left, or -1.
func unpackMessages(t *vm.Thread, limit, offset int) int {
	data := t.StringArg(1)
	if offset < 0 || limit < 0 {
		t.Errorf("Invalid request to unpack with offset of %d and limit of %d.", offset, len(data))
	}
	if offset > len(data) {
		t.Errorf("Start offset %d greater than input length %d.", offset, len(data))
	}
	all, u := limit == 0 && offset == 0, unpacker{t, data[offset:]}
	var values []vm.Value
	for u.rest != "" && (all || len(values) < limit) {
		if len(values) >= vm.MaxResults-2 {
			t.Errorf("stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)")
		}
		values = append(values, u.value(0))
	}
	switch {
	case all:
		return t.Return(values...)
	case u.rest == "":
		t.Push(vm.Int(-1))
	default:
		t.Push(vm.Int(len(data) - len(u.rest)))
	}
	return 1 + t.Return(values...)
}

func (u *unpacker) take(n uint64) (taken string) {
	if n > uint64(len(u.rest)) {
		u.t.Errorf("Missing bytes in input.")
	}
	taken, u.rest = u.rest[:n], u.rest[n:]
	return taken
}

func (u *unpacker) unsigned(size uint64) uint64 { return readInteger(u.take(size), true) }

func (u *unpacker) value(depth int) vm.Value {
	u.t.Charge(8 * vm.NodeSteps)
	if depth > maxUnpackDepth {
		u.t.Errorf("stack overflow (too many nested values)")
	}
	u.t.Nest(2 * depth)
	switch c := u.unsigned(1); {
	case c < mpFixMap || c >= mpFixNeg:
		return vm.Int(int(int8(c)))
	case c < mpFixArray:
		return u.mapOf(c-mpFixMap, depth+1)
	case c < mpFixStr:
		return u.arrayOf(c-mpFixArray, depth+1)
	case c < mpNil:
		return vm.String(u.take(c - mpFixStr))
	case c == mpNil:
		return vm.Nil
	case c == mpFalse || c == mpTrue:
		return vm.Bool(c == mpTrue)
	case c == mpFloat32:
		return vm.Number(float64(math.Float32frombits(uint32(u.unsigned(4)))))
	case c == mpFloat64:
		return vm.Number(math.Float64frombits(u.unsigned(8)))
	case c >= mpUint8 && c < mpInt8:
		// Redis reads the widest form as signed.
		return vm.Number(float64(int64(u.unsigned(1 << (c - mpUint8)))))
	case c >= mpInt8 && c < mpInt8+4:
		size := uint64(1) << (c - mpInt8)
		return vm.Number(float64(extendSign(u.unsigned(size), int(size))))
	case c >= mpMap16:
		return u.mapOf(u.unsigned(2<<(c-mpMap16)), depth+1)
	case c >= mpArray16:
		return u.arrayOf(u.unsigned(2<<(c-mpArray16)), depth+1)
	case c >= mpStr8:
		return vm.String(u.take(u.unsigned(1 << (c - mpStr8))))
	}
	u.t.Errorf("Bad data format in input.")
	return vm.Nil
}

func (u *unpacker) arrayOf(n uint64, depth int) vm.Value {
	table := u.t.NewTable(int(min(n, 16)), 0)
	for i := range n {
		u.t.RawSet(table, vm.Number(float64(i+1)), u.value(depth))
	}
	return table.Value()
}

func (u *unpacker) mapOf(n uint64, depth int) vm.Value {
	table := u.t.NewTable(0, int(min(n, 16)))
	for range n {
		u.t.RawSet(table, u.value(depth), u.value(depth))
	}
	return table.Value()
}
