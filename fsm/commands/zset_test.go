package commands_test

import (
	"fmt"
	"slices"
	"strconv"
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

// fillZSet adds the members m000000, m000001 and so on, with their number times step as score.
func fillZSet(s *fsmtest.Store, key string, n, step int) {
	for first := 0; first < n; first += 1000 {
		args := []string{"ZADD", key}
		for i := first; i < min(n, first+1000); i++ {
			args = append(args, strconv.Itoa(i*step), fmt.Sprintf("m%06d", i))
		}
		s.Do(args...)
	}
}

func TestBlockingZSetCommandsSayWhatTheyWaitFor(t *testing.T) {
	s := fsmtest.New(t)
	for _, line := range []string{"BZPOPMIN a b 1.5", "BZPOPMAX a b 1.5", "BZMPOP 1.5 2 a b MAX COUNT 3"} {
		args := fsmtest.Args(strings.Fields(line)...)
		request, err := s.Request(args)
		require.NoError(t, err)
		result := s.Run(request)
		require.Equal(t, fsm.Blocked, result.Fate, line)
		want := commands.Wait{Keys: fsmtest.Args("a", "b"), Type: value.TypeZSet, Timeout: 1500 * time.Millisecond, Args: args}
		assert.Equal(t, &want, result.Wait, line)
	}
}

func TestZSetCommandsRefuseHugeWork(t *testing.T) {
	s, refused := fsmtest.New(t), "-"+commands.ErrBudget.Error()+"\r\n"
	fillZSet(s, "k", 10_000, 1)
	assert.Equal(t, refused, s.Do("ZRANDMEMBER", "k", "-1000000000"))
	for _, command := range []string{"ZUNIONSTORE", "ZINTERSTORE", "ZDIFFSTORE"} {
		assert.Equal(t, refused, s.Do(append([]string{command, "k", "5000"}, slices.Repeat([]string{"k"}, 5000)...)...), command)
	}
	assert.Equal(t, ":10000\r\n", s.Do("ZUNIONSTORE", "k", "3", "k", "k", "k"))
}

func TestRangesOfMembersInALargeZSet(t *testing.T) {
	for _, step := range []int{0, 1} {
		s := fsmtest.New(t)
		fillZSet(s, "k", 5000, step)
		assert.Equal(t, ":1000\r\n", s.Do("ZLEXCOUNT", "k", "[m001", "(m002"))
		assert.Equal(t, ":2\r\n", s.Do("ZRANGESTORE", "d", "k", "[m004000", "-", "BYLEX", "REV", "LIMIT", "1", "2"))
		assert.Equal(t, "*2\r\n$7\r\nm003998\r\n$7\r\nm003999\r\n", s.Do("ZRANGE", "d", "0", "-1"))
		assert.Equal(t, ":4998\r\n", s.Do("ZREMRANGEBYLEX", "k", "(m000000", "[m004998"))
		s.Reload()
		assert.Equal(t, "*2\r\n$7\r\nm000000\r\n$7\r\nm004999\r\n", s.Do("ZRANGEBYLEX", "k", "-", "+"))
	}
}

func TestGeoSearchStoresTheNearestWithRedisDistances(t *testing.T) {
	s := fsmtest.New(t)
	s.Do("GEOADD", "k", "13.361389", "38.115556", "Palermo", "15.087269", "37.502669", "Catania", "17.2415", "38.788135", "edge")
	assert.Equal(t, ":2\r\n", s.Do("GEOSEARCHSTORE", "d", "k", "FROMLONLAT", "15", "37", "BYBOX", "400", "400", "km", "COUNT", "2", "STOREDIST"))
	assert.Equal(t, "*4\r\n$7\r\nCatania\r\n$16\r\n56.4412578701582\r\n$7\r\nPalermo\r\n$18\r\n190.44242984775784\r\n",
		s.Do("ZRANGE", "d", "0", "-1", "WITHSCORES"))
}

func BenchmarkZSet(b *testing.B) {
	for _, size := range []int{100, 1_000_000} {
		s := fsmtest.New(b)
		fillZSet(s, "k", size, 1)
		for _, line := range []string{"ZINCRBY k 7 #", "ZSCORE k #", "ZRANK k #", "ZRANGE k 50 59 WITHSCORES"} {
			lines := make([][][]byte, min(size, 50_000))
			for i := range lines {
				lines[i] = fsmtest.Args(strings.Fields(strings.Replace(line, "#", fmt.Sprintf("m%06d", i*7919%size), 1))...)
			}
			b.Run(fmt.Sprint(strings.Fields(line)[0], "/", size), func(b *testing.B) {
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					s.DoBytes(lines[i%len(lines)])
				}
			})
		}
	}
}
