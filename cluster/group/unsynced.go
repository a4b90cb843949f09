package group

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-kv/flotilla/cluster/peer"
)

// An entry that is stored without a sync can be committed and then lost, if a majority loses power.
// A synced entry makes itself and all before it firm: they are on a majority's disks, and Raft's
// promises hold for them. Two rules then bring replicas back into agreement:
//
//   - A snapshot holds only firm entries, so every later leader's log continues it.
//   - A replica that has committed what a later leader lacks is opened again. It starts from its
//     snapshot, and Raft replaces the rest of its log as it would any tail that was never committed.
const (
	// unsyncedBit is set in the id of an entry that need not be synced.
	unsyncedBit = 1
	firmTimeout = 5 * time.Second
)

var errNotFirm = errors.New("the latest entries are not known to be on the disks of a majority")

// Relax lets replicas store an entry from NewEntry without a sync, if this node allows that.
func (g *Group) Relax(entry []byte) {
	if g.cfg.Storage.Log.AllowsUnsynced() {
		entry[idOffset] = unsyncedBit
	}
}

func needsSync(entry *raft.Log) bool {
	return entry.Type != raft.LogCommand || len(entry.Data) < envelopeBytes || entry.Data[idOffset]&unsyncedBit == 0
}

// makeFirm returns once the entries up to an index that has been applied are firm.
func (g *Group) makeFirm(index uint64) error {
	ctx, cancel := context.WithTimeout(g.ctx, firmTimeout)
	defer cancel()
	for asked := false; g.firm.Load() < index; {
		if leader, _ := g.contact.latest(); !asked && g.raft.State() == raft.Leader {
			asked = g.proposeFirm() == nil
		} else if !asked && leader != (Member{}) {
			_, err := peer.CallJSON[struct{}](ctx, g.host.network.Link(leader.Node), peer.KindFirm, leader.Number)
			asked = err == nil
		}
		select {
		case <-time.After(settleTime):
		case <-ctx.Done():
			return errNotFirm
		}
	}
	return nil
}

func (g *Group) proposeFirm() error { return g.Propose(g.Term(), NewEntry(0)) }

func (h *Host) serveFirm(_ context.Context, number uint64) (struct{}, error) {
	if g := h.group(number); g != nil {
		return struct{}{}, g.proposeFirm()
	}
	return struct{}{}, errNoReplica
}

// A position names an entry.
type position struct{ index, term uint64 }

// contradicts reports whether no log can have both. Terms never fall along a log.
func (p position) contradicts(other position) bool {
	return (p.index <= other.index && p.term > other.term) || (p.index >= other.index && p.term < other.term)
}

// diverges reports whether a leader's request, which names an entry of its log and may carry those
// after it, shows that the leader lacks what this replica has committed. The replica then takes no
// more requests. The caller holds g.receiving.
//
// A leader tries earlier and earlier entries until one matches, and its log ends in its own term,
// so the contradiction shows before Raft would overwrite or pass over anything.
func (g *Group) diverges(header raft.RPCHeader, term uint64, named position, entries []*raft.Log) bool {
	if g.diverged || term < g.Term() || term == g.AppliedTerm() {
		return g.diverged
	}
	if term > g.Term() && g.raft.State() == raft.Leader { // It must commit no more after the check.
		_, _ = g.transport.deliver(&raft.AppendEntriesRequest{RPCHeader: header, Term: term}, nil)
	}
	var committed raft.Log
	if index := g.raft.CommitIndex(); index <= g.firm.Load() || g.log.GetLog(index, &committed) != nil {
		return false
	}
	own := position{committed.Index, committed.Term}
	g.diverged = own.contradicts(named)
	for _, entry := range entries {
		g.diverged = g.diverged || own.contradicts(position{entry.Index, entry.Term})
	}
	if g.diverged {
		g.cfg.Log.Warn("a majority has lost unsynced writes that this replica had applied; it goes back to its snapshot", "term", term)
		g.stop()
		g.cfg.Diverged()
	}
	return g.diverged
}
