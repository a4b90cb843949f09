package compat

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/fsm"
	"github.com/flotilla-kv/flotilla/fsm/commands"
	"github.com/flotilla-kv/flotilla/fsm/fsmtest"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/test/workload"
)

const (
	maxEntryRequests = 8
	maxWaiters       = 4
	thresholdsEvery  = 40 // Entries between changes of the encodings' thresholds, on average.
	auditEvery       = 16 // Entries between comparisons of whole states, on average.
)

func TestDeterminismOfReplayRestoreAndFollower(t *testing.T) {
	succeeded := map[*spec.Command]bool{}
	forEachMix(t, func(t *testing.T, families []*workload.Family, count int) {
		g := newGroup(t, succeeded)
		var steps []workload.Step
		if len(families) == 1 {
			var err error
			steps, err = families[0].ScriptSteps()
			require.NoError(t, err)
		}
		for entry := range slices.Chunk(steps, maxEntryRequests) {
			g.commit(entry)
		}
		stream := workload.NewStream(workload.Options{Seed: *seed, Families: families, NowMs: func() int64 { return g.nowMs }})
		for done := 0; done < count; done += len(steps) {
			steps = nil
			for range 1 + g.rand.IntN(maxEntryRequests) {
				steps = append(steps, stream.Next()...)
			}
			g.commit(steps)
		}
		g.audit()
	})
	if *familyNames != "" || t.Failed() {
		return // Only a whole run of every family can cover every command.
	}
	for _, command := range spec.All() {
		if command.Has(spec.Write) && commands.Of(command) != nil {
			assert.True(t, succeeded[command], "no family makes %s succeed", command.Title())
		}
	}
}

// forEachMix runs a subtest for each chosen family, and a longer one for all of them together.
func forEachMix(t *testing.T, test func(t *testing.T, families []*workload.Family, count int)) {
	families := chosenFamilies(t)
	for _, f := range families {
		t.Run(f.Name, func(t *testing.T) { test(t, []*workload.Family{f}, cmp.Or(*commandCount, 2000)) })
	}
	if len(families) > 1 {
		t.Run("all", func(t *testing.T) { test(t, families, cmp.Or(*commandCount, 10_000)) })
	}
}

type replica struct {
	state   *fsm.State
	applier fsm.Applier
}

// A group applies the same entries to three replicas that live differently.
type group struct {
	leader   replica // Never restarts, serves reads, and is cloned for snapshots.
	restored replica // Restarts from a snapshot at every audit.
	follower replica // Builds no replies.

	t         *testing.T
	rand      *rand.Rand
	client    *fsmtest.Store
	nowMs     int64
	waiters   []pending
	shipped   fsm.Shipped
	succeeded map[*spec.Command]bool

	sinceAudit     []*fsm.Request
	snapshot       *fsm.State // Cloned at the last audit, and not yet written out.
	snapshotDigest string
}

// A pending request has a wait if it blocked in an earlier entry.
type pending struct {
	request *fsm.Request
	wait    *commands.Wait
}

func newGroup(t *testing.T, succeeded map[*spec.Command]bool) *group {
	g := &group{t: t, rand: rand.New(rand.NewPCG(*seed, 1)), client: fsmtest.New(t), succeeded: succeeded}
	g.leader.state, g.restored.state, g.follower.state = fsmtest.New(t).State, fsmtest.New(t).State, fsmtest.New(t).State
	g.nowMs = g.client.Now
	return g
}

// requests turns steps into requests, joining a few of them into transactions.
func (g *group) requests(steps []workload.Step) []pending {
	var batch []pending
	for _, step := range steps {
		g.client.DB, g.client.Proto = uint8(step.DB), step.Proto
		request, err := g.client.Request(step.Command.Bytes())
		switch {
		case err != nil: // Refused before it could reach the log.
		case len(batch) > 0 && g.rand.IntN(10) == 0:
			last := batch[len(batch)-1].request
			last.Transaction, last.Cmds, last.Slot = true, append(last.Cmds, request.Cmds...), min(last.Slot, request.Slot)
		default:
			batch = append(batch, pending{request: request})
		}
	}
	if g.rand.IntN(50) == 0 { // No family has it, as only the standalone port allows it.
		swap, _ := g.client.Request(fsmtest.Args("SWAPDB", "0", "1"))
		swap.Wide, batch = true, append(batch, pending{request: swap})
	}
	return batch
}

func (g *group) encode(batch []pending) []byte {
	entry := fsm.Entry{Shipped: &g.shipped}
	if g.rand.IntN(50) == 0 {
		g.shipped.StartOver()
	}
	g.nowMs += g.rand.Int64N(200)
	entry.Begin(fsm.Header{Now: g.nowMs, Seed: g.rand.Uint64(), MaxBytes: math.MaxInt64})
	if g.rand.IntN(thresholdsEvery) == 0 {
		entry.AddThresholds(new(thresholdsOf(randomThresholds(g.rand))))
	}
	for _, p := range batch {
		if p.wait != nil {
			entry.AddWaiter(p.request, p.wait)
		} else {
			entry.AddRequest(p.request)
		}
		g.sinceAudit = append(g.sinceAudit, p.request)
	}
	if g.rand.IntN(8) == 0 {
		entry.AddExpiry(1 + g.rand.IntN(4)) // So few that the order of expiry matters.
	}
	return entry.Buf
}

func (g *group) apply(r *replica, entry []byte, replying bool) fsm.Outcome {
	outcome, err := r.applier.Apply(r.state, entry, replying)
	if err != nil || len(outcome.Panics) > 0 {
		g.fail("applying an entry: %v %s", err, outcome.Panics)
	}
	return outcome
}

// commit applies one entry that holds the waiters and the steps.
func (g *group) commit(steps []workload.Step) {
	batch := slices.Concat(g.waiters, g.requests(steps))
	entry := g.encode(batch)
	led, restored := g.apply(&g.leader, entry, true), g.apply(&g.restored, entry, true)
	// Wiping the follower's entry shows up a handler that keeps an argument without copying it.
	entry = slices.Clone(entry)
	followed := g.apply(&g.follower, entry, false)
	clear(entry)
	if led.Steps != restored.Steps || led.Steps != followed.Steps { // They decide what is postponed.
		g.fail("steps: %d after replay, %d after restore, %d on a follower", led.Steps, restored.Steps, followed.Steps)
	}
	want, got := led.Results, restored.Results

	g.waiters = nil
	for i, p := range batch {
		if want[i].Fate != got[i].Fate || !bytes.Equal(want[i].Reply, got[i].Reply) {
			g.fail("%s\n  after replay:  %s\n  after restore: %s", describeRequest(p.request),
				brief(replyWords(want[i].Reply)), brief(replyWords(got[i].Reply)))
		}
		g.note(p, want[i])
	}
	if g.rand.IntN(auditEvery) == 0 {
		g.audit()
	}
}

// note counts a success, or keeps a blocked request for the next entry.
func (g *group) note(p pending, result fsm.Result) {
	first := &p.request.Cmds[0]
	switch {
	case result.Fate == fsm.Blocked:
		if result.Wait != nil {
			p.wait, first.Args = result.Wait, result.Wait.Args
		}
		if len(g.waiters) < maxWaiters && g.rand.IntN(10) > 0 {
			g.waiters = append(g.waiters, p)
		}
	case result.Fate != fsm.Done || len(result.Reply) == 0:
		g.fail("%s has fate %d and no reply", describeRequest(p.request), result.Fate)
	case !p.request.Transaction && result.Reply[0] != '-':
		g.succeeded[first.Spec] = true
	}
}

// audit compares whole states, and then restarts the restored replica.
func (g *group) audit() {
	digest := g.leader.state.Digest()
	g.expectState(g.restored.state, digest, "replay and restore")
	g.expectState(g.follower.state, digest, "leader and follower")

	var reader fsm.Reader
	for _, request := range g.sinceAudit {
		if request.ReadOnly() {
			reader.Read(g.leader.state, request, g.nowMs+g.rand.Int64N(2000), g.rand.Uint64(), nil)
		}
	}
	g.expectState(g.leader.state, digest, "before and after reads")

	if g.snapshot != nil && g.reload(g.snapshot).Digest() != g.snapshotDigest {
		g.fail("writes changed a snapshot that was taken before them")
	}
	g.snapshot, g.snapshotDigest = g.leader.state.Clone(), digest

	g.restored = replica{state: g.reload(g.restored.state)}
	g.expectState(g.restored.state, digest, "before and after a restore")
	g.sinceAudit = nil
}

func (g *group) expectState(state *fsm.State, digest, between string) {
	if state.Digest() != digest {
		g.fail("digests differ: %s", between)
	}
	if want, got := g.leader.state.Keys().Bytes(), state.Keys().Bytes(); want != got {
		g.fail("memory is counted as %d and %d bytes: %s", want, got, between)
	}
}

func (g *group) reload(state *fsm.State) *fsm.State {
	var snapshot bytes.Buffer
	require.NoError(g.t, state.Save(&snapshot))
	restored, err := fsm.Load(&snapshot)
	if err != nil {
		g.fail("restoring: %v", err)
	}
	return restored
}

func (g *group) fail(format string, args ...any) {
	var history strings.Builder
	for _, request := range g.sinceAudit {
		history.WriteString("\n  " + describeRequest(request))
	}
	g.t.Errorf(format, args...)
	g.t.Fatalf("seed %d; requests since the last audit:%s", *seed, history.String())
}

func describeRequest(r *fsm.Request) string {
	var lines []string
	for _, cmd := range r.Cmds {
		var c workload.Command
		for _, arg := range cmd.Args {
			c = append(c, string(arg))
		}
		lines = append(lines, brief(c))
	}
	return strings.Join(lines, " ; ")
}
