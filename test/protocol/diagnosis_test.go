package protocol

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// configure changes a setting for the length of a test.
func (c *client) configure(name, value string) {
	before := string(c.call("CONFIG", "GET", name).Items[1].Text)
	c.check("CONFIG SET "+name+" "+value, "+OK")
	c.t.Cleanup(func() { c.check("CONFIG SET "+name+" "+before, "+OK") })
}

func TestInfoCountsCallsErrorsAndLookups(t *testing.T) { checkCounters(t, loneNode(t).Addr) }

func checkCounters(t *testing.T, addr string) {
	c := dial(t, addr)
	lines := []string{
		"CONFIG RESETSTAT", "SET {k}a 1", "GET {k}a", "GET {k}b", "GET", "LPOP {k}a", "MGET a b", "SELECT x",
		"MULTI", "GET {k}a", "LPOP {k}a", "EXEC", "MULTI", "ECHO x", "GET {k}b", "EXEC",
	}
	c.send(lines...)
	for range lines {
		c.read()
	}
	info := string(c.call("INFO", "all").Text)
	for _, want := range []string{
		`cmdstat_get:calls=4,.*,rejected_calls=1,failed_calls=0`, `cmdstat_lpop:calls=2,.*,rejected_calls=0,failed_calls=2`,
		`cmdstat_mget:calls=0,.*,rejected_calls=1`, `cmdstat_select:calls=1,.*,failed_calls=1`, `cmdstat_exec:calls=2,`, `cmdstat_echo:calls=1,`,
		`errorstat_WRONGTYPE:count=2\r`, `errorstat_ERR:count=2\r`, `errorstat_CROSSSLOT:count=1\r`, `total_error_replies:5\r`,
		`keyspace_hits:2\r`, `keyspace_misses:2\r`, `total_commands_processed:14\r`, `latency_percentiles_usec_set:p50=[\d.]+,p99=`,
		`total_net_input_bytes:[1-9]`, `used_memory_peak:[1-9]`,
	} {
		assert.Regexp(t, want, info)
	}
	assert.NotContains(t, string(c.call("INFO").Text), "cmdstat_")
	assert.Regexp(t, `^\*\[\$set \*\[\$calls :1 \$histogram_usec \*\[:\d+ :1\]\]\]$`, c.do("LATENCY HISTOGRAM set nope"))
}

func TestSlowLogFindsTheSlowCommandOfAPipeline(t *testing.T) {
	c := dial(t, loneNode(t).Addr)
	c.configure("slowlog-log-slower-than", "0")
	c.configure("latency-monitor-threshold", "1")
	for _, eval := range []string{"EVAL", "EVAL_RO"} {
		// Any command can be held up by the machine, but not the same one every time.
		await(t, func() (bool, string) {
			c.check("SLOWLOG RESET", "+OK")
			c.send("GET k", eval+` "for i = 1, 500000 do end" 1 k`, "GET k")
			c.expect("$-1", "$-1", "$-1")
			log := c.call("SLOWLOG", "GET", "3")
			took := func(i int) int64 { return log.Items[i].Items[2].Int() }
			return string(log.Items[1].Items[3].Items[0].Text) == eval && took(1) > 10*max(took(0), took(2)), render(log)
		})
	}
	assert.Regexp(t, `\*\[\$command :\d+ :\d+ :\d+\]`, c.do("LATENCY LATEST"))
	assert.Regexp(t, `^\*\[\*\[:\d+ :\d+\]`, c.do("LATENCY HISTORY command"))
	assert.Contains(t, c.do("LATENCY GRAPH command"), "#")
	assert.Contains(t, c.do("LATENCY DOCTOR"), "SLOWLOG GET")
	c.check("LATENCY RESET command nope", ":1")
}

func TestTimeSpentBlockedIsNotSlow(t *testing.T) {
	c := dial(t, loneNode(t).Addr)
	c.configure("slowlog-log-slower-than", "100000")
	await(t, func() (bool, string) {
		c.send("SLOWLOG RESET", "BLPOP k 0.1", "WAIT 5 100")
		c.expect("+OK", "*-1", ":0")
		log := c.do("SLOWLOG GET")
		return log == "*[]", log
	})
}

func TestSecretsAreInNeitherSlowLogNorMonitor(t *testing.T) {
	addr := loneNode(t).Addr
	c, monitor := dial(t, addr), dial(t, addr)
	c.configure("slowlog-log-slower-than", "0")
	monitor.check("MONITOR", "+OK")
	for _, line := range []string{
		"SLOWLOG RESET", "aUtH hush", "AUTH nobody hush", "AUTH a b hush", "HELLO 2 Auth nobody hush", "HELLO AUTH nobody hush",
		"HELLO 2 SETNAME auth AUTH nobody hush", "acl SetUser u >hush nonsense", "CONFIG SET RequirePass hush nope 1",
		"CONFIG SET timeout requirepass hush", "CONFIG SET user u on >hush", "config set MASTERAUTH hush",
		"CONFIG SET cluster-secret hush nope 1", "CONFIG SET tls-key-file-pass hush nope 1", "MULTI", "AUTH hush", "EXEC", "ECHO end",
	} {
		c.do(line)
	}
	seen := ""
	for !strings.HasSuffix(seen, `"end"`) {
		seen += monitor.read()
	}
	for _, shown := range []string{seen, string(c.call("SLOWLOG", "GET", "-1").Raw)} {
		assert.NotContains(t, shown, "hush")
		assert.Contains(t, shown, "(redacted)")
	}
}

func TestMonitorQuotesAndSlowLogShortens(t *testing.T) { checkShownCommands(t, loneNode(t).Addr) }

func checkShownCommands(t *testing.T, addr string) {
	c, monitor := dial(t, addr), dial(t, addr)
	c.configure("slowlog-log-slower-than", "0")
	monitor.check("MONITOR", "+OK")
	c.call("ECHO", "a \"\\\r\n\t\a\b\x00\xff")
	stamp, line, _ := strings.Cut(monitor.read(), "] ")
	assert.Regexp(t, `^\+\d+\.\d{6} \[0 127\.0\.0\.1:\d+$`, stamp)
	assert.Equal(t, `"ECHO" "a \"\\\r\n\t\a\b\x00\xff"`, line)
	monitor.check("GET k", "-ERR Replica can't interact with the keyspace")

	c.call(append([]string{"SADD", "k"}, slices.Repeat([]string{strings.Repeat("x", 130)}, 40)...)...)
	entry := c.call("SLOWLOG", "GET", "1").Items[0].Items
	require.Len(t, entry, 6)
	assert.Equal(t, strings.Repeat("x", 128)+"... (2 more bytes)", string(entry[3].Items[2].Text))
	assert.Equal(t, "... (11 more arguments)", string(entry[3].Items[31].Text))
}

func TestAMonitorThatDoesNotReadIsClosed(t *testing.T) {
	addr := loneNode(t).Addr
	c, monitor := dial(t, addr), dial(t, addr)
	monitor.check("MONITOR", "+OK")
	for range 16 { // 4 MiB each, once quoted.
		c.call(append([]string{"EXISTS"}, slices.Repeat([]string{strings.Repeat("\x00", 16<<10)}, 64)...)...)
	}
	monitor.awaitGone()
}

func TestPauseHoldsCommandsUntilItEnds(t *testing.T) {
	addr := loneNode(t).Addr
	c, other := dial(t, addr), dial(t, addr)
	c.check("CLIENT PAUSE 600000 WRITE", "+OK")
	other.block("GET k", "SET k 1", "GET k").expect("$-1")
	c.check("GET k", "$-1")
	c.check("CLIENT PAUSE 1 ALL", "+OK")
	c.check("CLIENT UNPAUSE", "+OK")
	other.expect("+OK", "$1")
	c.check("CLIENT PAUSE 20", "+OK")
	other.check("GET k", "$1")
}

func TestClientReplySilencesCommands(t *testing.T) { checkClientReply(t, loneNode(t).Addr) }

func checkClientReply(t *testing.T, addr string) {
	c := dial(t, addr)
	c.send("INCR n", "CLIENT REPLY SKIP", "INCR n", "INCR n", "CLIENT REPLY OFF", "INCR n", "NOPE", "PING", "MULTI", "INCR n", "EXEC",
		"SUBSCRIBE c", "UNSUBSCRIBE c", "CLIENT REPLY ON", "INCR n", "CLIENT REPLY OFF", "RESET", "PING")
	c.expect(":1", ":3", "*[$subscribe $c :1]", "*[$unsubscribe $c :0]", "+OK", ":6", "+RESET", "+PONG")
	c.send("CLIENT NO-EVICT on", "CLIENT NO-TOUCH ON")
	c.expect("+OK", "+OK")
	assert.Contains(t, c.do("CLIENT INFO"), "flags=eT ")
}

func TestMemoryStatsFollowTheData(t *testing.T) {
	c := dial(t, loneNode(t).Addr)
	c.check("SETRANGE k 1000000 x", ":1000001")
	stats := map[string]resp.Value{}
	for pair := range slices.Chunk(c.call("MEMORY", "STATS").Items, 2) {
		stats[string(pair[0].Text)] = pair[1]
	}
	assert.EqualValues(t, 1, stats["keys.count"].Int())
	assert.Positive(t, stats["dataset.bytes"].Int())
	assert.GreaterOrEqual(t, stats["peak.allocated"].Int(), stats["total.allocated"].Int())
	assert.Contains(t, c.do("MEMORY DOCTOR"), "Data takes")
	assert.Contains(t, c.do("MEMORY MALLOC-STATS"), "/gc/heap/live:bytes")
}
