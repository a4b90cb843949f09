package cluster

import (
	"strconv"
	"sync/atomic"

	"github.com/flotilla-kv/flotilla/cluster/control"
)

// counters count what the node has done since it started.
type counters struct{ elections, movedBytes, movedSlots atomic.Int64 }

// Figures are what this node knows of its work without asking another.
type Figures struct {
	// Elections counts the terms in which it came to lead a shard.
	Elections int64
	// Moves are those that it drives now. MovedBytes and MovedSlots count what it has sent.
	Moves                  int
	MovedBytes, MovedSlots int64
	DiskShort              bool
	Groups                 []GroupFigures
}

// GroupFigures describe this node's replica of a group.
type GroupFigures struct {
	Name               string // A shard's id, or "control".
	Term, Applied      uint64
	Leading, HasLeader bool
	// Lag is how many entries the slowest voter lacks. Only a leader knows.
	Lag uint64
}

// Figures returns the node's figures.
func (c *Cluster) Figures() Figures {
	f := Figures{
		Elections: c.counted.elections.Load(), MovedBytes: c.counted.movedBytes.Load(), MovedSlots: c.counted.movedSlots.Load(),
		DiskShort: c.shortages.has(c.self),
	}
	c.mu.Lock()
	f.Moves = len(c.movers)
	c.mu.Unlock()
	layout := c.Layout()
	add := func(name string, g *control.Group) {
		if r := layout.replicaOf(g, c.self); r != nil {
			f.Groups = append(f.Groups, r.figures(name))
		}
	}
	add("control", &layout.State.Control)
	for _, route := range layout.Routes {
		add(strconv.Itoa(int(route.ID)), &route.Group)
	}
	return f
}

func (r *replica) figures(name string) GroupFigures {
	status := r.group.Status()
	f := GroupFigures{Name: name, Term: status.Term, Applied: status.Applied, Leading: status.Leading, HasLeader: status.Leading || r.group.Following()}
	for _, seat := range status.Seats {
		if seat.Voter {
			f.Lag = max(f.Lag, seat.Lag(status.Applied))
		}
	}
	return f
}
