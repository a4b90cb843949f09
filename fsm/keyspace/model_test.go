package keyspace

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
)

type modelKey struct {
	db   uint8
	name string
}

type modelItem struct {
	text     string
	expireAt int64
}

// A model is a keyspace beside a map of the keys that should be alive in it.
type model struct {
	*fixture
	want map[modelKey]modelItem
}

func (m *model) step(rng *rand.Rand) {
	m.now += rng.Int64N(3)
	maps.DeleteFunc(m.want, func(_ modelKey, it modelItem) bool { return it.expireAt != 0 && it.expireAt < m.now })
	// Half of the keys share a slot, so that its table splits and merges.
	at := modelKey{uint8(rng.IntN(2)), []string{"{t}", "k"}[rng.IntN(2)] + strconv.Itoa(rng.IntN(200))}
	key := []byte(at.name)
	old, exists := m.want[at]
	m.write(func(tx *Tx) {
		tx.DB = at.db
		switch n := rng.IntN(1000); {
		case n < 500:
			it := modelItem{text: strings.Repeat("v", rng.IntN(2*maxPackedBytes))}
			if rng.IntN(3) == 0 {
				it.expireAt = m.now + rng.Int64N(300)
			}
			tx.Put(key, StringItem([]byte(it.text), it.expireAt), "set")
			m.want[at] = it
		case n < 800:
			appendTo(tx, key, "tail")
			m.want[at] = modelItem{old.text + "tail", old.expireAt}
		case n < 950:
			require.Equal(m.t, exists, tx.Delete(key, "del"))
			delete(m.want, at)
		case n < 999:
			tx.ExpireDue(rng.IntN(5))
		default:
			tx.Flush()
			maps.DeleteFunc(m.want, func(k modelKey, _ modelItem) bool { return k.db == at.db })
		}
	})
}

func appendTo(tx *Tx, key []byte, tail string) {
	switch it, found := tx.Get(key); {
	case !found:
		tx.Create(key, &value.String{})
	case it.Object == nil:
		tx.Put(key, Item{Object: value.NewString(it.Packed), ExpireAt: it.ExpireAt}, "append")
	}
	it, _ := tx.Edit(key)
	s := it.Object.(*value.String)
	s.WriteAt([]byte(tail), s.Len())
	tx.Changed(key, "append")
}

// check compares the keys with the model, and the running counts with fresh ones.
func (m *model) check() {
	m.write(func(tx *Tx) { tx.ExpireDue(1 << 30) })
	got, total := map[modelKey]modelItem{}, 0
	for db := range uint8(2) {
		var counted Stats
		inSlot := map[uint16]int{}
		tx := m.reader(db)
		tx.Each(func(key []byte, it *Item) {
			text := it.Packed
			if s, ok := it.Object.(*value.String); ok {
				text = s.Bytes()
			}
			got[modelKey{db, string(key)}] = modelItem{string(text), it.ExpireAt}
			counted.add(Stats{Keys: 1, Volatile: int(min(it.ExpireAt, 1)), Bytes: it.Size(key)})
			inSlot[slots.Of(key)]++
		})
		require.Equal(m.t, counted, m.ks.Stats(db))
		for slot, n := range inSlot {
			require.Equal(m.t, n, tx.SlotLen(slot))
		}
		total += counted.Bytes
	}
	require.Equal(m.t, m.want, got)
	require.Equal(m.t, total, m.ks.Bytes())
}

func (m *model) fork(ks *Keyspace) *model {
	return &model{&fixture{t: m.t, ks: ks, now: m.now}, maps.Clone(m.want)}
}

func TestKeysAndCountsStayRightInAKeyspaceAndItsClones(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	models := []*model{{newFixture(t), map[modelKey]modelItem{}}}
	for range 40 {
		m := models[rng.IntN(len(models))]
		if len(models) < 5 {
			models = append(models, m.fork(m.ks.Clone()))
		}
		for range 500 {
			m.step(rng)
		}
		for _, m := range models {
			m.check()
		}
	}
}

func exported(t *testing.T, ks *Keyspace) (batches [][]byte) {
	require.NoError(t, ks.Export(slots.Split(1), func(batch []byte) error {
		batches = append(batches, bytes.Clone(batch))
		return nil
	}))
	return batches
}

func TestImportRebuildsWhatWasExported(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	m := &model{newFixture(t), map[modelKey]modelItem{}}
	for range 2000 {
		m.step(rng)
	}
	big := strings.Repeat("x", 4*batchBytes)
	m.put("big", StringItem([]byte(big), 0))
	m.want[modelKey{0, "big"}] = modelItem{text: big}

	batches, restored := exported(t, m.ks), New(m.ks.Config)
	for _, batch := range batches {
		require.Less(t, len(batch), 2*batchBytes)
		require.NoError(t, restored.Import(batch))
	}
	require.Equal(t, batches, exported(t, restored))
	require.Equal(t, m.ks.Bytes(), restored.Bytes())
	m.fork(restored).check()
}

func TestACloneCanBeExportedWhileTheOriginalIsWritten(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	m := &model{newFixture(t), map[modelKey]modelItem{}}
	for range 1000 {
		m.step(rng)
	}
	want, clone := exported(t, m.ks), m.ks.Clone()
	got := make(chan [][]byte)
	go func() { got <- exported(t, clone) }()
	for range 1000 {
		m.step(rng)
	}
	require.Equal(t, want, <-got)
}
