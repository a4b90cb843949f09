package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// A target is the servers of one side of the comparison.
type target struct {
	masters []load.Master
	pids    []int
	addrs   []string         // They go with pids.
	cluster *harness.Cluster // Nil unless it is a Flotilla that was started here.
	urls    []string         // Of the HTTP ports.
	// caughtUp waits until every copy has every write.
	caughtUp func() error
	stop     func() error
	// move is set only for a cluster that was started here.
	move mover
}

// settle waits until the servers have finished the work that their last load left them.
func (t *target) settle() error {
	if err := t.caughtUp(); err != nil {
		return err
	}
	return awaitIdle(t.pids)
}

// discover learns the masters from the first server.
func (t *target) discover() (err error) {
	t.masters, err = load.Discover(context.Background(), wire.EndpointAt(t.addrs[0]))
	return err
}

func (t *target) pidAt(addr string) int { return t.pids[slices.Index(t.addrs, addr)] }

// alone returns the one master of a server that is not in a cluster.
func alone(addr string) []load.Master { return load.Standalone(wire.EndpointAt(addr)) }

// A starter starts servers that keep their files in dir.
type starter func(dir string) (*target, error)

// with calls use with fresh servers, and then removes them.
func (start starter) with(o options, use func(*target) error) error {
	dir, err := os.MkdirTemp(o.dir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	t, err := start(dir)
	if err != nil {
		return err
	}
	return errors.Join(use(t), t.stop())
}

const usualShards = 3

func flotillaWith(shards int) starter { return flotillaLike(harness.Config{Shards: shards}) }

func flotillaLike(cfg harness.Config) starter {
	return func(dir string) (*target, error) { return startFlotilla(dir, cfg) }
}

func startFlotilla(dir string, cfg harness.Config) (*target, error) {
	cluster, err := harness.Launch(filepath.Join(dir, "flotilla"), cfg)
	if err != nil {
		return nil, err
	}
	return flotillaTarget(cluster)
}

// flotillaTarget takes over a settled cluster.
func flotillaTarget(cluster *harness.Cluster) (*target, error) {
	t := &target{cluster: cluster, addrs: cluster.Addrs(), pids: pidsOf(cluster), caughtUp: cluster.WaitSettled}
	t.move = func(count int) error { return moveFirstSlots(t.addrs[0], count, lastSlot) }
	t.stop = func() error {
		if err := cluster.Close(); err != nil {
			return fmt.Errorf("%w\n%s", err, cluster.Logs())
		}
		return nil
	}
	for _, n := range cluster.Nodes {
		t.urls = append(t.urls, n.URL)
	}
	if err := t.discover(); err != nil {
		return nil, errors.Join(err, t.stop())
	}
	return t, nil
}

func pidsOf(cluster *harness.Cluster) (pids []int) {
	for _, n := range cluster.Nodes {
		pids = append(pids, n.Pid())
	}
	return pids
}

// running is the starter for a cluster that somebody else looks after.
func running(addr string) starter {
	return func(string) (*target, error) {
		t := &target{addrs: []string{addr}, caughtUp: nothing, stop: nothing}
		return t, t.discover()
	}
}

// absent is the starter for a side that is left out.
func absent(string) (*target, error) { return &target{caughtUp: nothing, stop: nothing}, nil }

func (t *target) present() bool { return len(t.masters) > 0 }

func nothing() error { return nil }

// sides returns the starters that the flags ask for, given the one for the suite's kind of Redis.
func (o options) sides(redis starter) (ours, theirs starter) {
	switch {
	case o.addr != "" && o.only == "redis":
		return absent, running(o.addr)
	case o.addr != "":
		return running(o.addr), absent
	case o.only == "redis":
		return absent, redis
	case o.only == "flotilla":
		return o.ours, absent
	}
	return o.ours, redis
}
