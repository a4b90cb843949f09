package commands_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/slots"
)

// stringRepeatInTransaction runs some lines n times over in one request, and returns the reply.
func stringRepeatInTransaction(t *testing.T, s *fsmtest.Store, n int, lines ...string) string {
	all := &fsm.Request{Transaction: true, Slot: fsm.NoSlot, Proto: s.Proto}
	for range n {
		for _, line := range lines {
			r, err := s.Request(fsmtest.Args(strings.Fields(line)...))
			require.NoError(t, err)
			all.Cmds = append(all.Cmds, r.Cmds...)
		}
	}
	return string(s.Run(all).Reply)
}

func TestStringGrowsToItsLimitAndNoFurther(t *testing.T) {
	const tooLong = "-ERR string exceeds maximum allowed size (proto-max-bulk-len)\r\n"
	s := fsmtest.New(t)
	assert.Equal(t, ":536870911\r\n", s.Do("SETRANGE", "k", "536870910", "y"))
	assert.Equal(t, tooLong, s.Do("APPEND", "k", "zz"))
	assert.Equal(t, ":536870912\r\n", s.Do("APPEND", "k", "z"))
	assert.Equal(t, tooLong, s.Do("SETRANGE", "k", "536870911", "zz"))
	s.Reload()
	assert.Equal(t, "$3\r\n\x00yz\r\n", s.Do("GETRANGE", "k", "-3", "-1"))
}

func TestStringPaddingIsChargedToTheRequest(t *testing.T) {
	s := fsmtest.New(t)
	const done = ":500000001\r\n:1\r\n"
	assert.Equal(t, "*6\r\n"+done+done+"-"+string(commands.ErrBudget)+"\r\n:0\r\n",
		stringRepeatInTransaction(t, s, 3, "SETRANGE k 500000000 x", "DEL k"))
}

func TestCostlyCommandsAreRefusedOnceTheBudgetIsSpent(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("MSET", "a", strings.Repeat("ab", 100), "b", strings.Repeat("ba", 100))
	for _, line := range []string{"LCS a b LEN", "INCRBYFLOAT f 1e4900", "KEYS *", "SCAN 0", "RANDOMKEY", "FLUSHDB"} {
		s.Do("DEL", "x", "y")
		reply := stringRepeatInTransaction(t, s, 1, "SETRANGE x 536870000 x", "SETRANGE y 536870000 x", line)
		assert.Equal(t, "*3\r\n:536870001\r\n:536870001\r\n-"+string(commands.ErrBudget)+"\r\n", reply, line)
		assert.NotEqual(t, byte('-'), s.Do(strings.Fields(line)...)[0], line)
	}
}

func TestIncrByFloatReadsNumbersUpToRedissLength(t *testing.T) {
	s := fsmtest.New(t)
	longest := "1." + strings.Repeat("0", 5117)
	assert.Equal(t, "$1\r\n1\r\n", s.Do("INCRBYFLOAT", "k", longest))
	assert.Equal(t, "-ERR value is not a valid float\r\n", s.Do("INCRBYFLOAT", "k", longest+"0"))
}

func TestDelexNamesTheConditionsItHas(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("SET", "k", "v")
	assert.Equal(t, "-ERR Invalid condition. Use IFEQ or IFNE\r\n", s.Do("DELEX", "k", "IFDEQ", "v"))
}

func TestHotStringCommandsDoNotAllocate(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("SET", "k", "1")
	for _, line := range []string{"SET k 1", "SET k 1 XX PX 5000", "GET k", "INCR k", "EXPIRE k 10"} {
		r, err := s.Request(fsmtest.Args(strings.Fields(line)...))
		require.NoError(t, err)
		r.Slot = slots.Of([]byte("k"))
		const batch = 1000
		var entry fsm.Entry
		entry.Begin(fsm.Header{Now: s.Now, MaxBytes: 1 << 20})
		for range batch {
			entry.AddRequest(r)
		}
		var applier fsm.Applier
		perEntry := testing.AllocsPerRun(5, func() { _, err = applier.Apply(s.State, entry.Buf, true) })
		require.NoError(t, err)
		assert.Less(t, perEntry, batch/50.0, line)
	}
}

func TestShortStringStaysPackedWhenItIsChanged(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("MSET", "a", "12", "b", "1934")
	s.Do("APPEND", "a", "34")
	s.Do("SETRANGE", "a", "1", "9")
	assert.Equal(t, s.Do("GET", "b"), s.Do("GET", "a"))
	assert.Equal(t, s.Do("MEMORY", "USAGE", "b"), s.Do("MEMORY", "USAGE", "a"))
	assert.Equal(t, "$3\r\nraw\r\n", s.Do("OBJECT", "ENCODING", "a"))
}
