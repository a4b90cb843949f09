package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const wideNote = `Flotilla beside Redis Cluster 8.8 with appendfsync always and no WAITAOF, worst first. Above 1, Flotilla is ahead.
Unless a row says otherwise, there are three shards of three copies, 48 clients with no pipeline, and values of 64 B.
The standalone port is one node's, beside one Redis master with two replicas. With TLS, both sides also encrypt between nodes.`

func wideSuite(o options) error {
	o.duration, o.durable = cmp.Or(o.duration, 400*time.Millisecond), nil
	var findings []finding
	defer func() { printWide(findings) }()
	found := func(f finding) {
		findings = append(findings, f)
		fmt.Fprintf(os.Stderr, "%s: %s\n", f.Name, fraction(middle(f.advantages())))
	}
	mainRows := func(port string) []dataset {
		return []dataset{o.stringRows(goalKeys, goalBytes, crowd{usualClients, 1}, crowd{usualClients, 16}).named(port + ": ")}
	}
	for _, part := range []struct {
		ours, theirs starter
		datasets     []dataset
	}{
		{o.ours, o.theirs, o.wideRows()},
		{startThroughStandalonePort, redisLayout{masters: 1}.start, mainRows("standalone port")},
		{flotillaLike(harness.Config{Security: harness.WithTLS}), redisLayout{masters: usualShards, tls: true}.start, mainRows("TLS")},
	} {
		o.ours, o.theirs = part.ours, part.theirs
		if err := o.race(o.wanted(part.datasets), func(r row, out outcome) { found(out.rates(r.name, plainRedis)) }); err != nil {
			return err
		}
	}
	return o.catchUp(found)
}

// named puts a prefix before the name of each row.
func (d dataset) named(prefix string) dataset {
	for i := range d.rows {
		d.rows[i].name = prefix + d.rows[i].name
	}
	return d
}

func startThroughStandalonePort(dir string) (*target, error) {
	t, err := startFlotilla(dir, harness.Config{Standalone: true})
	if err == nil {
		t.masters = alone(t.cluster.Nodes[0].StandaloneAddr)
	}
	return t, err
}

func worstFirst(findings []finding) []finding {
	return slices.SortedStableFunc(slices.Values(findings), func(a, b finding) int {
		return cmp.Compare(middle(a.advantages()), middle(b.advantages()))
	})
}

func printWide(findings []finding) {
	if len(findings) == 0 {
		return
	}
	t := newTable(wideNote, "", "       Flotilla", "          Redis", "Ratio", "Lowest to highest")
	for _, f := range worstFirst(findings) {
		t.print(f.Name, quantity(f.Figures, f.Unit), quantity(f.Bases, f.Unit), fraction(middle(f.advantages())), spreadOf(f.advantages()))
	}
}

// once returns the finding of a single time, in seconds.
func once(name string, ours, theirs float64) finding {
	measured := func(figure float64) []float64 {
		return slices.DeleteFunc([]float64{figure}, func(x float64) bool { return x == 0 })
	}
	return finding{Name: name, Unit: "s", Figures: measured(ours), Bases: measured(theirs), LessIsBetter: true}
}

// catchUp has one shard on each side, so that the copy that was down lacks every key.
func (o options) catchUp(found func(finding)) error {
	keys := o.scaled(1_000_000)
	name := fmt.Sprintf("catch-up of a copy that missed %s keys", figure(float64(keys)))
	if !o.wants(name) {
		return nil
	}
	var ours, theirs float64
	var err error
	if o.only != "redis" {
		err = flotillaWith(1).with(o, func(t *target) (err error) {
			ours, err = catchUpFlotilla(t, keys)
			return err
		})
	}
	if o.only != "flotilla" && err == nil {
		theirs, err = o.catchUpRedis(keys)
	}
	if err != nil {
		return errors.Join(errors.New(name), err)
	}
	f := once(name, ours, theirs)
	found(f)
	return o.record(f)
}
