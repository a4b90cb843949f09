package main

import (
	"fmt"
	"strings"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
)

const (
	smallMembers = 10
	bigMembers   = 1_000_000
)

// A kind is a data type, with keys of a certain size.
type kind struct {
	name    string
	members int
	fill    load.Fill
	// The writes keep a key at about its size. They change it too, where the type allows,
	// because Redis neither logs nor syncs a write that changes nothing.
	writes []load.Op
	read   load.Op
	// smallKeys and bigKeys are how many keys of each size take about 150 MB in Redis.
	smallKeys, bigKeys int
	flotillaOnly       bool
}

func adding(head, item string) load.Fill {
	return load.Fill{Head: load.Parse(head), Item: load.Parse(item)}
}

func cycle(texts ...string) (ops []load.Op) {
	for _, text := range texts {
		ops = append(ops, load.Parse(text))
	}
	return ops
}

// kinds describes every type, for keys of so many members.
func kinds(members int) []kind {
	short, long := value(16), value(64)
	all := []kind{{
		name: "hash", smallKeys: 400_000, bigKeys: 3,
		fill:   adding("HSET <key>", "<member> "+short),
		writes: cycle("HSET <key> <member> " + short),
		read:   load.Parse("HGET <key> <member>"),
	}, {
		name: "list", smallKeys: 600_000, bigKeys: 8,
		fill:   adding("RPUSH <key>", short),
		writes: cycle("RPUSH <key> "+short, "LPOP <key>"),
		read:   load.Parse("LRANGE <key> 0 9"),
	}, {
		name: "set", smallKeys: 700_000, bigKeys: 4,
		fill:   adding("SADD <key>", "<member>"),
		writes: cycle("SADD <key> <fresh>", "SREM <key> <fresh>"),
		read:   load.Parse("SISMEMBER <key> <member>"),
	}, {
		name: "zset", smallKeys: 550_000, bigKeys: 2,
		fill:   adding("ZADD <key>", "<score> <member>"),
		writes: cycle("ZADD <key> <score> <member>"),
		read:   load.Parse("ZRANK <key> <member>"),
	}, {
		name: "stream", smallKeys: 40_000, bigKeys: 2,
		fill:   adding("XADD <key> * field "+long, ""),
		writes: cycle(fmt.Sprintf("XADD <key> MAXLEN %d * field %s", members, long)),
		read:   load.Parse("XREVRANGE <key> + - COUNT 10"),
	},
		bitmap(max(members, 1024)),
		{
			name: "hyperloglog", smallKeys: 1_200_000, bigKeys: 11_000,
			fill:   adding("PFADD <key>", "<fresh>"),
			writes: cycle("PFADD <key> <fresh>"),
			read:   load.Parse("PFCOUNT <key>"),
		}, {
			name: "geo", smallKeys: 450_000, bigKeys: 2,
			fill:   adding("GEOADD <key>", "<lon> <lat> <member>"),
			writes: cycle("GEOADD <key> <lon> <lat> <member>"),
			read:   load.Parse("GEOSEARCH <key> FROMMEMBER <member> BYRADIUS 150 m ASC"),
		}, {
			name: "bloom", smallKeys: 300_000, bigKeys: 3, flotillaOnly: true,
			fill: load.Fill{
				Once: load.Parse(fmt.Sprintf("BF.RESERVE <key> 0.01 %d", max(members, 100))),
				Head: load.Parse("BF.MADD <key>"), Item: load.Parse("<member>"),
			},
			writes: cycle("BF.ADD <key> <fresh>"),
			read:   load.Parse("BF.EXISTS <key> <member>"),
		}}
	for i := range all {
		all[i].members = max(all[i].members, members)
	}
	return all
}

// bitmap starts with every other bit set.
func bitmap(bits int) kind {
	return kind{
		name: "bitmap", members: bits, smallKeys: 750_000, bigKeys: 1200,
		fill:   load.Fill{Once: load.Parse("SET <key> " + strings.Repeat("\x55", (bits+7)/8) + " ; SETBIT <key> 0 1")},
		writes: cycle("SETBIT <key> <index> <bit>"),
		read:   load.Parse("GETBIT <key> <index>"),
	}
}

// denseSketch makes a HyperLogLog as large as a million members would, without adding them.
func denseSketch() load.Fill {
	const header = "HYLL\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80" // Dense, with no cached count.
	registers := strings.Repeat("\x86\x61\x18", 16384/4)                  // Each is 6, in six bits.
	return load.Fill{Once: load.Parse("SET <key>", header+registers, ";", "PFADD", "<key>", "member")}
}
