package shard

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestShardsShareWhatTheSmallOnesLeave(t *testing.T) {
	assert.EqualValues(t, 90, fairShare(90, nil))
	assert.EqualValues(t, 85, fairShare(90, []int64{5, 0}))
	assert.EqualValues(t, 40, fairShare(90, []int64{80, 10}))
	assert.EqualValues(t, 30, fairShare(90, []int64{45, 45}))
}
