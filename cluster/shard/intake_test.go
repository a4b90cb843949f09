package shard

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm"
)

func TestABatchThatWasPassedOverGoesFirst(t *testing.T) {
	in := intake{work: signal.NewBell()}
	served, passed := NewBatch(), NewBatch()
	served.answer([]fsm.Result{{Fate: fsm.Done}, {Fate: fsm.Postponed}}, 1, 0, nil)
	passed.answer([]fsm.Result{{Fate: fsm.Postponed}}, 1, 0, nil)
	in.Submit(served)
	in.Submit(passed)
	assert.Same(t, passed, in.queue[0])
}
