package lib

import (
	"fmt"
	"math"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

// maxJSONDepth bounds Go's stack, whatever depth a script allows.
const maxJSONDepth = 4000

// The values of a switch.
const (
	off = iota
	on
	asNull
)

type jsonSettings struct {
	convertSparse, sparseRatio, sparseSafe int
	encodeDepth, decodeDepth               int
	encodeInvalid, decodeInvalid           int
	precision, keepBuffer                  int
}

var defaultJSON = jsonSettings{
	sparseRatio: 2, sparseSafe: 10, encodeDepth: 1000, decodeDepth: 1000, decodeInvalid: on, precision: 14, keepBuffer: on,
}

// openJSON returns a cjson table. Its settings are its own, or if that is nil, the run's.
func openJSON(t *vm.Thread, own *jsonSettings) *vm.Table {
	with := func(args int, problem string, f func(*vm.Thread, *jsonSettings) vm.Value) vm.Native {
		return func(t *vm.Thread) int {
			t.CheckArg(t.ArgCount() <= 1 && t.ArgCount() >= args, 2-args, problem)
			return t.Return(f(t, settingsOf(t, own)))
		}
	}
	number := func(most int, field func(*jsonSettings) *int) vm.Native {
		return with(0, tooManyArguments, func(t *vm.Thread, s *jsonSettings) vm.Value { return numberOption(t, 1, field(s), 1, most) })
	}
	toggle := func(last int, field func(*jsonSettings) *int) vm.Native {
		return with(0, tooManyArguments, func(t *vm.Thread, s *jsonSettings) vm.Value { return switchOption(t, field(s), last) })
	}
	table := Natives{
		"encode":                  with(1, "expected 1 argument", encodeJSON),
		"decode":                  with(1, "expected 1 argument", decodeJSON),
		"encode_max_depth":        number(math.MaxInt32, func(s *jsonSettings) *int { return &s.encodeDepth }),
		"decode_max_depth":        number(math.MaxInt32, func(s *jsonSettings) *int { return &s.decodeDepth }),
		"encode_number_precision": number(14, func(s *jsonSettings) *int { return &s.precision }),
		"encode_keep_buffer":      toggle(on, func(s *jsonSettings) *int { return &s.keepBuffer }),
		"encode_invalid_numbers":  toggle(asNull, func(s *jsonSettings) *int { return &s.encodeInvalid }),
		"decode_invalid_numbers":  toggle(on, func(s *jsonSettings) *int { return &s.decodeInvalid }),
		"encode_sparse_array":     func(t *vm.Thread) int { return sparseOptions(t, settingsOf(t, own)) },
		"new":                     func(t *vm.Thread) int { return t.Return(openJSON(t, new(defaultJSON)).Value()) },
	}.Table(t)
	t.SetField(table, "null", vm.Null)
	t.SetField(table, "_NAME", vm.String("cjson"))
	t.SetField(table, "_VERSION", vm.String("2.1.0"))
	return table
}

const tooManyArguments = "found too many arguments"

func settingsOf(t *vm.Thread, own *jsonSettings) *jsonSettings {
	if own != nil {
		return own
	}
	return &state(t).json
}

func sparseOptions(t *vm.Thread, s *jsonSettings) int {
	t.CheckArg(t.ArgCount() <= 3, 4, tooManyArguments)
	return t.Return(switchOption(t, &s.convertSparse, on),
		numberOption(t, 2, &s.sparseRatio, 0, math.MaxInt32), numberOption(t, 3, &s.sparseSafe, 0, math.MaxInt32))
}

// numberOption changes a setting if the argument is given, and returns it.
func numberOption(t *vm.Thread, arg int, setting *int, least, most int) vm.Value {
	n := t.IntArgOr(arg, *setting)
	if n < least || n > most {
		t.ArgError(1, fmt.Sprintf("expected integer between %d and %d", least, most))
	}
	*setting = n
	return vm.Int(n)
}

// switchOption is numberOption for a switch whose values go up to last.
func switchOption(t *vm.Thread, setting *int, last int) vm.Value {
	values := []vm.Value{off: vm.False, on: vm.True, asNull: vm.String("null")}
	if v := t.Arg(1); v.Kind() == vm.KindBool {
		*setting = slices.Index(values, v)
	} else if !v.IsNil() {
		i := slices.Index([]string{off: "off", on: "on", asNull: "null"}[:last+1], t.StringArg(1))
		if i < 0 {
			t.ArgError(1, "invalid option '"+t.StringArg(1)+"'")
		}
		*setting = i
	}
	return values[*setting]
}
