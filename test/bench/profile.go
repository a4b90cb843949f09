package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// releaseProfile guides the compiler in `make dist`. It is not called default.pgo, as every test
// would then compile all its packages a second time.
const releaseProfile = "cmd/flotilla/release.pgo"

// profileSuite writes the profile of one node, which leads a shard and follows two, under most of the wide loads.
func profileSuite(o options) error {
	o.duration, o.rounds, o.only = cmp.Or(o.duration, time.Second), 1, "flotilla"
	datasets := slices.Concat([]dataset{o.goalRows(), o.patternRows(), o.multiKeyRows()}, o.expiryRows(), o.bigReplyRows())
	var length time.Duration
	for _, d := range datasets {
		length += time.Duration(len(d.rows)) * o.duration
	}
	return flotillaLike(harness.Config{Shards: usualShards, HTTP: true}).with(o, func(t *target) error {
		var tasks errgroup.Group
		tasks.Go(func() error {
			profile, err := fetch(fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", t.urls[0], length.Seconds()), length+harness.Patience)
			if err != nil {
				return err
			}
			return os.WriteFile(releaseProfile, profile, 0o644) //nolint:gosec // It is committed.
		})
		tasks.Go(func() error {
			for _, d := range datasets {
				if err := o.raceOn(d, []side{{target: t, contender: flotilla}}, func(row, outcome) {}); err != nil {
					return err
				}
			}
			return nil
		})
		return tasks.Wait()
	})
}
