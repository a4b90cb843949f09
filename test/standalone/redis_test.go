//go:build redis

package standalone

import (
	"bytes"
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/compat"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/workload"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the generated commands")
	commands = flag.Int("commands", 30_000, "number of generated commands")
)

// scattered takes the hash tag out of the generated keys, so that they fall in any slot.
type scattered struct{ compat.Target }

const noTag = "(t)"

func (s scattered) Run(steps []workload.Step) ([]resp.Value, error) {
	steps = slices.Clone(steps)
	for i := range steps {
		steps[i].Command = slices.Clone(steps[i].Command)
		for j, arg := range steps[i].Command {
			steps[i].Command[j] = strings.ReplaceAll(arg, workload.HashTag, noTag)
		}
	}
	replies, err := s.Target.Run(steps)
	for i := 0; i < len(replies) && err == nil; i++ {
		replies[i], err = resp.Decode(bytes.ReplaceAll(replies[i].Raw, []byte(noTag), []byte(workload.HashTag)))
	}
	return replies, err
}

func TestDifferentialThroughAFollowerWithKeysOfAnySlot(t *testing.T) {
	_, followers := roles(t, start(t, 1), "")
	remote := func(addr string) compat.Target {
		r, err := compat.Dial(addr)
		require.NoError(t, err)
		t.Cleanup(func() { r.Close() })
		return scattered{r}
	}
	families, err := workload.Select("")
	require.NoError(t, err)
	require.NoError(t, compat.Differential{
		Oracle: remote(oracle.Start(t, oracle.Redis74).Addr), Target: remote(followers[0].StandaloneAddr),
		Families: slices.DeleteFunc(families, func(f *workload.Family) bool { return f.Oracle != workload.Redis74 }),
		Seed:     *seed, Commands: *commands,
	}.Run())
}
