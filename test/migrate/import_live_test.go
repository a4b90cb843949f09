//go:build redis

package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/child"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
)

// A migration is a running import with --follow.
type migration struct {
	destination
	process *child.Process
	log     string
}

// follow returns once the snapshots have been loaded. A --from in args overrides source.
func (d destination) follow(source *session, args ...string) migration {
	m := migration{destination: d, log: filepath.Join(d.t.TempDir(), "log")}
	var err error
	m.process, err = harness.Spawn(m.log, d.importArgs(append([]string{"--follow", "--from", "redis://" + source.addr}, args...)...)...)
	require.NoError(d.t, err)
	d.t.Cleanup(m.process.Kill)
	m.awaitOutput("following")
	return m
}

func (m migration) awaitOutput(text string) {
	m.t.Helper()
	require.NoError(m.t, harness.Await(func() error {
		if output := textOfFile(m.t, m.log); !strings.Contains(output, text) {
			return fmt.Errorf("no %q in:\n%s", text, output)
		}
		return nil
	}))
}

// finish stops the import, and checks that the cluster holds what the masters do.
func (m migration) finish(masters ...*session) {
	m.t.Helper()
	err := m.process.Stop(2 * harness.Patience)
	require.NoError(m.t, err, textOfFile(m.t, m.log))
	require.Contains(m.t, textOfFile(m.t, m.log), "Caught up")
	want := map[string]string{}
	for _, master := range masters {
		maps.Copy(want, master.contents())
	}
	requireSameContents(m.t, want, m.contents())
}

func TestARunningRedisIsCopiedFromDiskOrFromMemory(t *testing.T) {
	d := startDestination(t, 1)
	source := startRedisSession(t, oracle.Redis74)
	source.fillEveryType(true)
	source.do("ACL", "SETUSER", "mover", "on", ">secret", "+psync", "+replconf", "+info")
	d.refuses("WRONGPASS", "--from", "redis://mover:guess@"+source.addr)
	for _, diskless := range []string{"yes", "no"} {
		source.do("CONFIG", "SET", "repl-diskless-sync", diskless)
		d.do("FLUSHALL")
		d.imports("--from", "redis://mover:secret@"+source.addr)
		requireSameContents(t, source.contents(), d.contents())
	}
}

func TestFollowingTakesCommandsThatCannotBeReplayed(t *testing.T) {
	source := startRedisSession(t, oracle.Redis88)
	source.fillEveryType(true)
	source.run("ACL SETUSER mover on >secret ~* +psync +replconf +info +select +multi +exec +time +dump +pttl +pexpiretime +command|getkeys")
	m := startDestination(t, 1).follow(source, "--from", "redis://mover:secret@"+source.addr)
	source.run("SELECT 15\nFLUSHDB\nSELECT 0" + acrossSlots + `
		RENAME list:large list:moved
		HSETEX timed EX 100000 FIELDS 1 c 3
		MSETEX 2 e1 1 e2 2 EX 100000
		XADD events ACKED MAXLEN 5 * c d
		SET {bits}a 12
		SET {bits}b 34
		BITOP DIFF {bits}c {bits}a {bits}b
		COPY {bits}c {bits}d
		FUNCTION DELETE greetings` + repeated("\nRPUSH jobs #\nRPOPLPUSH jobs done\nRPUSH done again", 200))
	source.do("RESTORE", "restored", "100000000", string(source.do("DUMP", "timed").Text))
	m.finish(source)
	require.Empty(t, m.do("FUNCTION", "LIST").Items)
}

func TestAKeyWaitsForCommandsThatComeAfterItsDeadline(t *testing.T) {
	source := startRedisSession(t, oracle.Redis74)
	m := startDestination(t, 1).follow(source)
	const life = 200 * time.Millisecond
	require.NoError(t, m.process.Pause())
	source.run(strings.ReplaceAll(`MULTI
		SET kept 1 PX #
		INCR kept
		PERSIST kept
		HSET fields a 1 b 2
		HPEXPIRE fields # FIELDS 2 a b
		HPERSIST fields FIELDS 1 a
		SET gone 1 PX #
		EXEC`, "#", fmt.Sprint(life.Milliseconds())))
	time.Sleep(2 * life)
	require.NoError(t, m.process.Resume())
	m.finish(source)
}

func TestFollowingOutlastsALostBacklogAndAFailoverOfTheSource(t *testing.T) {
	first := startRedisSession(t, oracle.Redis74, "--repl-backlog-size", "16kb")
	first.run("MSET deleted 1 counter 1")
	m := startDestination(t, 1).follow(first)

	require.NoError(t, m.process.Pause())
	first.run("CLIENT KILL TYPE replica\nDEL deleted" + repeated("\nAPPEND padding "+strings.Repeat("x", 20_000), 20))
	require.NoError(t, m.process.Resume())
	m.awaitOutput("a new copy is needed")

	second := startRedisSession(t, oracle.Redis74, "--replicaof", "127.0.0.1", portOf(first.addr))
	second.awaitInfo("replication", "master_link_status:up")
	first.run("INCR counter\nFAILOVER TO 127.0.0.1 " + portOf(second.addr))
	second.awaitInfo("replication", "role:master")
	second.run("INCR counter")
	m.finish(second)
}

func TestAKilledMigrationStartsAgainAndSaysWhenTheSourceIsStillInUse(t *testing.T) {
	source, d := startRedisSession(t, oracle.Redis74), startDestination(t, 1)
	source.run("SET deleted 1\nSET lease 1 EX 100000")
	d.follow(source).process.Kill()
	source.do("DEL", "deleted")
	_, stderr, err := harness.Run(d.importArgs("--follow", "--from", "redis://"+source.addr)...)
	require.Error(t, err)
	require.Contains(t, stderr, "Pass --replace")

	m := d.follow(source, "--replace")
	client := redis.NewClient(&redis.Options{Addr: source.addr})
	defer client.Close()
	w := startWriter(t, client)
	w.await()
	require.Error(t, m.process.Stop(2*harness.Patience))
	w.stop()
	m.awaitOutput("still taking writes")
	require.Zero(t, d.do("EXISTS", "deleted").Int())
	require.Equal(t, source.do("PEXPIRETIME", "lease").Int(), d.do("PEXPIRETIME", "lease").Int())
}

func TestFollowingSparesKeysThatAreWrittenWhileTheSnapshotArrives(t *testing.T) {
	source, d := startRedisSession(t, oracle.Redis74), startDestination(t, 1)
	source.run("SET theirs 1\nCONFIG SET repl-diskless-sync yes repl-diskless-sync-delay 1000")
	log := filepath.Join(t.TempDir(), "log")
	process, err := harness.Spawn(log, d.importArgs("--follow", "--from", "redis://"+source.addr)...)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	source.awaitInfo("replication", "connected_slaves:1")
	d.do("SET", "mine", "1")
	source.do("CONFIG", "SET", "repl-diskless-sync-delay", "0")
	migration{d, process, log}.awaitOutput("must be empty")
	require.Equal(t, []string{"mine"}, textsOf(d.do("KEYS", "*")))
}

func TestFollowingRefusesAClusterThatEvicts(t *testing.T) {
	source, d := startRedisSession(t, oracle.Redis74), startDestination(t, 1, "--maxmemory-policy", "allkeys-lru")
	d.refuses("its maxmemory-policy is allkeys-lru", "--follow", "--from", "redis://"+source.addr)

	d.do("CONFIG", "SET", "maxmemory-policy", "noeviction")
	m := d.follow(source)
	d.do("CONFIG", "SET", "maxmemory-policy", "volatile-ttl")
	m.awaitOutput("its maxmemory-policy is volatile-ttl")
	m.awaitOutput("Do not cut over")
}

func TestFollowingNoticesEvictionsUnderAPolicyThatCameAndWent(t *testing.T) {
	source, d := startRedisSession(t, oracle.Redis74), startDestination(t, 1, "--maxmemory", "32mb")
	m := d.follow(source)
	require.NoError(t, m.process.Pause())
	d.do("CONFIG", "SET", "maxmemory-policy", "allkeys-random")
	for i := range 64 {
		d.do("SETRANGE", strconv.Itoa(i), "1000000", "x")
	}
	require.NotContains(t, d.info("stats"), "evicted_keys:0")
	d.do("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1gb")
	require.NoError(t, m.process.Resume())
	m.awaitOutput("needs a cluster that evicts nothing")
}

// A steadyWriter keeps making changes that are not safe to repeat.
type steadyWriter struct {
	t      *testing.T
	rounds atomic.Int64
	stop   func()
}

func startWriter(t *testing.T, client redis.Cmdable) *steadyWriter {
	var stopped atomic.Bool
	var running sync.WaitGroup
	w := &steadyWriter{t: t, stop: func() { stopped.Store(true); running.Wait() }}
	t.Cleanup(w.stop)
	running.Go(func() {
		ctx := context.Background()
		for ; !stopped.Load(); time.Sleep(5 * time.Millisecond) {
			pipe := client.Pipeline()
			for i := range 10 {
				n := strconv.Itoa(i)
				pipe.Incr(ctx, "counter"+n)
				pipe.RPush(ctx, "list"+n, w.rounds.Load())
				pipe.HIncrBy(ctx, "hash"+n, "field", 3)
				pipe.Expire(ctx, "hash"+n, time.Hour)
			}
			if _, err := pipe.Exec(ctx); err == nil {
				w.rounds.Add(1)
			}
		}
	})
	return w
}

// await returns once some more changes have been made.
func (w *steadyWriter) await() {
	goal := w.rounds.Load() + 30
	require.NoError(w.t, harness.Await(func() error {
		if w.rounds.Load() < goal {
			return errors.New("the source takes no writes")
		}
		return nil
	}))
}

// startRedisMasters forms a Redis Cluster of three masters, and of a replica of the first, which comes last.
func startRedisMasters(t *testing.T) (nodes []*session) {
	for i := range 4 {
		node := startRedisSession(t, oracle.Redis74, "--cluster-enabled", "yes", "--repl-backlog-size", "64mb")
		node.do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		if i < 3 {
			span := slots.Split(3)[i]
			node.do("CLUSTER", "ADDSLOTSRANGE", fmt.Sprint(span[0]), fmt.Sprint(span[1]))
		}
		for _, earlier := range nodes {
			node.do("CLUSTER", "MEET", "127.0.0.1", portOf(earlier.addr))
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		require.NoError(t, harness.Await(func() error {
			state, known := string(node.do("CLUSTER", "INFO").Text), string(node.do("CLUSTER", "NODES").Text)
			if !strings.Contains(state, "cluster_state:ok") || strings.Count(known, "master") != 4 {
				return errors.New(state + known)
			}
			return nil
		}))
	}
	nodes[3].do("CLUSTER", "REPLICATE", string(nodes[0].do("CLUSTER", "MYID").Text))
	nodes[3].awaitInfo("replication", "master_link_status:up")
	return nodes
}

func moveRedisSlot(key string, from, to *session) {
	slot := fmt.Sprint(slots.Of([]byte(key)))
	fromID, toID := string(from.do("CLUSTER", "MYID").Text), string(to.do("CLUSTER", "MYID").Text)
	to.do("CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
	from.do("CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
	for _, key := range textsOf(from.do("CLUSTER", "GETKEYSINSLOT", slot, "1000")) {
		from.do("MIGRATE", "127.0.0.1", portOf(to.addr), key, "0", "30000")
	}
	to.do("CLUSTER", "SETSLOT", slot, "NODE", toID)
	from.do("CLUSTER", "SETSLOT", slot, "NODE", toID)
}

func TestAMigrationFromRedisClusterEndsEqualDespiteFailures(t *testing.T) {
	nodes, d := startRedisMasters(t), startDestination(t, 3)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].addr}})
	defer client.Close()
	w := startWriter(t, client)
	w.await()
	m := d.follow(nodes[0])

	victim := d.cluster.Nodes[1]
	victim.Kill()
	w.await()
	for _, master := range nodes[:3] {
		master.run("CLIENT KILL TYPE replica")
	}
	m.awaitOutput("Resumed")
	require.NoError(t, victim.Start())
	require.NoError(t, d.cluster.WaitHealthy())
	_, stderr, err := harness.Run("cluster", "rebalance", "--shards", "4", "--addr", d.cluster.Nodes[0].Addr)
	require.NoError(t, err, stderr)

	nodes[3].awaitInfo("replication", "master_link_status:up")
	nodes[3].run("CLUSTER FAILOVER TAKEOVER")
	nodes[0].awaitInfo("replication", "role:slave")
	w.await()
	w.stop()
	m.finish(nodes[1:]...)
}

func TestFollowingTakesAFlushOfOneMasterAndASlotMove(t *testing.T) {
	nodes := startRedisMasters(t)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].addr}})
	defer client.Close()
	for i := range 100 {
		require.NoError(t, client.Set(t.Context(), fmt.Sprint("old", i), i, 0).Err())
	}
	m := startDestination(t, 1).follow(nodes[0])
	w := startWriter(t, client)
	nodes[0].run("FLUSHALL")
	w.await()
	key := ""
	for _, name := range textsOf(nodes[1].do("KEYS", "counter*")) {
		key = max(key, name)
	}
	require.NotEmpty(t, key)
	moveRedisSlot(key, nodes[1], nodes[2])
	m.awaitOutput("slots have moved")
	w.await()
	w.stop()
	m.finish(nodes[:3]...)
}
