package workload

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// Rules gives the rule for a command line, by the command's name in lower case. Only one
// family may name a command. The line may be malformed in any way.
type Rules map[string]func(c Command) Rule

// A Rule says how to test one command line. The zero Rule asks for identical bytes.
type Rule struct {
	Compare Compare // Errors must be identical whatever this says.
	Probe   Command // Runs just before. Compare sees Redis's reply to it.
	Then    Command // Runs just after, to bring both sides back in step after a random write.
	Skip    bool    // Never generate it: it builds something huge, or differs on purpose.
	Racy    bool    // Generate it only where there is no oracle: clock or chance decides its effect.

	Unwatched bool // As in Redis, it aborts a WATCH only by making or removing the key.
}

// RuleFor returns the rule for a command line.
func RuleFor(c Command) Rule {
	name := c.Name()
	for _, f := range families {
		if rule := f.Rules[name]; rule != nil {
			return rule(c)
		}
	}
	return Rule{}
}

// Always is the rule for a command whose arguments do not affect the comparison.
func Always(compare Compare) func(Command) Rule {
	return func(Command) Rule { return Rule{Compare: compare} }
}

// InOrderIfCompact is the rule for listing a key: exact while it has a compact encoding, and
// by loose once it is a hash table.
func InOrderIfCompact(key string, loose Compare) Rule {
	return Rule{Probe: Command{"OBJECT", "ENCODING", key}, Compare: func(r Replies) bool {
		return string(r.Probe.Text) == "hashtable" && loose(r)
	}}
}

// Replies holds what a comparison may look at.
type Replies struct {
	Want, Got resp.Value // From Redis, and from the server under test.
	Probe     resp.Value // Redis's reply to the rule's Probe.
}

// Item returns element i of both replies, which must have it.
func (r Replies) Item(i int) Replies { return Replies{r.Want.Items[i], r.Got.Items[i], r.Probe} }

// Agree reports whether the replies to a command are as alike as its rule demands.
func (r Replies) Agree(c Command) bool {
	compare := RuleFor(c).Compare
	if compare == nil || r.Want.Type == '-' {
		return Exact(r)
	}
	return Exact(r) || compare(r)
}

// A Compare reports whether two replies that differ are still alike enough.
type Compare func(r Replies) bool

// Exact accepts identical bytes.
func Exact(r Replies) bool { return bytes.Equal(r.Want.Raw, r.Got.Raw) }

// SameType accepts replies of one type, whatever their length.
func SameType(r Replies) bool { return r.Want.Type == r.Got.Type && r.Want.Null == r.Got.Null }

func sameHeader(r Replies) bool { return SameType(r) && len(r.Want.Items) == len(r.Got.Items) }

// Leaves accepts replies with the same nesting and types, if leaf accepts all that differs.
func Leaves(leaf Compare) Compare {
	return func(r Replies) bool {
		if !sameHeader(r) {
			return false
		}
		for i := range r.Want.Items {
			if !Leaves(leaf)(r.Item(i)) {
				return false
			}
		}
		return len(r.Want.Items) > 0 || Exact(r) || leaf(r)
	}
}

// Shape accepts replies with the same nesting and types.
func Shape(r Replies) bool { return Leaves(SameType)(r) }

// Tuple accepts arrays with an element for each comparison, such as a cursor and a page.
func Tuple(items ...Compare) Compare {
	return func(r Replies) bool {
		if !sameHeader(r) || len(r.Want.Items) != len(items) {
			return false
		}
		for i, compare := range items {
			if !Exact(r.Item(i)) && !compare(r.Item(i)) {
				return false
			}
		}
		return true
	}
}

// Near accepts times: integers, at any depth, that differ by no more than the two sides'
// clocks may. A negative integer is a code, and must match.
func Near(unit time.Duration) Compare {
	const maxSkew = 30 * time.Second
	return Leaves(func(r Replies) bool {
		want, got := r.Want.Int(), r.Got.Int()
		return r.Want.Type == ':' && min(want, got) >= 0 && max(want-got, got-want) <= int64(maxSkew/unit)
	})
}

// NearDeadline is Near for Unix times. One that was given as such owes nothing to a clock, and
// must match.
func NearDeadline(unit time.Duration) Compare {
	return Leaves(func(r Replies) bool { return r.Want.Int() < minFarDeadlineMs/unit.Milliseconds() && Near(unit)(r) })
}

// Within accepts numbers, at any depth and of any type, that differ by at most tolerance.
func Within(tolerance float64) Compare {
	return Leaves(func(r Replies) bool {
		want, wantErr := strconv.ParseFloat(string(r.Want.Text), 64)
		got, gotErr := strconv.ParseFloat(string(r.Got.Text), 64)
		return wantErr == nil && gotErr == nil && math.Abs(want-got) <= tolerance
	})
}

// Unordered accepts the same elements in any order.
func Unordered(r Replies) bool { return sameGroups(r, 1) }

// UnorderedPairs accepts the same pairs in any order, whether flat, nested or in a map.
func UnorderedPairs(r Replies) bool { return sameGroups(r, 2) }

func sameGroups(r Replies, width int) bool {
	return Shape(r) && slices.Equal(sortedGroups(r.Want, width), sortedGroups(r.Got, width))
}

// Sample accepts a reply of the right shape that is drawn from the reply to the rule's Probe.
// The width is 1 for members and 2 for pairs. If distinct, nothing may be drawn twice.
func Sample(width int, distinct bool) Compare {
	return func(r Replies) bool {
		population, sample := sortedGroups(r.Probe, width), sortedGroups(r.Got, width)
		for i, group := range sample {
			if _, found := slices.BinarySearch(population, group); !found || distinct && i > 0 && group == sample[i-1] {
				return false
			}
		}
		return Shape(r)
	}
}

// sortedGroups flattens v, and returns the encoding of each run of width values.
func sortedGroups(v resp.Value, width int) []string {
	var groups []string
	for group := range slices.Chunk(appendLeaves(nil, v), width) {
		groups = append(groups, string(bytes.Join(group, nil)))
	}
	slices.Sort(groups)
	return groups
}

func appendLeaves(dst [][]byte, v resp.Value) [][]byte {
	if len(v.Items) == 0 && v.Text != nil {
		return append(dst, v.Raw)
	}
	for _, item := range v.Items {
		dst = appendLeaves(dst, item)
	}
	return dst
}

// WholeScan is a COUNT that makes a scan of any generated key finish in one call.
const WholeScan = "1000000"

// Scan compares the replies of the SCAN family, whose cursor is argument cursorAt. Cursors and
// pages are each server's own, so only a scan from 0 with COUNT WholeScan is checked by page.
func Scan(c Command, cursorAt int, page Compare) Compare {
	whole := false
	for i := cursorAt + 1; i < len(c); i++ {
		if c.Is(i, "COUNT") {
			whole = c.Arg(i+1) == WholeScan
		}
	}
	if whole && c.Arg(cursorAt) == "0" {
		return Tuple(Exact, page)
	}
	return Tuple(SameType, SameType)
}
