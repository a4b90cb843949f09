package cluster

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/cluster/peer"
)

const (
	// A node that is short of room says so at every tendInterval, and is believed for this long.
	shortageLifetime = time.Second
	// minReclaimBytes is the least that a snapshot must promise to free, to be taken for that.
	minReclaimBytes = 1 << 20
)

var errDiskShort = errors.New("its disks are nearly full")

// shortages knows which nodes' disks are nearly full.
type shortages struct {
	shards atomic.Pointer[map[uint32]bool] // Those that may not grow. Nil if there are none.

	mu    sync.Mutex
	heard map[peer.NodeID]time.Time
}

func (s *shortages) note(_ context.Context, node peer.NodeID) (struct{}, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.heard == nil {
		s.heard = map[peer.NodeID]time.Time{}
	}
	s.heard[node] = time.Now()
	return struct{}{}, nil
}

func (s *shortages) has(node peer.NodeID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.heard[node]) < shortageLifetime
}

// expire forgets the nodes that have gone quiet, and reports whether any are left.
func (s *shortages) expire() (some bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.heard, func(_ peer.NodeID, at time.Time) bool { return time.Since(at) >= shortageLifetime })
	return len(s.heard) > 0
}

// LacksRoom reports whether a shard must refuse the writes that add data.
func (c *Cluster) LacksRoom(shard uint32) bool {
	shards := c.shortages.shards.Load()
	return shards != nil && (*shards)[shard]
}

// tendRoom watches the disk's free space, tells the other nodes of a shortage, and works out
// which shards may not grow.
func (c *Cluster) tendRoom(ctx context.Context) {
	every(ctx, tendInterval, func() {
		layout := c.Layout()
		if c.checkRoom(layout) {
			_, _ = c.shortages.note(ctx, c.self)
			for _, link := range c.network.Links() {
				frame, _ := peer.JSONFrame(c.self) // A string always encodes.
				link.Go(peer.KindShortage, frame, func([]byte, error) {})
			}
		}
		if !c.shortages.expire() {
			c.shortages.shards.Store(nil)
			return
		}
		shards := map[uint32]bool{}
		for i := range layout.Routes {
			route := &layout.Routes[i]
			shards[route.ID] = c.needsShortDisk(&route.Group) || (route.Ready() && c.store.ShortOfRoom())
		}
		c.shortages.shards.Store(&shards)
	})
}

// checkRoom reports whether this node's disk is nearly full, and logs when that changes.
func (c *Cluster) checkRoom(layout *Layout) (short bool) {
	var largest int64
	for _, s := range layout.local {
		largest = max(largest, s.Bytes()+s.StagedBytes())
	}
	was := c.store.ShortOfRoom()
	free, reserve, err := c.store.CheckRoom(largest)
	switch short = c.store.ShortOfRoom(); {
	case err != nil:
		c.log.Debug("cannot measure the disk's free space", "error", err)
	case short && !was:
		c.log.Warn("the disk is nearly full", "free", free, "reserve", reserve)
	case was && !short:
		c.log.Info("the disk has room again", "free", free, "reserve", reserve)
	}
	return short
}

// needsShortDisk reports whether a group has a majority only with a voter that is short of room.
func (c *Cluster) needsShortDisk(g *control.Group) bool {
	var voters, up, roomy int
	for _, r := range g.Replicas {
		if r.Role != control.Voter || r.Joining {
			continue
		}
		if voters++; c.network.Reachable(r.Node) {
			if up++; !c.shortages.has(r.Node) {
				roomy++
			}
		}
	}
	return up > voters/2 && roomy <= voters/2
}

// shedLeadership hands what this node leads to voters that have room, while it has none.
func (c *Cluster) shedLeadership(ctx context.Context) {
	every(ctx, tendInterval, func() {
		if !c.store.ShortOfRoom() {
			return
		}
		var handovers sync.WaitGroup
		for _, r := range c.Layout().replicas {
			if _, leading := r.group.Leading(); leading {
				handovers.Go(func() { r.group.StepDown(ctx, func(m group.Member) bool { return !c.shortages.has(m.Node) }) })
			}
		}
		handovers.Wait()
	})
}

// wouldReclaim reports whether a new snapshot would give a nearly full disk some room, because
// keys have been deleted since the last.
func (c *Cluster) wouldReclaim(r *replica) bool {
	return c.store.ShortOfRoom() && r.shard != nil &&
		r.storage.Snapshots.Latest().Size > r.shard.Bytes()+r.shard.StagedBytes()+minReclaimBytes
}
