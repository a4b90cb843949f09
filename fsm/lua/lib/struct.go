package lib

import (
	"math"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

const maxIntegerBytes = 32

var structFunctions = Natives{"pack": packStruct, "unpack": unpackStruct, "size": structSize}

// A layout reads the format string of the struct library, one field at a time.
type layout struct {
	t         *vm.Thread
	rest      string
	bigEndian bool
	alignment int

	option        byte // Of the current field.
	size, padding int
}

func newLayout(t *vm.Thread) layout {
	format := t.StringArg(1)
	t.Charge(len(format) * 8 * vm.NodeSteps)
	return layout{t: t, rest: vm.CString(format), alignment: 1}
}

func (l *layout) number(otherwise int) int {
	if !isDigit(byteAt(l.rest, 0)) {
		return otherwise
	}
	n := 0
	for ; isDigit(byteAt(l.rest, 0)); l.rest = l.rest[1:] {
		if n = 10*n + int(l.rest[0]-'0'); n > math.MaxInt32 {
			l.t.Errorf("integral size overflow")
		}
	}
	return n
}

// next moves to the field that follows the given offset, and reports whether there is one.
func (l *layout) next(offset int) bool {
	for l.rest != "" {
		if l.option, l.rest = l.rest[0], l.rest[1:]; !l.measure() {
			continue
		}
		if l.padding = 0; l.size > 0 && l.option != 'c' {
			unit := min(l.size, l.alignment)
			l.padding = (unit - offset&(unit-1)) & (unit - 1)
		}
		return true
	}
	return false
}

// measure finds the size of the current option. If that is no field, it obeys it and returns false.
func (l *layout) measure() bool {
	switch l.option {
	case 's':
		l.size = 0
	case 'b', 'B', 'x':
		l.size = 1
	case 'h', 'H':
		l.size = 2
	case 'f':
		l.size = 4
	case 'l', 'L', 'T', 'd':
		l.size = 8
	case 'c':
		l.size = l.number(1)
	case 'i', 'I':
		if l.size = l.number(4); l.size > maxIntegerBytes {
			l.t.Errorf("integral size %d is larger than limit of %d", l.size, maxIntegerBytes)
		}
	case '>', '<':
		l.bigEndian = l.option == '>'
		return false
	case '!':
		if l.alignment = l.number(8); l.alignment == 0 || l.alignment&(l.alignment-1) != 0 {
			l.t.Errorf("alignment %d is not a power of 2", l.alignment)
		}
		return false
	case ' ':
		return false
	default:
		l.t.ArgError(1, "invalid format option '"+string([]byte{l.option})+"'")
	}
	return true
}

// addInteger adds the low bytes of n, with zeros beyond the eighth.
func addInteger(out *vm.Buffer, n uint64, size int, bigEndian bool) {
	for i := range size {
		if bigEndian {
			i = size - 1 - i
		}
		out.AddByte(byte(n >> (8 * i)))
	}
}

// readInteger returns the low 64 bits of the integer in s.
func readInteger(s string, bigEndian bool) (n uint64) {
	for i := range len(s) {
		if !bigEndian {
			i = len(s) - 1 - i
		}
		n = n<<8 | uint64(s[i])
	}
	return n
}

func extendSign(n uint64, size int) int64 {
	unused := 64 - 8*min(size, 8)
	return int64(n) << unused >> unused
}

func packStruct(t *vm.Thread) int {
	l, out := newLayout(t), t.Buffer()
	for arg := 2; l.next(len(out.Data)); arg++ {
		addInteger(&out, 0, l.padding, false)
		if l.option != 'x' && arg > t.ArgCount() { // Redis finds a nil after the last argument.
			t.CheckArg(l.option != 'c' && l.option != 's', arg, "string expected, got nil")
			t.ArgError(arg, "number expected, got nil")
		}
		switch l.option {
		case 'x':
			out.AddByte(0)
			arg--
		case 'c':
			s := t.StringArg(arg)
			if t.CheckArg(len(s) >= l.size, arg+1, "string too short"); l.size > 0 {
				s = s[:l.size]
			}
			out.Add(s)
		case 's':
			out.Add(t.StringArg(arg))
			out.AddByte(0)
		case 'f':
			addInteger(&out, shortFloatBits(t.NumberArg(arg)), l.size, l.bigEndian)
		case 'd':
			addInteger(&out, floatBits(t.NumberArg(arg)), l.size, l.bigEndian)
		default:
			addInteger(&out, toUnsigned(t.NumberArg(arg)), l.size, l.bigEndian)
		}
	}
	return t.Return(out.Value())
}

func unpackStruct(t *vm.Thread) int {
	l, data, at := newLayout(t), t.StringArg(2), t.IntArgOr(3, 1)-1
	t.CheckArg(at >= 0, 3, "offset must be 1 or greater")
	var values []vm.Value
	for ; l.next(at); at += l.size {
		at += l.padding
		t.CheckArg(at+l.size <= len(data), 2, "data string too short")
		if len(values) >= vm.MaxResults-5 {
			t.Errorf("stack overflow (too many results)")
		}
		switch last := len(values) - 1; {
		case l.option == 'x':
			continue
		case l.option == 's':
			if l.size = strings.IndexByte(data[at:], 0) + 1; l.size == 0 {
				t.Charge(len(data) / 8)
				t.Errorf("unfinished string in data")
			}
			t.Charge(l.size / 8)
		case l.option == 'c' && l.size == 0:
			l.size, values = l.previousSize(values, len(data)-at), values[:last]
		}
		values = append(values, l.decode(data[at:at+l.size]))
	}
	return t.Return(append(values, vm.Int(at+1))...)
}

// previousSize returns the last value, which is the size of a field c0.
func (l *layout) previousSize(values []vm.Value, available int) int {
	if len(values) > 0 {
		if size, ok := l.t.ToNumber(values[len(values)-1]); ok {
			l.t.CheckArg(size > -1 && size < float64(available+1), 2, "data string too short")
			return int(size)
		}
	}
	l.t.Errorf("format 'c0' needs a previous size")
	return 0
}

func (l *layout) decode(field string) vm.Value {
	switch l.option {
	case 'c':
		return vm.String(field)
	case 's':
		return vm.String(field[:len(field)-1])
	}
	switch n := readInteger(field, l.bigEndian); l.option {
	case 'f':
		return vm.Number(float64(math.Float32frombits(uint32(n))))
	case 'd':
		return vm.Number(math.Float64frombits(n))
	case 'b', 'h', 'l', 'i':
		return vm.Number(float64(extendSign(n, l.size)))
	default:
		return vm.Number(float64(n))
	}
}

func structSize(t *vm.Thread) int {
	l, size := newLayout(t), 0
	for ; l.next(size); size += l.padding + l.size {
		t.CheckArg(l.option != 's', 1, "option 's' has no fixed size")
		t.CheckArg(l.option != 'c' || l.size > 0, 1, "option 'c0' has no fixed size")
	}
	return t.Return(vm.Int(size))
}
