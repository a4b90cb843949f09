package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAGoalIsJudgedByTheMedianOfEachRoundsRatio(t *testing.T) {
	f := finding{Figures: []float64{10, 40, 90}, Bases: []float64{10, 10, 45}}
	assert.Equal(t, []float64{1, 4, 2}, f.scores())
	for goal, want := range map[float64][2]bool{1.9: {true, false}, 2: {true, true}, 2.1: {false, true}} {
		f.Goal, f.LessIsBetter = &goal, false
		assert.Equal(t, want[0], f.met(), "at least %g", goal)
		f.LessIsBetter = true
		assert.Equal(t, want[1], f.met(), "at most %g", goal)
	}
	assert.Equal(t, []float64{1, 0.25, 0.5}, f.advantages())
}

func TestARowThatIsMeasuredAgainReplacesOnlyItself(t *testing.T) {
	o := options{out: t.TempDir(), suite: "wide", scale: 1}
	require.NoError(t, o.record(once("a", 1, 2), once("b", 3, 4)))
	require.NoError(t, o.record(once("a", 5, 6)))
	bigger, oneSided := o, o
	bigger.scale, oneSided.only = 10, "flotilla"
	require.NoError(t, bigger.record(once("b", 7, 8)))
	require.NoError(t, oneSided.record(once("b", 9, 0)))

	saved, err := o.saved("wide")
	require.NoError(t, err)
	assert.Equal(t, []finding{once("a", 5, 6), once("b", 3, 4)}, saved.Findings)
}
