package lib

import (
	"math"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

// The bytes that JSON escapes with a backslash and a letter, and those letters.
const (
	escapedBytes  = "\"\\/\b\f\n\r\t"
	escapeLetters = `"\/bfnrt`
)

type jsonEncoder struct {
	*jsonSettings
	t   *vm.Thread
	out vm.Buffer
}

func encodeJSON(t *vm.Thread, s *jsonSettings) vm.Value {
	e := jsonEncoder{s, t, t.Buffer()}
	e.value(t.Arg(1), 0)
	return e.out.Value()
}

func (e *jsonEncoder) refuse(v vm.Value, reason string) {
	e.t.Errorf("Cannot serialise %s: %s", v.Kind(), reason)
}

func (e *jsonEncoder) value(v vm.Value, depth int) {
	e.t.Charge(8 * vm.NodeSteps)
	switch v.Kind() {
	case vm.KindString:
		e.text(v.Str())
	case vm.KindNumber:
		e.number(v)
	case vm.KindBool:
		e.out.Add(strconv.FormatBool(v.Truthy()))
	case vm.KindNil, vm.KindUserdata:
		e.out.Add("null")
	case vm.KindTable:
		e.table(v.Table(), depth+1)
	default:
		e.refuse(v, "type not supported")
	}
}

func (e *jsonEncoder) text(s string) {
	const hexDigits = "0123456789abcdef"
	e.t.Charge(len(s))
	e.out.Reserve(len(s) + 2)
	e.out.AddByte('"')
	copied := 0
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' && c != '/' && c != 0x7f {
			continue
		}
		e.t.Charge(4 * vm.NodeSteps)
		e.out.Add(s[copied:i])
		if copied = i + 1; strings.IndexByte(escapedBytes, c) >= 0 {
			e.out.AddByte('\\')
			e.out.AddByte(escapeLetters[strings.IndexByte(escapedBytes, c)])
		} else {
			e.out.Add(`\u00`)
			e.out.AddByte(hexDigits[c>>4])
			e.out.AddByte(hexDigits[c&15])
		}
	}
	e.out.Add(s[copied:])
	e.out.AddByte('"')
}

func (e *jsonEncoder) number(v vm.Value) {
	e.t.Charge(vm.NumeralSteps)
	var scratch [32]byte
	f := v.Float()
	switch invalid := math.IsNaN(f) || math.IsInf(f, 0); {
	case invalid && e.encodeInvalid == off:
		e.refuse(v, "must not be NaN or Inf")
	case invalid && e.encodeInvalid == asNull:
		e.out.Add("null")
	case invalid || e.precision == defaultJSON.precision:
		e.out.Add(string(vm.AppendNumber(scratch[:0], f)))
	default:
		e.out.Add(strconv.FormatFloat(f, 'g', e.precision, 64))
	}
}

func (e *jsonEncoder) table(table *vm.Table, depth int) {
	if depth > min(e.encodeDepth, maxJSONDepth) {
		e.t.Errorf("Cannot serialise, excessive nesting (%d)", depth)
	}
	e.t.Nest(2 * depth)
	count, largest := shape(e.t, table)
	sparse := e.sparseRatio > 0 && largest > count*e.sparseRatio && largest > e.sparseSafe
	if sparse && e.convertSparse == off {
		e.refuse(table.Value(), "excessively sparse array")
	}
	if sparse || largest <= 0 {
		e.object(table, depth)
		return
	}
	separator := byte('[')
	for i := range largest {
		e.out.AddByte(separator)
		e.value(item(e.t, table, i+1), depth)
		separator = ','
	}
	e.out.AddByte(']')
}

func (e *jsonEncoder) object(table *vm.Table, depth int) {
	e.out.AddByte('{')
	separator := ""
	for key, v := range e.t.All(table) {
		e.out.Add(separator)
		switch separator = ","; {
		case key.IsString():
			e.text(key.Str())
		case key.IsNumber():
			e.out.AddByte('"')
			e.number(key)
			e.out.AddByte('"')
		default:
			e.refuse(key, "table key must be a number or string")
		}
		e.out.AddByte(':')
		e.value(v, depth)
	}
	e.out.AddByte('}')
}
