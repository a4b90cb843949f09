package slots

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Parse reads slots and ranges with commas between them, such as "0-4000,5000". They may
// overlap, come in any order and have spaces around them. The result is the fewest ranges.
func Parse(text string) (Ranges, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("no slots are given")
	}
	var set Set
	for part := range strings.SplitSeq(text, ",") {
		r, err := parseRange(strings.TrimSpace(part))
		if err != nil {
			return nil, err
		}
		set.Add(r)
	}
	return set.Ranges(), nil
}

func parseRange(part string) (Range, error) {
	if part == "" {
		return Range{}, errors.New("a comma lacks a slot before or after it")
	}
	first, last, isRange := strings.Cut(part, "-")
	if !isRange {
		last = first
	}
	var r Range
	for i, number := range []string{first, last} {
		slot, err := strconv.ParseUint(strings.TrimSpace(number), 10, 16)
		if errors.Is(err, strconv.ErrSyntax) {
			return Range{}, fmt.Errorf("%q is not a slot such as 5000 or a range such as 0-4000", part)
		}
		if err != nil || slot >= Count {
			return Range{}, fmt.Errorf("%q goes past the last slot, %d", part, Count-1)
		}
		r[i] = uint16(slot)
	}
	if r[0] > r[1] {
		return Range{}, fmt.Errorf("%q ends before it starts", part)
	}
	return r, nil
}
