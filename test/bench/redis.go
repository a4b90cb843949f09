package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/bench/load"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
)

const (
	redisMasters = 3
	redisNodes   = 3 * redisMasters
)

var redisClusterArgs = []string{
	"--cluster-enabled", "yes", "--appendonly", "yes", "--appendfsync", "always",
	"--repl-diskless-sync-delay", "0",
	// A replica that falls behind must not be dropped, which would spare Redis its work.
	"--client-output-buffer-limit", "replica 0 0 0",
	// A master that gives away its last slot stays one, rather than copy the whole of another.
	"--cluster-allow-replica-migration", "no",
}

func startStandaloneRedis(dir string) (*target, error) {
	server, err := oracle.Launch(oracle.Redis88, dir)
	if err != nil {
		return nil, err
	}
	stop := func() error { server.Stop(); return nil }
	return &target{masters: load.Standalone(server.Addr), pids: []int{server.Pid}, caughtUp: nothing, stop: stop}, nil
}

type redisNode struct {
	*oracle.Server
	client *redis.Client
}

// A redisCluster lists its masters first. Node i holds the slots of master i%redisMasters.
type redisCluster []redisNode

func startRedisCluster(dir string) (*target, error) {
	var c redisCluster
	var pids []int
	for i := range redisNodes {
		server, err := oracle.Launch(oracle.Redis88, filepath.Join(dir, strconv.Itoa(i)), redisClusterArgs...)
		if err != nil {
			return nil, errors.Join(err, c.stop())
		}
		c = append(c, redisNode{server, redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: harness.Patience})})
		pids = append(pids, server.Pid)
	}
	if err := c.form(context.Background()); err != nil {
		return nil, errors.Join(fmt.Errorf("forming Redis Cluster: %w", err), c.stop())
	}
	masters, err := load.Discover(c[0].Addr)
	if err != nil {
		return nil, errors.Join(err, c.stop())
	}
	return &target{masters: masters, pids: pids, caughtUp: c.awaitCaughtUp, stop: c.stop, move: c.move}, nil
}

func (c redisCluster) stop() (err error) {
	for _, n := range c {
		err = errors.Join(err, n.client.Close())
		n.Stop()
	}
	return err
}

func (c redisCluster) form(ctx context.Context) error {
	for i, span := range slots.Split(redisMasters) {
		if err := c[i].client.ClusterAddSlotsRange(ctx, int(span[0]), int(span[1])).Err(); err != nil {
			return err
		}
	}
	for i, n := range c {
		for _, earlier := range c[:i] {
			host, port, _ := net.SplitHostPort(earlier.Addr)
			if err := n.client.ClusterMeet(ctx, host, port).Err(); err != nil {
				return err
			}
		}
	}
	for i := redisMasters; i < len(c); i++ {
		master, err := c[i%redisMasters].client.ClusterMyID(ctx).Result()
		if err != nil {
			return err
		}
		// It is refused until the two have met.
		if err := harness.Await(func() error { return c[i].client.ClusterReplicate(ctx, master).Err() }); err != nil {
			return err
		}
	}
	return c.awaitCaughtUp()
}

// awaitCaughtUp waits until the cluster is whole, each replica is at its master's offset, and
// no node is rewriting its AOF.
func (c redisCluster) awaitCaughtUp() error {
	return harness.Await(func() error {
		var offsets [redisMasters]string
		for i, n := range c {
			info, err := n.info(context.Background())
			if err != nil {
				return err
			}
			want := map[string]string{"cluster_state": "ok", "aof_rewrite_in_progress": "0", "aof_rewrite_scheduled": "0"}
			if i < redisMasters {
				offsets[i], want["role"] = info["master_repl_offset"], "master"
			} else {
				want["master_link_status"], want["master_repl_offset"] = "up", offsets[i%redisMasters]
			}
			for field, value := range want {
				if info[field] != value {
					return fmt.Errorf("the Redis at %s has %s:%s rather than %s", n.Addr, field, info[field], value)
				}
			}
		}
		return nil
	})
}

func (n redisNode) info(ctx context.Context) (map[string]string, error) {
	server, cluster := n.client.Info(ctx, "persistence", "replication"), n.client.ClusterInfo(ctx)
	return fieldsOf(server.Val() + cluster.Val()), errors.Join(server.Err(), cluster.Err())
}

// fieldsOf reads lines of the form "name:value".
func fieldsOf(text string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	return fields
}
