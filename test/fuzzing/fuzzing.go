// Package fuzzing holds what the fuzz targets share: seeds, and a check on allocation.
package fuzzing

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/workload"
)

// A decoder may allocate fixedBytes, and bytesPerByte more for each byte of its input. A count
// that it has trusted costs far more than that.
const (
	fixedBytes   = 4 << 20
	bytesPerByte = 512
)

// RequireFrugal fails if decode allocates out of proportion to an input of size bytes.
func RequireFrugal(t testing.TB, size int, decode func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	decode()
	runtime.ReadMemStats(&after)
	require.LessOrEqual(t, int(after.TotalAlloc-before.TotalAlloc), fixedBytes+bytesPerByte*size, "bytes allocated for an input of %d", size)
}

// Damaged returns b, and copies of it that each have one bit changed.
func Damaged(b []byte, copies int) [][]byte {
	all, rng := [][]byte{b}, rand.New(rand.NewPCG(1, 1))
	for range copies {
		changed := bytes.Clone(b)
		changed[rng.IntN(len(b))] ^= 1 << rng.IntN(8)
		all = append(all, changed)
	}
	return all
}

// AddDamaged seeds a target with what Damaged returns.
func AddDamaged(f *testing.F, b []byte, copies int) {
	for _, seed := range Damaged(b, copies) {
		f.Add(seed)
	}
}

// maxSeedLineBytes leaves out long commands, on which the fuzzer would spend most of its changes.
const maxSeedLineBytes = 400

// Scripts returns runs of generated commands of a length, several for each family.
func Scripts(t testing.TB, perFamily, length int, nowMs int64) (scripts [][]workload.Command) {
	families, err := workload.Select("")
	require.NoError(t, err)
	for _, family := range families {
		stream := workload.NewStream(workload.Options{Seed: 1, Families: []*workload.Family{family}, NowMs: func() int64 { return nowMs }})
		for range perFamily {
			var script []workload.Command
			for len(script) < length {
				for _, step := range stream.Next() {
					if len(step.Command.String()) <= maxSeedLineBytes {
						script = append(script, step.Command)
					}
				}
			}
			scripts = append(scripts, script[:length])
		}
	}
	return scripts
}
