package admin

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/flotilla-kv/flotilla/cluster/control"
	"github.com/flotilla-kv/flotilla/cluster/peer"
)

// A sentinelView is the cluster as Sentinel's clients see it. Any node would serve them, so the
// master is only a choice that all nodes make alike: the leader of the first shard.
type sentinelView struct {
	name     string
	master   instance
	replicas []instance // The standalone ports of the other nodes.
	watchers []instance // The Sentinel ports of all nodes but this one.
	epoch    uint64
	shard    uint32
	// voters is how many nodes elect the master, and votersUp how many of them can be reached.
	voters, votersUp int
}

// An instance is a port of a node.
type instance struct {
	id   peer.NodeID
	host string
	port int
	up   bool
}

func (i instance) addr() string { return net.JoinHostPort(i.host, strconv.Itoa(i.port)) }

func (v *sentinelView) quorum() int { return v.voters/2 + 1 }

func (a *Admin) sentinelView() sentinelView {
	layout, network := a.cluster.Layout(), a.cluster.Network()
	route := &layout.Routes[0]
	leader, alive := a.cluster.LiveLeader(route)
	v := sentinelView{name: a.cluster.Settings().SentinelName, epoch: leader.Term, shard: route.ID}
	for i := range layout.State.Nodes {
		node := &layout.State.Nodes[i]
		host, _, _ := net.SplitHostPort(a.cluster.AddrOf(node))
		up := network.Reachable(node.ID)
		if node.Standalone != 0 {
			v.replicas = append(v.replicas, instance{node.ID, host, node.Standalone, up})
		}
		if node.Sentinel != 0 && node.ID != a.cluster.Self() {
			v.watchers = append(v.watchers, instance{node.ID, host, node.Sentinel, up})
		}
		if seat := route.On(node.ID); seat != nil && seat.Role == control.Voter && !seat.Joining {
			if v.voters++; up {
				v.votersUp++
			}
		}
	}
	// A node that has only just been given the port may not be in the layout with it yet.
	if len(v.replicas) == 0 {
		return v
	}
	place := slices.IndexFunc(v.replicas, func(r instance) bool { return r.id == leader.Node })
	if place < 0 {
		place = max(slices.IndexFunc(v.replicas, func(r instance) bool { return r.up }), 0)
	}
	v.master, v.replicas = v.replicas[place], slices.Delete(slices.Clone(v.replicas), place, place+1)
	v.master.up = v.master.up && alive
	return v
}

// awaitView calls enough with each view until it returns true, or ctx ends.
func (a *Admin) awaitView(ctx context.Context, enough func(sentinelView) bool) {
	a.cluster.While(ctx.Done(), func() bool { return !enough(a.sentinelView()) })
}

// PublishSentinelEvents tells of each change of the view as Sentinel would, until ctx ends.
func (a *Admin) PublishSentinelEvents(ctx context.Context, publish func(channel, message string)) {
	last := a.sentinelView()
	a.awaitView(ctx, func(now sentinelView) bool {
		now.announce(&last, publish)
		last = now
		return false
	})
}

func (v *sentinelView) describeMaster() string {
	return fmt.Sprintf("%s %s %d", v.name, v.master.host, v.master.port)
}

func (v *sentinelView) announce(was *sentinelView, publish func(channel, message string)) {
	old := "master " + was.describeMaster()
	switch {
	case v.master.addr() != was.master.addr():
		publish("+new-epoch", strconv.FormatUint(v.epoch, 10))
		publish("+failover-end", old)
		publish("+switch-master", fmt.Sprintf("%s %s %d", was.describeMaster(), v.master.host, v.master.port))
		was.replicas = nil // They are all announced again, as the new master's.
	case was.master.up && !v.master.up:
		publish("+sdown", old)
		publish("+odown", fmt.Sprintf("%s #quorum %d/%d", old, v.votersUp, v.quorum()))
	case v.master.up && !was.master.up:
		publish("-sdown", old)
		publish("-odown", old)
	}
	announce := func(kind, name string, now instance, before []instance) {
		text := fmt.Sprintf("%s %s %s %d @ %s", kind, name, now.host, now.port, v.describeMaster())
		i := slices.IndexFunc(before, func(b instance) bool { return b.id == now.id && b.addr() == now.addr() })
		if i < 0 {
			publish("+"+kind, text)
		}
		if wasUp := i < 0 || before[i].up; wasUp && !now.up {
			publish("+sdown", text)
		} else if now.up && !wasUp {
			publish("-sdown", text)
		}
	}
	for _, r := range v.replicas {
		announce("slave", r.addr(), r, was.replicas)
	}
	for _, w := range v.watchers {
		announce("sentinel", string(w.id), w, was.watchers)
	}
}
