package group

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/fsm/codec"
	"github.com/flotilla-kv/flotilla/persistence"
)

const patience = 10 * time.Second

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 2*time.Millisecond, what)
}

// A list is a machine that keeps the start of each entry.
type list struct {
	mu       sync.Mutex
	items    []string
	restores int
}

func (l *list) Apply(e Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, string(e.Data[:min(len(e.Data), 16)]))
	return nil
}

func (l *list) Snapshot() func(io.Writer) error {
	items, _ := l.state()
	return func(w io.Writer) error { return json.NewEncoder(w).Encode(items) }
}

func (l *list) Restore(r io.Reader) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items, l.restores = nil, l.restores+1
	return json.NewDecoder(r).Decode(&l.items)
}

func (l *list) state() (items []string, restores int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items), l.restores
}

// A fleet is one group, with a node on loopback for each replica.
type fleet struct {
	t        *testing.T
	nodes    []*node
	founders []Member
	cuts     map[[2]*node]bool // The first cannot call the second.
}

type node struct {
	*Group
	member  Member
	folder  *persistence.Folder
	store   *persistence.Store
	network *peer.Network
	machine *list
	running bool
	// stall, while it is locked, keeps the syncs of the log from returning.
	stall sync.Mutex
}

// newFleet starts founders, and spare replicas that are not members yet.
func newFleet(t *testing.T, founders, spares int) *fleet {
	t.Parallel()
	f := &fleet{t: t, cuts: map[[2]*node]bool{}}
	for i := range founders + spares {
		folder, err := persistence.OpenFolder(t.TempDir())
		require.NoError(t, err)
		n := &node{folder: folder, member: Member{Node: peer.NodeID(fmt.Sprint("node", i)), Number: uint64(i + 1)}}
		if f.nodes = append(f.nodes, n); i < founders {
			f.founders = append(f.founders, n.member)
		}
	}
	t.Cleanup(func() {
		for _, n := range f.nodes {
			f.stop(n)
			assert.NoError(t, n.folder.Close())
		}
	})
	for _, n := range f.nodes {
		f.start(n)
	}
	return f
}

func listen(t *testing.T, id peer.NodeID) (network *peer.Network) {
	eventually(t, "a free port", func() bool {
		probe, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil || probe.Close() != nil {
			return false
		}
		addr := fmt.Sprint("127.0.0.1:", probe.Addr().(*net.TCPAddr).Port-peer.PortOffset)
		network, err = peer.Listen(id, addr, addr, nil, quiet)
		return err == nil
	})
	network.Open(t.Name())
	return network
}

func (n *node) storeOptions(t *testing.T) persistence.Options {
	return persistence.Options{
		SnapshotBytes: 16 << 10, Failed: func(err error) { assert.NoError(t, err) },
		Synced: func(time.Duration) { n.stall.Lock(); defer n.stall.Unlock() },
	}
}

// entryFor returns an entry as Propose would send it in a term.
func entryFor(term uint64, item string) []byte {
	entry := append(NewEntry(0), item...)
	binary.LittleEndian.PutUint64(entry, term)
	return entry
}

func (f *fleet) start(n *node) {
	options := n.storeOptions(f.t)
	var err error
	n.store, err = n.folder.OpenStore([]uint64{n.member.Number}, options)
	require.NoError(f.t, err)
	storage, err := n.store.Replica(n.member.Number)
	require.NoError(f.t, err)
	n.network, n.machine = listen(f.t, n.member.Node), &list{}
	n.Group, err = NewHost(n.network).Start(Config{
		Self: n.member, Storage: storage, Machine: n.machine, Founders: f.founders,
		OnLeader: func(Member, uint64) {}, Failed: options.Failed, Log: quiet,
	})
	require.NoError(f.t, err)
	n.running = true
	f.link()
}

func (f *fleet) stop(n *node) {
	if n.running {
		n.running = false
		n.Close()
		n.network.Close()
		assert.NoError(f.t, n.store.Close())
	}
}

func (f *fleet) link() {
	for _, from := range f.nodes {
		peers := map[peer.NodeID]string{}
		for _, to := range f.nodes {
			if to.running && !f.cuts[[2]*node{from, to}] {
				peers[to.member.Node] = to.network.SelfAddr()
			}
		}
		if from.running {
			from.network.SetPeers(peers)
		}
	}
}

func (f *fleet) cut(n *node, from ...*node) {
	for _, other := range from {
		f.cuts[[2]*node{n, other}], f.cuts[[2]*node{other, n}] = true, true
	}
	f.link()
}

func (f *fleet) heal() {
	clear(f.cuts)
	f.link()
}

// leader waits for one of some nodes to lead, and returns it and the rest.
func (f *fleet) leader(among ...*node) (leader *node, rest []*node) {
	f.t.Helper()
	i := -1
	eventually(f.t, "a leader", func() bool {
		i = slices.IndexFunc(among, func(n *node) bool { _, err := n.Confirm(); return err == nil })
		return i >= 0
	})
	return among[i], slices.Delete(slices.Clone(among), i, i+1)
}

// settled returns the founders' leader and its followers, once they all have its markers.
func (f *fleet) settled() (leader *node, followers []*node) {
	f.t.Helper()
	leader, followers = f.leader(f.nodes[:len(f.founders)]...)
	eventually(f.t, "Raft's no-op and both markers", func() bool {
		var third raft.Log
		return leader.log.GetLog(leader.Applied()-2, &third) == nil && third.Term == leader.Term()
	})
	for _, n := range followers {
		eventually(f.t, "the markers", func() bool {
			return n.Applied() >= leader.Applied() && n.network.Reachable(leader.member.Node) && leader.network.Reachable(n.member.Node)
		})
	}
	return leader, followers
}

func (f *fleet) requireItems(want []string, nodes ...*node) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(t *assert.CollectT) {
		for _, n := range nodes {
			items, _ := n.machine.state()
			assert.Equal(t, want, items, n.member.Node)
		}
	}, patience, 2*time.Millisecond)
}

// write has a leader apply count entries of at least size bytes, and returns all its items.
func (f *fleet) write(leader *node, count, size int) []string {
	f.t.Helper()
	for range count {
		require.NoError(f.t, leader.propose(fmt.Sprintf("%-16d", leader.Applied())+string(make([]byte, size))))
	}
	items, _ := leader.machine.state()
	return items
}

func (f *fleet) converge(leader *node, wanted ...Seat) {
	f.t.Helper()
	eventually(f.t, "the wanted members", func() bool {
		assert.NoError(f.t, leader.Converge(f.t.Context(), wanted, 100))
		seats := leader.seats()
		return len(seats) == len(wanted) && !slices.ContainsFunc(wanted, func(s Seat) bool { return !slices.Contains(seats, s) })
	})
}

func voting(nodes ...*node) (seats []Seat) {
	for _, n := range nodes {
		seats = append(seats, Seat{n.member, true})
	}
	return seats
}

func (n *node) propose(item string) error {
	term, _ := n.Leading()
	return n.Propose(term, append(NewEntry(0), item...))
}

// proposeAside returns once the entry is in the node's own log.
func (n *node) proposeAside(t *testing.T, item string) <-chan error {
	fate, last := make(chan error, 1), n.raft.LastIndex()
	go func() { fate <- n.propose(item) }()
	eventually(t, "the entry in the log", func() bool { return n.raft.LastIndex() > last })
	return fate
}

// onAppend shows the node's AppendEntries calls to answer. If that returns false, the call is
// carried out but its sender is told that it failed.
func (n *node) onAppend(answer func(*raft.AppendEntriesRequest) bool) {
	n.host.handle(peer.KindAppend, func(g *Group, r *codec.Reader, reply peer.Replier) {
		if peek := *r; !answer(decodeAppend(&peek)) {
			reply.Fail(peer.ErrLinkDown)
			reply = peer.Replier{}
		}
		g.serveAppend(r, reply)
	})
}

// repeat calls f every millisecond until done is closed.
func repeat(tasks *sync.WaitGroup, done <-chan struct{}, f func(i int)) {
	tasks.Go(func() {
		for i, ticks := 0, time.Tick(time.Millisecond); ; i++ {
			select {
			case <-ticks:
				f(i)
			case <-done:
				return
			}
		}
	})
}
