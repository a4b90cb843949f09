package commands_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func TestBlockingListCommandsSayWhatTheyWaitFor(t *testing.T) {
	s := fsmtest.New(t)
	for line, keys := range map[string][]string{
		"BLPOP a b 1.5":            {"a", "b"},
		"BRPOP a 1.5":              {"a"},
		"BLMPOP 1.5 2 a b LEFT":    {"a", "b"},
		"BLMOVE a b LEFT LEFT 1.5": {"a"},
		"BRPOPLPUSH a b 1.5":       {"a"},
	} {
		args := fsmtest.Args(strings.Fields(line)...)
		request, err := s.Request(args)
		require.NoError(t, err)
		result := s.Run(request)
		require.Equal(t, fsm.Blocked, result.Fate, line)
		want := commands.Wait{Keys: fsmtest.Args(keys...), Type: value.TypeList, Timeout: 1500 * time.Millisecond, Args: args}
		assert.Equal(t, &want, result.Wait, line)
	}
	assert.Equal(t, ":0\r\n", s.Do("DBSIZE"))
}

func TestListIsUntouchedByALongElementThatIsNotAdded(t *testing.T) {
	s, long := fsmtest.New(t), strings.Repeat("x", 9000)
	s.Do("RPUSH", "k", "a")
	assert.Equal(t, "-ERR index out of range\r\n", s.Do("LSET", "k", "4294967296", long))
	assert.Equal(t, ":-1\r\n", s.Do("LINSERT", "k", "AFTER", "absent", long))
	assert.Equal(t, "$8\r\nlistpack\r\n", s.Do("OBJECT", "ENCODING", "k"))
}

func TestSortPatternsMustStayInTheSlotOfTheKey(t *testing.T) {
	const denied = " option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots.\r\n"
	s := fsmtest.New(t)
	for _, pattern := range []string{"#", "t", "{t}w", "{t}*", "{t}[*", "w{t}*->f"} {
		assert.Equal(t, "*0\r\n", s.Do("SORT", "{t}a", "BY", pattern, "GET", pattern), pattern)
	}
	for _, pattern := range []string{"w*", "t*", "{u}*", "*{t}", "?{t}*", "{t?}*", `a\b{t}*`, "{}{t}*"} {
		assert.Equal(t, "-ERR BY"+denied, s.Do("SORT", "{t}a", "BY", pattern), pattern)
		assert.Equal(t, "-ERR GET"+denied, s.Do("SORT_RO", "{t}a", "GET", pattern), pattern)
	}
	assert.Equal(t, "-ERR GET"+denied, s.Do("SORT", "{t}a", "BY", "nosort", "GET", "nosort"))
}

func TestSortAlphaComparesEveryByte(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("RPUSH", "k", "a", "\x00b", "B", "\x00a")
	assert.Equal(t, "*4\r\n$2\r\n\x00a\r\n$2\r\n\x00b\r\n$1\r\nB\r\n$1\r\na\r\n", s.Do("SORT", "k", "ALPHA"))
}

func TestSortDoesNotSeeExpiredKeys(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("RPUSH", "{t}k", "1", "2")
	s.Do("SET", "{t}w1", "7", "PX", "10")
	s.Do("SET", "{t}w2", "5")
	s.Now += 11
	assert.Equal(t, "*2\r\n$-1\r\n$1\r\n5\r\n", s.Do("SORT_RO", "{t}k", "BY", "{t}w*", "GET", "{t}w*"))
}

func TestSortRefusesAHugeResultAndStoresNothing(t *testing.T) {
	s := fsmtest.New(t)
	s.Do(append([]string{"RPUSH", "k"}, slices.Repeat([]string{"1"}, 10_000)...)...)
	reply := s.Do(append([]string{"SORT", "k", "STORE", "k"}, slices.Repeat([]string{"GET", "#"}, 10_000)...)...)
	assert.Equal(t, "-"+commands.ErrBudget.Error()+"\r\n", reply)
	assert.Equal(t, ":10000\r\n", s.Do("LLEN", "k"))
}
