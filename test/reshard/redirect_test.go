package reshard

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// chase follows the redirects of a write from addr on, and fails if they come back to a node.
// It returns the nodes that it asked, and the last one's answer.
func (f *fleet) chase(addr, key string) (asked []string, last harness.Result) {
	f.t.Helper()
	for {
		require.NotContains(f.t, asked, addr, "a redirect leads back")
		asked = append(asked, addr)
		reply, _ := f.node(addr).Do("SET", key, "v") // The error is in the reply.
		require.NotEmpty(f.t, reply.Raw, "%s did not answer", addr)
		if last = harness.ResultOf(reply); last.Code() != "MOVED" {
			return asked, last
		}
		addr = strings.Fields(string(reply.Text))[2]
	}
}

// A stalledMove is the move of one slot between shards with different leaders, which waits
// just before its handover.
type stalledMove struct {
	*fleet
	key                   string
	to                    uint32
	source, target, third *harness.Node
	accept                *harness.Failpoint
}

func startStalledMove(t *testing.T, copies string) *stalledMove {
	f := start(t, harness.Config{Failpoints: true, Args: []string{"--replicas", copies}})
	shards := f.status().Shards
	m := &stalledMove{
		fleet: f, key: harness.TagIn(shards[0]), to: shards[1].ID, accept: harness.Must(f.Arm("accept"))(t),
		source: f.node(shards[0].Leader), target: f.node(shards[1].Leader), third: f.node(shards[2].Leader),
	}
	f.startMove(slotOf(m.key), m.to)
	harness.Must(m.accept.Reached())(t)
	return m
}

// stall arms a failpoint on the third node alone.
func (m *stalledMove) stall(point string) *harness.Failpoint {
	return harness.Must(m.Arm(point + "@" + m.third.Addr))(m.t)
}

func TestClientsAreNotSentToALeaderThatHasYetToApplyAHandover(t *testing.T) {
	t.Parallel()
	m := startStalledMove(t, "3")
	handover, state := m.stall("handover"), m.stall("state")
	require.NoError(t, m.accept.Disarm())
	harness.Must(handover.Reached())(t)
	m.do("SET", m.key, "v")

	m.await(func() error {
		// The third node wins the election but cannot get ready, so the operator is told of a failure.
		_, err := m.admin.Failover(t.Context(), api.Failover{Shard: m.to, To: m.third.Addr}, client.Apply)
		require.Error(t, err)
		_, last := m.chase(m.source.Addr, m.key)
		return harness.Unless(last.Code() == "CLUSTERDOWN", "the old leader still serves: %v", err)
	})

	require.NoError(t, handover.Disarm())
	require.NoError(t, state.Disarm())
	m.await(func() error {
		_, last := m.chase(m.source.Addr, m.key)
		return last.Err
	})
}

func TestNodeWithNeitherShardLearnsOfAHandoverBeforeTheControlGroupTellsIt(t *testing.T) {
	t.Parallel()
	m := startStalledMove(t, "1")
	m.stall("state")
	require.NoError(t, m.accept.Disarm())
	m.await(func() error {
		asked, _ := m.chase(m.third.Addr, m.key)
		return harness.Unless(slices.Equal(asked, []string{m.third.Addr, m.target.Addr}), "the write went by way of %v", asked)
	})
}
