package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestANearlyEmptyNodeHasTheBudgetThatItWillHaveWhenFull(t *testing.T) {
	full := withSnapshot(firstCost, 3<<30, 1<<30, 3)
	assert.Equal(t, full, withSnapshot(firstCost, 0, 0, 3))
	assert.Equal(t, full, withSnapshot(firstCost, 50, 50, 3))
	assert.Greater(t, withSnapshot(firstCost, 3<<30, 3<<30, 3), full)
}
