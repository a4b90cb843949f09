package persistence

import (
	"errors"
	"fmt"
	"sync"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// A mark is a number in the Bolt file that says what the other files must hold. Without it,
// a file that has gone missing, or lost its end, would look like one that was never written.
type mark struct {
	bolt *raftboltdb.BoltStore
	key  []byte

	mu    sync.Mutex
	value uint64 // Zero until it is first set.
}

func (m *mark) open(bolt *raftboltdb.BoltStore, key string) (err error) {
	m.bolt, m.key = bolt, []byte(key)
	if m.value, err = bolt.GetUint64(m.key); errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil
	}
	return err
}

func (m *mark) get() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.value
}

func (m *mark) set(value uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if value == m.value {
		return nil
	}
	if err := m.bolt.SetUint64(m.key, value); err != nil {
		return fmt.Errorf("%s: %w", votesName, err)
	}
	m.value = value
	return nil
}
