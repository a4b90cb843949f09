package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
)

func TestNodeIsNotReadyWhileACopyStartsAgain(t *testing.T) {
	placed := func(number uint64) control.Group {
		return control.Group{Replicas: []control.Replica{{Member: group.Member{Node: "a", Number: number}}}}
	}
	c := &Cluster{self: "a"}
	c.layout.Store(&Layout{
		State:    &control.State{Control: placed(1), Shards: []control.Shard{{Group: placed(2)}}},
		replicas: map[uint64]*replica{1: {}},
	})
	assert.False(t, c.CaughtUp(t.Context()))
}
