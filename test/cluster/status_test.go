package cluster

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// promisedStatus is what scripts may rely on. It is apart from api.Status, so that renaming
// a field there fails here.
type promisedStatus struct {
	Healthy bool              `json:"healthy"`
	Nodes   []json.RawMessage `json:"nodes"`
	Shards  []struct {
		ID       *int     `json:"id"`
		Slots    [][2]int `json:"slots"`
		Leader   string   `json:"leader"`
		Replicas []string `json:"replicas"`
	} `json:"shards"`
}

func runStatus(t *testing.T, n *harness.Node, flags ...string) string {
	t.Helper()
	stdout, stderr, err := harness.Run(append([]string{"cluster", "status", "--addr", n.Addr}, flags...)...)
	require.NoError(t, err, stderr)
	assert.Empty(t, stderr)
	return stdout
}

// jsonStatus also checks that every slot is listed once.
func jsonStatus(t *testing.T, n *harness.Node) (status promisedStatus) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(runStatus(t, n, "--json")), &status))
	var listed [slots.Count]int
	for _, shard := range status.Shards {
		for _, r := range shard.Slots {
			for slot := r[0]; slot <= r[1]; slot++ {
				listed[slot]++
			}
		}
	}
	require.Equal(t, []int{1}, slices.Compact(listed[:]))
	return status
}

func TestStatusShowsNodesAndShards(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{})
	status := jsonStatus(t, c.Nodes[0])
	assert.True(t, status.Healthy)
	assert.Len(t, status.Nodes, 3)
	require.Len(t, status.Shards, 3)
	for _, shard := range status.Shards {
		assert.NotNil(t, shard.ID)
		require.Len(t, shard.Slots, 1)
		assert.InDelta(t, slots.Count/3, shard.Slots[0][1]-shard.Slots[0][0]+1, 1)
		assert.ElementsMatch(t, c.Addrs(), shard.Replicas)
		assert.Contains(t, shard.Replicas, shard.Leader)
	}

	table := runStatus(t, c.Nodes[1])
	assert.NotContains(t, table, "\x1b", "colour in a pipe")
	for _, shard := range statusOf(t, c).Shards {
		assert.Regexp(t, shard.Slots.String()+` .*`+shard.Leader, table)
	}

	dead := c.Nodes[2]
	dead.Kill()
	assert.False(t, jsonStatus(t, c.Nodes[0]).Healthy)
	assert.Regexp(t, dead.Addr+`.* down`, runStatus(t, c.Nodes[0]))
}

func TestErrorsGoToStderr(t *testing.T) {
	t.Parallel()
	idle := harness.Prepare(t, harness.Config{Nodes: 1}).Nodes[0]
	assert.Contains(t, requireFailure(t, "cluster", "status", "--addr", idle.Addr), idle.Addr)
	assert.Contains(t, requireFailure(t, "cluster", "status", "--addr", idle.Addr, "--json"), idle.Addr)
	assert.Contains(t, requireFailure(t, "nonsense"), "nonsense")
	assert.Contains(t, requireFailure(t, "cluster", "nonsense"), "nonsense")
	for _, bad := range []string{"--nonsense", "--shards=0", "--replicas=0", "--port=70000", "--snapshot-bytes=1"} {
		name, _, _ := strings.Cut(bad, "=")
		assert.Contains(t, requireFailure(t, append(idle.CommandLine(), bad)...), name)
	}
}
