package peer

import (
	"fmt"

	"github.com/flotilla-kv/flotilla/failpoint"
	"github.com/flotilla-kv/flotilla/fsm"
)

// Versions are those of all that nodes send each other. Two releases can share a cluster if
// they have the same, and nothing else about them is compared.
type Versions struct {
	Protocol int `json:"version"`
	Entry    int `json:"entry"`
	Snapshot int `json:"snapshot"`
}

// OwnVersions returns this program's.
func OwnVersions() Versions {
	return Versions{Protocol: 1, Entry: failpoint.EntryVersion(fsm.EntryVersion), Snapshot: fsm.SnapshotVersion}
}

func (v Versions) String() string {
	return fmt.Sprintf("entries %d, snapshots %d, peer protocol %d", v.Entry, v.Snapshot, v.Protocol)
}

// otherVersions tells the node that has ours why it cannot work with one that has theirs.
func otherVersions(theirs, ours Versions) mismatch {
	return mismatch(fmt.Sprintf("it runs an incompatible release: its versions are (%v), and this node's are (%v)", theirs, ours))
}
