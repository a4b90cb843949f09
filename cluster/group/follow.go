package group

import (
	"time"

	"github.com/hashicorp/raft"
)

// A Commit is a leader's word that it has applied an entry of its own term.
type Commit struct{ Term, Index uint64 }

// AppliedTerm returns the term of the last entry applied. No entry of an earlier one can follow.
func (g *Group) AppliedTerm() uint64 { return g.appliedTerm.Load() }

// CatchUp reports whether this follower has applied a committed entry within a time. Left to
// itself, Raft would learn of the commit only from the next entry, or after a tenth of a second.
func (g *Group) CatchUp(to Commit, patience time.Duration) bool {
	if g.hasApplied(to) {
		return true
	}
	for timeout, announced := time.After(patience), false; ; {
		progressed := g.progressed.Next()
		if g.hasApplied(to) {
			return true
		}
		announced = announced || g.announce(to)
		select {
		case <-progressed:
		case <-timeout:
			return false
		}
	}
}

// hasApplied goes by the term too, as the replica may have reached the index by unsynced entries
// that the leader has lost.
func (g *Group) hasApplied(commit Commit) bool {
	return max(g.AppliedTerm(), g.restoredTerm.Load()) >= commit.Term && g.Applied() >= commit.Index
}

// announce hands Raft the empty call that the leader would send next, if the log has the entry.
func (g *Group) announce(commit Commit) (announced bool) {
	if !g.receiving.TryLock() {
		return false
	}
	defer func() {
		if g.receiving.Unlock(); announced {
			g.progressed.Raise() // Another caller, with a later commit, may have found the lock taken.
		}
	}()
	leader, term := g.contact.latest()
	if g.diverged || term != commit.Term || leader == (Member{}) || g.raft.LastIndex() < commit.Index {
		return false
	}
	response, err := g.transport.deliver(&raft.AppendEntriesRequest{
		RPCHeader: headerOf([]byte(leader.id())), Term: term,
		PrevLogEntry: commit.Index, PrevLogTerm: term, LeaderCommitIndex: commit.Index,
	}, nil)
	return err == nil && response.(*raft.AppendEntriesResponse).Success
}

// MakesMajority reports whether the replica with a number and this one are a majority of the
// voters. If both are in this leader's term, that confirms it as a round of Confirm would.
func (g *Group) MakesMajority(number uint64) bool {
	others, needed := g.voters()
	for _, m := range others {
		if m.Number == number {
			needed--
		}
	}
	return needed <= 0
}

// Number returns the replica's number.
func (g *Group) Number() uint64 { return g.self.Number }
