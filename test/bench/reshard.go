package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/wire"
)

const reshardNote = `Slots move from one of three shards or masters to another, once, on fresh servers. Flotilla is timed until
its job is seen to be done, which adds up to 0.2 s. Redis Cluster 8.8 (6 replicas, appendfsync always) is
timed over redis-cli --cluster reshard --cluster-yes --cluster-pipeline %d, at which one MIGRATE takes
a whole slot. "speedup" is Redis's time over Flotilla's. Meanwhile %d clients GET and SET 64 B values in
the moving slots, or ZADD to the big key, and follow MOVED and ASK. Waits are of one command with its
redirects, in ms: the longest, then p99.9. "still" is the same load afterwards, for as long, with no move.`

const (
	reshardKeys    = 1_000_000
	reshardClients = 4
	reshardPrefix  = "bench:reshard:"
)

// A move is a row of the reshard suite.
type move struct {
	name  string
	slots int
	// keys returns those of the row's keys that the masters serve.
	keys    func([]load.Master) load.Keys
	fill    load.Fill
	members int
	// cycle never makes a key or member again, which would hide its loss.
	cycle []load.Op
}

// A moveResult is zero for a side that is left out.
type moveResult struct {
	took          time.Duration
	moving, still load.Result
}

func (o options) moves() []move {
	keys, members := max(minKeys, o.scaled(reshardKeys)), o.scaled(bigMembers)
	set := load.Parse("SET <key>", value(64))
	all := []move{{
		name: fmt.Sprintf("a third of the slots, of %d keys", keys), slots: slots.Split(usualShards)[:1].Len(),
		keys:  func(masters []load.Master) load.Keys { return load.Spread(masters, reshardPrefix, keys) },
		fill:  load.Fill{Once: set},
		cycle: []load.Op{load.Parse("GET <key>"), set},
	}, {
		name: fmt.Sprintf("one slot, a zset of %d", members), slots: 1,
		keys: func(masters []load.Master) load.Keys { return load.OnePerMaster(within(masters, 1), reshardPrefix) },
		fill: adding("ZADD <key>", "<score> <member>"), members: members,
		cycle: cycle("ZADD <key> XX <score> <member>"),
	}}
	return slices.DeleteFunc(all, func(m move) bool { return !o.wants(m.name) })
}

// within narrows the masters to the first count slots, and drops those that have none of them.
func within(masters []load.Master, count int) (kept []load.Master) {
	for _, m := range masters {
		if m.Slots.Remove(slots.Range{uint16(count), lastSlot}); m.Slots != (slots.Set{}) {
			kept = append(kept, m)
		}
	}
	return kept
}

func reshardSuite(o options) error {
	moves := o.moves()
	if len(moves) == 0 {
		return nil
	}
	t := newTable(fmt.Sprintf(reshardNote, migratePipeline, reshardClients), "Reshard", "Flotilla s", "Redis s", "speedup",
		"Flotilla waits", "Flotilla still", "   Redis waits", "   Redis still")
	startOurs, startTheirs := o.sides(o.theirs)
	for _, m := range moves {
		var ours, theirs moveResult
		if err := startOurs.with(o, m.measureInto(&ours)); err != nil {
			return fmt.Errorf("%s: Flotilla: %w", m.name, err)
		}
		if err := startTheirs.with(o, m.measureInto(&theirs)); err != nil {
			return fmt.Errorf("%s: Redis: %w", m.name, err)
		}
		ourTime, theirTime := ours.took.Seconds(), theirs.took.Seconds()
		t.print(m.name, fraction(ourTime), fraction(theirTime), fraction(ratio(theirTime, ourTime)),
			waits(ours.moving), waits(ours.still), waits(theirs.moving), waits(theirs.still))
	}
	return nil
}

func waits(r load.Result) string {
	if r.Ops == 0 {
		return missing
	}
	return fmt.Sprintf("%.1f/%.1f", r.Percentile(100).Seconds()*1000, r.Percentile(99.9).Seconds()*1000)
}

func (m move) measureInto(r *moveResult) func(*target) error {
	return func(t *target) (err error) {
		if !t.present() {
			return nil
		}
		if err := errors.Join(m.keys(t.masters).Fill(m.fill, m.members), t.settle()); err != nil {
			return fmt.Errorf("loading: %w", err)
		}
		clients := crowd{reshardClients, 1}.sending(m.cycle...)
		clients.Members = m.members
		r.moving, err = clients.Follow(t.masters, m.keys(within(t.masters, m.slots)), func() error {
			start := time.Now()
			defer func() { r.took = time.Since(start) }()
			return t.move(m.slots)
		})
		if err != nil {
			return fmt.Errorf("moving: %w", err)
		}
		if err := t.settle(); err != nil {
			return fmt.Errorf("after the move: %w", err)
		}
		before := t.masters
		if err := t.discover(); err != nil {
			return err
		}
		if err := m.verify(before, t.masters); err != nil {
			return fmt.Errorf("after the move: %w", err)
		}
		r.still, err = clients.Follow(t.masters, m.keys(within(t.masters, m.slots)), func() error { time.Sleep(r.took); return nil })
		return err
	}
}

// verify checks that the slots have moved, that each server counts just the keys of the slots that
// it now serves, and that the big key has all its members.
func (m move) verify(before, after []load.Master) error {
	owners := within(after, m.slots)
	isTarget := func(to load.Master) bool { return to.Addr == owners[0].Addr && to.Slots.Has(lastSlot) }
	if len(owners) != 1 || !slices.ContainsFunc(after, isTarget) {
		return errors.New("the moved slots are not all with the owner of the last slot")
	}
	keys := m.keys(after)
	for _, server := range before {
		if err := expectCount(server.Addr, len(keys.At(server.Addr)), "DBSIZE"); err != nil {
			return err
		}
	}
	if m.members == 0 {
		return nil
	}
	return expectCount(owners[0].Addr, m.members, "ZCARD", keys.At(owners[0].Addr)[0])
}

func expectCount(addr string, want int, command ...string) error {
	conn, err := wire.Dial(addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	reply, err := conn.Do(command...)
	if err == nil && (reply.Type != ':' || reply.Int() != int64(want)) {
		err = fmt.Errorf("%s answers %v with %q rather than %d", addr, command, reply.Raw, want)
	}
	return err
}
