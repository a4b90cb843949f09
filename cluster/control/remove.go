package control

import (
	"fmt"
	"slices"

	"github.com/flotilla-kv/flotilla/client/api"
)

func (d *draft) removeNode(change *api.RemoveNode) error {
	node, err := d.findNode(change.Node)
	if err != nil {
		return err
	}
	if job := d.unfinished(func(j *Job) bool { return j.Node == node.ID }); job != nil {
		return fmt.Errorf("job %d (%s) is still %s; wait for it", job.ID, job.Summary, job.State)
	}
	if node.Leaving {
		return fmt.Errorf("node %s is being replaced already, and goes once it holds nothing", node.Addr)
	}
	node.Leaving = true
	if !slices.ContainsFunc(d.Nodes, func(n Node) bool { return !n.Leaving }) {
		return fmt.Errorf("node %s is the last node that would stay; add another first", node.Addr)
	}

	p := d.survey()
	leaving := p.siteOf[node.ID]
	if led := p.leaders().load(leaving); led > 0 {
		d.say("Hand over the %s that %s leads.", counted(led, "shard", "shards"), node.Addr)
	}
	var steps []string
	short, fewest := 0, d.Copies
	for _, t := range p.teams {
		if r := t.On(node.ID); r == nil || r.Role != Voter {
			continue
		}
		step, err := p.foreseeRemoval(t, leaving)
		if err != nil {
			return err
		}
		steps = append(steps, step)
		if t != p.control && len(t.keepers) < t.want && !p.lacksCopy(t) {
			short, fewest = short+1, min(fewest, len(t.keepers))
		}
	}
	d.list(steps, "shard", "shards")
	if short > 0 {
		d.say("Leave %s with fewer copies, %d instead of %d, until a node joins.", counted(short, "shard", "shards"), fewest, d.Copies)
	}
	d.say("Forget node %s (%s), which cannot join again with its data folder.", node.Addr, node.ID.Short())
	d.addJob(Job{Kind: RemoveNode, Summary: "remove node " + node.Addr, Node: node.ID})
	return nil
}

// foreseeRemoval says what becomes of a group's copy on a leaving node, or why it cannot go.
func (p *planner) foreseeRemoval(t *team, leaving *site) (string, error) {
	if !isMajority(t.live, t.voters) {
		return "", fmt.Errorf("%s has lost its majority, with %d of %d copies up, and cannot change its members; bring its nodes back first",
			t.name(), t.live, t.voters)
	}
	added := p.fill(t)
	voters, live := len(t.keepers), 0
	for _, s := range t.keepers {
		live += bit(s.up)
	}
	for _, r := range t.Replicas { // A lost node keeps its vote if nothing can take its place.
		if s := p.siteOf[r.Node]; r.Role == Voter && s.lost && !s.Leaving && voters < t.want {
			voters++
		}
	}
	switch {
	case !isMajority(live, voters):
		return "", fmt.Errorf("without %s, %s would have no majority, with %d of %d copies up; add a node, or first bring back or remove those that are down",
			leaving.Addr, t.name(), live, voters)
	case added != nil:
		return fmt.Sprintf("Copy %s to %s, then drop its copy on %s.", t.name(), addrs(added), leaving.Addr), nil
	case p.lacksCopy(t):
		return fmt.Sprintf("Wait for a node that is down to take a copy of %s, then drop the one on %s.", t.name(), leaving.Addr), nil
	}
	return fmt.Sprintf("Drop the copy of %s on %s.", t.name(), leaving.Addr), nil
}

// keepNode undoes a removal, unless the node has been cut off or another has taken its place.
func (d *draft) keepNode(job *Job) error {
	node := d.Node(job.Node)
	if r := d.Control.On(node.ID); r == nil || r.Role == Leaving {
		return fmt.Errorf("it is too late to cancel job %d: node %s holds nothing and is leaving the control group", job.ID, node.Addr)
	}
	if slices.ContainsFunc(d.Nodes, func(n Node) bool { return n.Addr == node.Addr && n.ID != node.ID && !n.Leaving }) {
		return fmt.Errorf("it is too late to cancel job %d: a new node has taken the address %s", job.ID, node.Addr)
	}
	node.Leaving = false
	d.say("Keep node %s, which takes its share of copies and leaders again.", node.Addr)
	return nil
}
