package peer

import (
	"maps"
	"sync"
	"time"
)

const (
	// maxHandshakes bounds the connections that have yet to say who they are.
	maxHandshakes = 512
	// A complaint is logged again only after its cause has been absent for complaintMemory.
	complaintMemory = time.Minute
	maxComplaints   = 1024
)

// complaints keep a node that redials for ever from filling the log.
type complaints struct {
	mu   sync.Mutex
	last map[string]time.Time
}

// isNew notes a complaint, and reports whether to log it.
func (c *complaints) isNew(text string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.last, func(_ string, at time.Time) bool { return time.Since(at) > complaintMemory })
	_, known := c.last[text]
	if !known && len(c.last) >= maxComplaints {
		return false
	} else if c.last == nil {
		c.last = map[string]time.Time{}
	}
	c.last[text] = time.Now()
	return !known
}
