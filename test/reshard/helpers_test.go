// Package reshard tests slot moves and healing on clusters of real processes.
//
// The flag -long adds the whole matrix of kills, more random faults and larger data.
package reshard

import (
	"errors"
	"flag"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

var (
	long = flag.Bool("long", false, "kill every role at every step of a move, and move larger data")
	seed = flag.Uint64("seed", 1, "the seed of the traffic and of random faults")
)

// sized returns the size for this run.
func sized(usual, whenLong int) int {
	if *long {
		return whenLong
	}
	return usual
}

// A fleet is a cluster with an operator and a client, whose methods fail the test on an error.
type fleet struct {
	*harness.Cluster
	t      *testing.T
	admin  *client.Admin
	client *harness.Client
}

func start(t *testing.T, cfg harness.Config) *fleet { return operate(t, harness.Start(t, cfg)) }

func operate(t *testing.T, c *harness.Cluster) *fleet {
	f := &fleet{Cluster: c, t: t}
	f.connect(c.Addrs()...)
	return f
}

// connect starts again with an operator and a client that know only addrs.
func (f *fleet) connect(addrs ...string) {
	admin := client.NewAdmin(addrs[0])
	f.admin, f.client = admin, harness.NewClient(addrs...)
	f.t.Cleanup(f.client.Close)
	f.t.Cleanup(func() { admin.Close() })
}

func since(start time.Time) time.Duration { return time.Since(start).Round(time.Millisecond) }

func (f *fleet) await(condition func() error) {
	f.t.Helper()
	require.NoError(f.t, f.Await(condition))
}

// awaitStatus waits for a status that meets a condition, and returns it.
func (f *fleet) awaitStatus(condition func(api.Status) error) (status api.Status) {
	f.t.Helper()
	f.await(func() (err error) {
		if status, err = f.Status(); err != nil {
			return err
		}
		return condition(status)
	})
	return status
}

func (f *fleet) status() api.Status {
	f.t.Helper()
	return harness.Must(f.Status())(f.t)
}

func (f *fleet) do(args ...string) resp.Value {
	f.t.Helper()
	reply, err := f.client.Do(args...)
	require.NoError(f.t, err, "%.80q", args)
	return reply
}

func (f *fleet) node(addr string) *harness.Node {
	f.t.Helper()
	i := slices.Index(f.Addrs(), addr)
	require.GreaterOrEqual(f.t, i, 0, "there is no node at %q", addr)
	return f.Nodes[i]
}

func (f *fleet) leaderOf(key string) *harness.Node {
	f.t.Helper()
	return harness.Must(f.LeaderOf(key))(f.t)
}

func (f *fleet) dial(n *harness.Node) *wire.Conn {
	f.t.Helper()
	conn := harness.Must(wire.Dial(n.Addr))(f.t)
	f.t.Cleanup(func() { conn.Close() })
	return conn
}

func (f *fleet) addNodes(count int) {
	f.t.Helper()
	for range count {
		harness.Must(f.AddNode())(f.t)
	}
	f.awaitBalance()
}

// awaitBalance waits until the cluster has settled with its copies spread evenly.
func (f *fleet) awaitBalance() {
	f.t.Helper()
	require.NoError(f.t, f.WaitHealthy())
	f.awaitStatus(func(status api.Status) error {
		var copies []int
		for _, n := range status.Nodes {
			copies = append(copies, n.Copies)
		}
		return errors.Join(whole(status), harness.Unless(slices.Max(copies)-slices.Min(copies) <= 1, "the nodes hold %v copies", copies))
	})
	require.NoError(f.t, f.WaitSettled())
}

// whole returns nil if the cluster is healthy, with three copies of everything or one on each node.
func whole(status api.Status) error {
	want := min(3, len(status.Nodes))
	err := errors.Join(
		harness.Unless(status.Healthy, "not healthy: %q", status.Problems),
		harness.Unless(len(status.Control.Replicas) == want, "the control group is on %v", status.Control.Replicas))
	for _, s := range status.Shards {
		err = errors.Join(err, harness.Unless(len(s.Replicas) == want, "shard %d is on %v", s.ID, s.Replicas))
	}
	return err
}

// startMove starts moving slots to a shard, and returns the job.
func (f *fleet) startMove(ranges slots.Ranges, to uint32) uint64 {
	f.t.Helper()
	return harness.Must(f.admin.Reshard(f.t.Context(), api.Reshard{Slots: ranges, To: &to}, client.Apply))(f.t).Job
}

func jobIn(status api.Status, id uint64) api.Job {
	if i := slices.IndexFunc(status.Jobs, func(j api.Job) bool { return j.ID == id }); i >= 0 {
		return status.Jobs[i]
	}
	return api.Job{}
}

// awaitJob waits until a job is in a state.
func (f *fleet) awaitJob(id uint64, state api.JobState) {
	f.t.Helper()
	f.awaitStatus(func(status api.Status) error {
		return harness.Unless(jobIn(status, id).State == state, "job %d is not %s: %+v", id, state, jobIn(status, id))
	})
}

// check verifies that each slot has one owner and that all copies agree, and returns the number of keys.
func (f *fleet) check() (keys int) {
	f.t.Helper()
	check := harness.Must(f.admin.Check(f.t.Context()))(f.t)
	require.True(f.t, check.OK, "%q", check.Problems)
	for _, s := range check.Shards {
		keys += s.Keys
	}
	return keys
}

func slotOf(key string) slots.Ranges {
	slot := slots.Of([]byte(key))
	return slots.Ranges{{slot, slot}}
}

func shardOf(status api.Status, key string) api.Shard {
	return status.Shards[slices.IndexFunc(status.Shards, func(s api.Shard) bool { return s.Slots.Set().Has(slots.Of([]byte(key))) })]
}

// A sample is keys that are written once, and must be there ever after.
type sample struct {
	tags         []string
	perTag, size int
}

func (s sample) len() int { return len(s.tags) * s.perTag }

func (s sample) each(visit func(keys, values []string)) {
	for _, tag := range s.tags {
		var keys, values []string
		for i := range s.perTag {
			key := tag + "sample:" + strconv.Itoa(i)
			keys, values = append(keys, key), append(values, key+strings.Repeat(".", s.size))
		}
		visit(keys, values)
	}
}

func (s sample) write(f *fleet) sample {
	f.t.Helper()
	s.each(func(keys, values []string) {
		args := []string{"MSET"}
		for i := range keys {
			args = append(args, keys[i], values[i])
		}
		f.do(args...)
	})
	return s
}

func (s sample) verify(f *fleet) {
	f.t.Helper()
	s.each(func(keys, values []string) {
		require.True(f.t, slices.Equal(values, texts(f.do(append([]string{"MGET"}, keys...)...))), "%s and its like have changed", keys[0])
	})
}

// scatteredTags returns hash tags of slots all over the range.
func scatteredTags(count int) (tags []string) {
	for i := range count {
		tags = append(tags, "{t"+strconv.Itoa(i)+"}")
	}
	return tags
}

func writeScattered(f *fleet) sample {
	return sample{tags: scatteredTags(40), perTag: 20, size: 100}.write(f)
}

func texts(array resp.Value) (items []string) {
	for _, item := range array.Items {
		items = append(items, string(item.Text))
	}
	return items
}

// containsLine reports whether a line of text has both parts.
func containsLine(text []byte, one, other string) bool {
	return slices.ContainsFunc(strings.Split(string(text), "\n"), func(line string) bool {
		return strings.Contains(line, one) && strings.Contains(line, other)
	})
}
