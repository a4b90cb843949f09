package shard

import (
	"time"

	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

const (
	// A copy that is maxReadLag entries behind, or takes catchUpTimeout to get there, leaves
	// the reads to the leader.
	maxReadLag     = 64
	catchUpTimeout = 50 * time.Millisecond
)

// A readPoint says whether this node's copy may serve the reads that arrived before it was
// asked for, and at what time.
type readPoint struct {
	reached bool
	now     int64
}

// Writes reports whether a batch should go to Submit rather than Read.
func (*Forwarder) Writes(b *Batch) bool { return !b.readOnly() }

// Read is Shard.Read on a node that does not lead. It reads this node's copy if it can.
func (f *Forwarder) Read(b *Batch) {
	var at readPoint
	if f.replica != nil && !b.asksUsage() {
		at = f.indexes.Join(f.catchUp)
	}
	var needsLog bool
	if at.reached {
		needsLog = f.replica.readAt(b, at.now)
		f.noteUses(b.Requests[:len(b.Results)])
	} else {
		f.sendUses()
		needsLog = f.readOnLeader(b)
	}
	if needsLog {
		f.Submit(b)
		b.Wait()
	}
}

// catchUp applies all that the leader had at some moment after the call. The copy then holds
// every acknowledged write, so reading it is linearizable (Ongaro's dissertation, section 6.4).
func (f *Forwarder) catchUp() readPoint {
	g := f.replica.Group
	if g.Term() != f.session.Term { // The leader counts the question as this replica's word for that.
		return readPoint{}
	}
	r := f.call(frameIndex, func(frame *codec.Writer) { frame.Uint(g.Number()) })
	index, now := r.Uint(), r.Int()
	reached := r.Err() == nil && index <= g.Applied()+maxReadLag && g.CatchUp(group.Commit{Term: f.session.Term, Index: index}, catchUpTimeout)
	return readPoint{reached, now}
}

func (f *Forwarder) readOnLeader(b *Batch) (needsLog bool) {
	r := f.call(frameReads, func(frame *codec.Writer) { fsm.EncodeRequests(frame, b.Requests) })
	needsLog, results := r.Uint() != 0, decodeResults(r)
	if r.Err() != nil || len(results) > len(b.Requests) {
		b.fail(fsm.NotLeader)
		return false
	}
	b.Results = append(b.Results, results...)
	return needsLog && len(b.unanswered()) > 0
}

// call returns the leader's answer, which is empty if the session ends first.
func (f *Forwarder) call(kind byte, write func(*codec.Writer)) *codec.Reader {
	answer := make(chan *codec.Reader, 1)
	f.mu.Lock()
	number := f.next
	f.calls[number], f.next = answer, number+1
	f.mu.Unlock()
	frame := newFrame(kind, number, 64)
	write(&frame)
	f.line.Send(frame)
	select {
	case r := <-answer:
		return r
	case <-f.Ended():
		return codec.NewReader(nil)
	}
}

func (f *Forwarder) answerCall(number uint64, r *codec.Reader) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if answer := f.calls[number]; answer != nil {
		delete(f.calls, number)
		answer <- r
	}
}
