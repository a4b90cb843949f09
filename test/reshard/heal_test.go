package reshard

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// awaitNodes waits until the cluster is whole with that many nodes.
func (f *fleet) awaitNodes(count int) {
	f.t.Helper()
	f.awaitStatus(func(status api.Status) error {
		return errors.Join(whole(status), harness.Unless(len(status.Nodes) == count, "there are %d nodes", len(status.Nodes)))
	})
}

func TestDeadFoundersAreReplacedAndReturnEmpty(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Args: []string{"--replace-after", "3s"}})
	f.addNodes(2)
	data, traffic := writeScattered(f), f.startTraffic(scatteredTags(6)...)
	for i, founder := range f.Nodes[:2] {
		killed := time.Now()
		founder.Kill()
		f.awaitNodes(4 - i)
		t.Logf("healthy with three copies of everything %v after death %d", since(killed), i+1)
		assert.Less(t, time.Since(killed), 20*time.Second)
		assert.GreaterOrEqual(t, time.Since(killed), 3*time.Second)
		f.awaitMore(traffic.Answered, 100)
	}
	f.connect(f.Addrs()[2:]...)
	f.do("SET", "since", "they died")

	// Together they are a majority of the groups that the first of them remembers.
	for _, founder := range f.Nodes[:2] {
		require.NoError(t, founder.Start())
	}
	f.awaitBalance()
	f.check()
	f.connect(f.Addrs()[:2]...)
	data.verify(f)
	assert.Equal(t, "they died", string(f.do("GET", "since").Text))
	f.requireLinearizable(traffic)
}

func TestMinorityReplacesNobody(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Shards: 1, Args: []string{"--replace-after", "1s"}})
	data, before := writeScattered(f), f.status()
	survivor := f.node(before.Control.Leader)
	for _, n := range f.Others(survivor) {
		n.Kill()
	}
	spare := harness.Must(f.AddNode())(t)
	// Gossip takes up to two seconds to call them dead.
	for killed := time.Now(); time.Since(killed) < 4*time.Second; {
		status := harness.Must(survivor.Status())(t)
		require.False(t, status.Healthy)
		require.ElementsMatch(t, before.Shards[0].Replicas, status.Shards[0].Replicas)
		require.ElementsMatch(t, before.Control.Replicas, status.Control.Replicas)
		_, err := survivor.Do("GET", "k")
		require.Error(t, err)
		_, err = spare.Do("GET", "k")
		require.Error(t, err)
	}
	require.NoError(t, f.StartAll())
	f.awaitNodes(4)
	f.connect(spare.Addr)
	data.verify(f)
}

func TestNodeThatWasRemovedWhileDeadStopsWhenItReturns(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Nodes: 4})
	data, dead := writeScattered(f), f.Nodes[3]
	dead.Kill()
	f.awaitJob(harness.Must(f.admin.RemoveNode(t.Context(), dead.Addr, client.Apply))(t).Job, api.JobDone)
	f.awaitNodes(3)
	require.NoError(t, dead.Start())
	require.NoError(t, dead.WaitExit())
	requireFolderRefused(t, dead)
	assert.Equal(t, data.len(), f.check())
}

func TestCopiesSpreadOverZonesAsTheyAppear(t *testing.T) {
	t.Parallel()
	f := operate(t, harness.Prepare(t, harness.Config{Shards: 4}))
	for range 2 {
		harness.Must(f.PrepareNode())(t)
	}
	zones := map[string]string{}
	for i, zone := range []string{"a", "a", "a", "b", "c"} {
		f.Nodes[i].Args, zones[f.Nodes[i].Addr] = append(f.Nodes[i].Args, "--zone", zone), zone
		require.NoError(t, f.Nodes[i].Start())
	}
	f.awaitNodes(5)
	f.awaitStatus(func(status api.Status) (err error) {
		for _, s := range append(status.Shards, api.Shard{Group: status.Control}) {
			var used []string
			for _, addr := range s.Replicas {
				used = append(used, zones[addr])
			}
			slices.Sort(used)
			err = errors.Join(err, harness.Unless(slices.Equal(used, []string{"a", "b", "c"}), "the slots %q are in the zones %v", s.Slots, used))
		}
		return errors.Join(err, whole(status))
	})
}

func TestAnnouncedHostNameIsGivenToClientsAndPeers(t *testing.T) {
	t.Parallel()
	c := harness.Prepare(t, harness.Config{})
	for _, n := range c.Nodes {
		n.Args = append(n.Args, "--announce", "localhost:"+strconv.Itoa(n.Port))
	}
	require.NoError(t, c.StartAll())
	f := operate(t, c)
	for _, s := range f.status().Shards {
		require.Contains(t, s.Leader, "localhost:")
		other := f.Others(f.node(strings.Replace(s.Leader, "localhost", "127.0.0.1", 1)))[0]
		_, err := other.Do("GET", harness.TagIn(s))
		assert.ErrorContains(t, err, s.Leader)
	}
	assert.Equal(t, 3, strings.Count(string(harness.Must(f.Nodes[0].Do("CLUSTER", "NODES"))(t).Text), "localhost:"))
	data := writeScattered(f)
	rebalance(f, 2)
	data.verify(f)
}

func TestClusterComesBackAfterEveryAddressHasChanged(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{Nodes: 4})
	data, id := writeScattered(f), f.status().Cluster
	var folders []string
	for _, n := range f.Nodes {
		folders = append(folders, n.Dir)
		harness.Must(f.PrepareNode())(t)
	}
	// restartOn gives the folders, in order, to other nodes.
	restartOn := func(nodes []*harness.Node) {
		var addrs []string
		for _, n := range f.Nodes {
			if n.Kill(); slices.Contains(nodes, n) {
				addrs = append(addrs, n.Addr)
			}
		}
		started := time.Now()
		for i, n := range nodes {
			n.Dir, n.Join = folders[i], addrs
			require.NoError(t, n.Start())
		}
		require.NoError(t, f.WaitSettled())
		t.Logf("settled after %v", since(started))
		f.connect(addrs...)
		data.verify(f)
		assert.Equal(t, data.len(), f.check())
		status := f.awaitStatus(whole)
		assert.Equal(t, id, status.Cluster)
		for _, n := range status.Nodes {
			assert.Contains(t, addrs, n.Addr)
		}
	}
	fresh := f.Nodes[4:]
	restartOn(fresh)
	restartOn(slices.Concat(fresh[1:], fresh[:1]))
}
