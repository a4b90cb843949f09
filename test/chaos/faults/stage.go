// Package faults does harm to a cluster, within the model under which Flotilla keeps its promises:
// any number of nodes may stop or be cut off, but one at a time loses its data or has a wrong clock.
package faults

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/test/chaos/network"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// A Stage is a cluster whose network, disks and clocks can be made to fail. It is for one
// goroutine, except for Members.
type Stage struct {
	*harness.Cluster
	// Net names each node by its client address.
	Net *network.Network

	members atomic.Pointer[[]*harness.Node]
	diary   io.Writer
	started time.Time
	status  api.Status // The latest that was seen.

	episode
}

// An episode is some faults that overlap, and what it takes to end them.
type episode struct {
	random     *rand.Rand
	cast       []*harness.Node // The nodes that there were when it began.
	doomed     []*harness.Node // They may exit, as their syncs fail.
	leaving    *harness.Node   // It is being removed, and may exit.
	wrongClock *harness.Node
	crashes    error // Of nodes that had exited by themselves when they were to be killed.
}

// NewStage starts a cluster in dir, and will write what it does to diary. The caller must close it.
func NewStage(dir string, cfg harness.Config, diary io.Writer) (*Stage, error) {
	cfg.Failpoints, cfg.Standalone = true, true
	c, err := harness.New(dir, cfg)
	if err != nil {
		return nil, err
	}
	s := &Stage{Cluster: c, Net: network.New(), diary: diary}
	s.Net.IP = net.ParseIP(cfg.LAN.OwnIP())
	for _, n := range c.Nodes {
		err = errors.Join(err, s.plugIn(n))
	}
	if err == nil {
		err = c.StartAll()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.started = time.Now()
	return s, nil
}

// Close kills the nodes. It reports those that had exited by themselves, or ever panicked.
func (s *Stage) Close() error {
	defer s.Net.Close()
	err := s.Cluster.Close()
	for _, n := range s.Nodes {
		err = errors.Join(err, n.Panicked())
	}
	return err
}

// Members returns the nodes to any goroutine, which may read only their addresses.
func (s *Stage) Members() []*harness.Node { return *s.members.Load() }

func (s *Stage) publishMembers() { s.members.Store(new(slices.Clone(s.Nodes))) }

func (s *Stage) plugIn(n *harness.Node) error {
	addr, err := peer.Addr(n.Addr)
	if err == nil {
		n.Relay, err = s.Net.Relay(n.Addr, addr)
	}
	s.publishMembers()
	return err
}

func (s *Stage) note(format string, args ...any) {
	fmt.Fprintf(s.diary, "%s %7.3fs  %s\n", time.Now().Format("15:04:05.000"), time.Since(s.started).Seconds(), fmt.Sprintf(format, args...))
}

func pick[T any](s *Stage, from ...T) T { return from[s.random.IntN(len(from))] }

func (s *Stage) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.random.Int64N(int64(most-least)))
}

// victim returns a node. Two times in three, it is one that led a shard when last seen.
func (s *Stage) victim() *harness.Node {
	anyone, leader := pick(s, s.cast...), pick(s, s.status.Shards...).Leader
	i := slices.IndexFunc(s.cast, func(n *harness.Node) bool { return n.Addr == leader })
	if s.random.IntN(3) > 0 && i >= 0 {
		return s.cast[i]
	}
	return anyone
}

// shuffled returns all the nodes, with a victim first.
func (s *Stage) shuffled() []*harness.Node {
	first := s.victim()
	rest := s.Others(first)
	s.random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	return append([]*harness.Node{first}, rest...)
}

func addrs(nodes []*harness.Node) (all []string) {
	for _, n := range nodes {
		all = append(all, n.Addr)
	}
	return all
}

// kill does not let a kill hide that a node had crashed.
func (s *Stage) kill(nodes ...*harness.Node) {
	for _, n := range nodes {
		if n != s.leaving {
			s.crashes = errors.Join(s.crashes, n.Crashed())
		}
		n.Kill()
	}
}

// heal ends the episode's faults. It waits only to finish a removal, or to try a wrong clock.
func (s *Stage) heal() error {
	s.note("heal")
	s.Net.Heal()
	s.kill(s.doomed...)
	err := s.crashes
	for _, n := range s.Nodes {
		err = errors.Join(err, n.SetDisk(harness.DiskHealthy))
		if n.Paused() {
			err = errors.Join(err, n.Resume())
		} else if !n.Up() && n != s.leaving {
			err = errors.Join(err, n.Start())
		}
	}
	if err == nil && s.leaving != nil {
		err = s.finishRemoval()
	}
	if err == nil && s.wrongClock != nil {
		err = s.setClockRight()
	}
	return err
}

// Recover waits until the cluster is healthy.
func (s *Stage) Recover() error {
	err := s.WaitHealthy()
	if err == nil {
		err = s.Await(func() (err error) {
			status, err := s.Status()
			if err == nil {
				s.status = status
			}
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("the cluster has not recovered: %w", err)
	}
	s.note("healthy")
	return nil
}
