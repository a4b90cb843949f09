package clients

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/cache/v9"
	"github.com/go-redis/redis_rate/v10"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/test/harness"
)

var (
	rounds    = flag.Int("rounds", 15, "how often BenchmarkPatterns times each side")
	roundTime = flag.Duration("round", 200*time.Millisecond, "how long one of those timings takes")
)

const (
	mostCallers = 48
	benchKeys   = 1000
	drainedJobs = 500
	benchValue  = "a value of the size that a small row or a job's arguments might have, in a cache or a queue"
)

// A timing gives the operations a second that so many callers reach.
type timing func(callers int) (float64, error)

// A contest sets up a pattern and its usual library, with names of their own.
type contest func(ctx context.Context, rdb redis.UniversalClient, name string) (ours, theirs timing)

// BenchmarkPatterns times the client's patterns and their usual libraries in turns, on one cluster
// and one go-redis client. It reports the medians. Run it with `make bench-patterns`.
func BenchmarkPatterns(b *testing.B) {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: harness.Start(b, harness.Config{}).Addrs(), PoolSize: 2 * mostCallers})
	defer rdb.Close()
	for _, c := range []struct {
		name  string
		setUp contest
	}{
		{"lock", locks}, {"smooth", limiters(client.NewSmoothLimiter)}, {"window", limiters(client.NewWindowLimiter)},
		{"hit", caches(true)}, {"miss", caches(false)}, {"enqueue", producers}, {"work", workers},
	} {
		for _, callers := range []int{1, 8, mostCallers} {
			b.Run(fmt.Sprintf("%s/%d", c.name, callers), func(b *testing.B) {
				ours, theirs := c.setUp(b.Context(), rdb, rand.Text()[:6])
				for b.Loop() {
					compare(b, callers, [2]timing{ours, theirs})
				}
			})
		}
	}
}

func compare(b *testing.B, callers int, sides [2]timing) {
	var rates [2][]float64
	var ratios []float64
	for round := range *rounds {
		for turn := range sides {
			side := (round + turn) % 2
			rate, err := sides[side](callers)
			require.NoError(b, err)
			rates[side] = append(rates[side], rate)
		}
		ratios = append(ratios, rates[0][round]/rates[1][round])
	}
	for unit, values := range map[string][]float64{"ours/s": rates[0], "theirs/s": rates[1], "ratio": ratios} {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
	b.ReportMetric(0, "ns/op")
}

// repeat has callers make calls, each with a new number, for as long as more says.
func repeat(callers int, numbers *atomic.Int64, more func() bool, call func(n int64) error) error {
	var all errgroup.Group
	for range callers {
		all.Go(func() (err error) {
			for err == nil && more() {
				err = call(numbers.Add(1))
			}
			return err
		})
	}
	return all.Wait()
}

func times(count int64, call func(n int64) error) error {
	var begun, numbers atomic.Int64
	return repeat(mostCallers, &numbers, func() bool { return begun.Add(1) <= count }, call)
}

func timed(call func(n int64) error) timing {
	var numbers atomic.Int64
	return func(callers int) (float64, error) {
		started, first := time.Now(), numbers.Load()
		err := repeat(callers, &numbers, func() bool { return time.Since(started) < *roundTime }, call)
		return float64(numbers.Load()-first) / time.Since(started).Seconds(), err
	}
}

func someKey(n int64) string { return strconv.FormatInt(n%benchKeys, 10) }

// locks takes and releases a lock that is free.
func locks(ctx context.Context, rdb redis.UniversalClient, name string) (ours, theirs timing) {
	c, mutexes := client.New(rdb), redsync.New(goredis.NewPool(rdb))
	ours = timed(func(n int64) error {
		lock, err := c.Lock(ctx, name+someKey(n), client.LockOptions{})
		if err != nil {
			return err
		}
		return lock.Unlock(ctx)
	})
	return ours, timed(func(n int64) error {
		mutex := mutexes.NewMutex(name + someKey(n))
		if err := mutex.LockContext(ctx); err != nil {
			return err
		}
		_, err := mutex.UnlockContext(ctx)
		return err
	})
}

// limiters makes calls that are allowed.
func limiters(create func(*client.Client, string, client.Limit) (*client.Limiter, error)) contest {
	return func(ctx context.Context, rdb redis.UniversalClient, name string) (ours, theirs timing) {
		const perHour = 10_000
		limiter, invalid := create(client.New(rdb), name, client.Limit{Count: perHour, Period: time.Hour})
		rival := redis_rate.NewLimiter(rdb)
		ours = timed(func(n int64) error {
			if invalid != nil {
				return invalid
			}
			_, err := limiter.Allow(ctx, someKey(n))
			return err
		})
		return ours, timed(func(n int64) error {
			_, err := rival.Allow(ctx, name+someKey(n), redis_rate.PerHour(perHour))
			return err
		})
	}
}

// caches gets keys that are all there, or all new. Loading takes no time.
func caches(hits bool) contest {
	return func(ctx context.Context, rdb redis.UniversalClient, name string) (ours, theirs timing) {
		type row struct {
			ID, Text string
		}
		rows := client.NewCache(client.New(rdb), name, client.CacheOptions{}, func(_ context.Context, key string) (row, error) {
			return row{key, benchValue}, nil
		})
		rival := cache.New(&cache.Options{Redis: rdb})
		timeGets := func(get func(key string) error) timing {
			if !hits {
				return timed(func(n int64) error { return get(strconv.FormatInt(n, 10)) })
			}
			hit := func(n int64) error { return get(someKey(n)) }
			if err := times(benchKeys, hit); err != nil {
				return func(int) (float64, error) { return 0, err }
			}
			return timed(hit)
		}
		ours = timeGets(func(key string) error {
			_, err := rows.Get(ctx, key)
			return err
		})
		return ours, timeGets(func(key string) error {
			return rival.Once(&cache.Item{Ctx: ctx, Key: name + key, Value: new(row), Do: func(*cache.Item) (any, error) {
				return row{key, benchValue}, nil
			}})
		})
	}
}

// enqueuers returns calls that add a job. The two queues have the same hash tag, and so the same leader.
func enqueuers(ctx context.Context, rdb redis.UniversalClient, name string) (queue *client.Queue[string], ours, theirs func(int64) error) {
	queue, rival := client.NewQueue[string](client.New(rdb), name, client.QueueOptions{}), asynq.NewClientFromRedisClient(rdb)
	ours = func(int64) error {
		_, err := queue.Enqueue(ctx, benchValue)
		return err
	}
	return queue, ours, func(int64) error {
		_, err := rival.EnqueueContext(ctx, asynq.NewTask("job", []byte(benchValue)), asynq.Queue("queue:"+name))
		return err
	}
}

func producers(ctx context.Context, rdb redis.UniversalClient, name string) (ours, theirs timing) {
	_, enqueue, enqueueTask := enqueuers(ctx, rdb, name)
	return timed(enqueue), timed(enqueueTask)
}

// workers empties a queue, with handlers that take no time.
func workers(ctx context.Context, rdb redis.UniversalClient, name string) (ours, theirs timing) {
	queue, enqueue, enqueueTask := enqueuers(ctx, rdb, name)
	ours = drained(ctx, enqueue, func(ctx context.Context, callers int, handle func()) error {
		queue.Work(ctx, callers, func(context.Context, client.Job[string]) error { handle(); return nil })
		return nil
	})
	return ours, drained(ctx, enqueueTask, func(ctx context.Context, callers int, handle func()) error {
		server := asynq.NewServerFromRedisClient(rdb, asynq.Config{
			Concurrency: callers, Queues: map[string]int{"queue:" + name: 1}, LogLevel: asynq.ErrorLevel, TaskCheckInterval: 10 * time.Millisecond,
		})
		if err := server.Start(asynq.HandlerFunc(func(context.Context, *asynq.Task) error { handle(); return nil })); err != nil {
			return err
		}
		<-ctx.Done()
		server.Shutdown()
		return nil
	})
}

// drained fills a queue, and times work until the last job has been handled.
func drained(ctx context.Context, enqueue func(int64) error, work func(ctx context.Context, callers int, handle func()) error) timing {
	return func(callers int) (rate float64, err error) {
		if err := times(drainedJobs, enqueue); err != nil {
			return 0, err
		}
		ctx, stop := context.WithTimeout(ctx, harness.Patience)
		defer stop()
		var handled atomic.Int64
		started := time.Now()
		err = work(ctx, callers, func() {
			if handled.Add(1) == drainedJobs {
				rate = drainedJobs / time.Since(started).Seconds()
				stop()
			}
		})
		return rate, errors.Join(err, unless(rate > 0, "only %d jobs were handled", handled.Load()))
	}
}
