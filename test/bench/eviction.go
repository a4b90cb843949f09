package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const evictionNote = `A cache under a Zipf load: GET, and SET after a miss, over keys whose values add up to five times maxmemory.
Every key is written once first. "peak" is the most resident memory of any node (VmHWM), over the limit.
Redis 8.8 is standalone, and has the limit at which it holds as many keys. Hit rates are in percent.`

const (
	cacheValueBytes = 200
	cachePipeline   = 1000
)

// A cacheRun is one side's run of the eviction suite.
type cacheRun struct {
	policy   string
	universe int // The number of different keys.
	client   redis.UniversalClient

	hitPercent, keys float64
}

func evictionSuite(o options) error {
	limit := o.scaled(100 << 20)
	t := newTable(evictionNote, fmt.Sprintf("Eviction at %d MiB", limit>>20), "peak", "Flotilla keys", "Redis keys", "Flotilla hits", "Redis hits")
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu"} {
		if !o.wants(policy) {
			continue
		}
		ours := cacheRun{policy: policy, universe: 5 * limit / cacheValueBytes}
		theirs := ours
		var memory footprint
		if err := flotillaWith(usualShards).with(o, func(t *target) error {
			ours.client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{t.masters[0].Addr}, ReadTimeout: harness.Patience})
			return errors.Join(ours.run(func() (int, error) { return limit, nil }), memory.raise(t.pids))
		}); err != nil {
			return fmt.Errorf("%s: Flotilla: %w", policy, err)
		}
		if o.only != "flotilla" {
			if err := starter(startStandaloneRedis).with(o, func(t *target) error {
				theirs.client = redis.NewClient(&redis.Options{Addr: t.masters[0].Addr, ReadTimeout: harness.Patience})
				return theirs.run(func() (int, error) { return theirs.bytesFor(int(ours.keys)) })
			}); err != nil {
				return fmt.Errorf("%s: Redis: %w", policy, err)
			}
		}
		t.print(policy, fraction(memory.peak/float64(limit>>20)), whole(ours.keys), whole(theirs.keys), fraction(ours.hitPercent), fraction(theirs.hitPercent))
	}
	return nil
}

func cacheKey(n int) string { return fmt.Sprintf("key:%09d", n) }

// fill writes the keys below count, the most popular last.
func (r *cacheRun) fill(count int) error {
	pipe, ctx, content := r.client.Pipeline(), context.Background(), value(cacheValueBytes)
	for n := count - 1; n >= 0; n-- {
		if pipe.Set(ctx, cacheKey(n), content, 0); n%cachePipeline == 0 {
			if _, err := pipe.Exec(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// bytesFor returns the memory that Redis uses for some keys, which it leaves there.
func (r *cacheRun) bytesFor(keys int) (int, error) {
	if err := r.fill(keys); err != nil {
		return 0, err
	}
	return strconv.Atoi(fieldsOf(r.client.Info(context.Background(), "memory").Val())["used_memory"])
}

// run sets a limit, fills the cache, warms it up, and measures it.
func (r *cacheRun) run(limit func() (int, error)) error {
	defer r.client.Close()
	ctx := context.Background()
	bytes, err := limit()
	if err == nil {
		err = r.client.Do(ctx, "CONFIG", "SET", "maxmemory", bytes, "maxmemory-policy", r.policy).Err()
	}
	if err == nil {
		err = r.fill(r.universe)
	}
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.001, 1, uint64(r.universe-1))
	for pass := 0; pass < 2 && err == nil; pass++ {
		rounds := r.universe/2/cachePipeline + 1
		var hits int
		hits, err = r.serve(zipf, rounds)
		r.hitPercent = 100 * float64(hits) / float64(rounds*cachePipeline)
	}
	if err != nil {
		return err
	}
	keys, err := r.client.DBSize(ctx).Result()
	r.keys = float64(keys)
	return err
}

func (r *cacheRun) serve(zipf *rand.Zipf, rounds int) (hits int, err error) {
	pipe, ctx, content := r.client.Pipeline(), context.Background(), value(cacheValueBytes)
	for range rounds {
		for range cachePipeline {
			pipe.Get(ctx, cacheKey(int(zipf.Uint64())))
		}
		gets, _ := pipe.Exec(ctx) // Each has its own error.
		for _, get := range gets {
			switch err := get.Err(); {
			case err == nil:
				hits++
			case errors.Is(err, redis.Nil):
				pipe.Do(ctx, "SET", get.Args()[1], content)
			default:
				return 0, err
			}
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return 0, err
		}
	}
	return hits, nil
}
