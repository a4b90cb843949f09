// Package scripts tests scripts and functions on clusters of real processes.
package scripts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// A fleet is a cluster with a client, whose methods fail the test on an error.
type fleet struct {
	*harness.Cluster
	t      *testing.T
	client *harness.Client
}

func start(t *testing.T, cfg harness.Config) *fleet {
	f := &fleet{Cluster: harness.Start(t, cfg), t: t}
	f.connect()
	return f
}

// connect starts again with a client that has no connection to a node that has been killed.
func (f *fleet) connect() {
	f.client = f.Client()
	f.t.Cleanup(f.client.Close)
}

// ask sends a command to one node, and returns the text of its reply.
func (f *fleet) ask(n *harness.Node, args ...string) string {
	f.t.Helper()
	reply, err := n.Do(args...)
	require.NoError(f.t, err, "%.80q", args)
	return string(reply.Text)
}

// run sends a command to the leader of key until it is not refused, and returns the reply.
func (f *fleet) run(key string, args ...string) (reply resp.Value) {
	f.t.Helper()
	require.NoError(f.t, f.Await(func() error {
		result := f.client.Try(key, args)[0]
		require.NotEqual(f.t, harness.Unknown, result.Fate, "%.80q: %v", args, result.Err)
		if reply = result.Reply; result.Fate == harness.Refused {
			return fmt.Errorf("%.80q: %+v", args, result)
		}
		return nil
	}))
	return reply
}

// awaitReply waits until a node's answer to a command, or its error, starts with want.
func (f *fleet) awaitReply(n *harness.Node, want string, args ...string) {
	f.t.Helper()
	require.NoError(f.t, f.Await(func() error {
		reply, err := n.Do(args...)
		got := string(reply.Text)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			return fmt.Errorf("%.80q gives %q", args, got)
		}
		return nil
	}))
}

// tags returns a hash tag in each shard.
func (f *fleet) tags() (tags []string) {
	status, err := f.Status()
	require.NoError(f.t, err)
	for _, shard := range status.Shards {
		tags = append(tags, harness.TagIn(shard))
	}
	return tags
}

func (f *fleet) admin() *client.Admin {
	admin := client.NewAdmin(f.Nodes[0].Addr)
	f.t.Cleanup(func() { admin.Close() })
	return admin
}

// reshard changes the number of shards, and waits until that is done.
func (f *fleet) reshard(shards int) {
	f.t.Helper()
	plan, err := f.admin().Rebalance(f.t.Context(), api.Rebalance{Shards: shards}, client.Apply)
	require.NoError(f.t, err)
	require.NoError(f.t, f.Await(func() error {
		status, err := f.Status()
		for _, job := range status.Jobs {
			if job.ID == plan.Job && job.State == api.JobDone {
				return nil
			}
		}
		return fmt.Errorf("the jobs are %+v: %w", status.Jobs, err)
	}))
	require.NoError(f.t, f.WaitSettled())
}

func (f *fleet) requireReplicasAgree() {
	f.t.Helper()
	check, err := f.admin().Check(f.t.Context())
	require.NoError(f.t, err)
	require.True(f.t, check.OK, "%q", check.Problems)
}

func (f *fleet) killAll() {
	for _, n := range f.Nodes {
		n.Kill()
	}
}

// library has a function "version" that names no key, and a function "bump" that counts in one.
func library(version int) string {
	return fmt.Sprintf(`#!lua name=lib
redis.register_function('version', function() return %d end)
redis.register_function('bump', function(keys) return redis.call('incr', keys[1]) end)`, version)
}
