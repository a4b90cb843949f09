//go:build redis

package compat

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/workload"
)

// The size for lists changes only while there are none, as Redis's quicklists keep the one that
// they were made with. The other thresholds change under the values.
func TestEncodingsFollowChangingThresholdsAsInRedis(t *testing.T) {
	const changes, intsetEntries, setEntries = 4, "set-max-intset-entries", "set-max-listpack-entries"
	families := slices.DeleteFunc(chosenFamilies(t), func(f *workload.Family) bool { return f.Oracle != workload.Redis74 })
	local := NewLocal(t, func() int64 { return time.Now().UnixMilli() })
	d, checker := Differential{Oracle: startRedis(t, workload.Redis74)}, &Checker{Target: local}
	rng := rand.New(rand.NewPCG(*seed, 2))
	stream := workload.NewStream(workload.Options{Seed: *seed, Families: families})
	for _, size := range listSizes {
		require.NoError(t, d.compare(checker, []workload.Step{flushAll}))
		for range changes {
			texts, set := randomThresholds(rng), flushAll
			texts[listSize], set.Command = strconv.Itoa(size), workload.Command{"CONFIG", "SET"}
			// Otherwise the encoding of a union depends on the random order of Redis's hash tables.
			if cfg := thresholdsOf(texts); cfg.SetMaxIntsetEntries < cfg.SetMaxListpackEntries {
				texts[intsetEntries], texts[setEntries] = texts[setEntries], texts[intsetEntries]
			}
			// With smaller nodes, Redis 7.4 corrupts its own streams and crashes.
			if thresholdsOf(texts).StreamNodeMaxBytes < 4096 {
				texts["stream-node-max-bytes"] = "0"
			}
			for name, text := range texts {
				set.Command = append(set.Command, name, text)
			}
			replies, err := d.Oracle.Run([]workload.Step{set})
			require.NoError(t, err)
			require.Equal(t, "OK", string(replies[0].Text))
			local.store.SetThresholds(thresholdsOf(texts))

			var steps []workload.Step
			for range cmp.Or(*commandCount, 40_000) / len(listSizes) / changes {
				steps = append(steps, stream.Next()...)
			}
			steps = slices.DeleteFunc(steps, listsATemporarySet)
			require.NoError(t, d.compare(checker, steps), "seed %d, %v", *seed, texts)
			require.NoError(t, d.compareKeys(checker, stream), "seed %d, %v", *seed, texts)
		}
	}
}

// listsATemporarySet picks the replies whose order the rules know only under the default thresholds.
func listsATemporarySet(step workload.Step) bool {
	return strings.EqualFold(step.Command[0], "SDIFF") || strings.EqualFold(step.Command[0], "SUNION")
}
