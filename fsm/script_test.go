package fsm_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/slots"
)

func scriptRequest(t *testing.T, s *fsmtest.Store, args ...string) *fsm.Request {
	r, err := s.Request(fsmtest.Args(args...))
	require.NoError(t, err)
	return r
}

var longScript = "return redis.call('incr', KEYS[1]) --" + strings.Repeat("x", 10_000)

func TestAScriptsTextGoesThroughTheLogOnce(t *testing.T) {
	s := fsmtest.New(t)
	var shipped fsm.Shipped
	run := func(script string) (reply string, entryBytes int) {
		outcome := s.Apply(func(e *fsm.Entry) {
			e.Shipped = &shipped
			e.AddRequest(scriptRequest(t, s, "EVAL", script, "1", "k"))
			entryBytes = len(e.Buf)
		})
		return string(outcome.Results[0].Reply), entryBytes
	}
	_, size := run(longScript)
	assert.Greater(t, size, len(longScript))
	s.Reload()
	reply, size := run(longScript)
	assert.Equal(t, ":2\r\n", reply)
	assert.Less(t, size, 100)

	stale := shipped
	shipped.StartOver()
	run("return 1")
	shipped = stale
	reply, _ = run(longScript)
	assert.Contains(t, reply, "-NOSCRIPT", "starting over drops what the shard held")
}

func TestForwardedRequestsCarryEachScriptOnce(t *testing.T) {
	s := fsmtest.New(t)
	r := scriptRequest(t, s, "EVAL", longScript, "1", "k")
	var frame codec.Writer
	fsm.EncodeRequests(&frame, []fsm.Request{*r, *r})
	assert.Less(t, len(frame.Buf), len(longScript)+200)
	requests := fsm.DecodeRequests(codec.NewReader(frame.Buf), nil)
	require.Len(t, requests, 2)
	for i := range requests {
		assert.Same(t, r.Cmds[0].Script, requests[i].Cmds[0].Script, "it is not compiled again")
		assert.Equal(t, ":"+strconv.Itoa(i+1)+"\r\n", string(s.Run(&requests[i]).Reply))
	}
}

func TestHowFarAScriptMayReach(t *testing.T) {
	const ok, otherSlot, hint = ":", "do not hash to the same slot script", "--shards 1"
	for script, want := range map[string][4]string{ // On part of the slots and on all, first on the cluster port.
		"return redis.call('exists', '{b}other')":            {ok, ok, ok, ok},
		"return redis.call('exists', 'other')":               {otherSlot, otherSlot, hint, ok},
		"return redis.call('exists', KEYS[1], 'other')":      {"Command 'exists'", "Command 'exists'", hint, ok},
		"return redis.call('spublish', 'other', 'm')":        {otherSlot, otherSlot, hint, ok},
		"return #redis.call('sort', KEYS[1], 'by', 'w*')":    {"denied", "denied", "denied", ok},
		"return #redis.call('sort', KEYS[1], 'by', '{b}w*')": {ok, ok, ok, ok},
		"return redis.call('dbsize')":                        {"non local", ok, hint, ok},
		"#!lua flags=no-cluster\nreturn 1":                   {"no-cluster", "no-cluster", "no-cluster", ok},
	} {
		for i := range want {
			s := fsmtest.New(t)
			if i%2 == 0 {
				s.State = fsm.New(0, 42, slots.Ranges{{0, slots.Count - 2}})
			}
			r := scriptRequest(t, s, "EVAL", script, "1", "b")
			r.Wide = i >= 2
			reply := string(s.Run(r).Reply)
			assert.Contains(t, reply, want[i], "%s, case %d", script, i)
			assert.Equal(t, want[i] == ok, reply[0] == ':', "%s, case %d: %s", script, i, reply)
		}
	}
}

func TestFullMemoryRefusesScriptsByTheirFlags(t *testing.T) {
	const set = "return redis.call('set', KEYS[1], 'v')"
	for script, want := range map[string]string{
		set:                                   "-OOM",
		"redis.call('del', KEYS[1]) " + set:   "+OK",
		"return redis.call('get', KEYS[1])":   "$3",
		"#!lua\nreturn 1":                     "-OOM",
		"#!lua flags=no-writes\nreturn 1":     ":1",
		"#!lua flags=allow-oom\n" + set + " ": "+OK",
	} {
		s := fsmtest.New(t)
		s.Do("SET", "k", "old")
		var entry fsm.Entry
		entry.Begin(fsm.Header{Now: s.Now})
		entry.AddRequest(scriptRequest(t, s, "EVAL", script, "1", "k"))
		outcome, err := new(fsm.Applier).Apply(s.State, entry.Buf, true)
		require.NoError(t, err)
		assert.Equal(t, want, string(outcome.Results[0].Reply[:len(want)]), script)
	}
}

func TestReadOnlyScriptsNeedTheLogOnlyForTheTime(t *testing.T) {
	s := fsmtest.New(t)
	s.Now += 123
	var reader fsm.Reader
	read := func(args ...string) fsm.Fate {
		r := scriptRequest(t, s, append(args, "1", "k")...)
		require.True(t, r.ReadOnly())
		result, _ := reader.Read(s.State, r, s.Now, 1, nil)
		return result.Fate
	}
	assert.Equal(t, fsm.Done, read("EVAL_RO", "return redis.call('get', KEYS[1])"))
	assert.Equal(t, fsm.Done, read("EVAL", "#!lua flags=no-writes\nreturn redis.call('get', KEYS[1])"))
	assert.Equal(t, fsm.NeedsLog, read("EVAL_RO", "return redis.call('time')"))
	assert.Equal(t, "*2\r\n$10\r\n1700000000\r\n$6\r\n123000\r\n", s.Do("EVAL_RO", "return redis.call('time')", "1", "k"))
}

func TestATrialEndsAtTheFirstKeyEvenInsidePcall(t *testing.T) {
	s := fsmtest.New(t)
	var trial fsm.Trial
	trial.Run(*scriptRequest(t, s, "EVAL", "pcall(redis.pcall, 'set', 'first', 'v') redis.call('get', 'second')", "0"))
	assert.Equal(t, slots.Of([]byte("first")), trial.Slot)

	trial.Run(*scriptRequest(t, s, "EVAL", "return redis.call('publish', 'c', ARGV[1])", "0", "m"))
	assert.EqualValues(t, fsm.NoSlot, trial.Slot)
	require.Len(t, trial.Messages, 1)
	assert.Equal(t, "m", string(trial.Messages[0].Payload))
}

func TestAScriptThatCallsForEverRunsOutOfBudget(t *testing.T) {
	s := fsmtest.New(t)
	reply := s.Do("EVAL", "redis.call('set', KEYS[1], 'v') while true do redis.pcall('scan', 0, 'count', 1) end", "1", "k")
	assert.Regexp(t, "^-ERR .*budget", reply)
	assert.Equal(t, ":1\r\n", s.Do("EVAL", "return redis.call('strlen', KEYS[1])", "1", "k"))
}

func TestAScriptPastTheSizeLimitIsRefused(t *testing.T) {
	s, script := fsmtest.New(t), "return 1"+strings.Repeat(" ", fsm.MaxScriptBytes-len("return 1"))
	assert.Equal(t, ":1\r\n", s.Do("EVAL", script, "0"))
	assert.Contains(t, s.Do("EVAL", script+" ", "0"), "limit of 1 MiB")
}

func TestScriptsThatDoNotCompileDrawOnTheBudget(t *testing.T) {
	s := fsmtest.New(t)
	r := scriptRequest(t, s, "EVAL", "?"+strings.Repeat(" ", fsm.MaxScriptBytes-1), "1", "k")
	r.Transaction, r.Cmds = true, append(r.Cmds, r.Cmds[0])
	assert.Regexp(t, "^.2\r\n-ERR Error compiling.*\n-ERR the request would take more work", string(s.Run(r).Reply))
}

// spendthrift uses up its budget quickly, as logging has a high price.
const spendthrift = "while true do redis.log(redis.LOG_WARNING, 'x') end"

func TestRequestsPastAnEntrysBudgetArePostponed(t *testing.T) {
	s := fsmtest.New(t)
	var entry fsm.Entry
	entry.Begin(fsm.Header{Now: s.Now, MaxBytes: 1 << 30})
	for _, script := range []string{longScript, spendthrift, spendthrift, longScript} {
		entry.AddRequest(scriptRequest(t, s, "EVAL", script, "1", "k"))
	}
	var applier fsm.Applier
	for _, replying := range []bool{true, false} {
		outcome, err := applier.Apply(s.State, entry.Buf, replying)
		require.NoError(t, err)
		assert.Equal(t, fsm.Postponed, outcome.Results[2].Fate)
		assert.Equal(t, fsm.Postponed, outcome.Results[3].Fate)
	}
	assert.Equal(t, "$1\r\n2\r\n", s.Do("GET", "k"), "once for each entry")
}

func TestReadsShareABudgetForTheirTurn(t *testing.T) {
	s := fsmtest.New(t)
	var reader fsm.Reader
	reader.Read(s.State, scriptRequest(t, s, "EVAL_RO", spendthrift, "1", "k"), s.Now, 1, nil)
	assert.True(t, reader.TurnIsOver())
	reader.BeginTurn()
	assert.False(t, reader.TurnIsOver())
}
