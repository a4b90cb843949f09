package lib

import "github.com/flotilla-kv/flotilla/fsm/lua/vm"

var tableFunctions = Natives{
	"concat": concat, "insert": insert, "remove": remove, "sort": sortTable,
	"foreach": forEach, "foreachi": forEachItem, "maxn": maxKey,
	"getn": func(t *vm.Thread) int { return t.Return(vm.Int(t.TableArg(1).Len())) },
	"setn": func(t *vm.Thread) int {
		t.TableArg(1)
		t.Errorf("'setn' is obsolete")
		return 0
	},
}

func item(t *vm.Thread, table *vm.Table, i int) vm.Value {
	t.Charge(2 * vm.NodeSteps)
	return t.RawGet(table, vm.Int(i))
}

func setItem(t *vm.Thread, table *vm.Table, i int, v vm.Value) {
	t.Charge(2 * vm.NodeSteps)
	t.RawSet(table, vm.Int(i), v)
}

func concat(t *vm.Thread) int {
	separator, table := t.StringArgOr(2, ""), t.TableArg(1)
	first, last := t.IntArgOr(3, 1), t.IntArgOr(4, table.Len())
	joined := t.Buffer()
	for i := first; i <= last; i++ {
		v := item(t, table, i)
		text, ok := t.ToString(v)
		if !ok {
			t.Errorf("invalid value (%s) at index %d in table for 'concat'", v.Kind(), i)
		}
		t.Charge(2 * vm.NodeSteps)
		if joined.Add(text); i < last {
			joined.Add(separator)
		}
	}
	return t.Return(joined.Value())
}

func insert(t *vm.Thread) int {
	table := t.TableArg(1)
	end := table.Len() + 1
	at := end
	switch t.ArgCount() {
	case 2:
	case 3:
		at = t.IntArg(2)
	default:
		t.Errorf("wrong number of arguments to 'insert'")
	}
	for i := end; i > at; i-- {
		setItem(t, table, i, item(t, table, i-1))
	}
	setItem(t, table, at, t.Arg(t.ArgCount()))
	return 0
}

func remove(t *vm.Thread) int {
	table := t.TableArg(1)
	last := table.Len()
	at := t.IntArgOr(2, last)
	if at < 1 || at > last {
		return 0
	}
	removed := item(t, table, at)
	t.CheckWritable(table)
	table.CloseGap(at, last)
	t.Charge(last - at)
	return t.Return(removed)
}

func forEach(t *vm.Thread) int {
	table, f := t.TableArg(1), t.KindArg(2, vm.KindFunction)
	for key, value := range t.All(table) {
		if result := t.Call(f, key, value); !result.IsNil() {
			return t.Return(result)
		}
	}
	return 0
}

func forEachItem(t *vm.Thread) int {
	table, f := t.TableArg(1), t.KindArg(2, vm.KindFunction)
	for i := range table.Len() {
		if result := t.Call(f, vm.Int(i+1), item(t, table, i+1)); !result.IsNil() {
			return t.Return(result)
		}
	}
	return 0
}

func maxKey(t *vm.Thread) int {
	largest := 0.0
	for key := range t.All(t.TableArg(1)) {
		if key.IsNumber() && key.Float() > largest {
			largest = key.Float()
		}
	}
	return t.Return(vm.Number(largest))
}

// A sorter is a quicksort with Lua's choice of pivots, so that equal items end up where Redis
// puts them. Go's own sort could also change between releases, and with it what replicas do.
type sorter struct {
	t     *vm.Thread
	table *vm.Table
	order vm.Value
}

func sortTable(t *vm.Thread) int {
	s := sorter{t, t.TableArg(1), t.Arg(2)}
	if !s.order.IsNil() {
		t.KindArg(2, vm.KindFunction)
	}
	s.sort(1, s.table.Len())
	return 0
}

func (s sorter) at(i int) vm.Value { return item(s.t, s.table, i) }

func (s sorter) less(a, b vm.Value) bool {
	if s.order.IsNil() {
		return s.t.Less(a, b, false)
	}
	return s.t.Call(s.order, a, b).Truthy()
}

func (s sorter) swap(i, j int) {
	a, b := s.at(i), s.at(j)
	setItem(s.t, s.table, i, b)
	setItem(s.t, s.table, j, a)
}

// arrange swaps two items if the second is less, and reports whether it was.
func (s sorter) arrange(i, j int) bool {
	inverted := s.less(s.at(j), s.at(i))
	if inverted {
		s.swap(i, j)
	}
	return inverted
}

func (s sorter) sort(low, high int) {
	for low < high {
		if s.arrange(low, high); high-low == 1 {
			return
		}
		middle := (low + high) / 2
		if !s.arrange(low, middle) {
			s.arrange(middle, high)
		}
		if high-low == 2 {
			return
		}
		// Recursing into the smaller side keeps the depth logarithmic.
		if split := s.partition(low, middle, high); split-low < high-split {
			s.sort(low, split-1)
			low = split + 1
		} else {
			s.sort(split+1, high)
			high = split - 1
		}
	}
}

func (s sorter) partition(low, middle, high int) int {
	pivot := s.at(middle)
	s.swap(middle, high-1)
	for i, j := low, high-1; ; s.swap(i, j) {
		for i++; s.less(s.at(i), pivot); i++ {
			s.checkOrder(i <= high)
		}
		for j--; s.less(pivot, s.at(j)); j-- {
			s.checkOrder(j >= low)
		}
		if j < i {
			s.swap(high-1, i)
			return i
		}
	}
}

func (s sorter) checkOrder(ok bool) {
	if !ok {
		s.t.Errorf("invalid order function for sorting")
	}
}
