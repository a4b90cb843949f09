package dump_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	ok     = "+OK\r\n"
	future = "7000000000000"
)

// A server runs a command, on a store or on Redis.
type server func(args ...string) resp.Value

func serve(t testing.TB, s *fsmtest.Store) server {
	return func(args ...string) resp.Value {
		reply, err := resp.Decode([]byte(s.Do(args...)))
		require.NoError(t, err)
		return reply
	}
}

// series repeats a pattern n times, with each # replaced by 1, 2, 3...
func series(pattern string, n int) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(" " + strings.ReplaceAll(pattern, "#", fmt.Sprint(i+1)))
	}
	return all.String()
}

func (do server) run(t testing.TB, script string) {
	for line := range strings.Lines(script) {
		if args := strings.Fields(line); len(args) > 0 {
			reply := do(args...)
			require.NotEqual(t, byte('-'), reply.Type, "%.60s: %s", line, reply.Text)
		}
	}
}

// fill makes keys of every type and encoding.
func (do server) fill(t testing.TB) {
	const numbers = " 0 127 128 -1 4095 -4096 4096 32767 -32769 8388608 -2147483649 9223372036854775807 -9223372036854775808"
	long := func(n int) string { return strings.Repeat("x", n) }
	do("SET", "", "")
	do.run(t, `
		MSET int8 -7 int16 300 int32 -70000 int64 5000000000 padded 007 raw `+long(45)+`
		SET expiring v PXAT `+future+`
		SET text `+strings.ReplaceAll(series("word#", 30_000), " ", ",")+`
		SETRANGE sparse 300000 end
		PFADD hll a b c
		RPUSH list a `+long(63)+` `+long(64)+` `+long(126)+numbers+`
		RPUSH list:large `+long(4096)+` `+long(16378)+` `+long(100_000)+series("element# #", 3000)+`
		SADD intset`+numbers+`
		SADD intset:narrow 1 2
		SADD set a`+numbers+`
		SADD set:packed a 2 1
		SREM set:packed a
		SADD set:large`+series("member# #", 2000)+`
		ZADD zset 1.5 a -inf b inf c 3 7 1e300 d 0.1 e
		ZADD zset:large -inf low`+series("#.25 member#", 2000)+`
		HSET hash a 1 2 b
		HSET hash:large long `+long(500)+series("field# #", 2000)+`
		PEXPIREAT hash:large `+future+`
		HSET timed a 1 b 2 c 3
		HPEXPIREAT timed `+future+` FIELDS 1 b
		HPEXPIREAT timed 7000000000999 FIELDS 1 c
		HSET timed:large`+series("field# #", 2000)+`
		HPEXPIREAT timed:large `+future+` FIELDS 700`+series("field#", 700)+`
		HPEXPIREAT timed:large 6000000000000 FIELDS 1 field9
		XGROUP CREATE stream:empty g $ MKSTREAM
		XADD stream 1-5 a b`+numbers+` 1
		XADD stream 2-1 a `+long(16378)+`
		XADD stream 2-2 a `+long(2097146)+`
		XADD stream 18446744073709551615-0 a c`+
		series("\nXADD stream:large #-# n # name value\nXADD stream:large #-9999 other#  #", 400)+`
		XGROUP CREATE stream:large g 0
		XGROUP CREATE stream:large idle 7-7
		XGROUP CREATECONSUMER stream:large g never
		XREADGROUP GROUP g first COUNT 300 STREAMS stream:large >
		XREADGROUP GROUP g second COUNT 50 STREAMS stream:large >
		XCLAIM stream:large g second 0 20-20 RETRYCOUNT 9
		XACK stream:large g 30-30
		XDEL stream:large 40-40 400-9999
		XTRIM stream:large MINID 3`)
}

// contents describes every key of the database, in the same way on every kind of server.
func (do server) contents() map[string][]string {
	all := map[string][]string{}
	for _, item := range do("KEYS", "*").Items {
		key := string(item.Text)
		kind := string(do("TYPE", key).Text)
		all[key] = append(do.content(key, kind), kind, string(do("PEXPIRETIME", key).Text))
	}
	return all
}

func (do server) content(key, kind string) []string {
	switch kind {
	case "string":
		return leaves(do("GET", key))
	case "list":
		return leaves(do("LRANGE", key, "0", "-1"))
	case "set":
		return slices.Sorted(slices.Values(leaves(do("SMEMBERS", key))))
	case "zset":
		return leaves(do("ZRANGE", key, "0", "-1", "WITHSCORES"))
	case "hash":
		names := slices.Sorted(slices.Values(leaves(do("HKEYS", key))))
		return slices.Concat(names, leaves(do(append([]string{"HMGET", key}, names...)...)),
			leaves(do(append([]string{"HPEXPIRETIME", key, "FIELDS", fmt.Sprint(len(names))}, names...)...)))
	case "stream":
		return leaves(do("XINFO", "STREAM", key, "FULL", "COUNT", "0"))
	}
	return append(leaves(do("BF.INFO", key)), leaves(do(strings.Fields("BF.MEXISTS "+key+series("item#", 600))...))...)
}

// unshared are the fields of XINFO that depend on the server.
var unshared = strings.Fields(`radix-tree-keys radix-tree-nodes idmp-duration idmp-maxsize pids-tracked iids-tracked
	iids-added iids-duplicates nacked-count`)

func leaves(v resp.Value) (texts []string) {
	if v.Type != '*' {
		return []string{string(v.Text)}
	}
	for i := 0; i < len(v.Items); i++ {
		if slices.Contains(unshared, string(v.Items[i].Text)) {
			i++
		} else {
			texts = append(texts, leaves(v.Items[i])...)
		}
	}
	return texts
}

func requireSame(t testing.TB, want, got map[string][]string) {
	t.Helper()
	require.NotEmpty(t, want)
	require.Equal(t, len(want), len(got))
	for key := range want {
		require.Equal(t, len(want[key]), len(got[key]), key)
		for i := range want[key] {
			require.True(t, want[key][i] == got[key][i], "%s, item %d: want %.80q, got %.80q", key, i, want[key][i], got[key][i])
		}
	}
}

// backUp writes the store's keys as a file of two sections.
func backUp(t testing.TB, s *fsmtest.Store) []byte {
	var out bytes.Buffer
	file := rdb.NewFile(&out)
	for _, half := range []slots.Range{{8000, slots.Count - 1}, {0, 7999}} {
		_, err := dump.WriteKeys(file, s.State.Keys(), slots.Ranges{half}, s.Now)
		require.NoError(t, err)
	}
	require.NoError(t, file.Close())
	return out.Bytes()
}

// commandsOf passes on the commands that load a file. Values over size go in pieces of that size.
func commandsOf(t testing.TB, file []byte, id string, size int, send func(db int, args []string)) {
	r, loader := rdb.NewReader(bufio.NewReader(bytes.NewReader(file))), dump.Loader{ID: id, PieceBytes: size}
	r.SmallBytes = size
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		if require.NoError(t, err); record.Kind != rdb.KeyRecord {
			continue
		}
		require.NoError(t, loader.Commands(r, record, func(args [][]byte) error {
			var texts []string
			for _, arg := range args {
				require.LessOrEqual(t, len(arg), 2*size+20)
				texts = append(texts, string(arg))
			}
			send(record.DB, texts)
			return nil
		}))
	}
}

func load(t testing.TB, file []byte, size int) *fsmtest.Store {
	s := fsmtest.New(t)
	commandsOf(t, file, "run", size, func(db int, args []string) {
		s.DB = uint8(db)
		require.Equal(t, ok, s.Do(args...), "%.40q", args)
	})
	s.DB = 0
	return s
}

// sealed adds a payload's footer to a type and a value.
func sealed(body string) string {
	payload := []byte(body + "\x0c\x00")
	return string(binary.LittleEndian.AppendUint64(payload, rdb.Checksum(0, payload)))
}
