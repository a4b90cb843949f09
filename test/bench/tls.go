package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const tlsNote = `Flotilla: 3 nodes, 3 shards. The secret encrypts the traffic between nodes, and TLS that of clients too.
Ratios are to the plain cluster. The load shares the machine, so they include its own cost of TLS.
Each figure is from the median of %d rounds of %v.`

// tlsSuite measures what encryption costs, on three clusters that take turns.
func tlsSuite(o options) error {
	o.duration = cmp.Or(o.duration, time.Second)
	datasets := o.wanted([]dataset{o.stringRows(100_000, 64, crowd{usualClients, 1}, crowd{usualClients, 16})})
	if len(datasets) == 0 {
		return nil
	}
	t := newTable(fmt.Sprintf(tlsNote, o.rounds, o.duration), "Encryption, ops/s", "   Plain", "  Secret", "    +TLS", "Secret", " +TLS")
	return o.withSecured([]harness.Security{harness.Open, harness.WithSecret, harness.WithTLS}, nil, func(sides []side) error {
		return o.raceOn(datasets[0], sides, func(r row, out outcome) {
			plain, secret, both := out[flotilla].Rate, out[secretFlotilla].Rate, out[tlsFlotilla].Rate
			t.print(r.name, whole(plain), whole(secret), whole(both), fraction(ratio(secret, plain)), fraction(ratio(both, plain)))
		})
	})
}

// withSecured calls use with sides, and one more for each level.
func (o options) withSecured(levels []harness.Security, sides []side, use func([]side) error) error {
	if len(levels) == 0 {
		return use(sides)
	}
	contender := map[harness.Security]int{harness.Open: flotilla, harness.WithSecret: secretFlotilla, harness.WithTLS: tlsFlotilla}[levels[0]]
	return flotillaLike(harness.Config{Shards: usualShards, Security: levels[0]}).with(o, func(t *target) error {
		return o.withSecured(levels[1:], append(sides, side{target: t, contender: contender}), use)
	})
}
