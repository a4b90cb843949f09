package cluster

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/cluster/socket"
)

const (
	// welcomeTimeout is how long a leader may take to accept a session, or to answer a question.
	welcomeTimeout = time.Second
	redialPause    = 5 * time.Millisecond
	// watchInterval is how often While looks for what changes with time alone, such as a silence.
	watchInterval = 50 * time.Millisecond
	// fenceTimeout bounds one try at a fence. A leader that hangs is replaced meanwhile.
	fenceTimeout = 250 * time.Millisecond
)

// forwarding holds this node's sessions with the leaders of other shards.
type forwarding struct {
	mu sync.RWMutex
	// current has an entry for each shard that has a session, or is dialling for one.
	current map[uint32]*shard.Forwarder
}

// A hello opens a session.
type hello struct {
	shard.Session
	From peer.NodeID `json:"from"`
}

// Forwarder returns the way to a shard that another node leads. If there is none yet it returns
// nil and sets about making one, which raises Changed.
func (c *Cluster) Forwarder(id uint32) *shard.Forwarder {
	fw := &c.forwarding
	fw.mu.RLock()
	f, begun := fw.current[id]
	fw.mu.RUnlock()
	if f != nil && f.Open() {
		return f
	} else if begun {
		return nil
	}
	fw.mu.Lock()
	defer fw.mu.Unlock()
	if _, begun := fw.current[id]; !begun {
		fw.current[id] = nil
		c.tasks.Go(func() { c.forward(id) })
	}
	return nil
}

// forward runs one session for as long as its leader lasts.
func (c *Cluster) forward(id uint32) {
	fw, route, leader := &c.forwarding, c.Layout().Route(id), c.gossip.Leader(id)
	defer func() {
		fw.mu.Lock()
		defer fw.mu.Unlock()
		delete(fw.current, id)
	}()
	session := shard.Session{Shard: id, ID: max(rand.Uint64(), 1), Term: leader.Term}
	line := c.dialLeader(route, leader, session)
	if line == nil {
		time.Sleep(redialPause)
		return
	}
	f := shard.NewForwarder(c.ctx, session, line, route.Local)
	c.tasks.Go(func() {
		f.Run(func(ctx context.Context) group.Commit {
			ctx, cancel := context.WithTimeout(ctx, fenceTimeout)
			defer cancel()
			commit, _ := peer.CallJSON[group.Commit](ctx, c.network.Link(leader.Node), peer.KindFence, session)
			return commit
		})
	})
	fw.mu.Lock()
	fw.current[id] = f
	fw.mu.Unlock()
	c.network.Changed.Raise()
	c.While(f.Ended(), func() bool { return c.stillLeads(route, leader) })
	f.End()
}

// stillLeads reports whether a route and another node's leadership of it are as they were.
func (c *Cluster) stillLeads(route *Route, leader peer.Leader) bool {
	now := c.Layout().Route(route.ID)
	if now == nil || now.Local != route.Local || c.gossip.Leader(route.ID) != leader || leader.Node == c.self {
		return false
	}
	// Silence tells sooner than the link does, but a copy that is coming or going may expect it.
	seat := now.On(c.self)
	silent := now.Local != nil && seat.Role == control.Voter && !seat.Joining && now.Local.Group.LeaderLost()
	return !silent && c.network.Reachable(leader.Node)
}

// While returns once a condition of the cluster has stopped holding, or done is closed.
func (c *Cluster) While(done <-chan struct{}, holds func() bool) {
	for ticks := time.Tick(watchInterval); ; {
		changed := c.Changed()
		if !holds() {
			return
		}
		select {
		case <-changed:
		case <-ticks:
		case <-done:
			return
		}
	}
}

// dialLeader returns the line of a session that the leader has welcomed, or nil.
func (c *Cluster) dialLeader(route *Route, leader peer.Leader, session shard.Session) *peer.Line {
	if route == nil || !c.stillLeads(route, leader) {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, welcomeTimeout)
	defer cancel()
	c.tasks.Go(func() {
		c.While(ctx.Done(), func() bool { return c.stillLeads(route, leader) })
		cancel()
	})
	conn, err := c.network.Link(leader.Node).Dial(ctx, peer.StreamForward)
	if err != nil {
		return nil
	}
	line := c.network.NewLine(conn)
	keep := context.AfterFunc(ctx, line.Close)
	if err = peer.WriteMessage(conn, hello{session, c.self}); err == nil {
		_, err = line.Receive()
	}
	if !keep() || err != nil {
		line.Close()
		return nil
	}
	return line
}

func (c *Cluster) serveForwarded(conn *socket.Conn) {
	_ = conn.SetReadDeadline(time.Now().Add(welcomeTimeout))
	h, err := peer.ReadMessage[hello](conn)
	route := c.Layout().Route(h.Shard)
	if err != nil || route == nil || route.Local == nil || !c.network.Reachable(h.From) {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	line, served := c.network.NewLine(conn), make(chan struct{})
	var watch sync.WaitGroup
	watch.Go(func() { // The waiters of a node that is cut off must not go on taking jobs.
		c.While(served, func() bool { return c.network.Reachable(h.From) })
		line.Close()
	})
	route.Local.Serve(h.Session, line, func() { line.Send(peer.NewFrame(0)) })
	close(served)
	watch.Wait()
}

func (c *Cluster) serveFence(_ context.Context, session shard.Session) (group.Commit, error) {
	if route := c.Layout().Route(session.Shard); route != nil && route.Local != nil {
		return route.Local.Fence(session), nil
	}
	return group.Commit{}, group.ErrNotLeader
}
