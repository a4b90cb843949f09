package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/chaos/network"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
)

const (
	masters       = 3
	copies        = 3
	busPortOffset = 10000
)

// A cut-off master takes writes until the node timeout. The default of 15 s would lose more.
var redisArgs = []string{
	"--cluster-enabled", "yes", "--cluster-node-timeout", "2000", "--cluster-announce-ip", "127.0.0.1",
	"--appendonly", "yes", "--appendfsync", "always", "--repl-diskless-sync-delay", "0",
}

// A redisNode calls its peers from an address of its own, and announces the ports of the
// network's fronts. So the network carries both the cluster bus and replication.
type redisNode struct {
	*redis.Client
	server        *oracle.Server
	port, busPort int
}

func redisWith(args ...string) func(dir string) (*system, error) {
	return func(dir string) (*system, error) {
		var nodes []*redisNode
		s := &system{net: network.New()}
		s.stop = func() (err error) {
			for _, n := range nodes {
				err = errors.Join(err, n.Close())
				n.server.Stop()
			}
			s.net.Close()
			return err
		}
		for i := range masters * copies {
			name := "127.0.0." + strconv.Itoa(10+i)
			server, err := oracle.Launch(oracle.Redis74, filepath.Join(dir, name), slices.Concat(redisArgs, args, []string{"--bind-source-addr", name})...)
			if err == nil {
				nodes = append(nodes, &redisNode{Client: redis.NewClient(&redis.Options{Addr: server.Addr}), server: server})
				err = nodes[i].hideBehind(s.net, name)
			}
			if err != nil {
				return nil, errors.Join(err, s.stop())
			}
			s.addrs, s.names = append(s.addrs, server.Addr), append(s.names, name)
		}
		if err := form(context.Background(), nodes); err != nil {
			return nil, errors.Join(err, s.stop())
		}
		return s, nil
	}
}

func (n *redisNode) hideBehind(net *network.Network, name string) (err error) {
	addr := netip.MustParseAddrPort(n.server.Addr)
	if n.port, err = net.Front(name, addr.String()); err != nil {
		return err
	}
	if n.busPort, err = net.Front(name, netip.AddrPortFrom(addr.Addr(), addr.Port()+busPortOffset).String()); err != nil {
		return err
	}
	return n.Do(context.Background(), "CONFIG", "SET", "cluster-announce-port", n.port, "cluster-announce-bus-port", n.busPort).Err()
}

// form makes the first nodes masters and the rest their replicas, and waits until all know that.
func form(ctx context.Context, nodes []*redisNode) (err error) {
	for i, span := range slots.Split(masters) {
		err = errors.Join(err, nodes[i].ClusterAddSlotsRange(ctx, int(span[0]), int(span[1])).Err())
	}
	for i, n := range nodes {
		for _, earlier := range nodes[:i] {
			err = errors.Join(err, n.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", earlier.port, earlier.busPort).Err())
		}
	}
	for i := masters; i < len(nodes) && err == nil; i++ {
		err = harness.Await(func() error { // It is refused until the two have met.
			return nodes[i].ClusterReplicate(ctx, nodes[i%masters].ClusterMyID(ctx).Val()).Err()
		})
	}
	if err != nil {
		return err
	}
	return harness.Await(func() error {
		for i, n := range nodes {
			state := n.ClusterInfo(ctx).Val() + n.Info(ctx, "replication").Val()
			synced := i >= masters || strings.Count(state, "state=online") == copies-1
			known := strings.Count(n.ClusterNodes(ctx).Val(), "slave") == len(nodes)-masters
			if !synced || !known || !strings.Contains(state, "cluster_state:ok") {
				return fmt.Errorf("the Redis at %s is not ready: %s", n.server.Addr, state)
			}
		}
		return nil
	})
}
