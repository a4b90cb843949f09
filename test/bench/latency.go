package main

import (
	"cmp"
	"slices"
	"time"
)

const latencyNote = `Latency of SET in an open loop of 510 clients, in ms, counted from when a request was due. The clusters are
those of the goals. Each contender is offered shares of the rate that it reaches in a closed loop, once each.`

var offeredShares = []float64{0.1, 0.25, 0.4, 0.55, 0.7, 0.85}

// A curve is a contender's latency at several offered rates.
type curve struct {
	Name   string
	Points []point
}

type point struct{ Rate, P50, P99 float64 }

func latencySuite(o options) error {
	o.duration = cmp.Or(o.duration, time.Second)
	d := o.stringRows(goalKeys, goalBytes, crowd{manyClients, 1})
	set := d.rows[0]
	return o.withSides(d, func(sides []side) error {
		sides = o.contendersFor(set, sides)
		curves, tops := make([]curve, len(sides)), make([]float64, len(sides))
		for _, share := range slices.Insert(slices.Clone(offeredShares), 0, 0) { // No rate closes the loop.
			for i, s := range sides {
				set.load.Rate = share * tops[i]
				result, err := s.run(set, o.duration)
				if err != nil {
					return err
				}
				if share == 0 {
					curves[i].Name, tops[i] = contenderNames[s.contender], result.Rate
				} else {
					curves[i].Points = append(curves[i].Points, point{set.load.Rate, millisAt(50)(result), millisAt(99)(result)})
				}
			}
		}
		printCurves(curves)
		return o.save(results{Curves: curves})
	})
}

func printCurves(curves []curve) {
	if len(curves) == 0 {
		return
	}
	t := newTable(latencyNote, "", "Offered, ops/s", "   p50", "   p99")
	for _, c := range curves {
		for _, p := range c.Points {
			t.print(c.Name, figure(p.Rate), figure(p.P50), figure(p.P99))
		}
	}
}
