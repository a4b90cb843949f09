package group

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

func TestCutOffLeaderFailsConfirmDespiteANonVoter(t *testing.T) {
	f := newFleet(t, 3, 1)
	leader, followers := f.settled()
	learner := f.nodes[3]
	f.converge(leader, append(voting(f.nodes[:3]...), Seat{Member: learner.member})...)
	f.requireItems(f.write(leader, 1, 0), learner)
	_, err := followers[0].Confirm()
	require.ErrorIs(t, err, ErrNotLeader)

	f.cut(leader, followers[0])
	_, err = leader.Confirm()
	require.NoError(t, err, "two of three voters are a majority")

	f.cut(leader, followers[1])
	f.cut(learner, followers...)
	f.leader(followers...)
	_, err = leader.Confirm()
	require.ErrorIs(t, err, ErrNotLeader)
}

// holdTerms has the test answer the questions for a node's term.
func holdTerms(n *node) <-chan peer.Replier {
	asked := make(chan peer.Replier, 16)
	n.host.handle(peer.KindTerm, func(_ *Group, _ *codec.Reader, reply peer.Replier) { asked <- reply })
	return asked
}

func answerTerm(reply peer.Replier, term uint64) {
	frame := peer.NewFrame(0)
	frame.Uint(term)
	frame.Int(0)
	reply.Send(frame, nil)
}

func TestConfirmNeedsItsOwnTermFromAnAnswerAskedForAfterTheCall(t *testing.T) {
	f := newFleet(t, 2, 0)
	leader, followers := f.settled()
	term, _ := leader.Leading()
	asked := holdTerms(followers[0])
	confirm := func() <-chan error {
		result := make(chan error, 1)
		go func() { _, err := leader.Confirm(); result <- err }()
		return result
	}

	early := confirm()
	question := <-asked
	late := confirm()
	answerTerm(question, term)
	require.NoError(t, <-early)
	answerTerm(<-asked, term+1)
	require.ErrorIs(t, <-late, ErrNotLeader)

	require.ErrorIs(t, <-confirm(), ErrNotLeader, "nobody answers")
}

func TestNewLeaderConfirmsOnlyOnceItHasAppliedEarlierTerms(t *testing.T) {
	f := newFleet(t, 3, 0)
	leader, followers := f.settled()
	for _, n := range followers {
		n.machine.mu.Lock()
	}
	want := f.write(leader, 3, 0)
	f.stop(leader)
	eventually(t, "an election", func() bool { _, id := followers[0].raft.LeaderWithID(); return id != "" && id != leader.member.id() })
	_, err0 := followers[0].Confirm()
	_, err1 := followers[1].Confirm()
	for _, n := range followers {
		n.machine.mu.Unlock()
	}
	require.ErrorIs(t, err0, ErrNotLeader)
	require.ErrorIs(t, err1, ErrNotLeader)

	next, _ := f.leader(followers...)
	items, _ := next.machine.state()
	require.Equal(t, want, items)
}

func TestClocksAreAMajoritysAndReadDuringTheCall(t *testing.T) {
	leader, _ := newFleet(t, 3, 0).settled()
	before := time.Now().UnixNano()
	clocks, majority, err := leader.Clocks()
	require.NoError(t, err)
	require.Equal(t, 2, majority)
	require.GreaterOrEqual(t, len(clocks), majority)
	require.IsNonDecreasing(t, append(append([]int64{before}, clocks...), time.Now().UnixNano()))
}
