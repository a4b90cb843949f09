package lua

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	fullBudget  = 1 << 30
	smallBudget = 1 << 24

	lockScript = `if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) else return 0 end`
)

// fakeHost answers with its replies in turn, and records what it is asked.
type fakeHost struct {
	replies []string
	err     error
	calls   []string
	logged  []string
}

func (h *fakeHost) Call(args [][]byte, _ resp.Proto) ([]byte, error) {
	h.calls = append(h.calls, string(bytes.Join(args, []byte(" "))))
	if len(h.replies) == 0 {
		return []byte("+OK\r\n"), h.err
	}
	return []byte(h.replies[(len(h.calls)-1)%len(h.replies)]), h.err
}

func (h *fakeHost) Permits(args [][]byte) (bool, error) { return string(args[0]) == "get", h.err }

func (h *fakeHost) Log(_ int, text []byte) { h.logged = append(h.logged, string(text)) }

func invocation(t testing.TB, source string, host Host, budget int) *Invocation {
	script, err := Compile([]byte(source))
	require.NoError(t, err)
	return &Invocation{
		Script: script, Keys: [][]byte{[]byte("k")}, Args: [][]byte{[]byte("v")}, Budget: &budget, Host: host,
	}
}

func replyTo(t testing.TB, in *Invocation) string {
	out := resp.Writer{Proto: resp.RESP2}
	require.NoError(t, Run(in, &out))
	return string(out.Buf)
}

func eval(t testing.TB, source string) string {
	return replyTo(t, invocation(t, source, &fakeHost{}, fullBudget))
}

func TestLockScriptCallsItsCommands(t *testing.T) {
	host := &fakeHost{replies: []string{"$1\r\nv\r\n", ":1\r\n"}}
	assert.Equal(t, ":1\r\n", replyTo(t, invocation(t, lockScript, host, smallBudget)))
	assert.Equal(t, []string{"get k", "del k"}, host.calls)
	assert.Equal(t, ":0\r\n", eval(t, lockScript))
}
