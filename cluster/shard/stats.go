package shard

import (
	"time"

	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/keyspace"
	"github.com/flotilla-kv/flotilla/slots"
)

const (
	// A snapshot is due once replaying the log would take maxReplaySteps more than taking one.
	maxReplaySteps    = 16 * commands.MaxSteps
	snapshotByteSteps = 16
)

// Stats are the figures of a replica's data.
type Stats struct {
	Databases [keyspace.Databases]keyspace.Stats
	Expired   int64
	Evicted   int64
}

// Stats returns the figures of the data as this replica has it.
func (s *Shard) Stats() Stats {
	s.stateMu.RLock()
	defer s.stateMu.RUnlock()
	stats := Stats{Expired: s.state.Keys().Expired(), Evicted: s.state.Keys().Evicted()}
	for db := range stats.Databases {
		stats.Databases[db] = s.state.Keys().Stats(uint8(db))
	}
	return stats
}

// Bytes estimates the memory that the data takes.
func (s *Shard) Bytes() int64 { return s.bytes.Load() }

// Changes counts the changes to keys that the replica has applied since it started.
func (s *Shard) Changes() int64 { return s.changes.Load() }

// SlowToReplay reports whether the log, however short, holds enough work to call for a snapshot.
func (s *Shard) SlowToReplay() bool {
	return s.unsaved.Load() > maxReplaySteps+snapshotByteSteps*s.Bytes()
}

// StagedBytes is Bytes for the keys that a move is gathering here.
func (s *Shard) StagedBytes() int64 { return s.staged.Load() }

// Owned returns the slots that this replica's log has the shard own.
func (s *Shard) Owned() slots.Ranges {
	s.stateMu.RLock()
	defer s.stateMu.RUnlock()
	return s.state.Owned()
}

// Keys returns the number of keys in all databases.
func (s *Shard) Keys() int { return int(s.keys.Load()) }

func (s *Shard) noteState() {
	s.keys.Store(int64(s.state.Keys().Len()))
	s.volatile.Store(int64(s.state.Keys().Evictable(true)))
	s.bytes.Store(int64(s.state.Keys().Bytes()))
	if staged := s.state.Staged(); staged != nil {
		s.staged.Store(int64(staged.Bytes()))
	} else {
		s.staged.Store(0)
	}
	s.earliest.Store(s.state.Keys().Earliest())
	s.logTime.Store(s.state.Now())
	s.lastEntry.reset(s.state.Now(), time.Now())
	if known := s.thresholds.Load(); known == nil || *known != s.state.Keys().Config {
		s.thresholds.Store(new(s.state.Keys().Config))
	}
	if move, known := s.state.Move(), s.move.Load(); known == nil || move.ID != known.ID || move.Phase != known.Phase {
		s.noteMove(move)
	}
}
