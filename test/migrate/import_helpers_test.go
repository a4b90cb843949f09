//go:build redis

package migrate

import (
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/wire"
)

const (
	farDeadline  = "7000000000000"
	helloLibrary = "#!lua name=greetings\nredis.register_function('hello', function() return 'hi' end)"
)

// A session is a connection to Redis, or to Flotilla's standalone port, on which nothing may fail.
type session struct {
	t    *testing.T
	addr string
	conn *wire.Conn
}

func openSession(t *testing.T, addr string) *session {
	conn, err := wire.Dial(addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	conn.Timeout = harness.Patience
	return &session{t, addr, conn}
}

func (s *session) do(args ...string) resp.Value {
	s.t.Helper()
	reply, err := s.conn.Do(args...)
	require.NoError(s.t, err)
	require.NotEqual(s.t, byte('-'), reply.Type, "%.60s: %s", strings.Join(args, " "), reply.Text)
	return reply
}

func (s *session) run(script string) {
	s.t.Helper()
	for line := range strings.Lines(script) {
		if args := strings.Fields(line); len(args) > 0 {
			s.do(args...)
		}
	}
}

func (s *session) info(section string) string { return string(s.do("INFO", section).Text) }

func (s *session) awaitInfo(section, text string) {
	s.t.Helper()
	require.NoError(s.t, harness.Await(func() error {
		if info := s.info(section); !strings.Contains(info, text) {
			return fmt.Errorf("no %q in %s", text, info)
		}
		return nil
	}))
}

func (s *session) dir() string { return string(s.do("CONFIG", "GET", "dir").Items[1].Text) }

// save returns the path of an RDB file with what a Redis holds now.
func (s *session) save() string {
	s.do("SAVE")
	path := filepath.Join(s.t.TempDir(), "dump.rdb")
	require.NoError(s.t, os.Rename(filepath.Join(s.dir(), "dump.rdb"), path))
	return path
}

func startRedisSession(t *testing.T, version oracle.Version, args ...string) *session {
	return openSession(t, oracle.Start(t, version, append([]string{"--repl-diskless-sync-delay", "0"}, args...)...).Addr)
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// repeated repeats a pattern n times, with each # replaced by 1, 2, 3...
func repeated(pattern string, n int) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(" " + strings.ReplaceAll(pattern, "#", strconv.Itoa(i+1)))
	}
	return all.String()
}

// fillEveryType makes keys that are compact, that are not, and that are too large for one RESTORE.
func (s *session) fillEveryType(fieldTTLs bool) {
	pad := strings.Repeat("x", 1000)
	s.run(`
		MSET number -70000 short text long ` + pad + `
		SET expiring v PXAT ` + farDeadline + `
		SETRANGE string:large 3000000 end
		PFADD hll a b c
		RPUSH list a 1 -5000
		RPUSH list:large` + repeated("#"+pad, 1200) + `
		SADD intset 1 2 70000
		SADD set a b 3
		SADD set:large` + repeated("#"+pad, 1200) + `
		ZADD zset 1.5 a -inf b 3 7
		ZADD zset:large` + repeated("#.25 #"+pad, 1200) + `
		HSET hash a 1 b 2 c 3
		HSET hash:large` + repeated("f# "+pad, 1200) + `
		PEXPIREAT hash:large ` + farDeadline + `
		XGROUP CREATE stream:empty g $ MKSTREAM
		XADD stream 1-1 a b` + repeated("\nXADD stream:large #-1 n # pad "+strings.Repeat(pad, 12), 100) + `
		XGROUP CREATE stream:large g 0
		XREADGROUP GROUP g first COUNT 30 STREAMS stream:large >
		XREADGROUP GROUP g second COUNT 5 STREAMS stream:large >
		XACK stream:large g 3-1
		XDEL stream:large 50-1
		SELECT 15
		SET short other
		SELECT 0`)
	if fieldTTLs {
		s.run("HPEXPIREAT hash " + farDeadline + " FIELDS 1 b\nHPEXPIREAT hash:large " + farDeadline + " FIELDS 300" + repeated("f#", 300))
	}
	s.do("FUNCTION", "LOAD", helloLibrary)
}

// contents describes every key, in the same way on every kind of server.
func (s *session) contents() map[string]string {
	all := map[string]string{}
	for db := range 16 {
		if reply, err := s.conn.Do("SELECT", strconv.Itoa(db)); err != nil || reply.Type == '-' {
			break // A Redis Cluster has one database.
		}
		for _, item := range s.do("KEYS", "*").Items {
			key := string(item.Text)
			kind := string(s.do("TYPE", key).Text)
			all[fmt.Sprint(db, "/", key)] = fmt.Sprintf("%s until %s: %s", kind, s.do("PEXPIRETIME", key).Text, strings.Join(s.content(key, kind), " "))
		}
	}
	s.do("SELECT", "0")
	return all
}

func (s *session) content(key, kind string) []string {
	switch kind {
	case "list":
		return textsOf(s.do("LRANGE", key, "0", "-1"))
	case "set":
		return slices.Sorted(slices.Values(textsOf(s.do("SMEMBERS", key))))
	case "zset":
		return textsOf(s.do("ZRANGE", key, "0", "-1", "WITHSCORES"))
	case "hash":
		names := slices.Sorted(slices.Values(textsOf(s.do("HKEYS", key))))
		deadlines, err := s.conn.Do(append([]string{"HPEXPIRETIME", key, "FIELDS", strconv.Itoa(len(names))}, names...)...)
		require.NoError(s.t, err)
		all := append(textsOf(s.do(append([]string{"HMGET", key}, names...)...)), names...)
		for i, deadline := range deadlines.Items { // Debian's Redis has none.
			if deadline.Int() > 0 {
				all = append(all, names[i], string(deadline.Text))
			}
		}
		return all
	case "stream":
		all := textsOf(s.do("XRANGE", key, "-", "+"))
		for _, group := range s.do("XINFO", "GROUPS", key).Items {
			all = append(all, textsOf(resp.Value{Type: '*', Items: group.Items[:8]})...)
			for _, p := range s.do("XPENDING", key, string(group.Items[1].Text), "-", "+", "10000").Items {
				all = append(all, string(p.Items[0].Text), string(p.Items[1].Text), string(p.Items[3].Text))
			}
		}
		return all
	}
	return textsOf(s.do("GET", key))
}

func textsOf(v resp.Value) (texts []string) {
	if v.Type != '*' {
		return []string{string(v.Text)}
	}
	for _, item := range v.Items {
		texts = append(texts, textsOf(item)...)
	}
	return texts
}

func requireSameContents(t *testing.T, want, got map[string]string) {
	t.Helper()
	require.NotEmpty(t, want)
	require.Equal(t, slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got)))
	for key := range want {
		require.True(t, want[key] == got[key], "%s:\nwant %.300q\n got %.300q", key, want[key], got[key])
	}
}

// A destination is a Flotilla cluster to import into.
type destination struct {
	*session
	cluster *harness.Cluster
}

// startDestination starts three shards.
func startDestination(t *testing.T, nodes int, args ...string) destination {
	cluster := harness.Start(t, harness.Config{Nodes: nodes, Standalone: true, Args: args})
	return destination{openSession(t, cluster.Nodes[0].StandaloneAddr), cluster}
}

func (d destination) importArgs(args ...string) []string {
	return append([]string{"import", "--addr", d.cluster.Nodes[0].Addr}, args...)
}

func (d destination) imports(args ...string) string {
	d.t.Helper()
	stdout, stderr, err := harness.Run(d.importArgs(args...)...)
	require.NoError(d.t, err, stderr)
	return stdout
}

// refuses checks that an import fails for a reason, and changes nothing.
func (d destination) refuses(reason string, args ...string) {
	d.t.Helper()
	before := d.contents()
	_, stderr, err := harness.Run(d.importArgs(args...)...)
	require.Error(d.t, err)
	require.Contains(d.t, stderr, reason)
	require.Equal(d.t, before, d.contents())
}

func tempFileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func textOfFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func encodeScript(script string) string {
	var encoded []byte
	for line := range strings.Lines(script) {
		encoded = wire.AppendCommand(encoded, strings.Fields(line)...)
	}
	return string(encoded)
}
