package commands

import (
	"math"
	"math/big"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
)

// Errors that several families share.
const (
	errWrongType   resp.Error = "WRONGTYPE Operation against a key holding the wrong kind of value"
	errSyntax      resp.Error = resp.ErrSyntax
	errNotInteger  resp.Error = resp.ErrNotInteger
	errNotFloat    resp.Error = "ERR value is not a valid float"
	errNotPositive resp.Error = "ERR value is out of range, must be positive"
	errNoSuchKey   resp.Error = "ERR no such key"
	errOverflow    resp.Error = "ERR increment or decrement would overflow"
)

func errArity(command string) error { return spec.Named(command).ArityError() }

// is reports whether arg is word, which is in lower case, in any letter case.
func is(arg []byte, word string) bool { return spec.Is(arg, word) }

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

// parseNegatable reads a count whose sign is an option, and so must have an opposite.
func parseNegatable(arg []byte) (int64, error) {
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

// whichWord returns the one of words that arg is, in any letter case, or "".
func whichWord(arg []byte, words []string) string {
	for _, word := range words {
		if is(arg, word) {
			return word
		}
	}
	return ""
}

func cutSign(text []byte) (rest []byte, negative bool) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[1:], text[0] == '-'
	}
	return text, false
}

// resolveRanks returns the part of a collection that an inclusive range of positions covers.
// Negative positions count from the end.
func resolveRanks(first, last, length int) (start, count int) {
	if first < 0 {
		first = max(first+length, 0)
	}
	if last < 0 {
		last += length
	}
	if last = min(last, length-1); first > last {
		return 0, 0
	}
	return first, last - first + 1
}

// resolveOffsets is resolveRanks for a string, where a range that ends before the string
// still covers its first byte or bit.
func resolveOffsets(first, last int64, length int) (start, count int) {
	return resolveRanks(int(first), max(int(last), -length), length)
}
