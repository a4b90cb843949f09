//go:build redis

package lua

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// redisHost runs a script's commands in a real Redis.
type redisHost struct {
	fakeHost
	t     *testing.T
	conns map[resp.Proto]*wire.Conn
}

func startRedis(t *testing.T) *redisHost {
	server := oracle.Start(t, oracle.Redis74)
	h := &redisHost{t: t, conns: map[resp.Proto]*wire.Conn{}}
	for _, proto := range []resp.Proto{resp.RESP2, resp.RESP3} {
		conn, err := wire.Dial(server.Addr)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		h.conns[proto] = conn
		h.do(proto, "HELLO", strconv.Itoa(int(proto)))
	}
	return h
}

func (h *redisHost) do(proto resp.Proto, args ...string) string {
	reply, err := h.conns[proto].Do(args...)
	require.NoError(h.t, err, "%q", args)
	return string(reply.Raw)
}

func (h *redisHost) Call(args [][]byte, proto resp.Proto) ([]byte, error) {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = string(arg)
	}
	return []byte(h.do(proto, words...)), nil
}

// compare checks that source, compiled and run here, gives the reply that Redis gave.
func (h *redisHost) compare(proto resp.Proto, source string, compile func([]byte) (*Script, error), want string) {
	h.do(proto, "FLUSHALL")
	out := resp.Writer{Proto: proto}
	if script, err := compile([]byte(source)); err != nil {
		out.Error(err)
	} else {
		require.NoError(h.t, Run(invoke(script, h, fullBudget), &out))
	}
	h.do(proto, "FLUSHALL")
	if got := string(out.Buf); got != want {
		h.t.Errorf("RESP%d: %s\nRedis: %q\nours:  %q", proto, strings.TrimPrefix(source, show), want, got)
	}
}

func TestScriptsReplyAsInRedis(t *testing.T) {
	h := startRedis(t)
	for _, source := range cases(t, "*.txt") {
		for proto := range h.conns {
			h.compare(proto, source, Compile, h.do(proto, "EVAL", source, "1", "k", "v"))
		}
	}
}

func TestLibrariesLoadAndReplyAsInRedis(t *testing.T) {
	h := startRedis(t)
	for _, source := range cases(t, "*.lib") {
		if !strings.HasPrefix(source, "#!") {
			source = libraryHeader + source
		}
		for proto := range h.conns {
			h.do(proto, "FUNCTION", "FLUSH")
			want := h.do(proto, "FUNCTION", "LOAD", source)
			if want[0] != '-' {
				want = h.do(proto, "FCALL", "f", "1", "k", "v")
			}
			h.compare(proto, source, CompileLibrary, want)
		}
	}
}
