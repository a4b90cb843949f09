// Package route takes one connection's requests to their shards. It serves those that this
// node leads, holds requests through an election, and redirects or forwards the rest. It alone
// turns a fate into the text of an error.
package route

import (
	"bytes"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/cluster/shard"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/slots"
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
	Cost    fsm.Cost
	// Waiter is set if the request is blocked. See Pipeline.Block.
	Waiter *shard.Waiter
	// Denied is set if a script was not allowed some command.
	Denied *acl.Denial
	// Undeclared is set if a script has read keys that were not tracked for it.
	Undeclared *fsm.Undeclared

	owned *slots.Ranges // By the shard, for a request without a slot.
}

// A Pipeline gathers a connection's requests and runs them together: a batch for each shard,
// all in flight at once. It is for one goroutine.
type Pipeline struct {
	// Author is given to each batch. See shard.Batch.
	Author int64

	cluster *cluster.Cluster
	wide    bool // It forwards, and never redirects.
	steps   []step
	cmds    []fsm.Cmd
	size    int
	scripts fsm.ScriptSet
	lanes   []*lane // Kept for reuse. The first active are in the current round.
	active  int
	// postponed means that a shard was busy in this round, which is no reason to wait or give up.
	postponed bool
	refusals
	written map[uint32]uint64 // The index of the connection's last write, by shard.
}

type step struct {
	request fsm.Request
	shard   uint32     // For a request without a slot.
	part    *gathering // Set if the outcome is one part of the client's.
	outcome Outcome
	done    bool
	literal bool // It is only a reply.
}

// A lane is the steps that go to one shard in one round.
type lane struct {
	route    *cluster.Route
	server   server // Nil if the steps must wait, or be redirected.
	batch    *shard.Batch
	steps    []int
	writing  bool
	redirect string
}

// A server runs batches on a shard: this node's replica if that leads, or else a forwarder.
type server interface {
	Writes(*shard.Batch) bool
	Submit(*shard.Batch)
	Read(*shard.Batch)
}

// NewPipeline returns an empty pipeline. A wide one serves the keys of every shard.
func NewPipeline(c *cluster.Cluster, wide bool) *Pipeline {
	return &Pipeline{cluster: c, wide: wide, written: map[uint32]uint64{}}
}

// Add adds a request of one command, whose arguments must stay as they are until Run returns.
func (p *Pipeline) Add(cmd fsm.Cmd, request fsm.Request) {
	p.cmds = append(p.cmds, cmd)
	request.Cmds = p.cmds[len(p.cmds)-1:]
	p.AddRequest(request)
}

// AddRequest adds a request that cannot block.
func (p *Pipeline) AddRequest(request fsm.Request) {
	p.steps, p.size = append(p.steps, step{request: request}), p.size+request.Size()+p.scripts.AddAll(&request)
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
		p.postponed = false
		first, end := next, p.round(next, all)
		for ; next < len(p.steps) && p.steps[next].done; next++ {
			if s := &p.steps[next]; s.part == nil {
				emit(&s.outcome)
			} else if s.part.add(&s.outcome) {
				emit(new(s.part.outcome()))
			}
		}
		for i := next; i < end; i++ { // The next round reuses their buffers.
			p.steps[i].outcome.Reply = bytes.Clone(p.steps[i].outcome.Reply)
		}
		if next > first || p.postponed {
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
	p.scripts.Clear()
	p.steps, p.cmds, p.size = p.steps[:0], p.cmds[:0], 0
}

// round tries the unfinished steps from first on. Unless all is set, it takes only the run
// that goes to the first one's shard, so that replies do not pile up behind one that waits.
// It returns the place of the first step that it did not look at.
func (p *Pipeline) round(first int, all bool) (end int) {
	layout := p.cluster.Layout()
	for end = first; end < len(p.steps); end++ {
		if p.steps[end].request.Spans && !p.steps[end].done && len(layout.Routes) > 1 {
			p.split(end)
		}
		s := &p.steps[end]
		if s.literal {
			continue
		}
		route := s.route(layout)
		if !all && (s.done || (p.active > 0 && route != p.lanes[0].route)) {
			break
		}
		if err := p.refusalOf(s, route, layout); err != nil {
			s.outcome.Err, s.done = err, true
			continue
		}
		switch l := p.laneOf(route); {
		case l.server != nil:
			s.request.Wide = p.wide
			l.batch.Requests, l.steps = append(l.batch.Requests, s.request), append(l.steps, end)
		case l.redirect != "":
			p.refuse(s, moved(s.request.Slot, l.redirect))
		}
	}

	lanes := p.lanes[:p.active]
	for _, l := range lanes {
		if l.writing = l.server != nil && l.server.Writes(l.batch); l.writing {
			l.server.Submit(l.batch)
		}
	}
	for _, l := range lanes {
		if l.writing {
			l.batch.Wait()
		} else if len(l.steps) > 0 {
			l.server.Read(l.batch)
		}
		p.collect(l)
	}
	p.active = 0
	return end
}

// refusalOf returns why a step cannot even be tried, or nil.
func (p *Pipeline) refusalOf(s *step, route *cluster.Route, layout *cluster.Layout) error {
	switch {
	case route == nil:
		return errLeftNode
	case s.request.Spans && len(layout.Routes) > 1:
		return ErrManySlots
	case p.cluster.LacksRoom(route.ID) && slices.ContainsFunc(s.request.Cmds, mayAddData):
		return errDiskFull
	}
	return p.earlierRefusal(&s.request)
}

// route returns nil for a shard that is no more.
func (s *step) route(layout *cluster.Layout) *cluster.Route {
	if s.request.Slot == fsm.NoSlot {
		return layout.Route(s.shard)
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
	l.batch.Author = p.Author
	if l.route = route; route.Ready() {
		l.server = route.Local
	} else if !p.wide {
		l.redirect = p.cluster.Redirect(route)
	} else if f := p.cluster.Forwarder(route.ID); f != nil {
		l.server = f
	}
	return l
}

// collect finishes the steps of a lane that have an outcome, and empties it.
func (p *Pipeline) collect(l *lane) {
	b := l.batch
	for i := range b.Results {
		switch s, result := &p.steps[l.steps[i]], &b.Results[i]; result.Fate {
		case fsm.Done:
			s.outcome, s.done = Outcome{Reply: result.Reply, Version: result.Version, Cost: result.Cost, Denied: result.Denied, owned: result.Owned}, true
			s.outcome.Undeclared = result.Undeclared
		case fsm.Blocked:
			s.outcome.Waiter, s.outcome.Cost, s.done = b.Waiters[0], result.Cost, true
		case fsm.Postponed:
			p.postponed = true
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
