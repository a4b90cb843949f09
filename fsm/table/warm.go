package table

import "runtime"

// A Probe is a key that is about to be looked up in a table.
type Probe[O Object[O]] struct {
	Table *Table[O]
	Hash  uint32

	page   *page[O]
	offset int
}

// Warm brings into the processor's cache what looking up each probe will read. A lookup in a
// large table is a chain of cache misses. Taking one link of every chain at a time lets the
// processor wait for them all at once.
func Warm[O Object[O]](probes []Probe[O]) {
	var touched uint32
	for i := range probes {
		probes[i].page = probes[i].Table.pageOf(probes[i].Hash)
	}
	for _, probe := range probes {
		if p := probe.page; len(p.index) > 0 {
			touched += p.index[p.guess(probe.Hash)].hash
		}
	}
	for i, probe := range probes {
		if p, at := probe.page, probe.page.seek(probe.Hash); at < len(p.index) {
			probes[i].offset = int(p.index[at].offset)
		}
	}
	for _, probe := range probes {
		if data := probe.page.data; len(data) > 0 {
			touched += uint32(data[probe.offset]) + uint32(data[min(probe.offset+cacheLineBytes, len(data)-1)])
		}
	}
	runtime.KeepAlive(touched)
}

const cacheLineBytes = 64
