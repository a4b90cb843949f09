package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"
)

const (
	// maxFetch of the largest jobs fit the budget of a script, beside as many that it moves.
	maxFetch       = 32
	maxReasonBytes = 1024
	// stopGrace is how long a call may go on once its worker has been told to stop.
	stopGrace  = 2 * time.Second
	fetchPause = time.Second // After a fetch has failed.
)

var (
	// ErrNoRetry is what a handler wraps to have its job declared dead at once.
	ErrNoRetry = errors.New("the job is not to be tried again")
	// ErrJobLost is the cause of a handler's context when its job may go to another worker.
	ErrJobLost = errors.New("the job's lease was lost")
)

// luaFail ends an attempt, unless that has been done. It counts as some failures: 1, or 0.
const luaFail = luaQueue + `
local maxAttempts, maxDead = ARGV[1] + 0, ARGV[2]
local function fail(entry, failures, delay, reason)
	if redis.call('XACK', ready, 'workers', entry) == 0 then return end
	local found = redis.call('XRANGE', ready, entry, entry)[1]
	if not found then return end
	local job = found[2]
	redis.call('XDEL', ready, entry)
	failures = tostring(job[4] + failures)
	if failures + 0 < maxAttempts then return add(job[2], failures, job[6], delay) end
	redis.call('XADD', dead, 'MAXLEN', maxDead, '*', 'id', job[2], 'failures', failures, 'body', job[6], 'reason', reason)
end`

var (
	// It takes back the jobs of dead workers, readies those that are due, and answers with some
	// entries, or else with the milliseconds after which there may be some.
	fetchScript = onceScript(luaFail + `
local count, lease = ARGV[3], ARGV[4]
local stale = redis.pcall('XPENDING', ready, 'workers', 'IDLE', lease, '-', '+', '32')
if stale.err then redis.call('XGROUP', 'CREATE', ready, 'workers', '0', 'MKSTREAM') end
for _, pending in ipairs(stale) do fail(pending[1], 1, '0', 'its worker stopped answering') end` + luaNow + `
for _, job in ipairs(redis.call('ZRANGE', delayed, '-inf', now / 1000, 'BYSCORE', 'LIMIT', '0', '32')) do
	redis.call('ZREM', delayed, job)
	local id, failures, body = cmsgpack.unpack(job)
	add(id, failures, body, '0')
end
local read = redis.call('XREADGROUP', 'GROUP', 'workers', 'any', 'COUNT', count, 'STREAMS', ready, '>')
if read then return read[1][2] end
if #stale > 0 then return 1 end
redis.call('SET', idle, '')
local due = redis.call('ZRANGE', delayed, '0', '0', 'WITHSCORES')[2]
return math.ceil(math.min(lease / 4, due and due - now / 1000 or lease + 0))`)

	heartbeatScript = idempotentScript(`return #redis.call('XCLAIM', KEYS[1], 'workers', 'any', '0', ARGV[1], 'JUSTID')`)
	finishScript    = idempotentScript(`
if redis.call('XACK', KEYS[1], 'workers', ARGV[1]) == 0 then return 0 end
return redis.call('XDEL', KEYS[1], ARGV[1])`)
	failScript = idempotentScript(luaFail + `
fail(ARGV[3], ARGV[4], ARGV[5], ARGV[6])
return 1`)
)

// A Handler runs a job. An error or a panic has it tried again later. The context ends when the
// worker is told to stop, or with the cause ErrJobLost before another worker can get the job.
type Handler[T any] func(ctx context.Context, job Job[T]) error

// Work runs up to concurrency jobs at a time, through any outage, until ctx ends and their handlers
// have returned. A job whose handler fails after that goes back to the queue at no cost.
func (q *Queue[T]) Work(ctx context.Context, concurrency int, handle Handler[T]) {
	calls, endCalls := outlast(ctx)
	defer endCalls()
	var running sync.WaitGroup
	defer running.Wait()
	busy := make(chan struct{}, max(concurrency, 1))
	for ctx.Err() == nil {
		select {
		case busy <- struct{}{}:
			<-busy // Only this loop fills it, so there is room for one at least.
		case <-ctx.Done():
			return
		}
		var entries []jobEntry
		var sent time.Time
		err := q.client.bells.await(ctx, q.keys[0], func() (wait time.Duration, err error) {
			sent = time.Now()
			entries, wait, err = q.fetch(calls, min(cap(busy)-len(busy), maxFetch))
			return wait, err
		})
		if err != nil && ctx.Err() == nil {
			q.options.OnError(fmt.Errorf("fetching jobs: %w", err))
			sleep(ctx, fetchPause)
		}
		for _, e := range entries {
			busy <- struct{}{}
			running.Go(func() {
				defer func() { <-busy }()
				q.runJob(ctx, e, sent, handle)
			})
		}
	}
}

// outlast returns a context that goes on for stopGrace once ctx has ended.
func outlast(ctx context.Context) (context.Context, func()) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

// fetch returns some entries, or how long to wait for them.
func (q *Queue[T]) fetch(ctx context.Context, count int) ([]jobEntry, time.Duration, error) {
	reply, err := q.client.run(ctx, fetchScript, q.keys, q.options.MaxAttempts, q.options.MaxDead, count, millis(q.options.Lease))
	if err != nil {
		return nil, 0, err
	} else if wait, none := reply.Val().(int64); none {
		return nil, time.Duration(max(wait, 1)) * time.Millisecond, nil
	}
	entries, err := parseEntries(reply.Val())
	return entries, 0, err
}

// runJob makes an attempt at a job that was asked for at sent, and reports its end.
func (q *Queue[T]) runJob(ctx context.Context, e jobEntry, sent time.Time, handle Handler[T]) {
	// Heartbeats go on while a handler that was told to stop finishes its work.
	kept := keepLease(context.WithoutCancel(ctx), q.options.Lease, sent, ErrJobLost, func(ctx context.Context) (bool, error) {
		return q.client.confirm(ctx, heartbeatScript, q.keys[:1], e.entry)
	})
	jobCtx, cancel := context.WithCancel(kept)
	defer context.AfterFunc(ctx, cancel)()
	defer cancel()
	failure, started := errors.New("it was not started"), ctx.Err() == nil && kept.Err() == nil
	if started {
		failure = guard(func() error {
			job := Job[T]{ID: e.id, Attempt: e.failures + 1}
			if err := json.Unmarshal([]byte(e.body), &job.Value); err != nil {
				return err
			}
			return handle(jobCtx, job)
		})
	}
	kept.release()
	if err := q.report(ctx, e, failure, started && ctx.Err() == nil); err != nil {
		q.options.OnError(fmt.Errorf("ending job %s, which may run again: %w", e.id, err))
	}
}

// report tells the server how an attempt has ended.
func (q *Queue[T]) report(ctx context.Context, e jobEntry, failure error, counts bool) (err error) {
	ctx, cancel := outlast(ctx)
	defer cancel()
	if failure == nil {
		_, err = q.client.run(ctx, finishScript, q.keys[:1], e.entry)
		return err
	}
	maxAttempts, failures, delay, reason := q.options.MaxAttempts, 1, q.backoff(e.failures), failure.Error()
	if errors.Is(failure, ErrNoRetry) {
		maxAttempts = 0
	} else if !counts {
		failures, delay = 0, 0
	}
	_, err = q.client.run(ctx, failScript, q.keys,
		maxAttempts, q.options.MaxDead, e.entry, failures, millis(delay), reason[:min(len(reason), maxReasonBytes)])
	return err
}

// backoff returns the wait for a job that had failed so many times before.
func (q *Queue[T]) backoff(failures int) time.Duration {
	wait := q.options.MaxBackoff
	if q.options.Backoff <= wait>>failures {
		wait = q.options.Backoff << failures
	}
	return wait - rand.N(wait/4+1)
}

// A jobEntry is an entry of either of a queue's streams.
type jobEntry struct {
	entry, id, body, reason string
	failures                int
}

// parseEntries reads entries as XRANGE gives them.
func parseEntries(reply any) ([]jobEntry, error) {
	items, _ := reply.([]any)
	entries := make([]jobEntry, len(items))
	for i, item := range items {
		pair, _ := item.([]any)
		if len(pair) != 2 {
			return nil, fmt.Errorf("a queue's entry is %.100v", item)
		}
		fields, _ := pair[1].([]any)
		field := func(n int) (value string) {
			if 2*n+1 < len(fields) {
				value, _ = fields[2*n+1].(string)
			}
			return value
		}
		e := &entries[i]
		e.entry, _ = pair[0].(string)
		e.id, e.body, e.reason = field(0), field(2), field(3)
		e.failures, _ = strconv.Atoi(field(1)) // The scripts have written it.
	}
	return entries, nil
}
