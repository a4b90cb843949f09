package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/persistence"
	"github.com/flotilla-kv/flotilla/slots"
)

// writeSurvivors makes a folder for each log of the first of two shards. The second is lost.
func writeSurvivors(t *testing.T, logs ...[]fsm.Step) (dirs []string) {
	var folders []*persistence.Folder
	var nodes []control.Node
	for range logs {
		folder, err := persistence.OpenFolder(t.TempDir())
		require.NoError(t, err)
		folders, dirs = append(folders, folder), append(dirs, folder.Path())
		nodes = append(nodes, control.Node{ID: peer.NodeID(folder.Node()), Addr: folder.Node()})
	}
	layout := control.Found("old", 1, nodes, 2, len(nodes))
	for i, folder := range folders {
		var entries [][]byte
		for _, step := range logs[i] {
			var entry fsm.Entry
			entry.Begin(fsm.Header{})
			entry.AddStep(&step)
			entries = append(entries, entry.Buf)
		}
		self := layout.Shards[0].On(nodes[i].ID).Member
		store, err := folder.OpenStore(nil, persistence.Options{SnapshotBytes: 64 << 10, Failed: func(error) {}})
		require.NoError(t, err)
		storage, err := store.Replica(self.Number)
		require.NoError(t, err)
		require.NoError(t, group.Refound(storage, self, nil, entries))
		require.NoError(t, folder.SaveCluster(layout.Encode()))
		require.NoError(t, store.Close())
		require.NoError(t, folder.Close())
	}
	return dirs
}

func TestRecoveryPrefersTheBestCopyToOneThatBeganAMoveAlone(t *testing.T) {
	export := fsm.Step{Kind: fsm.Export, Move: fsm.Move{ID: 1, Slots: slots.Ranges{{0, 99}}}}
	other := fsm.Step{Kind: fsm.Checkpoint}
	dirs := writeSurvivors(t, []fsm.Step{export}, []fsm.Step{other, other})

	r, err := PlanRecovery(dirs)
	require.NoError(t, err)
	defer r.Close()
	require.Equal(t, []Source{{Shard: 0, Slots: slots.Ranges{{0, 8191}}, Dir: dirs[1]}}, r.Sources)
	require.Equal(t, slots.Ranges{{8192, 16383}}, r.Lost)
}

// A crash while the control group's snapshot is installed leaves it later than node.json.
func TestRecoveredClusterIgnoresLaterStatesOfTheOldOne(t *testing.T) {
	c, recovered := &Cluster{}, &control.State{Cluster: "new", Version: 5}
	c.state.Store(recovered)
	old := &control.State{Cluster: "old", Version: 9}
	require.NoError(t, controlMachine{c}.load(old.Encode()))
	require.Same(t, recovered, c.state.Load())
}
