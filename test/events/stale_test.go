package events

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

const cachedKeys = 48

func keyName(i int) string { return "k" + strconv.Itoa(i) }

// A cache keeps what it reads on one connection until it is told to drop it, as a client library does.
type cache struct {
	name   string
	conn   *wire.Conn
	optIn  bool
	random *rand.Rand
	values map[string]string
	err    error // Once it is set, the connection is lost and the cache with it.
}

// exchange sends a pipeline, and caches the replies to its reads in the order that they and the
// invalidations arrive.
func (c *cache) exchange(commands ...[]string) {
	var request []byte
	for _, args := range commands {
		request = wire.AppendCommand(request, args...)
	}
	for c.err = errors.Join(c.err, c.conn.SendRaw(request)); c.err == nil && len(commands) > 0; {
		var reply resp.Value
		reply, c.err = c.conn.Receive()
		if reply.Type == '>' {
			c.invalidate(reply.Items[1])
			continue
		}
		if key := commands[0][len(commands[0])-1]; commands[0][0] == "GET" && reply.Type == '$' {
			c.values[key] = string(reply.Text)
		} else if commands[0][0] == "INCR" {
			delete(c.values, key)
		}
		commands = commands[1:]
	}
	if c.err != nil {
		clear(c.values)
	}
}

func (c *cache) invalidate(keys resp.Value) {
	if keys.Null {
		clear(c.values)
	}
	for _, key := range keys.Items {
		delete(c.values, string(key.Text))
	}
}

func (c *cache) read(key string) [][]string {
	if c.optIn {
		return [][]string{{"CLIENT", "CACHING", "YES"}, {"GET", key}}
	}
	return [][]string{{"GET", key}}
}

// step reads some keys that are not cached, at times around a write of its own.
func (c *cache) step() {
	commands := [][]string{{"PING"}}
	for range 4 {
		key := keyName(c.random.IntN(cachedKeys))
		if _, cached := c.values[key]; cached {
			continue
		}
		if commands = append(commands, c.read(key)...); c.random.IntN(8) == 0 {
			commands = append(append(commands, []string{"INCR", key}), c.read(key)...)
		}
	}
	c.exchange(commands...)
}

// A crowd is writers, and caches of every mode on both ports of every node.
type crowd struct {
	t       *testing.T
	cluster *harness.Cluster
	caches  []*cache
	round   uint64
}

func newCrowd(t *testing.T, c *harness.Cluster) *crowd {
	w := &crowd{t: t, cluster: c}
	for _, n := range c.Nodes {
		for _, addr := range []string{n.Addr, n.StandaloneAddr} {
			for _, mode := range []string{"NOLOOP", "OPTIN", "BCAST PREFIX k"} {
				w.caches = append(w.caches, &cache{
					name: addr + " " + mode, conn: dial(t, addr, "CLIENT TRACKING ON "+mode).Conn, optIn: mode == "OPTIN",
					random: rand.New(rand.NewPCG(*seed, uint64(len(w.caches)))), values: map[string]string{},
				})
			}
		}
	}
	return w
}

// during keeps everybody busy while fault runs, and for some writes before and after it.
func (w *crowd) during(fault func()) {
	ctx, stop := context.WithCancel(w.t.Context())
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()
	repeat := func(step func()) {
		tasks.Go(func() {
			for ticks := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-ticks {
				step()
			}
		})
	}
	for _, c := range w.caches {
		repeat(c.step)
	}
	var written atomic.Int64
	w.round++
	writer, random := w.cluster.Client(), rand.New(rand.NewPCG(*seed, w.round<<32))
	w.t.Cleanup(writer.Close)
	repeat(func() {
		if _, err := writer.Do("INCR", keyName(random.IntN(cachedKeys))); err == nil {
			written.Add(1)
		}
	})
	awaitWrites := func() {
		goal := written.Load() + 30
		require.NoError(w.t, harness.Await(func() error {
			if n := written.Load(); n < goal {
				return fmt.Errorf("%d writes of %d", n, goal)
			}
			return nil
		}))
	}
	awaitWrites()
	fault()
	awaitWrites()
}

// requireFresh waits until every cache agrees with the cluster. No cache reads meanwhile, so a
// value whose invalidation was lost or came too early stays wrong.
func (w *crowd) requireFresh(client *harness.Client) (entries int) {
	require.NoError(w.t, harness.Await(func() error {
		truth := map[string]string{}
		for i := range cachedKeys {
			reply, err := client.Do("GET", keyName(i))
			if err != nil {
				return err
			}
			truth[keyName(i)] = string(reply.Text)
		}
		entries = 0
		for _, c := range w.caches {
			c.exchange([]string{"PING"})
			for key, value := range c.values {
				if entries++; value != truth[key] {
					return fmt.Errorf("seed %d: the cache on %s has %s = %s, not %s", *seed, c.name, key, value, truth[key])
				}
			}
		}
		return nil
	}))
	return entries
}

// verify checks what is cached, and then that all of it is still tracked, by changing every key.
func (w *crowd) verify() {
	client := w.cluster.Client()
	defer client.Close()
	require.Positive(w.t, w.requireFresh(client), "nothing is cached")
	for i := range cachedKeys {
		require.NoError(w.t, harness.Await(func() error {
			_, err := client.Do("INCR", keyName(i))
			return err
		}))
	}
	require.Zero(w.t, w.requireFresh(client))
}

func TestNoCacheStaysStale(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Standalone: true})
	w := newCrowd(t, c)
	for _, fault := range []func(){
		func() {},
		func() { reshard(t, c.Nodes[0], 2) },
		func() {
			leader := leaderOf(t, c, keyName(0))
			require.NoError(t, leader.Pause())
			survivor := harness.NewClient(c.Others(leader)[0].StandaloneAddr)
			defer survivor.Close()
			require.NoError(t, harness.Await(func() error {
				_, err := survivor.Do("INCR", keyName(0))
				return err
			}))
			require.NoError(t, leader.Resume())
		},
		func() { leaderOf(t, c, keyName(0)).Kill() },
	} {
		w.during(fault)
		w.verify()
	}
}
