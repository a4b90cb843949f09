package peer

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/outbox"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/cluster/socket"
	"github.com/flotilla-kv/flotilla/fsm/codec"
)

const (
	pingInterval = 500 * time.Millisecond
	// A lane is closed when no ping has been answered for this long. On the bulk lane a ping
	// may queue behind a great deal.
	urgentSilence = 3 * time.Second
	bulkSilence   = time.Minute

	minRedial = 10 * time.Millisecond
	maxRedial = 250 * time.Millisecond

	// maxUrgentBytes is the size above which a call takes the bulk lane.
	maxUrgentBytes = 256 << 10
	// maxQueuedBytes is how much may wait for a slow peer before its lane is closed.
	maxQueuedBytes  = 1 << 30
	maxNotifyBytes  = 64 << 20
	readBufferBytes = 64 << 10
)

// ErrLinkDown means that a call was not answered. It may still have been carried out.
var ErrLinkDown = errors.New("the link to the node is down")

// A Link carries the calls of all of a node's groups to one peer. It has two connections,
// so that heartbeats and votes never queue behind a large entry, and it redials both for
// ever. The peer has a link of its own for calls in the other direction.
type Link struct {
	network      *Network
	node         NodeID
	made         time.Time
	recorded     string // Guarded by the network's lock.
	urgent, bulk lane
	stop         context.CancelFunc
}

type lane struct {
	silence time.Duration
	session atomic.Pointer[session] // Nil while the lane is down.
	wake    signal.Bell
}

// A session is one connection of a lane, with the calls that await a reply on it.
type session struct {
	conn  *socket.Conn
	out   *outbox.Outbox
	since time.Time

	mu     sync.Mutex
	lastID uint32
	calls  map[uint32]func([]byte, error) // Nil once the connection has ended.
}

func (n *Network) startLink(node NodeID) *Link {
	l := &Link{network: n, node: node, made: time.Now()}
	l.urgent.silence, l.bulk.silence = urgentSilence, bulkSilence
	var ctx context.Context
	ctx, l.stop = context.WithCancel(n.ctx)
	for _, ln := range []*lane{&l.urgent, &l.bulk} {
		ln.wake = signal.NewBell()
		n.tasks.Go(func() { l.maintain(ctx, ln) })
	}
	return l
}

// Up reports whether the peer is connected and answering.
func (l *Link) Up() bool {
	return l != nil && l.urgent.session.Load() != nil && l.bulk.session.Load() != nil
}

// LinkStats describe a link that is up.
type LinkStats struct {
	Node   NodeID
	Since  time.Time
	Queued int // Bytes that wait to be sent.
}

// LinkStats returns those of the links that are up.
func (n *Network) LinkStats() (stats []LinkStats) {
	for _, l := range n.Links() {
		if urgent, bulk := l.urgent.session.Load(), l.bulk.session.Load(); urgent != nil && bulk != nil {
			stats = append(stats, LinkStats{Node: l.node, Since: urgent.since, Queued: urgent.out.Queued() + bulk.out.Queued()})
		}
	}
	return stats
}

func (l *Link) redial() {
	if l != nil {
		l.urgent.wake.Ring()
		l.bulk.wake.Ring()
	}
}

func (l *Link) maintain(ctx context.Context, ln *lane) {
	var lastRefusal string
	for pause := minRedial; ctx.Err() == nil; pause = min(2*pause, maxRedial) {
		conn, err := l.Dial(ctx, streamLink)
		if err == nil {
			l.converse(ctx, ln, conn)
			pause, lastRefusal = minRedial, ""
		} else if refused, ok := errors.AsType[*RefusedError](err); ok && refused.Reason != lastRefusal {
			if lastRefusal = refused.Reason; ln == &l.urgent && lastRefusal != refusalStarting {
				l.network.log.Warn("cannot link to a node", "node", l.node.Short(), "error", err)
			}
		}
		select {
		case <-time.After(pause):
		case <-ln.wake:
		case <-ctx.Done():
		}
	}
}

// converse delivers the replies that arrive on conn, until it ends.
func (l *Link) converse(ctx context.Context, ln *lane, conn *socket.Conn) {
	s := &session{conn: conn, since: time.Now(), out: outbox.New(conn, 0, &l.network.queued), calls: map[uint32]func([]byte, error){}}
	ctx, cancel := context.WithCancel(ctx)
	l.network.tasks.Go(func() { s.keepAlive(ctx, ln.silence) })
	ln.session.Store(s)
	l.network.Changed.Raise()

	s.readReplies()

	cancel()
	ln.session.Store(nil)
	if bulk := l.bulk.session.Load(); bulk != nil {
		_ = bulk.conn.Close() // Whatever ended the urgent lane, this one would be slow to notice.
	}
	l.network.Changed.Raise()
	s.mu.Lock()
	calls := s.calls
	s.calls = nil
	s.mu.Unlock()
	for _, done := range calls {
		done(nil, ErrLinkDown)
	}
}

func (s *session) keepAlive(ctx context.Context, silence time.Duration) {
	defer s.conn.Close()
	extend := func([]byte, error) { _ = s.conn.SetReadDeadline(time.Now().Add(silence)) }
	extend(nil, nil)
	for ticks := time.Tick(pingInterval); ; {
		select {
		case <-ticks:
			s.call(kindPing, NewFrame(0), extend)
		case <-ctx.Done():
			return
		}
	}
}

func (s *session) readReplies() {
	frames := frameReader{r: bufio.NewReader(s.conn), limit: maxFrameBytes}
	for {
		kind, id, payload, err := frames.read()
		if err != nil {
			return
		}
		s.mu.Lock()
		done := s.calls[id]
		delete(s.calls, id)
		s.mu.Unlock()
		switch {
		case done == nil:
			return
		case kind == kindError:
			done(nil, errors.New(string(payload)))
		default:
			done(payload, nil)
		}
	}
}

func (s *session) call(kind Kind, frame codec.Writer, done func([]byte, error)) {
	s.mu.Lock()
	if s.calls == nil {
		s.mu.Unlock()
		done(nil, ErrLinkDown)
		return
	}
	s.lastID = max(s.lastID+1, 1)
	id := s.lastID
	s.calls[id] = done
	s.mu.Unlock()
	send(s.conn, s.out, finish(frame, kind, id))
}

func send(conn *socket.Conn, out *outbox.Outbox, frame []byte) {
	if queued, err := out.Send(frame); err != nil || queued > maxQueuedBytes {
		_ = conn.Close()
	}
}

// Go starts a call without waiting. Done is called exactly once, and must not block.
func (l *Link) Go(kind Kind, frame codec.Writer, done func(reply []byte, err error)) {
	if err := checkLength(int64(len(frame.Buf)-headerBytes), maxFrameBytes); err != nil {
		done(nil, err) // The peer would drop the link, and every other call on it.
		return
	}
	var s *session
	if l != nil && len(frame.Buf) > maxUrgentBytes {
		s = l.bulk.session.Load()
	} else if l != nil {
		s = l.urgent.session.Load()
	}
	if s == nil {
		done(nil, ErrLinkDown)
	} else {
		s.call(kind, frame, done)
	}
}

// Call makes a call and waits for its reply, for the link to fail, or for ctx to end.
func (l *Link) Call(ctx context.Context, kind Kind, frame codec.Writer) ([]byte, error) {
	type answer struct {
		reply []byte
		err   error
	}
	answered := make(chan answer, 1)
	l.Go(kind, frame, func(reply []byte, err error) { answered <- answer{reply, err} })
	select {
	case a := <-answered:
		return a.reply, a.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// CallJSON is Call for a handler that was set with HandleJSON.
func CallJSON[Reply, Request any](ctx context.Context, l *Link, kind Kind, request Request) (reply Reply, err error) {
	frame, err := JSONFrame(request)
	if err != nil {
		return reply, err
	}
	payload, err := l.Call(ctx, kind, frame)
	if err == nil {
		err = json.Unmarshal(payload, &reply)
	}
	return reply, err
}

// Notify sends a frame that wants no reply. Such frames arrive in order, or not at all.
// It never waits: a peer that is far behind misses the frame.
func (l *Link) Notify(kind Kind, frame codec.Writer) {
	if s := l.bulk.session.Load(); s != nil && s.out.Queued() <= maxNotifyBytes {
		send(s.conn, s.out, finish(frame, kind, 0))
	}
}

// Dial opens a stream to the peer.
func (l *Link) Dial(ctx context.Context, kind Kind) (*socket.Conn, error) {
	if l == nil {
		return nil, ErrLinkDown
	}
	return l.network.dialNode(ctx, l.network.AddrOf(l.node), l.node, kind)
}
