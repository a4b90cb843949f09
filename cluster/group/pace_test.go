package group

import (
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

func TestFollowerThatIsNotNeededGetsEveryEntryInFewerCalls(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	var calls atomic.Int64
	for _, n := range followers {
		n.onAppend(func(r *raft.AppendEntriesRequest) bool {
			calls.Add(int64(min(len(r.Entries), 1)))
			return true
		})
	}
	const entries = 200
	f.requireItems(f.write(leader, entries, 0), f.nodes...)
	require.Less(t, calls.Load(), int64(2*entries))
}

func TestWritesGoOnWhicheverFollowerStalls(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	for _, n := range followers {
		f.write(leader, 20, 0)
		func() {
			n.stall.Lock()
			defer n.stall.Unlock()
			f.write(leader, 20, 0)
		}()
	}
	f.requireItems(f.write(leader, 1, 0), f.nodes...)
}
