package route

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/flotilla-kv/flotilla/cluster"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
)

// splittable gives the commands that may be run slot by slot, and their arguments for each key.
var splittable = map[string]int{"mget": 1, "mset": 2, "del": 1, "unlink": 1, "exists": 1, "touch": 1}

// split replaces a step that spans slots by one for each of them, if its command allows that.
func (p *Pipeline) split(at int) {
	request := p.steps[at].request
	if request.Transaction {
		return
	}
	cmd := request.Cmds[0]
	width := splittable[cmd.Spec.Name]
	if width == 0 {
		return
	} else if (len(cmd.Args)-1)%width != 0 {
		p.steps[at] = step{outcome: Outcome{Err: cmd.Spec.ArityError()}, done: true, literal: true}
		return
	}
	g := &gathering{writes: !request.ReadOnly()}
	var parts []step
	places := map[uint16]int{}
	for args := range slices.Chunk(cmd.Args[1:], width) {
		slot := slots.Of(args[0])
		place, known := places[slot]
		if !known {
			part := request
			part.Slot, part.Spans, part.Cmds = slot, false, []fsm.Cmd{{Spec: cmd.Spec, DB: cmd.DB, Args: [][]byte{cmd.Args[0]}}}
			place, places[slot], parts = len(parts), len(parts), append(parts, step{request: part, part: g})
		}
		partCmd := &parts[place].request.Cmds[0]
		partCmd.Args, g.order = append(partCmd.Args, args...), append(g.order, place)
	}
	g.left = len(parts)
	p.steps = slices.Replace(p.steps, at, at+1, parts...)
}

// A gathering makes one outcome of those of several steps.
type gathering struct {
	left            int
	writes, applied bool
	// order says which part each of the client's keys went to, if it named any.
	order   []int
	replies [][]byte
	owned   []*slots.Ranges
	failure error
	cost    fsm.Cost
}

// add takes the next part's outcome, and reports whether it was the last.
func (g *gathering) add(o *Outcome) bool {
	err := o.Err
	if text, failed := bytes.CutPrefix(o.Reply, []byte("-")); failed {
		err = resp.Error(bytes.TrimSpace(text))
	}
	if err == nil {
		g.replies, g.owned = append(g.replies, bytes.Clone(o.Reply)), append(g.owned, o.owned)
	} else if g.failure == nil {
		g.failure = err
	}
	g.applied = g.applied || (g.writes && (err == nil || errors.Is(err, ErrUncertain)))
	g.cost.Add(o.Cost)
	g.left--
	return g.left == 0
}

// covers reports whether each shard, in its turn, owned just the slots of its route.
func (g *gathering) covers(routes []*cluster.Route) bool {
	return slices.EqualFunc(g.owned, routes, func(owned *slots.Ranges, r *cluster.Route) bool { return slices.Equal(*owned, r.Slots) })
}

func (g *gathering) outcome() Outcome {
	switch {
	case g.failure != nil && g.applied:
		return Outcome{Err: ErrUncertain} // Any other error would say that nothing was applied.
	case g.failure != nil:
		return Outcome{Err: g.failure}
	}
	return Outcome{Reply: g.merge(), Cost: g.cost}
}

// merge adds up integers and joins arrays. Of anything else it picks a reply that is not null.
func (g *gathering) merge() []byte {
	var sum int64
	picked, bodies := g.replies[0], make([][]byte, len(g.replies))
	for _, i := range rand.Perm(len(g.replies)) {
		var head []byte
		head, bodies[i], _ = bytes.Cut(g.replies[i], []byte("\r\n"))
		n, _ := resp.ParseInt(head[1:])
		if sum += n; head[0] != '_' && n >= 0 {
			picked = g.replies[i]
		}
	}
	var out resp.Writer
	switch picked[0] {
	case ':':
		out.Int64(sum)
	case '*':
		out.Array(int(sum))
		for _, part := range g.order {
			size, _ := resp.Length(bodies[part])
			out.Raw(bodies[part][:size])
			bodies[part] = bodies[part][size:]
		}
		for _, body := range bodies {
			out.Raw(body)
		}
	default:
		return picked
	}
	return out.Buf
}
