package compat

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/node/settings"
)

const listSize = "list-max-listpack-size"

var (
	thresholdNames = strings.Fields(`
		hash-max-listpack-entries hash-max-listpack-value set-max-intset-entries set-max-listpack-entries
		set-max-listpack-value zset-max-listpack-entries zset-max-listpack-value stream-node-max-entries
		stream-node-max-bytes hll-sparse-max-bytes`)
	listSizes = []int{-9, -5, -2, -1, 0, 1, 2, 3, 5, 128, math.MaxInt32}
)

func randomThresholds(rng *rand.Rand) settings.Texts {
	sizes := []int{0, 1, 2, 5, 20, 64, 128, 512, 4096, math.MaxInt}
	texts := settings.Texts{listSize: strconv.Itoa(listSizes[rng.IntN(len(listSizes))])}
	for _, name := range thresholdNames {
		texts[name] = strconv.Itoa(sizes[rng.IntN(len(sizes))])
	}
	return texts
}

func thresholdsOf(texts settings.Texts) value.Config {
	return settings.Defaults().With(texts).Thresholds()
}

func TestDefaultSettingsAreTheThresholdsOfANewShard(t *testing.T) {
	assert.Equal(t, value.DefaultConfig(0), thresholdsOf(nil))
}

func TestHugeThresholdsLeaveCompactValuesBounded(t *testing.T) {
	s, huge := fsmtest.New(t), settings.Texts{}
	for _, name := range thresholdNames {
		huge[name] = strconv.Itoa(math.MaxInt)
	}
	s.SetThresholds(thresholdsOf(huge))
	for _, kind := range []struct{ add, large string }{{"HSET", "hashtable"}, {"SADD", "hashtable"}, {"ZADD", "skiplist"}} {
		add := func(key string, from, to, length int) string {
			args := []string{kind.add, kind.add + key}
			for i := from; i < to; i++ {
				args = append(args, strconv.Itoa(i), strings.Repeat("x", length)+strconv.Itoa(i))
			}
			s.Do(args...)
			return s.Do("OBJECT", "ENCODING", kind.add+key)
		}
		assert.Contains(t, add("long", 0, 10, 100_000), "listpack", kind.add)
		assert.Contains(t, add("long", 10, 11, 100_000), kind.large, kind.add)
		assert.Contains(t, add("many", 0, 1000, 1), "listpack", kind.add)
		assert.Contains(t, add("many", 1000, 20_000, 1), kind.large, kind.add)
	}
	s.Do("ZADD", "other", "1", strings.Repeat("a", 600_000))
	s.Do("ZADD", "another", "1", strings.Repeat("b", 600_000))
	s.Do("ZUNIONSTORE", "union", "2", "other", "another")
	assert.Contains(t, s.Do("OBJECT", "ENCODING", "union"), "skiplist")
}

func TestListsRestoreWhateverTheThresholdsHaveBecome(t *testing.T) {
	s, long := fsmtest.New(t), strings.Repeat("x", 10_000)
	s.Do("RPUSH", "lone", long)
	s.SetThresholds(thresholdsOf(settings.Texts{listSize: "-5"}))
	s.Reload()
	s.Do("RPUSH", "packed", long, long)
	s.SetThresholds(thresholdsOf(settings.Texts{listSize: "-1"}))
	s.Reload()
	assert.Contains(t, s.Do("OBJECT", "ENCODING", "lone"), "quicklist")
	assert.Contains(t, s.Do("OBJECT", "ENCODING", "packed"), "listpack")
}
