package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/flotilla-kv/flotilla/test/child"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	killRow   = "Write outage after kill -9 of a leader"
	freezeRow = "Write outage after SIGSTOP of a leader"
	// probeTimeout is how long a client waits for a node, which may be frozen, before it asks another.
	probeTimeout = 25 * time.Millisecond
)

// A fault takes a node out, and brings it back.
type fault struct {
	name          string
	goal          float64
	cause, repair func(*harness.Node) error
}

func (s scoreboard) outages() error {
	if s.only == "redis" || !s.wants(killRow) && !s.wants(freezeRow) {
		return nil
	}
	return flotillaWith(usualShards).with(s.options, func(t *target) error {
		for _, fault := range []fault{
			{killRow, 0.25, func(n *harness.Node) error { n.Kill(); return nil }, (*harness.Node).Start},
			{freezeRow, 0.7, (*harness.Node).Pause, (*harness.Node).Resume},
		} {
			if !s.wants(fault.name) {
				continue
			}
			f := finding{Name: fault.name, Unit: "s", Absolute: true, LessIsBetter: true, Goal: &fault.goal}
			for round := range s.rounds {
				outage, err := fault.outage(t.cluster, fmt.Sprint("bench:probe:", round))
				if err != nil {
					return fmt.Errorf("%s: %w", fault.name, err)
				}
				f.Figures = append(f.Figures, outage.Seconds())
			}
			if err := s.post(f); err != nil {
				return err
			}
		}
		return nil
	})
}

// outage returns the time from the fault of a key's leader until a write of the key is acknowledged.
func (f fault) outage(c *harness.Cluster, key string) (time.Duration, error) {
	leader, err := c.LeaderOf(key)
	if err != nil {
		return 0, err
	}
	client := c.Client()
	defer client.Close()
	client.Timeout = probeTimeout
	write := func() (err error) {
		for start := time.Now(); time.Since(start) < harness.Patience; {
			if err = client.Try(key, []string{"SET", key, "1"})[0].Err; err == nil {
				break
			}
		}
		return err
	}
	if err := write(); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := errors.Join(f.cause(leader), write()); err != nil {
		return 0, err
	}
	outage := time.Since(start)
	return outage, errors.Join(f.repair(leader), c.WaitSettled())
}

const calmNote = `Flotilla: 3 nodes, 3 shards, and no fault. The loads of the goals take turns for %v, beside %d busy processes,
one for each core. Elections are the terms that the shards and the control group went through.`

const calmSpell = 5 * time.Second

func calmSuite(o options) error {
	o.duration = cmp.Or(o.duration, 10*time.Minute)
	s := scoreboard{o, newGoalsTable(fmt.Sprintf(calmNote, o.duration, runtime.NumCPU()))}
	return flotillaWith(usualShards).with(o, func(t *target) error {
		d := o.goalRows()
		before, err := terms(t.cluster)
		if err := errors.Join(err, d.keys(t.masters).Fill(d.fill, 0)); err != nil {
			return err
		}
		failures, err := saturate(t, d, o.duration)
		if err := errors.Join(err, t.caughtUp()); err != nil {
			return err
		}
		after, err := terms(t.cluster)
		if err != nil {
			return err
		}
		count := func(name string, n int) finding {
			return finding{Name: name, Figures: []float64{float64(n)}, Absolute: true, LessIsBetter: true}
		}
		elections := count("Elections with every core saturated", after-before)
		elections.Unit, elections.Goal = "in "+figure(o.duration.Minutes())+" min", new(0.0)
		return s.post(elections, count("Loads that got an error meanwhile", failures))
	})
}

// saturate returns how many of its spells of load failed, as one does when a leader changes.
func saturate(t *target, d dataset, length time.Duration) (failures int, err error) {
	for range runtime.NumCPU() {
		burner, err := child.Start(exec.Command("sh", "-c", "while :; do :; done"))
		if err != nil {
			return 0, err
		}
		defer burner.Kill()
	}
	keys := d.keys(t.masters)
	for i, end := 0, time.Now().Add(length); time.Now().Before(end); i++ {
		if _, err := d.rows[i%len(d.rows)].load.Run(keys, min(calmSpell, time.Until(end))); err != nil {
			failures++
			fmt.Fprintln(os.Stderr, "bench:", err)
			if err := errors.Join(t.caughtUp(), t.discover()); err != nil {
				return failures, err
			}
			keys = d.keys(t.masters)
		}
	}
	return failures, nil
}

func terms(c *harness.Cluster) (int, error) {
	status, err := c.Status()
	sum := status.Control.Term
	for _, shard := range status.Shards {
		sum += shard.Term
	}
	return int(sum), err
}
