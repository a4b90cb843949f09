package dump_test

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/dump"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/slots"
)

func filled(t *testing.T) *fsmtest.Store {
	s := fsmtest.New(t)
	serve(t, s).fill(t)
	serve(t, s).run(t, `
		BF.INSERT bloom CAPACITY 10 ITEMS`+series("item#", 300)+`
		PEXPIREAT bloom `+future+`
		BF.INSERT bloom:large CAPACITY 200000 ITEMS`+series("item#", 500))
	return s
}

func TestRestoreUndoesDump(t *testing.T) {
	from, to := serve(t, filled(t)), fsmtest.New(t)
	for _, key := range leaves(from("KEYS", "*")) {
		deadline := strings.Replace(string(from("PEXPIRETIME", key).Text), "-1", "0", 1)
		require.Equal(t, ok, to.Do("RESTORE", key, deadline, string(from("DUMP", key).Text), "ABSTTL"), key)
		if key != "hll" {
			assert.Equal(t, string(from("OBJECT", "ENCODING", key).Raw), to.Do("OBJECT", "ENCODING", key), key)
		}
	}
	to.Reload()
	requireSame(t, from.contents(), serve(t, to).contents())
}

func TestBackupLoadsWholeOrInPieces(t *testing.T) {
	s := filled(t)
	s.Do("COPY", "hash", "elsewhere", "DB", "15")
	want := serve(t, s).contents()
	s.Do("SET", "expired", "v", "PX", "1")
	s.Do("FLOTILLA", "LOAD", "unfinished", "id", "0", "FRAGMENT", "x")
	s.Now += 2
	for _, size := range []int{100, 1 << 20} {
		loaded := load(t, backUp(t, s), size)
		loaded.Reload()
		requireSame(t, want, serve(t, loaded).contents())
		loaded.DB = 15
		assert.Equal(t, ":2\r\n", loaded.Do("HLEN", "elsewhere"))
	}
}

// loadOf returns the steps that load what a script leaves in the key k, without the one that ends them.
func loadOf(t *testing.T, id, script string) (steps [][]string, want map[string][]string) {
	s := fsmtest.New(t)
	serve(t, s).run(t, script)
	commandsOf(t, backUp(t, s), id, 30, func(_ int, args []string) { steps = append(steps, args) })
	require.Greater(t, len(steps), 4)
	return steps[:len(steps)-1], serve(t, s).contents()
}

func runAll(t *testing.T, s *fsmtest.Store, steps [][]string) {
	t.Helper()
	for _, step := range steps {
		require.Equal(t, ok, s.Do(step...))
	}
}

var listScript = "RPUSH k " + strings.Repeat("x", 200) + series("element#", 10)

func TestResentStepsAreAppliedOnceAndTheKeyAppearsOnlyAtTheEnd(t *testing.T) {
	for _, script := range []string{
		listScript,
		series("XADD k #-1 a b\n", 5) + "XGROUP CREATE k g 0\nXREADGROUP GROUP g c STREAMS k >",
		"BF.MADD k item1 item2 item3",
	} {
		steps, want := loadOf(t, "run", script)
		s := fsmtest.New(t)
		for i := range steps {
			require.Equal(t, ":0\r\n", s.Do("EXISTS", "k"))
			runAll(t, s, steps[:i+1])
			s.Reload()
		}
		runAll(t, s, append(steps, []string{"FLOTILLA", "ENDLOAD", "k", "run"}))
		requireSame(t, want, serve(t, s).contents())
	}
}

func TestInterruptedLoadCanBeRunAgainOrExpires(t *testing.T) {
	first, _ := loadOf(t, "first", listScript)
	second, want := loadOf(t, "second", listScript)
	s := fsmtest.New(t)
	runAll(t, s, first[:len(first)-2])
	runAll(t, s, second[:2])
	assert.Contains(t, s.Do(first[len(first)-2]...), "start it again")
	assert.Contains(t, s.Do(second[3]...), "step of the load is missing")
	runAll(t, s, second[2:])
	s.Now += 11 * 60 * 1000
	requireSame(t, want, serve(t, s).contents())
}

func TestLoadThatLostAnyOfItsKeysNeverFinishes(t *testing.T) {
	steps, _ := loadOf(t, "run", listScript)
	for i := 1; i < len(steps); i++ {
		for _, role := range []string{"progress", "value", "partial"} {
			s, staging := fsmtest.New(t), dump.StagingKey([]byte("k"), role)
			require.Equal(t, slots.Of([]byte("k")), slots.Of(staging))
			if runAll(t, s, steps[:i]); s.Do("DEL", string(staging)) == ":1\r\n" {
				for _, step := range steps[i:] {
					assert.Contains(t, s.Do(step...), "start it again")
				}
				assert.Equal(t, ":0\r\n", s.Do("EXISTS", "k"))
			}
		}
	}
}

func TestLoadReplacesOnlyIfTold(t *testing.T) {
	steps, want := loadOf(t, "run", listScript)
	s, commit := fsmtest.New(t), steps[len(steps)-1]
	s.Do("SET", "k", "old")
	runAll(t, s, steps[:len(steps)-1])
	assert.Contains(t, s.Do(commit...), "-BUSYKEY")
	runAll(t, s, [][]string{append(commit, "REPLACE"), {"FLOTILLA", "ENDLOAD", "k", "run"}})
	requireSame(t, want, serve(t, s).contents())
}

func TestLoadOutlastsTheFieldsLoadedSoFar(t *testing.T) {
	steps, _ := loadOf(t, "run", "HSET k"+series("field# value", 9)+"\nHPEXPIRE k 5 FIELDS 8"+series("field#", 8))
	s := fsmtest.New(t)
	s.Now += 10
	runAll(t, s, steps)
	assert.Equal(t, []string{"field9"}, leaves(serve(t, s)("HKEYS", "k")))
}

func TestCorruptPayloadsAreRefusedAndChangeNothing(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("SET", "k", "old")
	for name, body := range corruptBodies() {
		assert.Equal(t, "-ERR Bad data format\r\n", s.Do("RESTORE", "k", "0", sealed(body), "REPLACE"), name)
	}
	assert.Equal(t, "$3\r\nold\r\n", s.Do("GET", "k"))
	assert.Equal(t, ok, s.Do("RESTORE", "k", "0", sealed(soundStream), "REPLACE"))
}

func TestCompressedPayloadIsChargedForWhatItBecomes(t *testing.T) {
	const runs = 70_000 // Each makes 132 elements, which together cost more than the budget.
	header := binary.LittleEndian.AppendUint32(nil, 6+2+264*runs+1)
	compressed := "\x07" + string(header) + "\xff\xff\x01\x01" + strings.Repeat("\xe0\xff\x01", runs) + "\x00\xff"
	body := binary.BigEndian.AppendUint32([]byte("\x12\x01\x02\xc3\x80"), uint32(len(compressed)))
	body = binary.BigEndian.AppendUint32(append(body, 0x80), binary.LittleEndian.Uint32(header))
	s := fsmtest.New(t)
	assert.Equal(t, "-"+string(commands.ErrBudget)+"\r\n", s.Do("RESTORE", "k", "0", sealed(string(body)+compressed)))
}

func TestOldEncodingsAreRestored(t *testing.T) {
	for name, old := range oldEncodings() {
		got, want := fsmtest.New(t), serve(t, fsmtest.New(t))
		require.Equal(t, ok, got.Do("RESTORE", "k", "0", sealed(old.body)), name)
		want.run(t, old.script)
		assert.Equal(t, want.contents(), serve(t, got).contents(), name)
	}
}

func TestReleasedEntriesOfRedis8StayPending(t *testing.T) {
	s := fsmtest.New(t)
	body := "\x1b" + streamOf(1, 2)[1:] + "\x01\x01g\x02\x00\x02\x01" + pending(2) + "\x00\x01" + rawID(2) + "\x05\x05\x00\x00\x00"
	require.Equal(t, ok, s.Do("RESTORE", "k", "0", sealed(body)))
	assert.Equal(t, []string{"1", "2-0", "2-0", "", "1"}, leaves(serve(t, s)("XPENDING", "k", "g")))
}

// FuzzRestore checks that whatever is accepted, as a payload or a piece, can be saved and dumped.
func FuzzRestore(f *testing.F) {
	f.Add(soundStream)
	f.Add("\x08\x05\x14\x02\x01a\x01b\x01\x01" + "\x07\x01\x01g" + "\x08\x11\x01g\x01\x01" + "\x0b\x11\x01g\x01\x01")
	for _, old := range oldEncodings() {
		f.Add(old.body)
	}
	for _, body := range corruptBodies() {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		s := fsmtest.New(t)
		s.Do("RESTORE", "k", "0", sealed(body))
		if s.Do("FLOTILLA", "LOAD", "k", "id", "0", "PIECE", body) == ok {
			s.Reload()
			s.Do("FLOTILLA", "LOAD", "k", "id", "1", "COMMIT", "0")
		}
		if payload := serve(t, s)("DUMP", "k"); !payload.Null {
			require.Equal(t, ok, s.Do("RESTORE", "copy", "0", string(payload.Text)))
			s.Reload()
		}
	})
}
