package clients

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// A library is one client, used through its own API with its default settings.
type library interface {
	// useTypes writes a key of every type, and returns what it reads back: see typeReplies.
	useTypes() ([]string, error)
	// pipeline sets each key to its own name and gets it, without waiting for replies in between.
	pipeline(keys []string) ([]string, error)
	// scan returns every key in the cluster.
	scan() ([]string, error)
	set(key, value string) error
	get(key string) (string, error)
}

var (
	typeKeys    = []string{"string", "hash", "list", "set", "zset", "stream", "bitmap", "hll", "geo", "counter"}
	typeReplies = []string{
		"text",   // GET
		"value",  // HGETALL
		"a,b",    // LRANGE
		"member", // SMEMBERS
		"1.5",    // ZSCORE
		"entry",  // XRANGE
		"1",      // BITCOUNT
		"3",      // PFCOUNT
		"place",  // GEOSEARCH
		"2",      // MULTI, INCR, INCR, EXEC
		"text",   // EVAL
	}
)

// A mode is a way to connect, and names the port that it is for.
type mode string

const (
	cluster  mode = "cluster"
	plain    mode = "plain"
	sentinel mode = "sentinel"
)

type connector func(t *testing.T, m mode, addrs []string) library

func driven(program, script string) connector {
	return func(t *testing.T, m mode, addrs []string) library {
		return drive(t, program, append([]string{script, string(m)}, addrs...)...)
	}
}

var libraries = []struct {
	name    string
	connect connector
	modes   []mode
}{
	{"go-redis", connectGoRedis, []mode{cluster, plain, sentinel}},
	{"rueidis", connectRueidis, []mode{cluster}},
	{"ioredis", driven("node", "node/ioredis.js"), []mode{cluster, plain, sentinel}},
	{"node-redis", driven("node", "node/node-redis.js"), []mode{cluster}},
	{"redis-py", driven(filepath.Join(os.Getenv("REDIS_PY_BIN"), "python"), "python/redis_py.py"), []mode{cluster, plain, sentinel}},
}

func TestLibrariesCarryOnThroughAKilledLeaderAndAReshard(t *testing.T) {
	for _, l := range libraries {
		for _, m := range l.modes {
			t.Run(l.name+"/"+string(m), func(t *testing.T) {
				shards := 1
				if m != sentinel { // Those run alone, so that their times mean something.
					shards = 3
					t.Parallel()
				}
				f := start(t, shards)
				tag := harness.TagIn(must(f.Status())(t).Shards[0])
				lib := l.connect(t, m, f.addrsFor(m, tag))
				keys := useEverything(t, lib)
				written := writeThroughFaults(f, lib, tag)
				for _, key := range written {
					require.Equal(t, key, must(lib.get(key))(t))
				}
				// A client's list of nodes may lag, and a write that failed may have been applied.
				f.await(func() error {
					found, err := lib.scan()
					if err != nil {
						return err
					}
					missing := without(slices.Concat(keys, written), found)
					return unless(len(missing) == 0, "a scan missed %d keys", len(missing))
				})
			})
		}
	}
}

// addrsFor gives a plain client a node that will outlive the leader of key.
func (f fleet) addrsFor(m mode, key string) (addrs []string) {
	switch m {
	case plain:
		return []string{f.followerOf(key).StandaloneAddr}
	case sentinel:
		for _, n := range f.Nodes {
			addrs = append(addrs, n.SentinelAddr)
		}
		return addrs
	}
	return f.Addrs()
}

func without(all, some []string) []string {
	slices.Sort(some)
	return slices.DeleteFunc(all, func(s string) bool {
		_, found := slices.BinarySearch(some, s)
		return found
	})
}

// useEverything returns the keys that it made.
func useEverything(t *testing.T, lib library) (keys []string) {
	require.Equal(t, typeReplies, must(lib.useTypes())(t))
	for i := range 300 {
		keys = append(keys, fmt.Sprintf("{%d}piped:%d", i%10, i))
	}
	require.Equal(t, keys, must(lib.pipeline(keys))(t))
	keys = append(keys, typeKeys...)
	require.ElementsMatch(t, keys, must(lib.scan())(t))
	return keys
}

// writeThroughFaults returns the keys whose writes were acknowledged. A client may report errors
// while a node is dead, but none for a reshard.
func writeThroughFaults(f fleet, lib library, tag string) []string {
	w := startWriter(lib, tag)
	defer w.stop()
	f.await(w.steadySince(time.Now()))

	leader := f.leaderOf(tag)
	killed := time.Now()
	leader.Kill()
	dead := time.Now()
	f.await(w.steadySince(dead))
	back := slices.IndexFunc(w.since(dead), func(wr write) bool { return wr.tagged && wr.err == nil })
	f.t.Logf("writing again %v after the kill, with %d errors",
		w.since(dead)[back].ended.Sub(killed).Round(time.Millisecond), len(errorsOf(w.since(time.Time{}))))

	f.heal()
	f.await(w.steadySince(time.Now()))
	resharding := time.Now()
	f.addShard()
	f.await(w.steadySince(time.Now()))
	w.stop()
	assert.Empty(f.t, errorsOf(w.since(resharding)), "errors during the reshard")

	var keys []string
	for _, wr := range w.since(time.Time{}) {
		if wr.err == nil {
			keys = append(keys, wr.key)
		}
	}
	return keys
}

const (
	writePause = 5 * time.Millisecond
	// steadyWrites is enough writes to reach every shard.
	steadyWrites = 50
)

// A writer sets new keys to their own names, one at a time. Every other key has its tag.
type writer struct {
	stop func()

	mu     sync.Mutex
	writes []write
}

type write struct {
	key          string
	tagged       bool
	began, ended time.Time
	err          error
}

func startWriter(lib library, tag string) *writer {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	w := &writer{stop: sync.OnceFunc(func() { close(stopping); <-stopped })}
	go func() {
		defer close(stopped)
		for i := 0; ; i++ {
			select {
			case <-stopping:
				return
			case <-time.After(writePause):
			}
			wr := write{key: fmt.Sprint("written:", i), tagged: i%2 == 0, began: time.Now()}
			if wr.tagged {
				wr.key += tag
			}
			wr.err = lib.set(wr.key, wr.key)
			wr.ended = time.Now()
			w.mu.Lock()
			w.writes = append(w.writes, wr)
			w.mu.Unlock()
		}
	}()
	return w
}

// since returns the writes that began after a time.
func (w *writer) since(from time.Time) []write {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.writes), func(wr write) bool { return wr.began.Before(from) })
}

// steadySince is the condition that the latest writes all began after a time, and succeeded.
func (w *writer) steadySince(from time.Time) func() error {
	return func() error {
		writes := w.since(from)
		errs := errorsOf(writes[max(0, len(writes)-steadyWrites):])
		return unless(len(writes) >= steadyWrites && len(errs) == 0, "%d writes, of which the latest failed with %q", len(writes), errs)
	}
}

func errorsOf(writes []write) (texts []string) {
	for _, wr := range writes {
		if wr.err != nil {
			texts = append(texts, wr.err.Error())
		}
	}
	return texts
}
