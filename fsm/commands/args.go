package commands

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/glob"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// Errors that several families share.
const (
	errWrongType   resp.Error = "WRONGTYPE Operation against a key holding the wrong kind of value"
	errSyntax      resp.Error = "ERR syntax error"
	errNotInteger  resp.Error = "ERR value is not an integer or out of range"
	errNotFloat    resp.Error = "ERR value is not a valid float"
	errNotPositive resp.Error = "ERR value is out of range, must be positive"
	errNoSuchKey   resp.Error = "ERR no such key"
	errOverflow    resp.Error = "ERR increment or decrement would overflow"
)

// is reports whether arg is word, which is in lower case, in any letter case.
func is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, c := range arg {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != word[i] {
			return false
		}
	}
	return true
}

func parseInt(arg []byte) (int64, error) {
	n, ok := resp.ParseInt(arg)
	if !ok {
		return 0, errNotInteger
	}
	return n, nil
}

// parseAtLeast reads an integer of least or more, and answers anything else with invalid.
func parseAtLeast(arg []byte, least int64, invalid resp.Error) (int, error) {
	n, ok := resp.ParseInt(arg)
	if !ok || n < least {
		return 0, invalid
	}
	return int(n), nil
}

func parseFloat(arg []byte) (float64, error) {
	f, ok := resp.ParseFloat(arg)
	if !ok {
		return 0, errNotFloat
	}
	return f, nil
}

// addInts returns a+b, or errOverflow.
func addInts(a, b int64) (int64, error) {
	if sum := a + b; (sum > a) == (b > 0) {
		return sum, nil
	}
	return 0, errOverflow
}

// parseSampleCount reads the count of SRANDMEMBER and its kin, where negative allows repeats.
func parseSampleCount(arg []byte) (int64, error) {
	n, err := parseInt(arg)
	if n == math.MinInt64 {
		return 0, resp.Error("ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807")
	}
	return n, err
}

// parseTimeout reads a blocking command's timeout in seconds.
func parseTimeout(arg []byte) (time.Duration, error) {
	seconds, ok := resp.ParseFloat(arg)
	if !ok { // Redis reads a long double, whose range is wider.
		var long *big.Float
		if long, ok = parseLongDouble(arg); ok {
			if seconds, _ = long.Float64(); seconds == 0 && long.Sign() > 0 {
				seconds = math.SmallestNonzeroFloat64
			}
		}
	}
	ms := math.Ceil(seconds * 1000)
	switch {
	case !ok:
		return 0, resp.Error("ERR timeout is not a float or out of range")
	case ms < 0:
		return 0, resp.Error("ERR timeout is negative")
	case ms >= math.MaxInt64:
		return 0, resp.Error("ERR timeout is out of range")
	}
	return millis(int64(ms)), nil
}

// millis converts milliseconds, making anything above 292 years just that.
func millis(ms int64) time.Duration {
	return time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// parseMultiPop reads what LMPOP and ZMPOP share, "numkeys key... end [COUNT count]", where
// end is either of two words. It reports whether it is the second.
func parseMultiPop(args [][]byte, ends [2]string) (keys [][]byte, second bool, count int, err error) {
	n, err := parseAtLeast(args[0], 1, "ERR numkeys should be greater than 0")
	if err != nil {
		return nil, false, 0, err
	}
	if n >= len(args)-1 || (!is(args[n+1], ends[0]) && !is(args[n+1], ends[1])) {
		return nil, false, 0, errSyntax
	}
	count = 1
	rest := args[n+2:]
	if len(rest) >= 2 && is(rest[0], "count") {
		count, err = parseAtLeast(rest[1], 1, "ERR count should be greater than 0")
		rest = rest[2:]
	}
	if err == nil && len(rest) > 0 {
		err = errSyntax
	}
	return args[1 : n+1], is(args[n+1], ends[1]), count, err
}

// scanOptions are the options of SCAN, HSCAN, SSCAN and ZSCAN.
type scanOptions struct {
	pattern  []byte // Nil matches everything.
	count    int
	typeName []byte // Nil for any type.
	noValues bool
}

// ParseCursor is as lax as C's strtoull, but refuses a well-formed negative integer.
func ParseCursor(arg []byte) (uint64, error) {
	digits, negative := cutSign(bytes.TrimLeft(arg, " \t\n\v\f\r"))
	cursor, err := strconv.ParseUint(string(digits), 10, 64)
	if _, isInt := resp.ParseInt(arg); err != nil || (isInt && negative) {
		return 0, resp.Error("ERR invalid cursor")
	}
	if negative {
		cursor = -cursor
	}
	return cursor, nil
}

// parseScanOptions reads the arguments after the cursor of the named command.
func parseScanOptions(command string, args [][]byte) (scanOptions, error) {
	options := scanOptions{count: 10}
	for len(args) > 0 {
		switch {
		case is(args[0], "novalues") && command != "hscan":
			return options, resp.Error("ERR NOVALUES option can only be used in HSCAN")
		case is(args[0], "novalues"):
			options.noValues, args = true, args[1:]
			continue
		case len(args) < 2:
			return options, errSyntax
		case is(args[0], "match"):
			if options.pattern = args[1]; string(args[1]) == "*" {
				options.pattern = nil
			}
		case is(args[0], "type") && command == "scan":
			options.typeName = args[1]
		case is(args[0], "count"):
			count, err := parseInt(args[1])
			if err != nil {
				return options, err
			}
			if options.count = int(count); count < 1 {
				return options, errSyntax
			}
		default:
			return options, errSyntax
		}
		args = args[2:]
	}
	return options, nil
}

// A matcher matches many texts against one pattern, within the request's budget.
type matcher struct {
	c       *Ctx
	pattern []byte // Nil matches everything.
	err     error  // Set once the budget is spent. Nothing matches after that.
}

func (m *matcher) matches(text []byte) bool {
	if m.pattern == nil || m.err != nil {
		return m.err == nil
	}
	matched, used := glob.MatchWithin(m.pattern, text, m.c.steps)
	m.err = m.c.Charge(used, 1)
	return matched && m.err == nil
}

// replyScan writes a scan's reply. Step writes the elements, and returns their number and
// the next cursor.
func replyScan(c *Ctx, step func() (written int, next uint64)) {
	c.Out.Array(2)
	mark := c.Out.Mark()
	written, next := step()
	c.Out.Insert(mark, (*resp.Writer).Array, written)
	c.Out.Insert(mark, func(w *resp.Writer, cursor int) { w.BulkInt(int64(cursor)) }, int(next))
}
