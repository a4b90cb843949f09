package commands_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/persistence/rdb"
)

const (
	spendHalf     = "SETRANGE x 536870000 x" // Twice leaves fewer than 2,000 steps.
	budgetRefusal = "-" + string(commands.ErrBudget) + "\r\n"
)

// storeWithEachType returns a store whose keys have n elements each.
func storeWithEachType(t *testing.T, n int) *fsmtest.Store {
	s := fsmtest.New(t)
	s.Do("XGROUP", "CREATE", "stream", "g", "0", "MKSTREAM")
	for i := range n {
		member := fmt.Sprint("m", i)
		s.Do("RPUSH", "list", member)
		s.Do("SADD", "set", member)
		s.Do("HSET", "hash", member, "v")
		s.Do("GEOADD", "zset", fmt.Sprint(float64(i)/float64(n)), "0", member)
		s.Do("XADD", "stream", "*", "f", "v")
	}
	s.Do("XREADGROUP", "GROUP", "g", "c", "STREAMS", "stream", ">")
	s.Do("RPUSH", "long", strings.Repeat("x", 100*n))
	return s
}

var linesThatGoThroughAKey = []string{
	"COPY hash d REPLACE",
	"LRANGE list 0 -1", "LPOS list absent", "LREM list 0 absent", "LINSERT list BEFORE absent x", "LMOVE long long LEFT RIGHT",
	"HGETALL hash", "HRANDFIELD hash 99999", "HRANDFIELD hash 100", "HSCAN hash 0 COUNT 99999",
	"SMEMBERS set", "SUNIONSTORE d set", "SINTERCARD 2 set set", "SDIFFSTORE d set absent",
	"ZRANGE zset 0 -1 WITHSCORES", "ZRANGESTORE d zset 0 -1", "ZUNIONSTORE d 2 zset set", "ZINTERCARD 2 zset set", "ZDIFF 2 zset set",
	"ZSCAN zset 0 COUNT 99999", "GEOSEARCH zset FROMLONLAT 0 0 BYRADIUS 500 km ASC COUNT 1",
	"XRANGE stream - +", "XREAD STREAMS stream 0", "XREADGROUP GROUP g c STREAMS stream 0", "XINFO STREAM stream FULL COUNT 0",
	"XPENDING stream g IDLE 99999 - + 1", "XAUTOCLAIM stream g c 99999 0 COUNT 99999",
}

func TestOneCommandMayOverdrawTheBudgetButNoSecond(t *testing.T) {
	s := storeWithEachType(t, 1000)
	for _, line := range linesThatGoThroughAKey {
		reply := stringRepeatInTransaction(t, s, 1, spendHalf, "DEL x", spendHalf, line, line, "DEL x")
		assert.Equal(t, 1, strings.Count(reply, "-ERR"), line)
		assert.True(t, strings.HasSuffix(reply, budgetRefusal+":1\r\n"), line)
	}
}

func TestRestorePaysForPendingEntriesThatNoConsumerOwns(t *testing.T) {
	groups := make([]rdb.GroupSource, 100)
	for i := range groups {
		groups[i] = rdb.GroupSource{
			Name:      fmt.Sprint(i),
			Pending:   rdb.Counted[rdb.Delivery]{Len: 1, All: slices.Values([]rdb.Delivery{{ID: rdb.StreamID{Ms: 1}}})},
			Consumers: rdb.Counted[rdb.ConsumerSource]{All: slices.Values([]rdb.ConsumerSource{})},
		}
	}
	var payload bytes.Buffer
	require.NoError(t, rdb.WritePayload(&payload, func(w *rdb.Writer) {
		w.Stream(&rdb.StreamSource{
			Entries: func(func(rdb.StreamID, [][]byte) bool) {},
			Groups:  rdb.Counted[rdb.GroupSource]{Len: len(groups), All: slices.Values(groups)},
		})
	}))
	s := fsmtest.New(t)
	request, err := s.Request(fsmtest.Args("RESTORE", "k", "0", payload.String()))
	require.NoError(t, err)
	outcome := s.Apply(func(e *fsm.Entry) { e.AddRequest(request) })
	assert.Equal(t, "-ERR Bad data format\r\n", string(outcome.Results[0].Reply))
	assert.Greater(t, outcome.Steps, len(groups)*value.MaxConsumerNameBytes)
}

func TestListOverfilledByLsetKeepsItsElementsInSmallChunks(t *testing.T) {
	s, long := fsmtest.New(t), strings.Repeat("x", 8000)
	for range 100 {
		s.Do("RPUSH", "k", "a")
	}
	for i := range 100 {
		s.Do("LSET", "k", fmt.Sprint(i), long)
	}
	s.Reload()
	assert.Equal(t, "*100\r\n"+strings.Repeat("$8000\r\n"+long+"\r\n", 100), s.Do("LRANGE", "k", "0", "-1"))
	assert.Greater(t, s.State.Keys().Bytes(), 100*(len(long)+4)+10*64, "each chunk adds 64 bytes")
}

// Expiring a key copies its page if a snapshot shares it. That must not show in its neighbours.
func TestRepeatedKeyCostsTheSameWhileASnapshotIsTaken(t *testing.T) {
	for _, snapshot := range []bool{false, true} {
		s := fsmtest.New(t)
		fillZSet(s, "{t}z", 100, 1)
		s.Do("SET", "{t}due", "v", "PX", "1")
		if s.Now += 2; snapshot {
			s.State.Keys().Clone()
		}
		reply := stringRepeatInTransaction(t, s, 1, spendHalf, "DEL x", spendHalf, "ZUNIONSTORE d 3 {t}z {t}due {t}z")
		assert.True(t, strings.HasSuffix(reply, budgetRefusal), "snapshot: %v", snapshot)
	}
}
