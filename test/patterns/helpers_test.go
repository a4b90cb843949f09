// Package patterns tests the Go client's patterns, and the recipes in the manual, on a cluster of
// real processes.
package patterns

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// never is a TTL or a delay that no test waits for.
const never = time.Hour

// shared is the cluster of all tests that harm no node.
var shared *harness.Cluster

func TestMain(m *testing.M) {
	logging.Disable()
	run := func() error { return withSharedCluster(m) }
	if addr := os.Getenv(stampedeAddr); addr != "" {
		run = func() error { return stampede(addr, os.Getenv(stampedeName)) }
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func withSharedCluster(m *testing.M) error {
	dir, err := os.MkdirTemp("", "flotilla-patterns-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if shared, err = harness.Launch(dir, harness.Config{Standalone: true}); err != nil {
		return err
	}
	m.Run()
	return shared.Close()
}

// A site is a test's view of a cluster, through one kind of port.
type site struct {
	*testing.T
	cluster    *harness.Cluster
	standalone bool
	ctx        context.Context // Ends a test that hangs.
	name       string          // Of the test's objects.
	rdb        redis.UniversalClient
	client     *client.Client
	dialled    int
}

func newSite(t *testing.T, cluster *harness.Cluster, standalone bool) *site {
	ctx, cancel := context.WithTimeout(context.Background(), 2*harness.Patience)
	t.Cleanup(cancel)
	s := &site{T: t, cluster: cluster, standalone: standalone, ctx: ctx, name: rand.Text()}
	s.rdb = s.dial(nil)
	s.client = client.New(s.rdb)
	return s
}

func onBothPorts(t *testing.T, test func(s *site)) {
	t.Parallel()
	for port, standalone := range map[string]bool{"cluster": false, "standalone": true} {
		t.Run(port, func(t *testing.T) {
			t.Parallel()
			test(newSite(t, shared, standalone))
		})
	}
}

// dial returns a client with go-redis's defaults, retries included. On the standalone port each
// goes to the next node.
func (s *site) dial(through *proxy) (rdb redis.UniversalClient) {
	options := &redis.UniversalOptions{Addrs: s.cluster.Addrs()}
	if s.dialled++; s.standalone {
		options.Addrs = []string{s.cluster.Nodes[s.dialled%len(s.cluster.Nodes)].StandaloneAddr}
	}
	if through != nil {
		options.Dialer = through.dial
	}
	rdb = redis.NewUniversalClient(options)
	s.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

// another returns a client that shares nothing with the others, as in another process.
func (s *site) another() *client.Client { return client.New(s.dial(nil)) }

// proxied is another, behind a proxy.
func (s *site) proxied() (*client.Client, *proxy) {
	p := newProxy(s.T)
	return client.New(s.dial(p)), p
}

func (s *site) await(what string, condition func() bool) {
	s.Helper()
	require.NoError(s, harness.Await(func() error {
		if !condition() {
			return errors.New("waiting until " + what)
		}
		return nil
	}))
}

// awaitListener waits until some client has subscribed to a channel.
func (s *site) awaitListener(channel string) {
	s.Helper()
	s.await("there is a subscriber", func() bool {
		for _, n := range s.cluster.Nodes {
			if reply, err := n.Do("PUBSUB", "SHARDNUMSUB", channel); err == nil && reply.Items[1].Int() > 0 {
				return true
			}
		}
		return false
	})
}

// key returns the main key of the test's object of some kind.
func (s *site) key(kind string, key ...string) string {
	if len(key) > 0 {
		return fmt.Sprintf("{%s:%s:%s}", kind, s.name, key[0])
	}
	return fmt.Sprintf("{%s:%s}", kind, s.name)
}

func must[T any](value T, err error) func(testing.TB) T { return harness.Must(value, err) }

// later starts a call, and returns a function that waits for its results.
func later[T any](call func() (T, error)) func() (T, error) {
	once := sync.OnceValues(call)
	go once() //nolint:errcheck // The caller gets the results.
	return once
}

func receive[T any](s *site, from <-chan T) (value T) {
	s.Helper()
	select {
	case value = <-from:
	case <-s.ctx.Done():
		require.FailNow(s, "nothing came")
	}
	return value
}

func together(n int, run func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { run(i) })
	}
	all.Wait()
}
