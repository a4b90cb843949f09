package value

import (
	"bytes"
	"slices"
	"sort"
	"sync/atomic"
)

const (
	// zsetMaxWidth is the most entries in a leaf, and the most children of a branch.
	zsetMaxWidth = 64
	// zsetMinWidth is the width below which a node is joined with a neighbour.
	zsetMinWidth = zsetMaxWidth / 4
)

// A zsetTree keeps a large sorted set in order. It is a B+ tree whose branches count the entries
// below them, so that going from an entry to its rank or back takes one descent, and whose
// nodes are copied when they are first written after a clone.
type zsetTree struct {
	root  *zsetNode
	owner uint64
	size  int // The estimated bytes in use.
}

// A zsetNode is a branch if it has children, and otherwise a leaf.
type zsetNode struct {
	zsetLeaf
	children []zsetChild
	owner    uint64 // The one tree that may write to this node.
}

type zsetChild struct {
	node  *zsetNode
	count int
	// No entry of this child is before low, and all those of earlier children are.
	// The tree's first child of each level has none.
	low ZEntry
}

// zsetOwners hands out the marks that tell whose a node is. They never affect behaviour.
var zsetOwners atomic.Uint64

func newZSetTree() zsetTree { return zsetTree{root: &zsetNode{}, owner: zsetOwners.Add(1)} }

func (t *zsetTree) clone() zsetTree {
	t.owner = zsetOwners.Add(1)
	return zsetTree{root: t.root, owner: zsetOwners.Add(1), size: t.size}
}

func (n *zsetNode) isLeaf() bool { return n.children == nil }
func (n *zsetNode) width() int   { return len(n.slots) + len(n.children) }

// childFor returns the child where e is, or would be.
func (n *zsetNode) childFor(e ZEntry) int {
	return sort.Search(len(n.children)-1, func(i int) bool { return n.children[i+1].low.Compare(e) > 0 })
}

// childAt returns the child that holds a rank, and the rank within it.
func (n *zsetNode) childAt(rank int) (i, within int) {
	for ; rank >= n.children[i].count; i++ {
		rank -= n.children[i].count
	}
	return i, rank
}

func countOf(children []zsetChild) (count int) {
	for i := range children {
		count += children[i].count
	}
	return count
}

// rank returns how many entries are before e.
func (t *zsetTree) rank(e ZEntry) int {
	n, rank := t.root, 0
	for !n.isLeaf() {
		i := n.childFor(e)
		n, rank = n.children[i].node, rank+countOf(n.children[:i])
	}
	return rank + n.seek(e)
}

// leafOf returns the leaf that holds a rank, and the place in it.
func (t *zsetTree) leafOf(rank int) (*zsetLeaf, int) {
	n := t.root
	for !n.isLeaf() {
		var i int
		i, rank = n.childAt(rank)
		n = n.children[i].node
	}
	return &n.zsetLeaf, rank
}

// walk yields the ranks from start up to end, or the same entries last first.
func (t *zsetTree) walk(start, end int, reverse bool, yield func(ZEntry) bool) {
	rank, step := start, 1
	if reverse {
		rank, step = end-1, -1
	}
	for left := end - start; left > 0; {
		leaf, i := t.leafOf(rank)
		for ; left > 0 && 0 <= i && i < len(leaf.slots); i, rank, left = i+step, rank+step, left-1 {
			if !yield(leaf.entry(i)) {
				return
			}
		}
	}
}

// own returns the node in a link, first replacing it by a copy if a clone may share it.
func (t *zsetTree) own(link **zsetNode) *zsetNode {
	if n := *link; n.owner != t.owner {
		*link = t.join(n, &zsetNode{})
	}
	return *link
}

// join returns a new node with the content of a and then b.
func (t *zsetTree) join(a, b *zsetNode) *zsetNode {
	return &zsetNode{joinLeaves(a.zsetLeaf, b.zsetLeaf), slices.Concat(a.children, b.children), t.owner}
}

// insert adds an entry. Long is its member if that is long, and otherwise nil.
func (t *zsetTree) insert(e ZEntry, long *blob) {
	t.size += zsetLeafBytes(e.Member)
	atEnd := t.insertBelow(t.own(&t.root), e, long)
	if t.root.width() > zsetMaxWidth {
		t.root = &zsetNode{children: []zsetChild{{node: t.root}}, owner: t.owner}
		t.split(t.root, 0, atEnd)
	}
}

// insertBelow reports whether e became the last entry below n.
func (t *zsetTree) insertBelow(n *zsetNode, e ZEntry, long *blob) (atEnd bool) {
	if n.isLeaf() {
		i := n.seek(e)
		n.insert(i, e, long)
		return i == len(n.slots)-1
	}
	i := n.childFor(e)
	child := &n.children[i]
	child.count++
	atEnd = t.insertBelow(t.own(&child.node), e, long) && i == len(n.children)-1
	if child.node.width() > zsetMaxWidth {
		t.split(n, i, atEnd)
	}
	return atEnd
}

// split cuts the i'th child of parent in two. If it grows at its end, as it does with rising
// scores and when a snapshot is loaded, the first part is left nearly full.
func (t *zsetTree) split(parent *zsetNode, i int, atEnd bool) {
	n := parent.children[i].node
	cut := n.width() / 2
	if atEnd {
		cut = n.width() - zsetMinWidth
	}
	first, second := t.slice(n, 0, cut), t.slice(n, cut, n.width())
	first.low = parent.children[i].low
	parent.children[i] = first
	parent.children = slices.Insert(parent.children, i+1, second)
}

// slice copies a part of n to a new node.
func (t *zsetTree) slice(n *zsetNode, start, end int) zsetChild {
	part := &zsetNode{owner: t.owner}
	if !n.isLeaf() {
		part.children = slices.Clone(n.children[start:end])
		return zsetChild{part, countOf(part.children), part.children[0].low}
	}
	part.zsetLeaf = joinLeaves(n.part(start, end), zsetLeaf{})
	low := part.entry(0)
	if !part.slots[0].isLong {
		low.Member = bytes.Clone(low.Member) // It would keep the leaf's array alive after a repack.
	}
	return zsetChild{part, end - start, low}
}

// remove drops the entry of a rank, and returns its member if that is long.
func (t *zsetTree) remove(rank int) *blob {
	long := t.removeBelow(t.own(&t.root), rank)
	if len(t.root.children) == 1 {
		t.root = t.root.children[0].node
	}
	return long
}

func (t *zsetTree) removeBelow(n *zsetNode, rank int) *blob {
	if n.isLeaf() {
		t.size -= zsetLeafBytes(n.entry(rank).Member)
		return n.remove(rank)
	}
	i, rank := n.childAt(rank)
	child := &n.children[i]
	child.count--
	long := t.removeBelow(t.own(&child.node), rank)
	if child.node.width() < zsetMinWidth {
		t.merge(n, min(i, len(n.children)-2))
	}
	return long
}

// merge joins the i'th child of parent with the next, and halves the result if it is too wide.
func (t *zsetTree) merge(parent *zsetNode, i int) {
	first, second := &parent.children[i], parent.children[i+1]
	first.node, first.count = t.join(first.node, second.node), first.count+second.count
	parent.children = slices.Delete(parent.children, i+1, i+2)
	if first.node.width() > zsetMaxWidth {
		t.split(parent, i, false)
	}
}
