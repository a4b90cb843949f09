package web

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/cluster/peer"
)

const (
	// viewFor is how long one view serves all who ask. It is less than the page's interval.
	viewFor     = 700 * time.Millisecond
	historySpan = 5 * time.Minute
)

// A view is all that the page draws. Times are in Unix milliseconds, by this node's clock.
type view struct {
	Now  int64  `json:"now"`
	Self string `json:"self"`
	cluster.Survey
	Loads   map[peer.NodeID]load `json:"loads"`
	History []sample             `json:"history"`
	Events  []event              `json:"events"`
	Clients []client             `json:"clients"` // Null for a user who may not list them.
}

// A sample is the whole cluster's work at one time. Without commands it has no latencies.
type sample struct {
	At   int64   `json:"at"`
	Rate float64 `json:"rate"`
	P50  float64 `json:"p50,omitempty"` // In seconds.
	P99  float64 `json:"p99,omitempty"`
}

// A viewer makes views. The cluster is asked only while somebody is watching.
type viewer struct {
	*node
	meter   *meter
	events  *eventLog
	history []sample
	current func() view
}

func newViewer(ctx context.Context, n *node, own *meter, events *eventLog) *viewer {
	v := &viewer{node: n, meter: own, events: events}
	v.current = cached(viewFor, func() view { return v.look(ctx) })
	return v
}

func (v *viewer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	shown := v.current()
	if toSeeClients.denial(userOf(r)) != nil {
		shown.Clients = nil
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(shown) // The viewer has gone.
}

func (v *viewer) look(ctx context.Context) view {
	gathered := make(chan map[peer.NodeID]activity, 1)
	go func() { gathered <- v.meter.gather(ctx) }()
	shown := view{Self: v.cluster.Network().SelfAddr(), Survey: v.cluster.Survey(ctx), Loads: map[peer.NodeID]load{}}
	var total activity
	for id, a := range <-gathered {
		shown.Loads[id] = a.load
		total.add(a)
	}
	shown.Now, shown.Events, shown.Clients = time.Now().UnixMilli(), v.events.all(), busiest(total.Clients)
	v.history = slices.DeleteFunc(v.history, func(s sample) bool { return s.At < shown.Now-historySpan.Milliseconds() })
	if !total.Unmeasured {
		v.history = append(v.history, sample{shown.Now, total.Rate, total.quantile(0.5), total.quantile(0.99)})
	}
	shown.History = append([]sample{}, v.history...)
	return shown
}
