package main

import (
	"errors"
	"fmt"
	"os"
)

// catchUpFlotilla returns the seconds from a follower's start until it has applied all that it missed.
func catchUpFlotilla(t *target, keys int) (float64, error) {
	leader, err := t.cluster.LeaderOf("")
	if err != nil {
		return 0, err
	}
	follower := t.cluster.Others(leader)[0]
	follower.Kill()
	if err := errors.Join(fillForRestart(leader.Addr, keys), awaitIdle([]int{leader.Pid(), t.cluster.Others(leader)[1].Pid()})); err != nil {
		return 0, err
	}
	want, err := leader.InfoInt("replication", "master_repl_offset")
	if err != nil {
		return 0, err
	}
	return timeUntil(follower.Start, func() error {
		applied, err := follower.InfoInt("replication", "master_repl_offset")
		if err == nil && applied < want {
			err = fmt.Errorf("the follower has applied %d of %d entries", applied, want)
		}
		return err
	})
}

// catchUpRedis returns the seconds from a replica's start until it has resynced, and has that on its disk.
func (o options) catchUpRedis(keys int) (seconds float64, err error) {
	dir, err := os.MkdirTemp(o.dir, "")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	c, err := redisLayout{masters: 1}.launch(dir)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, c.stop()) }()
	last := len(c.nodes) - 1
	replica := c.nodes[last]
	c.nodes = c.nodes[:last]
	replica.Stop()
	if err := errors.Join(replica.client.Close(), fillForRestart(c.nodes[0].Addr, keys), c.awaitCaughtUp()); err != nil {
		return 0, err
	}
	return timeUntil(func() error {
		n, err := c.launchNode(last)
		if err == nil {
			c.nodes = append(c.nodes, n)
		}
		return err
	}, c.caughtUp)
}
