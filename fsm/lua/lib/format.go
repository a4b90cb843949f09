package lib

import (
	"math"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/lua/vm"
)

// A directive is one of printf's, such as %-5.2f.
type directive struct {
	flags            string
	width, precision int // The precision is -1 if none is given.
	verb             byte
}

func (d directive) has(flag byte) bool { return strings.IndexByte(d.flags, flag) >= 0 }

func format(t *vm.Thread) int {
	rest, result := t.StringArg(1), t.Buffer()
	for arg := 1; ; {
		literal, after, found := strings.Cut(rest, "%")
		if result.Add(literal); !found {
			return t.Return(result.Value())
		}
		t.Charge(8 * vm.NodeSteps)
		if rest, found = strings.CutPrefix(after, "%"); found {
			result.AddByte('%')
			continue
		}
		arg++
		t.CheckArg(arg <= t.ArgCount(), arg, "no value")
		var d directive
		d, rest = parseDirective(t, rest)
		d.format(t, &result, arg)
	}
}

func parseDirective(t *vm.Thread, s string) (d directive, rest string) {
	rest = strings.TrimLeft(s, "-+ #0")
	if d.flags = s[:len(s)-len(rest)]; len(d.flags) > 5 {
		t.Errorf("invalid format (repeated flags)")
	}
	number := func() (n int) {
		for i := 0; i < 2 && isDigit(byteAt(rest, 0)); i++ {
			n, rest = 10*n+int(rest[0]-'0'), rest[1:]
		}
		return n
	}
	d.width, d.precision = number(), -1
	if byteAt(rest, 0) == '.' {
		rest = rest[1:]
		d.precision = number()
	}
	if d.verb = byteAt(rest, 0); isDigit(d.verb) {
		t.Errorf("invalid format (width or precision too long)")
	}
	return d, rest[min(1, len(rest)):]
}

func (d directive) format(t *vm.Thread, result *vm.Buffer, arg int) {
	switch d.verb {
	case 'c':
		d.pad(result, "", vm.CString(string([]byte{byte(t.IntArg(arg))})), false)
	case 'd', 'i', 'o', 'u', 'x', 'X':
		t.Charge(vm.NumeralSteps)
		prefix, digits := d.integer(t.NumberArg(arg))
		d.pad(result, prefix, digits, d.precision < 0)
	case 'e', 'E', 'f', 'g', 'G':
		f := t.NumberArg(arg)
		_, exponent := math.Frexp(f)
		t.Charge(4*vm.NumeralSteps + 40*max(exponent, -exponent)) // Long decimals may be needed.
		digits := d.float(math.Abs(f))
		if d.verb < 'a' {
			digits = strings.ToUpper(digits)
		}
		d.pad(result, d.sign(math.Signbit(f) && !math.IsNaN(f)), digits, isDigit(digits[0]))
	case 'q':
		quote(t, result, t.StringArg(arg))
	case 's':
		s := t.StringArg(arg)
		if d.precision >= 0 {
			s = s[:min(len(s), d.precision)]
		}
		if len(s) < 100 { // Lua hands only short strings to C.
			s = vm.CString(s)
		}
		d.pad(result, "", s, false)
	default:
		t.Errorf("invalid option '%%%s' to 'format'", vm.CString(string([]byte{d.verb})))
	}
}

func (d directive) pad(result *vm.Buffer, prefix, body string, mayUseZeros bool) {
	gap := max(0, d.width-len(prefix)-len(body))
	parts := [...]string{strings.Repeat(" ", gap), prefix, body}
	if d.has('-') {
		parts = [...]string{prefix, body, parts[0]}
	} else if d.has('0') && mayUseZeros {
		parts = [...]string{prefix, strings.Repeat("0", gap), body}
	}
	for _, part := range parts {
		result.Add(part)
	}
}

func (d directive) sign(negative bool) string {
	switch {
	case negative:
		return "-"
	case d.has('+'):
		return "+"
	case d.has(' '):
		return " "
	}
	return ""
}

// toUnsigned converts f as C does on amd64.
func toUnsigned(f float64) uint64 {
	if f >= 1<<63 {
		return uint64(vm.Truncate(f-(1<<63))) ^ 1<<63
	}
	return uint64(vm.Truncate(f))
}

func (d directive) integer(f float64) (prefix, digits string) {
	n, base := toUnsigned(f), 10
	switch d.verb {
	case 'd', 'i':
		signed := vm.Truncate(f)
		if n, prefix = uint64(signed), d.sign(signed < 0); signed < 0 {
			n = -n
		}
	case 'o':
		base = 8
	case 'x', 'X':
		if base = 16; d.has('#') && n != 0 {
			prefix = "0" + string(d.verb)
		}
	}
	if n != 0 || d.precision != 0 {
		digits = strconv.FormatUint(n, base)
	}
	digits = strings.Repeat("0", max(0, d.precision-len(digits))) + digits
	if d.verb == 'o' && d.has('#') && byteAt(digits, 0) != '0' {
		prefix = "0"
	}
	if d.verb == 'X' {
		digits = strings.ToUpper(digits)
	}
	return prefix, digits
}

// float prints f, which is not negative, in lower case.
func (d directive) float(f float64) string {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return string(vm.AppendNumber(nil, f))
	}
	verb, precision := d.verb|('a'-'A'), d.precision
	if precision < 0 {
		precision = 6
	}
	general := verb == 'g'
	if general {
		verb, precision = 'e', max(precision, 1)-1
		_, power, _ := strings.Cut(strconv.FormatFloat(f, 'e', precision, 64), "e")
		if exponent, _ := strconv.Atoi(power); exponent >= -4 && exponent <= precision {
			verb, precision = 'f', precision-exponent
		}
	}
	text := strconv.FormatFloat(f, verb, precision, 64)
	mantissa, _, _ := strings.Cut(text, "e")
	suffix := text[len(mantissa):]
	if d.has('#') && precision == 0 {
		mantissa += "."
	} else if general && !d.has('#') && precision > 0 {
		mantissa = strings.TrimSuffix(strings.TrimRight(mantissa, "0"), ".")
	}
	return mantissa + suffix
}

func quote(t *vm.Thread, result *vm.Buffer, s string) {
	t.Charge(len(s) * vm.NodeSteps)
	result.AddByte('"')
	for i := range len(s) {
		switch c := s[i]; c {
		case '"', '\\', '\n':
			result.AddByte('\\')
			result.AddByte(c)
		case '\r':
			result.Add(`\r`)
		case 0:
			result.Add(`\000`)
		default:
			result.AddByte(c)
		}
	}
	result.AddByte('"')
}
