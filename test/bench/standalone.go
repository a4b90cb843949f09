package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const standaloneNote = `Flotilla: 3 nodes, 1 shard, through the standalone port of the leader or of one follower.
A follower forwards writes, and answers reads from its own copy. The ratio is its ops/s over the leader's.
In the last row one client writes to the leader and at once reads the key; only the read is timed.
Latencies are of a whole pipeline, in ms. Each figure is from the median of %d rounds of %v.`

const (
	standaloneKeys = 100_000
	freshReadRow   = "GET just after a SET, 1 client"
)

// A trial is one round of a row, through the standalone port at addr.
type trial func(addr string) (load.Result, error)

func standaloneSuite(o options) (err error) {
	o.duration = cmp.Or(o.duration, time.Second)
	datasets := o.wanted([]dataset{o.stringRows(standaloneKeys, 64, crowd{usualClients, 1}, crowd{usualClients, 16})})
	if o.only == "redis" || len(datasets) == 0 && !o.wants(freshReadRow) {
		return nil
	}
	cluster, err := harness.Launch(filepath.Join(o.dir, "standalone"), harness.Config{Shards: 1, Standalone: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	leader, err := cluster.LeaderOf("")
	if err != nil {
		return err
	}
	t := newTable(fmt.Sprintf(standaloneNote, o.rounds, o.duration), "Standalone port, ops/s",
		"  Leader", "Follower", "ratio", "  Leader p50/99/99.9", "Follower p50/99/99.9")
	compare := func(name string, run trial) error {
		direct, other, err := o.compareRoles(cluster, leader, run)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		t.print(name, whole(direct.Rate), whole(other.Rate), fraction(ratio(other.Rate, direct.Rate)), latencies(direct), latencies(other))
		return nil
	}

	for _, d := range datasets {
		if err := d.keys(alone(leader.StandaloneAddr)).Fill(d.fill, 0); err != nil {
			return err
		}
		for _, r := range d.rows {
			run := func(addr string) (load.Result, error) { return r.load.Run(d.keys(alone(addr)), o.duration) }
			if err := compare(r.name, run); err != nil {
				return err
			}
		}
	}
	if !o.wants(freshReadRow) {
		return nil
	}
	return compare(freshReadRow, func(addr string) (load.Result, error) { return readAfterWrite(leader.StandaloneAddr, addr, o.duration) })
}

// compareRoles gives the leader and a follower their rounds in turn, and returns their medians.
func (o options) compareRoles(c *harness.Cluster, leader *harness.Node, run trial) (direct, other load.Result, err error) {
	servers := target{caughtUp: c.WaitSettled, pids: pidsOf(c)}
	var rounds [2][]load.Result
	for range o.rounds {
		for i, n := range []*harness.Node{leader, c.Others(leader)[0]} {
			if err := servers.settle(); err != nil {
				return direct, other, err
			}
			result, err := run(n.StandaloneAddr)
			if err != nil {
				return direct, other, err
			}
			rounds[i] = append(rounds[i], result)
		}
	}
	if now, err := c.LeaderOf(""); now != leader {
		return direct, other, errors.Join(errors.New("the leader changed"), err)
	}
	return median(rounds[0]), median(rounds[1]), nil
}

// readAfterWrite times reads that must each see a write that has just been acknowledged.
func readAfterWrite(writeAddr, readAddr string, d time.Duration) (load.Result, error) {
	const key = "bench:fresh"
	ctx := context.Background()
	writer, reader := redis.NewClient(&redis.Options{Addr: writeAddr}), redis.NewClient(&redis.Options{Addr: readAddr})
	defer writer.Close()
	defer reader.Close()
	result := load.NewResult()
	if err := reader.Ping(ctx).Err(); err != nil {
		return result, err
	}
	var reading time.Duration
	for start := time.Now(); result.Ops == 0 || time.Since(start) < d; result.Ops++ {
		want := strconv.FormatInt(result.Ops, 10)
		if err := writer.Set(ctx, key, want, 0).Err(); err != nil {
			return result, err
		}
		sent := time.Now()
		got, err := reader.Get(ctx, key).Result()
		took := time.Since(sent)
		if err := errors.Join(err, result.Micros.RecordValue(took.Microseconds())); err != nil {
			return result, err
		} else if got != want {
			return result, fmt.Errorf("read %s after writing %s", got, want)
		}
		reading += took
	}
	result.Rate = float64(result.Ops) / reading.Seconds()
	return result, nil
}
