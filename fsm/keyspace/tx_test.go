package keyspace

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/table"
	"github.com/flotilla-kv/flotilla/fsm/value"
	"github.com/flotilla-kv/flotilla/slots"
)

type fixture struct {
	t   *testing.T
	ks  *Keyspace
	now int64
}

func newFixture(t *testing.T) *fixture {
	return &fixture{t: t, ks: New(value.DefaultConfig(42)), now: 1000}
}

// write runs one request of the log, and returns the events that it caused.
func (f *fixture) write(request func(tx *Tx)) (events []string) {
	var tx Tx
	tx.BeginWrite(f.ks, f.now)
	request(&tx)
	tx.Settle()
	for _, change := range tx.Changes {
		events = append(events, change.Event)
	}
	return events
}

func (f *fixture) reader(db uint8) *Tx {
	tx := &Tx{DB: db}
	tx.BeginRead(f.ks, f.now, f.now)
	return tx
}

func (f *fixture) put(key string, it Item) { f.write(func(tx *Tx) { tx.Put([]byte(key), it, "set") }) }

func (f *fixture) putMany(prefix string, n int, expireAt int64) {
	for i := range n {
		f.put(prefix+strconv.Itoa(i), Item{ExpireAt: expireAt})
	}
}

// timers is a collection whose elements are just their deadlines, in ascending order.
type timers struct {
	value.Value
	deadlines []int64
}

func (v *timers) Empty() bool        { return len(v.deadlines) == 0 }
func (v *timers) Size() int          { return 8 * len(v.deadlines) }
func (v *timers) Clone() value.Value { return &timers{deadlines: slices.Clone(v.deadlines)} }

func (v *timers) Earliest() int64 {
	if v.Empty() {
		return table.Never
	}
	return v.deadlines[0]
}

func (v *timers) Expire(now int64, limit int) int {
	due, _ := slices.BinarySearch(v.deadlines, now)
	v.deadlines = v.deadlines[min(due, limit):]
	return min(due, limit)
}

var key = []byte("k")

func TestAKeyLivesThroughItsDeadlineAndOnlyTheLogRemovesIt(t *testing.T) {
	f := newFixture(t)
	f.put("k", Item{ExpireAt: 2000})

	f.now = 2000
	tx := f.reader(0)
	_, found := tx.Get(key)
	assert.True(t, found)
	assert.False(t, tx.Timed())

	f.now++
	tx = f.reader(0)
	_, found = tx.Get(key)
	assert.False(t, found)
	assert.True(t, tx.Timed())
	assert.Equal(t, 1, tx.Len())

	assert.Equal(t, []string{"expired"}, f.write(func(tx *Tx) { assert.False(t, tx.Delete(key, "del")) }))
	assert.Zero(t, f.ks.Stats(0))
	assert.EqualValues(t, 1, f.ks.Expired())
}

func TestExpireDueRemovesNoMoreThanItsLimit(t *testing.T) {
	f := newFixture(t)
	f.putMany("{t}", 300, 2000)
	f.putMany("spread", 200, 2000)
	f.putMany("later", 10, 9000)
	f.now = 3000
	for left := 500; left > 0; left -= 70 {
		require.Less(t, f.ks.Earliest(), f.now)
		require.Len(t, f.write(func(tx *Tx) { tx.ExpireDue(70) }), min(left, 70))
	}
	assert.Equal(t, 10, f.ks.Stats(0).Keys)
	assert.EqualValues(t, 9000, f.ks.Earliest())
}

func TestElementsExpireInBoundedStepsAndTakeTheirKeyWithThem(t *testing.T) {
	f := newFixture(t)
	object := &timers{deadlines: []int64{1100, 1100, 1100, 5000}}
	f.put("k", Item{Object: object, ExpireAt: 9000})
	full := f.ks.Bytes()

	f.now = 2000
	assert.Equal(t, []string{"hexpired"}, f.write(func(tx *Tx) { tx.ExpireDue(2) }))
	assert.Equal(t, full-16, f.ks.Bytes())
	f.write(func(tx *Tx) {
		it, _ := tx.Get(key)
		assert.Equal(t, []int64{5000}, it.Object.(*timers).deadlines)
		assert.EqualValues(t, 9000, it.ExpireAt)
	})

	f.now = 6000
	assert.Equal(t, []string{"hexpired", "del"}, f.write(func(tx *Tx) { tx.ExpireDue(2) }))
	assert.Zero(t, f.ks.Stats(0))
}

func TestAnObjectLeftEmptyLeavesNoKey(t *testing.T) {
	f := newFixture(t)
	assert.Empty(t, f.write(func(tx *Tx) { tx.Create(key, &timers{}) }))
	assert.Zero(t, f.ks.Stats(0))

	f.put("k", Item{Object: &timers{deadlines: []int64{5000}}})
	assert.Equal(t, []string{"pop", "del"}, f.write(func(tx *Tx) {
		it, _ := tx.Edit(key)
		it.Object.(*timers).deadlines = nil
		tx.Changed(key, "pop")
	}))
	assert.Zero(t, f.ks.Stats(0))
}

func TestChangedSinceSeesEveryChangeAndNoOther(t *testing.T) {
	put := func(tx *Tx) { tx.Put(key, Item{}, "set") }
	del := func(tx *Tx) { tx.Delete(key, "del") }
	type requests = []func(*Tx)
	for _, tc := range []struct {
		name    string
		present bool
		after   requests
		elapsed int64
		changed bool
	}{
		{name: "made", after: requests{put}, changed: true},
		{name: "made and deleted", after: requests{put, del}, changed: true},
		{name: "made and flushed", after: requests{put, (*Tx).Flush}, changed: true},
		{name: "overwritten", present: true, after: requests{put}, changed: true},
		{name: "edited", present: true, after: requests{func(tx *Tx) { appendTo(tx, key, "x") }}, changed: true},
		{name: "deleted", present: true, after: requests{del}, changed: true},
		{name: "flushed", present: true, after: requests{(*Tx).Flush}, changed: true},
		{name: "past its deadline", present: true, elapsed: 200, changed: true},
		{name: "expired actively", present: true, elapsed: 200, after: requests{func(tx *Tx) { tx.ExpireDue(1) }}, changed: true},
		{name: "before its deadline", present: true, elapsed: 50},
		{name: "deleted while absent", after: requests{del}},
		{name: "opened but not changed", present: true, after: requests{func(tx *Tx) { tx.Edit(key) }}},
		{name: "created but left empty", after: requests{func(tx *Tx) { tx.Create(key, &timers{}) }}},
		{name: "another key", present: true, after: requests{func(tx *Tx) { tx.Put([]byte("{k}2"), Item{}, "set") }}},
		{name: "another database", after: requests{func(tx *Tx) { tx.DB = 1; put(tx); del(tx); put(tx); tx.Flush() }}},
	} {
		f := newFixture(t)
		if tc.present {
			f.put("k", Item{Object: value.NewString(key), ExpireAt: f.now + 100})
		}
		watched := f.ks.Version()
		f.now += tc.elapsed
		for _, request := range tc.after {
			f.write(request)
		}
		f.write(func(tx *Tx) { assert.Equal(t, tc.changed, tx.ChangedSince(key, watched), tc.name) })
	}
}

func TestScanVisitsEachLastingKeyOnceWhileOthersComeAndGo(t *testing.T) {
	f := newFixture(t)
	f.putMany("{t}lasting", 400, 0)
	f.putMany("lasting", 400, 0)
	f.putMany("expired", 50, 1500)
	f.now = 2000
	visits := map[string]int{}
	for cursor, step := Cursor(0), 0; step == 0 || cursor != 0; step++ {
		cursor = f.reader(0).Scan(cursor, slots.Count-1, 7, func(key []byte, it *Item) {
			if string(it.Packed) != "passing" {
				visits[string(key)]++
			}
		})
		f.write(func(tx *Tx) {
			tx.Put([]byte("{t}"+strconv.Itoa(step)), Item{Packed: []byte("passing")}, "set")
			tx.Delete([]byte("{t}"+strconv.Itoa(step-40)), "del")
		})
	}
	require.Len(t, visits, 800)
	for key, n := range visits {
		require.Equal(t, 1, n, key)
	}
}

func TestRandomKeyPicksLiveKeysEvenly(t *testing.T) {
	f, rng := newFixture(t), rand.New(rand.NewPCG(1, 1))
	_, found := f.reader(0).RandomKey(rng)
	assert.False(t, found)

	f.putMany("{t}", 8, 0)
	f.putMany("alone", 2, 0)
	f.putMany("due", 500, 1500)
	f.now = 2000
	picks := map[string]int{}
	f.write(func(tx *Tx) {
		for range 3000 {
			key, _ := tx.RandomKey(rng)
			picks[string(key)]++
		}
	})
	require.Len(t, picks, 10)
	for key, n := range picks {
		assert.InDelta(t, 300, n, 75, key)
	}
}

func TestRandomKeyAmongExpiredKeysNeedsTheLog(t *testing.T) {
	f, rng := newFixture(t), rand.New(rand.NewPCG(1, 1))
	f.putMany("due", 100, 1500)
	f.now = 2000
	tx := f.reader(0)
	tx.RandomKey(rng)
	assert.True(t, tx.Timed())
	f.write(func(tx *Tx) {
		_, found := tx.RandomKey(rng)
		assert.False(t, found)
	})
}
