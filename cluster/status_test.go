package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
)

func TestControlGroupThatLacksAVoterIsAProblem(t *testing.T) {
	state := control.Found("cluster", 0, []control.Node{{ID: "a", Addr: "a:1"}, {ID: "b", Addr: "b:1"}}, 1, 1)
	state.Admit(control.Node{ID: "c", Addr: "c:1"})
	s := summary{state: state, observed: &control.Observed{}, nodes: map[peer.NodeID]*api.Node{"a": {}, "b": {}, "c": {}}}
	s.group("the control group", &state.Control, state.ControlVoters())
	assert.Contains(t, s.status.Problems, "the control group has 2 of 3 copies")
}
