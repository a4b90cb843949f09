package fsm_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
)

const stillBlocked = "(blocked)"

// applyWithWaiters blocks each of the waiters, and then applies one entry that holds them and
// the commands. It returns the replies of both, with spaces for line breaks.
func applyWithWaiters(t *testing.T, s *fsmtest.Store, waiters []string, commands ...string) []string {
	t.Helper()
	request := func(line string) *fsm.Request {
		r, err := s.Request(fsmtest.Args(strings.Fields(line)...))
		require.NoError(t, err)
		return r
	}
	blocked := make([]fsm.Result, len(waiters))
	for i, line := range waiters {
		blocked[i] = s.Run(request(line))
		require.Equal(t, fsm.Blocked, blocked[i].Fate, line)
	}
	outcome := s.Apply(func(e *fsm.Entry) {
		for i, line := range waiters {
			e.AddWaiter(request(line), blocked[i].Wait)
		}
		for _, line := range commands {
			e.AddRequest(request(line))
		}
	})
	replies := make([]string, len(outcome.Results))
	for i, result := range outcome.Results {
		if replies[i] = strings.Join(strings.Fields(string(result.Reply)), " "); result.Fate == fsm.Blocked {
			replies[i] = stillBlocked
		}
	}
	return replies
}

func TestWaitersAreServedInOrderBeforeALaterPop(t *testing.T) {
	replies := applyWithWaiters(t, fsmtest.New(t),
		[]string{"BLPOP q 0", "BRPOP other q 0", "BLMPOP 0 1 q LEFT COUNT 2", "BLPOP q 0"},
		"RPUSH q a b c", "LPOP q")
	require.Equal(t, []string{"*2 $1 q $1 a", "*2 $1 q $1 c", "*2 $1 q *1 $1 b", stillBlocked, ":3", "$-1"}, replies)
}

func TestWaiterOnSeveralKeysIsServedOnce(t *testing.T) {
	replies := applyWithWaiters(t, fsmtest.New(t), []string{"BLPOP a b b 0"}, "RPUSH b 1 2", "RPUSH a 3", "LLEN a", "LLEN b")
	require.Equal(t, []string{"*2 $1 b $1 1", ":2", ":1", ":1", ":1"}, replies)
}

func TestMoveWakesTheWaitersOfItsDestination(t *testing.T) {
	replies := applyWithWaiters(t, fsmtest.New(t),
		[]string{"BLPOP c 0", "BRPOPLPUSH b c 0", "BLMOVE a b LEFT RIGHT 0"},
		"RPUSH a x", "EXISTS a b c")
	require.Equal(t, []string{"*2 $1 c $1 x", "$1 x", "$1 x", ":1", ":0"}, replies)
}

func TestMovesInACircleEachRunOnce(t *testing.T) {
	replies := applyWithWaiters(t, fsmtest.New(t), []string{"BRPOPLPUSH a b 0", "BRPOPLPUSH b a 0"}, "RPUSH a x", "LLEN a")
	require.Equal(t, []string{"$1 x", "$1 x", ":1", ":1"}, replies)
}

func TestMoveToAnotherTypeFailsAndLeavesTheElementForTheNextWaiter(t *testing.T) {
	replies := applyWithWaiters(t, fsmtest.New(t), []string{"BRPOPLPUSH q s 0", "BLPOP q 0"}, "SET s v", "RPUSH q x")
	require.Contains(t, replies[0], "-WRONGTYPE")
	require.Equal(t, "*2 $1 q $1 x", replies[1])
}

func TestKeyOfAnotherTypeWakesNobody(t *testing.T) {
	replies := applyWithWaiters(t, fsmtest.New(t), []string{"BLPOP q 0"}, "SET q v", "DEL q")
	require.Equal(t, []string{stillBlocked, "+OK", ":1"}, replies)
}

func TestListThatArrivesWholeWakesWaiters(t *testing.T) {
	replies := applyWithWaiters(t, fsmtest.New(t), []string{"BLPOP a 0", "BLPOP b 0"},
		"RPUSH source 2 1", "SORT source STORE a", "RENAME source b")
	require.Equal(t, []string{"*2 $1 a $1 1", "*2 $1 b $1 2"}, replies[:2])
}

func TestWaiterIsTriedWhenItsEntryStartsAndNeverInsideATransaction(t *testing.T) {
	s := fsmtest.New(t)
	request := func(args ...string) *fsm.Request {
		r, err := s.Request(fsmtest.Args(args...))
		require.NoError(t, err)
		return r
	}
	pop := request("BLPOP", "q", "0")
	wait := s.Run(pop).Wait

	transaction := request("RPUSH", "q", "x")
	transaction.Cmds, transaction.Transaction = append(transaction.Cmds, request("LPOP", "q").Cmds...), true
	results := s.Apply(func(e *fsm.Entry) { e.AddWaiter(pop, wait); e.AddRequest(transaction) }).Results
	require.Equal(t, fsm.Blocked, results[0].Fate)
	require.Equal(t, "*2\r\n:1\r\n$1\r\nx\r\n", string(results[1].Reply))

	s.Do("RPUSH", "q", "y")
	results = s.Apply(func(e *fsm.Entry) { e.AddWaiter(pop, wait) }).Results
	require.Equal(t, "*2\r\n$1\r\nq\r\n$1\r\ny\r\n", string(results[0].Reply))
}
