//go:build redis

package compat

import (
	"cmp"
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/workload"
)

var record = flag.Bool("record", false, "rewrite the transcripts in testdata")

func startRedis(t *testing.T, which workload.Oracle) Target {
	version := oracle.Redis74
	if which == workload.Redis88 {
		version = oracle.Redis88
	}
	remote, err := Dial(oracle.Start(t, version).Addr)
	require.NoError(t, err)
	t.Cleanup(func() { remote.Close() })
	return remote
}

// runDifferentials tests each family alone, and then all that Redis 7.4 has together.
func runDifferentials(t *testing.T, defaultCommands int, start func(*testing.T, workload.Oracle) Target) {
	run := func(t *testing.T, families ...*workload.Family) {
		which := families[0].Oracle
		d := Differential{
			Oracle: startRedis(t, which), Target: start(t, which),
			Families: families, Seed: *seed, Commands: cmp.Or(*commandCount, defaultCommands),
		}
		if err := d.Run(); err != nil {
			t.Fatal(err)
		}
	}
	forEachFamily(t, func(t *testing.T, f *workload.Family) { run(t, f) })
	together := slices.DeleteFunc(chosenFamilies(t), func(f *workload.Family) bool { return f.Oracle != workload.Redis74 })
	if len(together) > 1 {
		t.Run("all", func(t *testing.T) { run(t, together...) })
	}
}

func TestDifferentialRepliesAreThoseOfRedis(t *testing.T) {
	runDifferentials(t, 20_000, func(t *testing.T, _ workload.Oracle) Target {
		return NewLocal(t, func() int64 { return time.Now().UnixMilli() })
	})
}

// A difference between two Redis servers means that a family lacks a rule.
func TestRedisAgreesWithItself(t *testing.T) { runDifferentials(t, 5000, startRedis) }

func TestRecordedTranscriptsReadBack(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f *workload.Family) {
		transcript := recordTranscript(t, f)
		parsed, err := ParseTranscript(transcript.String())
		require.NoError(t, err)
		require.Equal(t, transcript, parsed)
		if *record {
			require.NoError(t, os.WriteFile(transcriptPath(f), []byte(transcript.String()), 0o644))
		}
	})
}

// recordTranscript records the family's scripts, some generated commands, and the keys they leave.
func recordTranscript(t *testing.T, f *workload.Family) Transcript {
	const targetBytes, minGeneratedBytes, commandsAtOnce = 80_000, 30_000, 20
	redis := startRedis(t, f.Oracle)
	transcript := Transcript{NowMs: time.Now().UnixMilli()}
	add := func(steps []workload.Step, err error) {
		require.NoError(t, err)
		exchanges, err := Ask(redis, steps)
		require.NoError(t, err)
		transcript.Exchanges = append(transcript.Exchanges, exchanges...)
	}
	add(f.ScriptSteps())
	add([]workload.Step{flushAll}, nil)
	stream := workload.NewStream(workload.Options{Seed: *seed, Families: []*workload.Family{f}})
	for limit := max(targetBytes, len(transcript.String())+minGeneratedBytes); len(transcript.String()) < limit; {
		for range commandsAtOnce {
			add(stream.Next(), nil)
		}
	}
	add(DumpSteps(redis, stream))
	return transcript
}
