package route

import (
	"time"

	"github.com/flotilla-kv/flotilla/fsm"
)

// Check returns the redirect for a slot that another node is known to serve, without waiting.
func (p *Pipeline) Check(slot uint16) error {
	s := step{request: fsm.Request{Slot: slot}}
	if route := p.cluster.Layout().RouteOf(slot); !p.wide && p.earlierRefusal(&s.request) == nil && !route.Ready() {
		if addr := p.cluster.Redirect(route); addr != "" {
			p.refuse(&s, moved(slot, addr))
		}
	}
	return p.earlierRefusal(&s.request)
}

// Locate returns nil once this node serves a slot, and otherwise what a request would get.
func (p *Pipeline) Locate(slot uint16) error {
	for deadline := time.Now().Add(HoldTimeout); ; {
		if err := p.Check(slot); err != nil || p.wide || p.cluster.Layout().RouteOf(slot).Ready() {
			return err
		}
		if !hold(p.cluster.Changed(), deadline) {
			p.refuse(&step{request: fsm.Request{Slot: slot}}, errDown)
		}
	}
}

// Copies returns how many other nodes are known to hold every write of this connection on
// disk. With no write yet, that is as many as hold the shards that it can reach.
func (p *Pipeline) Copies() int {
	fewest := -1
	for _, route := range p.cluster.Layout().Routes {
		index, wrote := p.written[route.ID]
		if !wrote && (len(p.written) > 0 || (!p.wide && !route.Ready())) {
			continue
		}
		copies := 0
		if route.Local != nil {
			copies = route.Local.Group.Copies(index)
		}
		if p.wide && !route.Ready() {
			facts, _ := p.cluster.Facts(&route, index) // A leader that does not answer knows of none.
			copies = max(copies, facts.Copies)
		}
		if fewest < 0 || copies < fewest {
			fewest = copies
		}
	}
	return max(fewest, 0)
}
