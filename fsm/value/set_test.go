package value

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// setShapes gives members that lead to each encoding.
var setShapes = map[string]func(i int) []byte{
	"intset":    func(i int) []byte { return fmt.Append(nil, (i%100-50)<<(i%3*20)) },
	"listpack":  func(i int) []byte { return fmt.Append(nil, i%50, []string{"", "x"}[i%100/50]) },
	"hashtable": func(i int) []byte { return fmt.Appendf(nil, "%070d", i) },
}

func TestSetMatchesAMap(t *testing.T) {
	for encoding, member := range setShapes {
		t.Run(encoding, func(t *testing.T) {
			cfg, rng := DefaultConfig(1), rand.New(rand.NewPCG(1, 2))
			set, model := NewSet(), map[string]bool{}
			for step := 1; step <= 10_000; step++ {
				m := member(rng.IntN(3000))
				require.Equal(t, model[string(m)], set.Has(m))
				if growing := step/2500%2 == 0; growing == (rng.IntN(10) > 0) {
					require.Equal(t, !model[string(m)], set.Add(m, &cfg))
					model[string(m)] = true
					require.True(t, model[string(set.Random(rng))])
				} else {
					require.Equal(t, model[string(m)], set.Remove(m))
					delete(model, string(m))
				}
				if step%500 == 0 {
					set = decodedTwin(t, set, &cfg)
					listed := map[string]bool{}
					for m := range set.All() {
						listed[string(m)] = true
					}
					require.Equal(t, model, listed)
					require.Equal(t, len(model), set.Len())
				}
			}
			require.Equal(t, encoding, set.Encoding())
		})
	}
}

func TestSetSurvivesItsCloneAndDamagedSnapshots(t *testing.T) {
	cfg := DefaultConfig(1)
	for _, member := range setShapes {
		set := NewSet()
		for i := range 200 {
			set.Add(member(i), &cfg)
		}
		churn := func(s *Set) {
			for i := range 20 {
				s.Remove(member(i))
				s.Add(member(i+1000), &cfg)
			}
		}
		requireIsolatedClone(t, set, churn)
		requireSafeWhenDamaged(t, set, &cfg, churn)
	}
}
