package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/wire"
)

// A redisLayout describes a Redis Cluster in which each master has two replicas.
type redisLayout struct {
	masters int
	// tls is for clients, which show a certificate, and between the nodes.
	tls bool
	// wrapper is a command that runs each server.
	wrapper []string
	// announce, unless it is nil, returns the port through which its replicas call a master.
	announce func(addr string) (int, error)
}

const redisCopies = 3

var usualRedis = redisLayout{masters: usualShards}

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
	return &target{masters: alone(server.Addr), pids: []int{server.Pid}, caughtUp: nothing, stop: stop}, nil
}

type redisNode struct {
	*oracle.Server
	client    *redis.Client
	public    string // Where the load and the other nodes call it.
	announced string // The port for its replicas, if that is another.
}

type redisCluster struct {
	redisLayout
	dir string
	// nodes lists the masters first. Node i holds the slots of master i%masters.
	nodes     []redisNode
	authority *harness.Authority
	releases  []func()
}

func (l redisLayout) start(dir string) (*target, error) {
	c, err := l.launch(dir)
	if err != nil {
		return nil, err
	}
	return c.target(), nil
}

// launch returns a cluster that is whole.
func (l redisLayout) launch(dir string) (c *redisCluster, err error) {
	c = &redisCluster{redisLayout: l, dir: dir}
	if l.tls {
		if c.authority, err = harness.NewAuthority(filepath.Join(dir, "certificates")); err != nil {
			return nil, err
		}
	}
	for i := range redisCopies * l.masters {
		n, err := c.launchNode(i)
		if err != nil {
			return nil, errors.Join(err, c.stop())
		}
		c.nodes = append(c.nodes, n)
	}
	if err := c.form(context.Background()); err != nil {
		return nil, errors.Join(fmt.Errorf("forming Redis Cluster: %w", err), c.stop())
	}
	return c, nil
}

func (c *redisCluster) launchNode(i int) (n redisNode, err error) {
	args := redisClusterArgs
	if c.tls {
		ports, err := harness.ReservePorts(1)
		if err != nil {
			return n, err
		}
		n.public = ports.Addr(0)
		c.releases = append(c.releases, ports.Release, wire.Guard(client.Endpoint{Addr: n.public, TLS: c.authority.ClientConfig()}))
		certificate, err := c.authority.Issue(strconv.Itoa(i), "127.0.0.1")
		if err != nil {
			return n, err
		}
		args = slices.Concat(args, []string{
			"--tls-port", strconv.Itoa(ports.First), "--tls-cluster", "yes", "--tls-replication", "yes",
			"--tls-cert-file", certificate.CertFile, "--tls-key-file", certificate.KeyFile, "--tls-ca-cert-file", c.authority.CertFile,
		})
	}
	if n.Server, err = oracle.LaunchUnder(c.wrapper, oracle.Redis88, filepath.Join(c.dir, strconv.Itoa(i)), args...); err != nil {
		return n, err
	}
	n.client, n.public = redis.NewClient(&redis.Options{Addr: n.Addr, ReadTimeout: harness.Patience}), cmp.Or(n.public, n.Addr)
	return n, nil
}

func (c *redisCluster) target() *target {
	t := &target{caughtUp: c.awaitCaughtUp, stop: c.stop, move: c.move}
	for _, n := range c.nodes {
		t.addrs, t.pids = append(t.addrs, n.public), append(t.pids, n.Pid)
	}
	for i, span := range slots.Split(c.masters) {
		t.masters = append(t.masters, load.Master{Endpoint: wire.EndpointAt(t.addrs[i]), Slots: *slots.Ranges{span}.Set()})
	}
	return t
}

func (c *redisCluster) stop() (err error) {
	for _, n := range c.nodes {
		err = errors.Join(err, n.client.Close())
		n.Stop()
	}
	for _, release := range c.releases {
		release()
	}
	return err
}

func (c *redisCluster) form(ctx context.Context) error {
	for i, span := range slots.Split(c.masters) {
		if err := c.announceMaster(ctx, &c.nodes[i]); err != nil {
			return err
		}
		if err := c.nodes[i].client.ClusterAddSlotsRange(ctx, int(span[0]), int(span[1])).Err(); err != nil {
			return err
		}
	}
	for i, n := range c.nodes {
		for _, earlier := range c.nodes[:i] {
			host, port, _ := net.SplitHostPort(earlier.public)
			if err := n.client.ClusterMeet(ctx, host, port).Err(); err != nil {
				return err
			}
		}
	}
	for i := c.masters; i < len(c.nodes); i++ {
		master, err := c.nodes[i%c.masters].client.ClusterMyID(ctx).Result()
		if err != nil {
			return err
		}
		// It is refused until the two have met.
		if err := harness.Await(func() error { return c.nodes[i].client.ClusterReplicate(ctx, master).Err() }); err != nil {
			return err
		}
	}
	return c.awaitCaughtUp()
}

// announceMaster leaves the cluster's bus, which no command waits for, as it is.
func (c *redisCluster) announceMaster(ctx context.Context, n *redisNode) error {
	if c.announce == nil {
		return nil
	}
	port, err := c.announce(n.Addr)
	if err != nil {
		return err
	}
	n.announced = strconv.Itoa(port)
	return n.client.ConfigSet(ctx, "cluster-announce-port", n.announced).Err()
}

func (c *redisCluster) awaitCaughtUp() error { return harness.Await(c.caughtUp) }

// caughtUp fails unless the cluster is whole, each replica is at its master's offset, and
// no node is rewriting its AOF.
func (c *redisCluster) caughtUp() error {
	offsets := make([]string, c.masters)
	for i, n := range c.nodes {
		info, err := n.info(context.Background())
		if err != nil {
			return err
		}
		want := map[string]string{"cluster_state": "ok", "aof_rewrite_in_progress": "0", "aof_rewrite_scheduled": "0"}
		if i < c.masters {
			offsets[i], want["role"] = info["master_repl_offset"], "master"
		} else {
			want["master_link_status"], want["master_repl_offset"] = "up", offsets[i%c.masters]
			want["master_port"] = cmp.Or(c.nodes[i%c.masters].announced, info["master_port"])
		}
		for field, value := range want {
			if info[field] != value {
				return fmt.Errorf("the Redis at %s has %s:%s rather than %s", n.Addr, field, info[field], value)
			}
		}
	}
	return nil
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
