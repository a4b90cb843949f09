package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/flotilla-kv/flotilla/failpoint"
	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// A client tries for as long as the test waits for a node. It never resends after UNCERTAIN.
const (
	retryPause = 20 * time.Millisecond
	retries    = int(harness.Patience / retryPause)
)

func retryingClients(c *harness.Cluster) map[string]redis.UniversalClient {
	clients := map[string]redis.UniversalClient{"cluster": redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: c.Addrs(), MaxRedirects: retries, MinRetryBackoff: retryPause, MaxRetryBackoff: retryPause, ReadTimeout: harness.Patience,
		DialerRetries: retries, DialerRetryTimeout: retryPause, // The other retries do not cover a refused dial.
	})}
	for _, n := range c.Nodes {
		clients["standalone "+n.Addr] = redis.NewClient(&redis.Options{
			Addr: n.StandaloneAddr, MaxRetries: retries, MinRetryBackoff: retryPause, MaxRetryBackoff: retryPause, ReadTimeout: harness.Patience,
			DialerRetries: retries, DialerRetryTimeout: retryPause,
		})
	}
	return clients
}

// transact sends a transaction again if its connection broke, or its node was starting. go-redis
// does that for all other commands, but not for a transaction that it has written.
func transact(ctx context.Context, client redis.UniversalClient, key string) (err error) {
	for range retries {
		_, err = client.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, key).Err() })
		if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) && !redis.IsLoadingError(err) {
			break
		}
		time.Sleep(retryPause)
	}
	return err
}

// count raises a counter from n to n+4 in four ways, and fails if one is lost or applied twice.
func count(ctx context.Context, client redis.UniversalClient, key string, n int64) error {
	plain, scripted := client.Incr(ctx, key), client.Eval(ctx, "return redis.call('incr', KEYS[1])", []string{key})
	_, pipeErr := client.Pipelined(ctx, func(p redis.Pipeliner) error {
		return errors.Join(p.Incr(ctx, key).Err(), p.Get(ctx, key).Err())
	})
	txErr := transact(ctx, client, key)
	read := client.Get(ctx, key)
	if errors.Join(plain.Err(), scripted.Err(), pipeErr, txErr) != nil || read.Val() != strconv.FormatInt(n+4, 10) {
		return errors.Join(fmt.Errorf("from %d: %v; %v; %v", n, plain, scripted, read), pipeErr, txErr)
	}
	return nil
}

func TestRollingRestartFailsNoCommand(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Standalone: true})
	status, err := c.Status()
	require.NoError(t, err)
	load, failed := errgroup.WithContext(t.Context())
	var stop atomic.Bool
	var rounds []*atomic.Int64
	for name, client := range retryingClients(c) {
		defer client.Close()
		for _, shard := range status.Shards {
			key, done := harness.TagIn(shard)+name, &atomic.Int64{}
			rounds = append(rounds, done)
			load.Go(func() error {
				for ; !stop.Load(); done.Add(1) {
					if err := count(t.Context(), client, key, 4*done.Load()); err != nil {
						return fmt.Errorf("%s: %w", key, err)
					}
				}
				return nil
			})
		}
	}
	defer func() {
		stop.Store(true)
		assert.NoError(t, load.Wait())
	}()
	awaitLoad := func() {
		for _, done := range rounds {
			before := done.Load()
			require.NoError(t, c.Await(func() error { return harness.Unless(done.Load() > before || failed.Err() != nil, "a client is stuck") }))
		}
	}
	for _, n := range c.Nodes {
		awaitLoad()
		require.NoError(t, n.Stop())
		require.NoError(t, n.Start())
		require.NoError(t, c.WaitHealthy())
	}
	awaitLoad()
}

func TestNodeOfAnotherEntryVersionIsRefused(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Failpoints: true})
	later := []string{failpoint.EntryVersionVariable + "=" + strconv.Itoa(fsm.EntryVersion+1)}
	awaitRefusal := func(n *harness.Node, theirs, ours int) {
		t.Helper()
		require.NoError(t, c.Await(func() error {
			_, reason, _ := strings.Cut(n.Log(), fmt.Sprintf("it runs an incompatible release: its versions are (entries %d,", theirs))
			return harness.Unless(strings.Contains(reason, fmt.Sprintf("this node's are (entries %d,", ours)), "%s has logged no refusal", n.Addr)
		}))
	}

	newcomer, err := c.PrepareNode()
	require.NoError(t, err)
	newcomer.Env = later
	require.NoError(t, newcomer.Start())
	awaitRefusal(c.Nodes[0], fsm.EntryVersion+1, fsm.EntryVersion)
	awaitRefusal(newcomer, fsm.EntryVersion, fsm.EntryVersion+1)
	c.Forget(newcomer)
	require.NoError(t, c.WaitHealthy(), "it must not have joined")

	member := c.Nodes[2]
	require.NoError(t, member.Stop())
	member.Env = later
	require.NoError(t, member.Start())
	awaitRefusal(member, fsm.EntryVersion, fsm.EntryVersion+1)
	client := harness.NewClient(c.Nodes[0].Addr)
	defer client.Close()
	_, err = client.Do("SET", "k", "written without it")
	require.NoError(t, err)
	status, err := c.Nodes[0].Status()
	require.NoError(t, err)
	assert.False(t, status.Healthy)
	assert.Contains(t, strings.Join(status.Problems, "\n"), member.Addr)

	require.NoError(t, member.Stop())
	member.Env = nil
	require.NoError(t, member.Start())
	require.NoError(t, c.WaitHealthy(), "going back to the old release must mend it")
}
