package vm

import (
	"fmt"
	"math"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/lua/portable"
)

// maxMetaChain is how many tables an access may be passed along.
const maxMetaChain = 100

// A site is a place in the source where an operation can fail, with the names of its operands.
type site struct {
	line          int
	first, second variable
}

// A variable is what an error message calls an operand. It is zero for one without a name.
type variable struct{ scope, name string }

func (t *Thread) typeError(action string, v Value, name variable) {
	if name.scope == "" {
		t.fail(fmt.Sprintf("attempt to %s a %s value", action, v.Kind()))
	}
	t.fail(fmt.Sprintf("attempt to %s %s '%s' (a %s value)", action, name.scope, name.name, v.Kind()))
}

// Metatable returns the metatable of v, or nil.
func (t *Thread) Metatable(v Value) *Table {
	if table := v.Table(); table != nil {
		return table.Meta
	}
	if v.IsString() {
		return t.StringMeta
	}
	return nil
}

// Metafield returns a field of the metatable of v, or nil.
func (t *Thread) Metafield(v Value, name string) Value { return t.Metatable(v).Field(name) }

func (t *Thread) eitherMetafield(a, b Value, name string) Value {
	if handler := t.Metafield(a, name); !handler.IsNil() {
		return handler
	}
	return t.Metafield(b, name)
}

// Index returns v[key].
func (t *Thread) Index(v, key Value) Value { return t.index(v, key, &site{}) }

func (t *Thread) index(v, key Value, at *site) Value {
	name := at.first
	for range maxMetaChain {
		table := v.Table()
		if table != nil {
			if found := t.RawGet(table, key); !found.IsNil() || table.Meta == nil {
				return found
			}
		}
		t.frame.site = at
		t.Charge(callSteps)
		handler := t.Metafield(v, "__index")
		switch {
		case handler.Function() != nil:
			return t.Call(handler, v, key)
		case !handler.IsNil():
			v, name = handler, variable{}
		case table == nil:
			t.typeError("index", v, name)
		default:
			return Nil
		}
	}
	t.fail("loop in gettable")
	return Nil
}

func (t *Thread) setIndex(v, key, value Value, at *site) {
	t.frame.site = at
	name := at.first
	for range maxMetaChain {
		handler, table := t.Metafield(v, "__newindex"), v.Table()
		switch {
		case table != nil && (handler.IsNil() || table.readOnly || !t.RawGet(table, key).IsNil()):
			t.RawSet(table, key, value)
			return
		case handler.IsNil():
			t.typeError("index", v, name)
		case handler.Function() != nil:
			t.Call(handler, v, key, value)
			return
		}
		t.Charge(callSteps)
		v, name = handler, variable{}
	}
	t.fail("loop in settable")
}

// An operator is one of arithmetic. The conversions in apply keep the compiler from fusing two
// operations into one, which it does only for some processors.
type operator struct {
	event string
	steps int
	apply func(a, b float64) float64
}

var operators = map[string]*operator{
	"+": {"__add", 0, func(a, b float64) float64 { return a + b }},
	"-": {"__sub", 0, func(a, b float64) float64 { return a - b }},
	"*": {"__mul", 0, func(a, b float64) float64 { return a * b }},
	"/": {"__div", 0, func(a, b float64) float64 { return a / b }},
	"%": {"__mod", NodeSteps, func(a, b float64) float64 { return a - float64(math.Floor(a/b)*b) }},
	"^": {"__pow", portable.Steps, portable.Pow},
}

var negation = &operator{"__unm", 0, func(a, _ float64) float64 { return -a }}

// arithmetic applies op to operands that are not both numbers.
func (t *Thread) arithmetic(op *operator, a, b Value, at *site) Value {
	t.frame.site = at
	x, firstOK := t.ToNumber(a)
	y, secondOK := t.ToNumber(b)
	if firstOK && secondOK {
		return Number(op.apply(x, y))
	}
	handler := t.eitherMetafield(a, b, op.event)
	if handler.IsNil() {
		if firstOK {
			t.typeError("perform arithmetic on", b, at.second)
		}
		t.typeError("perform arithmetic on", a, at.first)
	}
	return t.Call(handler, a, b)
}

// RawEqual reports whether a and b are equal, ignoring metatables.
func (t *Thread) RawEqual(a, b Value) bool {
	switch {
	case a.IsNumber():
		return b.IsNumber() && a.Float() == b.Float()
	case a.word == b.word && a.IsString() && b.IsString():
		t.Charge(len(a.Str()) / 8)
		return a.Str() == b.Str()
	}
	return a == b
}

// compareByMeta calls the handler of event, if a and b have the same one.
func (t *Thread) compareByMeta(a, b Value, event string) (result, ok bool) {
	handler := t.Metafield(a, event)
	if handler.IsNil() || !t.RawEqual(handler, t.Metafield(b, event)) {
		return false, false
	}
	return t.Call(handler, a, b).Truthy(), true
}

func (t *Thread) equal(a, b Value, at *site) bool {
	if a == b || a.Table() == nil || b.Table() == nil {
		return t.RawEqual(a, b)
	}
	t.frame.site = at
	result, _ := t.compareByMeta(a, b, "__eq")
	return result
}

// Less reports whether a < b, or with orEqual whether a <= b. Strings compare by their bytes.
func (t *Thread) Less(a, b Value, orEqual bool) bool {
	switch kind := a.Kind(); {
	case kind != b.Kind():
		t.fail(fmt.Sprintf("attempt to compare %s with %s", kind, b.Kind()))
	case kind == KindNumber:
		return a.Float() < b.Float() || orEqual && a.Float() == b.Float()
	case kind == KindString:
		t.Charge(2*NodeSteps + min(len(a.Str()), len(b.Str()))/8)
		order := strings.Compare(a.Str(), b.Str())
		return order < 0 || orEqual && order == 0
	}
	if orEqual {
		if result, ok := t.compareByMeta(a, b, "__le"); ok {
			return result
		}
		a, b = b, a
	}
	result, ok := t.compareByMeta(a, b, "__lt")
	if !ok {
		t.fail(fmt.Sprintf("attempt to compare two %s values", a.Kind()))
	}
	return result != orEqual
}

func (t *Thread) length(v Value, at *site) Value {
	if table := v.Table(); table != nil {
		return Int(table.Len())
	}
	if !v.IsString() {
		t.frame.site = at
		t.typeError("get length of", v, at.first)
	}
	return Int(len(v.Str()))
}

func isText(v Value) bool { return v.IsString() || v.IsNumber() }

// concat pops the values from the position first upward, and joins them from the right.
func (t *Thread) concat(first int, names []variable) Value {
	for t.top-first > 1 {
		from := t.top - 2
		a, b := t.stack[from], t.stack[from+1]
		var joined Value
		if isText(a) && isText(b) {
			for from > first && isText(t.stack[from-1]) {
				from--
			}
			joined = t.join(t.stack[from:t.top])
		} else if handler := t.eitherMetafield(a, b, "__concat"); !handler.IsNil() {
			joined = t.Call(handler, a, b)
		} else if isText(a) {
			t.typeError("concatenate", b, names[from+1-first])
		} else {
			t.typeError("concatenate", a, names[from-first])
		}
		t.stack[from], t.top = joined, from+1
	}
	return t.popResult(first)
}

// join concatenates strings and numbers. It overwrites the numbers with their text.
func (t *Thread) join(parts []Value) Value {
	size := 0
	for i, part := range parts {
		s, _ := t.ToString(part)
		parts[i] = String(s)
		size += len(s)
	}
	t.Alloc(valueBytes + size)
	joined := make([]byte, 0, size)
	for _, part := range parts {
		joined = append(joined, part.Str()...)
	}
	return Bytes(joined)
}
