package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
)

// A Master is a server and the slots that it takes writes for.
type Master struct {
	client.Endpoint
	Slots slots.Set
}

// Standalone returns the one master of a server that is not in a cluster.
func Standalone(e client.Endpoint) []Master {
	master := Master{Endpoint: e}
	master.Slots.Add(slots.Split(1)...)
	return []Master{master}
}

// Discover asks a server for the masters of its cluster, which must serve every slot. One that is
// in no cluster is its own master.
func Discover(ctx context.Context, e client.Endpoint) ([]Master, error) {
	reply, err := ask(ctx, e, Parse("CLUSTER SLOTS"), draw{})
	if refusal, _ := errors.AsType[resp.Error](err); strings.Contains(string(refusal), "cluster support disabled") ||
		strings.HasPrefix(string(refusal), "ERR unknown command") {
		return Standalone(e), nil
	} else if err != nil {
		return nil, err
	}
	return mastersIn(reply, e)
}

func mastersIn(reply resp.Value, asked client.Endpoint) (masters []Master, err error) {
	askedHost, _, _ := net.SplitHostPort(asked.Addr) // It stands for a host that is left empty.
	var served slots.Set
	for _, entry := range reply.Items {
		if len(entry.Items) < 3 || len(entry.Items[2].Items) < 2 {
			return nil, fmt.Errorf("CLUSTER SLOTS has the entry %q", entry.Raw)
		}
		node := entry.Items[2].Items
		e := asked
		e.Addr = net.JoinHostPort(cmp.Or(string(node[0].Text), askedHost), strconv.FormatInt(node[1].Int(), 10))
		i := slices.IndexFunc(masters, func(m Master) bool { return m.Addr == e.Addr })
		if i < 0 {
			i, masters = len(masters), append(masters, Master{Endpoint: e})
		}
		span := slots.Range{uint16(entry.Items[0].Int() % slots.Count), uint16(entry.Items[1].Int() % slots.Count)}
		masters[i].Slots.Add(span)
		served.Add(span)
	}
	if n := served.Ranges().Len(); n != slots.Count {
		return nil, fmt.Errorf("the cluster serves only %d slots", n)
	}
	return masters, nil
}

// Keys are numbered keys, sorted by the master that serves them.
type Keys struct {
	ctx    context.Context
	prefix string
	shares []share // None is empty.
}

type share struct {
	client.Endpoint
	numbers []uint32
}

// WithContext returns keys on which fills and runs end early when ctx does, though only once they
// have the replies to all that they sent.
func (k Keys) WithContext(ctx context.Context) Keys {
	k.ctx = ctx
	return k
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
	keys := Keys{ctx: context.Background(), prefix: prefix}
	var name []byte
	for _, master := range masters {
		var numbers []uint32
		for n := uint32(0); int(n) < count && len(numbers) < limit; n++ {
			if name = appendName(name[:0], prefix, n, numberDigits); master.Slots.Has(slots.Of(name)) {
				numbers = append(numbers, n)
			}
		}
		if len(numbers) > 0 {
			keys.shares = append(keys.shares, share{master.Endpoint, numbers})
		}
	}
	return keys
}

// At returns the names of the keys that the master at addr serves.
func (k Keys) At(addr string) (names []string) {
	for _, s := range k.shares {
		if s.Addr != addr {
			continue
		}
		for _, n := range s.numbers {
			names = append(names, string(appendName(nil, k.prefix, n, numberDigits)))
		}
	}
	return names
}
