package group

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/socket"
	"github.com/flotilla-kv/flotilla/failpoint"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

var errNoReplica = errors.New("the node does not run that replica")

// A Host passes the calls that arrive at a node to its replicas, by their numbers.
type Host struct {
	network  *peer.Network
	retiring atomic.Bool

	mu     sync.RWMutex
	groups map[uint64]*Group
}

// NewHost returns a host with no replicas.
func NewHost(network *peer.Network) *Host {
	h := &Host{network: network, groups: map[uint64]*Group{}}
	h.handle(peer.KindAppend, (*Group).serveAppend)
	h.handle(peer.KindTerm, (*Group).serveTerm)
	handleRaft[raft.RequestVoteRequest](h, peer.KindVote)
	handleRaft[raft.RequestPreVoteRequest](h, peer.KindPreVote)
	handleRaft[raft.TimeoutNowRequest](h, peer.KindElect)
	peer.HandleJSON(network, peer.KindPoll, func(_ context.Context, number uint64) (view, error) {
		if g := h.group(number); g != nil {
			return g.view(), nil
		}
		return view{}, errNoReplica
	})
	peer.HandleJSON(network, peer.KindFirm, h.serveFirm)
	network.HandleStream(peer.StreamSnapshot, h.serveSnapshot)
	return h
}

// Retire makes the node's replicas decline to be handed leadership, as it is about to stop.
func (h *Host) Retire() { h.retiring.Store(true) }

// Retiring reports whether Retire has been called.
func (h *Host) Retiring() bool { return h.retiring.Load() }

func (h *Host) add(g *Group) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.groups[g.self.Number] = g
}

func (h *Host) remove(g *Group) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.groups, g.self.Number)
}

func (h *Host) group(number uint64) *Group {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.groups[number]
}

// handle serves a binary call, which starts with the number of the replica that it is for.
func (h *Host) handle(kind peer.Kind, serve func(*Group, *codec.Reader, peer.Replier)) {
	h.network.Handle(kind, func(payload []byte, reply peer.Replier) {
		r := codec.NewReader(payload)
		if g := h.group(r.Uint()); g != nil {
			serve(g, r, reply)
		} else {
			reply.Fail(errNoReplica)
		}
	})
}

// addressed is a Raft request in JSON, with the number of the replica that it is for.
type addressed[Request any] struct {
	To      uint64   `json:"to"`
	Request *Request `json:"request"`
}

// raftMessage is a pointer to one of Raft's requests.
type raftMessage[T any] interface {
	*T
	raft.WithRPCHeader
}

func handleRaft[Request any, Pointer raftMessage[Request]](h *Host, kind peer.Kind) {
	peer.HandleJSON(h.network, kind, func(_ context.Context, call addressed[Request]) (raft.WithRPCHeader, error) {
		g := h.group(call.To)
		if g == nil || call.Request == nil {
			return nil, errNoReplica
		}
		response, err := g.transport.deliver(Pointer(call.Request), nil)
		if vote, ok := response.(*raft.RequestVoteResponse); ok && vote.Granted {
			g.contact.voted()
		}
		return response, err
	})
}

// serveSnapshot receives a request, then the snapshot's bytes, and sends the response.
func (h *Host) serveSnapshot(conn *socket.Conn) {
	stream := socket.StallGuard{Conn: conn, Patience: snapshotStall}
	call, err := peer.ReadMessage[addressed[raft.InstallSnapshotRequest]](stream)
	g := h.group(call.To)
	if err != nil || g == nil || call.Request == nil {
		return
	}
	defer context.AfterFunc(g.ctx, func() { _ = conn.Close() })()
	if response, err := g.installSnapshot(call.Request, io.LimitReader(stream, call.Request.Size)); err == nil {
		_ = peer.WriteMessage(stream, response)
	}
}

func (g *Group) installSnapshot(request *raft.InstallSnapshotRequest, data io.Reader) (*raft.InstallSnapshotResponse, error) {
	defer g.hearFrom(request.ID, request.Term)()
	if g.diverges(request.RPCHeader, request.Term, position{request.LastLogIndex, request.LastLogTerm}, nil) {
		return nil, errNoReplica
	}
	// Raft would install a snapshot that arrives late, and so take the machine and the list of
	// members back in time.
	if g.holds(request.LastLogIndex, request.LastLogTerm) {
		_, err := io.Copy(io.Discard, data)
		return &raft.InstallSnapshotResponse{Term: g.raft.CurrentTerm(), Success: true}, cmp.Or(err, g.log.settle())
	}
	g.cfg.Log.Info("catching up from a snapshot", "index", request.LastLogIndex, "bytes", request.Size)
	response, err := g.transport.deliver(request, failpoint.Halfway("install", data, request.Size))
	if err != nil {
		return nil, err
	}
	return response.(*raft.InstallSnapshotResponse), nil
}

// holds reports whether this replica has the log up to a committed entry.
func (g *Group) holds(index, term uint64) bool {
	var entry raft.Log
	return (g.log.GetLog(index, &entry) == nil && entry.Term == term) || index <= g.Applied()
}

func (g *Group) serveAppend(r *codec.Reader, reply peer.Replier) {
	request := decodeAppend(r)
	if r.Err() != nil {
		reply.Fail(r.Err())
		return
	}
	if g.lacksRoomFor(request.Entries) {
		reply.Fail(errDiskFull)
		return
	}
	go func() { // It ends with the group at the latest.
		defer g.hearFrom(request.ID, request.Term)()
		if g.diverges(request.RPCHeader, request.Term, position{request.PrevLogEntry, request.PrevLogTerm}, request.Entries) {
			reply.Fail(errNoReplica)
			return
		}
		skipSnapshotted(request, g.cfg.Storage.Snapshots.Latest().Index)
		response, err := g.transport.deliver(request, nil)
		if err = cmp.Or(err, g.log.settle()); err != nil {
			reply.Fail(err)
		} else {
			reply.Send(encodeAppendResponse(response.(*raft.AppendEntriesResponse)), nil)
		}
	}()
}

// skipSnapshotted removes from a request what the snapshot at index already covers. That is
// committed, so it matches the leader's log and needs no check. Raft would look for it in the
// log, refuse the request, and be sent the same snapshot for ever.
func skipSnapshotted(request *raft.AppendEntriesRequest, index uint64) {
	if request.PrevLogEntry > index {
		return
	}
	covered := min(index-request.PrevLogEntry, uint64(len(request.Entries)))
	request.PrevLogEntry, request.PrevLogTerm, request.Entries = 0, 0, request.Entries[covered:]
}

// hearFrom gives a leader's request its turn, so that no other changes the log or the snapshot
// between the checks made here and Raft's.
func (g *Group) hearFrom(from []byte, term uint64) (done func()) {
	g.contact.begin()
	g.receiving.Lock()
	return func() {
		g.receiving.Unlock()
		if leader, news := g.contact.end(from, term, g.raft.CurrentTerm()); news {
			g.noteLeader(leader, term)
		}
		g.progressed.Raise()
	}
}
