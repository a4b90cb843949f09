package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
)

const restartNote = `Seconds from starting one node with strings of 64 bytes until it answers DBSIZE with all of them, and
the same for Redis 8.8: from an RDB file after a clean stop, and from its AOF after kill -9. Both are
filled with SETs. "flotilla backup" stands beside Redis's SAVE, and the peak is its own resident memory.`

// restartPatience bounds one start, or one save.
const restartPatience = 10 * time.Minute

// restartTimes are in seconds.
type restartTimes struct{ killed, stopped, saved, backup, backupMiB float64 }

func restartSuite(o options) (err error) {
	keys := o.scaled(5_000_000)
	var ours, theirs restartTimes
	if o.only != "redis" {
		if err := ours.measureFlotilla(filepath.Join(o.dir, "restart"), keys); err != nil {
			return fmt.Errorf("on Flotilla: %w", err)
		}
	}
	if o.only != "flotilla" {
		if err := theirs.measureRedis(filepath.Join(o.dir, "restart-redis"), keys); err != nil {
			return fmt.Errorf("on Redis: %w", err)
		}
	}
	t := newTable(restartNote, fmt.Sprintf("Restart with %d keys", keys), "Flotilla", "  Redis", "ratio", "peak, MiB")
	row := func(name string, ours, theirs, peak float64) {
		t.print(name, fraction(ours), fraction(theirs), fraction(ratio(ours, theirs)), whole(peak))
		err = errors.Join(err, o.record(once(fmt.Sprintf("%s, %s keys", name, figure(float64(keys))), ours, theirs)))
	}
	row("restart after kill -9", ours.killed, theirs.killed, 0)
	row("restart after SIGTERM", ours.stopped, theirs.saved, 0)
	row("restart after SHUTDOWN SAVE", ours.saved, theirs.saved, 0)
	row("backup", ours.backup, theirs.backup, ours.backupMiB)
	return err
}

func fillForRestart(addr string, keys int) error {
	return load.Spread(alone(addr), "key:", keys).Fill(load.Fill{Once: load.Parse("SET <key> " + strings.Repeat("v", 64))}, 0)
}

func patientClient(addr string) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: restartPatience, MaxRetries: -1, DialerRetries: 1})
}

// timeUntil returns how long it takes from calling start until done has no error.
func timeUntil(start, done func() error) (seconds float64, err error) {
	started := time.Now()
	if err := start(); err != nil {
		return 0, err
	}
	for err = done(); err != nil; err = done() {
		if time.Since(started) > restartPatience {
			return 0, fmt.Errorf("after %v: %w", restartPatience, err)
		}
		time.Sleep(tick)
	}
	return time.Since(started).Seconds(), nil
}

// timeStart returns how long it takes from calling start until the server has all its keys.
func timeStart(keys int, start func() (addr string, err error)) (seconds float64, err error) {
	var addr string
	return timeUntil(func() (err error) {
		addr, err = start()
		return err
	}, func() error { return expectCount(addr, keys, "DBSIZE") })
}

func (r *restartTimes) measureFlotilla(dir string, keys int) (err error) {
	program, err := harness.Binary()
	if err != nil {
		return err
	}
	cluster, err := harness.Launch(dir, harness.Config{Nodes: 1, Shards: 1})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	n := cluster.Nodes[0]
	if err := fillForRestart(n.Addr, keys); err != nil {
		return err
	}
	for _, step := range []struct {
		seconds *float64
		stop    func() error
	}{
		{&r.killed, func() error { n.Kill(); return nil }},
		{&r.stopped, n.Stop},
		{&r.saved, func() error {
			client := patientClient(n.Addr)
			return errors.Join(client.ShutdownSave(context.Background()).Err(), client.Close(), n.WaitExit())
		}},
	} {
		if err := step.stop(); err != nil {
			return err
		}
		if *step.seconds, err = timeStart(keys, func() (string, error) { return n.Addr, n.Start() }); err != nil {
			return err
		}
	}
	r.backup, r.backupMiB, err = timeProgram(exec.Command(program, "backup", filepath.Join(dir, "backup.rdb"), "--addr", n.Addr))
	return err
}

func (r *restartTimes) measureRedis(dir string, keys int) error {
	defer os.RemoveAll(dir)
	aof := []string{"--appendonly", "yes", "--appendfsync", "always"}
	server, err := oracle.Launch(oracle.Redis88, dir, aof...)
	if err != nil {
		return err
	}
	defer func() { server.Stop() }()
	restart := func(args ...string) (float64, error) {
		server.Stop()
		return timeStart(keys, func() (string, error) {
			next, err := oracle.Launch(oracle.Redis88, dir, args...)
			if err == nil {
				server = next
			}
			return server.Addr, err
		})
	}
	if err := fillForRestart(server.Addr, keys); err != nil {
		return err
	}
	if r.killed, err = restart(aof...); err != nil {
		return err
	}
	client, started := patientClient(server.Addr), time.Now()
	if err := errors.Join(client.Save(context.Background()).Err(), client.Close()); err != nil {
		return err
	}
	r.backup = time.Since(started).Seconds()
	r.saved, err = restart()
	return err
}
