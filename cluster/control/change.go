package control

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/peer"
)

// maxListed is how many steps of one kind a plan spells out.
const maxListed = 24

// Submit returns the plan for an operator's change, and what the control group's leader should
// do at once to start it, or why it is refused. It is a pure function.
func Submit(state *State, observed *Observed, change api.Change, now time.Time) (api.Plan, Plan, error) {
	d := &draft{State: state.Next(), observed: observed, now: now, plan: api.Plan{Steps: []string{}}}
	var err error
	switch {
	case bit(change.Reshard != nil)+bit(change.Rebalance != nil)+bit(change.RemoveNode != nil)+
		bit(change.Failover != nil)+bit(change.Cancel != nil) != 1:
		err = errors.New("a change must be exactly one of reshard, rebalance, remove_node, failover and cancel")
	case change.Reshard != nil:
		err = d.reshard(change.Reshard)
	case change.Rebalance != nil:
		err = d.rebalance(change.Rebalance)
	case change.RemoveNode != nil:
		err = d.removeNode(change.RemoveNode)
	case change.Failover != nil:
		err = d.failover(change.Failover)
	default:
		err = d.cancel(change.Cancel)
	}
	if err != nil {
		return api.Plan{}, Plan{}, err
	}
	if change.DryRun {
		return api.Plan{Steps: d.plan.Steps}, Plan{}, nil
	}
	return d.plan, Plan{Next: ifChanged(state, d.State), Handovers: d.handovers}, nil
}

// A draft is the next state while a change is being made to it.
type draft struct {
	*State
	observed  *Observed
	now       time.Time
	plan      api.Plan
	handovers []Handover
}

func (d *draft) survey() *planner {
	p := newPlanner(d.State, d.observed, d.Version-1)
	p.count()
	return p
}

func (d *draft) say(format string, args ...any) {
	d.plan.Steps = append(d.plan.Steps, fmt.Sprintf(format, args...))
}

// list adds steps of one kind, which the nouns name if there are too many to read.
func (d *draft) list(steps []string, one, many string) {
	d.plan.Steps = append(d.plan.Steps, steps[:min(len(steps), maxListed)]...)
	if more := len(steps) - maxListed; more > 0 {
		d.say("Do the same for %s.", counted(more, "more "+one, "more "+many))
	}
}

func (d *draft) addJob(job Job) {
	job.ID, job.State, job.Started = d.NextJob, api.JobRunning, d.now
	d.Jobs, d.plan.Job = append(d.Jobs, job), job.ID
	d.NextJob++
}

func (d *draft) findShard(id uint32) (*Shard, error) {
	if shard := d.Shard(id); shard != nil {
		return shard, nil
	}
	return nil, fmt.Errorf("there is no shard %d; `flotilla cluster status` lists the shards", id)
}

// findNode returns the node that an address, an id or the start of an id names.
func (d *draft) findNode(name string) (*Node, error) {
	var matches []peer.NodeID
	for _, node := range d.Nodes {
		if string(node.ID) == name {
			return d.Node(node.ID), nil
		}
		if name != "" && (node.Addr == name || strings.HasPrefix(string(node.ID), name)) {
			matches = append(matches, node.ID)
		}
	}
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("there is no node %q; give an address or an id from `flotilla cluster status`", name)
	case 1:
		return d.Node(matches[0]), nil
	}
	return nil, fmt.Errorf("%q names %d nodes, such as %s and %s; give a whole id", name, len(matches), matches[0], matches[1])
}

func (d *draft) failover(change *api.Failover) error {
	shard, err := d.findShard(change.Shard)
	if err != nil {
		return err
	}
	p := d.survey()
	t := p.teams[slices.IndexFunc(p.teams, func(t *team) bool { return t.shard == shard })]
	if t.head == nil {
		return fmt.Errorf("%s has no leader to hand over; it elects one by itself once a majority of its copies are up", t.name())
	}
	able := slices.DeleteFunc(t.successors(), func(s *site) bool { return s == t.head })
	var to *site
	switch {
	case change.To != "":
		node, err := d.findNode(change.To)
		if err != nil {
			return err
		}
		if to = p.siteOf[node.ID]; to == t.head {
			return nil
		}
		if !slices.Contains(able, to) {
			return whyUnable(t, to)
		}
	case len(able) == 0:
		return fmt.Errorf("%s has no other copy that is up and caught up; start or add a node, and try again", t.name())
	default:
		to = p.leaders().idlest(able)
	}
	shard.Pin = Pin{Node: to.ID, Term: t.leader.Term}
	d.handovers = []Handover{{Shard: shard.ID, From: t.head.ID, To: to.ID}}
	d.say("Hand the leadership of %s from %s to %s.", t.name(), t.head.Addr, to.Addr)
	d.say("Keep it there until that node loses it, or until the next rebalance.")
	if t.exporting {
		d.say("Have the new leader take up the shard's running slot move.")
	}
	return nil
}

func whyUnable(t *team, s *site) error {
	switch {
	case t.On(s.ID) == nil:
		return fmt.Errorf("node %s has no copy of %s; choose one of %s", s.Addr, t.name(), addrs(t.keepers))
	case !s.up:
		return fmt.Errorf("node %s is down; start it, or choose another", s.Addr)
	case !slices.Contains(t.keepers, s):
		return fmt.Errorf("node %s is giving up its copy of %s; choose another", s.Addr, t.name())
	}
	return fmt.Errorf("the copy of %s on %s is still catching up; try again shortly", t.name(), s.Addr)
}

func addrs(sites []*site) string {
	list := make([]string, len(sites))
	for i, s := range sites {
		list[i] = s.Addr
	}
	return strings.Join(list, ", ")
}

func (d *draft) cancel(change *api.Cancel) error {
	i := slices.IndexFunc(d.Jobs, func(j Job) bool { return j.ID == change.Job })
	if i < 0 {
		return fmt.Errorf("there is no job %d; `flotilla cluster jobs` lists the jobs", change.Job)
	}
	job := &d.Jobs[i]
	if job.State.Final() {
		return fmt.Errorf("job %d has ended already: it is %s", job.ID, job.State)
	}
	d.plan.Job, job.State = job.ID, api.JobCancelling
	d.say("Stop job %d (%s).", job.ID, job.Summary)
	if job.Kind == RemoveNode {
		return d.keepNode(job)
	}
	var running, pending, moved int
	for i := range job.Moves {
		switch move := &job.Moves[i]; {
		case move.HandedOver:
			moved += move.Slots.Len()
		case move.Ended:
		case move.ID == 0:
			move.Ended, pending = true, pending+1
		default:
			running++
		}
	}
	if running > 0 {
		d.say("Roll back %s, unless already handed over.", counted(running, "running move", "running moves"))
	}
	if pending > 0 {
		d.say("Drop %s yet to start.", counted(pending, "move", "moves"))
	}
	if moved > 0 {
		d.say("Leave the %s already moved in place.", counted(moved, "slot", "slots"))
	}
	if slices.ContainsFunc(d.Shards, func(s Shard) bool { return s.MadeBy == job.ID && len(s.Slots) == 0 }) {
		d.say("Remove the new shards that are left without slots.")
	}
	return nil
}
