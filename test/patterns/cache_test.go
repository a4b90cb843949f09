package patterns

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/test/child"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// With these in its environment, the test's program is one process of a stampede.
const stampedeAddr, stampedeName = "FLOTILLA_TEST_STAMPEDE_ADDR", "FLOTILLA_TEST_STAMPEDE_NAME"

const stampedeProcesses, stampedeMisses = 3, 334

// A waiter for a patient cache's loader is served in time only if it is woken.
var patient = client.CacheOptions{Lease: never}

// stampede gets one key many times at once. The loader ends only when all processes have begun to.
func stampede(addr, name string) error {
	ctx, rdb := context.Background(), redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}})
	cache := client.NewCache(client.New(rdb), name, patient, func(ctx context.Context, _ string) (string, error) {
		return "loaded", errors.Join(rdb.Incr(ctx, name+":loads").Err(), harness.Await(func() error {
			if begun, _ := rdb.Get(ctx, name+":begun").Int(); begun < stampedeProcesses*stampedeMisses {
				return fmt.Errorf("only %d calls have begun", begun)
			}
			return nil
		}))
	})
	var calls errgroup.Group
	var begun atomic.Int64
	for range stampedeMisses {
		calls.Go(func() error {
			if begun.Add(1) == stampedeMisses {
				calls.Go(func() error { return rdb.IncrBy(ctx, name+":begun", stampedeMisses).Err() })
			}
			if value, err := cache.Get(ctx, "k"); value != "loaded" {
				return fmt.Errorf("got %q: %w", value, err)
			}
			return nil
		})
	}
	return calls.Wait()
}

func TestThousandMissesInThreeProcessesCallTheLoaderOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, shared, false)
	together(stampedeProcesses, func(i int) {
		cmd := exec.Command(os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), stampedeAddr+"="+shared.Nodes[i].Addr, stampedeName+"="+s.name), os.Stderr
		if process, err := child.Start(cmd); assert.NoError(t, err) {
			assert.NoError(t, process.Wait(2*harness.Patience))
		}
	})
	assert.Equal(t, "1", s.rdb.Get(s.ctx, s.name+":loads").Val())
}

// A source hands each load to the test.
type source chan chan<- string

func (src source) load(ctx context.Context, _ string) (string, error) {
	value := make(chan string, 1)
	src <- value
	select {
	case v := <-value:
		return v, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func constant(value string) func(context.Context, string) (string, error) {
	return func(context.Context, string) (string, error) { return value, nil }
}

func (s *site) get(cache *client.Cache[string]) func() (string, error) {
	return later(func() (string, error) { return cache.Get(s.ctx, "k") })
}

func TestSlowLoaderCannotOverwriteAnInvalidation(t *testing.T) {
	onBothPorts(t, func(s *site) {
		src := make(source)
		slow, other := client.NewCache(s.client, s.name, patient, src.load), client.NewCache(s.another(), s.name, patient, src.load)
		for _, invalidator := range []*client.Cache[string]{slow, other} {
			early := s.get(slow)
			oldLoad := receive(s, src)
			require.NoError(s, invalidator.Invalidate(s.ctx, "k"))
			late := s.get(slow)
			oldLoad <- "old"
			assert.Equal(s, "old", must(early())(s))
			receive(s, src) <- "new"
			assert.Equal(s, "new", must(late())(s))
			assert.Equal(s, "new", must(other.Get(s.ctx, "k"))(s))
			require.NoError(s, other.Invalidate(s.ctx, "k"))
		}
	})
}

func TestWaiterLoadsWhenTheLoaderIsInvalidatedOrDead(t *testing.T) {
	onBothPorts(t, func(s *site) {
		src, waiter := make(source), client.NewCache(s.another(), s.name, patient, constant("the waiter's"))
		s.get(client.NewCache(s.client, s.name, patient, src.load))
		defer close(receive(s, src))
		waiting := s.get(waiter)
		s.awaitListener(s.key("cache", "k"))
		require.NoError(s, waiter.Invalidate(s.ctx, "k"))
		assert.Equal(s, "the waiter's", must(waiting())(s))

		require.NoError(s, waiter.Invalidate(s.ctx, "k"))
		c, proxy := s.proxied()
		s.get(client.NewCache(c, s.name, client.CacheOptions{Lease: 200 * time.Millisecond}, src.load))
		defer close(receive(s, src))
		proxy.then(swallow)
		assert.Equal(s, "the waiter's", must(waiter.Get(s.ctx, "k"))(s))
	})
}

func TestLoadOutlastsItsCallerAndRenewsItsLease(t *testing.T) {
	t.Parallel()
	s, src := newSite(t, shared, false), make(source)
	cache := client.NewCache(s.client, s.name, client.CacheOptions{Lease: 4 * time.Second}, src.load)
	ctx, cancel := context.WithCancel(s.ctx)
	first := later(func() (string, error) { return cache.Get(ctx, "k") })
	load := receive(s, src)
	cancel()
	_, err := first()
	assert.ErrorIs(t, err, context.Canceled)

	deadline := func() time.Duration { return s.rdb.PExpireTime(s.ctx, s.key("cache", "k")).Val() }
	granted := deadline()
	s.await("the lease is renewed", func() bool { return deadline() > granted })
	load <- "value"
	assert.Equal(t, "value", must(cache.Get(s.ctx, "k"))(s))
}

func TestCacheKeepsValuesAndMissesButNoErrors(t *testing.T) {
	onBothPorts(t, func(s *site) {
		type product struct{ Name string }
		var loads atomic.Int64
		errDown := errors.New("the database is down")
		c, proxy := s.proxied()
		proxy.dropEveryOther()
		cache := client.NewCache(c, s.name, client.CacheOptions{Lease: never, TTL: 100 * never, MissTTL: never}, func(_ context.Context, key string) (product, error) {
			switch loads.Add(1); key {
			case "missing":
				return product{}, fmt.Errorf("no row: %w", client.ErrNotFound)
			case "failing":
				return product{}, errDown
			case "panicking":
				panic("a bug")
			}
			return product{key}, nil
		})
		errorOf := func(key string) error {
			_, err := cache.Get(s.ctx, key)
			return err
		}
		for range 2 {
			assert.Equal(s, product{"tea"}, must(cache.Get(s.ctx, "tea"))(s))
			assert.ErrorIs(s, errorOf("missing"), client.ErrNotFound)
			assert.ErrorIs(s, errorOf("failing"), errDown)
			assert.ErrorContains(s, errorOf("panicking"), "panic: a bug")
		}
		assert.EqualValues(s, 1+1+2+2, loads.Load())
		assert.InEpsilon(s, never, s.rdb.PTTL(s.ctx, s.key("cache", "missing")).Val(), 0.15)

		minutes := map[time.Duration]bool{}
		for _, key := range "abcdefgh" {
			must(cache.Get(s.ctx, string(key)))(s)
			ttl := s.rdb.PTTL(s.ctx, s.key("cache", string(key))).Val()
			assert.True(s, 89*never < ttl && ttl <= 100*never, ttl)
			minutes[ttl.Round(time.Minute)] = true
		}
		assert.Greater(s, len(minutes), 2, "the TTLs have no jitter")
	})
}

func TestFilterSparesTheLoaderUnknownKeysAndHidesNoKnownOne(t *testing.T) {
	onBothPorts(t, func(s *site) {
		const known, probes = 2500, 200
		cache := client.NewCache(s.client, s.name, client.CacheOptions{FilterCapacity: 2 * known}, constant("value"))
		loaded := func(prefix string) int64 {
			var count atomic.Int64
			together(probes, func(i int) {
				if _, err := cache.Get(s.ctx, prefix+strconv.Itoa(i*known/probes)); !errors.Is(err, client.ErrNotFound) && assert.NoError(s, err) {
					count.Add(1)
				}
			})
			return count.Load()
		}
		require.NoError(s, cache.Invalidate(s.ctx, "first"))
		assert.EqualValues(s, probes, loaded("before it is full"))

		require.NoError(s, cache.FillFilter(s.ctx, func(yield func(string, error) bool) {
			for i := range known {
				if !yield("known"+strconv.Itoa(i), nil) {
					return
				}
			}
		}))
		assert.EqualValues(s, probes, loaded("known"))
		assert.Less(s, loaded("unknown"), int64(probes/10))
		require.NoError(s, cache.Invalidate(s.ctx, "created"))
		must(cache.Get(s.ctx, "created"))(s)

		require.NoError(s, s.rdb.Del(s.ctx, s.key("filter")).Err())
		require.NoError(s, cache.Invalidate(s.ctx, "created"))
		assert.EqualValues(s, probes, loaded("after it was evicted"))
	})
}

func TestValueIsStoredWhenGetReturns(t *testing.T) {
	onBothPorts(t, func(s *site) {
		rdb := s.dial(nil)
		must(client.NewCache(client.New(rdb), s.name, patient, constant("first")).Get(s.ctx, "k"))(s)
		require.NoError(s, rdb.Close())
		assert.Equal(s, `v"first"`, s.rdb.Get(s.ctx, s.key("cache", "k")).Val())
	})
}

func TestFillDoesNotVouchForAFilterThatAnotherHasBegun(t *testing.T) {
	t.Parallel()
	s := newSite(t, shared, false)
	cache := client.NewCache(s.client, s.name, client.CacheOptions{FilterCapacity: 100}, constant("value"))
	assert.Error(t, cache.FillFilter(s.ctx, func(func(string, error) bool) {
		require.NoError(t, s.rdb.Del(s.ctx, s.key("filter")).Err())
		assert.Error(t, cache.FillFilter(s.ctx, func(yield func(string, error) bool) { yield("", errors.New("the database is down")) }))
	}))
	assert.Equal(t, "value", must(cache.Get(s.ctx, "k"))(s))
}
