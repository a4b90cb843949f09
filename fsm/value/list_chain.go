package value

import "slices"

// listPageChunks is the most chunks that a page holds.
const listPageChunks = 256

// A listChain is a sequence of chunks, none of them empty. They are grouped in pages, so that
// finding one skips most of the others, and a clone copies only the list of pages. Where the
// pages end affects nothing but speed.
type listChain struct {
	pages  []listPage
	chunks int
	length int // The number of elements.
	bytes  int // The size of all the packs.
}

type listPage struct {
	chunks []listChunk
	length int
	shared bool // Another list may be reading chunks.
}

func (q *listChain) clone() *listChain {
	for i := range q.pages {
		q.pages[i].shared = true
	}
	clone := *q
	clone.pages = slices.Clone(q.pages)
	return &clone
}

// locate returns the page of chunk number n, and its place there.
func (q *listChain) locate(n int) (page, place int) {
	if n < q.chunks/2 {
		for ; n >= len(q.pages[page].chunks); page++ {
			n -= len(q.pages[page].chunks)
		}
		return page, n
	}
	page = len(q.pages) - 1
	for n -= q.chunks - len(q.pages[page].chunks); n < 0; n += len(q.pages[page].chunks) {
		page--
	}
	return page, n
}

// at returns chunk number n, not to be changed.
func (q *listChain) at(n int) *listChunk {
	page, place := q.locate(n)
	return &q.pages[page].chunks[place]
}

// find returns the number of the chunk that holds the element at index, and its place there.
func (q *listChain) find(index int) (n, i int) {
	if index < q.length/2 {
		page := 0
		for ; index >= q.pages[page].length; page++ {
			index -= q.pages[page].length
			n += len(q.pages[page].chunks)
		}
		for chunks := q.pages[page].chunks; index >= int(chunks[0].count); chunks = chunks[1:] {
			index -= int(chunks[0].count)
			n++
		}
		return n, index
	}
	page := len(q.pages) - 1
	for n, index = q.chunks, index-q.length; -index > q.pages[page].length; page-- {
		index += q.pages[page].length
		n -= len(q.pages[page].chunks)
	}
	for chunks := q.pages[page].chunks; index < 0; chunks = chunks[:len(chunks)-1] {
		index += int(chunks[len(chunks)-1].count)
		n--
	}
	return n, index
}

// own returns a page whose list of chunks may be changed.
func (q *listChain) own(page int) *listPage {
	p := &q.pages[page]
	if p.shared {
		p.chunks, p.shared = slices.Clone(p.chunks), false
		for i := range p.chunks {
			p.chunks[i].shared = true
		}
	}
	return p
}

// account adds a chunk of page p to the totals, or with a sign of -1 takes it off.
func (q *listChain) account(p *listPage, c *listChunk, sign int) {
	p.length += sign * int(c.count)
	q.length += sign * int(c.count)
	q.bytes += sign * len(c.pack)
}

// edit lets change work on chunk number n, and removes the chunk if that empties it.
func (q *listChain) edit(n int, change func(*listChunk)) {
	page, place := q.locate(n)
	p := q.own(page)
	c := &p.chunks[place]
	if c.shared {
		c.pack, c.shared = c.pack.Clone(), false
	}
	q.account(p, c, -1)
	change(c)
	q.account(p, c, 1)
	if c.count == 0 {
		q.remove(n, n+1)
	}
}

// insert makes c chunk number n.
func (q *listChain) insert(n int, c listChunk) {
	page, place := 0, 0
	if n > 0 {
		page, place = q.locate(n - 1)
		place++
	}
	switch {
	case q.chunks > 0 && len(q.pages[page].chunks) < listPageChunks:
	case place == 0:
		q.pages = slices.Insert(q.pages, 0, listPage{})
	default:
		q.splitPage(page, place)
		if place == listPageChunks {
			page, place = page+1, 0
		}
	}
	p := q.own(page)
	p.chunks = slices.Insert(p.chunks, place, c)
	q.chunks++
	q.account(p, &c, 1)
}

// splitPage moves a page's chunks from place on to a new page after it.
func (q *listChain) splitPage(page, place int) {
	p := q.own(page)
	rest := listPage{chunks: slices.Clone(p.chunks[place:])}
	for i := range rest.chunks {
		rest.length += int(rest.chunks[i].count)
	}
	p.chunks, p.length = slices.Delete(p.chunks, place, len(p.chunks)), p.length-rest.length
	q.pages = slices.Insert(q.pages, page+1, rest)
}

// remove drops the chunks numbered from up to to.
func (q *listChain) remove(from, to int) {
	for from < to {
		page, place := q.locate(from)
		p := q.own(page)
		end := min(len(p.chunks), place+to-from)
		for i := place; i < end; i++ {
			q.account(p, &p.chunks[i], -1)
		}
		if p.chunks = slices.Delete(p.chunks, place, end); len(p.chunks) == 0 {
			q.pages = slices.Delete(q.pages, page, page+1)
		}
		q.chunks -= end - place
		to -= end - place
	}
}

// accepts reports whether there is a chunk number n, with room for elem.
func (q *listChain) accepts(n int, elem []byte, cfg *Config) bool {
	return 0 <= n && n < q.chunks && q.at(n).accepts(len(elem), cfg)
}

// insertAlone makes a chunk number n that holds only elem.
func (q *listChain) insertAlone(n int, elem []byte, cfg *Config) {
	c := listChunk{lone: len(elem) > cfg.ListMaxListpackBytes}
	// At the end of a long list of short elements, the chunk is likely to fill like its neighbour.
	const many = 16
	if q.chunks >= many && (n == 0 || n == q.chunks) {
		if neighbour := q.at(max(0, n-1)); neighbour.count >= many && !c.lone {
			c.pack = make(Pack, 0, min(len(neighbour.pack), cfg.ListMaxListpackBytes))
		}
	}
	c.insert(0, elem)
	q.insert(n, c)
}

// insertBetween adds elem between the chunks n-1 and n. It tries the one on the given side first.
func (q *listChain) insertBetween(n int, elem []byte, first End, cfg *Config) {
	left, right := q.accepts(n-1, elem, cfg), q.accepts(n, elem, cfg)
	switch {
	case left && (first == Head || !right):
		q.edit(n-1, func(c *listChunk) { c.insert(int(c.count), elem) })
	case right:
		q.edit(n, func(c *listChunk) { c.insert(0, elem) })
	default:
		q.insertAlone(n, elem, cfg)
	}
}

// insertBeside adds elem next to the element at index, on the given side.
func (q *listChain) insertBeside(index int, side End, elem []byte, cfg *Config) {
	n, i := q.find(index)
	if side == Tail {
		i++
	}
	switch {
	case i == 0:
		q.insertBetween(n, elem, Tail, cfg)
	case i == int(q.at(n).count):
		q.insertBetween(n+1, elem, Head, cfg)
	case q.accepts(n, elem, cfg):
		q.edit(n, func(c *listChunk) { c.insert(i, elem) })
	case len(elem) > cfg.ListMaxListpackBytes:
		q.split(n, i)
		q.insertAlone(n+1, elem, cfg)
	case side == Tail:
		q.split(n, i)
		q.edit(n+1, func(c *listChunk) { c.insert(0, elem) })
		q.mergeAround(n, cfg)
	default:
		q.split(n, i)
		q.edit(n, func(c *listChunk) { c.insert(i, elem) })
		q.mergeAround(n+1, cfg)
	}
}

// set replaces the element at index.
func (q *listChain) set(index int, elem []byte, cfg *Config) {
	n, i := q.find(index)
	switch old := q.at(n); {
	case old.lone:
		if q.accepts(n+1, elem, cfg) {
			q.edit(n+1, func(c *listChunk) { c.insert(0, elem) })
		} else {
			q.insertAlone(n+1, elem, cfg)
		}
		q.remove(n, n+1)
	case len(elem) <= cfg.ListMaxListpackBytes:
		q.edit(n, func(c *listChunk) { c.replace(i, elem) })
		// Redis lets a node grow without end this way, and then every write moves megabytes.
		const maxOverfill = 8
		if c := q.at(n); c.count > 1 && c.listpackBytes() > maxOverfill*cfg.ListMaxListpackBytes {
			q.split(n, int(c.count)/2)
		}
	default:
		if i+1 < int(old.count) {
			q.split(n, i+1)
		}
		q.insertAlone(n+1, elem, cfg)
		q.edit(n, func(c *listChunk) { c.delete(i, 1) })
		if i > 0 {
			q.mergeAround(n+1, cfg)
		}
	}
}

// delete removes count elements, from the one at index on.
func (q *listChain) delete(index, count int) {
	for count > 0 {
		n, i := q.find(index)
		taken := min(count, int(q.at(n).count)-i)
		if taken < int(q.at(n).count) {
			q.edit(n, func(c *listChunk) { c.delete(i, taken) })
		} else {
			end, rest := q.chunks, 0
			if index+count < q.length {
				end, rest = q.find(index + count)
			}
			q.remove(n, end)
			taken = count - rest
		}
		count -= taken
	}
}

// split cuts chunk n in two, before its element i.
func (q *listChain) split(n, i int) {
	var rest listChunk
	q.edit(n, func(c *listChunk) { rest = c.split(i) })
	q.insert(n+1, rest)
}

// mergeAround joins what chunks it can among the five whose middle is n.
func (q *listChain) mergeAround(n int, cfg *Config) {
	if q.merge(n-2, cfg) {
		n--
	}
	q.merge(n+1, cfg)
	if q.merge(n-1, cfg) {
		n--
	}
	q.merge(n, cfg)
}

// merge joins the chunks n and n+1, if both exist and they fit in one.
func (q *listChain) merge(n int, cfg *Config) bool {
	if n < 0 || n+1 >= q.chunks {
		return false
	}
	next := q.at(n + 1)
	if c := q.at(n); c.lone || next.lone || !cfg.listFits(int(c.count+next.count), c.listpackBytes()+int(next.weight)) {
		return false
	}
	q.edit(n, func(c *listChunk) { c.absorb(next) })
	q.remove(n+1, n+2)
	return true
}
