package client_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
)

func adminOf(t *testing.T, n *fakeNode) (context.Context, *client.Admin) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	t.Cleanup(cancel)
	admin := client.NewAdmin(n.addr)
	t.Cleanup(func() { _ = admin.Close() })
	return ctx, admin
}

func TestEachChangeIsSentAsAsked(t *testing.T) {
	n := startFakes(t, 1)[0]
	ctx, admin := adminOf(t, n)
	planned := func(plan api.Plan, err error) {
		require.NoError(t, err)
		require.EqualValues(t, 1, plan.Job)
	}
	reshard, failover := api.Reshard{Slots: slots.Ranges{{1, 2}}, To: new(uint32(0))}, api.Failover{Shard: 2, To: "ab"}
	planned(admin.Reshard(ctx, reshard, client.Apply))
	planned(admin.Rebalance(ctx, api.Rebalance{Shards: 4}, client.DryRun))
	planned(admin.RemoveNode(ctx, "cd", client.Apply))
	planned(admin.Failover(ctx, failover, client.DryRun))
	planned(admin.Cancel(ctx, 7, client.Apply))
	assert.Equal(t, []api.Change{
		{Reshard: &reshard},
		{Rebalance: &api.Rebalance{Shards: 4}, DryRun: true},
		{RemoveNode: &api.RemoveNode{Node: "cd"}},
		{Failover: &failover, DryRun: true},
		{Cancel: &api.Cancel{Job: 7}},
	}, n.received())
}

func TestAFailedChangeTellsItsFateAndIsNotResent(t *testing.T) {
	for want, tc := range map[string]struct {
		answer func(redcon.Conn)
		fate   error
	}{
		"refused: no such shard": {func(c redcon.Conn) { c.WriteError("ERR no such shard") }, client.ErrRefused},
		"leader was lost":        {func(c redcon.Conn) { c.WriteError("UNCERTAIN the leader was lost") }, client.ErrUncertain},
		"EOF":                    {func(c redcon.Conn) { _ = c.Close() }, client.ErrUncertain},
		"invalid character":      {func(c redcon.Conn) { c.WriteBulkString("?") }, client.ErrUncertain},
	} {
		nodes := startFakes(t, 2)
		nodes[0].onCall(tc.answer)
		ctx, admin := adminOf(t, nodes[0])
		_, err := admin.Rebalance(ctx, api.Rebalance{}, client.Apply)
		require.ErrorIs(t, err, tc.fate)
		assert.ErrorContains(t, err, want)
		assert.Len(t, nodes[0].received(), 1)
		assert.Empty(t, nodes[1].received())

		_, err = admin.Rebalance(ctx, api.Rebalance{}, client.DryRun)
		require.Error(t, err)
		assert.NotErrorIs(t, err, client.ErrUncertain, "a dry run starts nothing")
	}
}

func TestAChangeThatReachedNobodyIsNotUncertain(t *testing.T) {
	n := startFakes(t, 1)[0]
	n.stop()
	ctx, admin := adminOf(t, n)
	_, err := admin.Cancel(ctx, 1, client.Apply)
	require.ErrorContains(t, err, n.addr)
	assert.NotErrorIs(t, err, client.ErrUncertain)
}

func TestAnUnansweredCallEndsWithItsContextOrWithClose(t *testing.T) {
	n := startFakes(t, 1)[0]
	ctx, admin := adminOf(t, n)
	short, cancel := context.WithCancel(ctx)
	n.onCall(func(redcon.Conn) { cancel() })
	_, err := admin.Check(short)
	require.ErrorIs(t, err, context.Canceled)

	n.onCall(func(redcon.Conn) { _ = admin.Close() })
	_, err = admin.Cancel(ctx, 1, client.Apply)
	require.ErrorIs(t, err, client.ErrClosed)
	require.ErrorIs(t, err, client.ErrUncertain)
	require.NoError(t, ctx.Err())
}

func TestWaitingGoesOnThroughAnotherNode(t *testing.T) {
	for name, spoil := range map[string]func(*fakeNode){
		"stopped":         (*fakeNode).stop,
		"lagging":         func(n *fakeNode) { n.edit(func() { n.status.Jobs = nil }) },
		"cut off":         func(n *fakeNode) { n.edit(func() { n.status.Control.Leader = "" }) },
		"another cluster": func(n *fakeNode) { n.edit(func() { n.status.Cluster = "theirs" }); n.setJob(api.JobCancelled) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := startFakes(t, 3)
			ctx, admin := adminOf(t, nodes[0])
			plan, err := admin.RemoveNode(ctx, nodes[0].addr, client.Apply)
			require.NoError(t, err)
			spoil(nodes[0])
			spoil(nodes[1])
			var seen []api.JobState
			job, err := admin.WaitJob(ctx, plan.Job, func(job api.Job) {
				seen = append(seen, job.State)
				nodes[2].setJob(api.JobDone)
			})
			require.NoError(t, err)
			assert.Equal(t, api.JobDone, job.State)
			assert.Equal(t, api.JobRunning, seen[0])
			assert.Equal(t, api.JobDone, seen[len(seen)-1])
		})
	}
}

func TestWaitingFailsUnlessTheJobIsDone(t *testing.T) {
	const patience = 300 * time.Millisecond
	n := startFakes(t, 1)[0]
	ctx, admin := adminOf(t, n)
	admin.SetPatience(patience)

	_, err := admin.WaitJob(ctx, 1, func(api.Job) { n.setJob(api.JobCancelled) })
	require.ErrorIs(t, err, client.ErrJobCancelled)

	start := time.Now()
	_, err = admin.WaitJob(ctx, 2, nil)
	require.ErrorContains(t, err, "no such job")
	assert.GreaterOrEqual(t, time.Since(start), patience)

	n.setJob(api.JobRunning)
	short, cancel := context.WithCancel(ctx)
	_, err = admin.WaitJob(short, 1, func(api.Job) { cancel() })
	require.ErrorIs(t, err, context.Canceled)

	job, err := admin.WaitJob(ctx, 1, func(api.Job) { n.stop() })
	require.ErrorContains(t, err, "no news of job 1")
	assert.Equal(t, api.JobRunning, job.State)
}
