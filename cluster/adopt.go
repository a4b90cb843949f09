package cluster

import (
	"bytes"
	"fmt"
	"io"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
)

// adopt makes a committed state the node's own, unless it has seen a later one. The state is
// stored before it is acted on, so a node that restarts knows its replicas and its peers
// without the control group.
func (c *Cluster) adopt(state *control.State) error {
	c.adopting.Lock()
	defer c.adopting.Unlock()
	current := c.state.Load()
	// After a recovery, the control group's history starts with states of the old cluster.
	if current != nil && (state.Version <= current.Version || state.Cluster != current.Cluster) {
		return nil
	}
	if err := c.cfg.Folder.SaveCluster(state.Encode()); err != nil {
		return fmt.Errorf("storing the cluster's state: %w", err)
	}
	if err := c.setState(state); err != nil {
		return err
	}
	c.adopted.Ring()
	if c.checkNotRemoved(state) != nil && current != nil && c.checkNotRemoved(current) == nil {
		close(c.removed)
	}
	return nil
}

// controlMachine replicates the state and the catalog. Of two states with one version, the first
// counts. A snapshot is the state and then the catalog, in a line of JSON each.
type controlMachine struct{ *Cluster }

func (m controlMachine) Apply(entry group.Entry) error {
	if entry.Data[0] == catalogEntry {
		return m.scripting.apply(entry)
	}
	return m.load(entry.Data)
}

func (m controlMachine) load(encoded []byte) error {
	state, err := control.Decode(encoded)
	if err != nil {
		return err
	}
	return m.adopt(state)
}

func (m controlMachine) Snapshot() func(io.Writer) error {
	state, saveCatalog := m.state.Load(), m.Catalog().Snapshot()
	return func(w io.Writer) error {
		if _, err := w.Write(append(state.Encode(), '\n')); err != nil {
			return err
		}
		return saveCatalog(w)
	}
}

func (m controlMachine) Restore(r io.Reader) error {
	encoded, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	state, scripts, _ := bytes.Cut(encoded, []byte("\n"))
	if err := m.Catalog().Restore(scripts); err != nil {
		return fmt.Errorf("reading the catalog: %w", err)
	}
	return m.load(state)
}
