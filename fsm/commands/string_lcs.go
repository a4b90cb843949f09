package commands

import (
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() { register(map[string]Handler{"lcs": stringLCS}) }

const (
	// maxLCSCells bounds the product of the two lengths, each plus one. It is Redis's limit:
	// two strings of 11,584 bytes. So a common subsequence's length fits 16 bits.
	maxLCSCells  = 1 << 27
	lcsCellSteps = 4
)

type lcsOptions struct {
	onlyLength, indexes, withMatchLength bool
	minMatchLength                       int64
}

func parseLCSOptions(args [][]byte) (o lcsOptions, err error) {
	for ; len(args) > 0; args = args[1:] {
		switch {
		case is(args[0], "len"):
			o.onlyLength = true
		case is(args[0], "idx"):
			o.indexes = true
		case is(args[0], "withmatchlen"):
			o.withMatchLength = true
		case is(args[0], "minmatchlen") && len(args) > 1:
			args = args[1:]
			if o.minMatchLength, err = parseInt(args[0]); err != nil {
				return o, err
			}
		default:
			return o, errSyntax
		}
	}
	if o.onlyLength && o.indexes {
		return o, resp.Error("ERR If you want both the length and indexes, please just use IDX.")
	}
	return o, nil
}

func stringLCS(c *Ctx, args [][]byte) error {
	first, _ := c.Keys.Read(args[1])
	second, _ := c.Keys.Read(args[2])
	if first.Type() != value.TypeString || second.Type() != value.TypeString {
		return resp.Error("ERR The specified keys must contain string values")
	}
	o, err := parseLCSOptions(args[3:])
	if err != nil {
		return err
	}
	cells := (stringLen(&first) + 1) * (stringLen(&second) + 1)
	if cells > maxLCSCells {
		return resp.Error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")
	}
	if err := c.Charge(cells, lcsCellSteps); err != nil {
		return err
	}
	a := bytesOf(first)
	matches, length := lcsMatches(a, bytesOf(second))
	switch {
	case o.indexes:
		lcsReplyIndexes(c, matches, length, o)
	case o.onlyLength:
		c.Out.Int(length)
	default:
		c.Out.BulkFrom(length, func(dst []byte) {
			for _, m := range slices.Backward(matches) {
				dst = dst[copy(dst, a[m.a:m.a+m.length]):]
			}
		})
	}
	return nil
}

func lcsReplyIndexes(c *Ctx, matches []lcsMatch, length int, o lcsOptions) {
	matches = slices.DeleteFunc(matches, func(m lcsMatch) bool { return int64(m.length) < o.minMatchLength })
	c.Out.Map(2)
	c.Out.BulkString("matches")
	c.Out.Array(len(matches))
	for _, m := range matches {
		if o.withMatchLength {
			c.Out.Array(3)
		} else {
			c.Out.Array(2)
		}
		for _, start := range [...]int{m.a, m.b} {
			c.Out.Array(2)
			c.Out.Int(start)
			c.Out.Int(start + m.length - 1)
		}
		if o.withMatchLength {
			c.Out.Int(m.length)
		}
	}
	c.Out.BulkString("len")
	c.Out.Int(length)
}

// An lcsMatch is a run of bytes that two strings share, and where it starts in each.
type lcsMatch struct{ a, b, length int }

// lcsMatches returns the runs of a longest common subsequence, last first, and its length.
// Of the usual table it keeps one row, and a bit for each cell that says which way to walk back.
func lcsMatches(a, b []byte) (matches []lcsMatch, length int) {
	row := make([]uint16, len(b))
	dropsFromA := make([]uint64, len(a)*len(b)/64+1)
	cell := uint(0)
	for _, x := range a {
		var diagonal, left uint16
		for j, above := range row {
			if x == b[j] {
				left = diagonal + 1
			} else if above > left {
				left = above
				dropsFromA[cell/64] |= 1 << (cell % 64)
			}
			row[j], diagonal = left, above
			cell++
		}
	}
	for i, j := len(a)-1, len(b)-1; i >= 0 && j >= 0; {
		run := 0
		for run <= min(i, j) && a[i-run] == b[j-run] {
			run++
		}
		switch at := i*len(b) + j; {
		case run > 0:
			i, j, length = i-run, j-run, length+run
			matches = append(matches, lcsMatch{a: i + 1, b: j + 1, length: run})
		case dropsFromA[at/64]>>(at%64)&1 != 0:
			i--
		default:
			j--
		}
	}
	return matches, length
}
