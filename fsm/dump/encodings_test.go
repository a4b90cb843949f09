package dump_test

import (
	"encoding/binary"
	"math"
	"strings"
)

// The values here are put together by hand, apart from the package that reads them.

func little(n int64, width int) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(n))[:width])
}

func text(s string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0x80}, uint32(len(s)))) + s
}

// ziplist joins encoded elements.
func ziplist(elements ...string) string {
	body, previous := "", 0
	for _, element := range elements {
		if previous < 254 {
			element = little(int64(previous), 1) + element
		} else {
			element = "\xfe" + little(int64(previous), 4) + element
		}
		body, previous = body+element, len(element)
	}
	return text(little(int64(11+len(body)), 4) + little(int64(10+len(body)-previous), 4) + little(int64(len(elements)), 2) + body + "\xff")
}

// listpack joins short encoded elements.
func listpack(elements ...string) string {
	body := ""
	for _, element := range elements {
		body += element + little(int64(len(element)), 1)
	}
	return text(little(int64(7+len(body)), 4) + little(int64(len(elements)), 2) + body + "\xff")
}

func rawID(ms int64) string { return little(0, 7) + little(ms, 1) + little(0, 8) }

// nodeOf is a node with two entries "a b", at the IDs first-0 and second-0.
func nodeOf(first, second int64) string {
	return "\x01" + text(rawID(0)) + listpack("\x02", "\x00", "\x01", "\x81a", "\x00",
		"\x02", little(first, 1), "\x00", "\x81b", "\x04", "\x02", little(second, 1), "\x00", "\x81b", "\x04")
}

// streamOf is a stream of Redis 7.2 with that node and the last ID 2-0, up to its groups.
func streamOf(first, second int64) string {
	return "\x15" + nodeOf(first, second) + "\x02" + "\x02\x00" + "\x01\x00" + "\x00\x00" + "\x02"
}

// storeTime is when a store's commands run.
var storeTime = little(1_700_000_000_000, 8)

func pending(ms int64) string { return rawID(ms) + storeTime + "\x01" }

func owner(name string, ms int64) string {
	return text(name) + storeTime + storeTime + "\x01" + rawID(ms)
}

const group = "\x01g\x02\x00\x02"

var soundStream = streamOf(1, 2) + "\x01" + group + "\x01" + pending(1) + "\x01" + owner("c", 1)

func corruptBodies() map[string]string {
	grouped := streamOf(1, 2) + "\x01" + group
	return map[string]string{
		"nothing":                "",
		"unknown type":           "\x63\x00",
		"cut short":              "\x00\x05abc",
		"bytes after the value":  "\x00\x01ab",
		"huge count":             "\x01\x81\x7f\xff\xff\xff\xff\xff\xff\xff\x01a",
		"reference before start": "\x00\xc3\x02\x03\x20\x00",
		"empty list":             "\x01\x00",
		"empty quicklist":        "\x12\x01\x02" + listpack(),
		"empty set":              "\x02\x00",
		"empty sorted set":       "\x05\x00",
		"empty hash":             "\x10" + listpack(),
		"empty Bloom filter":     "\xb1\xfa" + text("flotilla-bloom-chunk") + "\x00",
		"junk Bloom filter":      "\xb1\xfa" + text("flotilla-bloom-chunk") + "\x01x\xfa" + text("flotilla-bloom-chunk") + "\x00",
		"member twice":           "\x02\x02\x01a\x01a",
		"integer twice":          "\x0b" + text(little(2, 4)+little(2, 4)+"\x01\x00\x01\x00"),
		"integer twice, as text": "\x14" + listpack("\x01", "\x811"),
		"scored twice":           "\x11" + listpack("\x81a", "\x01", "\x81a", "\x02"),
		"field twice":            "\x04\x02\x01a\x01b\x01a\x01c",
		"field without value":    "\x10" + listpack("\x81a"),
		"NaN":                    "\x05\x01\x01a" + little(int64(math.Float64bits(math.NaN())), 8),
		"NaN as text":            "\x11" + listpack("\x81a", "\x83nan"),
		"entries out of order":   streamOf(2, 1) + "\x00",
		"entry twice":            streamOf(1, 1) + "\x00",
		"entry zero":             streamOf(0, 1) + "\x00",
		"entry past the last ID": streamOf(1, 3) + "\x00",
		"wrong stream length":    "\x0f" + nodeOf(1, 2) + "\x03\x02\x00\x00",
		"group twice":            streamOf(1, 2) + "\x02" + group + "\x00\x00" + group + "\x00\x00",
		"pending twice":          grouped + "\x02" + pending(1) + pending(1) + "\x01" + owner("c", 1),
		"pending for nobody":     grouped + "\x01" + pending(1) + "\x00",
		"owned but not pending":  grouped + "\x00\x01" + owner("c", 1),
		"owned by two":           grouped + "\x01" + pending(1) + "\x02" + owner("c", 1) + owner("d", 1),
		"consumer twice":         grouped + "\x02" + pending(1) + pending(2) + "\x02" + owner("c", 1) + owner("c", 2),
		"consumer name too long": grouped + "\x01" + pending(1) + "\x01" + owner(strings.Repeat("\x00", 4097), 1),
	}
}

// An oldEncoding is a value as no current Redis writes it, and a script that makes the same.
type oldEncoding struct{ body, script string }

func oldEncodings() map[string]oldEncoding {
	medium, long := strings.Repeat("m", 300), strings.Repeat("l", 17000)
	elements := ziplist("\x01a", "\x41\x2c"+medium, text(long), "\xf1", "\xfd", "\xfe\x80",
		"\xc0"+little(-300, 2), "\xf0"+little(-70000, 3), "\xd0"+little(1<<30, 4), "\xe0"+little(-1<<40, 8))
	pushed := " a " + medium + " " + long + " 0 12 -128 -300 -70000 1073741824 -1099511627776"
	const (
		timed = "HSET k a 1 b 2\nHPEXPIREAT k " + future + " FIELDS 1 a"
		read  = "XADD k 1-0 a b\nXADD k 2-0 a b\nXGROUP CREATE k g 0\nXREADGROUP GROUP g c STREAMS k >\nXACK k g 2-0"
	)
	oldPending := "\x01" + pending(1) + "\x01\x01c" + storeTime + "\x01" + rawID(1)
	return map[string]oldEncoding{
		"linked list":  {"\x01\x02\x01a\xc0\x07", "RPUSH k a 7"},
		"ziplist":      {"\x0a" + elements, "RPUSH k" + pushed},
		"quicklist":    {"\x0e\x02" + elements + ziplist("\x01z"), "RPUSH k" + pushed + " z"},
		"text scores":  {"\x03\x03\x01a\x031.5\x01b\xfe\x01c\xff", "ZADD k 1.5 a inf b -inf c"},
		"zset ziplist": {"\x0c" + ziplist("\x01a", "\x031.5", "\xf8", "\xf3"), "ZADD k 1.5 a 2 7"},
		"hash ziplist": {"\x0d" + ziplist("\x01a", "\xf2", "\xf3", "\x01b"), "HSET k a 1 2 b"},
		"zipmap":       {"\x09" + text("\x02\x01a\x01\x02b..\x01c\xfe"+little(300, 4)+"\x00"+medium+"\xff"), "HSET k a b c " + medium},
		"draft hash":   {"\x16\x02\x81" + string(binary.BigEndian.AppendUint64(nil, 7e12)) + "\x01a\x011\x00\x01b\x012", timed},
		"draft pack":   {"\x17" + listpack("\x81a", "\x01", "\xf4"+little(7e12, 8), "\x81b", "\x02", "\x00"), timed},
		"stream 1":     {"\x0f" + nodeOf(1, 2) + "\x02\x02\x00" + "\x01\x01g\x02\x00" + oldPending, read},
		"stream 2":     {"\x13" + streamOf(1, 2)[1:] + "\x01" + group + oldPending, read},
	}
}
