package faults

import (
	"fmt"
	"time"

	"github.com/flotilla-kv/flotilla/test/chaos/network"
)

const (
	links = "network"

	maxDelay = 300 * time.Millisecond
	resets   = 4
)

var networkFaults = []Fault{
	{Family: links, Name: "partition", inject: (*Stage).partition},
	{Family: links, Name: "deaf", inject: func(s *Stage) (string, error) { return s.oneWay(true, network.Rule{Cut: true}) }},
	{Family: links, Name: "mute", inject: func(s *Stage) (string, error) { return s.oneWay(false, network.Rule{Cut: true}) }},
	{Family: links, Name: "firewall", inject: func(s *Stage) (string, error) { return s.oneWay(pick(s, true, false), network.Rule{Firewalled: true}) }},
	{Family: links, Name: "bridge", inject: (*Stage).bridge},
	{Family: links, Name: "delay", inject: (*Stage).delay},
	{Family: links, Name: "reset", inject: (*Stage).reset},
}

func (s *Stage) partition() (string, error) {
	nodes := addrs(s.shuffled())
	few := 1 + s.random.IntN(len(nodes)/2)
	s.Net.Split(nodes[:few], nodes[few:])
	return fmt.Sprint(nodes[:few]), nil
}

// oneWay impairs the paths to a node, or those from it.
func (s *Stage) oneWay(inbound bool, rule network.Rule) (string, error) {
	nodes := addrs(s.shuffled())
	for _, other := range nodes[1:] {
		if inbound {
			s.Net.Impair(network.Path{From: other, To: nodes[0]}, rule)
		} else {
			s.Net.Impair(network.Path{From: nodes[0], To: other}, rule)
		}
	}
	return fmt.Sprintf("%s, inbound %t", nodes[0], inbound), nil
}

// bridge makes two sides that both reach one node in the middle.
func (s *Stage) bridge() (string, error) {
	nodes := addrs(s.shuffled())
	middle := len(nodes) / 2
	s.Net.Split(nodes[:middle], nodes[middle+1:])
	return fmt.Sprint(nodes[:middle], " ", nodes[middle], " ", nodes[middle+1:]), nil
}

// delay gives each path a delay of its own, so messages overtake each other.
func (s *Stage) delay() (string, error) {
	most := maxDelay >> s.random.IntN(4)
	for _, from := range s.Nodes {
		for _, to := range s.Others(from) {
			s.Net.Impair(network.Path{From: from.Addr, To: to.Addr}, network.Rule{Delay: s.between(0, most)})
		}
	}
	return fmt.Sprint("up to ", most), nil
}

func (s *Stage) reset() (string, error) {
	var victims []string
	for range resets {
		victims = append(victims, s.victim().Addr)
		s.Net.Reset(victims[len(victims)-1])
		time.Sleep(s.between(0, maxDelay))
	}
	return fmt.Sprint(victims), nil
}
