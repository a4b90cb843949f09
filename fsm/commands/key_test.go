package commands_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
)

func keyReply(t *testing.T, s *fsmtest.Store, args ...string) resp.Value {
	reply, err := resp.Decode([]byte(s.Do(args...)))
	require.NoError(t, err)
	return reply
}

func keyNames(list resp.Value) (names []string) {
	for _, item := range list.Items {
		names = append(names, string(item.Text))
	}
	return names
}

func TestTTLCountsDownAndRoundsToTheNearestSecond(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("SET", "k", "v", "EX", "2")
	start := s.Now
	for _, tc := range []struct{ elapsed, seconds, millis int64 }{
		{500, 2, 1500}, {501, 1, 1499}, {1501, 0, 499}, {2000, 0, 0}, {2001, -2, -2},
	} {
		s.Now = start + tc.elapsed
		assert.Equal(t, tc.seconds, keyReply(t, s, "TTL", "k").Int(), tc.elapsed)
		assert.Equal(t, tc.millis, keyReply(t, s, "PTTL", "k").Int(), tc.elapsed)
	}
}

func TestADeadlineInThePastLeavesNoKeyToCount(t *testing.T) {
	for _, line := range []string{"SET k v PXAT 1", "GETEX k EXAT 1", "PEXPIRE k 0", "EXPIREAT k -5"} {
		s := fsmtest.New(t)
		s.Do("SET", "k", "v")
		s.Do(strings.Fields(line)...)
		assert.Equal(t, ":0\r\n", s.Do("DBSIZE"), line)
	}
}

func TestKeyCommandsNameTheirEventsAsRedisDoes(t *testing.T) {
	s := fsmtest.New(t)
	for _, tc := range [][2]string{
		{"SET a 1 EX 10", "0 a set, 0 a expire"},
		{"DECR a", "0 a incrby"},
		{"SET a 2 KEEPTTL", "0 a set"},
		{"GETEX a PERSIST", "0 a persist"},
		{"PERSIST a", ""},
		{"RENAME a a", ""},
		{"RENAME a b", "0 a rename_from, 0 b rename_to"},
		{"COPY b c DB 2", "2 c copy_to"},
		{"MOVE b 1", "0 b move_from, 1 b move_to"},
	} {
		r, err := s.Request(fsmtest.Args(strings.Fields(tc[0])...))
		require.NoError(t, err)
		var events []string
		for _, change := range s.Apply(func(e *fsm.Entry) { e.AddRequest(r) }).Changes {
			events = append(events, strconv.Itoa(int(change.DB))+" "+string(change.Key)+" "+change.Event)
		}
		assert.Equal(t, tc[1], strings.Join(events, ", "), tc[0])
	}
}

func TestACopyAndARenamedKeyShareNothingWithASnapshot(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("SET", "a", strings.Repeat("x", 50_000))
	snapshot, digest := s.State.Clone(), s.State.Digest()
	s.Do("COPY", "a", "copy")
	s.Do("RENAME", "a", "renamed")
	s.Do("SETRANGE", "copy", "0", "c")
	s.Do("SETRANGE", "renamed", "1", "r")
	assert.Equal(t, "$2\r\ncx\r\n", s.Do("GETRANGE", "copy", "0", "1"))
	assert.Equal(t, "$2\r\nxr\r\n", s.Do("GETRANGE", "renamed", "0", "1"))
	assert.Equal(t, digest, snapshot.Digest())
	s.Reload()
}

func TestMemoryUsageAddsUpToTheShardsCount(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("SET", "small", "v", "EX", "10")
	s.Do("SET", "large", strings.Repeat("x", 100_000))
	small, large := keyReply(t, s, "MEMORY", "USAGE", "small").Int(), keyReply(t, s, "MEMORY", "USAGE", "large").Int()
	assert.InEpsilon(t, 100_000, large, 0.01)
	assert.EqualValues(t, s.State.Keys().Bytes(), small+large)
}

func TestScanLeadsFromShardToShard(t *testing.T) {
	// The first shard has two runs of slots, with the second's between them.
	shards := []*fsmtest.Store{fsmtest.New(t), fsmtest.New(t)}
	shards[0].State = fsm.New(0, 42, slots.Ranges{{0, 5002}, {9001, slots.Count - 1}})
	shards[1].State = fsm.New(1, 42, slots.Ranges{{5003, 9000}})
	ownerOf := func(slot uint16) *fsmtest.Store {
		if 5003 <= slot && slot <= 9000 {
			return shards[1]
		}
		return shards[0]
	}
	var want []string
	for i := range 300 {
		key := "k" + strconv.Itoa(i)
		want = append(want, key)
		ownerOf(slots.Of([]byte(key))).Do("SET", key, "v")
	}
	scan := func(count string) (stops []uint16) {
		var got []string
		for cursor := uint64(0); stops == nil || cursor != 0; {
			reply := keyReply(t, ownerOf(uint16(cursor>>32)), "SCAN", strconv.FormatUint(cursor, 10), "COUNT", count)
			cursor, _ = strconv.ParseUint(string(reply.Items[0].Text), 10, 53)
			got, stops = append(got, keyNames(reply.Items[1])...), append(stops, uint16(cursor>>32))
		}
		assert.ElementsMatch(t, want, got)
		return stops
	}
	assert.Equal(t, []uint16{5003, 9001, 0}, scan("1000"))
	assert.Greater(t, len(scan("7")), 300/7)
	assert.Equal(t, "*2\r\n$1\r\n0\r\n*0\r\n", shards[0].Do("SCAN", strconv.Itoa(slots.Count<<32)))
}

func TestClusterListsAndCountsTheKeysOfOneSlot(t *testing.T) {
	s, slot := fsmtest.New(t), strconv.Itoa(int(slots.Of([]byte("t"))))
	s.Do("MSET", "{t}a", "v", "{t}b", "v", "{t}c", "v", "elsewhere", "v")
	assert.Equal(t, ":3\r\n", s.Do("CLUSTER", "COUNTKEYSINSLOT", slot))
	for i := range 50 {
		s.Do("SET", "{t}"+strconv.Itoa(i), "v", "PX", "10")
	}
	s.Now += 20
	assert.ElementsMatch(t, []string{"{t}a", "{t}b", "{t}c"}, keyNames(keyReply(t, s, "CLUSTER", "GETKEYSINSLOT", slot, "10")))
	assert.Len(t, keyReply(t, s, "CLUSTER", "GETKEYSINSLOT", slot, "2").Items, 2)
	assert.Equal(t, "*0\r\n", s.Do("CLUSTER", "GETKEYSINSLOT", slot, "0"))
	assert.Equal(t, "*0\r\n", s.Do("CLUSTER", "GETKEYSINSLOT", "16383", "5"))
	assert.Equal(t, "-ERR Invalid slot\r\n", s.Do("CLUSTER", "COUNTKEYSINSLOT", "16384"))
	assert.Equal(t, "-ERR Invalid slot or number of keys\r\n", s.Do("CLUSTER", "GETKEYSINSLOT", slot, "-1"))
}

func TestTheLatestDeadlineIsRoundedWithoutOverflow(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("SET", "k", "v", "PXAT", "9223372036854775807")
	assert.Equal(t, ":9223372036854776\r\n", s.Do("EXPIRETIME", "k"))
}
