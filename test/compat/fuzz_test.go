package compat

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/fuzzing"
	"github.com/flotilla-kv/flotilla/test/workload"
)

const maxFuzzedCommands = 64

// fuzzedSteps reads a command from each line. It leaves out those that ask for something huge,
// which take seconds to reach their limits.
func fuzzedSteps(script string, proto resp.Proto) (steps []workload.Step) {
	for line := range strings.Lines(script) {
		c, err := workload.ParseCommand(line)
		if err == nil && len(c) > 0 && len(steps) < maxFuzzedCommands && !workload.RuleFor(c).Skip {
			steps = append(steps, workload.Step{Session: workload.Session{Proto: proto}, Command: c})
		}
	}
	return steps
}

// Replicas must agree on any commands, though one is restored from a snapshot midway, and no
// handler may panic. The seed picks the protocol, the times, and when the snapshot is taken.
func FuzzCommands(f *testing.F) {
	for i, script := range fuzzing.Scripts(f, 6, 24, fsmtest.New(f).Now) {
		var lines strings.Builder
		for _, c := range script {
			lines.WriteString(c.String() + "\n")
		}
		f.Add(lines.String(), uint64(i))
	}
	f.Fuzz(func(t *testing.T, script string, seed uint64) {
		random, nowMs := rand.New(rand.NewPCG(seed, 1)), fsmtest.New(t).Now
		clock := func() int64 { return nowMs }
		steady, restored := NewLocal(t, clock), NewLocal(t, clock)
		steps := fuzzedSteps(script, resp.Proto(2+seed%2))
		midway := random.IntN(len(steps) + 1)
		for i := range steps {
			if i == midway {
				restored.store.Reload()
			}
			nowMs += random.Int64N(200)
			want, err := steady.Run(steps[i : i+1])
			require.NoError(t, err)
			got, err := restored.Run(steps[i : i+1])
			require.NoError(t, err)
			require.Equal(t, want, got, "the replies to %s", steps[i].Command)
			if random.IntN(8) == 0 {
				for _, replica := range []*Local{steady, restored} {
					replica.store.Apply(func(e *fsm.Entry) { e.AddExpiry(1) })
				}
			}
		}
		require.Equal(t, steady.store.State.Digest(), restored.store.State.Digest())
		require.Equal(t, steady.store.State.Keys().Bytes(), restored.store.State.Keys().Bytes())
	})
}
