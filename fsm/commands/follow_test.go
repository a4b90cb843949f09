package commands_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/slots"
)

// follows runs lines of "command => start of its reply", in which APPLY and END are for the slot of k.
func follows(t *testing.T, s *fsmtest.Store, script string) {
	marker := string(dump.MarkerKey(slots.Of([]byte("k"))))
	expand := strings.NewReplacer("APPLY", "FLOTILLA APPLY "+marker, "END", "FLOTILLA ENDAPPLY "+marker)
	for line := range strings.Lines(strings.TrimSpace(script)) {
		command, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		reply := s.Do(strings.Fields(expand.Replace(command))...)
		require.True(t, strings.HasPrefix(reply, want), "%s: got %q", line, reply)
		s.Reload()
	}
}

func TestAStepOfAnImportIsAppliedOnceAndInOrder(t *testing.T) {
	follows(t, fsmtest.New(t), `
		MSET k 7 other 1 => +OK
		APPLY 5 0 FLUSHALL => +OK
		APPLY 5 1 INCR k => +OK
		APPLY 5 1 INCR k => +OK
		APPLY 5 0 FLUSHALL => +OK
		APPLY 5 3 INCR k => -ERR an earlier step
		APPLY 5 2 SADD k a => -FAILED WRONGTYPE
		APPLY 5 2 SADD k a => -FAILED
		APPLY 5 3 INCR other => -ERR a step must
		APPLY 5 3 GET k => -ERR a step must
		APPLY 5 3 INCR k => +OK
		APPLY 4 0 FLUSHALL => -ERR another import
		APPLY 6 0 INCR k => +OK
		APPLY 5 4 INCR k => -ERR another import
		END 5 => -ERR another import
		END 6 => +OK
		APPLY 6 1 INCR k => -ERR another import
		INCR k => :4
		DBSIZE => :2`)
}

func TestHeldDeadlinesCountOnlyOnceAnImportHasEnded(t *testing.T) {
	held := func(hold dump.Hold, deadline int64) string { return strconv.FormatInt(hold.Apply(deadline), 10) }
	s := fsmtest.New(t)
	follows(t, s, `
		SET k v PXAT `+held(dump.KeyHold, 1000)+` => +OK
		HSET {k}h past 1 later 2 never 3 => :3
		HPEXPIREAT {k}h `+held(dump.FieldHold, 1000)+` FIELDS 1 past => *1
		HPEXPIREAT {k}h `+held(dump.FieldHold, 7e12)+` FIELDS 1 later => *1
		PEXPIREAT {k}h `+held(dump.KeyHold, 8e12)+` => :1
		EXISTS k => :1
		END 1 => +OK
		END 1 => +OK
		EXISTS k => :0
		HLEN {k}h => :2
		PEXPIRETIME {k}h => :8000000000000`)
	require.Equal(t, "*2\r\n:7000000000000\r\n:-1\r\n", s.Do("HPEXPIRETIME", "{k}h", "FIELDS", "2", "later", "never"))
}
