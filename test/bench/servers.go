package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/flotilla-kv/flotilla/test/bench/load"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// A target is the servers of one side of the comparison.
type target struct {
	masters []load.Master
	pids    []int
	urls    []string // Of the HTTP ports.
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
	t := &target{pids: pidsOf(cluster), caughtUp: cluster.WaitSettled, move: flotillaMover(cluster.Nodes[0].Addr)}
	t.stop = func() error {
		if err := cluster.Close(); err != nil {
			return fmt.Errorf("%w\n%s", err, cluster.Logs())
		}
		return nil
	}
	for _, n := range cluster.Nodes {
		t.urls = append(t.urls, n.URL)
	}
	if t.masters, err = load.Discover(cluster.Nodes[0].Addr); err != nil {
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
		masters, err := load.Discover(addr)
		return &target{masters: masters, caughtUp: nothing, stop: nothing}, err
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
		return flotillaWith(usualShards), absent
	}
	return flotillaWith(usualShards), redis
}
