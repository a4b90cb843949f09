//go:build redis

package glob

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/wire"
)

func TestRandomPatternsMatchAsInRedis(t *testing.T) {
	conn, err := wire.Dial(oracle.Start(t, oracle.Redis74).Addr)
	require.NoError(t, err)
	defer conn.Close()
	random := rand.New(rand.NewPCG(1, 1))
	word := func(alphabet string, longest int) string {
		b := make([]byte, random.IntN(longest+1))
		for i := range b {
			b[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(b)
	}

	keys := map[string]bool{}
	for range 500 {
		key := word("aaabbc*?[]^-\\\x00\xe9", 5)
		keys[key] = true
		_, err := conn.Do("SET", key, "")
		require.NoError(t, err)
	}
	for range 20000 {
		pattern := word("aabc***?[[]]^--\\\x00\xe9", 8)
		if pattern == "*" {
			continue // KEYS takes it to mean everything, without matching.
		}
		reply, err := conn.Do("KEYS", pattern)
		require.NoError(t, err)
		theirs := map[string]bool{}
		for _, item := range reply.Items {
			theirs[string(item.Text)] = true
		}
		for key := range keys {
			if Match([]byte(pattern), []byte(key)) != theirs[key] {
				t.Fatalf("Redis says %v for %q on %q", theirs[key], pattern, key)
			}
		}
	}
}
