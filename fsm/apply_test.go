package fsm_test

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	null      = "$-1\r\n"
	nullArray = "*-1\r\n"
)

// command returns the request for a line of words.
func command(t testing.TB, line string) *fsm.Request {
	r, err := (&fsmtest.Store{Proto: resp.RESP2}).Request(fsmtest.Args(strings.Fields(line)...))
	require.NoError(t, err)
	return r
}

func transaction(t testing.TB, lines ...string) *fsm.Request {
	r := &fsm.Request{Transaction: true, Slot: fsm.NoSlot, Proto: resp.RESP2}
	for _, line := range lines {
		r.Cmds = append(r.Cmds, command(t, line).Cmds...)
	}
	return r
}

func entryOf(h fsm.Header, requests ...*fsm.Request) []byte {
	var entry fsm.Entry
	entry.Begin(h)
	for _, r := range requests {
		entry.AddRequest(r)
	}
	return entry.Buf
}

func TestATransactionRunsOnPastAnError(t *testing.T) {
	s := fsmtest.New(t)
	r := transaction(t, "SET k a", "INCR k", "APPEND k b", "GET k", "GET k")
	r.Cmds[4].DB = 1
	assert.Equal(t, "*5\r\n+OK\r\n-ERR value is not an integer or out of range\r\n:2\r\n$2\r\nab\r\n"+null, string(s.Run(r).Reply))
}

func TestAWatchAbortsOnAChangeOrOnAnotherShard(t *testing.T) {
	s := fsmtest.New(t)
	exec := func(since fsm.Version) string {
		r := transaction(t, "INCR runs")
		r.Watches = []fsm.Watch{{Key: []byte("k"), Since: since}}
		return string(s.Run(r).Reply)
	}
	since := s.Run(command(t, "EXISTS k")).Version
	s.Reload()
	assert.Equal(t, "*1\r\n:1\r\n", exec(since))
	assert.Equal(t, nullArray, exec(fsm.Version{Shard: since.Shard + 1, Requests: since.Requests}))

	s.Do("SET", "k", "v")
	s.Do("DEL", "k")
	s.Reload()
	assert.Equal(t, nullArray, exec(since))
	assert.Equal(t, "$1\r\n1\r\n", s.Do("GET", "runs"))
}

func TestASlotOfAnotherShardIsRefused(t *testing.T) {
	s := fsmtest.New(t)
	s.State = fsm.New(0, 42, slots.Ranges{{0, 99}})
	for _, r := range []*fsm.Request{command(t, "SET k v"), command(t, "GET k"), transaction(t, "SET k v")} {
		r.Slot = slots.Of([]byte("k"))
		assert.Equal(t, fsm.Result{Fate: fsm.WrongSlot}, s.Run(r))
	}
	assert.Zero(t, s.State.Keys().Stats(0))
}

func TestAFullShardRefusesOnlyWhatCouldAddData(t *testing.T) {
	const oom = "OOM command not allowed when used memory > 'maxmemory'.\r\n"
	outcome, err := new(fsm.Applier).Apply(fsmtest.New(t).State, entryOf(fsm.Header{MaxBytes: 1},
		command(t, "SET a 1"), command(t, "SET b 2"), transaction(t, "DEL a", "SET b 2"),
		command(t, "MGET a b"), command(t, "DEL a"), command(t, "SET b 2"),
	), true)
	require.NoError(t, err)
	var replies []string
	for _, result := range outcome.Results {
		replies = append(replies, string(result.Reply))
	}
	assert.Equal(t, []string{
		"+OK\r\n", "-" + oom, "-EXECABORT Transaction discarded because of: " + oom,
		"*2\r\n$1\r\n1\r\n" + null, ":1\r\n", "+OK\r\n",
	}, replies)
}

func TestOnlyAReadThatDependsOnTheTimeNeedsTheLog(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("SET", "lasting", "v")
	s.Do("SET", "lease", "v", "PX", "100")
	digest := s.State.Digest()
	var reader fsm.Reader
	for _, tc := range []struct {
		line    string
		elapsed int64
		want    fsm.Fate
	}{
		{"PTTL lease", 0, fsm.Done},
		{"PTTL lease", 1, fsm.NeedsLog},
		{"TTL lease", 50, fsm.Done},
		{"GET lease", 100, fsm.Done},
		{"GET lease", 101, fsm.NeedsLog},
		{"PEXPIRETIME lease", 100, fsm.Done},
		{"KEYS *", 101, fsm.NeedsLog},
		{"SCAN 0", 101, fsm.NeedsLog},
		{"TTL lasting", 101, fsm.Done},
		{"TTL absent", 101, fsm.Done},
	} {
		result, buf := reader.Read(s.State, command(t, tc.line), s.Now+tc.elapsed, 1, []byte("earlier"))
		assert.Equal(t, tc.want, result.Fate, "%s after %d ms", tc.line, tc.elapsed)
		assert.Equal(t, "earlier"+string(result.Reply), string(buf))
	}
	assert.Equal(t, digest, s.State.Digest())
}

func TestLogTimeNeverGoesBack(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("SET", "k", "v", "PX", "1000")
	s.Now += 600
	assert.Equal(t, ":400\r\n", s.Do("PTTL", "k"))
	s.Now += 600
	latest := s.Now
	s.Do("SET", "other", "v", "PX", "50")

	s.Now -= 5000
	s.Reload()
	assert.Equal(t, null, s.Do("GET", "k"))
	assert.Equal(t, ":50\r\n", s.Do("PTTL", "other"))
	assert.Equal(t, latest, s.State.Now())
}

func TestAReadWhoseReplyIsTooLargeGetsAnError(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("SETRANGE", "small", "70000000", "x")
	s.Do("SETRANGE", "huge", "536870911", "x")
	assert.Equal(t, "-ERR the reply is larger than the limit\r\n", s.Do("MGET", "small", "huge"))
}

func BenchmarkApply(b *testing.B) {
	value := strings.Repeat("v", 64)
	for _, line := range []string{"SET # " + value, "SET # " + value + " EX 100", "INCR #", "INCRBYFLOAT # 0.1"} {
		b.Run(strings.Replace(line, value, "v", 1), func(b *testing.B) {
			const batch = 100
			var entries [][]byte
			for requests := range slices.Chunk(benchmarkRequests(b, line), batch) {
				entries = append(entries, entryOf(fsm.Header{Now: 1, MaxBytes: math.MaxInt64}, requests...))
			}
			state, applier := fsmtest.New(b).State, new(fsm.Applier)
			b.ReportAllocs()
			b.ResetTimer()
			for i := range b.N / batch {
				if _, err := applier.Apply(state, entries[i%len(entries)], true); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkReadGet(b *testing.B) {
	s, requests := fsmtest.New(b), benchmarkRequests(b, "GET #")
	for _, r := range benchmarkRequests(b, "SET # "+strings.Repeat("v", 64)) {
		s.Run(r)
	}
	var reader fsm.Reader
	var buf []byte
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		_, buf = reader.Read(s.State, requests[i%len(requests)], s.Now, 1, buf[:0])
	}
}

// benchmarkRequests returns a request for each of many keys, which take the place of # in line.
func benchmarkRequests(b *testing.B, line string) []*fsm.Request {
	requests := make([]*fsm.Request, 100_000)
	for i := range requests {
		requests[i] = command(b, strings.Replace(line, "#", "key:"+strconv.Itoa(i), 1))
	}
	return requests
}
