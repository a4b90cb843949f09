// Package clients drives real client libraries and frameworks against real clusters. It is a
// module of its own, so that they stay out of Flotilla's. Run it with `make test-clients`.
package clients

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
)

const masterName = "mymaster"

func TestMain(m *testing.M) {
	for _, name := range []string{"FLOTILLA_BIN", "NODE_PATH", "REDIS_PY_BIN"} {
		if os.Getenv(name) == "" {
			fmt.Fprintf(os.Stderr, "%s is not set: run these tests with `make test-clients`\n", name)
			os.Exit(1)
		}
	}
	m.Run()
}

// A fleet is three nodes with every port open, whose methods fail the test on an error.
type fleet struct {
	*harness.Cluster
	t *testing.T
}

func start(t *testing.T, shards int) fleet {
	return fleet{harness.Start(t, harness.Config{Shards: shards, Standalone: true}), t}
}

func must[T any](value T, err error) func(testing.TB) T { return harness.Must(value, err) }

var unless = harness.Unless

func (f fleet) await(condition func() error) {
	f.t.Helper()
	require.NoError(f.t, f.Await(condition))
}

// awaitCount waits until count reaches want, and fails if it stands still for longer than lull.
func (f fleet) awaitCount(want int, lull time.Duration, count func() int) {
	f.t.Helper()
	for last, changed := 0, time.Now(); last < want; time.Sleep(50 * time.Millisecond) {
		if now := count(); now != last {
			last, changed = now, time.Now()
		}
		require.Less(f.t, time.Since(changed), lull, "stuck at %d of %d", last, want)
	}
}

func (f fleet) leaderOf(key string) *harness.Node {
	f.t.Helper()
	return must(f.LeaderOf(key))(f.t)
}

func (f fleet) followerOf(key string) *harness.Node {
	f.t.Helper()
	return f.Others(f.leaderOf(key))[0]
}

// failOver kills the leader of a key's shard, and waits for the next.
func (f fleet) failOver(key string) {
	f.t.Helper()
	f.leaderOf(key).Kill()
	f.leaderOf(key)
}

// heal starts the nodes that were killed, and waits until leaders have stopped moving.
func (f fleet) heal() {
	f.t.Helper()
	require.NoError(f.t, f.StartAll())
}

// addShard reshards the cluster, evenly, to one shard more.
func (f fleet) addShard() {
	f.t.Helper()
	shards := len(must(f.Status())(f.t).Shards) + 1
	f.runJob(func(admin *client.Admin) uint64 {
		return must(admin.Rebalance(f.t.Context(), api.Rebalance{Shards: shards}, client.Apply))(f.t).Job
	})
}

// moveSlotOf moves a key's slot to another shard.
func (f fleet) moveSlotOf(key string) {
	f.t.Helper()
	slot, shards := slots.Of([]byte(key)), must(f.Status())(f.t).Shards
	to := shards[slices.IndexFunc(shards, func(s api.Shard) bool { return !s.Slots.Set().Has(slot) })].ID
	f.runJob(func(admin *client.Admin) uint64 {
		return must(admin.Reshard(f.t.Context(), api.Reshard{Slots: slots.Ranges{{slot, slot}}, To: &to}, client.Apply))(f.t).Job
	})
}

func (f fleet) runJob(submit func(*client.Admin) uint64) {
	f.t.Helper()
	admin := client.NewAdmin(f.Nodes[0].Addr)
	defer admin.Close()
	must(admin.WaitJob(f.t.Context(), submit(admin), func(api.Job) {}))(f.t)
	require.NoError(f.t, f.WaitSettled())
}
