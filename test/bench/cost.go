package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const costNote = `CPU time for one operation, user and system, in microseconds, from /proc. Flotilla has one shard on three nodes,
and Redis one master with two replicas, appendfsync always and no WAITAOF. A follower's or replica's is the mean of two.`

const estimateNote = `An estimate, not a measurement: operations a second on N dedicated machines of %d cores, as
N x %[1]d / (leader's time + 2 x follower's time), and the same for Redis. It assumes enough shards to use every core,
an even load, batches as large as here, and no limit but the CPU.`

const coresPerMachine = 4

// A cost is the CPU time of one operation, in microseconds.
type cost struct {
	Name            string
	Flotilla, Redis roles
}

type roles struct{ Leader, Follower float64 }

func (r roles) rateOn(machines int) float64 {
	return ratio(float64(machines)*coresPerMachine*1e6, r.Leader+2*r.Follower)
}

func (o options) costs() error {
	d := o.stringRows(goalKeys, goalBytes, crowd{usualClients, 1}, crowd{usualClients, 16})
	// The names differ from those of the rows of speed, so that -rows can tell them apart.
	name := func(r row) string {
		return fmt.Sprintf("CPU of a %s%s", map[bool]string{false: "read", true: "write"}[r.writes], map[bool]string{true: ", pipelined"}[r.load.Pipeline > 1])
	}
	if d.rows = slices.DeleteFunc(d.rows, func(r row) bool { return !o.wants(name(r)) }); len(d.rows) == 0 {
		return nil
	}
	o.ours, o.theirs = flotillaLike(harness.Config{Shards: 1}), redisLayout{masters: 1}.start
	var costs []cost
	err := o.withSides(d, func(sides []side) error {
		for _, r := range d.rows {
			var each [contenders]roles
			for _, s := range sides {
				var err error
				if each[s.contender], err = s.cost(r, 2*o.duration); err != nil {
					return fmt.Errorf("%s: %w", name(r), err)
				}
			}
			costs = append(costs, cost{name(r), each[flotilla], each[plainRedis]})
		}
		return nil
	})
	printCosts(costs)
	return errors.Join(err, o.save(results{Costs: costs}))
}

// cost includes the work that the load leaves behind.
func (s side) cost(r row, d time.Duration) (roles, error) {
	leader := []int{s.pidAt(s.masters[0].Addr)}
	leaderBefore, err1 := cpuTicks(leader)
	allBefore, err2 := cpuTicks(s.pids)
	result, err3 := s.run(r, d)
	leaderAfter, err4 := cpuTicks(leader)
	allAfter, err5 := cpuTicks(s.pids)
	micros := func(ticks int) float64 {
		return ratio(float64(ticks)*float64(tick.Microseconds()), float64(result.Ops))
	}
	led := micros(leaderAfter - leaderBefore)
	return roles{led, (micros(allAfter-allBefore) - led) / float64(len(s.pids)-1)}, errors.Join(err1, err2, err3, err4, err5)
}

func printCosts(costs []cost) {
	if len(costs) == 0 {
		return
	}
	t := newTable(costNote, "Microseconds", "Leader", "Follower", "Redis master", "Redis replica")
	for _, c := range costs {
		t.print(c.Name, fraction(c.Flotilla.Leader), fraction(c.Flotilla.Follower), fraction(c.Redis.Leader), fraction(c.Redis.Follower))
	}
	t = newTable(fmt.Sprintf(estimateNote, coresPerMachine), "Estimated ops/s, by the", " 3 machines", "         10", "         30", "        100", "Over Redis")
	for _, c := range costs {
		var cells []string
		for _, machines := range []int{3, 10, 30, 100} {
			cells = append(cells, figure(c.Flotilla.rateOn(machines)))
		}
		t.print(c.Name, append(cells, fraction(ratio(c.Flotilla.rateOn(1), c.Redis.rateOn(1))))...)
	}
}
