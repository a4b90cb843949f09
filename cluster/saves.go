package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/group"
	"github.com/flotilla-kv/flotilla/node/settings"
)

// reloadPatience is how long a replica that has been loaded again may take to catch up.
const reloadPatience = time.Minute

// A node that is told to stop takes up to partingSaveTimeout to save slowReplayChanges or more.
const (
	slowReplayChanges  = 100_000
	partingSaveTimeout = 10 * time.Second
)

// A Purpose is the reason for snapshots, in Redis's terms. They are the same for both.
type Purpose int

const (
	// Save is for SAVE, BGSAVE and the setting save.
	Save Purpose = iota
	// Rewrite is for BGREWRITEAOF and the growth of the log.
	Rewrite
)

// A SaveRecord tells of the snapshots that were taken for one purpose.
type SaveRecord struct {
	Scheduled bool
	Started   time.Time     // Zero unless some are being taken.
	Took      time.Duration // For the last that ended, or zero.
	Count     int64
	Failures  int64 // Since the last success.
}

// Busy reports whether snapshots are being taken, or are about to be.
func (r SaveRecord) Busy() bool { return r.Scheduled || !r.Started.IsZero() }

// Saves tells of a node's snapshots.
type Saves struct {
	Records [2]SaveRecord // By purpose.
	// Last is when all the node's replicas were last saved together, or else when it started.
	Last time.Time
}

type saving struct {
	writing sync.Mutex // Snapshots are taken one at a time.
	mu      sync.Mutex
	Saves
}

func (s *saving) update(edit func(*Saves)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.Saves)
}

// Saves returns the state of the node's snapshots.
func (c *Cluster) Saves() (saves Saves) {
	c.saving.update(func(s *Saves) { saves = *s })
	return saves
}

// Unsaved returns the number of changes to keys that only the node's log holds.
func (c *Cluster) Unsaved() (changes int64) {
	for _, r := range c.Layout().replicas {
		changes += max(0, r.changes()-r.saved.Load())
	}
	return changes
}

// changes counts the changes to keys that the node's replicas have applied.
func (c *Cluster) changes() (total int64) {
	for _, r := range c.Layout().replicas {
		total += r.changes()
	}
	return total
}

// SnapshotBytes returns the size of the node's snapshots.
func (c *Cluster) SnapshotBytes() (total int64) {
	for _, r := range c.Layout().replicas {
		total += r.storage.Snapshots.Latest().Size
	}
	return total
}

// Schedule has snapshots of all the node's replicas taken soon. It reports false if some for the
// same purpose are under way.
func (c *Cluster) Schedule(purpose Purpose) (scheduled bool) {
	c.saving.update(func(s *Saves) {
		if scheduled = !s.Records[purpose].Busy(); scheduled {
			s.Records[purpose].Scheduled = true
		}
	})
	return scheduled
}

// SaveAll returns once every replica of the node has a snapshot of all that it had applied.
func (c *Cluster) SaveAll() error { return c.snapshot(Save, nil) }

// SaveForRestart takes snapshots if replaying the log would make the next start slow. It gives up
// waiting after a time, and Close then ends them.
func (c *Cluster) SaveForRestart() {
	if c.Unsaved() < slowReplayChanges {
		return
	}
	saved := make(chan error, 1)
	c.tasks.Go(func() { saved <- c.SaveAll() })
	select {
	case <-saved: // After a failure the log still holds everything.
	case <-time.After(partingSaveTimeout):
	}
}

// snapshot takes a snapshot of one replica, or of all if that is nil.
func (c *Cluster) snapshot(purpose Purpose, only *replica) (err error) {
	c.saving.writing.Lock()
	defer c.saving.writing.Unlock()
	c.saving.update(func(s *Saves) {
		record := &s.Records[purpose]
		record.Scheduled, record.Started = record.Scheduled && only != nil, time.Now()
	})
	for number, r := range c.Layout().replicas {
		if only != nil && r != only {
			continue
		}
		changes := r.changes()
		if failure := c.saveReplica(r); failure != nil {
			err = errors.Join(err, fmt.Errorf("replica %d: %w", number, failure))
		} else {
			r.saved.Store(changes)
		}
	}
	c.saving.update(func(s *Saves) {
		record := &s.Records[purpose]
		record.Took, record.Started = time.Since(record.Started), time.Time{}
		if record.Failures++; err == nil {
			record.Count, record.Failures = record.Count+1, 0
		}
		if err == nil && only == nil {
			s.Last = time.Now()
		}
	})
	return err
}

// tendStorage takes the snapshots that are due, and compacts the log.
func (c *Cluster) tendStorage(ctx context.Context) {
	var notBefore time.Time
	take := func(purpose Purpose, only *replica) {
		if err := c.snapshot(purpose, only); err != nil && ctx.Err() == nil {
			c.log.Warn("cannot take a snapshot", "error", err)
			notBefore = time.Now().Add(failedSnapshotPause)
		}
	}
	every(ctx, tendInterval, func() {
		if c.Saves().Records[Save].Scheduled || (time.Now().After(notBefore) && c.reachedSavePoint()) {
			take(Save, nil)
		}
		if c.Saves().Records[Rewrite].Scheduled {
			take(Rewrite, nil)
		}
		for _, r := range c.Layout().replicas {
			if time.Now().After(notBefore) && r.group.Unsaved() && (c.store.NeedsSnapshot(r.storage) || c.wouldReclaim(r) || (r.shard != nil && r.shard.SlowToReplay())) {
				take(Rewrite, r)
			}
			r.group.RetainForFollowers()
		}
		_ = c.store.Compact() // The store has reported any failure.
	})
}

func (c *Cluster) reachedSavePoint() bool {
	return slices.ContainsFunc(c.Settings().SavePoints, func(p settings.SavePoint) bool {
		return time.Since(c.Saves().Last).Seconds() >= float64(p.Seconds) && c.Unsaved() >= max(p.Changes, 1)
	})
}

// syncEverySecond is appendfsync everysec.
func (c *Cluster) syncEverySecond(ctx context.Context) {
	every(ctx, time.Second, func() {
		if c.Settings().Fsync == settings.FsyncEverySecond {
			_ = c.store.Sync() // The store has reported any failure.
		}
	})
}

// Reload saves the node's replicas, and loads those of its shards again, one at a time.
func (c *Cluster) Reload(ctx context.Context) error {
	if err := c.SaveAll(); err != nil {
		return err
	}
	for number, old := range c.Layout().replicas {
		if old.shard == nil {
			continue
		}
		old.group.StepDown(ctx, func(group.Member) bool { return true })
		applied := old.group.Applied()
		c.reopen(old)
		c.While(ctx.Done(), func() bool {
			r := c.Layout().replicas[number]
			return r == old || (r == nil && slices.Contains(replicaNumbers(c.state.Load(), c.self), number))
		})
		patient, cancel := context.WithTimeout(ctx, reloadPatience)
		c.While(patient.Done(), func() bool {
			r := c.Layout().replicas[number]
			return r != nil && r.group.Applied() < applied
		})
		err := patient.Err()
		if cancel(); err != nil {
			return fmt.Errorf("replica %d has not caught up: %w", number, err)
		}
	}
	return nil
}

// SnapshotIndex returns the lowest log index that a snapshot of one of the node's shards ends at.
func (c *Cluster) SnapshotIndex() (lowest uint64) {
	first := true
	for _, r := range c.Layout().replicas {
		if index := r.storage.Snapshots.Latest().Index; r.shard != nil && (first || index < lowest) {
			lowest, first = index, false
		}
	}
	return lowest
}

// saveReplica takes a replica's snapshot, and reports the time if there was anything to write.
func (c *Cluster) saveReplica(r *replica) error {
	c.memory.snapshotting.Store(true)
	defer c.memory.snapshotting.Store(false)
	started, before := time.Now(), r.storage.Snapshots.Latest().Index
	err := r.group.Snapshot()
	if r.storage.Snapshots.Latest().Index > before {
		c.cfg.Timed("snapshot", time.Since(started))
	}
	return err
}
