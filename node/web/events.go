package web

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	maxEvents     = 200
	glanceEvery   = 100 * time.Millisecond
	spelledRanges = 3
)

type event struct {
	At   int64  `json:"at"` // In Unix milliseconds.
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// An eventLog keeps what has happened lately. It goes by what the node knows anyway, and sends nothing.
type eventLog struct {
	mu     sync.Mutex
	events []event // Oldest first.
}

func (l *eventLog) all() []event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append([]event{}, l.events...)
}

func (l *eventLog) add(kind, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, event{time.Now().UnixMilli(), kind, fmt.Sprintf(format, args...)})
	l.events = l.events[max(0, len(l.events)-maxEvents):]
}

func (l *eventLog) follow(ctx context.Context, c *cluster.Cluster) {
	w := watcher{eventLog: l, cluster: c, layout: c.Layout(), up: map[peer.NodeID]bool{}, terms: map[uint32]uint64{}}
	l.add("up", "This node, %s, started", c.Network().SelfAddr())
	for ticks := time.Tick(glanceEvery); ; {
		select {
		case <-ticks:
			w.glance()
		case <-ctx.Done():
			return
		}
	}
}

// A watcher turns differences into events. The first that it hears of a node or a leader is none.
type watcher struct {
	*eventLog
	cluster *cluster.Cluster
	layout  *cluster.Layout
	up      map[peer.NodeID]bool
	terms   map[uint32]uint64
}

func (w *watcher) glance() {
	if before, now := w.layout, w.cluster.Layout(); now != before {
		w.layout = now
		w.compareMembers(before)
		w.compareShards(before)
		w.compareJobs(before)
	}
	state := w.layout.State
	for _, node := range state.Nodes {
		up := w.cluster.Network().Reachable(node.ID)
		was, met := w.up[node.ID]
		switch {
		case was && !up:
			w.add("down", "%s stopped answering", w.cluster.AddrOf(&node))
		case met && !was && up:
			w.add("up", "%s is back", w.cluster.AddrOf(&node))
		}
		if met || up {
			w.up[node.ID] = up
		}
	}
	for i := range w.layout.Routes {
		route := &w.layout.Routes[i]
		term := w.cluster.Term(route)
		leader, known := w.cluster.Leader(route)
		if was := w.terms[route.ID]; known && term > was && term == w.cluster.Term(route) {
			if w.terms[route.ID] = term; was > 0 {
				w.add("leader", "Shard %d elected %s", route.ID, w.cluster.AddrOf(state.Node(leader)))
			}
		}
	}
}

func (w *watcher) compareMembers(before *cluster.Layout) {
	for _, node := range w.layout.State.Nodes {
		if before.State.Node(node.ID) == nil {
			w.add("member", "%s joined the cluster", node.Addr)
		}
	}
	for _, node := range before.State.Nodes {
		if w.layout.State.Node(node.ID) == nil {
			w.add("member", "%s left the cluster", node.Addr)
			delete(w.up, node.ID)
		}
	}
}

func (w *watcher) compareShards(before *cluster.Layout) {
	for _, route := range w.layout.Routes {
		var had slots.Ranges
		if old := before.Route(route.ID); old != nil {
			had = old.Slots
		} else {
			w.add("member", "Shard %d was added", route.ID)
		}
		if gained := route.Slots.Without(had); len(gained) > spelledRanges {
			w.add("move", "%d slots moved to shard %d", gained.Len(), route.ID)
		} else if len(gained) > 0 {
			w.add("move", "Slots %s moved to shard %d", gained, route.ID)
		}
	}
	for _, route := range before.Routes {
		if w.layout.Route(route.ID) == nil {
			w.add("member", "Shard %d was retired", route.ID)
			delete(w.terms, route.ID)
		}
	}
}

func (w *watcher) compareJobs(before *cluster.Layout) {
	states := map[uint64]api.JobState{}
	for _, job := range before.State.Jobs {
		states[job.ID] = job.State
	}
	for _, job := range w.layout.State.Jobs {
		was, known := states[job.ID]
		if !known {
			w.add("job", "Job %d started: %s", job.ID, job.Summary)
		}
		if job.State != was && job.State != api.JobRunning {
			w.add("job", "Job %d is %s: %s", job.ID, job.State, job.Summary)
		}
	}
}
