package access

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const noAuth = "NOAUTH Authentication required."

func TestNothingButTheHandshakeRunsBeforeAuth(t *testing.T) {
	c := harness.Start(t, harness.Config{Standalone: true})
	admin := as(t, c.Nodes[0].StandaloneAddr)
	admin.Expect("SET 0 kept", "OK", "CONFIG SET requirepass "+secret, "OK")
	n := c.Nodes[1]
	for _, addr := range []string{n.Addr, n.StandaloneAddr, n.SentinelAddr} {
		var ran []string
		for _, command := range spec.All() {
			stranger, args := as(t, addr), strings.Split(command.Name, "|")
			for !command.Accepts(len(args)) {
				args = append(args, "0")
			}
			reply := stranger.Ask(strings.Join(args, " "))
			if !strings.Contains(reply, noAuth) && !strings.Contains(reply, "unknown command") && !strings.Contains(reply, "unknown subcommand") {
				ran = append(ran, command.Name)
			}
			require.NoError(t, stranger.Close())
		}
		assert.Subset(t, []string{"auth", "hello", "quit", "reset"}, ran, addr)
		assert.Regexp(t, "^NOAUTH HELLO must", as(t, addr).Ask("HELLO 3"))
		assert.Regexp(t, "^WRONGPASS ", as(t, addr).Ask("HELLO 3 AUTH default wrong"))
		as(t, addr, secret).Expect("PING", "PONG")
	}
	as(t, n.StandaloneAddr, secret).Expect("GET 0", "kept", "RESET", "RESET", "GET 0", noAuth)

	t.Run("a stranger has small limits and a deadline", func(t *testing.T) {
		as(t, n.Addr).Expect("AUTH"+strings.Repeat(" a", 10), "ERR Protocol error: unauthenticated multibulk length")
		header := as(t, n.Addr)
		require.NoError(t, header.SendRaw([]byte("*2\r\n$4\r\nAUTH\r\n$16385\r\n")))
		assert.Equal(t, "ERR Protocol error: unauthenticated bulk length", header.Next())

		admin.Expect("CONFIG SET auth-timeout 1s", "OK")
		member, talker := as(t, n.Addr, secret), as(t, n.Addr)
		require.NoError(t, c.Await(func() error {
			if _, err := talker.Do("PING"); err == nil {
				return fmt.Errorf("the stranger is still connected")
			}
			return nil
		}))
		member.Expect("PING", "PONG")
	})
}

func TestRulesHoldOnEveryPath(t *testing.T) {
	c := harness.Start(t, harness.Config{Shards: 1, Standalone: true})
	leader, err := c.LeaderOf("")
	require.NoError(t, err)
	follower := c.Others(leader)[0]
	admin := as(t, leader.StandaloneAddr)
	admin.Expect("MSET app:1 mine other:1 theirs", "OK", "RPUSH app:list 1", "1",
		"ACL SETUSER app on >pw ~app:* &app:* +@all -@dangerous +sort +sort_ro", "OK")
	const noKey = "No permissions to access a key"

	app := as(t, follower.StandaloneAddr, "app", "pw")
	app.Expect("GET app:1", "mine", "MGET app:1 other:1", "NOPERM "+noKey,
		"FLUSHALL", "NOPERM User app has no permissions to run the 'flushall' command",
		"FLOTILLA CHECK", "NOPERM User app has no permissions to run the 'flotilla|check' command",
		"SORT app:list GET other:*", "ERR GET option of SORT denied due to insufficient ACL permissions.",
		"MULTI", "OK", "DEL other:1", "NOPERM "+noKey, "EXEC", "EXECABORT Transaction discarded because of previous errors.",
		`EVAL "return {redis.acl_check_cmd('get','app:1'), redis.acl_check_cmd('get','other:1')}" 1 app:1`, "[1 nil]")
	for _, call := range []string{"'del','other:1'", "'publish','other','x'", "'flushall'"} {
		for _, keys := range []string{"0", "1 app:1"} {
			assert.Regexp(t, "^ERR ACL failure in script: ", app.Ask(`EVAL "return redis.call(`+call+`)" `+keys))
		}
	}
	assert.Contains(t, app.Ask(`EVAL_RO "return redis.call('sort_ro',KEYS[1],'get','other:*')" 1 app:list`), "denied due to insufficient ACL")
	assert.Contains(t, as(t, follower.Addr).Ask("ACL LOG 20"), "count 2 reason key context lua object other:1 username app")
	admin.Expect("GET other:1", "theirs")
	assert.Contains(t, admin.Ask("FLOTILLA CHECK"), `"ok":true`)

	t.Run("a script in a transaction keeps to its user's rules", func(t *testing.T) {
		for _, keys := range []string{"0", "1 app:1"} {
			app.Expect("MULTI", "OK", "GET app:1", "QUEUED", `EVAL "return redis.call('get','other:1')" `+keys, "QUEUED")
			assert.Regexp(t, `^\[mine ERR ACL failure in script: `, app.Ask("EXEC"))
		}
	})
	t.Run("a change reaches transactions, waiters and subscribers", func(t *testing.T) {
		waiter, subscriber := as(t, follower.StandaloneAddr, "app", "pw"), as(t, follower.Addr, "app", "pw")
		waiter.Say("BLPOP app:queue 0")
		subscriber.Expect("SUBSCRIBE app:news", "[subscribe app:news 1]")
		app.Expect("MULTI", "OK", "SET app:1 new", "QUEUED", `EVAL "return redis.pcall('del','app:1')" 0`, "QUEUED", "STRLEN app:1", "QUEUED")
		admin.Expect("ACL SETUSER app -@write resetchannels", "OK")
		assert.Equal(t, "NOPERM User app has no permissions to run the 'blpop' command", waiter.Next())
		_, err := subscriber.Receive()
		require.Error(t, err)
		assert.Regexp(t, `^\[NOPERM ACLs rules changed .* ERR ACL failure in script: .* 4\]$`, app.Ask("EXEC"))

		admin.Expect("ACL DELUSER app nobody", "1")
		_, err = app.Do("GET", "app:1")
		require.Error(t, err)
	})
}

func TestARestartedNodeKnowsTheLatestPassword(t *testing.T) {
	c := harness.Start(t, harness.Config{})
	admin, n := as(t, c.Nodes[0].Addr), c.Nodes[2]
	for _, password := range []string{"first", secret} {
		n.Kill()
		awaitControlLeaderBut(t, admin, n)
		admin.Expect("CONFIG SET requirepass "+password, "OK")
		require.NoError(t, n.Start())
		awaitServing(t, n).Expect("PING", noAuth, "AUTH "+password, "OK")
	}
	admin.Expect("ACL SETUSER app on >"+secret+"2 +ping", "OK", "CONFIG GET requirepass", "[]")

	for _, n := range c.Nodes {
		n.Kill()
	}
	require.NoError(t, n.Start())
	require.NoError(t, c.Await(func() error {
		if !strings.Contains(n.Log(), "to learn whether the passwords have changed") {
			return fmt.Errorf("the node is not waiting")
		}
		return nil
	}))
	assert.Regexp(t, "^LOADING ", as(t, n.Addr).Ask("AUTH "+secret))
	require.NoError(t, c.Nodes[0].Start())
	awaitServing(t, n).Expect("AUTH app "+secret+"2", "OK")

	require.NoError(t, filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, "others may use %s", path)
		content, _ := os.ReadFile(path) // A folder has none.
		assert.NotContains(t, string(content), secret, path)
		return nil
	}))
	assert.NotContains(t, n.Log(), secret)
}

func TestUsersComeFromAFileOrTheEnvironment(t *testing.T) {
	c := harness.Prepare(t, harness.Config{Nodes: 1})
	n, file := c.Nodes[0], filepath.Join(t.TempDir(), "redis.conf")
	n.Args = append(n.Args, file)
	restart := func(lines ...string) {
		require.NoError(t, os.WriteFile(file, []byte(strings.Join(lines, "\r\n")), 0o600))
		require.NoError(t, n.Restart())
	}
	t.Setenv("FLOTILLA_REQUIREPASS", secret)
	restart("user a on >1 +@all", "USER b on >2 +ping (+get ~k*)")
	admin := awaitServing(t, n)
	admin.Expect("PING", noAuth, "AUTH "+secret, "OK", "ACL USERS", "[a b default]", "ACL SETUSER a resetpass >changed", "OK")

	restart("user a on >1 +@all", "user c on >3")
	awaitServing(t, n).Expect("AUTH a changed", "OK", "ACL USERS", "[a c default]")
}

func TestAnOpenNodeRefusesToLeaveLoopback(t *testing.T) {
	ports, err := harness.ReservePorts(1)
	require.NoError(t, err)
	defer ports.Release()
	base := []string{"server", "--port", strconv.Itoa(ports.First), "--dir", t.TempDir(), "--bind", "0.0.0.0"}
	for _, args := range [][]string{nil, {"--user", "a on >1"}, {"--requirepass", secret, "--user", "a on nopass"}} {
		_, stderr, err := harness.Run(slices.Concat(base, args)...)
		require.Error(t, err)
		assert.Contains(t, stderr, "requirepass", args)
	}
}
