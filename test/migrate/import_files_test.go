//go:build redis

package migrate

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/persistence/rdb"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
)

func TestDumpsOfEveryReleaseGoInAndComeBackOut(t *testing.T) {
	for _, version := range []oracle.Version{oracle.Debian, oracle.Redis74, oracle.Redis88, oracle.Valkey} {
		t.Run(string(version), func(t *testing.T) {
			redis, d := startRedisSession(t, version), startDestination(t, 1)
			redis.fillEveryType(version != oracle.Debian)
			want, dump := redis.contents(), redis.save()
			d.imports(dump)
			requireSameContents(t, want, d.contents())
			require.Equal(t, "hi", string(d.do("FCALL", "hello", "0").Text))
			require.Contains(t, d.imports(dump), "Imported 0 keys")

			back := redisWith(t, d.backUp())
			require.Equal(t, "hi", string(back.do("FCALL", "hello", "0").Text))
			requireSameContents(t, want, back.contents())
		})
	}
}

// backUp returns the path of a new backup, which is a dump.rdb in a folder of its own.
func (d destination) backUp() string {
	path := backupPath(d.t)
	require.NoError(d.t, backUp(path, d.cluster.Nodes[0].Addr))
	return path
}

// rdbWith returns the path of a file that write has filled.
func rdbWith(t *testing.T, write func(*rdb.Writer)) string {
	var content strings.Builder
	file := rdb.NewFile(&content)
	w := rdb.NewWriter(file)
	write(w)
	require.NoError(t, w.Flush())
	require.NoError(t, file.Close())
	return tempFileWith(t, content.String())
}

// rdbOfStrings has the keys key0, key1 and so on.
func rdbOfStrings(t *testing.T, db, keys int, value string) string {
	return rdbWith(t, func(w *rdb.Writer) {
		for i := range keys {
			w.Key(db, []byte("key"+strconv.Itoa(i)), 0)
			w.String([]byte(value))
		}
	})
}

func TestARefusedImportChangesNothing(t *testing.T) {
	d := startDestination(t, 1, "--maxmemory", "8mb")
	good := rdbOfStrings(t, 0, 100, "value")
	whole := textOfFile(t, good)
	d.refuses("ends too soon", good, tempFileWith(t, whole[:len(whole)-20]))
	d.refuses("checksum", tempFileWith(t, strings.Replace(whole, "value", "valve", 1)))
	d.refuses("not an RDB file", tempFileWith(t, "name,value\nfirst,1\n"))
	d.refuses("unsupported data", tempFileWith(t, "REDIS0012\x00\x01a\x01b\x07\x01k\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x00\xff"+strings.Repeat("\x00", 8)))
	d.refuses("member twice", good, tempFileWith(t, "REDIS0012\x02\x01k\x02\x01a\x01a\xff"+strings.Repeat("\x00", 8)))
	d.refuses("database 16", good, rdbOfStrings(t, 16, 1, "v"))
	d.refuses("will not fit in memory", rdbOfStrings(t, 0, 100, strings.Repeat("x", 100_000)))
	d.refuses(`"key0" of database 0 is in another input`, good, rdbOfStrings(t, 0, 1, "other"))
	d.refuses("--settings", "--settings", good)

	complete := encodeScript("SET a 1")
	cut := fmt.Sprintf("cut a copy to %d bytes", len(complete))
	d.refuses(cut, tempFileWith(t, complete+"*2\r\n$4\r\nINCR\r\n$1"))
	d.refuses(cut, tempFileWith(t, complete+encodeScript("MULTI\nINCR a")))
	d.refuses("truncated AOF", tempFileWith(t, whole+"*2\r\n$4\r\nINCR\r\n$20\r\n\xff12345678"))
	d.refuses("JSON.SET", tempFileWith(t, complete+encodeScript("JSON.SET a . 1")))

	d.do("SET", "key7", "mine")
	d.refuses(`"key7" of database 0 exists`, good)
	d.do("SET", "key7", "value", "PXAT", farDeadline)
	d.refuses(`"key7" of database 0 exists`, good)
	d.do("SET", "key7", "mine")
	d.refuses("must be empty", "--replace", "--follow", "--from", "redis://"+startRedisSession(t, oracle.Redis74).addr)

	d.imports("--replace", good, rdbOfStrings(t, 0, 1, "last"))
	require.Equal(t, []string{"last", "value"}, textsOf(d.do("MGET", "key0", "key7")))
}

func TestAnImportMustFitThePartOfMaxMemoryThatIsForData(t *testing.T) {
	d := startDestination(t, 1, "--maxmemory", "32mb", "--maxmemory-policy", "allkeys-lru")
	d.do("SET", "mine", "1")
	d.refuses("will not fit in memory", rdbOfStrings(t, 0, 200, strings.Repeat("x", 100_000)))
}

func TestAnInterruptedImportCanBeRunAgain(t *testing.T) {
	const keys = 150_000
	d, dump := startDestination(t, 1), rdbOfStrings(t, 0, keys, "value")
	process, err := harness.Spawn(filepath.Join(t.TempDir(), "log"), d.importArgs(dump)...)
	require.NoError(t, err)
	d.awaitInfo("keyspace", "db0")
	process.Kill()
	require.Contains(t, d.imports(dump), "Already there")
	require.EqualValues(t, keys, d.do("DBSIZE").Int())
}

// acrossSlots has commands that are not safe to repeat, and that only a standalone Redis takes.
const acrossSlots = `
	INCR counter
	MSET m1 1 m2 2 m3 3
	MSETNX n1 1 n2 2
	RENAME m1 renamed
	INCR renamed
	DEL m2 n2
	SADD s1 a b
	SADD s2 b c
	SUNIONSTORE union s1 s2
	SPOP union
	MULTI
	RPUSH queue a b c
	RPOPLPUSH queue taken
	LPOP queue
	EXEC
	SET lease v EX 100000
	COPY lease copied DB 2
	MOVE n1 3
	HSET timed a 1 b 2
	HEXPIRE timed 100000 FIELDS 1 a
	XADD events * a b
	XGROUP CREATE events g 0
	XREADGROUP GROUP g reader STREAMS events >`

func TestAnAOFIsAppliedOnce(t *testing.T) {
	d := startDestination(t, 1)
	for _, preamble := range []string{"yes", "no"} {
		redis := startRedisSession(t, oracle.Redis74, "--appendonly", "yes", "--appendfsync", "always",
			"--aof-use-rdb-preamble", preamble, "--aof-timestamp-enabled", "yes")
		redis.fillEveryType(true)
		redis.do("BGREWRITEAOF")
		redis.awaitInfo("persistence", "aof_rewrite_in_progress:0\r\naof_rewrite_scheduled:0")
		redis.run(acrossSlots + "\nSWAPDB 2 4\nSET saved v PXAT 4000000000000\nPERSIST saved")
		folder := filepath.Join(redis.dir(), "appendonlydir")
		parts, err := filepath.Glob(filepath.Join(folder, "*.[bi]*.*"))
		require.NoError(t, err)
		require.Len(t, parts, 2)

		// The key lives on only as its deadline, long past, was taken away in time.
		oneFile := textOfFile(t, parts[0]) + textOfFile(t, parts[1]) + encodeScript("SELECT 0\nSET saved v PXAT 1000\nPERSIST saved")
		d.run("FLUSHALL\nFUNCTION FLUSH")
		d.imports(tempFileWith(t, oneFile))
		require.Contains(t, d.imports(folder), "Imported 0 keys")
		requireSameContents(t, redis.contents(), d.contents())
		require.Equal(t, "hi", string(d.do("FCALL", "hello", "0").Text))
	}
}

func TestAnImportOutlastsAFailover(t *testing.T) {
	const keys = 150_000
	d := startDestination(t, 3)
	log := filepath.Join(t.TempDir(), "log")
	process, err := harness.Spawn(log, d.importArgs(rdbOfStrings(t, 0, keys, "value"))...)
	require.NoError(t, err)
	d.awaitInfo("keyspace", "db0")
	d.cluster.Nodes[1].Kill()
	require.NoError(t, process.Wait(2*harness.Patience), textOfFile(t, log))
	require.NoError(t, d.cluster.Nodes[1].Start())
	require.NoError(t, d.cluster.WaitSettled())
	require.EqualValues(t, keys, d.do("DBSIZE").Int())
}

func TestABackupRestoresBloomFiltersAndOnRequestSettingsAndUsers(t *testing.T) {
	old, d := startDestination(t, 1), startDestination(t, 1)
	old.run(`
		BF.ADD small item
		BF.RESERVE large 0.001 2000000
		BF.ADD large item
		CONFIG SET hash-max-listpack-entries 7
		ACL SETUSER reader on nopass ~cache:* +get (~other:* +set)`)
	dump := old.backUp()
	setting := func() string { return textsOf(d.do("CONFIG", "GET", "hash-max-listpack-entries"))[1] }
	d.imports(dump)
	for _, filter := range []string{"small", "large"} {
		require.Equal(t, []string{"1", "0"}, textsOf(d.do("BF.MEXISTS", filter, "item", "absent")))
	}
	require.NotEqual(t, "7", setting())
	require.NotContains(t, textsOf(d.do("ACL", "USERS")), "reader")
	d.imports("--settings", "--users", dump)
	require.Equal(t, "7", setting())
	require.Subset(t, textsOf(d.do("ACL", "GETUSER", "reader")), []string{"~cache:*", "~other:*"})
}

func TestRedisCLIPipesIntoTheStandalonePort(t *testing.T) {
	d := startDestination(t, 1)
	program, err := oracle.Redis74.Program("redis-cli")
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), program, "-p", portOf(d.addr), "--pipe")
	cmd.Stdin, err = os.Open(tempFileWith(t, encodeScript(repeated("SET key# #\n", 10_000))))
	require.NoError(t, err)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	require.Contains(t, string(output), "errors: 0, replies: 10000")
	require.EqualValues(t, 10_000, d.do("DBSIZE").Int())
}
