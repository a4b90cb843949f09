package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// MaxJobBytes bounds the JSON of a job.
const MaxJobBytes = 1 << 20

// ErrQueueFull is the error of adding a job to a queue that has MaxJobs.
var ErrQueueFull = notApplied(errors.New("the queue is full"))

// A queue is a stream of the jobs that are ready or running, a sorted set of those that are not yet
// due, a stream of dead ones, and a key that exists while a worker waits. A job's failures are
// counted in the job, and each further attempt is a new entry. So an entry is delivered once, and
// its id tells a worker's claim from any later one.
const luaQueue = `
local ready, delayed, dead, idle = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local function wake()
	if redis.call('DEL', idle) == 1 then redis.pcall('SPUBLISH', ready, '') end
end
local function add(id, failures, body, delay)
	if delay == '0' then
		redis.call('XADD', ready, '*', 'id', id, 'failures', failures, 'body', body)
	else` + luaNow + `
		redis.call('ZADD', delayed, now / 1000 + delay, cmsgpack.pack(id, failures, body))
	end
	wake()
end`

var (
	enqueueScript = onceScript(luaQueue + `
if redis.call('XLEN', ready) + redis.call('ZCARD', delayed) >= ARGV[4] + 0 then return 0 end
add(ARGV[1], '0', ARGV[2], ARGV[3])
return 1`)

	countJobsScript = readScript(`#!lua flags=no-writes
local running = redis.pcall('XPENDING', KEYS[1], 'workers')[1] or 0
return {redis.call('XLEN', KEYS[1]) - running, running, redis.call('ZCARD', KEYS[2]), redis.call('XLEN', KEYS[3])}`)
)

// QueueOptions are the settings of a Queue. Give all its processes the same.
type QueueOptions struct {
	// Lease is how long a job stays with a worker that has died. The default is 30 s, and the least
	// 100 ms. A worker that lives may take longer.
	Lease time.Duration
	// MaxAttempts is how often a job may fail, or lose its worker, before it is dead. The default is 10.
	MaxAttempts int
	// Backoff is the wait after a job's first failure, by default a second. It doubles each time, up
	// to MaxBackoff, by default an hour, and loses up to a quarter by chance.
	Backoff, MaxBackoff time.Duration
	// MaxJobs bounds the jobs that are ready, running or delayed. The default is a million.
	MaxJobs int
	// MaxDead bounds the dead jobs, of which the oldest are dropped. The default is 10,000.
	MaxDead int
	// OnError is told when a worker's call to the server fails. The default logs it with slog.
	OnError func(error)
}

// A Queue holds jobs of type T, as JSON. Each is run at least once, until it succeeds or is dead.
type Queue[T any] struct {
	client  *Client
	keys    []string
	options QueueOptions
}

// A Job is a value from a queue.
type Job[T any] struct {
	// ID is the same at every attempt, so a handler can use it to do its work once.
	ID    string
	Value T
	// Attempt counts from 1.
	Attempt int
}

// A DeadJob is one that has been given up.
type DeadJob struct {
	// Entry is its place in the stream of dead jobs.
	Entry    string
	ID       string
	Attempts int
	Body     json.RawMessage
	// Reason is the start of its last error.
	Reason string
}

// QueueCounts says how many jobs are in each state.
type QueueCounts struct{ Ready, Running, Delayed, Dead int }

// NewQueue returns the queue with the given name.
func NewQueue[T any](c *Client, name string, options QueueOptions) *Queue[T] {
	options.Lease, options.MaxAttempts = max(positiveOr(options.Lease, 30*time.Second), minLease), positiveOr(options.MaxAttempts, 10)
	options.Backoff, options.MaxBackoff = positiveOr(options.Backoff, time.Second), positiveOr(options.MaxBackoff, time.Hour)
	options.MaxJobs, options.MaxDead = positiveOr(options.MaxJobs, 1_000_000), positiveOr(options.MaxDead, 10_000)
	if options.OnError == nil {
		options.OnError = func(err error) { slog.Warn("a queue's worker could not reach it", "queue", name, "error", err) }
	}
	key := keyspace("{queue:").key(name)
	return &Queue[T]{client: c, keys: []string{key, key + ":delayed", key + ":dead", key + ":idle"}, options: options}
}

// Enqueue adds a job, and returns its id. It returns the id with ErrUnknown too.
func (q *Queue[T]) Enqueue(ctx context.Context, value T) (id string, err error) {
	return q.EnqueueAfter(ctx, 0, value)
}

// EnqueueAfter is Enqueue for a job that is not to run until the delay has passed.
func (q *Queue[T]) EnqueueAfter(ctx context.Context, delay time.Duration, value T) (id string, err error) {
	body, err := json.Marshal(value)
	if err != nil {
		return "", notApplied(err)
	} else if len(body) > MaxJobBytes {
		return "", notApplied(fmt.Errorf("the job has %d bytes, and the limit is %d", len(body), MaxJobBytes))
	}
	id = rand.Text()
	added, err := q.client.confirm(ctx, enqueueScript, q.keys, id, body, millis(max(delay, 0)), q.options.MaxJobs)
	if err == nil && !added {
		err = ErrQueueFull
	}
	if errors.Is(err, ErrNotApplied) {
		return "", err
	}
	return id, err
}

// Counts counts the jobs, atomically.
func (q *Queue[T]) Counts(ctx context.Context) (QueueCounts, error) {
	reply, err := q.client.run(ctx, countJobsScript, q.keys)
	if err != nil {
		return QueueCounts{}, err
	}
	n, err := reply.Int64Slice()
	if err != nil {
		return QueueCounts{}, err
	}
	return QueueCounts{Ready: int(n[0]), Running: int(n[1]), Delayed: int(n[2]), Dead: int(n[3])}, nil
}

// Dead returns up to count dead jobs, oldest first, from after the given Entry, or "" for the start.
func (q *Queue[T]) Dead(ctx context.Context, after string, count int) ([]DeadJob, error) {
	start := "-"
	if after != "" {
		start = "(" + after
	}
	reply, err := q.client.read(ctx, "xrange", q.keys[2], start, "+", "count", count)
	if err != nil {
		return nil, err
	}
	entries, err := parseEntries(reply.Val())
	jobs := make([]DeadJob, len(entries))
	for i, e := range entries {
		jobs[i] = DeadJob{Entry: e.entry, ID: e.id, Attempts: e.failures, Body: json.RawMessage(e.body), Reason: e.reason}
	}
	return jobs, err
}
