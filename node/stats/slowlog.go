package stats

import (
	"slices"
	"sync"
	"time"

	"github.com/flotilla-kv/flotilla/node/settings"
)

// maxSlowEntries bounds the slow log, whatever slowlog-max-len says.
const maxSlowEntries = 100_000

// A SlowEntry is a command that took long.
type SlowEntry struct {
	ID           int64
	At           time.Time
	Took         time.Duration
	Args         []string // Shortened, and without secrets.
	Client, Name string
}

// A SlowLog holds the latest slow commands.
type SlowLog struct {
	settings *settings.Current

	mu      sync.Mutex
	entries []SlowEntry // Oldest first.
	nextID  int64
}

// Wants reports whether a command that took so long belongs in the log.
func (l *SlowLog) Wants(took time.Duration) bool {
	least := l.settings.Load().SlowMicros
	return least >= 0 && took.Microseconds() >= least
}

// Add numbers an entry and logs it.
func (l *SlowLog) Add(e SlowEntry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.ID, e.At = l.nextID, time.Now()
	l.entries, l.nextID = append(l.entries, e), l.nextID+1
	excess := max(len(l.entries)-min(l.settings.Load().SlowLogMaxLen, maxSlowEntries), 0)
	clear(l.entries[:excess])
	l.entries = l.entries[excess:]
}

// Len returns the number of entries.
func (l *SlowLog) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries)
}

// Latest returns up to n entries, newest first.
func (l *SlowLog) Latest(n int) []SlowEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	latest := slices.Clone(l.entries[max(len(l.entries)-n, 0):])
	slices.Reverse(latest)
	return latest
}

// Reset empties the log.
func (l *SlowLog) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}
