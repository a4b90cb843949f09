package control

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
)

// maxNamedRanges is how many ranges of slots a sentence spells out.
const maxNamedRanges = 6

func (d *draft) reshard(change *api.Reshard) error {
	if len(change.Slots) == 0 {
		return errors.New("no slots were given; name some, as in 0-4000,5000")
	}
	if !change.Slots.Valid() {
		return fmt.Errorf("slots go from 0 to %d, and a range names its lower slot first", slots.Count-1)
	}
	if err := d.checkNoSlotJob(); err != nil {
		return err
	}
	to := d.NextShard
	if change.To != nil {
		to = *change.To
		if _, err := d.findShard(to); err != nil {
			return err
		}
	} else if err := d.grow(1); err != nil {
		return err
	}

	wanted := change.Slots.Set().Ranges()
	others := slots.Ranges{{0, slots.Count - 1}}.Without(wanted)
	var moves []Move
	var emptied []string
	for _, shard := range d.Shards {
		if taken := shard.Slots.Without(others); shard.ID != to && len(taken) > 0 {
			moves = append(moves, Move{From: shard.ID, To: to, Slots: taken})
			if taken.Len() == shard.Slots.Len() {
				emptied = append(emptied, fmt.Sprintf("Keep shard %d, with no slots, until a rebalance fills or retires it.", shard.ID))
			}
		}
	}
	if moves != nil {
		d.sayMoves(moves)
		d.list(emptied, "shard", "shards")
		d.addJob(Job{Kind: Reshard, Summary: fmt.Sprintf("reshard %s to shard %d", brief(wanted), to), Moves: moves})
	}
	return nil
}

func (d *draft) rebalance(change *api.Rebalance) error {
	if change.Shards < 0 || change.Shards > MaxShards {
		return fmt.Errorf("a cluster has from 1 to %d shards, not %d", MaxShards, change.Shards)
	}
	if err := d.checkNoSlotJob(); err != nil {
		return err
	}
	n := cmp.Or(change.Shards, len(d.Shards))
	var retired, unpinned []string
	for rank, shard := range d.bySize() {
		if shard.Retiring = rank >= n; shard.Retiring {
			retired = append(retired, fmt.Sprintf("Retire shard %d, and drop its %s.", shard.ID, counted(len(shard.Replicas), "copy", "copies")))
		} else if shard.Pin != (Pin{}) {
			unpinned = append(unpinned, fmt.Sprintf("Let the leader of shard %d move again.", shard.ID))
		}
		shard.Pin = Pin{}
	}
	if n > len(d.Shards) {
		if err := d.grow(n - len(d.Shards)); err != nil {
			return err
		}
	}
	moves := d.evenSlots(n)
	d.sayMoves(moves)
	d.list(retired, "shard", "shards")
	d.list(unpinned, "shard", "shards")
	d.sayEvening()
	if len(d.plan.Steps) > 0 {
		d.addJob(Job{Kind: Rebalance, Summary: "rebalance to " + counted(n, "shard", "shards"), Moves: moves})
	}
	return nil
}

func (d *draft) checkNoSlotJob() error {
	if job := d.unfinished(func(j *Job) bool { return j.Kind != RemoveNode }); job != nil {
		return fmt.Errorf("job %d (%s) is still %s, and only one job moves slots at a time; wait for it, or run `flotilla cluster cancel %[1]d`",
			job.ID, job.Summary, job.State)
	}
	return nil
}

// grow adds n shards for the job that is about to be added.
func (d *draft) grow(n int) error {
	if len(d.Shards)+n > MaxShards {
		return fmt.Errorf("the cluster has %d shards, which is the limit; move the slots to one of them", MaxShards)
	}
	p := d.survey()
	if len(p.usable) == 0 {
		return errors.New("no node that is up and staying can hold a new shard; start or add one first")
	}
	var steps []string
	for _, shard := range d.addShards(d.observed, n, d.NextJob) {
		var sites []*site
		for _, r := range shard.Replicas {
			sites = append(sites, p.siteOf[r.Node])
		}
		steps = append(steps, fmt.Sprintf("Add shard %d, with %s on %s.", shard.ID, counted(len(sites), "copy", "copies"), addrs(sites)))
	}
	d.list(steps, "shard", "shards")
	return nil
}

func (d *draft) sayMoves(moves []Move) {
	steps := make([]string, len(moves))
	for i := range moves {
		move, size := &moves[i], brief(moves[i].Slots)
		if keys := d.progress(move, d.observed).TotalKeys; keys > 0 {
			size += "; about " + counted(keys, "key", "keys")
		}
		steps[i] = fmt.Sprintf("Move %s (%s) from shard %d to shard %d.", counted(move.Slots.Len(), "slot", "slots"), size, move.From, move.To)
	}
	d.list(steps, "move", "moves")
}

// sayEvening foresees what the planner will do about copies and leaders.
func (d *draft) sayEvening() {
	p := d.survey()
	handovers, _ := p.spreadLeaders()
	added, moved, busy := 0, 0, 0
	for _, t := range p.teams[1:] {
		if t.working() && !t.retiring() {
			added += len(p.fill(t))
		}
		for s, found := p.betterZone(t); found; s, found = p.betterZone(t) {
			p.reassign(s)
			moved++
		}
		busy += bit(t.busy)
	}
	moved += p.level((*team).movable)
	if busy > 0 {
		d.say("Finish changing the copies of %s.", counted(busy, "shard", "shards"))
	}
	if added > 0 {
		d.say("Add %s that shards lack.", counted(added, "copy", "copies"))
	}
	if moved > 0 {
		d.say("Move about %s between nodes.", counted(moved, "copy", "copies"))
	}
	if handovers != nil || added+moved+busy > 0 || slices.ContainsFunc(p.teams, (*team).retiring) {
		d.say("Even out the leaders.")
	}
}

func brief(rs slots.Ranges) string {
	if len(rs) > maxNamedRanges {
		return rs[:maxNamedRanges].String() + ",..."
	}
	return rs.String()
}
