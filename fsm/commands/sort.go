package commands

import (
	"bytes"
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/value"
)

func init() {
	register(map[string]Handler{
		"sort":    func(c *Ctx, args [][]byte) error { return sortKey(c, args, true) },
		"sort_ro": func(c *Ctx, args [][]byte) error { return sortKey(c, args, false) },
	})
}

const errSortScore resp.Error = "ERR One or more scores can't be converted into double"

// What SORT is charged, beside the bytes that it copies.
const (
	sortItemSteps   = 80  // For each element that it takes from the key.
	sortLookupSteps = 100 // For each key that a pattern names.
	sortResultSteps = 16  // For each result.
)

type sortOptions struct {
	by            *sortPattern // Nil to go by the elements themselves.
	gets          []sortPattern
	destination   []byte
	offset, count int64
	store         bool
	unsorted      bool
	alpha         bool
	descending    bool
}

func parseSortOptions(c *Ctx, key []byte, args [][]byte, canStore bool) (o sortOptions, err error) {
	o.count = -1
	for len(args) > 0 && err == nil {
		used := 1
		switch option := args[0]; {
		case is(option, "asc"), is(option, "desc"):
			o.descending = is(option, "desc")
		case is(option, "alpha"):
			o.alpha = true
		case is(option, "limit") && len(args) > 2:
			if o.offset, err = parseInt(args[1]); err == nil {
				o.count, err = parseInt(args[2])
			}
			used = 3
		case is(option, "store") && len(args) > 1 && canStore:
			o.store, o.destination, used = true, args[1], 2
		case is(option, "by") && len(args) > 1:
			by := parseSortPattern(args[1])
			if o.by, used = &by, 2; by.hasStar {
				err = checkSortSlot(c, "BY", args[1], key)
			} else {
				o.unsorted = true
			}
		case is(option, "get") && len(args) > 1:
			get := parseSortPattern(args[1])
			if o.gets, used = append(o.gets, get), 2; !get.self {
				err = checkSortSlot(c, "GET", args[1], key)
			}
		default:
			err = errSyntax
		}
		args = args[used:]
	}
	if o.gets == nil {
		o.gets = []sortPattern{{self: true}}
	}
	return o, err
}

// window returns the positions that LIMIT keeps, among length elements.
func (o *sortOptions) window(length int) (start, end int) {
	start = int(min(max(o.offset, 0), int64(length)))
	if o.count < 0 {
		return start, length
	}
	return start, start + int(min(o.count, int64(length-start)))
}

// A sortSource is a list, a set or a sorted set.
type sortSource interface {
	value.Value
	Len() int
}

func readSortSource(c *Ctx, key []byte) (sortSource, error) {
	it, found := c.Keys.Read(key)
	if !found {
		return newList(), nil
	}
	switch it.Type() {
	case value.TypeList, value.TypeSet, value.TypeZSet:
		return it.Object.(sortSource), nil
	default:
		return nil, errWrongType
	}
}

// sortElements yields the elements from position start up to end, each valid until the next.
// The positions of a list or sorted set can count from its far end.
func sortElements(source sortSource, start, end int, backwards bool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		switch source := source.(type) {
		case *value.List:
			cursor := source.Cursor(value.End(backwards), start)
			for range end - start {
				if !yield(cursor.Next()) {
					return
				}
			}
		case *value.ZSet:
			if backwards {
				start, end = source.Len()-end, source.Len()-start
			}
			for entry := range source.Range(start, end, backwards) {
				if !yield(entry.Member) {
					return
				}
			}
		case *value.Set:
			position := 0
			for member := range source.All() {
				if position++; position > end || position > start && !yield(member) {
					return
				}
			}
		}
	}
}

// A sortItem is an element and what it is ordered by: first its score, and then its text.
type sortItem struct {
	elem, text []byte
	score      float64
	position   int // Settles ties.
}

// weigh sets the item's score and text.
func (o *sortOptions) weigh(c *Ctx, item *sortItem) (err error) {
	weight, found := item.elem, true
	if o.by != nil {
		if weight, found, err = o.by.lookUp(c, item.elem); err != nil {
			return err
		}
	}
	switch {
	case o.alpha && !found:
		item.score = -1 // Before every text, even an empty one.
	case o.alpha:
		item.text = weight
	default:
		item.text = item.elem
		item.score, err = parseSortScore(weight)
	}
	return err
}

// parseSortScore is laxer than parseFloat, as it is in Redis: the number may follow spaces,
// ends at a zero byte, and is zero if it is empty. But it must not be subnormal.
func parseSortScore(weight []byte) (float64, error) {
	const smallestNormal = 0x1p-1022
	if weight, _, _ = bytes.Cut(weight, []byte{0}); len(weight) == 0 {
		return 0, nil
	}
	if n, ok := resp.ParseInt(weight); ok {
		return float64(n), nil
	}
	score, ok := resp.ParseFloat(bytes.TrimLeft(weight, " \t\n\v\f\r"))
	if !ok || score != 0 && math.Abs(score) < smallestNormal {
		return 0, errSortScore
	}
	return score, nil
}

func (o *sortOptions) compare(a, b sortItem) int {
	order := cmp.Compare(a.score, b.score)
	if order == 0 {
		order = bytes.Compare(a.text, b.text)
	}
	if o.descending {
		order = -order
	}
	return cmp.Or(order, a.position-b.position)
}

// arrange returns the elements that the options select, in their final order.
func (o *sortOptions) arrange(c *Ctx, source sortSource) ([]sortItem, error) {
	start, end := o.window(source.Len())
	if o.unsorted {
		if source.Type() == value.TypeSet { // It has no way to jump to a position.
			if err := c.Charge(start, elementSteps); err != nil {
				return nil, err
			}
		}
		return collectSortItems(c, sortElements(source, start, end, o.descending), end-start)
	}
	items, err := collectSortItems(c, sortElements(source, 0, source.Len(), false), source.Len())
	for i := 0; i < len(items) && err == nil; i++ {
		err = o.weigh(c, &items[i])
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(items, o.compare)
	return items[start:end], nil
}

func collectSortItems(c *Ctx, elems iter.Seq[[]byte], count int) ([]sortItem, error) {
	if err := c.Charge(count, sortItemSteps); err != nil {
		return nil, err
	}
	items := make([]sortItem, 0, count)
	for elem := range elems {
		if err := c.Charge(len(elem), 1); err != nil {
			return nil, err
		}
		items = append(items, sortItem{elem: bytes.Clone(elem), position: len(items)})
	}
	return items, nil
}

// project calls emit with what each GET pattern gives for each item.
func (o *sortOptions) project(c *Ctx, items []sortItem, emit func(result []byte, found bool)) error {
	for i := range items {
		for j := range o.gets {
			result, found, err := o.gets[j].lookUp(c, items[i].elem)
			if err != nil {
				return err
			}
			emit(result, found)
		}
	}
	return nil
}

func sortKey(c *Ctx, args [][]byte, canStore bool) error {
	o, err := parseSortOptions(c, args[1], args[2:], canStore)
	if err != nil {
		return err
	}
	source, err := readSortSource(c, args[1])
	if err != nil {
		return err
	}
	if o.unsorted && o.store && source.Type() == value.TypeSet {
		o.unsorted, o.alpha, o.by = false, true, nil // A set has no order of its own to store.
	}
	items, err := o.arrange(c, source)
	if err == nil {
		err = c.Charge(len(items), len(o.gets)*sortResultSteps)
	}
	if err != nil {
		return err
	}
	if !o.unsorted {
		defer c.spend(source.Len(), orderSteps) // Last, so that it leaves the results their share.
	}
	if o.store {
		return o.storeResults(c, items)
	}
	c.Out.Array(len(items) * len(o.gets))
	return o.project(c, items, func(result []byte, found bool) {
		if found {
			c.Out.Bulk(result)
		} else {
			c.Out.Null()
		}
	})
}

func (o *sortOptions) storeResults(c *Ctx, items []sortItem) (err error) {
	list := value.BuildList(c.Config, func(push func([]byte)) {
		err = o.project(c, items, func(result []byte, _ bool) { push(result) })
	})
	if err != nil {
		return err
	}
	c.Out.Int(list.Len())
	storeResult(c, o.destination, list, "sortstore")
	return nil
}
