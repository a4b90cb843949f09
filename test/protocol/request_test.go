package protocol

import (
	"bytes"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

const mebibyte = 1 << 20

func checkMalformedRequests(t *testing.T, addr string) {
	bystander, long := dial(t, addr), strings.Repeat("1", 64<<10+1)
	for request, problem := range map[string]string{
		"*x\r\n":                         "invalid multibulk length",
		"*\r\n":                          "invalid multibulk length",
		"*+1\r\n":                        "invalid multibulk length",
		"*01\r\n":                        "invalid multibulk length",
		"*2147483648\r\n":                "invalid multibulk length",
		"*99999999999999999999\r\n":      "invalid multibulk length",
		"*1\r\nPING\r\n":                 "expected '$', got 'P'",
		"*1\r\n*1\r\n":                   "expected '$', got '*'",
		"*1\r\n\r\n":                     "expected '$', got ' '",
		"*1\r\n$-1\r\n":                  "invalid bulk length",
		"*1\r\n$\r\n":                    "invalid bulk length",
		"*1\r\n$4x\r\n":                  "invalid bulk length",
		"*1\r\n$536870913\r\n":           "invalid bulk length",
		"*1\r\n$9223372036854775807\r\n": "invalid bulk length",
		"ECHO \"a\r\n":                   "unbalanced quotes in request",
		"ECHO 'a\r\n":                    "unbalanced quotes in request",
		"ECHO \"a\"b\r\n":                "unbalanced quotes in request",
		"ECHO \"a\\\"\r\n":               "unbalanced quotes in request",
		long:                             "too big inline request",
		"*" + long:                       "too big mbulk count string",
		"*1\r\n$" + long:                 "too big bulk count string",
	} {
		c := dial(t, addr)
		require.NoError(t, c.SendRaw([]byte("SET before 1\r\n"+request)))
		c.expect("+OK", "-ERR Protocol error: "+problem, hungUp)
		bystander.check("DEL before", ":1")
	}
}

func TestAMalformedRequestCostsOnlyItsConnection(t *testing.T) {
	checkMalformedRequests(t, loneNode(t).Addr)
}

func checkInlineCommands(t *testing.T, addr string) {
	c := dial(t, addr)
	for line, want := range map[string]string{
		"ECHO plain\n":                      "plain",
		"\r\n\n  \t echo \t spaced  \r\n":   "spaced",
		"*0\r\n*-1\r\nECHO after\r\n":       "after",
		`ECHO ""` + "\r\n":                  "",
		`ECHO "a b\n\r\t\b\a\\\"\q"` + "\n": "a b\n\r\t\b\a\\\"q",
		`ECHO "\x00\xfF\xg1\x4"` + "\n":     "\x00\xffxg1x4",
		`ECHO 'a\n\' "b"'` + "\n":           `a\n' "b"`,
		`ECHO pre"fix ed"` + "\n":           "prefix ed",
		`ECHO back\slash` + "\n":            `back\slash`,
	} {
		require.NoError(t, c.SendRaw([]byte(line)))
		reply, err := c.Receive()
		require.NoError(t, err)
		assert.Equal(t, want, string(reply.Text), "%q", line)
	}
}

func TestInlineCommandsFollowTheQuotingOfRedis(t *testing.T) {
	checkInlineCommands(t, loneNode(t).Addr)
}

func TestARequestOverTheLimitIsRefusedAndItsConnectionLives(t *testing.T) {
	const refusal = "-ERR the request is larger than the limit of 48 MiB or 2097152 arguments"
	c, value := dial(t, loneNode(t).Addr), strings.Repeat("x", 48*mebibyte)
	assert.Equal(t, refusal, render(c.call("SET", "k", value)))
	assert.Equal(t, refusal, render(c.call("RPUSH", "k", value[:25*mebibyte], value[:25*mebibyte])))
	assert.Equal(t, refusal, render(c.call(append([]string{"RPUSH", "k"}, make([]string, 1<<21-1)...)...)))
	assert.Equal(t, "-ERR a blocking command is limited to 256 KiB", render(c.call("BLPOP", value[:256<<10], "0")))

	c.check("MULTI", "+OK")
	assert.Equal(t, "+QUEUED", render(c.call("SET", "k", value[:25*mebibyte])))
	assert.Contains(t, render(c.call("SET", "k", value[:25*mebibyte])), "larger than the limit of 48 MiB")
	c.check("EXEC", "-EXECABORT Transaction discarded because of previous errors.")
	c.check("DBSIZE", ":0")
}

func TestA32MiBValueIsReplicatedAndReadBack(t *testing.T) {
	c := dial(t, leaderOf(t, trio.use(t), "k").Addr)
	value := strings.Repeat("0123456789abcde\n", 2*mebibyte)
	require.Equal(t, "+OK", render(c.call("SET", "k", value)))
	require.True(t, value == string(c.call("GET", "k").Text))
}

// A node lets 32 connections at a time hold a large request.
func TestClientsThatBlockAfterALargeRequestDoNotKeepOthersOut(t *testing.T) {
	addr, key := loneNode(t).Addr, strings.Repeat("k", 4*mebibyte)
	for range 33 {
		// Many arguments make the buffer grow past the request's end, so both are read at once.
		request := wire.AppendCommand(nil, append([]string{"PING", key}, make([]string, 100)...)...)
		c := dial(t, addr)
		require.NoError(t, c.SendRaw(wire.AppendCommand(request, "BLPOP", "never", "0")))
		c.expect("-ERR wrong number of arguments for 'ping' command")
	}
}

func TestClientsBeyondMaxClientsAreTurnedAway(t *testing.T) {
	t.Parallel()
	n := harness.Start(t, harness.Config{Nodes: 1, Shards: 1, Args: []string{"--maxclients", "5"}}).Nodes[0]
	clients := []*client{dial(t, n.Addr)}
	awaitInfo := func(field string) {
		await(t, func() (bool, string) {
			info := clients[0].do("INFO clients stats")
			return strings.Contains(info, field+`\r`), info
		})
	}
	awaitInfo("connected_clients:1")
	for range 4 {
		clients = append(clients, dial(t, n.Addr))
	}
	extra, err := wire.Dial(n.Addr)
	require.NoError(t, err)
	defer extra.Close()
	(&client{Conn: extra, t: t}).expect("-ERR max number of clients reached", hungUp)
	awaitInfo("rejected_connections:1")

	clients[4].Close()
	awaitInfo("connected_clients:4")
	dial(t, n.Addr).check("PING", "+PONG")
}

func TestASlowReaderStallsNobodyAndIsHeldAtItsLimit(t *testing.T) {
	const gets, limit = 400, 256 * mebibyte
	n := loneNode(t)
	slow, other := dial(t, n.Addr), dial(t, n.Addr)
	other.call("SET", "big", strings.Repeat("x", mebibyte))
	slow.send(slices.Repeat([]string{"GET big"}, gets)...)
	unsent := func() int64 {
		size, err := n.InfoInt("memory", "mem_clients_normal")
		require.NoError(t, err)
		return size
	}
	await(t, func() (bool, string) { return unsent() > limit-2*mebibyte, "below the limit" })
	for i := range 100 {
		other.check("INCR n", integer(i+1))
	}
	assert.Less(t, unsent(), int64(limit+4*mebibyte))
	for range gets {
		reply, err := slow.Receive()
		require.NoError(t, err)
		require.Equal(t, mebibyte, len(reply.Text))
	}
}

func TestAHugePipelineMayBeSentBeforeAnyReplyIsRead(t *testing.T) {
	const rounds = 30_000 // Many times what the sockets hold, in both directions.
	c, text := dial(t, loneNode(t).Addr), strings.Repeat("x", 1000)
	round := wire.AppendCommand(wire.AppendCommand(nil, "SET", "k", text, "GET"), "INCR", "n")
	c.call("SET", "k", text)
	require.NoError(t, c.SendRaw(bytes.Repeat(round, rounds)))
	for i := range rounds {
		c.expect("$"+text, integer(i+1))
	}
}

// converse sends a request, closes the sending half, and returns all that comes back.
func converse(t *testing.T, addr, request string) string {
	socket, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer socket.Close()
	require.NoError(t, socket.SetDeadline(time.Now().Add(harness.Patience)))
	_, err = io.WriteString(socket, request)
	require.NoError(t, err)
	require.NoError(t, socket.(*net.TCPConn).CloseWrite())
	replies, err := io.ReadAll(socket)
	require.NoError(t, err)
	return string(replies)
}

func TestAHalfClosedConnectionGetsAllItsReplies(t *testing.T) {
	replies := converse(t, loneNode(t).Addr, "SETRANGE k 19999999 x\r\nGET k\r\nPING\r\n*2\r\n$3\r\nDEL")
	assert.True(t, replies == ":20000000\r\n$20000000\r\n"+strings.Repeat("\x00", 19999999)+"x\r\n+PONG\r\n")
}

func TestCommandsInAnHTTPRequestAreNotRun(t *testing.T) {
	addr := loneNode(t).Addr
	assert.Empty(t, converse(t, addr, "POST / HTTP/1.1\r\n\r\nSET k v\r\n"))
	assert.NotContains(t, converse(t, addr, "PUT / HTTP/1.1\r\nHost: localhost\r\n\r\nSET k v\r\n"), "+OK")
	dial(t, addr).check("EXISTS k", ":0")
}
