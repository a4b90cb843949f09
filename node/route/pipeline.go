// Package route takes one connection's requests to their shards. It serves those that this
// node leads, holds requests through an election, and redirects the rest. It alone turns a
// fate into the text of an error.
package route

import (
	"bytes"
	"time"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	// HoldTimeout is how long a request waits for its shard to have a leader. Several clients
	// never retry CLUSTERDOWN, and Jedis times out at two seconds.
	HoldTimeout = 1500 * time.Millisecond
	// recheckInterval covers what changes with time alone, such as giving up on a leader.
	recheckInterval = 20 * time.Millisecond

	// A pipeline is run once it has this many requests or bytes.
	maxRequests = 4096
	maxBytes    = 1 << 20
)

// An Outcome is the end of one request: a reply, a refusal or a wait.
type Outcome struct {
	Reply   []byte // Valid until the pipeline is next used.
	Err     error
	Version fsm.Version
	// Waiter is set if the request is blocked on Shard. See Pipeline.Block.
	Waiter *shard.Waiter
	Shard  *shard.Shard
}

// A Pipeline gathers a connection's requests and runs them together: a batch for each shard,
// all in flight at once. It is for one goroutine.
type Pipeline struct {
	cluster *cluster.Cluster
	steps   []step
	cmds    []fsm.Cmd
	size    int
	lanes   []*lane // Kept for reuse. The first active are in the current round.
	active  int
	refusals
	written map[uint32]uint64 // The index of the connection's last write, by shard.
}

type step struct {
	request fsm.Request
	shard   *cluster.Route // For a request without a slot.
	outcome Outcome
	done    bool
	literal bool // It is only a reply.
}

// A lane is the steps that go to one shard in one round.
type lane struct {
	route          *cluster.Route
	batch          *shard.Batch
	steps          []int
	ready, writing bool
	redirect       string
}

// NewPipeline returns an empty pipeline.
func NewPipeline(c *cluster.Cluster) *Pipeline {
	return &Pipeline{cluster: c, written: map[uint32]uint64{}}
}

// Add adds a command. Its arguments must stay as they are until Run returns.
func (p *Pipeline) Add(cmd fsm.Cmd, slot uint16, proto resp.Proto) {
	p.cmds = append(p.cmds, cmd)
	p.AddRequest(fsm.Request{Cmds: p.cmds[len(p.cmds)-1:], Slot: slot, Proto: proto})
}

// AddRequest adds a request that cannot block.
func (p *Pipeline) AddRequest(request fsm.Request) {
	p.steps, p.size = append(p.steps, step{request: request}), p.size+request.Size()
}

// AddReply adds a reply that is known already, to be given in its turn.
func (p *Pipeline) AddReply(reply []byte) {
	p.steps = append(p.steps, step{outcome: Outcome{Reply: reply}, done: true, literal: true})
}

// Full reports whether the pipeline should be run before more is added.
func (p *Pipeline) Full() bool { return len(p.steps) >= maxRequests || p.size >= maxBytes }

// Do runs one request. The pipeline must be empty.
func (p *Pipeline) Do(request fsm.Request) Outcome { return p.do(step{request: request}) }

func (p *Pipeline) do(s step) (outcome Outcome) {
	p.steps = append(p.steps, s)
	p.Run(func(o *Outcome) { outcome = *o })
	return outcome
}

// Run runs the requests, passes their outcomes to emit in order, and empties the pipeline.
func (p *Pipeline) Run(emit func(*Outcome)) {
	var deadline time.Time
	for next, all := 0, true; next < len(p.steps); all = false {
		started := time.Now()
		var changed <-chan struct{}
		if !all {
			changed = p.cluster.Changed()
		}
		first, end := next, p.round(next, all)
		for ; next < len(p.steps) && p.steps[next].done; next++ {
			emit(&p.steps[next].outcome)
		}
		for i := next; i < end; i++ { // The next round reuses their buffers.
			p.steps[i].outcome.Reply = bytes.Clone(p.steps[i].outcome.Reply)
		}
		if next > first {
			deadline = time.Time{}
			continue
		}
		if deadline.IsZero() {
			deadline = started.Add(HoldTimeout)
		}
		if !all && !hold(changed, deadline) {
			p.refuseShard(next)
		}
	}
	clear(p.steps)
	clear(p.cmds)
	p.steps, p.cmds, p.size = p.steps[:0], p.cmds[:0], 0
}

// round tries the unfinished steps from first on. Unless all is set, it takes only the run
// that goes to the first one's shard, so that replies do not pile up behind one that waits.
// It returns the place of the first step that it did not look at.
func (p *Pipeline) round(first int, all bool) (end int) {
	layout := p.cluster.Layout()
	for end = first; end < len(p.steps); end++ {
		s := &p.steps[end]
		if s.literal {
			continue
		}
		route := s.route(layout)
		if !all && (s.done || (p.active > 0 && route != p.lanes[0].route)) {
			break
		}
		if err := p.refused[s.request.Slot].err; err != nil {
			s.outcome.Err, s.done = err, true
			continue
		}
		switch l := p.laneOf(route); {
		case l.ready:
			l.batch.Requests, l.steps = append(l.batch.Requests, s.request), append(l.steps, end)
		case l.redirect != "":
			p.refuse(s, moved(s.request.Slot, l.redirect))
		}
	}

	lanes := p.lanes[:p.active]
	for _, l := range lanes {
		if l.writing = l.ready && l.route.Local.Writes(l.batch); l.writing {
			l.route.Local.Submit(l.batch)
		}
	}
	for _, l := range lanes {
		if l.writing {
			l.batch.Wait()
		} else if len(l.steps) > 0 {
			l.route.Local.Read(l.batch)
		}
		p.collect(l)
	}
	p.active = 0
	return end
}

func (s *step) route(layout *cluster.Layout) *cluster.Route {
	if s.shard != nil {
		return s.shard
	}
	return layout.RouteOf(s.request.Slot)
}

func (p *Pipeline) laneOf(route *cluster.Route) *lane {
	for _, l := range p.lanes[:p.active] {
		if l.route == route {
			return l
		}
	}
	if p.active == len(p.lanes) {
		p.lanes = append(p.lanes, &lane{batch: shard.NewBatch()})
	}
	l := p.lanes[p.active]
	p.active++
	if l.route, l.ready = route, route.Ready(); !l.ready {
		l.redirect = p.cluster.Redirect(route)
	}
	return l
}

// collect finishes the steps of a lane that have an outcome, and empties it.
func (p *Pipeline) collect(l *lane) {
	b := l.batch
	for i := range b.Results {
		switch s, result := &p.steps[l.steps[i]], &b.Results[i]; result.Fate {
		case fsm.Done:
			s.outcome.Reply, s.outcome.Version, s.done = result.Reply, result.Version, true
		case fsm.Blocked:
			s.outcome.Waiter, s.outcome.Shard, s.done = b.Waiter, l.route.Local, true
		case fsm.Unknown:
			p.refuse(s, ErrUncertain)
		}
	}
	if b.Index != 0 {
		p.written[l.route.ID] = b.Index
	}
	b.Reset()
	*l = lane{batch: b, steps: l.steps[:0]}
}

// refuseShard gives up on the unfinished step first, and on the others for its shard.
func (p *Pipeline) refuseShard(first int) {
	layout := p.cluster.Layout()
	route := p.steps[first].route(layout)
	for i := first; i < len(p.steps); i++ {
		if s := &p.steps[i]; !s.done && s.route(layout) == route {
			p.refuse(s, errDown)
		}
	}
}

// hold waits for a reason to try again. It returns false if the deadline has passed.
func hold(changed <-chan struct{}, deadline time.Time) bool {
	left := time.Until(deadline)
	if left <= 0 {
		return false
	}
	select {
	case <-changed:
	case <-time.After(min(left, recheckInterval)):
	}
	return true
}

// Check returns the redirect for a slot that another node is known to serve, without waiting.
func (p *Pipeline) Check(slot uint16) error {
	s := step{request: fsm.Request{Slot: slot}}
	if route := p.cluster.Layout().RouteOf(slot); p.refused[slot].err == nil && !route.Ready() {
		if addr := p.cluster.Redirect(route); addr != "" {
			p.refuse(&s, moved(slot, addr))
		}
	}
	return p.refused[slot].err
}

// Locate returns nil once this node serves a slot, and otherwise what a request would get.
func (p *Pipeline) Locate(slot uint16) error {
	for deadline := time.Now().Add(HoldTimeout); ; {
		if err := p.Check(slot); err != nil || p.cluster.Layout().RouteOf(slot).Ready() {
			return err
		}
		if !hold(p.cluster.Changed(), deadline) {
			p.refuse(&step{request: fsm.Request{Slot: slot}}, errDown)
		}
	}
}

// Copies returns how many other nodes are known to hold every write of this connection on
// disk. With no write yet, that is as many as hold the shards that this node leads.
func (p *Pipeline) Copies() int {
	fewest := -1
	for _, route := range p.cluster.Layout().Routes {
		index, wrote := p.written[route.ID]
		if route.Local != nil && (wrote || (len(p.written) == 0 && route.Ready())) {
			if copies := route.Local.Group.Copies(index); fewest < 0 || copies < fewest {
				fewest = copies
			}
		}
	}
	return max(fewest, 0)
}
