package compat

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/workload"
)

func TestRepliesMatchTheTranscripts(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f *workload.Family) {
		text, err := os.ReadFile(transcriptPath(f))
		require.NoError(t, err, "to make it: go test -tags redis ./test/compat -run Record -record -families %s", f.Name)
		transcript, err := ParseTranscript(string(text))
		require.NoError(t, err)
		require.NotEmpty(t, transcript.Exchanges)

		checker := Checker{Target: NewLocal(t, func() int64 { return transcript.NowMs })}
		if err := checker.Check(transcript.Exchanges); err != nil {
			t.Fatal(err)
		}
	})
}
