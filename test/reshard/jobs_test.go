package reshard

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/harness"
)

func TestReshardRateCapsAMoveThatOutlivesTheOperatorsNode(t *testing.T) {
	t.Parallel()
	f, tag, target := startPair(t, "--reshard-rate", "1m")
	data := sample{tags: []string{tag}, perTag: 2000, size: 1000}.write(f)
	bystander := f.node(f.status().Shards[2].Leader)
	f.connect(bystander.Addr)
	started, job := time.Now(), f.startMove(slotOf(tag), target.ID)
	require.NoError(t, bystander.Stop())

	done := harness.Must(f.admin.WaitJob(t.Context(), job, nil))(t)
	t.Logf("2 MB moved in %v", since(started))
	assert.GreaterOrEqual(t, time.Since(started), 1900*time.Millisecond, "only a tenth of a second's bytes may go at once")
	assert.EqualValues(t, data.len(), done.Keys)
	f.connect(target.Leader)
	data.verify(f)
}

func TestCancelRollsBackUntilTheHandover(t *testing.T) {
	t.Parallel()
	f, tag, target := startPair(t)
	data := sample{tags: []string{tag}, perTag: 1000, size: 1000}.write(f)
	source, ledger := shardOf(f.status(), tag), f.startLedger(tag+"ledger")
	staged := func() (total int64) {
		for _, n := range f.Nodes {
			total += harness.Must(n.InfoInt("memory", "used_memory_staged"))(t)
		}
		return total
	}
	cancelAt := func(step string, to *uint32) api.Status {
		failpoint := harness.Must(f.Arm(step))(t)
		job := harness.Must(f.admin.Reshard(t.Context(), api.Reshard{Slots: slotOf(tag), To: to}, client.Apply))(t).Job
		mover := harness.Must(failpoint.Reached())(t)
		assert.Positive(t, staged())
		f.connect(mover.Addr) // Its answer means that it has seen the cancel.
		harness.Must(f.admin.Cancel(t.Context(), job, client.Apply))(t)
		require.NoError(t, failpoint.Disarm())
		f.awaitJob(job, api.JobCancelled)
		f.await(func() error { return harness.Unless(staged() == 0, "%d bytes are still staged", staged()) })
		f.awaitMore(ledger.acked.Load, 10)
		data.verify(f)
		assert.Equal(t, data.len()+1, f.check())
		return f.awaitStatus(func(status api.Status) error {
			return harness.Unless(len(status.Shards) == 3, "a new shard is left over")
		})
	}

	for _, step := range []string{"copy", "replay", "freeze"} {
		assert.Equal(t, source.Slots, shardOf(cancelAt(step, &target.ID), tag).Slots, step)
	}
	assert.Equal(t, source.Slots, shardOf(cancelAt("copy", nil), tag).Slots)
	assert.Equal(t, target.ID, shardOf(cancelAt("accept", &target.ID), tag).ID, "a released slot must go forward")
	ledger.verify(f)
}

func TestFailoverFailsNoCommandAndStaysPut(t *testing.T) {
	t.Parallel()
	f := start(t, harness.Config{})
	shard := f.status().Shards[0]
	tag := harness.TagIn(shard)
	ledger, heirs := f.startLedger(tag+"ledger"), f.Others(f.node(shard.Leader))
	for i := range sized(4, 20) {
		harness.Must(f.admin.Failover(t.Context(), api.Failover{Shard: shard.ID, To: heirs[i%2].Addr}, client.Apply))(t)
		require.Equal(t, heirs[i%2].Addr, f.leaderOf(tag).Addr)
		f.awaitMore(ledger.acked.Load, 20)
	}
	before := shardOf(f.status(), tag)
	f.awaitMore(ledger.acked.Load, 500) // That is over a second, in which the planner runs four times.
	after := shardOf(f.status(), tag)
	assert.Equal(t, before.Leader, after.Leader)
	assert.Equal(t, before.Term, after.Term)
	ledger.verifyUndisturbed(f)
}

func TestRefusalsSayWhyOrWhatToUseInstead(t *testing.T) {
	t.Parallel()
	f, tag, target := startPair(t)
	for line, instead := range map[string]string{
		"CLUSTER SETSLOT 1 STABLE": "flotilla cluster reshard", "CLUSTER ADDSLOTS 1": "flotilla cluster reshard",
		"CLUSTER MEET 127.0.0.1 1": "flotilla server --join", "REPLICAOF NO ONE": "flotilla server --join",
		"CLUSTER FAILOVER": "flotilla cluster failover", "CLUSTER FORGET a": "flotilla cluster remove-node",
	} {
		_, err := f.Nodes[0].Do(strings.Fields(line)...)
		assert.ErrorContains(t, err, instead, line)
	}

	ctx, absent := t.Context(), uint32(99)
	refusal := func(_ api.Plan, err error) string {
		t.Helper()
		require.ErrorIs(t, err, client.ErrRefused)
		return err.Error()
	}
	assert.Contains(t, refusal(f.admin.Reshard(ctx, api.Reshard{Slots: slotOf(tag), To: &absent}, client.Apply)), "no shard 99")
	assert.Contains(t, refusal(f.admin.Reshard(ctx, api.Reshard{Slots: slots.Ranges{{0, slots.Count}}}, client.Apply)), "slots go from")
	assert.Contains(t, refusal(f.admin.Rebalance(ctx, api.Rebalance{Shards: -1}, client.Apply)), "from 1 to")
	assert.Contains(t, refusal(f.admin.Cancel(ctx, 99, client.Apply)), "no job 99")

	failpoint := harness.Must(f.Arm("export"))(t)
	job := f.startMove(slotOf(tag), target.ID)
	assert.Contains(t, refusal(f.admin.Rebalance(ctx, api.Rebalance{Shards: 2}, client.Apply)), "one job moves slots at a time")
	require.NoError(t, failpoint.Disarm())
	f.awaitJob(job, api.JobDone)

	f.Nodes[2].Kill()
	assert.Contains(t, refusal(f.admin.RemoveNode(ctx, f.Nodes[1].Addr, client.Apply)), "majority")
	assert.Len(t, f.status().Jobs, 1)
}
