// Command soak runs a cluster of three nodes under a light load from thousands of connections
// that come and go, and fails if a node's memory, goroutines, open files or disk use grow.
// It needs Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-kv/flotilla/test/harness"
)

var (
	duration    = flag.Duration("duration", 20*time.Minute, "how long to run; at least a minute")
	connections = flag.Int("connections", 5000, "connections open at a time")
	seed        = flag.Uint64("seed", 1, "the seed of the load")
)

const sampleInterval = time.Second

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run() error {
	if *duration < time.Minute {
		return errors.New("the duration must be at least a minute")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "flotilla-soak-")
	if err != nil {
		return err
	}
	// Small snapshots have the log compacted many times in a run.
	cluster, err := harness.Launch(dir, harness.Config{Args: []string{"--snapshot-bytes", "1048576"}})
	if err == nil {
		err = errors.Join(soak(ctx, cluster), cluster.Close())
	}
	if err != nil {
		return fmt.Errorf("%w\nthe nodes' logs and folders are in %s", err, dir)
	}
	return os.RemoveAll(dir)
}

func soak(ctx context.Context, cluster *harness.Cluster) error {
	idle, err := measure(cluster.Nodes)
	if err != nil {
		return err
	}
	var l load
	if err := l.locate(cluster); err != nil {
		return err
	}
	fmt.Printf("%d connections for %v, seed %d\n", *connections, *duration, *seed)
	timed, cancel := context.WithTimeout(ctx, *duration)
	defer cancel()
	tasks, running := errgroup.WithContext(timed)
	for i := range *connections {
		tasks.Go(func() error { return l.visitAgainAndAgain(running, cluster.Nodes[i%len(cluster.Nodes)].Addr, i) })
	}
	var history []sample
	tasks.Go(func() error {
		for pause(running, sampleInterval) {
			s, err := measure(cluster.Nodes)
			if err = errors.Join(err, l.locate(cluster)); err != nil {
				return err
			}
			if running.Err() == nil { // Otherwise the clients were leaving.
				history = append(history, s)
			}
		}
		return nil
	})
	if err := errors.Join(tasks.Wait(), ctx.Err()); err != nil {
		return err
	}
	fmt.Printf("%d connections made, %d of them cut off; %d commands answered, %d refused or uncertain\n\n",
		l.visits.Load(), l.cuts.Load(), l.answered.Load(), l.refused.Load())
	if l.refused.Load() > l.answered.Load()/100 {
		err = errors.New("more than one command in a hundred was not served")
	}
	return errors.Join(err, compare(os.Stdout, cluster.Addrs(), history), awaitRelease(cluster, idle))
}

// pause waits, and reports whether the run goes on.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
