package group

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/socket"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

const (
	// maxAppendBytes is the most sent in one call, unless it is a single entry.
	maxAppendBytes = 4 << 20
	// maxAppendEntries is how many Raft loads for one call, whatever their size.
	maxAppendEntries = 16
	// retryPause is the longest wait before a replica that could not be called is tried again.
	retryPause = 50 * time.Millisecond
	// snapshotStall is how long a snapshot's transfer may make no progress.
	snapshotStall = 10 * time.Second
)

// transport carries one group's Raft calls over the node's shared links.
type transport struct {
	group  *Group
	header raft.RPCHeader
	inbox  chan raft.RPC
}

var _ raft.WithPreVote = (*transport)(nil)

func newTransport(g *Group) *transport {
	id := []byte(g.self.id())
	return &transport{group: g, header: headerOf(id), inbox: make(chan raft.RPC)}
}

func headerOf(id []byte) raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: id, Addr: id}
}

func (t *transport) Consumer() <-chan raft.RPC                               { return t.inbox }
func (t *transport) LocalAddr() raft.ServerAddress                           { return raft.ServerAddress(t.header.ID) }
func (t *transport) EncodePeer(_ raft.ServerID, a raft.ServerAddress) []byte { return []byte(a) }
func (t *transport) DecodePeer(b []byte) raft.ServerAddress                  { return raft.ServerAddress(b) }

// SetHeartbeatHandler does nothing. Raft's fast path for heartbeats changes the term outside
// its main loop, which can make replicas commit different entries.
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines. A pipeline can wedge a follower while heartbeats look fine.
func (t *transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// deliver hands a request to this replica's Raft, and returns its response.
func (t *transport) deliver(request raft.WithRPCHeader, data io.Reader) (raft.WithRPCHeader, error) {
	responses := make(chan raft.RPCResponse, 1)
	select {
	case t.inbox <- raft.RPC{Command: request, Reader: data, RespChan: responses}:
	case <-t.group.ctx.Done():
		return nil, errNoReplica
	}
	r := <-responses
	response, _ := r.Response.(raft.WithRPCHeader)
	return response, r.Error
}

// persist repeats a call until it works, or until this replica has no more reason to make it.
// If it failed instead, Raft would back off for up to ten seconds, and leave a node that
// restarts behind for that long.
func (t *transport) persist(to Member, term uint64, call func() error) error {
	g := t.group
	for {
		err := call()
		if err == nil || !g.leads(term) || !slices.ContainsFunc(g.seats(), func(s Seat) bool { return s.Member == to }) {
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-g.ctx.Done():
			return err
		}
	}
}

func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	<-t.group.started
	// Raft goes on reading the log for a moment after a later leader has begun to rewrite it.
	// A request that mixed the two would pass the check of a follower still in the old term.
	if t.group.raft.CurrentTerm() != request.Term {
		return ErrNotLeader
	}
	if t.group.log.hung() {
		return errDiskHung
	}
	to, part, rest := memberOf(id), *request, request.Entries
	for {
		n := 0
		for size := 0; n < len(rest) && (n == 0 || size+len(rest[n].Data) <= maxAppendBytes); n++ {
			size += len(rest[n].Data)
		}
		part.Entries, rest = rest[:n], rest[n:]
		// Raft's follower takes its whole log as committed up to this index, even a stale tail
		// beyond what the call has checked. And it must not apply what the leader has yet to: it
		// could show a client a write that a later read on the leader would miss.
		checked := part.PrevLogEntry + uint64(n)
		part.LeaderCommitIndex = min(request.LeaderCommitIndex, checked, t.group.Applied())

		err := t.persist(to, request.Term, func() error {
			frame := encodeAppend(to, &part)
			defer codec.Return(frame.Buf)
			reply, err := t.group.host.network.Link(to.Node).Call(t.group.ctx, peer.KindAppend, frame)
			if err != nil {
				return err
			}
			return decodeAppendResponse(reply, response)
		})
		if err != nil || !response.Success {
			return err
		}
		if len(rest) == 0 && n > 0 {
			t.group.acknowledged(to, request.Term, checked)
		} else if checked > 0 {
			t.group.noteMatch(to, request.Term, checked)
		}
		if len(rest) == 0 {
			return nil
		}
		part.PrevLogEntry, part.PrevLogTerm = checked, part.Entries[n-1].Term
	}
}

func (t *transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	return canvass(t, id, peer.KindVote, request, response)
}

func (t *transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	return canvass(t, id, peer.KindPreVote, request, response)
}

// canvass asks for a vote for as long as the election lasts, so that a voter that comes up
// meanwhile can decide it.
func canvass[Request, Response any](t *transport, id raft.ServerID, kind peer.Kind, request *Request, response *Response) error {
	<-t.group.started
	ctx, cancel := context.WithTimeout(t.group.ctx, 2*raftTimeout)
	defer cancel()
	for {
		err := callRaft(ctx, t, memberOf(id), kind, request, response)
		if err == nil || t.group.raft.State() != raft.Candidate {
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return err
		}
	}
}

func (t *transport) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return errors.New("leadership is handed over by Group.HandOver, not by Raft")
}

func callRaft[Request, Response any](ctx context.Context, t *transport, to Member, kind peer.Kind, request *Request, response *Response) (err error) {
	*response, err = peer.CallJSON[Response](ctx, t.group.host.network.Link(to.Node), kind, addressed[Request]{to.Number, request})
	return err
}

func (t *transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	g, to := t.group, memberOf(id)
	var conn *socket.Conn
	err := t.persist(to, request.Term, func() (err error) {
		if _, err = g.poll(g.ctx, to); err == nil {
			conn, err = g.host.network.Link(to.Node).Dial(g.ctx, peer.StreamSnapshot)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(g.ctx, func() { _ = conn.Close() })()

	stream := socket.StallGuard{Conn: conn, Patience: snapshotStall}
	if err := peer.WriteMessage(stream, addressed[raft.InstallSnapshotRequest]{to.Number, request}); err != nil {
		return err
	}
	if _, err := io.Copy(stream, data); err != nil {
		return err
	}
	// Loading takes as long as the snapshot is large. TCP's keep-alive notices a dead peer.
	*response, err = peer.ReadMessage[raft.InstallSnapshotResponse](conn)
	if err == nil && response.Success {
		g.noteMatch(to, request.Term, request.LastLogIndex)
	}
	return err
}

// AppendEntries is the only Raft call that is frequent enough for a binary form:
//
//	request  = to  bytes(leader)  term  prevIndex  prevTerm  commit  count  entry...
//	entry    = term  type  bytes(data)
//	response = term  lastIndex  success  noBackoff
func encodeAppend(to Member, request *raft.AppendEntriesRequest) codec.Writer {
	size := 96
	for _, entry := range request.Entries {
		size += 16 + len(entry.Data)
	}
	w := peer.NewFrame(size)
	w.Uint(to.Number)
	w.Bytes(request.ID)
	w.Uint(request.Term)
	w.Uint(request.PrevLogEntry)
	w.Uint(request.PrevLogTerm)
	w.Uint(request.LeaderCommitIndex)
	w.Len(len(request.Entries))
	for _, entry := range request.Entries {
		w.Uint(entry.Term)
		w.Byte(byte(entry.Type))
		w.Bytes(entry.Data)
	}
	return w
}

func decodeAppend(r *codec.Reader) *raft.AppendEntriesRequest {
	request := &raft.AppendEntriesRequest{
		RPCHeader: headerOf(r.Bytes()),
		Term:      r.Uint(), PrevLogEntry: r.Uint(), PrevLogTerm: r.Uint(), LeaderCommitIndex: r.Uint(),
	}
	for i := range r.Count() {
		entry := &raft.Log{Index: request.PrevLogEntry + 1 + uint64(i), Term: r.Uint(), Type: raft.LogType(r.Byte()), Data: r.Bytes()}
		if r.Err() != nil {
			break
		}
		request.Entries = append(request.Entries, entry)
	}
	return request
}

func encodeAppendResponse(response *raft.AppendEntriesResponse) codec.Writer {
	w := peer.NewFrame(24)
	w.Uint(response.Term)
	w.Uint(response.LastLog)
	w.Bool(response.Success)
	w.Bool(response.NoRetryBackoff)
	return w
}

func decodeAppendResponse(payload []byte, response *raft.AppendEntriesResponse) error {
	r := codec.NewReader(payload)
	*response = raft.AppendEntriesResponse{Term: r.Uint(), LastLog: r.Uint(), Success: r.Bool(), NoRetryBackoff: r.Bool()}
	return r.Err()
}
