package table

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type counter struct{ n int }

func (c *counter) Clone() *counter { return &counter{c.n} }

type modelEntry struct {
	value    string
	deadline int64
	count    int // Zero for no object.
}

func contents(t *Table[*counter]) map[string]modelEntry {
	got := map[string]modelEntry{}
	for e := range t.All() {
		m := modelEntry{value: string(e.Value), deadline: e.Deadline}
		if e.Object != nil {
			m.count = e.Object.n
		}
		got[string(e.Key)] = m
	}
	return got
}

func order(t *Table[*counter]) (keys []string) {
	for e := range t.All() {
		keys = append(keys, string(e.Key))
	}
	return keys
}

func put(t *Table[*counter], key string, m modelEntry) bool {
	e := Entry[*counter]{Key: []byte(key), Value: []byte(m.value), Deadline: m.deadline}
	if m.count > 0 {
		e.Object = &counter{m.count}
	}
	return t.Put(e)
}

func TestTableAndItsClonesBehaveLikeIndependentMaps(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	table, model := New[*counter](7), map[string]modelEntry{}
	for round := range 24 {
		clone, cloneModel := table.Clone(), maps.Clone(model)
		deleteShare := []int{10, 10, 90, 99}[round%4]
		for range 9000 {
			key := fmt.Sprint("k", rng.IntN(2000))
			m, exists := model[key]
			switch {
			case rng.IntN(100) < deleteShare:
				require.Equal(t, exists, table.Delete([]byte(key)))
				delete(model, key)
			case m.count > 0 && rng.IntN(2) == 0:
				e, _ := table.Own([]byte(key))
				e.Object.n++
				m.count++
				model[key] = m
			default:
				m = modelEntry{strings.Repeat("v", rng.IntN(20)), rng.Int64N(3) * rng.Int64N(100), rng.IntN(2)}
				require.Equal(t, !exists, put(table, key, m))
				model[key] = m
			}
		}
		for due := table.TakeDue(20, 50); len(due) > 0; due = table.TakeDue(20, 50) {
			for _, key := range due {
				table.Delete(key)
			}
		}
		maps.DeleteFunc(model, func(_ string, m modelEntry) bool { return m.deadline != 0 && m.deadline < 20 })
		require.Equal(t, model, contents(table))
		require.Equal(t, cloneModel, contents(clone))

		rebuilt := New[*counter](7)
		for key, m := range model {
			put(rebuilt, key, m)
		}
		require.Equal(t, order(rebuilt), order(table), "order does not depend on history")
		require.Equal(t, rebuilt.Size(), table.Size())
		require.Equal(t, len(model), table.Len())
		if table.Len() > 0 {
			require.Equal(t, rebuilt.Random(rand.New(rand.NewPCG(3, 4))).Key, table.Random(rand.New(rand.NewPCG(3, 4))).Key)
		}
	}
}

func TestScanVisitsLastingEntriesOnceWhileTheTableChanges(t *testing.T) {
	table := New[*counter](7)
	for i := range 1000 {
		put(table, fmt.Sprint("lasting", i), modelEntry{})
	}
	lasting := order(table)
	var seen []string
	for cursor, step := uint32(0), 0; step == 0 || cursor != 0; step++ {
		cursor = table.Scan(cursor, 40, func(e Entry[*counter]) { seen = append(seen, string(e.Key)) })
		for i := range 2000 {
			if key := fmt.Sprint("passing", i); step%2 == 0 {
				put(table, key, modelEntry{})
			} else {
				table.Delete([]byte(key))
			}
		}
	}
	require.Equal(t, lasting, slices.DeleteFunc(seen, func(key string) bool { return key[0] == 'p' }))
}

func TestRandomIsNearlyFair(t *testing.T) {
	table, picks := New[*counter](7), map[string]int{}
	for i := range 500 {
		put(table, fmt.Sprint(i), modelEntry{})
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 500 * 1000 {
		picks[string(table.Random(rng).Key)]++
	}
	require.Len(t, picks, 500)
	for key, n := range picks {
		require.InDelta(t, 1000, n, 400, key)
	}
}

func TestReservingChangesNoResultAndLeavesNothingToGrow(t *testing.T) {
	source := New[*counter](7)
	for i := range 5000 {
		put(source, fmt.Sprint("k", i), modelEntry{value: strings.Repeat("v", i%90), deadline: int64(i % 3)})
	}
	for _, runLength := range []int{1, 50, 5000} {
		table := New[*counter](7)
		for run := range slices.Chunk(slices.Collect(source.All()), runLength) {
			var room []Reservation
			for _, e := range run {
				room = append(room, table.ReservationFor(e))
			}
			table.Reserve(room)
			for _, e := range run {
				p := table.pageOf(table.seed.Hash(e.Key))
				capacity := cap(p.data)
				table.Put(e)
				require.Equal(t, capacity, cap(p.data))
			}
		}
		require.Equal(t, contents(source), contents(table))
		require.Equal(t, order(source), order(table))
		require.Equal(t, source.Size(), table.Size())
	}
}

func TestReservationsThatRepeatOrAreOutOfOrderDoNoHarm(t *testing.T) {
	const count = 2000
	for _, distinct := range []int{1, count} {
		table, want := New[*counter](7), New[*counter](7)
		var room []Reservation
		for i := range count {
			room = append(room, table.ReservationFor(Entry[*counter]{Key: fmt.Append(nil, "k", i%distinct)}))
		}
		table.Reserve(room)
		require.LessOrEqual(t, len(table.directory), 2*count)
		for i := range count {
			put(table, fmt.Sprint("k", i%distinct), modelEntry{value: "v"})
			put(want, fmt.Sprint("k", i%distinct), modelEntry{value: "v"})
		}
		require.Equal(t, order(want), order(table))
	}
}
