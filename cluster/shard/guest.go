package shard

import (
	"sync"

	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

// A Forwarder and the leader talk in frames that start with a kind and a number. Each
// forwarded write has a number of its own, and a frame of writes has that of its first.
const (
	frameWrites = iota // The requests. The answer is the log index and the results.
	frameServed        // Only from the leader: the log index and the last result of a waiter.
	frameCancel        // Gives up a waiter.
	frameReads         // The requests. The answer is whether the rest need the log, and some results.
	frameIndex         // A follower's number. The answer is what it must apply before it reads, and the time.
	frameUses          // Keys that a follower has read. It has no answer.
)

// maxWaitingFrames is how many frames a guest reads while an entry is in flight.
const maxWaitingFrames = 64

func newFrame(kind byte, number uint64, size int) codec.Writer {
	frame := peer.NewFrame(16 + size)
	frame.Byte(kind)
	frame.Uint(number)
	return frame
}

func sendResults(line *peer.Line, kind byte, number, detail uint64, results ...fsm.Result) {
	size := 0
	for i := range results {
		size += 16 + len(results[i].Reply)
	}
	frame := newFrame(kind, number, size)
	frame.Uint(detail)
	for i := range results {
		results[i].Encode(&frame)
	}
	line.Send(frame)
}

// A Session is one line from a Forwarder. All that it carries is for the leader of one term.
type Session struct {
	Shard uint32 `json:"shard"`
	ID    uint64 `json:"id"`
	Term  uint64 `json:"term"`
}

// A guest is the leader's end of a session.
type guest struct {
	Session
	shard *Shard
	line  *peer.Line
	tasks sync.WaitGroup
	gone  chan struct{} // Closed once none of its requests can get into a new entry.

	mu      sync.Mutex
	waiters map[uint64]*Waiter
}

// Serve runs the requests of a session until its line ends. It calls welcome first, unless
// this replica does not lead in the session's term.
func (s *Shard) Serve(session Session, line *peer.Line, welcome func()) {
	if !s.Ready() || s.term.Load() != session.Term {
		return
	}
	g := &guest{Session: session, shard: s, line: line, gone: make(chan struct{}), waiters: map[uint64]*Waiter{}}
	s.guests.put(session.ID, g)
	defer s.guests.remove(session.ID)
	defer close(g.gone)
	welcome()

	inOrder := make(chan func(*Batch), maxWaitingFrames)
	g.tasks.Go(func() { g.receive(inOrder) })
	b := NewBatch()
	for act := range inOrder {
		act(b)
	}
	g.mu.Lock()
	for _, w := range g.waiters {
		w.Cancel()
	}
	g.mu.Unlock()
	g.tasks.Wait()
}

func (g *guest) receive(inOrder chan<- func(*Batch)) {
	defer close(inOrder)
	for {
		r, err := g.line.Receive()
		switch kind, number := r.Byte(), r.Uint(); {
		case err != nil || r.Err() != nil:
			return
		case kind == frameWrites:
			inOrder <- func(b *Batch) { g.write(b, number, r) }
		case kind == frameCancel:
			inOrder <- func(*Batch) { g.cancel(number) }
		case kind == frameReads:
			g.tasks.Go(func() { g.read(number, r) })
		case kind == frameUses:
			g.shard.hearUses(r)
		case kind != frameIndex:
			return
		case g.shard.Group.MakesMajority(r.Uint()): // The follower asks only while it is in the term.
			g.tellIndex(number, g.shard.Ready() && g.shard.term.Load() == g.Term)
		default:
			g.tasks.Go(func() { g.tellIndex(number, g.shard.confirm() == g.Term) })
		}
	}
}

func (g *guest) write(b *Batch, first uint64, r *codec.Reader) {
	defer b.Reset()
	if b.Requests = fsm.DecodeRequests(r, b.Requests); r.Err() != nil {
		g.line.Close()
		return
	}
	b.origin, b.term = fsm.Origin{Session: g.ID, Seq: first}, g.Term
	g.shard.Submit(b)
	b.Wait()
	sendResults(g.line, frameWrites, first, b.Index, b.Results...)
	for _, w := range b.Waiters {
		g.mu.Lock()
		g.waiters[w.origin.Seq] = w
		g.mu.Unlock()
		g.tasks.Go(func() {
			result := <-w.Done
			g.mu.Lock()
			delete(g.waiters, w.origin.Seq)
			g.mu.Unlock()
			sendResults(g.line, frameServed, w.origin.Seq, w.Index, result)
		})
	}
}

func (g *guest) cancel(number uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w := g.waiters[number]; w != nil {
		w.Cancel()
	}
}

func (g *guest) read(number uint64, r *codec.Reader) {
	b := NewBatch()
	if b.Requests = fsm.DecodeRequests(r, nil); r.Err() != nil {
		g.line.Close()
		return
	}
	var needsLog uint64
	if g.shard.confirm() == 0 {
		b.fail(fsm.NotLeader)
	} else if g.shard.readAt(b, g.shard.clock.now()) {
		needsLog = 1
	}
	sendResults(g.line, frameReads, number, needsLog, b.Results...)
}

// tellIndex answers with an index that covers every write that anybody has seen, or with zero.
func (g *guest) tellIndex(number uint64, leading bool) {
	frame := newFrame(frameIndex, number, 16)
	if s := g.shard; leading {
		s.Group.Hurry() // The follower is about to wait for the index.
		frame.Uint(max(s.index.Load(), s.Group.Applied()))
		frame.Int(s.clock.now())
	}
	g.line.Send(frame)
}

// Fence ends a session whose line has broken, and returns an entry that none of its requests
// can follow. The index is zero if this replica cannot tell.
func (s *Shard) Fence(session Session) group.Commit {
	if g := s.guests.get(session.ID); g != nil {
		g.line.Close()
		<-g.gone
	}
	b := NewBatch()
	b.term = session.Term
	s.Submit(b)
	b.Wait()
	return group.Commit{Term: session.Term, Index: b.Index}
}

// bySession holds one end of each of a replica's sessions.
type bySession[End any] struct {
	mu   sync.RWMutex
	ends map[uint64]*End
}

func (m *bySession[End]) put(id uint64, end *End) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ends == nil {
		m.ends = map[uint64]*End{}
	}
	m.ends[id] = end
}

func (m *bySession[End]) get(id uint64) *End {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.ends[id]
}

func (m *bySession[End]) remove(id uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.ends, id)
}

func (m *bySession[End]) takeAll() (ends map[uint64]*End) {
	m.mu.Lock()
	defer m.mu.Unlock()
	ends, m.ends = m.ends, nil
	return ends
}
