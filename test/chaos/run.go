package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/chaos/check"
	"github.com/flotilla-kv/flotilla/test/chaos/faults"
	"github.com/flotilla-kv/flotilla/test/chaos/traffic"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/linear"
)

// A scenario is one run of one cluster.
type scenario struct {
	seed           uint64
	duration, pace time.Duration
	faults         string // For faults.Select.
	overlay        string // Changes the program, unless it is "".
	snapshotBytes  string
	verbose        bool
}

// cluster gives each eight seeds in a row every shape. Snapshots are small, so that they are taken
// and installed all the time, and moves are slow enough for faults to meet them.
func (sc scenario) cluster() harness.Config {
	return harness.Config{
		Nodes: 3 + 2*int((sc.seed+1+sc.seed/4)%2), Shards: 1 + int((sc.seed+1)%4), Overlay: sc.overlay,
		Args: []string{"--snapshot-bytes", cmp.Or(sc.snapshotBytes, "64KiB"), "--reshard-rate", "256KiB"},
	}
}

// An outcome is what a run did and found.
type outcome struct {
	scenario
	dir      string // Holds the logs and data folders, and is kept if there are failures.
	injected []string
	history  *check.History
	outage   time.Duration
	failures []error
}

func (o *outcome) fail(err error) bool {
	if err != nil {
		o.failures = append(o.failures, err)
	}
	return err != nil
}

// violation returns a failure that shows a promise to be broken, or nil.
func (o *outcome) violation() error {
	if i := slices.IndexFunc(o.failures, func(err error) bool { return errors.Is(err, check.ErrViolation) }); i >= 0 {
		return o.failures[i]
	}
	return nil
}

// run returns an error only if it could not try the scenario or save what it found.
func (sc scenario) run() (*outcome, error) {
	chosen, err := faults.Select(sc.faults)
	if err != nil {
		return nil, err
	}
	o := &outcome{scenario: sc, history: &check.History{}}
	if o.dir, err = os.MkdirTemp("", fmt.Sprintf("flotilla-chaos-%d-", sc.seed)); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(o.dir, "faults.log"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	diary := io.Writer(file)
	if sc.verbose {
		diary = io.MultiWriter(file, os.Stderr)
	}
	if stage, err := faults.NewStage(o.dir, sc.cluster(), diary); !o.fail(err) {
		o.perform(stage, faults.NewSchedule(chosen, sc.seed))
		o.fail(stage.Close())
		o.failures = append(o.failures, check.All(o.history)...)
	}
	if len(o.failures) == 0 {
		return o, os.RemoveAll(o.dir)
	}
	return o, o.save()
}

func (o *outcome) perform(stage *faults.Stage, schedule *faults.Schedule) {
	clients := traffic.Start(traffic.Config{Seed: o.seed, Pace: o.pace, Addrs: func() (addrs traffic.Addrs) {
		for _, n := range stage.Members() {
			addrs.Cluster, addrs.Standalone = append(addrs.Cluster, n.Addr), append(addrs.Standalone, n.StandaloneAddr)
		}
		return addrs
	}})
	failed := o.fail(o.harm(stage, schedule)) || o.fail(awaitJobs(stage))
	o.outage = clients.Stop()
	if !failed && !o.fail(clients.Audit()) {
		o.fail(awaitAgreement(stage))
	}
	if o.history = clients.History(); !failed && len(o.injected) == 0 {
		o.fail(errors.New("no fault took place"))
	} else if !failed {
		o.fail(check.Progress(o.history))
	}
}

// harm plays episodes until the time is up, and then lets the cluster recover.
func (o *outcome) harm(stage *faults.Stage, schedule *faults.Schedule) error {
	for first, end := true, time.Now().Add(o.duration); time.Now().Before(end); first = false {
		episode := schedule.Next()
		if first || episode.NeedsHealth {
			if err := stage.Recover(); err != nil {
				return err
			}
			// The next snapshot that is installed would cover up a copy that has gone astray.
			if result, err := compareCopies(stage, 2*time.Second); err == nil && o.fail(check.Digests(result)) {
				break
			}
		}
		injected, err := stage.Play(episode)
		if o.injected = append(o.injected, injected...); err != nil {
			return err
		}
	}
	return stage.Recover()
}

func compareCopies(stage *faults.Stage, timeout time.Duration) (api.Check, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	admin := harness.NewAdmin(stage.Nodes[0].Addr)
	defer admin.Close()
	return admin.Check(ctx)
}

func awaitJobs(stage *faults.Stage) error {
	return stage.Await(func() error {
		status, err := stage.Status()
		if i := slices.IndexFunc(status.Jobs, func(j api.Job) bool { return !j.State.Final() }); i >= 0 {
			return fmt.Errorf("a job has not ended: %+v", status.Jobs[i])
		}
		return err
	})
}

// awaitAgreement waits for a check that reaches every copy. Copies that differ fail it at once.
func awaitAgreement(stage *faults.Stage) error {
	var differ error
	err := stage.Await(func() error {
		result, err := compareCopies(stage, harness.Patience)
		if differ = check.Digests(result); err == nil && differ == nil && !result.OK {
			return fmt.Errorf("the cluster's own check fails: %q", result.Problems)
		}
		return err
	})
	return errors.Join(differ, err)
}

// save puts the failures, how to try again, and the pictures of bad histories beside the logs.
func (o *outcome) save() (err error) {
	text := fmt.Sprintf("go run ./test/chaos -seed %d -duration %v -faults %s -pace %v\nHistories count from %s.\n",
		o.seed, o.duration, o.faults, o.pace, o.history.Started.Format(time.RFC3339Nano))
	for i, failure := range o.failures {
		text += "\n" + failure.Error() + "\n"
		if bad, ok := errors.AsType[*linear.Failure](failure); ok {
			err = errors.Join(err, bad.Draw(filepath.Join(o.dir, "history-"+strconv.Itoa(i+1)+".html")))
		}
	}
	history, marshalErr := json.Marshal(o.history)
	return errors.Join(err, marshalErr,
		os.WriteFile(filepath.Join(o.dir, "failures.txt"), []byte(text), 0o600),
		os.WriteFile(filepath.Join(o.dir, "history.json"), history, 0o600))
}
