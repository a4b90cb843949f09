package commands_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
)

func hashInBothEncodings(t *testing.T, test func(t *testing.T, s *fsmtest.Store)) {
	for encoding, last := range map[string]string{"compact": "3", "hashtable": fmt.Sprintf("%0300d", 3)} {
		t.Run(encoding, func(t *testing.T) {
			s := fsmtest.New(t)
			s.Do("HSET", "h", "a", "1", "b", "2", "c", last)
			test(t, s)
		})
	}
}

// eventsOf applies one command and returns the names of the changes that it makes.
func eventsOf(t *testing.T, s *fsmtest.Store, args ...string) (events []string) {
	r, err := s.Request(fsmtest.Args(args...))
	require.NoError(t, err)
	for _, change := range s.Apply(func(e *fsm.Entry) { e.AddRequest(r) }).Changes {
		events = append(events, change.Event)
	}
	return events
}

func TestFieldsLastExactlyUntilTheirDeadline(t *testing.T) {
	hashInBothEncodings(t, func(t *testing.T, s *fsmtest.Store) {
		s.Do("HPEXPIRE", "h", "1001", "FIELDS", "2", "a", "b")
		require.Equal(t, "*2\r\n:2\r\n:-1\r\n", s.Do("HTTL", "h", "FIELDS", "2", "a", "c"))
		s.Do("HINCRBY", "h", "a", "1")
		s.Do("HSET", "h", "b", "kept")
		s.Now += 1001
		require.Equal(t, "$1\r\n2\r\n", s.Do("HGET", "h", "a"))
		s.Reload()
		s.Now++
		require.Equal(t, ":2\r\n", s.Do("HLEN", "h"))
		s.Now -= 500
		require.Equal(t, "*2\r\n$-1\r\n$4\r\nkept\r\n", s.Do("HMGET", "h", "a", "b"), "a field that was seen gone stays gone")
	})
}

func TestAHashGoesWithItsLastField(t *testing.T) {
	hashInBothEncodings(t, func(t *testing.T, s *fsmtest.Store) {
		s.Do("EXPIRE", "h", "100")
		require.Equal(t, []string{"hexpire"}, eventsOf(t, s, "HEXPIRE", "h", "1", "FIELDS", "3", "a", "b", "c"))
		require.Empty(t, eventsOf(t, s, "HEXPIRE", "h", "9", "NX", "FIELDS", "1", "a"))
		s.Do("RENAME", "h", "moved")
		require.Equal(t, ":100\r\n", s.Do("TTL", "moved"))
		s.Now += 1001
		require.Equal(t, []string{"hexpired", "del", "hset"}, eventsOf(t, s, "HSET", "moved", "a", "1"))
		require.Equal(t, ":-1\r\n", s.Do("TTL", "moved"))
		s.Do("DEL", "moved")
		require.Zero(t, s.State.Keys().Bytes())
	})
}

func TestActiveFieldExpiryIsBoundedAndTheSameAfterASnapshot(t *testing.T) {
	const keys, limit = 6, 17
	replayed, restored, rng := fsmtest.New(t), fsmtest.New(t), rand.New(rand.NewPCG(1, 2))
	left := 0
	for key := range keys {
		for field := range 100 + key%2*500 {
			left++
			key, field, ttl := fmt.Sprint("{t}", key), strconv.Itoa(field), strconv.Itoa(1+rng.IntN(30))
			for _, s := range []*fsmtest.Store{replayed, restored} {
				s.Do("HSET", key, field, "v")
				s.Do("HPEXPIRE", key, "1", "FIELDS", "1", field)
				s.Do("HPEXPIRE", key, ttl, "FIELDS", "1", field)
			}
		}
	}
	replayed.Now, restored.Now = replayed.Now+1, restored.Now+1
	rounds := 0
	for ; replayed.State.Keys().Bytes() > 0; rounds++ {
		require.Less(t, rounds, left)
		restored.Reload()
		for _, s := range []*fsmtest.Store{replayed, restored} {
			s.Now++
			s.Apply(func(e *fsm.Entry) { e.AddExpiry(limit) })
		}
		require.Equal(t, replayed.State.Digest(), restored.State.Digest())
	}
	require.Equal(t, (left+limit-1)/limit, rounds)
}

func hashWithFields(b *testing.B, n int) *fsmtest.Store {
	s := fsmtest.New(b)
	for i := range n {
		s.Do("HSET", "h", fmt.Sprint("field:", i), "value")
	}
	return s
}

func BenchmarkHash(b *testing.B) {
	for _, n := range []int{20, 1_000_000} {
		s := hashWithFields(b, n)
		for _, command := range [][]string{{"HGET", "h", "field:10"}, {"HSET", "h", "field:10", "other"}} {
			args := fsmtest.Args(command...)
			b.Run(fmt.Sprint(command[0], "/", n), func(b *testing.B) {
				for b.Loop() {
					s.DoBytes(args)
				}
			})
		}
	}
}

// One of a million fields falls due before each round, which puts it back with a new TTL.
func BenchmarkHashWithFieldsFallingDue(b *testing.B) {
	const n = 1_000_000
	s := hashWithFields(b, n)
	for i := range n {
		s.Do("HPEXPIRE", "h", strconv.Itoa(i+1), "FIELDS", "1", fmt.Sprint("field:", i))
	}
	s.Now++
	for i := 0; b.Loop(); i++ {
		s.Now++
		field := fmt.Sprint("field:", i%n)
		s.Do("HSET", "h", field, "value")
		s.Do("HPEXPIRE", "h", strconv.Itoa(n-1), "FIELDS", "1", field)
	}
}

func TestFieldInItsLastMillisecondIsAsInRedis(t *testing.T) {
	for value, ttl := range map[string]string{"compact": ":-2", fmt.Sprintf("%070d", 0): ":0"} {
		s := fsmtest.New(t)
		s.Do("HSET", "h", "f", value)
		s.Do("HPEXPIRE", "h", "5", "FIELDS", "1", "f")
		s.Now += 5
		require.Equal(t, "*1\r\n"+ttl+"\r\n", s.Do("HPTTL", "h", "FIELDS", "1", "f"))
		require.Equal(t, ":1\r\n", s.Do("HEXISTS", "h", "f"))
	}
}
