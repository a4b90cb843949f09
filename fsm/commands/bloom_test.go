package commands_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// checkBloomScript runs lines of the form "command => reply", where | ends a line of the reply.
func checkBloomScript(t *testing.T, s *fsmtest.Store, script string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		command, reply, _ := strings.Cut(strings.TrimSpace(line), " => ")
		assert.Equal(t, strings.ReplaceAll(reply+"|", "|", "\r\n"), s.Do(strings.Fields(command)...), command)
	}
}

func TestBloomRepliesInBothProtocols(t *testing.T) {
	s := fsmtest.New(t)
	checkBloomScript(t, s, `
		BF.MEXISTS k a b => *2|:0|:0
		BF.CARD k => :0
		BF.INFO k => -ERR not found
		BF.INSERT k NOCREATE ITEMS a => -ERR not found
		BF.ADD k a => :1
		BF.ADD k a => :0
		BF.MADD k a b b => *3|:0|:1|:0
		BF.INSERT k CAPACITY 5 NOCREATE ITEMS items => *1|:1
		BF.EXISTS k b => :1
		BF.CARD k => :3
		BF.INFO k => *10|+Capacity|:100|+Size|:304|+Number of filters|:1|+Number of items inserted|:3|+Expansion rate|:2
		BF.INFO k items => *1|:3
		BF.INFO k x => -Invalid information value
		BF.RESERVE k 0.1 10 => -ERR item exists
		TYPE k => +MBbloom--
		BF.INSERT grown CAPACITY 2 ERROR 0.0001 EXPANSION 3 ITEMS a b c => *3|:1|:1|:1
		BF.INFO grown CAPACITY => *1|:8`)
	s.Reload()
	s.Proto = resp.RESP3
	checkBloomScript(t, s, `
		BF.ADD k c => #t
		BF.MADD k c d => *2|#f|#t
		BF.EXISTS k e => #f
		BF.MEXISTS k a e => *2|#t|#f
		BF.INFO grown FILTERS => %1|+Number of filters|:2`)
}

func TestNonScalingBloomRefusesNewItemsWhenFull(t *testing.T) {
	checkBloomScript(t, fsmtest.New(t), `
		BF.RESERVE k 0.001 2 NONSCALING => +OK
		BF.MADD k a b c a => *3|:1|:1|-ERR non scaling filter is full
		BF.ADD k c => -ERR non scaling filter is full
		BF.ADD k a => :0
		BF.CARD k => :2
		BF.INFO k EXPANSION => *1|$-1
		BF.INSERT one CAPACITY 1 EXPANSION 0 ITEMS a b => *2|:1|-ERR non scaling filter is full
		BF.INSERT two CAPACITY 1 NONSCALING ITEMS a b => *2|:1|-ERR non scaling filter is full`)
}

func TestBadBloomCommandsLeaveNoKey(t *testing.T) {
	checkBloomScript(t, fsmtest.New(t), `
		BF.RESERVE k x 1 => -ERR bad error rate
		BF.RESERVE k 0 1 => -ERR error rate must be in the range (0.000000, 1.000000)
		BF.RESERVE k 1 1 => -ERR error rate must be in the range (0.000000, 1.000000)
		BF.RESERVE k 0.1 x => -ERR bad capacity
		BF.RESERVE k 0.1 0 => -ERR capacity must be in the range [1, 1073741824]
		BF.RESERVE k 0.1 1000000000000 => -ERR capacity must be in the range [1, 1073741824]
		BF.RESERVE k 0.01 390000000 => -ERR the filter would be larger than the limit
		BF.RESERVE k 0.1 1 EXPANSION => -ERR no expansion
		BF.RESERVE k 0.1 1 EXPANSION x => -ERR bad expansion
		BF.RESERVE k 0.1 1 EXPANSION 32769 => -ERR expansion must be in the range [0, 32768]
		BF.RESERVE k 0.1 1 NONSCALING EXPANSION 2 => -Nonscaling filters cannot expand
		BF.INSERT k CAPACITY 1000000000000 ITEMS a => -Bad capacity
		BF.INSERT k CAPACITY 1000000000 ITEMS a => -ERR the filter would be larger than the limit
		BF.INSERT k ERROR 2 ITEMS a => -Bad error rate
		BF.INSERT k EXPANSION -1 ITEMS a => -Bad expansion
		BF.INSERT k x ITEMS a => -Unknown argument received
		BF.INSERT k NOCREATE ITEMS => -ERR wrong number of arguments for 'bf.insert' command
		BF.INSERT k CAPACITY 5 => -ERR wrong number of arguments for 'bf.insert' command
		DBSIZE => :0
		SET k v => +OK
		BF.ADD k a => -WRONGTYPE Operation against a key holding the wrong kind of value
		BF.MEXISTS k a => -WRONGTYPE Operation against a key holding the wrong kind of value`)
}

func TestBloomStopsGrowingAtItsLimits(t *testing.T) {
	s := fsmtest.New(t)
	checkBloomScript(t, s, `
		BF.RESERVE largest 0.01 389000000 => +OK
		BF.ADD largest a => :1
		BF.RESERVE layers 1e-9 1 EXPANSION 1 => +OK
		BF.RESERVE bytes 1e-9 4000 EXPANSION 32768 => +OK`)
	for key, items := range map[string]int{"layers": 1024, "bytes": 4000} {
		args := []string{"BF.MADD", key}
		for i := range items + 10 {
			args = append(args, strconv.Itoa(i))
		}
		want := "*" + strconv.Itoa(items+1) + "\r\n" + strings.Repeat(":1\r\n", items) + "-ERR the filter would be larger than the limit\r\n"
		assert.Equal(t, want, s.Do(args...), key)
	}
	s.Reload()
}
