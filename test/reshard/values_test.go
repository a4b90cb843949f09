package reshard

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// In these, K stands for a prefix with a hash tag.
var (
	writesOfEveryType = []string{
		"SET Kstring text EX 1000", "INCRBY Knumber 7", "SETBIT Kbits 1000 1", "PFADD Kcount a b c",
		"RPUSH Klist a b c", "EXPIRE Klist 2000", "SADD Kset a b c", "ZADD Kzset 1.5 a 2 b", "GEOADD Kgeo 13.4 52.5 a",
		"HSET Khash a 1 b 2", "HEXPIRE Khash 3000 FIELDS 1 a",
		"XADD Kstream * a 1", "XADD Kstream * b 2", "XGROUP CREATE Kstream g 0", "XREADGROUP GROUP g c COUNT 1 STREAMS Kstream >",
		"SADD Krandom a b c d e f g h", "SPOP Krandom 4", "SET Kgone 1", "DEL Kgone",
	}
	readsOfEveryType = []string{
		"GET Kstring", "PEXPIRETIME Kstring", "GET Knumber", "GET Kbits", "PFCOUNT Kcount",
		"LRANGE Klist 0 -1", "PEXPIRETIME Klist", "SMEMBERS Kset", "ZRANGE Kzset 0 -1 WITHSCORES", "GEOPOS Kgeo a",
		"HGETALL Khash", "HPEXPIRETIME Khash FIELDS 2 a b", "XINFO STREAM Kstream FULL", "SMEMBERS Krandom", "EXISTS Kgone",
	}
)

// inDatabases runs commands in several databases on the node that serves prefix, and returns
// each with its reply.
func inDatabases(f *fleet, prefix string, lines []string) (replies []string) {
	conn := f.dial(f.leaderOf(prefix))
	for _, db := range []string{"0", "1", "15"} {
		for _, line := range append([]string{"SELECT " + db}, lines...) {
			line = strings.ReplaceAll(line, " K", " "+prefix+db)
			reply := harness.Must(conn.Do(strings.Fields(line)...))(f.t)
			require.NoError(f.t, harness.ResultOf(reply).Err, line)
			replies = append(replies, fmt.Sprintf("%s: %q", line, reply.Raw))
		}
	}
	return replies
}

// startPair returns a cluster, a hash tag in its first shard, and a shard with another leader.
func startPair(t *testing.T, args ...string) (f *fleet, tag string, target api.Shard) {
	f = start(t, harness.Config{Failpoints: true, Args: args})
	shards := f.status().Shards
	return f, harness.TagIn(shards[0]), shards[1]
}

func TestValuesOfEveryTypeMoveWithTheirDeadlines(t *testing.T) {
	t.Parallel()
	f, tag, target := startPair(t)
	copied, replayed := tag+"copied", tag+"replayed"
	inDatabases(f, copied, writesOfEveryType)
	failpoint := harness.Must(f.Arm("replay"))(t)
	job := f.startMove(slotOf(tag), target.ID)
	harness.Must(failpoint.Reached())(t)
	inDatabases(f, replayed, writesOfEveryType)
	read := func() []string {
		return append(inDatabases(f, copied, readsOfEveryType), inDatabases(f, replayed, readsOfEveryType)...)
	}
	before, keys := read(), f.check()
	f.do("SET", tag+"brief", "1", "PX", "300")

	require.NoError(t, failpoint.Disarm())
	f.awaitJob(job, api.JobDone)
	require.NoError(t, f.WaitSettled())
	require.Equal(t, target.Leader, f.leaderOf(tag).Addr)
	assert.Equal(t, before, read())
	f.awaitStatus(func(status api.Status) error { // Nobody reads the brief key, so the target must expire it.
		return harness.Unless(shardOf(status, tag).Keys == keys, "the target has %d keys, not %d", shardOf(status, tag).Keys, keys)
	})
	assert.Equal(t, keys, f.check())
}

func TestBigKeyMovesWhileItIsWritten(t *testing.T) {
	t.Parallel()
	f, tag, target := startPair(t)
	key, members := tag+"big", sized(200_000, 1_000_000)
	for first := 0; first < members; first += 10_000 {
		args := []string{"ZADD", key}
		for i := first; i < first+10_000; i++ {
			args = append(args, strconv.Itoa(i), "m"+strconv.Itoa(i))
		}
		f.do(args...)
	}
	writer, rounds := f.Client(), 0
	defer writer.Close()
	stop := f.repeat(func(round int) {
		_, err := writer.Do("ZINCRBY", key, "0.5", "m"+strconv.Itoa(round))
		assert.NoError(t, err)
		rounds++
	})
	ledger, started := f.startLedger(tag+"ledger"), time.Now()
	f.awaitJob(f.startMove(slotOf(tag), target.ID), api.JobDone)
	t.Logf("%d members moved in %v", members, since(started))
	f.awaitMore(ledger.acked.Load, 10)
	stop()
	ledger.verifyUndisturbed(f)

	assert.EqualValues(t, members, f.do("ZCARD", key).Int())
	got := texts(f.do("ZRANGE", key, "0", strconv.Itoa(rounds), "WITHSCORES"))
	for i := range rounds {
		require.Equal(t, []string{"m" + strconv.Itoa(i), strconv.Itoa(i) + ".5"}, got[2*i:2*i+2])
	}
	assert.Equal(t, 2, f.check())
}

func TestTransactionsAndMultiKeyCommandsStayAtomicThroughMoves(t *testing.T) {
	t.Parallel()
	f, tag, target := startPair(t)
	ends, a, b := []uint32{target.ID, shardOf(f.status(), tag).ID}, tag+"a", tag+"b"
	f.do("MSET", a, "0", b, "0")
	writer, transfers := f.Client(), 0
	defer writer.Close()
	stop := f.repeat(func(int) {
		results := writer.Try(tag, []string{"MULTI"}, []string{"INCR", a}, []string{"DECR", b}, []string{"EXEC"})
		if exec := results[3]; exec.Err == nil {
			transfers++
		} else {
			assert.Contains(t, []string{"MOVED", "EXECABORT"}, exec.Code())
		}
		both, err := writer.Do("MGET", a, b)
		if assert.NoError(t, err) {
			assert.Equal(t, []string{strconv.Itoa(transfers), strconv.Itoa(-transfers)}, texts(both))
		}
	})
	for i := range sized(6, 40) {
		f.awaitJob(f.startMove(slotOf(tag), ends[i%2]), api.JobDone)
	}
	stop()
	assert.Positive(t, transfers)

	// A WATCH must not miss a write that was made while the slot was away.
	require.NoError(t, f.WaitSettled())
	watcher := f.dial(f.leaderOf(tag))
	require.Equal(t, "OK", string(harness.Must(watcher.Do("WATCH", tag+"absent"))(t).Text))
	f.awaitJob(f.startMove(slotOf(tag), ends[0]), api.JobDone)
	f.do("SET", tag+"absent", "1")
	f.do("DEL", tag+"absent")
	f.awaitJob(f.startMove(slotOf(tag), ends[1]), api.JobDone)
	replies := harness.Must(watcher.Pipeline([]string{"MULTI"}, []string{"INCR", a}, []string{"EXEC"}))(t)
	assert.True(t, replies[2].Null, "EXEC gave %q", replies[2].Raw)
}

func TestBlockedClientsAndShardedSubscribersAreRedirected(t *testing.T) {
	t.Parallel()
	f, tag, target := startPair(t)
	source := f.leaderOf(tag)
	popper, reader, subscriber := f.dial(source), f.dial(source), f.dial(source)
	require.NoError(t, popper.Send("BLPOP", tag+"list", "0"))
	require.NoError(t, reader.Send("XREAD", "BLOCK", "0", "STREAMS", tag+"stream", "$"))
	require.Equal(t, "ssubscribe", texts(harness.Must(subscriber.Do("SSUBSCRIBE", tag))(t))[0])
	f.await(func() error {
		blocked := harness.Must(source.InfoInt("clients", "blocked_clients"))(t)
		return harness.Unless(blocked == 2, "%d clients are blocked", blocked)
	})

	f.awaitJob(f.startMove(slotOf(tag), target.ID), api.JobDone)
	moved := fmt.Sprintf("MOVED %s %s", slotOf(tag), target.Leader)
	assert.Equal(t, moved, string(harness.Must(popper.Receive())(t).Text))
	assert.Equal(t, moved, string(harness.Must(reader.Receive())(t).Text))
	assert.Equal(t, []string{"sunsubscribe", tag, "0"}, texts(harness.Must(subscriber.Receive())(t)))
	assert.Equal(t, moved, string(harness.Must(subscriber.Do("SSUBSCRIBE", tag))(t).Text))

	subscriber = f.dial(f.node(target.Leader))
	harness.Must(subscriber.Do("SSUBSCRIBE", tag))(t)
	assert.EqualValues(t, 1, f.do("SPUBLISH", tag, "hello").Int())
	assert.Equal(t, []string{"smessage", tag, "hello"}, texts(harness.Must(subscriber.Receive())(t)))
}
