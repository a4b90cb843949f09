package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	operation = "operation"

	minNodes  = 3
	maxNodes  = 6
	maxShards = 4
	// changeTime is how long the operator waits for an answer, as other faults may be under way.
	changeTime = 2 * time.Second
)

var operations = []Fault{
	{Family: operation, Name: "reshard", inject: (*Stage).reshard},
	{Family: operation, Name: "rebalance", inject: (*Stage).rebalance},
	{Family: operation, Name: "handover", inject: (*Stage).handover},
	{Family: operation, Name: "join", inject: (*Stage).join},
	{Family: operation, Name: "remove", inject: (*Stage).remove, Lasting: true},
}

// change asks a node that is up for a change. One that is not known to have started is skipped.
func (s *Stage) change(ask func(context.Context, *client.Admin) (api.Plan, error)) (string, error) {
	nodes := s.shuffled()
	i := slices.IndexFunc(nodes, func(n *harness.Node) bool { return n.Up() && n != s.leaving })
	if i < 0 {
		return "", errSkipped
	}
	ctx, cancel := context.WithTimeout(context.Background(), changeTime)
	defer cancel()
	admin := harness.NewAdmin(nodes[i].Addr)
	defer admin.Close()
	plan, err := ask(ctx, admin)
	if err != nil {
		return "", fmt.Errorf("%w: %w", errSkipped, err)
	} else if len(plan.Steps) == 0 {
		return "", fmt.Errorf("%w, as there is nothing to do", errSkipped)
	}
	return fmt.Sprintf("job %d: %s", plan.Job, plan.Steps[0]), nil
}

// reshard moves from a quarter to all of the slots, and sometimes cancels that.
func (s *Stage) reshard() (string, error) {
	count := slots.Count / pick(s, 1, 2, 2, 4)
	first, cancel := s.random.IntN(slots.Count-count+1), s.random.IntN(6) == 0
	move := api.Reshard{Slots: slots.Ranges{{uint16(first), uint16(first + count - 1)}}}
	if shards := s.status.Shards; len(shards) > 1 {
		move.To = new(pick(s, shards...).ID)
	}
	return s.change(func(ctx context.Context, admin *client.Admin) (api.Plan, error) {
		plan, err := admin.Reshard(ctx, move, client.Apply)
		if err == nil && cancel {
			time.Sleep(s.between(0, maxDelay))
			_, _ = admin.Cancel(ctx, plan.Job, client.Apply) // It may be too late.
		}
		return plan, err
	})
}

func (s *Stage) rebalance() (string, error) {
	return s.change(func(ctx context.Context, admin *client.Admin) (api.Plan, error) {
		return admin.Rebalance(ctx, api.Rebalance{Shards: 1 + s.random.IntN(maxShards)}, client.Apply)
	})
}

func (s *Stage) handover() (string, error) {
	return s.change(func(ctx context.Context, admin *client.Admin) (api.Plan, error) {
		return admin.Failover(ctx, api.Failover{Shard: pick(s, s.status.Shards...).ID}, client.Apply)
	})
}

func (s *Stage) join() (string, error) {
	if len(s.Nodes) >= maxNodes {
		return "", errSkipped
	}
	n, err := s.PrepareNode()
	if err == nil {
		err = s.plugIn(n)
	}
	if err != nil {
		return "", err
	}
	return n.Addr, n.Start()
}

// remove starts removing a node, alive or dead. In a small cluster, another joins in its place.
func (s *Stage) remove() (string, error) {
	if len(s.Nodes) <= minNodes {
		if _, err := s.join(); err != nil {
			return "", err
		}
	}
	n := s.victim()
	if s.random.IntN(2) == 0 {
		s.kill(n)
	}
	s.leaving = n
	_, _ = s.askToRemove() // finishRemoval insists.
	return fmt.Sprintf("%s, up %t", n.Addr, n.Up()), nil
}

func (s *Stage) askToRemove() (string, error) {
	return s.change(func(ctx context.Context, admin *client.Admin) (api.Plan, error) {
		return admin.RemoveNode(ctx, s.leaving.Addr, client.Apply)
	})
}

func (s *Stage) finishRemoval() error {
	err := harness.Await(func() error {
		for _, n := range s.Others(s.leaving) {
			status, err := n.Status()
			if err != nil {
				return errors.Join(err, n.Crashed())
			}
			if slices.ContainsFunc(status.Nodes, func(member api.Node) bool { return member.Addr == s.leaving.Addr }) {
				_, refusal := s.askToRemove()
				time.Sleep(quiet / 4)
				return errors.Join(fmt.Errorf("%s still lists it: %q", n.Addr, status.Problems), refusal)
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("removing %s: %w", s.leaving.Addr, err)
	}
	s.Forget(s.leaving)
	s.publishMembers()
	return s.leaving.Panicked()
}
