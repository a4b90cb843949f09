package compat

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/workload"
)

var (
	familyNames  = flag.String("families", "", "the families to test, separated by commas; all if empty")
	seed         = flag.Uint64("seed", 1, "the seed of the generated commands")
	commandCount = flag.Int("commands", 0, "how many commands each run generates; each test has its own default")
)

func chosenFamilies(t *testing.T) []*workload.Family {
	families, err := workload.Select(*familyNames)
	require.NoError(t, err)
	return families
}

// forEachFamily runs a subtest for each chosen family that has an oracle.
func forEachFamily(t *testing.T, test func(*testing.T, *workload.Family)) {
	for _, f := range chosenFamilies(t) {
		if f.Oracle != workload.NoOracle {
			t.Run(f.Name, func(t *testing.T) { test(t, f) })
		}
	}
}

func transcriptPath(f *workload.Family) string { return filepath.Join("testdata", f.Name+".txt") }
