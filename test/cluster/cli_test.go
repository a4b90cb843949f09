package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/slots"
	"github.com/flotilla-kv/flotilla/test/child"
	"github.com/flotilla-kv/flotilla/test/harness"
)

// cliRate caps slot moves, in bytes a second, so that a little data makes a job last.
const cliRate = 1 << 20

// An operator runs `flotilla cluster` against one node.
type operator struct {
	*testing.T
	cluster *harness.Cluster
	addr    string
}

// changeDocument is what a change prints with --json.
type changeDocument struct {
	DryRun bool     `json:"dry_run"`
	Plan   api.Plan `json:"plan"`
	Job    *api.Job `json:"job"`
}

func (o operator) args(line string) []string {
	return append([]string{"cluster", "--addr", o.addr}, strings.Fields(line)...)
}

func (o operator) run(line string) string {
	o.Helper()
	stdout, stderr, err := harness.Run(o.args(line)...)
	require.NoError(o, err, "%s: %s%s", line, stdout, stderr)
	assert.Empty(o, stderr, line)
	assert.NotRegexp(o, "[\x1b\r]", stdout, "a pipe is not a terminal")
	return stdout
}

func runJSON[Document any](o operator, line string) (document Document) {
	o.Helper()
	require.NoError(o, json.Unmarshal([]byte(o.run(line+" --json")), &document))
	return document
}

// start runs a command in the background, and returns once it has printed text.
func (o operator) start(line, text string) (process *child.Process, output func() string) {
	o.Helper()
	path := filepath.Join(o.TempDir(), "output")
	process, err := harness.Spawn(path, o.args(line)...)
	require.NoError(o, err)
	o.Cleanup(process.Kill)
	output = func() string {
		printed, _ := os.ReadFile(path)
		return string(printed)
	}
	require.NoError(o, o.cluster.Await(func() error { return harness.Unless(strings.Contains(output(), text), "%s printed %q", line, output()) }))
	return process, output
}

func (o operator) status() api.Status { return runJSON[api.Status](o, "status") }

func (o operator) ownerOf(slot uint16) api.Shard {
	for _, shard := range o.status().Shards {
		if shard.Slots.Set().Has(slot) {
			return shard
		}
	}
	require.FailNow(o, "no shard owns the slot", "slot %d", slot)
	return api.Shard{}
}

// fill writes to one slot what takes so many seconds to move, until the test ends.
func (o operator) fill(tag string, seconds int) (slot uint16) {
	const keysPerSecond = 16
	client := connect(o.T, o.cluster.Addrs()...)
	var keys []string
	for i := range seconds * keysPerSecond {
		keys = append(keys, tag+strconv.Itoa(i))
		set(o.T, client, keys[i], strings.Repeat("x", cliRate/keysPerSecond))
	}
	o.Cleanup(func() {
		assert.EqualValues(o, len(keys), do(o.T, client, append([]string{"DEL"}, keys...)...).Int())
	})
	return slots.Of([]byte(tag))
}

func TestOperatorRunsAClusterFromTheCommandLine(t *testing.T) {
	c := harness.Start(t, harness.Config{Nodes: 4, Args: []string{"--zone", "east", "--reshard-rate", strconv.Itoa(cliRate)}})
	writeSample(t, c.Addrs()...)
	for _, step := range []struct {
		name string
		run  func(operator)
	}{
		{"a new cluster has zones and no jobs", operator.looksAround},
		{"dry runs and refusals change nothing", operator.changesNothing},
		{"failover", operator.failsOver},
		{"reshard shows its progress", operator.reshards},
		{"a job outlives the command until it is cancelled", operator.interruptsAndCancels},
		{"rebalance", operator.rebalances},
		{"the node that is asked can be removed", operator.removesItsOwnNode},
		{"check", operator.checks},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(operator{t, c, c.Nodes[0].Addr}) }) {
			return
		}
	}
	requireSample(t, c.Addrs()...)
}

func (o operator) looksAround() {
	assert.Regexp(o, o.addr+` +east +up`, o.run("status"))
	assert.Equal(o, "There are no jobs.\n", o.run("jobs"))
	assert.Equal(o, "[]\n", o.run("jobs --json"))
	assert.Equal(o, "There is nothing to do.\n", o.run(fmt.Sprint("reshard --slots 0 --to ", o.ownerOf(0).ID)))
}

func (o operator) changesNothing() {
	before := o.ownerOf(0)
	for _, line := range []string{"reshard --slots 0-99 --to new", "rebalance --shards 5", "remove-node " + o.addr, fmt.Sprint("failover ", before.ID)} {
		planned := runJSON[changeDocument](o, line+" --dry-run")
		assert.True(o, planned.DryRun)
		assert.Nil(o, planned.Job)
		require.NotEmpty(o, planned.Plan.Steps, line)
		assert.Regexp(o, `(?s)^Plan:\n  \S.*dry run`, o.run(line+" --dry-run"))
	}
	for line, reason := range map[string]string{
		"reshard --slots 0 --to 77": "77",
		"remove-node nobody":        "nobody",
		"failover 77 --json":        "77",
		"cancel 77 --dry-run":       "77",
		"rebalance --shards 99999":  "shards",
	} {
		assert.Regexp(o, "refused: .*"+reason, requireFailure(o.T, o.args(line)...))
	}
	after := o.ownerOf(0)
	assert.Equal(o, before.Slots, after.Slots)
	assert.Equal(o, before.Term, after.Term)
	assert.Empty(o, o.status().Jobs)
}

func (o operator) failsOver() {
	shard := o.ownerOf(0)
	heir := shard.Replicas[0]
	if heir == shard.Leader {
		heir = shard.Replicas[1]
	}
	o.run(fmt.Sprintf("failover %d --to %s", shard.ID, heir))
	assert.Equal(o, heir, o.ownerOf(0).Leader)
}

func (o operator) reshards() {
	slot := o.fill("{moved}", 3)
	start := time.Now()
	output := o.run(fmt.Sprintf("reshard --slots %d --to new", slot))
	assert.Regexp(o, `(?m)^Job \d+: \d+/48 keys, .*iB/3.\d MiB, \ds left`, output)
	assert.Regexp(o, `Job \d+ is done, 48/48 keys, .* 1/1 slots.\n$`, output)
	assert.LessOrEqual(o, strings.Count(output, " keys, ")-1, int(time.Since(start).Seconds()), output)
	assert.Equal(o, slots.Ranges{{slot, slot}}, o.ownerOf(slot).Slots)
}

func (o operator) interruptsAndCancels() {
	slot := o.fill("{kept}", 10)
	owner := o.ownerOf(slot).ID
	reshard := fmt.Sprintf("reshard --slots %d --to %d", slot, o.ownerOf(slots.Of([]byte("{moved}"))).ID)
	latest := func() api.Job {
		jobs := runJSON[[]api.Job](o, "jobs")
		return jobs[len(jobs)-1]
	}
	var exit *exec.ExitError

	waiter, output := o.start(reshard, " keys, ")
	require.NoError(o, syscall.Kill(waiter.Pid(), syscall.SIGINT))
	require.ErrorAs(o, waiter.Wait(harness.Patience), &exit)
	job := latest()
	require.Equal(o, api.JobRunning, job.State)
	cancel := fmt.Sprint("cancel ", job.ID)
	assert.Contains(o, output(), "goes on. To end it: flotilla cluster "+cancel)
	assert.Contains(o, o.run("status"), job.Summary)
	assert.Contains(o, o.run(cancel+" --dry-run"), "Plan:")
	require.Equal(o, api.JobRunning, latest().State)
	assert.Contains(o, o.run(cancel), "is cancelled")
	assert.NotContains(o, o.run("status"), job.Summary)
	assert.Regexp(o, `cancelled .*`+job.Summary, o.run("jobs"))

	started := runJSON[changeDocument](o, reshard+" --no-wait")
	assert.Nil(o, started.Job)
	assert.Equal(o, api.JobCancelled, runJSON[changeDocument](o, fmt.Sprint("cancel ", started.Plan.Job)).Job.State)

	waiter, output = o.start(reshard, " keys, ")
	o.run(fmt.Sprint("cancel --no-wait ", latest().ID))
	require.ErrorAs(o, waiter.Wait(harness.Patience), &exit)
	assert.Contains(o, output(), "was cancelled")
	assert.Equal(o, owner, o.ownerOf(slot).ID)
}

func (o operator) rebalances() {
	job := runJSON[changeDocument](o, "rebalance --shards 2").Job
	require.NotNil(o, job)
	assert.Equal(o, api.JobDone, job.State)
	shards := o.status().Shards
	require.Len(o, shards, 2)
	assert.Equal(o, slots.Count/2, shards[0].Slots.Len())
}

func (o operator) removesItsOwnNode() {
	removed := o.cluster.Nodes[0]
	assert.Contains(o, o.run("remove-node "+removed.Addr), "is done")
	require.NoError(o, harness.Await(func() error { return harness.Unless(strings.Contains(removed.Log(), "msg=stopped"), "it still runs") }))
	removed.Kill()
	assert.Contains(o, requireFailure(o.T, removed.CommandLine()...), "removed from its cluster")
	o.cluster.Nodes = append(o.cluster.Others(removed), removed)
	require.NoError(o, o.cluster.WaitHealthy())
}

func (o operator) checks() {
	assert.Contains(o, o.run("check"), "all replicas agree")
	check := runJSON[api.Check](o, "check")
	assert.True(o, check.OK)
	require.Len(o, check.Shards, 2)
	assert.Equal(o, sampleKeys, check.Shards[0].Keys+check.Shards[1].Keys)
	assert.Len(o, check.Shards[0].Digests, 3)

	dead := o.cluster.Nodes[1]
	dead.Kill()
	stdout, stderr, err := harness.Run(o.args("check --json")...)
	require.Error(o, err)
	assert.Contains(o, stderr, "found problems")
	require.NoError(o, json.Unmarshal([]byte(stdout), &check))
	assert.False(o, check.OK)
	assert.Contains(o, strings.Join(check.Problems, "\n"), dead.Addr)
}

func TestAdminCommandsHaveExamplesAndNameBadArguments(t *testing.T) {
	t.Parallel()
	idle := harness.Prepare(t, harness.Config{Nodes: 1})
	o := operator{t, idle, idle.Nodes[0].Addr}
	for _, name := range []string{"status", "jobs", "check", "reshard", "rebalance", "remove-node", "failover", "cancel"} {
		assert.Contains(t, o.run(name+" --help"), "Examples:\n  flotilla cluster "+name)
	}
	for line, complaint := range map[string]string{
		"reshard --slots 1":              `"to"`,
		"reshard --slots 1,9-3 --to new": `"9-3"`,
		"reshard --slots 1 --to old":     `"old"`,
		"rebalance --shards 0":           "--shards",
		"rebalance 6":                    `"6"`,
		"remove-node":                    "one NODE",
		"failover 4294967296":            `"4294967296"`,
		"cancel all":                     `"all"`,
		"jobs --\x1b[2J":                 `\u001b[2J`,
		"check":                          o.addr,
		"cancel 1 --json":                o.addr,
	} {
		assert.Contains(t, requireFailure(t, o.args(line)...), complaint)
	}
}
