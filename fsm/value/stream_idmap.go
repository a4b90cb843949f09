package value

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"
)

// idRunItems is the most items in a run, and so about the most that a write copies.
const idRunItems = 64

// A streamOwner stands for the right to change something in place: whatever carries another
// owner than its container's is shared with a clone. It has a size so that no two are equal.
type streamOwner struct{ _ byte }

// An idMap is an ordered map from stream IDs, made for keys that mostly arrive in order.
// Its items lie in sorted runs, which such keys fill completely. The zero value is empty.
type idMap[V any] struct {
	runs  *btree.BTreeG[idRun[V]] // Nil until the tail first overflows. No run is empty.
	tail  []idItem[V]             // The items after all runs. Never shared.
	count int
	owner *streamOwner
}

type idItem[V any] struct {
	value V // First, because an empty last field would be padded.
	id    StreamID
}

// An idRun holds the items that are above the previous run's limit, and not above its own.
type idRun[V any] struct {
	limit StreamID
	items []idItem[V]
	owner *streamOwner
}

// searchIDs returns where id is, or belongs, among sorted items.
func searchIDs[V any](items []idItem[V], id StreamID) (at int, found bool) {
	for end := len(items); at < end; {
		if middle := (at + end) / 2; items[middle].id.Less(id) {
			at = middle + 1
		} else {
			end = middle
		}
	}
	return at, at < len(items) && items[at].id == id
}

func (m *idMap[V]) clone() idMap[V] {
	clone := idMap[V]{tail: slices.Clone(m.tail), count: m.count}
	if m.runs != nil {
		clone.runs, clone.owner, m.owner = m.runs.Copy(), new(streamOwner), new(streamOwner)
	}
	return clone
}

// runOf returns the run that id belongs in. If that is the tail, its limit is MaxStreamID.
func (m *idMap[V]) runOf(id StreamID) idRun[V] {
	run := idRun[V]{limit: MaxStreamID, items: m.tail}
	if m.runs != nil && (len(m.tail) == 0 || id.Less(m.tail[0].id)) {
		m.runs.Ascend(idRun[V]{limit: id}, func(first idRun[V]) bool {
			run = first
			return false
		})
	}
	return run
}

// own makes a run's items safe to change. The run must then be stored.
func (m *idMap[V]) own(run *idRun[V]) {
	if run.limit != MaxStreamID && run.owner != m.owner {
		run.items = slices.Clone(run.items)
	}
}

func (m *idMap[V]) store(limit StreamID, items []idItem[V]) {
	switch {
	case limit == MaxStreamID:
		m.tail = items
	case len(items) == 0:
		m.runs.Delete(idRun[V]{limit: limit})
	default:
		if m.runs == nil {
			byLimit := func(a, b idRun[V]) bool { return a.limit.Less(b.limit) }
			m.runs = btree.NewBTreeGOptions(byLimit, btree.Options{NoLocks: true})
		}
		m.runs.Set(idRun[V]{limit, items, m.owner})
	}
}

func (m *idMap[V]) get(id StreamID) (value V, found bool) {
	items := m.runOf(id).items
	at, found := searchIDs(items, id)
	if found {
		value = items[at].value
	}
	return value, found
}

// set maps id to value, and returns what that replaced.
func (m *idMap[V]) set(id StreamID, value V) (old V, replaced bool) {
	run := m.runOf(id)
	m.own(&run)
	items := run.items
	at, replaced := searchIDs(items, id)
	switch {
	case replaced:
		old, items[at].value = items[at].value, value
		m.store(run.limit, items)
		return old, true
	case at == idRunItems:
		m.store(items[at-1].id, slices.Clone(items))
		clear(items)
		items, at = items[:0], 0
	case len(items) == idRunItems:
		const half = idRunItems / 2
		m.store(items[half-1].id, slices.Clone(items[:half]))
		m.store(run.limit, slices.Clone(items[half:]))
		return m.set(id, value)
	case len(items) == cap(items): // Grow by less than append would.
		items = append(make([]idItem[V], 0, min(len(items)*5/4+1, idRunItems)), items...)
	}
	m.store(run.limit, slices.Insert(items, at, idItem[V]{value, id}))
	m.count++
	return old, false
}

// remove deletes id, and returns its value.
func (m *idMap[V]) remove(id StreamID) (old V, found bool) {
	run := m.runOf(id)
	at, found := searchIDs(run.items, id)
	if !found {
		return old, false
	}
	m.own(&run)
	old = run.items[at].value
	items := slices.Delete(run.items, at, at+1)
	if run.limit != MaxStreamID && len(items) < cap(items)/3 {
		items = slices.Clone(items)
	}
	m.store(run.limit, items)
	m.count--
	return old, true
}

// itemsFrom returns some of the first items that are not below id, or none if there are none.
func (m *idMap[V]) itemsFrom(id StreamID) []idItem[V] {
	run := m.runOf(id)
	if at, _ := searchIDs(run.items, id); at < len(run.items) || run.limit == MaxStreamID {
		return run.items[at:]
	}
	next, _ := run.limit.Next()
	return m.runOf(next).items
}

// ceiling returns the first item that is not below id.
func (m *idMap[V]) ceiling(id StreamID) (item idItem[V], found bool) {
	if items := m.itemsFrom(id); len(items) > 0 {
		return items[0], true
	}
	return item, false
}

// floor returns the last item that is not above id.
func (m *idMap[V]) floor(id StreamID) (item idItem[V], found bool) {
	items := m.runOf(id).items
	switch at, exact := searchIDs(items, id); {
	case exact:
		return items[at], true
	case at > 0:
		return items[at-1], true
	case m.runs != nil:
		m.runs.Descend(idRun[V]{limit: id}, func(run idRun[V]) bool {
			item = run.items[len(run.items)-1]
			found = item.id.Less(id)
			return !found
		})
	}
	return item, found
}

// from yields the items that are not below id, in order. The map must not change meanwhile.
func (m *idMap[V]) from(id StreamID) iter.Seq2[StreamID, V] {
	return func(yield func(StreamID, V) bool) {
		for next, more := id, true; more; {
			items := m.itemsFrom(next)
			if len(items) == 0 {
				return
			}
			for _, item := range items {
				if !yield(item.id, item.value) {
					return
				}
			}
			next, more = items[len(items)-1].id.Next()
		}
	}
}
