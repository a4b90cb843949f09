package stats

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/node/settings"
)

// maxSpikes is how many spikes of an event are kept, as in Redis.
const maxSpikes = 160

// A Spike is the longest that an event took within one second.
type Spike struct{ Unix, Millis int64 }

// An Event is something that has taken as long as latency-monitor-threshold.
type Event struct {
	Name        string
	Spikes      []Spike // Oldest first, and never empty.
	WorstMillis int64   // Also of the spikes that are no longer kept.
}

// Spikes holds the events that LATENCY reports.
type Spikes struct {
	settings *settings.Current

	mu     sync.Mutex
	events map[string]Event
}

// Note takes the time of an event. It costs next to nothing unless that is a spike.
func (s *Spikes) Note(name string, took time.Duration) {
	if least := s.settings.Load().SpikeMillis; least == 0 || took.Milliseconds() < least {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e, spike := s.events[name], Spike{time.Now().Unix(), took.Milliseconds()}
	if last := len(e.Spikes) - 1; last >= 0 && e.Spikes[last].Unix == spike.Unix {
		e.Spikes[last].Millis = max(e.Spikes[last].Millis, spike.Millis)
	} else {
		e.Spikes = append(e.Spikes[max(len(e.Spikes)+1-maxSpikes, 0):], spike)
	}
	if e.Name, e.WorstMillis = name, max(e.WorstMillis, spike.Millis); s.events == nil {
		s.events = map[string]Event{}
	}
	s.events[name] = e
}

// Events returns the events, by name.
func (s *Spikes) Events() (events []Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.events)) {
		e := s.events[name]
		e.Spikes = slices.Clone(e.Spikes)
		events = append(events, e)
	}
	return events
}

// Forget drops the events that are picked, and returns how many there were.
func (s *Spikes) Forget(pick func(name string) bool) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.events)
	maps.DeleteFunc(s.events, func(name string, _ Event) bool { return pick(name) })
	return before - len(s.events)
}
