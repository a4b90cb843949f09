package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-kv/flotilla/cmd/flotilla/load"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const scriptsNote = `
An op is one EVALSHA. The lock is taken by one script and released by another; the limiter is a token bucket.
"of SET" is Flotilla's rate over its own for SET, with the same clients.
BullMQ is in jobs a second: %d jobs, added in bulks while one worker runs %d at a time. It sends no WAITAOF.`

const (
	scriptKeys  = 20_000
	bullJobs    = 5000
	bullRow     = "BullMQ, jobs/s"
	bullTimeout = 5 * time.Minute
)

const (
	lockScript = `return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) and 1 or 0`

	unlockScript = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`

	limiterScript = `
local rate, burst = tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local bucket = redis.call('HMGET', KEYS[1], 'tokens', 'at')
local tokens = math.min(burst, (tonumber(bucket[1]) or burst) + (now - (tonumber(bucket[2]) or now)) * rate)
local allowed = tokens >= 1 and 1 or 0
redis.call('HSET', KEYS[1], 'tokens', tokens - allowed, 'at', now)
redis.call('EXPIRE', KEYS[1], 600)
return allowed`
)

// A scriptCall is a script of one key, and its arguments with spaces between them.
type scriptCall struct{ source, args string }

func (s scriptCall) op(command, script string) load.Op {
	return append(load.Op{command, script}, load.Parse("1 <key> "+s.args)...)
}

// scriptRows returns a row of the calls for each crowd. Filling the keys loads the scripts.
func (o options) scriptRows(name string, crowds []crowd, calls ...scriptCall) dataset {
	d := dataset{keys: o.spread(name, scriptKeys)}
	var ops []load.Op
	for _, call := range calls {
		d.fill.Once = slices.Concat(d.fill.Once, call.op("EVAL", call.source), load.Op{";"})
		ops = append(ops, call.op("EVALSHA", redis.NewScript(call.source).Hash()))
	}
	for _, c := range crowds {
		d.rows = append(d.rows, row{name: fmt.Sprintf("%s script, %v", name, c), load: c.sending(ops...), writes: true})
	}
	return d
}

func scriptsSuite(o options) error {
	o.duration = cmp.Or(o.duration, time.Second)
	crowds := []crowd{{usualClients, 1}, {usualClients, 16}}
	datasets := o.wanted([]dataset{
		o.scriptRows("lock", crowds, scriptCall{lockScript, "<fresh> 30000"}, scriptCall{unlockScript, "<fresh>"}),
		o.scriptRows("limiter", crowds, scriptCall{limiterScript, "100 100"}),
	})
	if len(datasets) == 0 && !o.wants(bullRow) {
		return nil
	}
	note := fmt.Sprintf(speedNote+scriptsNote, o.rounds, o.duration, o.scaled(bullJobs), usualClients)
	t := newTable(note, "Scripts, ops/s", slices.Insert(slices.Clone(speedHeadings), ratioColumnsEnd, "of SET")...)
	report := func(name string, out outcome, setRate float64) {
		t.print(name, slices.Insert(out.cells(), ratioColumnsEnd, fraction(ratio(out[flotilla].Rate, setRate)))...)
	}

	if len(datasets) > 0 {
		sets := o.stringRows(scriptKeys, 64, crowds...)
		sets.rows = slices.DeleteFunc(sets.rows, func(r row) bool { return !r.writes })
		setRates := map[int]float64{} // By pipeline. The rows of SET come first.
		err := o.race(append([]dataset{sets}, datasets...), func(r row, out outcome) {
			setRates[r.load.Pipeline] = cmp.Or(setRates[r.load.Pipeline], out[flotilla].Rate)
			report(r.name, out, setRates[r.load.Pipeline])
		})
		if err != nil {
			return err
		}
	}
	if !o.wants(bullRow) {
		return nil
	}
	out, err := o.raceBullMQ()
	if err == nil {
		report(bullRow, out, 0)
	}
	return err
}

func (o options) raceBullMQ() (out outcome, err error) {
	err = o.withBoth(func(ours, theirs *target) error {
		targets := []*target{flotilla: ours, plainRedis: theirs}
		for range o.rounds {
			for i, t := range targets {
				result, err := o.runBullMQ(t)
				if err != nil {
					return err
				}
				out[i].add(result)
			}
		}
		return o.record(out.rates(bullRow, plainRedis))
	})
	return out, err
}

// runBullMQ returns only a rate. Node.js finds BullMQ through NODE_PATH, which `make bench` sets.
func (o options) runBullMQ(t *target) (result load.Result, err error) {
	if !t.present() {
		return result, nil
	}
	root, err := harness.ModuleRoot()
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), bullTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "node", filepath.Join(root, "test/clients/node/bullmq-rate.js"),
		t.masters[0].Addr, strconv.Itoa(o.scaled(bullJobs)), strconv.Itoa(usualClients))
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return result, fmt.Errorf("running BullMQ, which `make bench` installs: %w", err)
	}
	if result.Rate, err = strconv.ParseFloat(strings.TrimSpace(string(output)), 64); err != nil {
		return result, err
	}
	return result, t.settle()
}
