package persistence

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A model uses a store as Raft would, and keeps what was acknowledged in Raft's InmemStore.
type model struct {
	*fixture
	rng    *rand.Rand
	term   uint64
	wanted map[uint64]*modelLog
}

type modelLog struct {
	entries        *raft.InmemStore
	snapshot, last uint64
	inDoubt        []*raft.Log // An append that a crash interrupted.
}

func newModel(t *testing.T, seed uint64, disk *crashDisk) *model {
	m := &model{fixture: newFixture(t), rng: rand.New(rand.NewPCG(seed, 0)), term: 1, wanted: map[uint64]*modelLog{}}
	for replica := uint64(1); replica <= 3; replica++ {
		m.wanted[replica] = &modelLog{entries: raft.NewInmemStore()}
	}
	if disk != nil {
		m.options.files = disk
	}
	return m
}

func (m *model) acknowledge(want *modelLog) {
	require.NoError(m.t, want.entries.DeleteRange(want.inDoubt[0].Index, want.last))
	require.NoError(m.t, want.entries.StoreLogs(want.inDoubt))
	want.last, want.inDoubt = want.inDoubt[len(want.inDoubt)-1].Index, nil
}

func (m *model) step() error {
	replica := 1 + m.rng.Uint64N(3)
	want := m.wanted[replica]
	tail := want.last - want.snapshot
	switch dice := m.rng.IntN(20); {
	case dice < 2 && tail > 0: // A new leader overwrites a tail.
		m.term++
		from := want.last - m.rng.Uint64N(tail)
		require.NoError(m.t, m.log(replica).DeleteRange(from, want.last))
		if err := m.Compact(); err != nil {
			return err
		}
		return m.append(replica, from)
	case dice < 6 && tail > 0: // The replica takes a snapshot.
		var entry raft.Log
		require.NoError(m.t, want.entries.GetLog(want.last-m.rng.Uint64N(min(tail, 3)), &entry))
		if entry.Term < m.replicas[replica].Snapshots.Latest().Term {
			return nil // A stale tail beyond an installed snapshot is never committed.
		}
		want.snapshot = entry.Index
		return m.snapshot(replica, entry.Index, entry.Term)
	case dice == 6: // It installs a leader's, which its log does not lead up to.
		m.term++
		want.snapshot += 1 + m.rng.Uint64N(tail+3)
		want.last = max(want.last, want.snapshot)
		require.NoError(m.t, want.entries.DeleteRange(0, want.snapshot))
		return m.snapshot(replica, want.snapshot, m.term)
	case dice < 10:
		return m.Compact()
	}
	return m.append(replica, want.last+1)
}

func (m *model) append(replica, from uint64) error {
	want := m.wanted[replica]
	for i := range 1 + m.rng.Uint64N(4) {
		data := bytes.Repeat(fmt.Appendf(nil, "%x", m.rng.Uint64()), 1+m.rng.IntN(80))
		want.inDoubt = append(want.inDoubt, &raft.Log{Index: from + i, Term: m.term, Data: data})
	}
	store := m.log(replica).StoreLogs
	if len(want.inDoubt) == 1 && from == want.last+1 {
		store = func(entries []*raft.Log) error {
			finish, err := m.log(replica).StoreAhead(entries[0])
			require.NoError(m.t, err)
			require.NoError(m.t, m.log(replica).GetLog(from, &raft.Log{}))
			return finish()
		}
	}
	err := store(want.inDoubt)
	if err == nil {
		m.acknowledge(want)
	}
	return err
}

// run opens the store, checks it, and takes steps until one fails.
func (m *model) run(steps int) error {
	if err := m.reopen(); err != nil {
		return err
	}
	m.check()
	for range steps {
		if err := m.step(); err != nil {
			return err
		}
	}
	m.check()
	return nil
}

func (m *model) check() {
	for replica, want := range m.wanted {
		log := m.log(replica)
		var got, wanted raft.Log
		if d := want.inDoubt; d != nil && log.GetLog(d[0].Index, &got) == nil && bytes.Equal(got.Data, d[0].Data) {
			m.acknowledge(want)
		}
		want.inDoubt = nil
		first, last := log.bounds()
		require.Equal(m.t, want.last, max(last, want.snapshot), "last index of replica %d", replica)
		require.LessOrEqual(m.t, first, want.snapshot+1)
		for index := first; first > 0 && index <= last; index++ {
			require.NoError(m.t, want.entries.GetLog(index, &wanted), "replica %d has a stale entry %d", replica, index)
			require.NoError(m.t, log.GetLog(index, &got))
			require.Equal(m.t, wanted, got)
		}
		require.Same(m.t, raft.ErrLogNotFound, log.GetLog(last+1, &got))
	}
}

func TestLogAgreesWithRaftsOwnAcrossReopening(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := newModel(t, seed, nil)
			for range 6 {
				require.NoError(t, m.run(40))
			}
			require.Greater(t, m.journal.oldest.get(), uint64(1), "nothing was compacted")
		})
	}
}

func TestPowerLossAtAnyStepLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	for step, finished := 0, false; !finished && !t.Failed(); step++ {
		t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			disk := newCrashDisk()
			m := newModel(t, 1, disk)
			disk.steps = step
			err := m.run(50)
			if finished = err == nil; finished {
				require.Greater(t, m.journal.oldest.get(), uint64(1), "nothing was compacted")
				return
			}
			require.ErrorIs(t, err, errCrashed)
			m.kill()
			disk.losePower(m.rng)
			disk.steps = -1
			require.NoError(t, m.run(3))
		})
	}
}

// A killed process leaves its unsynced writes to be read, and to be lost later.
func TestRepeatedKillsAndPowerLossesLoseNothingAcknowledged(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			disk := newCrashDisk()
			m := newModel(t, seed, disk)
			for range 50 {
				disk.steps = m.rng.IntN(len(disk.files) + 25)
				require.ErrorIs(t, m.run(1000), errCrashed)
				if m.kill(); m.rng.IntN(2) == 0 {
					disk.losePower(m.rng)
				}
			}
			disk.steps = -1
			require.NoError(t, m.run(3))
		})
	}
}

func TestPowerLossAmidSharedSyncsLosesNothingAcknowledged(t *testing.T) {
	disk, f, rng := newCrashDisk(), newFixture(t), rand.New(rand.NewPCG(1, 0))
	f.options.files = disk
	var acknowledged [4]uint64
	for range 20 {
		disk.steps = -1
		require.NoError(t, f.reopen())
		disk.steps = rng.IntN(40)
		var writers sync.WaitGroup
		for replica := uint64(1); replica <= 3; replica++ {
			writers.Go(func() {
				log := f.log(replica)
				_, last := log.bounds()
				assert.GreaterOrEqual(t, last, acknowledged[replica])
				for index := uint64(1); index <= last; index++ {
					var got raft.Log
					assert.NoError(t, log.GetLog(index, &got))
					assert.Equal(t, *entryAt(index, replica), got)
				}
				for ; log.StoreLog(entryAt(last+1, replica)) == nil; last++ {
					acknowledged[replica] = last + 1
				}
			})
		}
		writers.Wait()
		f.kill()
		disk.losePower(rng)
	}
	require.ErrorIs(t, <-f.failures, errCrashed)
}
