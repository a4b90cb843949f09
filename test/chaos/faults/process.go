package faults

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	process = "process"

	// failpointWait is how long a node is given to reach a failpoint before the fault is skipped.
	failpointWait = 4 * time.Second
	// A burst is more log than a leader keeps for a follower, and is cut short after burstTime.
	burstWrites = 64
	burstBytes  = 32 << 10
	burstTime   = 3 * time.Second
)

// moveSteps are the failpoints of a slot move.
var moveSteps = []string{"export", "stage", "load", "copy", "replay", "freeze", "frozen", "release", "accept", "accepted"}

var processFaults = []Fault{
	{Family: process, Name: "kill", inject: killing(func(int) int { return 1 })},
	{Family: process, Name: "kill-majority", inject: killing(func(nodes int) int { return nodes/2 + 1 })},
	{Family: process, Name: "kill-all", inject: killing(func(nodes int) int { return nodes })},
	{Family: process, Name: "pause", inject: (*Stage).pause},
	{Family: process, Name: "wipe", inject: (*Stage).wipe, Lasting: true},
	{Family: process, Name: "crash-in-snapshot", inject: (*Stage).crashInSnapshot},
	{Family: process, Name: "crash-in-install", inject: (*Stage).crashInInstall},
	{Family: process, Name: "crash-in-recovery", inject: (*Stage).crashInRecovery},
	{Family: process, Name: "crash-in-move", inject: (*Stage).crashInMove},
}

func killing(howMany func(nodes int) int) func(*Stage) (string, error) {
	return func(s *Stage) (string, error) {
		victims := s.shuffled()[:howMany(len(s.Nodes))]
		s.kill(victims...)
		return fmt.Sprint(addrs(victims)), nil
	}
}

func (s *Stage) pause() (string, error) {
	victims := s.shuffled()[:pick(s, 1, 1, 1, 2, len(s.Nodes))]
	victims = slices.DeleteFunc(victims, func(n *harness.Node) bool { return !n.Up() || n == s.leaving || slices.Contains(s.doomed, n) })
	if len(victims) == 0 {
		return "", errSkipped
	}
	var err error
	for _, n := range victims {
		err = errors.Join(err, n.Pause())
	}
	return fmt.Sprint(addrs(victims)), err
}

func (s *Stage) wipe() (string, error) {
	n := s.victim()
	s.kill(n)
	n.Join = addrs(s.Others(n)) // Those that it first joined may all have gone.
	return n.Addr, n.Wipe()
}

// crashAt arms a failpoint, calls provoke, and kills or cuts the power of a node that gets there.
func (s *Stage) crashAt(point string, provoke func() error) (whom string, err error) {
	failpoint, err := s.Arm(point)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, failpoint.Disarm()) }()
	if err := provoke(); err != nil {
		return "", err
	}
	for deadline := time.Now().Add(failpointWait); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		n := failpoint.Holds()
		if n == nil {
			continue
		}
		if s.kill(n); s.random.IntN(2) == 0 {
			return n.Addr + " at " + point + ", by a power cut", n.CutPower(s.random)
		}
		return n.Addr + " at " + point, nil
	}
	return "", fmt.Errorf("%w, as no node reached %s", errSkipped, point)
}

func (s *Stage) crashInSnapshot() (string, error) {
	return s.crashAt("snapshot", func() error { s.burst(burstWrites / 4); return nil })
}

func (s *Stage) crashInInstall() (string, error) {
	n := s.victim()
	s.kill(n)
	s.burst(burstWrites)
	return s.crashAt("install", n.Start)
}

func (s *Stage) crashInRecovery() (string, error) {
	n := s.victim()
	s.kill(n)
	return s.crashAt("recovery", n.Start)
}

func (s *Stage) crashInMove() (string, error) {
	return s.crashAt(pick(s, moveSteps...), func() error {
		_, err := s.reshard()
		return err
	})
}

// burst makes the logs grow, as far as the cluster takes writes.
func (s *Stage) burst(writes int) {
	client, value := s.Client(), strings.Repeat(".", burstBytes)
	defer client.Close()
	client.Timeout = time.Second
	keys := s.keyInEachShard("burst")
	for deadline := time.Now().Add(burstTime); writes > 0 && time.Now().Before(deadline); {
		key := keys[writes%len(keys)]
		if client.Try(key, []string{"SET", key, value}, []string{"DEL", key})[0].Fate == harness.Answered {
			writes--
		}
	}
}

func (s *Stage) keyInEachShard(name string) (keys []string) {
	for _, shard := range s.status.Shards {
		if len(shard.Slots) > 0 {
			keys = append(keys, harness.TagIn(shard)+name)
		}
	}
	return keys
}
