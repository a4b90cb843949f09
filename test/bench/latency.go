package main

// A curve is a contender's latency at several offered rates.
type curve struct {
	Name   string
	Points []point
}

type point struct{ Rate, P50, P99 float64 }
