package shard

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/signal"
	"github.com/flotilla-kv/flotilla/fsm"
)

// A checkpoint keeps old pages alive, so a replica holds few, and none for long.
const (
	maxCheckpoints     = 4
	checkpointLifetime = 15 * time.Second
)

type checkpoints struct {
	added signal.Broadcast
	mu    sync.Mutex
	held  []*fsm.Checkpointed
}

func (c *checkpoints) add(checkpoint *fsm.Checkpointed) {
	c.mu.Lock()
	if c.held = append(c.held, checkpoint); len(c.held) > maxCheckpoints {
		c.held = slices.Delete(c.held, 0, 1)
	}
	c.mu.Unlock()
	id := checkpoint.ID
	time.AfterFunc(checkpointLifetime, func() { c.take(id) })
	c.added.Raise()
}

func (c *checkpoints) take(id uint64) *fsm.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, checkpoint := range c.held {
		if checkpoint.ID == id {
			c.held = slices.Delete(c.held, i, i+1)
			return checkpoint.State
		}
	}
	return nil
}

// Checkpoint returns the state as it was at the Checkpoint step with an id, waiting a while
// for this replica to apply that.
func (s *Shard) Checkpoint(ctx context.Context, id uint64) (*fsm.State, error) {
	for timeout := time.After(checkpointLifetime); ; {
		added := s.checkpoints.added.Next()
		if state := s.checkpoints.take(id); state != nil {
			return state, nil
		}
		select {
		case <-added:
		case <-timeout:
			return nil, errors.New("it has not caught up with the checkpoint")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Clone returns a copy of the state that holds every write acknowledged before the call, and the
// log's time. It returns nil unless this replica leads.
func (s *Shard) Clone() (state *fsm.State, now int64) {
	if s.confirm() == 0 {
		return nil, 0
	}
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	return s.state.Clone(), s.clock.now()
}
