package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cluster/socket"
	"github.com/flotilla-kv/flotilla/persistence"
)

const (
	greetInterval = 50 * time.Millisecond
	greetTimeout  = 3 * time.Second
	// listenFirst is how long a node with no list waits for former peers to dial it, before it
	// founds a cluster. Otherwise a wiped founder would start an empty rival to its own.
	listenFirst = time.Second
	// quietWait is how long founding may take before the log says what it is waiting for.
	quietWait = 2 * time.Second
)

// A knock is what a node asks of another before they share a cluster.
type knock struct {
	// Join is set by a node that wants to be admitted.
	Join *control.Node `json:"join,omitempty"`
	// Cluster is the one that the node belongs to already, if any. It must join no other.
	Cluster string `json:"cluster,omitempty"`
	// After asks for the state of that cluster, if it is later than this version.
	After uint64 `json:"after,omitempty"`
	// Without is set by a damaged node that asks whether the cluster can do without its data.
	Without *absence `json:"without,omitempty"`
}

// A greeting is the answer to a knock.
type greeting struct {
	Node    control.Node `json:"node"`
	Cluster string       `json:"cluster,omitempty"`
	Running bool         `json:"running,omitempty"` // It has loaded its replicas.
	Spared  bool         `json:"spared,omitempty"`  // The answer to knock.Without.
	// Terms are what a node without a cluster would found one on, once it has reached its list.
	Terms *terms `json:"terms,omitempty"`
	// State is given to a node that asked to join and is now a member. Otherwise Leader may
	// be the address to ask at.
	State  *control.State `json:"state,omitempty"`
	Leader string         `json:"leader,omitempty"`
	Error  string         `json:"error,omitempty"`
}

// terms are what founders must agree on.
type terms struct {
	Founders string `json:"founders"` // Their ids, in order.
	Shards   int    `json:"shards"`
	Copies   int    `json:"copies"`
}

type founder struct{ terms atomic.Pointer[terms] }

func (c *Cluster) selfNode() control.Node {
	return control.Node{ID: c.self, Addr: c.network.SelfAddr(), Zone: c.started.Zone, Ports: c.ports(), Given: c.cfg.Given}
}

func (c *Cluster) ports() control.Ports {
	return control.Ports{Standalone: c.started.StandalonePort, Sentinel: c.started.SentinelPort, Exposed: c.started.Exposed()}
}

// findCluster loads the cluster's state from the folder, or else joins or founds a cluster.
func (c *Cluster) findCluster(ctx context.Context) error {
	if stored := c.cfg.Folder.Cluster(); stored != nil {
		state, err := control.Decode(stored)
		if err != nil {
			return fmt.Errorf("data folder %s: %w", c.cfg.Folder.Path(), err)
		}
		if err := cmp.Or(c.checkNotRemoved(state), c.setState(state)); err != nil {
			return err
		}
	} else if err := c.setUsers(control.Found("", 0, []control.Node{{Given: c.cfg.Given}}, 1, 1).Users); err != nil {
		return err // It must not found, or join, what it could not serve.
	}
	c.network.HandleStream(peer.StreamFounding, c.serveKnock)
	if c.state.Load() != nil {
		greetings := c.greetKnown(ctx)
		if err := c.checkSameCluster(greetings); err != nil {
			return err
		}
		return c.catchUpWithUsers(ctx, greetings)
	}

	started, logged := time.Now(), ""
	for ticks := time.Tick(greetInterval); ; {
		state, waiting := c.tryToEnter(ctx, time.Since(started))
		if state != nil {
			return cmp.Or(c.adopt(state), c.checkNotRemoved(state))
		}
		if time.Since(started) > quietWait && waiting.Error() != logged {
			logged = waiting.Error()
			c.log.Warn("waiting to found or join a cluster", "reason", logged)
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// checkSameCluster fails if most of the other listed nodes belong to another cluster. One
// stray node among them is not enough, or it could keep a rightful member from starting.
func (c *Cluster) checkSameCluster(greetings []greeting) error {
	ours, others, strangers := c.state.Load().Cluster, max(len(c.started.Join), len(greetings)), 0
	var example greeting
	for _, g := range greetings {
		if g.Node.ID == c.self {
			others--
		} else if g.Cluster != "" && g.Cluster != ours {
			strangers, example = strangers+1, g
		}
	}
	if strangers > others/2 {
		return fmt.Errorf("data folder %s belongs to another cluster: it is of %.8s, and the node at %s is of %.8s",
			c.cfg.Folder.Path(), ours, example.Node.Addr, example.Cluster)
	}
	c.learnAddresses(greetings)
	return nil
}

// tryToEnter returns the state of a cluster that this node is a member of, or why it has none yet.
func (c *Cluster) tryToEnter(ctx context.Context, waited time.Duration) (*control.State, error) {
	addrs := c.started.Join
	if caller := c.network.Caller(); caller != "" {
		addrs = append(slices.Clone(addrs), caller)
	}
	var refusal error
	rejoin := c.cfg.Folder.Rejoin()
	if rejoin != nil {
		addrs = slices.Concat(addrs, rejoin.Addrs)
		refusal = fmt.Errorf("no node of cluster %.8s answers, and this node is to rebuild from it", rejoin.Cluster)
	}
	greetings, unreached := c.greetAll(ctx, addrs)
	for _, g := range greetings {
		if g.Cluster != "" && (rejoin == nil || g.Cluster == rejoin.Cluster) {
			state, err := c.join(ctx, g.Node.Addr)
			if err == nil {
				return state, nil
			}
			refusal = err
		}
	}
	if err := cmp.Or(refusal, unreached); err != nil {
		return nil, err
	}

	nodes := []control.Node{c.selfNode()}
	for _, g := range greetings {
		nodes = append(nodes, g.Node)
	}
	slices.SortFunc(nodes, func(a, b control.Node) int { return cmp.Or(cmp.Compare(a.Addr, b.Addr), cmp.Compare(a.ID, b.ID)) })
	nodes = slices.CompactFunc(nodes, func(a, b control.Node) bool { return a.ID == b.ID })
	if len(nodes) == 1 && waited < listenFirst {
		return nil, errors.New("listening for former peers")
	}
	if err := c.agree(nodes, greetings); err != nil {
		return nil, err
	}
	return control.Found(persistence.NewID(), rand.Uint64(), nodes, c.started.Shards, c.started.Replicas), nil
}

// agree returns nil if all the founders have the same terms, and this node is the first of
// them. It alone makes the state, and the others then find that it has a cluster.
func (c *Cluster) agree(nodes []control.Node, greetings []greeting) error {
	var ids strings.Builder
	for _, node := range nodes {
		ids.WriteString(string(node.ID))
	}
	mine := terms{Founders: ids.String(), Shards: c.started.Shards, Copies: c.started.Replicas}
	c.founder.terms.Store(&mine)
	for _, g := range greetings {
		switch {
		case g.Node.ID == c.self:
		case g.Terms == nil:
			return fmt.Errorf("%s has not reached all the nodes on its --join list", g.Node.Addr)
		case g.Terms.Founders != mine.Founders:
			return fmt.Errorf("%s was given a different --join list", g.Node.Addr)
		case *g.Terms != mine:
			return fmt.Errorf("%s was given --shards %d --replicas %d, and this node --shards %d --replicas %d",
				g.Node.Addr, g.Terms.Shards, g.Terms.Copies, mine.Shards, mine.Copies)
		}
	}
	if nodes[0].ID != c.self {
		return fmt.Errorf("%s is about to found the cluster", nodes[0].Addr)
	}
	return nil
}

// join asks the node at addr, and then the leader that it names, to be admitted.
func (c *Cluster) join(ctx context.Context, addr string) (*control.State, error) {
	self := c.selfNode()
	k := knock{Join: &self}
	if state := c.state.Load(); state != nil {
		k.Cluster = state.Cluster
	}
	g, err := c.greet(ctx, addr, k)
	if err == nil && g.Leader != "" {
		g, err = c.greet(ctx, g.Leader, k)
	}
	if err == nil && g.State == nil {
		err = fmt.Errorf("%s cannot admit this node: %s", g.Node.Addr, g.Error)
	}
	return g.State, err
}

// greetAll returns the greetings of the nodes that answer, and the first failure.
func (c *Cluster) greetAll(ctx context.Context, addrs []string) ([]greeting, error) {
	return c.knockAll(ctx, addrs, knock{})
}

func (c *Cluster) knockAll(ctx context.Context, addrs []string, k knock) ([]greeting, error) {
	greetings, errs := make([]greeting, len(addrs)), make([]error, len(addrs))
	var calls sync.WaitGroup
	for i, addr := range addrs {
		calls.Go(func() { greetings[i], errs[i] = c.greet(ctx, addr, k) })
	}
	calls.Wait()
	return slices.DeleteFunc(greetings, func(g greeting) bool { return g.Node.ID == "" }), cmp.Or(errs...)
}

func (c *Cluster) greet(ctx context.Context, addr string, k knock) (greeting, error) {
	conn, err := c.network.Dial(ctx, addr, peer.StreamFounding)
	if _, unresolved := errors.AsType[*net.DNSError](err); unresolved {
		// The resolver's own text differs at every try, and each would be logged.
		return greeting{}, fmt.Errorf("cannot reach %s: the name does not resolve", addr)
	} else if err != nil {
		return greeting{}, fmt.Errorf("cannot reach %s: %w", addr, err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(greetTimeout))
	if err := peer.WriteMessage(conn, k); err != nil {
		return greeting{}, err
	}
	return peer.ReadMessage[greeting](conn)
}

func (c *Cluster) serveKnock(conn *socket.Conn) {
	_ = conn.SetDeadline(time.Now().Add(greetTimeout))
	k, err := peer.ReadMessage[knock](conn)
	if err != nil {
		return
	}
	g := greeting{Node: c.selfNode(), Running: c.running.Load(), Terms: c.founder.terms.Load()}
	if state := c.state.Load(); state != nil {
		if g.Cluster = state.Cluster; k.Cluster == state.Cluster && k.After != 0 && k.After < state.Version {
			g.State = state
		}
	}
	if k.Without != nil {
		err := c.canSpare(k.Cluster, k.Without)
		if g.Spared = err == nil; err != nil {
			g.Error = err.Error()
		}
	}
	if k.Join != nil && g.Cluster != "" && (k.Cluster == "" || k.Cluster == g.Cluster) {
		if g.State, err = c.admit(*k.Join); err != nil {
			if g.Error = err.Error(); c.controlLeader() != c.self {
				g.Leader = c.network.AddrOf(c.controlLeader())
			}
		}
	}
	_ = peer.WriteMessage(conn, g)
}

// admit returns a state in which node is a member, or that tells it of its removal.
func (c *Cluster) admit(node control.Node) (*control.State, error) {
	if state := c.state.Load(); state.Node(node.ID) != nil || slices.Contains(state.Removed, node.ID) {
		return state, nil
	}
	return c.change(func(next *control.State) error {
		if len(next.Nodes) >= control.MaxNodes {
			return fmt.Errorf("the cluster has %d nodes, which is the limit", control.MaxNodes)
		}
		for _, member := range next.Nodes {
			if member.Addr == node.Addr && member.ID != node.ID && c.network.Reachable(member.ID) {
				return fmt.Errorf("a running member has the address %s", node.Addr)
			}
		}
		if next.Node(node.ID) == nil && !slices.Contains(next.Removed, node.ID) {
			next.Admit(node)
			c.log.Info("admitting a node", "node", node.ID.Short(), "addr", node.Addr)
		}
		return nil
	})
}
