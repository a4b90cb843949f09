package faults

import (
	"errors"
	"fmt"
	"time"

	"github.com/flotilla-kv/flotilla/test/harness"
)

const (
	disk = "disk"

	// lastSyncTime is how long syncs are held before a power cut, so that it has writes to tear.
	lastSyncTime = 100 * time.Millisecond
	// longStall, with the shortest hold, outlasts a leader's patience with its disk.
	longStall = 5 * time.Second
)

var diskFaults = []Fault{
	{Family: disk, Name: "power-cut", inject: func(s *Stage) (string, error) { return s.cutPower(s.shuffled()[:pick(s, 1, 2)]) }},
	{Family: disk, Name: "power-cut-all", inject: func(s *Stage) (string, error) { return s.cutPower(s.Nodes) }},
	{Family: disk, Name: "failing-fsync", inject: (*Stage).failSyncs},
	{Family: disk, Name: "full-disk", inject: (*Stage).fillDisks},
	{Family: disk, Name: "stalled-disk", inject: (*Stage).stallDisk},
	{Family: disk, Name: "flip-log", inject: flipping(harness.InLog), Lasting: true},
	{Family: disk, Name: "flip-snapshot", inject: flipping(harness.InSnapshot), Lasting: true},
	{Family: disk, Name: "flip-votes", inject: flipping(harness.InVotes), Lasting: true},
}

func setDisks(nodes []*harness.Node, disk harness.Disk) (err error) {
	for _, n := range nodes {
		err = errors.Join(err, n.SetDisk(disk))
	}
	return err
}

func (s *Stage) cutPower(nodes []*harness.Node) (whom string, err error) {
	if s.random.IntN(2) == 0 {
		err = setDisks(nodes, harness.DiskStalled)
		time.Sleep(lastSyncTime)
	}
	s.kill(nodes...)
	for _, n := range nodes {
		err = errors.Join(err, n.CutPower(s.random))
	}
	return fmt.Sprint(addrs(nodes)), err
}

func (s *Stage) failSyncs() (string, error) {
	n := s.victim()
	s.doomed = append(s.doomed, n)
	return n.Addr, n.SetDisk(harness.DiskSyncFails)
}

func (s *Stage) fillDisks() (string, error) {
	nodes := s.shuffled()[:pick(s, 1, 1, len(s.Nodes))]
	return fmt.Sprint(addrs(nodes)), setDisks(nodes, harness.DiskFull)
}

func (s *Stage) stallDisk() (string, error) {
	n, extra := s.victim(), pick(s, 0, longStall)
	defer time.Sleep(extra)
	return fmt.Sprintf("%s, since %v ago", n.Addr, extra), n.SetDisk(harness.DiskStalled)
}

func flipping(place harness.Place) func(*Stage) (string, error) {
	return func(s *Stage) (string, error) {
		n := s.victim()
		s.kill(n)
		n.Join = addrs(s.Others(n))
		what, err := n.FlipBit(s.random, place)
		if errors.Is(err, harness.ErrNothingToFlip) {
			err = fmt.Errorf("%w after killing %s: %w", errSkipped, n.Addr, err)
		}
		return what, err
	}
}
