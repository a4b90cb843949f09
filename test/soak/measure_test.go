package main

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGrowthFailsButWarmingUpAndCompactionDoNot(t *testing.T) {
	verdict := func(gauge int, reading func(second int) int) error {
		history := make([]sample, 400)
		for second := range history {
			history[second] = sample{make([]float64, len(gauges))}
			history[second][0][gauge] = float64(reading(second))
		}
		return compare(io.Discard, []string{"node"}, history)
	}
	for i, g := range gauges {
		assert.ErrorContains(t, verdict(i, func(second int) int { return 100 + second/4 }), g.name+" grew")
		assert.NoError(t, verdict(i, func(second int) int { return min(second, 100) }), g.name)
		assert.NoError(t, verdict(i, func(second int) int { return second % 50 }), g.name)
	}
}
