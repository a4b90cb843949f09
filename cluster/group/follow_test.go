package group

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnnouncingACommitWakesWhoeverItKeptFromAnnouncingAnother(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	var progressed <-chan struct{}
	eventually(t, "an announcement", func() bool {
		progressed = followers[0].progressed.Next()
		return followers[0].announce(Commit{Term: leader.Term(), Index: leader.Applied()})
	})
	select {
	case <-progressed:
	default:
		require.Fail(t, "they would wait for the leader's next call")
	}
}
