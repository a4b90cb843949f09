package web

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/node/conn"
)

const (
	// A node measures from one call to the next, over no less than minSpan. More than maxSpan
	// would say nothing of the present.
	minSpan       = 500 * time.Millisecond
	maxSpan       = 5 * time.Second
	gatherTimeout = 500 * time.Millisecond
	shownClients  = 8
	maxNameBytes  = 100
)

// A load is how busy a node is.
type load struct {
	Rate        float64 `json:"rate"` // Commands a second.
	Connections int     `json:"connections"`
}

// A client is the connections that share a name, or else a host.
type client struct {
	Name  string `json:"name"`
	Named bool   `json:"named"`
	load
}

// An activity is what a node has done since it was last asked, or a sum of those.
type activity struct {
	load
	// Latencies has how many a second took up to each of latencyBounds, and more than the one before.
	Latencies  [len(latencyBounds)]float64 `json:"latencies"`
	Clients    []client                    `json:"clients"`
	Unmeasured bool                        `json:"unmeasured"`
}

func (l *load) add(other load) {
	l.Rate += other.Rate
	l.Connections += other.Connections
}

func (a *activity) add(other activity) {
	a.load.add(other.load)
	for i, n := range other.Latencies {
		a.Latencies[i] += n
	}
	a.Clients, a.Unmeasured = append(a.Clients, other.Clients...), a.Unmeasured || other.Unmeasured
}

// quantile estimates the seconds that a share of the latencies were within. It is zero if there are none.
func (a *activity) quantile(share float64) float64 {
	var rank, lower float64
	for _, n := range a.Latencies {
		rank += n * share
	}
	for i, n := range a.Latencies {
		if n > 0 && rank <= n {
			return lower + (latencyBounds[i]-lower)*rank/n
		}
		rank, lower = rank-n, latencyBounds[i]
	}
	return 0
}

// busiest adds up clients of one name, and returns those that send most, and then the named.
func busiest(clients []client) []client {
	sums := map[client]load{}
	for _, c := range clients {
		key := client{Name: c.Name, Named: c.Named}
		c.add(sums[key])
		sums[key] = c.load
	}
	merged := make([]client, 0, len(sums))
	for c, sum := range sums {
		merged = append(merged, client{c.Name, c.Named, sum})
	}
	slices.SortFunc(merged, func(a, b client) int {
		if a.Rate != b.Rate || a.Named == b.Named {
			return cmp.Or(cmp.Compare(b.Rate, a.Rate), cmp.Compare(a.Name, b.Name))
		} else if a.Named {
			return -1
		}
		return 1
	})
	return merged[:min(len(merged), shownClients)]
}

// A meter turns the node's counters into rates.
type meter struct {
	cluster *cluster.Cluster
	clients *conn.Server
	timings *Timings
	current func() activity

	// The counters as they were last read.
	read      time.Time
	commands  int64
	latencies [len(latencyBounds)]uint64
	served    map[int64]int64 // By connection.
}

// newMeter returns a meter that answers the other nodes too.
func newMeter(c *cluster.Cluster, clients *conn.Server, timings *Timings) *meter {
	m := &meter{cluster: c, clients: clients, timings: timings, read: time.Now()}
	m.current = cached(minSpan, m.measure)
	peer.HandleJSON(c.Network(), peer.KindActivity, func(context.Context, struct{}) (activity, error) { return m.current(), nil })
	return m
}

func (m *meter) measure() activity {
	span := time.Since(m.read)
	perSecond := 1 / max(span, minSpan).Seconds()
	commands, latencies, usages := m.clients.Figures.Totals().Calls, m.timings.latencies(), m.clients.Usage()
	reset := commands < m.commands // By CONFIG RESETSTAT.
	a := activity{load: load{float64(max(commands-m.commands, 0)) * perSecond, len(usages)}, Unmeasured: reset || span > maxSpan}
	for i, n := range latencies {
		a.Latencies[i] = float64(n-m.latencies[i]) * perSecond
	}
	served := make(map[int64]int64, len(usages))
	for _, u := range usages {
		name := cmp.Or(u.Name, u.Host)
		served[u.ID] = u.Commands
		a.Clients = append(a.Clients, client{name[:min(len(name), maxNameBytes)], u.Name != "", load{float64(u.Commands-m.served[u.ID]) * perSecond, 1}})
	}
	a.Clients = busiest(a.Clients)
	m.read, m.commands, m.latencies, m.served = m.read.Add(span), commands, latencies, served
	return a
}

// gather returns the activity of every node that answers in time.
func (m *meter) gather(ctx context.Context) map[peer.NodeID]activity {
	ctx, cancel := context.WithTimeout(ctx, gatherTimeout)
	defer cancel()
	self := m.cluster.Self()
	all := map[peer.NodeID]activity{self: m.current()}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, node := range m.cluster.Layout().State.Nodes {
		if node.ID == self {
			continue
		}
		calls.Go(func() {
			if a, err := peer.CallJSON[activity](ctx, m.cluster.Network().Link(node.ID), peer.KindActivity, struct{}{}); err == nil {
				mu.Lock()
				defer mu.Unlock()
				all[node.ID] = a
			}
		})
	}
	calls.Wait()
	return all
}
