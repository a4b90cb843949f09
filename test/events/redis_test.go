//go:build redis

package events

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/compat"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/oracle"
	"github.com/flotilla-kv/flotilla/test/workload"
)

var commands = flag.Int("commands", 10_000, "how many commands the differential test generates")

// A witness runs commands on a server, and hears their events. It leaves out "expired", as when
// that comes is a matter of chance.
type witness struct {
	target   *compat.Remote
	listener conn
}

func newWitness(t *testing.T, addr string) witness {
	target, err := compat.Dial(addr)
	require.NoError(t, err)
	t.Cleanup(func() { target.Close() })
	return witness{target, dial(t, addr, "CONFIG SET notify-keyspace-events Eg$lshztnm", "PSUBSCRIBE *")}
}

// run returns the events of each step.
func (w witness) run(t *testing.T, steps []workload.Step) [][]string {
	var marked []workload.Step
	for _, step := range steps {
		marked = append(marked, step, workload.Step{Session: step.Session, Command: workload.Command{"PUBLISH", "end", ""}})
	}
	replies, err := w.target.Run(marked)
	require.NoError(t, err)
	events := make([][]string, len(steps))
	for i := 0; i < len(steps); {
		push := w.listener.receive()
		if channel := show(push.Items[2]); channel == "end" {
			i++
		} else {
			events[i] = append(events[i], channel+" "+show(push.Items[3]))
		}
	}
	for i, step := range steps {
		if replies[2*i].Type == '-' { // It may have given up before or after Redis would.
			events[i] = slices.DeleteFunc(events[i], func(event string) bool { return strings.Contains(event, ":keymiss ") })
		}
		if strings.HasPrefix(step.Command.Name(), "sort") { // It may miss keys in the order of a hash table.
			slices.Sort(events[i])
		}
	}
	return events
}

func TestEventsAreThoseOfRedis(t *testing.T) {
	const batch = 500
	redis := newWitness(t, oracle.Start(t, oracle.Redis74).Addr)
	ours := newWitness(t, harness.Start(t, harness.Config{Nodes: 1, Shards: 1}).Nodes[0].Addr)
	families, err := workload.Select("")
	require.NoError(t, err)
	families = slices.DeleteFunc(families, func(f *workload.Family) bool { return f.Oracle != workload.Redis74 })

	var steps []workload.Step
	for _, f := range families {
		scripted, err := f.ScriptSteps()
		require.NoError(t, err)
		steps = append(steps, scripted...)
	}
	stream := workload.NewStream(workload.Options{Seed: *seed, Families: families})
	for range *commands {
		steps = append(steps, stream.Next()...)
	}
	reported, heard := map[string]int{}, 0
	for some := range slices.Chunk(steps, batch) {
		want, got := redis.run(t, some), ours.run(t, some)
		for i, step := range some {
			heard += len(want[i])
			if name := step.Command.Name(); !slices.Equal(want[i], got[i]) && reported[name] < 2 {
				reported[name]++
				t.Errorf("%.150s\n  Redis: %.300q\n  got:   %.300q", step.Command, strings.Join(want[i], ", "), strings.Join(got[i], ", "))
			}
		}
	}
	assert.Greater(t, heard, *commands/2)
}
