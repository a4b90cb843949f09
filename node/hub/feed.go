package hub

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/outbox"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/cluster/socket"
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
)

// A feed is a stream on which a node reports the keys that change in the shards it leads. A node
// with wide caches opens one to every other. TCP loses nothing from the middle of a stream, so
// those caches need emptying only when a feed starts or ends.
//
//	feed = feedBeat record...
//	record = feedBeat | feedFlushed | feedLost | feedKeys uvarint(size) bytes(key)...
const (
	feedBeat = iota
	feedFlushed
	feedLost
	feedKeys
)

const (
	beatInterval = 500 * time.Millisecond
	feedSilence  = 3 * time.Second
	feedRedial   = 100 * time.Millisecond
	// feedPatience is how long a new wide cache waits for the feeds of nodes that seem to be up.
	feedPatience = time.Second
	// An entry's keys are sent as feedLost if they take more than maxRecordBytes. A feed whose
	// reader is maxFeedBytes behind is closed.
	maxRecordBytes = 4 << 20
	maxFeedBytes   = 32 << 20
)

// feeds holds both ends: the feeds that this node writes, and those that it reads.
type feeds struct {
	network *peer.Network
	tracker *tracker
	active  atomic.Bool // There are readers.
	queued  atomic.Int64
	tasks   sync.WaitGroup

	mu      sync.Mutex
	readers map[*socket.Conn]*outbox.Outbox
	users   int // Wide caches.
	sources map[*peer.Link]*source
	closed  bool
}

// A source is a node whose feed this one wants.
type source struct {
	stop  context.CancelFunc
	tried chan struct{} // Closed once the first attempt has started the feed, or failed.
}

func (f *feeds) start(network *peer.Network, t *tracker) {
	f.network, f.tracker = network, t
	f.readers, f.sources = map[*socket.Conn]*outbox.Outbox{}, map[*peer.Link]*source{}
	network.HandleStream(peer.StreamChanges, f.serve)
}

// serve writes a feed. Its first beat says that no change will be missed from then on.
func (f *feeds) serve(conn *socket.Conn) {
	out := outbox.New(conn, feedSilence, &f.queued)
	f.updateReaders(func() { f.readers[conn] = out })
	defer f.updateReaders(func() { delete(f.readers, conn) })
	for {
		_, _ = out.Send([]byte{feedBeat})
		_ = conn.SetReadDeadline(time.Now().Add(beatInterval))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

func (f *feeds) updateReaders(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	f.active.Store(len(f.readers) > 0)
}

func (f *feeds) sendSignal(kind byte) { f.send([]byte{kind}) }

func (f *feeds) sendKeys(changes []keyspace.Change) {
	if !f.active.Load() {
		return
	}
	var keys, record codec.Writer
	for i := range changes {
		if len(keys.Buf)+binary.MaxVarintLen64+len(changes[i].Key) > maxRecordBytes {
			f.sendSignal(feedLost)
			return
		} else if !changes[i].Quiet {
			keys.Bytes(changes[i].Key)
		}
	}
	record.Byte(feedKeys)
	record.Bytes(keys.Buf)
	f.send(record.Buf)
}

func (f *feeds) send(record []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for conn, out := range f.readers {
		if queued, err := out.Send(record); err != nil || queued > maxFeedBytes {
			delete(f.readers, conn)
			go conn.Close() // It may wait for a read, and Apply must not.
		}
	}
}

// acquire keeps feeds open until release, and waits for them to start. One that starts later
// empties the wide caches then.
func (f *feeds) acquire() {
	f.mu.Lock()
	f.users++
	f.mu.Unlock()
	timeout := time.After(feedPatience)
	for _, tried := range f.tend() {
		select {
		case <-tried:
		case <-timeout:
			return
		}
	}
}

func (f *feeds) release() {
	f.mu.Lock()
	f.users--
	f.mu.Unlock()
	f.tend()
}

func (f *feeds) close() {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	f.tend()
	f.tasks.Wait()
}

// tend follows every other node while there are wide caches, and none otherwise. It returns
// source.tried for those that are up.
func (f *feeds) tend() (tried []chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var links []*peer.Link
	if f.users > 0 && !f.closed {
		links = f.network.Links()
	}
	for link, s := range f.sources {
		if !slices.Contains(links, link) {
			s.stop()
			delete(f.sources, link)
		}
	}
	for _, link := range links {
		if f.sources[link] == nil {
			ctx, stop := context.WithCancel(context.Background())
			s := &source{stop: stop, tried: make(chan struct{})}
			f.sources[link] = s
			f.tasks.Go(func() { f.follow(ctx, link, sync.OnceFunc(func() { close(s.tried) })) })
		}
		if link.Up() {
			tried = append(tried, f.sources[link].tried)
		}
	}
	return tried
}

// follow reads a node's feed, again and again, until ctx ends.
func (f *feeds) follow(ctx context.Context, link *peer.Link, tried func()) {
	for {
		conn, err := link.Dial(ctx, peer.StreamChanges)
		if err == nil {
			f.read(ctx, conn, tried)
		}
		// While the link is up without a feed, clients can go on reading keys that nobody reports.
		if ctx.Err() == nil && (err == nil || link.Up()) {
			f.tracker.lose(allSlots, true)
		}
		tried()
		if signal.Sleep(ctx, feedRedial) != nil {
			return
		}
	}
}

func (f *feeds) read(ctx context.Context, conn *socket.Conn, started func()) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	in := bufio.NewReader(conn)
	for first := true; ; first = false {
		_ = conn.SetReadDeadline(time.Now().Add(feedSilence))
		kind, err := in.ReadByte()
		if err != nil || (kind == feedKeys && !f.readKeys(in)) {
			return
		}
		if kind == feedFlushed {
			f.tracker.flush(true)
		} else if first || kind == feedLost {
			f.tracker.lose(allSlots, true)
		}
		started()
	}
}

func (f *feeds) readKeys(in *bufio.Reader) bool {
	size, err := binary.ReadUvarint(in)
	if err != nil || size > maxRecordBytes {
		return false
	}
	keys := make([]byte, size)
	if _, err := io.ReadFull(in, keys); err != nil {
		return false
	}
	var changes []keyspace.Change
	r := codec.NewReader(keys)
	for r.More() {
		changes = append(changes, keyspace.Change{Key: r.Bytes()})
	}
	f.tracker.invalidate(changes, nil, true)
	return r.Err() == nil
}
