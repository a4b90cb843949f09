package route

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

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

// Keyless returns the reply to a request that reaches no key: a malformed command whose keys
// cannot be found, or one for the whole of a node that leads nothing.
func Keyless(request fsm.Request) []byte {
	var entry fsm.Entry
	entry.Begin(fsm.Header{MaxBytes: math.MaxInt64})
	entry.AddRequest(&request)
	outcome, _ := new(fsm.Applier).Apply(fsm.New(0, 0, slots.Split(1)), entry.Buf, true)
	if len(outcome.Changes) > 0 || outcome.Results[0].Fate != fsm.Done {
		return []byte("-ERR the command's keys cannot be told from its arguments\r\n") // Never OK for a write that went nowhere.
	}
	return outcome.Results[0].Reply
}

// Transact runs a transaction. One with a command for the whole node, such as DBSIZE, can be
// atomic only while this node leads a single shard. The pipeline must be empty.
func (p *Pipeline) Transact(request fsm.Request) Outcome {
	wholeNode := false
	for _, cmd := range request.Cmds {
		wholeNode = wholeNode || cmd.Spec.Scope == spec.ScopeShard
	}
	var led []*cluster.Route
	if wholeNode {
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
		return p.do(step{request: request, shard: led[0]})
	}
	return Outcome{Reply: Keyless(request)}
}

// FanOut runs a command on the shards that this node leads, and merges their replies as one
// Redis master would have given them. The pipeline must be empty.
func (p *Pipeline) FanOut(cmd fsm.Cmd, out *resp.Writer) error {
	request, led := fsm.Request{Cmds: []fsm.Cmd{cmd}, Slot: fsm.NoSlot, Proto: out.Proto}, p.cluster.Led()
	if cmd.Spec.Name == "scan" {
		return p.scan(request, led, out)
	}
	for _, route := range led {
		p.steps = append(p.steps, step{request: request, shard: route})
	}
	var replies [][]byte
	var failure error
	p.Run(func(o *Outcome) {
		if o.Err == nil {
			replies = append(replies, bytes.Clone(o.Reply))
		} else if failure != ErrUncertain { //nolint:errorlint // A constant, never wrapped.
			failure = o.Err
		}
	})
	// Slots that were handed over meanwhile may have been in neither shard when its turn came.
	if failure == nil && !request.ReadOnly() && slices.ContainsFunc(led, slotsHaveMoved) {
		failure = errLeftNode
	}
	switch {
	case failure != nil && len(replies) > 0 && !request.ReadOnly():
		return ErrUncertain // Any other error would say that nothing was applied.
	case failure != nil:
		return failure
	case len(replies) == 0:
		replies = append(replies, Keyless(request))
	}
	merge(replies, out)
	return nil
}

func slotsHaveMoved(route *cluster.Route) bool {
	return !slices.Equal(route.Slots, route.Local.Owned())
}

// merge adds up integers and joins arrays. Of anything else it picks an error, or a reply that
// is not null.
func merge(replies [][]byte, out *resp.Writer) {
	rand.Shuffle(len(replies), func(i, j int) { replies[i], replies[j] = replies[j], replies[i] })
	var sum int64
	picked, bodies := replies[0], make([][]byte, len(replies))
	for i, reply := range replies {
		var head []byte
		head, bodies[i], _ = bytes.Cut(reply, []byte("\r\n"))
		n, _ := resp.ParseInt(head[1:])
		if sum += n; reply[0] == '-' {
			out.Raw(reply)
			return
		} else if reply[0] != '_' && n >= 0 {
			picked = reply
		}
	}
	switch picked[0] {
	case ':':
		out.Int64(sum)
	case '*':
		out.Array(int(sum))
		for _, body := range bodies {
			out.Raw(body)
		}
	default:
		out.Raw(picked)
	}
}

// scan sends SCAN to the shard that its cursor is in. Cursors skip the slots of other nodes.
func (p *Pipeline) scan(request fsm.Request, led []*cluster.Route, out *resp.Writer) error {
	args := append([][]byte{}, request.Cmds[0].Args...)
	cursor, err := commands.ParseCursor(args[1])
	start, found := nextLed(keyspace.Cursor(cursor), led)
	if err != nil || !found {
		out.Raw(Keyless(request))
		return nil
	}
	args[1] = strconv.AppendUint(nil, uint64(start), 10)
	request.Cmds[0].Args = args
	request.Slot, _ = start.Slot()
	outcome := p.Do(request)
	if outcome.Err != nil {
		return outcome.Err
	}
	rest, isScan := bytes.CutPrefix(outcome.Reply, []byte("*2\r\n"))
	if !isScan {
		out.Raw(outcome.Reply)
		return nil
	}
	given, _ := resp.Decode(rest)
	next := keyspace.Cursor(given.Int())
	if next != 0 {
		next, _ = nextLed(next, led)
	}
	out.Array(2)
	out.BulkInt(int64(next))
	out.Raw(rest[len(given.Raw):])
	return nil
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
