package keyspace

import (
	"github.com/flotilla-kv/flotilla/fsm/table"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

// WarmKeys is how many keys a Warmer takes at a time.
const WarmKeys = 32

// A Warmer gathers keys that are about to be used, to fetch their memory all at once.
// It changes nothing. See table.Warm.
type Warmer struct {
	places [WarmKeys]place
	count  int
}

// Add adds a key. At most WarmKeys may be added before Warm.
func (w *Warmer) Add(db uint8, slot uint16, key []byte) {
	w.places[w.count] = place{key: key, slot: slot, db: db}
	w.count++
}

// Warm fetches the keys that were added.
func (w *Warmer) Warm(ks *Keyspace) {
	var found [WarmKeys]*slotKeys
	var probes [WarmKeys]table.Probe[value.Value]
	places, n := w.places[:w.count], 0
	for i, at := range places {
		found[i] = ks.slotKeys(at.db, at.slot)
	}
	for i, at := range places {
		if found[i] != nil {
			probes[n] = table.Probe[value.Value]{Table: found[i].table, Hash: ks.Config.Seed.Hash(at.key)}
			n++
		}
	}
	table.Warm(probes[:n])
}
