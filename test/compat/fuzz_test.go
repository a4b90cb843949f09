package compat

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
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
// handler may panic. The seed picks the protocol, the times, and how commands share entries.
func FuzzCommands(f *testing.F) {
	for i, script := range fuzzing.Scripts(f, 6, 24, fsmtest.New(f).Now) {
		var lines strings.Builder
		for _, c := range script {
			lines.WriteString(c.String() + "\n")
		}
		f.Add(lines.String(), uint64(i))
	}
	f.Fuzz(func(t *testing.T, script string, seed uint64) {
		g := newGroup(t, map[*spec.Command]bool{})
		g.rand = rand.New(rand.NewPCG(seed, 1))
		steps := fuzzedSteps(script, resp.Proto(2+seed%2))
		midway := g.rand.IntN(len(steps) + 1)
		for _, half := range [][]workload.Step{steps[:midway], steps[midway:]} {
			for entry := range slices.Chunk(half, 1+g.rand.IntN(maxEntryRequests)) {
				g.commit(entry)
			}
			g.audit()
		}
	})
}
