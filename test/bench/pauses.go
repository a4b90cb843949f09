package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	snapshotRow = "p99.9 during a snapshot, over that without"
	reshardRow  = "p99.9 during a reshard, over that without"

	pauseKeys = 5_000_000
	// pauseRate is of GETs and SETs together.
	pauseRate = 5000
	// pauseSlots go to another shard in one round, and come back in the next.
	pauseSlots = 2048
	savePoll   = 50 * time.Millisecond
)

// pauses measures a steady load while one node saves all its shards, and while slots move.
func (s scoreboard) pauses() error {
	if s.only == "redis" || !s.wants(snapshotRow) && !s.wants(reshardRow) {
		return nil
	}
	return flotillaWith(usualShards).with(s.options, func(t *target) error {
		set, nodes := load.Parse("SET <key>", value(goalBytes)), t.cluster.Nodes
		keys := s.spread("pause", pauseKeys)(t.masters)
		if err := keys.Fill(load.Fill{Once: set}, 0); err != nil {
			return err
		}
		// After a save, the growth of the log calls for no other while the load is measured.
		for _, n := range nodes {
			if err := save(n); err != nil {
				return err
			}
		}
		steady := crowd{usualClients, 1}.sending(load.Parse("GET <key>"), set)
		steady.Independent, steady.Rate = true, pauseRate
		err := s.pause(snapshotRow, t, steady, keys, func(round int) error { return save(nodes[round%len(nodes)]) })
		if err != nil {
			return err
		}
		return s.pause(reshardRow, t, steady, keys, func(round int) error {
			return moveFirstSlots(nodes[0].Addr, pauseSlots, [2]uint16{lastSlot, pauseSlots}[round%2])
		})
	})
}

// pause follows each event with a quiet spell of the same length.
func (s scoreboard) pause(name string, t *target, steady load.Load, keys load.Keys, event func(round int) error) error {
	if !s.wants(name) {
		return nil
	}
	f := finding{Name: name, Unit: fmt.Sprintf("ms at %s/s", figure(steady.Rate)), LessIsBetter: true, Goal: new(3.0)}
	measure := func(figures *[]float64, during func() error) error {
		if err := errors.Join(t.settle(), t.discover()); err != nil {
			return err
		}
		result, err := steady.Follow(t.masters, keys, during)
		if err == nil {
			*figures = append(*figures, millisAt(99.9)(result))
		}
		return err
	}
	for round := range s.rounds {
		var took time.Duration
		err := measure(&f.Figures, func() error {
			defer func(start time.Time) { took = time.Since(start) }(time.Now())
			return event(round)
		})
		if err == nil {
			err = measure(&f.Bases, func() error { time.Sleep(took); return nil })
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return s.post(f)
}

// save returns once a BGSAVE has ended.
func save(n *harness.Node) error {
	ctx, client := context.Background(), patientClient(n.Addr)
	defer client.Close()
	if err := client.BgSave(ctx).Err(); err != nil {
		return err
	}
	for start := time.Now(); time.Since(start) < restartPatience; {
		time.Sleep(savePoll)
		info, err := client.Info(ctx, "persistence").Result()
		switch fields := fieldsOf(info); {
		case err != nil:
			return err
		case fields["rdb_bgsave_in_progress"] != "0":
		case fields["rdb_last_bgsave_status"] != "ok":
			return fmt.Errorf("%s could not save", n.Addr)
		default:
			return nil
		}
	}
	return fmt.Errorf("%s is still saving after %v", n.Addr, restartPatience)
}
