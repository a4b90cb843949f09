// Package vm runs Lua 5.1 under a budget, with the same results on every machine.
//
// Source is parsed by gopher-lua, and its syntax tree is compiled into Go closures. That
// library's own interpreter is not used: it cannot charge for what an operator allocates,
// compares or hashes, and it has no read-only tables.
//
// Lua errors and the end of the budget travel as panics, which Machine.Run and Thread.Try catch.
package vm

import (
	"math"
	"unsafe"
)

// A Kind is a Lua type.
type Kind uint8

// The types of Lua. The only userdata is Null.
const (
	KindNil Kind = iota
	KindBool
	KindNumber
	KindString
	KindTable
	KindFunction
	KindThread
	KindUserdata
	kindCell // A local variable that a closure has captured. It is found only on the stack.
)

var kindNames = [...]string{"nil", "boolean", "number", "string", "table", "function", "thread", "userdata"}

func (k Kind) String() string { return kindNames[k] }

// A Value is any Lua value, in two words and with no allocation of its own. The zero Value is nil.
//
// A number points at numberTag and keeps its bits in word. Anything else has its kind in the
// top byte of word, and below that a string's length or a boolean's truth.
// Strings with the same bytes may differ under ==; see Thread.RawEqual.
type Value struct {
	ptr  unsafe.Pointer
	word uint64
}

const (
	kindShift = 56
	falseWord = uint64(KindBool) << kindShift
)

var numberTag byte

// The values that need no constructor.
var (
	Nil   = Value{}
	False = Value{word: falseWord}
	True  = Value{word: falseWord | 1}
	Null  = tagged(KindUserdata, nil) // JSON's null.
)

func tagged(k Kind, ptr unsafe.Pointer) Value { return Value{ptr, uint64(k) << kindShift} }

// Bool returns b as a Value.
func Bool(b bool) Value {
	if b {
		return True
	}
	return False
}

// Number returns f as a Value.
func Number(f float64) Value { return Value{unsafe.Pointer(&numberTag), math.Float64bits(f)} }

// Int returns n as a Value.
func Int(n int) Value { return Number(float64(n)) }

// String returns s as a Value.
func String(s string) Value {
	return Value{unsafe.Pointer(unsafe.StringData(s)), uint64(KindString)<<kindShift | uint64(len(s))}
}

// Bytes returns b as a string without copying it. It must not change while the Value is in use.
func Bytes(b []byte) Value { return String(unsafe.String(unsafe.SliceData(b), len(b))) }

// Value returns the table as a Value, which is nil if the table is.
func (t *Table) Value() Value {
	if t == nil {
		return Nil
	}
	return tagged(KindTable, unsafe.Pointer(t))
}

// Value returns the function as a Value.
func (f *Function) Value() Value { return tagged(KindFunction, unsafe.Pointer(f)) }

// Value returns the thread as a Value.
func (t *Thread) Value() Value { return tagged(KindThread, unsafe.Pointer(t)) }

func cellValue(cell *Value) Value { return tagged(kindCell, unsafe.Pointer(cell)) }

// Kind returns the value's type.
func (v Value) Kind() Kind {
	if v.IsNumber() {
		return KindNumber
	}
	return Kind(v.word >> kindShift)
}

// IsNil reports whether v is nil.
func (v Value) IsNil() bool { return v == Value{} }

// IsNumber reports whether v is a number.
func (v Value) IsNumber() bool { return v.ptr == unsafe.Pointer(&numberTag) }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return Kind(v.word>>kindShift) == KindString && !v.IsNumber() }

// Truthy reports whether v is neither nil nor false.
func (v Value) Truthy() bool { return v.ptr != nil || v.word&^falseWord != 0 }

// Float returns the value of a number. It means nothing for other kinds.
func (v Value) Float() float64 { return math.Float64frombits(v.word) }

// Str returns the value of a string, or "" for other kinds.
func (v Value) Str() string {
	if !v.IsString() {
		return ""
	}
	return unsafe.String((*byte)(v.ptr), v.word&(1<<kindShift-1))
}

func (v Value) pointer(k Kind) unsafe.Pointer {
	if v.word != uint64(k)<<kindShift || v.IsNumber() {
		return nil
	}
	return v.ptr
}

// Table returns the value of a table, or nil for other kinds.
func (v Value) Table() *Table { return (*Table)(v.pointer(KindTable)) }

// Function returns the value of a function, or nil for other kinds.
func (v Value) Function() *Function { return (*Function)(v.pointer(KindFunction)) }

// Thread returns the value of a coroutine, or nil for other kinds.
func (v Value) Thread() *Thread { return (*Thread)(v.pointer(KindThread)) }

func (v Value) cell() *Value { return (*Value)(v.pointer(kindCell)) }
