package route

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/slots"
)

const errManyShards resp.Error = "EXECABORT Transaction discarded because of: ERR a command for the whole node, " +
	"such as KEYS or FLUSHDB, cannot be atomic while the node leads several shards"

// Transact runs a transaction. One with a command for the whole node, such as DBSIZE, can be
// atomic only while that means a single shard. The pipeline must be empty.
func (p *Pipeline) Transact(request fsm.Request) Outcome {
	wholeNode := false
	for _, cmd := range request.Cmds {
		wholeNode = wholeNode || cmd.Spec.Scope == spec.ScopeShard
	}
	var led []*cluster.Route
	if wholeNode && p.wide {
		request.Spans, request.Slot = true, request.Slot%slots.Count // Any slot will do.
	} else if wholeNode {
		led = p.cluster.Led()
	}
	switch {
	case request.Slot == fsm.NoSlot && len(request.Cmds) == 0:
		return Outcome{Reply: []byte("*0\r\n")}
	case len(led) > 1:
		return Outcome{Err: errManyShards}
	case request.Slot != fsm.NoSlot:
		return p.Do(request)
	case len(led) == 1:
		return p.do(step{request: request, shard: led[0].ID})
	}
	return *p.Accept(p.Try(request))
}

// FanOut runs a command on the shards that this node leads, or on all if the pipeline is wide,
// and merges their replies as one Redis master would have given them. The pipeline must be empty.
func (p *Pipeline) FanOut(cmd fsm.Cmd, proto resp.Proto) Outcome {
	request := fsm.Request{Cmds: []fsm.Cmd{cmd}, Slot: fsm.NoSlot, Proto: proto}
	if cmd.Spec.Name == "scan" {
		return p.scan(request)
	} else if cmd.Spec.Name == "swapdb" && p.wide {
		request.Slot, request.Spans = 0, true
		return p.Do(request)
	}
	var deadline time.Time
	for applied := false; ; {
		changed, routes := p.cluster.Changed(), p.cluster.Covered(p.wide)
		if len(routes) == 0 {
			return Outcome{Reply: Keyless(request)}
		}
		g := &gathering{left: len(routes), writes: !request.ReadOnly(), applied: applied}
		for _, route := range routes {
			p.steps = append(p.steps, step{request: request, shard: route.ID, part: g})
		}
		p.Run(func(*Outcome) {})
		// Slots that were handed over meanwhile may have been in two shards, or in neither,
		// when their turns came.
		if g.failure == nil && (p.wide || g.writes) && !g.covers(routes) {
			g.failure = errLeftNode
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(HoldTimeout)
		}
		if !p.wide || !errors.Is(g.failure, errLeftNode) || !hold(changed, deadline) {
			return g.outcome()
		}
		applied = g.applied
	}
}

// scan sends SCAN to the shard that its cursor is in. Cursors skip the slots of other nodes.
func (p *Pipeline) scan(request fsm.Request) Outcome {
	args, led := slices.Clone(request.Cmds[0].Args), p.cluster.Covered(p.wide)
	cursor, err := commands.ParseCursor(args[1])
	start, found := nextLed(keyspace.Cursor(cursor), led)
	if err != nil || !found {
		return Outcome{Reply: Keyless(request)}
	}
	args[1] = strconv.AppendUint(nil, uint64(start), 10)
	request.Cmds[0].Args = args
	request.Slot, _ = start.Slot()
	outcome := p.Do(request)
	rest, isScan := bytes.CutPrefix(outcome.Reply, []byte("*2\r\n"))
	if !isScan {
		return outcome
	}
	given, _ := resp.Decode(rest)
	next := keyspace.Cursor(given.Int())
	if next != 0 {
		next, _ = nextLed(next, led)
	}
	var out resp.Writer
	out.Array(2)
	out.BulkInt(int64(next))
	out.Raw(rest[len(given.Raw):])
	return Outcome{Reply: out.Buf, Cost: outcome.Cost}
}

// nextLed returns the first cursor from cursor on that is in one of the shards, or zero.
func nextLed(cursor keyspace.Cursor, led []*cluster.Route) (next keyspace.Cursor, found bool) {
	slot, valid := cursor.Slot()
	for _, route := range led {
		for _, r := range route.Slots {
			if start := max(cursor, keyspace.CursorAt(r[0])); valid && r[1] >= slot && (!found || start < next) {
				next, found = start, true
			}
		}
	}
	return next, found
}
