package load

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
)

// A Master is a server and the slots that it takes writes for.
type Master struct {
	Addr  string
	Slots slots.Set
}

// Standalone returns the one master of a server that is not in a cluster.
func Standalone(addr string) []Master {
	master := Master{Addr: addr}
	master.Slots.Add(slots.Split(1)...)
	return []Master{master}
}

// Discover asks a node of a cluster for its masters, which must serve every slot.
func Discover(addr string) ([]Master, error) {
	c, err := dial(addr)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if err := c.allow(0); err != nil {
		return nil, err
	}
	raw, err := c.exchange(compile(Parse("CLUSTER SLOTS")).tail, 1)
	if err != nil {
		return nil, err
	}
	reply, err := resp.Decode(raw)
	if err != nil {
		return nil, err
	}
	return mastersIn(reply)
}

func mastersIn(reply resp.Value) (masters []Master, err error) {
	var served slots.Set
	for _, entry := range reply.Items {
		if len(entry.Items) < 3 || len(entry.Items[2].Items) < 2 {
			return nil, fmt.Errorf("load: CLUSTER SLOTS has the entry %q", entry.Raw)
		}
		node := entry.Items[2].Items
		addr := net.JoinHostPort(string(node[0].Text), strconv.FormatInt(node[1].Int(), 10))
		i := slices.IndexFunc(masters, func(m Master) bool { return m.Addr == addr })
		if i < 0 {
			i, masters = len(masters), append(masters, Master{Addr: addr})
		}
		span := slots.Range{uint16(entry.Items[0].Int() % slots.Count), uint16(entry.Items[1].Int() % slots.Count)}
		masters[i].Slots.Add(span)
		served.Add(span)
	}
	if n := served.Ranges().Len(); n != slots.Count {
		return nil, fmt.Errorf("load: the cluster serves only %d slots", n)
	}
	return masters, nil
}

// Keys are numbered keys, sorted by the master that serves them.
type Keys struct {
	prefix string
	shares []share // None is empty.
}

type share struct {
	addr    string
	numbers []uint32
}

// Spread returns the keys from prefix0000000000 up, count in all.
func Spread(masters []Master, prefix string, count int) Keys {
	return pick(masters, prefix, count, count)
}

// OnePerMaster returns the first key with the prefix that each master serves. The prefix must
// hold no hash tag.
func OnePerMaster(masters []Master, prefix string) Keys {
	const enoughForEverySlot = 1 << 20
	return pick(masters, prefix, enoughForEverySlot, 1)
}

// pick gives each master its keys among the first count, up to limit.
func pick(masters []Master, prefix string, count, limit int) Keys {
	keys := Keys{prefix: prefix}
	var name []byte
	for _, master := range masters {
		var numbers []uint32
		for n := uint32(0); int(n) < count && len(numbers) < limit; n++ {
			if name = appendName(name[:0], prefix, n, numberDigits); master.Slots.Has(slots.Of(name)) {
				numbers = append(numbers, n)
			}
		}
		if len(numbers) > 0 {
			keys.shares = append(keys.shares, share{master.Addr, numbers})
		}
	}
	return keys
}

// At returns the names of the keys that the master at addr serves.
func (k Keys) At(addr string) (names []string) {
	for _, s := range k.shares {
		if s.addr != addr {
			continue
		}
		for _, n := range s.numbers {
			names = append(names, string(appendName(nil, k.prefix, n, numberDigits)))
		}
	}
	return names
}
