package importer

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	batchBytes    = 4 << 20
	batchCommands = 32 << 10
	// patience is how long either side may be out of reach before the import gives up.
	patience   = 2 * time.Minute
	retryPause = 100 * time.Millisecond
)

// A pipeline takes commands to the leaders of their slots, and keeps each slot's in order.
// One batch is on its way while the next is filled. When a command is refused for a while, or
// its outcome is unknown, it is sent again with all that follow it in its slot. So every command
// must be safe to repeat.
type pipeline struct {
	endpoint Endpoint
	nodes    []string
	leaders  [slots.Count]string
	conns    map[string]*conn

	filling, flying *batch
	landed          chan error // Nil unless a batch is on its way.
	handling        sync.Mutex
}

type batch struct {
	buf      []byte
	requests []request
}

// A request lies in its batch's buf: first its key, and then its command.
type request struct {
	key, start, end int
	slot            uint16
	db              uint8
	handle          handler
}

// A handler is given a command's final reply. Handlers run one at a time, beside the caller of
// add, and have returned when flush does.
type handler func(resp.Value) error

func (t *target) pipeline() *pipeline {
	p := &pipeline{endpoint: t.Endpoint, nodes: t.addrs(), conns: map[string]*conn{}, filling: &batch{}, flying: &batch{}}
	for slot := range p.leaders {
		p.leaders[slot] = t.Addr
	}
	for _, shard := range t.status.Shards {
		for slot := range eachSlot(shard.Slots) {
			if shard.Leader != "" {
				p.leaders[slot] = shard.Leader
			}
		}
	}
	return p
}

// add queues a command for the slot of key. It keeps none of its arguments.
func (p *pipeline) add(ctx context.Context, db uint8, key []byte, handle handler, args ...[][]byte) error {
	b := p.filling
	r := request{key: len(b.buf), start: len(b.buf) + len(key), slot: slots.Of(key), db: db, handle: handle}
	b.buf = resp.AppendCommand(append(b.buf, key...), args...)
	r.end = len(b.buf)
	if b.requests = append(b.requests, r); len(b.buf) < batchBytes && len(b.requests) < batchCommands {
		return nil
	}
	return p.launch(ctx)
}

func (p *pipeline) launch(ctx context.Context) error {
	if err := p.wait(); err != nil {
		return err
	}
	p.filling, p.flying, p.landed = p.flying, p.filling, make(chan error, 1)
	p.filling.buf, p.filling.requests = p.filling.buf[:0], p.filling.requests[:0]
	go func(landed chan<- error) { landed <- p.deliver(ctx) }(p.landed)
	return nil
}

func (p *pipeline) wait() (err error) {
	if p.landed != nil {
		err, p.landed = <-p.landed, nil
	}
	return err
}

// flush returns once all commands have been answered.
func (p *pipeline) flush(ctx context.Context) error {
	if err := p.launch(ctx); err != nil {
		return err
	}
	return p.wait()
}

func (p *pipeline) close() {
	_ = p.wait() // Whoever wanted the result has called flush.
	for _, c := range p.conns {
		c.close()
	}
}

// A trip is the requests that go to one node in one round.
type trip struct {
	addr     string
	conn     *conn
	requests []request

	again          []request
	moved          map[uint16]string
	setback, fatal error
}

func (p *pipeline) deliver(ctx context.Context) error {
	advanced := time.Now()
	for pending := p.flying.requests; len(pending) > 0; {
		trips := p.plan(pending)
		var travelling sync.WaitGroup
		for _, t := range trips {
			travelling.Go(func() { p.travel(ctx, t) })
		}
		travelling.Wait()

		var again []request
		var setback, fatal error
		for _, t := range trips {
			p.learn(t)
			again = append(again, t.again...)
			if t.setback != nil {
				setback = fmt.Errorf("%s: %w", t.addr, t.setback)
			}
			if t.fatal != nil {
				fatal = t.fatal
			}
		}
		switch {
		case fatal != nil:
			return fatal
		case len(again) < len(pending):
			advanced = time.Now()
		case time.Since(advanced) > patience:
			return fmt.Errorf("the cluster has taken nothing for %v: %w", patience, setback)
		default:
			if err := pause(ctx, retryPause); err != nil {
				return err
			}
		}
		pending = again
	}
	return nil
}

func (p *pipeline) plan(requests []request) map[string]*trip {
	trips := map[string]*trip{}
	for _, r := range requests {
		addr := p.leaders[r.slot]
		t := trips[addr]
		if t == nil {
			t = &trip{addr: addr, conn: p.conns[addr], moved: map[uint16]string{}, requests: make([]request, 0, len(requests)/len(p.nodes))}
			trips[addr] = t
		}
		t.requests = append(t.requests, r)
	}
	return trips
}

// learn notes where slots have gone. Those of a node that fails are tried on the next, which
// will name their leader.
func (p *pipeline) learn(t *trip) {
	if p.conns[t.addr] = t.conn; t.conn == nil {
		delete(p.conns, t.addr)
		next := p.nodes[(slices.Index(p.nodes, t.addr)+1)%len(p.nodes)]
		for _, r := range t.again {
			p.leaders[r.slot] = next
		}
	}
	for slot, addr := range t.moved {
		if p.leaders[slot] = addr; !slices.Contains(p.nodes, addr) {
			p.nodes = append(p.nodes, addr)
		}
	}
}

func (p *pipeline) travel(ctx context.Context, t *trip) {
	if t.conn == nil {
		if t.conn, t.setback = p.endpoint.dial(ctx, t.addr); t.setback != nil {
			if t.again = t.requests; !passing(t.setback) {
				t.fatal = t.setback
			}
			return
		}
	}
	var writing sync.WaitGroup
	c, db := t.conn, t.conn.db
	writing.Go(func() { p.write(c, db, t.requests) })
	if !p.read(t) {
		c.close()
		t.conn = nil
	}
	writing.Wait()
}

// write leaves failures to the reader, which meets them too.
func (p *pipeline) write(c *conn, db uint8, requests []request) {
	out := bufio.NewWriterSize(c.socket, 4*bufferBytes)
	for _, r := range requests {
		if r.db != db {
			db = r.db
			_, _ = out.Write(resp.AppendCommand(nil, resp.Args("SELECT", strconv.Itoa(int(db)))))
		}
		_, _ = out.Write(p.flying.buf[r.start:r.end])
	}
	_ = out.Flush()
}

// read takes a trip's replies, and reports whether its connection is of further use.
func (p *pipeline) read(t *trip) bool {
	var stalled slots.Set
	down := false
	for i, r := range t.requests {
		reply, err := t.conn.receiveIn(r.db)
		if err != nil {
			if t.again, t.setback = append(t.again, t.requests[i:]...), err; !passing(err) {
				t.fatal = err
			}
			return false
		}
		if refusal := errorIn(reply); passing(refusal) {
			stalled.Add(slots.Range{r.slot, r.slot})
			t.setback, down = refusal, down || codeOf(refusal) == "CLUSTERDOWN"
			if fields := strings.Fields(refusal.Error()); len(fields) == 3 && fields[0] == "MOVED" {
				t.moved[r.slot] = bracketed(fields[2])
			}
		}
		if stalled.Has(r.slot) {
			t.again = append(t.again, r)
			continue
		}
		p.handling.Lock()
		err = r.handle(reply)
		p.handling.Unlock()
		if err != nil {
			t.fatal = fmt.Errorf("%s: %w", location{r.db, string(p.flying.buf[r.key:r.start])}, err)
			return false
		}
	}
	return !down // The node may be the one that is cut off.
}

// receiveIn returns the reply to a command for db, after that to any SELECT before it.
func (c *conn) receiveIn(db uint8) (resp.Value, error) {
	if db != c.db {
		reply, err := c.receive()
		if err == nil {
			err = errorIn(reply)
		}
		if c.db = db; err != nil {
			return reply, err
		}
	}
	return c.receive()
}

// A location is a key in a database.
type location struct {
	db  uint8
	key string
}

func (l location) String() string { return fmt.Sprintf("key %.200q of database %d", l.key, l.db) }

func eachSlot(ranges slots.Ranges) func(yield func(uint16) bool) {
	return func(yield func(uint16) bool) {
		for _, r := range ranges {
			for slot := r[0]; slot <= r[1]; slot++ {
				if !yield(slot) {
					return
				}
			}
		}
	}
}
