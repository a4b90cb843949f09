package cluster

import (
	"cmp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

func TestFoundersStartInAnyOrderAndByName(t *testing.T) {
	t.Parallel()
	for name, order := range map[string][]int{"lowest first": {0, 1, 2}, "lowest last": {2, 1, 0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Prepare(t, harness.Config{})
			slices.SortFunc(c.Nodes, func(a, b *harness.Node) int { return cmp.Compare(a.Port, b.Port) })
			var names []string
			for _, n := range c.Nodes {
				names = append(names, "localhost:"+strconv.Itoa(n.Port))
			}
			for turn, i := range order {
				n := c.Nodes[i]
				n.Join = names
				require.NoError(t, n.Start())
				if turn == 0 {
					awaitLog(t, c, n, "waiting to found or join")
					assert.NotEqual(t, harness.Answered, connect(t, n.Addr).Try("k", []string{"SET", "k", "v"})[0].Fate)
				}
			}
			require.NoError(t, c.WaitSettled())
			requireCopiesEverywhere(t, c)
			writeSample(t, c.Nodes[0].Addr)
			requireSample(t, c.Nodes[2].Addr)
		})
	}
}

func TestFoundersReportMismatchedShardsAndFoundOnceItIsFixed(t *testing.T) {
	t.Parallel()
	c := harness.Prepare(t, harness.Config{})
	odd, agreed := c.Nodes[2], c.Nodes[2].Args
	odd.Args = []string{"--shards", "5"}
	for _, n := range c.Nodes {
		require.NoError(t, n.Start())
	}
	for _, n := range c.Nodes {
		awaitLog(t, c, n, "--shards 5")
		assert.Contains(t, n.Log(), "--shards 3")
		_, err := n.Do("SET", "k", "v")
		assert.Error(t, err)
	}

	odd.Args = agreed
	require.NoError(t, odd.Restart())
	require.NoError(t, c.WaitHealthy())
	assert.Len(t, statusOf(t, c).Shards, 3)
}

func TestLoneNodeServesAndGainsCopiesAsOthersJoin(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Nodes: 1})
	founder := c.Nodes[0]
	require.Empty(t, founder.Join)
	writeSample(t, founder.Addr)
	for range 2 {
		_, err := c.AddNode()
		require.NoError(t, err)
		require.NoError(t, c.WaitHealthy())
		requireCopiesEverywhere(t, c)
	}
	founder.Kill()
	requireSample(t, c.Addrs()...)
}

func TestWipedFounderWithNoListRejoinsRatherThanFoundARival(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Nodes: 1})
	writeSample(t, c.Addrs()...)
	for range 2 {
		_, err := c.AddNode()
		require.NoError(t, err)
	}
	require.NoError(t, c.WaitHealthy())
	require.NoError(t, c.Nodes[0].Wipe())
	require.NoError(t, c.StartAll())
	requireCopiesEverywhere(t, c)
	requireSample(t, c.Nodes[0].Addr)
}
