package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/flotilla-kv/flotilla/cluster/peer"
	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
	"github.com/flotilla-kv/flotilla/test/chaos/network"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const cloudNote = `The clusters of the goals, with a round trip of %v between nodes and %v more for each sync. Clients have no delay.
A relay in this process holds each side's replication for half of that, each way; an empty round trip through it took %v.
Every server runs under strace --seccomp-bpf, which stops it only at fsync and fdatasync, and delays their return;
one such call took %v, against %v without strace. The relay and strace share the cores with the servers.`

const cloudTitle = "Flotilla's speed over Redis's, with a round trip of 1 ms between nodes and syncs of 2 ms"

const (
	cloudRoundTrip = time.Millisecond
	cloudSync      = 2 * time.Millisecond
	cloudProbes    = 200
)

// slowDisk runs a program with slow syncs. With -D, the program keeps the process's id.
// strace stops a thread at every system call until it has made one that is traced. So two more are
// traced, which the threads of Go and of C make as they start. Refusing io_setup leaves Flotilla
// with fdatasync, as strace cannot delay what the kernel's own threads do.
var slowDisk = []string{
	"strace", "-D", "-f", "--seccomp-bpf", "-qq", "-o", os.DevNull, "-e", "trace=fsync,fdatasync,sigaltstack,set_robust_list,io_setup",
	"-e", fmt.Sprintf("inject=fsync,fdatasync:delay_exit=%d", cloudSync.Microseconds()), "-e", "inject=io_setup:error=ENOSYS",
}

var cloudPath = network.Rule{Delay: cloudRoundTrip / 2}

func cloudSuite(o options) error {
	o.duration = cmp.Or(o.duration, time.Second)
	d := o.stringRows(goalKeys, goalBytes, crowd{1, 1}, plain, piped, crowd{manyClients, 1})
	datasets := o.wanted([]dataset{d})
	if len(datasets) == 0 {
		return nil
	}
	roundTrip, err1 := probeRelay()
	slow, err2 := probeSync(o.dir, slowDisk)
	usual, err3 := probeSync(o.dir, nil)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	s := scoreboard{o, newGoalsTable(fmt.Sprintf(cloudNote, cloudRoundTrip, cloudSync, roundTrip, slow, usual))}
	s.ours, s.theirs = startDistantFlotilla, startDistantRedis
	return s.withSides(d, func(sides []side) error {
		for _, r := range datasets[0].rows {
			out, err := s.measure(r, sides)
			if err == nil && r.writes {
				err = checkDelays(out)
			}
			if err == nil {
				err = s.post(speedFindings(r, out, nil)...)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// checkDelays fails if a write was too quick to have met the delays that it must.
func checkDelays(out outcome) error {
	for contender, least := range map[int]time.Duration{plainRedis: cloudSync, waitingRedis: cloudSync + cloudRoundTrip, flotilla: cloudSync + cloudRoundTrip} {
		if s := out[contender]; s.rounds != nil && s.Percentile(50) < least {
			return fmt.Errorf("a write to %s takes %v, so it has escaped a delay", contenderNames[contender], s.Percentile(50))
		}
	}
	return nil
}

func startDistantFlotilla(dir string) (*target, error) {
	// Only the build with failpoints can use a relay. None of them is on the path of a command.
	cluster, err := harness.New(filepath.Join(dir, "flotilla"), harness.Config{Failpoints: true})
	if err != nil {
		return nil, err
	}
	relay := network.New()
	for _, n := range cluster.Nodes {
		addr, failure := peer.Addr(n.Addr)
		if n.Wrapper = slowDisk; failure == nil {
			n.Relay, failure = relay.Relay(n.Addr, addr)
		}
		err = errors.Join(err, failure)
		for _, other := range cluster.Others(n) {
			relay.Impair(network.Path{From: n.Addr, To: other.Addr}, cloudPath)
		}
	}
	if err == nil {
		err = cluster.StartAll()
	}
	if err != nil {
		defer relay.Close()
		return nil, errors.Join(err, cluster.Close())
	}
	t, err := flotillaTarget(cluster)
	return closingRelay(t, err, relay)
}

// startDistantRedis has each master announce a port of the relay, which its replicas then call.
// The load keeps the masters' own addresses.
func startDistantRedis(dir string) (*target, error) {
	relay := network.New()
	layout := redisLayout{masters: usualShards, wrapper: slowDisk}
	layout.announce = func(addr string) (int, error) { return distantFront(relay, addr) }
	t, err := layout.start(dir)
	return closingRelay(t, err, relay)
}

func closingRelay(t *target, err error, relay *network.Network) (*target, error) {
	if err != nil {
		relay.Close()
		return nil, err
	}
	stop := t.stop
	t.stop = func() error {
		defer relay.Close()
		return stop()
	}
	return t, nil
}

// distantFront returns a port that leads to addr, with the delay.
func distantFront(relay *network.Network, addr string) (int, error) {
	relay.Impair(network.Path{From: relay.IP.String(), To: addr}, cloudPath)
	relay.Impair(network.Path{From: addr, To: relay.IP.String()}, cloudPath)
	return relay.Front(addr, addr)
}

// probeRelay returns the median round trip to an echo behind a relay.
func probeRelay() (time.Duration, error) {
	relay := network.New()
	defer relay.Close()
	echo, err := net.ListenTCP("tcp", &net.TCPAddr{IP: relay.IP})
	if err != nil {
		return 0, err
	}
	defer echo.Close()
	go func() {
		if conn, err := echo.Accept(); err == nil {
			_, _ = io.Copy(conn, conn) // It ends with the relay.
			_ = conn.Close()
		}
	}()
	port, err := distantFront(relay, echo.Addr().String())
	if err != nil {
		return 0, err
	}
	// The echo of a request is as good as a reply.
	keys := load.Spread(alone(net.JoinHostPort(relay.IP.String(), strconv.Itoa(port))), "", 1)
	result, err := crowd{1, 1}.sending(load.Parse("PING")).Run(keys, cloudProbes*cloudRoundTrip)
	if err != nil {
		return 0, err
	}
	return result.Percentile(50), nil
}

// probeSync returns the mean time of the fsyncs that sync(1) makes of a file with nothing to write.
func probeSync(dir string, wrapper []string) (time.Duration, error) {
	path := filepath.Join(dir, "synced")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return 0, err
	}
	words := slices.Concat(wrapper, []string{"sync"}, slices.Repeat([]string{path}, cloudProbes))
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	start := time.Now()
	if output, err := exec.CommandContext(ctx, words[0], words[1:]...).CombinedOutput(); err != nil {
		return 0, fmt.Errorf("running %s: %w %s", words[0], err, output)
	}
	return (time.Since(start) / cloudProbes).Round(10 * time.Microsecond), nil
}
