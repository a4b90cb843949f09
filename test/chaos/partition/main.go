// Partition cuts the node that takes a key's writes off from its peers, but not from its clients,
// and counts the acknowledged writes that are lost. It does so to Flotilla and to Redis Cluster,
// and fails if Flotilla loses any. It needs Linux, where all of 127.0.0.0/8 is loopback.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-kv/flotilla/test/chaos/faults"
	"github.com/flotilla-kv/flotilla/test/chaos/network"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	key = "ledger"

	writers = 4
	pace    = 10 * time.Millisecond
	// A writer asks another node where the key is after this many writes, as clients refresh their maps.
	writesPerRefresh = 50

	calm = 2 * time.Second
	cut  = 10 * time.Second

	rowFormat = "%-44v %-13v %-8v %-8v %v\n"
)

// A system is a running cluster.
type system struct {
	net *network.Network
	// Each node has a client address, and a name in the network.
	addrs, names []string
	stop         func() error
}

func startFlotilla(dir string) (*system, error) {
	stage, err := faults.NewStage(dir, harness.Config{Nodes: 3, Shards: 3}, io.Discard)
	if err != nil {
		return nil, err
	}
	return &system{net: stage.Net, addrs: stage.Addrs(), names: stage.Addrs(), stop: stage.Close}, nil
}

func main() {
	fmt.Printf(rowFormat, "SYSTEM", "ACKNOWLEDGED", "LOST", "REFUSED", "UNKNOWN")
	lost, err := compare("Flotilla", startFlotilla)
	if err == nil && lost > 0 {
		err = errors.New("acknowledged writes were lost by Flotilla")
	}
	if err == nil {
		_, err = compare("Redis Cluster 7.4", redisWith())
	}
	if err == nil {
		_, err = compare("Redis Cluster 7.4, min-replicas-to-write 1", redisWith("--min-replicas-to-write", "1", "--min-replicas-max-lag", "1"))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "partition:", err)
		os.Exit(1)
	}
}

// compare prints a system's row.
func compare(name string, start func(dir string) (*system, error)) (lost int, err error) {
	dir, err := os.MkdirTemp("", "flotilla-partition-")
	if err != nil {
		return 0, err
	}
	s, err := start(dir)
	if err == nil {
		var sent map[harness.Fate][]string
		var kept map[string]bool
		if sent, kept, err = s.partition(); err == nil {
			acknowledged := len(sent[harness.Answered])
			lost = len(slices.DeleteFunc(sent[harness.Answered], func(value string) bool { return kept[value] }))
			fmt.Printf(rowFormat, name, acknowledged, lost, len(sent[harness.Refused]), len(sent[harness.Unknown]))
		}
		err = errors.Join(err, s.stop())
	}
	if err != nil {
		return 0, fmt.Errorf("%s, whose logs are in %s: %w", name, dir, err)
	}
	return lost, os.RemoveAll(dir)
}

// partition returns the values that were sent, by fate, and those that are there in the end.
func (s *system) partition() (sent map[harness.Fate][]string, kept map[string]bool, err error) {
	stop := s.write()
	time.Sleep(calm)
	owner, _, err := s.awaitOneOwner()
	if err == nil {
		s.net.Split(s.names[owner:owner+1], slices.Delete(slices.Clone(s.names), owner, owner+1))
		time.Sleep(cut)
		s.net.Heal()
		time.Sleep(calm)
	}
	if sent = stop(); err == nil {
		_, kept, err = s.awaitOneOwner()
	}
	return sent, kept, err
}

// write appends unique values to the key, trying each once, until stop is called.
func (s *system) write() (stop func() map[harness.Fate][]string) {
	var stopping atomic.Bool
	var running sync.WaitGroup
	var mu sync.Mutex
	sent := map[harness.Fate][]string{}
	for id := range writers {
		running.Go(func() {
			client := harness.NewClient(s.addrs...)
			defer client.Close()
			client.Timeout, client.AlsoRefused = time.Second, []string{"NOREPLICAS"}
			for n, ticks := 1, time.Tick(pace); !stopping.Load(); n++ {
				if <-ticks; n%writesPerRefresh == 0 {
					client.Reseed(s.addrs...)
				}
				value := strconv.Itoa(id) + "." + strconv.Itoa(n)
				r := client.Try(key, []string{"RPUSH", key, value})[0]
				if r.Fate == harness.Answered && r.Err != nil {
					r.Fate = harness.Unknown
				}
				mu.Lock()
				sent[r.Fate] = append(sent[r.Fate], value)
				mu.Unlock()
			}
		})
	}
	return func() map[harness.Fate][]string {
		stopping.Store(true)
		running.Wait()
		return sent
	}
}

// awaitOneOwner waits until one node serves the key and all others redirect, and reads the key.
func (s *system) awaitOneOwner() (owner int, values map[string]bool, err error) {
	err = harness.Await(func() error {
		owners := 0
		for i, addr := range s.addrs {
			client := harness.NewClient(addr)
			r := client.Try(key, []string{"LRANGE", key, "0", "-1"})[0]
			if client.Close(); r.Code() == "MOVED" {
				continue
			} else if r.Err != nil {
				return r.Err
			}
			owners, owner, values = owners+1, i, map[string]bool{}
			for _, item := range r.Reply.Items {
				values[string(item.Text)] = true
			}
		}
		if owners != 1 {
			return fmt.Errorf("%d nodes serve the key", owners)
		}
		return nil
	})
	return owner, values, err
}
