package peer

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	// With these a dead node is noticed in a second or two, not memberlist's five to eight.
	probeInterval  = 200 * time.Millisecond
	probeTimeout   = 100 * time.Millisecond
	gossipInterval = 50 * time.Millisecond
	syncInterval   = 2 * time.Second
	rejoinInterval = 250 * time.Millisecond
)

// A Leader says which node led a shard in a term, and was ready to serve it. It is a hint: Raft decides.
type Leader struct {
	Node NodeID `json:"node"`
	Term uint64 `json:"term"`
}

// Gossip tells which nodes are alive, at what addresses, and which of them lead what.
type Gossip struct {
	network *Network
	list    *memberlist.Memberlist
	news    memberlist.TransmitLimitedQueue
	stop    context.CancelFunc
	tasks   sync.WaitGroup

	mu      sync.RWMutex
	alive   map[NodeID]bool
	died    map[NodeID]time.Time
	leaders map[uint32]Leader
}

// StartGossip joins the gossip of the cluster that the network was opened for. News of a
// leader raises the network's Changed.
func (n *Network) StartGossip() (*Gossip, error) {
	g := &Gossip{
		network: n, alive: map[NodeID]bool{}, died: map[NodeID]time.Time{}, leaders: map[uint32]Leader{},
	}
	transport, err := newGossipTransport(n)
	if err != nil {
		return nil, err
	}
	cfg := memberlist.DefaultLANConfig()
	cfg.Name, cfg.Label, cfg.Transport = string(n.self), n.cluster, transport
	if n.keys != nil {
		cfg.SecretKey = n.keys.gossip
	}
	cfg.Delegate, cfg.Events = gossipDelegate{g}, gossipDelegate{g}
	cfg.ProbeInterval, cfg.ProbeTimeout = probeInterval, probeTimeout
	cfg.GossipInterval, cfg.PushPullInterval = gossipInterval, syncInterval
	cfg.DeadNodeReclaimTime = time.Millisecond // Otherwise a node at a new address is ignored.
	cfg.Logger = slog.NewLogLogger(n.log.With("from", "memberlist").Handler(), slog.LevelDebug)
	g.news.RetransmitMult = cfg.RetransmitMult
	g.news.NumNodes = func() int { return len(n.Links()) + 1 }
	if g.list, err = memberlist.Create(cfg); err != nil {
		_ = transport.Shutdown()
		return nil, fmt.Errorf("starting gossip: %w", err)
	}
	n.Handle(kindLeaders, func(message []byte, reply Replier) {
		gossipDelegate{g}.NotifyMsg(message)
		reply.Send(NewFrame(0), nil)
	})
	var ctx context.Context
	ctx, g.stop = context.WithCancel(n.ctx)
	g.tasks.Go(func() { g.rejoin(ctx) })
	g.tasks.Go(func() { g.brief(ctx) })
	return g, nil
}

// rejoin brings back nodes that can be reached. Memberlist gives up on them for good after
// a partition of half a minute.
func (g *Gossip) rejoin(ctx context.Context) {
	for ticks := time.Tick(rejoinInterval); ; {
		changed := g.network.Changed.Next()
		for _, link := range g.network.Links() {
			if addr, err := Addr(g.network.AddrOf(link.node)); err == nil && link.Up() && g.DeadFor(link.node) > 0 {
				_, _ = g.list.Join([]string{addr}) // It is tried again at the next tick.
			}
		}
		select {
		case <-ticks:
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// brief sends the leaders over each link that comes up, as its peer may have missed news of them.
func (g *Gossip) brief(ctx context.Context) {
	for briefed := map[NodeID]time.Time{}; ; {
		changed, up := g.network.Changed.Next(), map[NodeID]time.Time{}
		for _, link := range g.network.LinkStats() {
			if up[link.Node] = link.Since; !link.Since.Equal(briefed[link.Node]) {
				g.network.Link(link.Node).tell(kindLeaders, gossipDelegate{g}.LocalState(false))
			}
		}
		briefed = up
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// Close stops gossiping. The others see that as they would a crash.
func (g *Gossip) Close() {
	g.stop()
	g.tasks.Wait()
	_ = g.list.Shutdown()
}

// DeadFor returns zero for a live node, and otherwise for how long this node has not known
// it to be alive. That counts from when it became a peer at the earliest, or a node that has
// just been admitted would be replaced before gossip has heard of it.
func (g *Gossip) DeadFor(node NodeID) time.Duration {
	since := time.Now()
	if link := g.network.Link(node); link != nil {
		since = link.made
	}
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.alive[node] {
		return 0
	}
	if died := g.died[node]; died.After(since) {
		since = died
	}
	return max(time.Since(since), 1)
}

// Leader returns the latest known leader of a shard. Its term is zero if there is none.
func (g *Gossip) Leader(shard uint32) Leader {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.leaders[shard]
}

// SetLeader notes a leader, and passes it on if it is news.
func (g *Gossip) SetLeader(shard uint32, leader Leader) {
	g.mu.Lock()
	news := leader.Term > g.leaders[shard].Term
	if news {
		g.leaders[shard] = leader
	}
	g.mu.Unlock()
	if news {
		message, _ := json.Marshal(map[uint32]Leader{shard: leader})
		g.news.QueueBroadcast(leaderNews{shard, message})
		g.network.Changed.Raise()
		if leader.Node == g.network.self {
			g.network.TellAll(kindLeaders, message) // Requests wait for it, and gossip is slow.
		}
	}
}

// TellAll sends a message to every peer whose link is up, and waits for none.
func (n *Network) TellAll(kind Kind, message []byte) {
	for _, link := range n.Links() {
		link.tell(kind, message)
	}
}

func (l *Link) tell(kind Kind, message []byte) {
	frame := NewFrame(len(message))
	frame.Buf = append(frame.Buf, message...)
	l.Go(kind, frame, func([]byte, error) {})
}

type leaderNews struct {
	shard   uint32
	message []byte
}

func (n leaderNews) Name() string                        { return strconv.Itoa(int(n.shard)) }
func (n leaderNews) Message() []byte                     { return n.message }
func (leaderNews) Invalidates(memberlist.Broadcast) bool { return false } // Names do that.
func (leaderNews) Finished()                             {}

// gossipDelegate receives memberlist's callbacks, none of which may call back into it.
type gossipDelegate struct{ *Gossip }

func (d gossipDelegate) NodeMeta(int) []byte { return []byte(d.network.addr) }

func (d gossipDelegate) GetBroadcasts(overhead, limit int) [][]byte {
	return d.news.GetBroadcasts(overhead, limit)
}

func (d gossipDelegate) NotifyMsg(message []byte) {
	var leaders map[uint32]Leader
	if json.Unmarshal(message, &leaders) == nil {
		for shard, leader := range leaders {
			d.SetLeader(shard, leader)
		}
	}
}

func (d gossipDelegate) LocalState(bool) []byte {
	d.mu.RLock()
	leaders := maps.Clone(d.leaders)
	d.mu.RUnlock()
	state, _ := json.Marshal(leaders)
	return state
}

func (d gossipDelegate) MergeRemoteState(state []byte, _ bool) { d.NotifyMsg(state) }

func (d gossipDelegate) NotifyUpdate(node *memberlist.Node) { d.NotifyJoin(node) }

func (d gossipDelegate) NotifyJoin(node *memberlist.Node) {
	id := NodeID(node.Name)
	d.mu.Lock()
	d.alive[id] = true
	delete(d.died, id)
	d.mu.Unlock()
	// Second-hand news may be stale, so it never replaces an address that works.
	if !d.network.Reachable(id) {
		d.network.Learn(id, string(node.Meta))
	}
}

func (d gossipDelegate) NotifyLeave(node *memberlist.Node) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.alive, NodeID(node.Name))
	d.died[NodeID(node.Name)] = time.Now()
}
